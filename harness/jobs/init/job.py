"""Write the files of a project that passes its gates as it stands."""

from importlib.resources import files
from pathlib import Path

from harness.core.errors import InputError
from harness.core.files import write_whole

# Each is copied from the template of the same name.
FILES = {
    "airframe.yaml": "your aircraft, by its datasheet",
    "controller.py": "your controller; a PID to start from",
    "scenarios/tracking.yaml": "what is flown, and the gates that must hold",
    "test_controller.py": "further tests, in Python",
    ".github/workflows/flight-gates.yml": "runs them all on every push",
}


def start_project(folder: Path) -> None:
    """The folder may hold other files. If one of these is among them, nothing is written."""
    paths = [folder / name for name in FILES]
    if taken := [str(path) for path in paths if path.exists() or path.is_symlink()]:
        raise InputError(f"{', '.join(taken)} would be overwritten; give another folder")
    try:
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
        for path in paths:
            write_whole(path, (files(__package__) / f"templates/{path.name}.txt").read_bytes())
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None
