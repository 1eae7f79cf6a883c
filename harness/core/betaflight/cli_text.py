"""Reading a `diff` or `dump` as users paste it from the CLI."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from harness.core.betaflight.header import BLACKBOX_START
from harness.core.betaflight.settings import AXES, parse_setting
from harness.core.betaflight.tune import APPLY_REMARK, SIMULATION_ONLY, UNDO_REMARK, Tune
from harness.core.betaflight.unmodelled import LAYOUT, is_inactive, is_watched
from harness.core.betaflight.versions import Version
from harness.core.errors import InputError
from harness.core.files import read_text
from harness.core.shipped import locate, refuse_namesake

LIMIT_MB = 2
_VERSION = re.compile(
    r"#\s*betaflight\s*/\s*([\w.-]+)\s+(?:\(\S*\)\s+)?([0-9]{1,4})\.([0-9]{1,2})\.([0-9]{1,3})",
    re.I,
)
_SET = re.compile(r"set (\w+) ?= ?(.*)|(\w+) set to (.*)")  # the second answers a typed `set`
_SELECT = re.compile(r"(profile|rateprofile) ([0-9]{1,2})")
_FEATURE = re.compile(r"feature (-?)(\w+)")
_LISTED = re.compile(r"(mixer|rxrange [0-3]|aux [0-9]+) (\w.*)")
# apply.txt and undo.txt open their batch above the version line. It starts no new listing.
_OPENS_CHANGES = re.compile(r"^batch start(?=\s+#\s*betaflight\s*/)", re.I | re.M)
_STARTS_AFRESH = ("batch start", "defaults", "defaults nosave")
_LAST_LINES = ("save", "batch end", "# restore original rateprofile selection")

# The scope of a setting that the model does not read, from how its name starts.
_IN_RATE_PROFILE = ("thr_", "roll_", "pitch_")
_IN_MASTER = (
    *(
        "feature_",
        "mixer",
        "rxrange",
        "aux_",
        "gyro_",
        "rpm_",
        "dterm_rpm",
        "dyn_notch",
        "rc_",
        "fpv_",
    ),
    *("yaw_spin", "runaway_", "motor_", "dshot_", "min_"),
)

# What a scenario uses in place of a setting, so that all controllers get the same task.
_REPLACED_BY = {
    **dict.fromkeys(("rates_type", "quickrates_rc_expo", "deadband", "yaw_deadband"), "rates"),
    **{f"{a}_{part}": "rates" for a in AXES for part in ("rc_rate", "srate", "expo", "rate_limit")},
    "pid_process_denom": "loop_hz",
}


def refuse_task_settings(names: Iterable[str]) -> None:
    """Refuse a controller's `set:` of what a scenario decides for all of its controllers."""
    for name in names:
        if key := _REPLACED_BY.get(name.lower()):
            raise InputError(f"set.{name} has no effect in a scenario, where `{key}` decides it")


def scenario_tune(reference: str, overrides: Mapping[str, object]) -> Tune:
    """A controller's `betaflight:` with its `set:`, if a scenario can fly them as they are."""
    refuse_task_settings(overrides)
    tune = load_tune(reference, overrides)
    for name, usual in LAYOUT.items():
        if not is_inactive(name, value := tune.others.get(name, usual)):
            raise InputError(
                f"it has {name} = {value}, but only a quad X is simulated, with motors in "
                "Betaflight's order that turn one way; to fly these gains on one, give the "
                f'controller `set: {{{name}: "{usual}"}}`'
            )
    return tune


def load_tune(reference: str | Path, overrides: Mapping[str, object] | None = None) -> Tune:
    """`defaults`, a shipped tune or a file, with `overrides` in the names of its own version."""
    path = _tune_file(reference)
    return (read_tune(path) if path else Tune()).changed(overrides or {})


def tune_commands(reference: str) -> list[str]:
    """The commands of a tune that `load_tune` accepts, with those that the model does not read."""
    if not (path := _tune_file(reference)):
        return []
    lines = _numbered(read_text(path, LIMIT_MB))
    commands: list[str] = []
    for _, raw in lines[_find_version(lines, str(path))[1] :]:
        if (line := _command(raw)) in _STARTS_AFRESH:
            commands.clear()
        elif match := _SET.fullmatch(line):
            commands.append(f"set {match[1] or match[3]} = {match[2] or match[4] or ''}")
        elif line:
            commands.append(line)
    return commands


def _tune_file(reference: str | Path) -> Path | None:
    if isinstance(reference, str) and reference.lower() == "defaults":
        refuse_namesake("tune", reference)
        return None
    path = locate("tune", reference)
    return path / "tune.txt" if path.is_dir() else path


def _numbered(text: str) -> list[tuple[int, str]]:
    return list(enumerate(_OPENS_CHANGES.sub("", text).splitlines(), 1))


def _command(raw: str) -> str:
    """A line without its comment, in lower case and with single spaces."""
    return " ".join(raw.partition("#")[0].partition("//")[0].lower().split())


def read_tune(path: Path) -> Tune:
    try:
        text = read_text(path, LIMIT_MB)
    except InputError:
        if not _is_blackbox_log(path):
            raise
        raise InputError(
            f"{path}: a blackbox log, not a `diff` or `dump`; "
            "`harness log fit` writes the tune in its header to flown.txt"
        ) from None
    return parse_tune(text, str(path))


def _is_blackbox_log(path: Path) -> bool:
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return BLACKBOX_START in file.read(4096)
    return False


def parse_tune(text: str, source: str) -> Tune:
    """The profiles that are selected once the firmware has run this text.

    What comes before the version line is ignored, and so is a listing that another follows.
    """
    lines = _numbered(text)
    version, start = _find_version(lines, source)
    _require_whole(lines[start:], source)
    selected: dict[str, int] = {}
    assigned: dict[tuple[str, int], tuple[int, str]] = {}  # by name and profile: line, value

    def slot(name: str) -> int:
        return selected.get(_scope(version, name), 0)

    for number, raw in lines[start:]:
        line = _command(raw)
        name = value = ""
        if line in _STARTS_AFRESH:
            assigned.clear()
            selected.clear()
            name, value = "yaw_motors_reversed", "off"  # which a whole listing says by silence
        elif line == "simplified_tuning apply":
            raise InputError(
                f"{source}:{number}: the firmware works out this command's gains; "
                "apply it on the aircraft, and give a `diff all` taken afterwards"
            )
        elif match := _SELECT.fullmatch(line):
            selected[match[1]] = int(match[2])
        elif match := _SET.fullmatch(line):
            name, value = match[1] or match[3], match[2] or match[4] or ""
        elif match := _FEATURE.fullmatch(line):
            name, value = f"feature_{match[2]}", "OFF" if match[1] else "ON"
        elif match := _LISTED.fullmatch(line):
            name, value = match[1].replace(" ", "_"), match[2]
        elif line.startswith("set ") and line.split()[1] in version.specs:
            raise InputError(f"{source}:{number}: expected `set NAME = VALUE`")
        if name in version.specs or is_watched(name):
            assigned[name, slot(name)] = number, value

    stated, others = {}, {}
    for (name, profile), (number, value) in assigned.items():
        if profile != slot(name):
            continue
        if name not in version.specs:
            others[name] = value.upper()
            continue
        try:
            stated[name] = parse_setting(version.specs, name, value)
        except InputError as error:
            raise InputError(f"{source}:{number}: {error}") from None
    return Tune(version, stated, others, selected, SIMULATION_ONLY in text)


def _find_version(lines: list[tuple[int, str]], source: str) -> tuple[Version, int]:
    found = [(number, match) for number, line in lines if (match := _VERSION.search(line))]
    if not found:
        raise InputError(
            f"{source}: no Betaflight version line, and a name's meaning depends on the version; "
            "give the whole output of `diff all`, or start with `# Betaflight / STM32F405 4.5.0`"
        )
    start, first = found[0]
    for number, match in found:
        if match.groups()[1:] != first.groups()[1:]:
            raise InputError(f"{source}:{number}: a second firmware version; keep only one listing")
    try:
        return Version((int(first[2]), int(first[3]), int(first[4])), first[1]), start
    except InputError as error:
        raise InputError(f"{source}:{start}: {error}") from None


def _require_whole(lines: list[tuple[int, str]], source: str) -> None:
    """A listing that stops short would give defaults, or another profile, for what it lacks."""
    texts = [raw.strip() for _, raw in lines]
    remarks = {text.lstrip("# ") for text in takewhile(lambda text: text.startswith("#"), texts)}
    if remarks & {APPLY_REMARK, UNDO_REMARK} and "batch start" not in texts:
        raise InputError(
            f"{source}: holds only changes, for an aircraft's CLI; "
            "the whole result of `harness tune` is the tune.txt beside it"
        )
    opened = None
    for number, raw in lines:
        line = " ".join(raw.lower().split())
        if line == "batch start":
            opened = number
        elif line in _LAST_LINES:
            opened = None
    if opened is not None:
        raise InputError(
            f"{source}:{opened}: this listing stops before its `save` or `batch end`, so settings "
            "may be missing; copy all of it or, if it is whole, add `batch end`"
        )


def _scope(version: Version, name: str) -> str:
    if name in version.specs:
        return version.scope(name)
    if name.startswith(_IN_RATE_PROFILE):
        return "rateprofile"
    in_master = name == "transient_throttle_limit" and version.release == (4, 2)
    return "master" if in_master or name.startswith(_IN_MASTER) else "profile"
