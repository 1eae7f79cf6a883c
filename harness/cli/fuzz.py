"""`harness fuzz`."""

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
def fuzz(
    scenario: ScenarioArgument,
    budget: Annotated[
        int | None, typer.Option(metavar="FLIGHTS", help="For the search. Default: 10000.")
    ] = None,
    controllers: Annotated[
        list[str] | None, typer.Option("--controller", metavar="NAME", help="Default: all.")
    ] = None,
    sticks: Annotated[
        bool, typer.Option(help="Also try stick inputs other than the scenario's maneuver.")
    ] = True,
    sets: SetOption = None,
    cluster: ClusterOption = None,
    workers: WorkersOption = None,
    resume: ResumeOption = False,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Search a scenario's ranges, seeds and sticks for single episodes that fail.

    Each failure is shrunk and written to failures/ as a scenario. Exits 1 if there is one.
    """
    from harness.jobs.fuzz import job
    from harness.scenario.load import load_scenario

    record, folder = job.fuzz(
        load_scenario(scenario, sets or []),
        budget=job.DEFAULT_BUDGET if budget is None else budget,
        controllers=controllers or (),
        sticks=sticks,
        out=out,
        cluster=cluster,
        workers=workers,
        resume=resume,
        progress=progress("flights"),
    )
    finish([record], [folder], as_json)
