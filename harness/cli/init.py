"""`harness init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import new_app

app = new_app()


@app.command()
def init(folder: Annotated[Path, typer.Argument(help="Where to put it.")] = Path()) -> None:
    """Start a project: an airframe, a Python controller, a scenario, tests and a CI workflow."""
    from harness.jobs.init.job import FILES, start_project

    start_project(folder)
    for name, purpose in FILES.items():
        print(f"{name:36}{purpose}")
    there = "" if folder == Path() else f"  cd {shlex.quote(str(folder))}\n"
    print(
        "\nPut your aircraft's figures in airframe.yaml, and your law in controller.py. Then:\n\n"
        f"{there}  harness run scenarios/tracking.yaml\n  pytest"
    )
