"""`harness run`."""

from typing import Annotated

import typer

from harness.cli.finish import finish
from harness.cli.options import (
    AllOption,
    BaudOption,
    JsonOption,
    LinkOption,
    OutOption,
    RigOption,
    ScenariosArgument,
    SetOption,
    new_app,
)

app = new_app()


@app.command()
def run(
    scenarios: ScenariosArgument = None,
    every_shipped: AllOption = False,
    sets: SetOption = None,
    rig: RigOption = "builtin",
    link: LinkOption = None,
    baud: BaudOption = None,
    props_off: Annotated[
        bool, typer.Option("--props-off", help="Confirm that a connected board has no propellers.")
    ] = False,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fly scenarios, judge their gates and write reports.

    Exits 0 if every gate passes, 1 if one fails, 2 on bad input and 3 if the rig fails.
    """
    from harness.jobs.run import run_all
    from harness.rigs.choose import choose_rig
    from harness.scenario.select import select

    loaded = select(scenarios or [], every_shipped, sets or [])
    config = choose_rig(rig, link=link, baud=baud, props_off=props_off)
    finish(*run_all(loaded, config, out), as_json)
