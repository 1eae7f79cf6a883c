"""`harness sweep`."""

from typing import Annotated

import typer

from harness.cli.finish import finish
from harness.cli.messages import progress
from harness.cli.options import (
    ClusterOption,
    JsonOption,
    OutOption,
    ResumeOption,
    ScenarioArgument,
    SetOption,
    WorkersOption,
    new_app,
)

app = new_app()


@app.command()
def sweep(
    scenario: ScenarioArgument,
    over: Annotated[
        list[str],
        typer.Option(
            "--over",
            metavar="PATH=FROM:TO:COUNT",
            help="An axis, as in payload.mass_g=0:400:9, or PATH=A,B,C. Repeat it for a grid.",
        ),
    ],
    more_axes: Annotated[list[str] | None, typer.Argument(metavar="", hidden=True)] = None,
    sets: SetOption = None,
    cluster: ClusterOption = None,
    workers: WorkersOption = None,
    resume: ResumeOption = False,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fly a grid of parameter values and find where the gates fail. Exits 1 if any cell does."""
    from harness.jobs.sweep.grid import parse_axes
    from harness.jobs.sweep.job import sweep
    from harness.scenario.load import load_scenario

    axes = parse_axes([*over, *(more_axes or [])])
    record, folder = sweep(
        load_scenario(scenario, sets or [], later=axes),
        axes,
        out=out,
        cluster=cluster,
        workers=workers,
        resume=resume,
        progress=progress("cells"),
    )
    finish([record], [folder], as_json)
