"""`harness explain`."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.finish import finish
from harness.cli.options import BaudOption, JsonOption, LinkOption, OutOption, new_app

app = new_app()


@app.command()
def explain(
    result: Annotated[
        Path, typer.Argument(help="A folder from `harness run`, or its result.json.")
    ],
    episode: Annotated[
        int | None,
        typer.Option("--episode", metavar="N", help="Default: the one that failed worst."),
    ] = None,
    rig: Annotated[
        str | None, typer.Option("--rig", help="A rig or a rig file. Default: the run's rig.")
    ] = None,
    link: LinkOption = None,
    baud: BaudOption = None,
    props_off: Annotated[
        bool, typer.Option("--props-off", help="Confirm that a connected board has no propellers.")
    ] = False,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fly one episode of a stored run again, with every controller, and report all of it.

    It judges no gate, and exits 1 only if an aircraft is lost.
    """
    from harness.jobs import explain as job
    from harness.jobs.compare.folders import open_result

    run = open_result(result)
    config = job.rig_for(run, rig, link=link, baud=baud, props_off=props_off)
    record = job.explain(run, episode, config, out)
    assert record.folder is not None
    finish([record], [record.folder], as_json)
