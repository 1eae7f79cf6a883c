"""`harness tune`."""

from typing import Annotated

import typer

from harness.cli.finish import finish
from harness.cli.messages import progress
from harness.cli.options import (
    JsonOption,
    OutOption,
    ScenarioArgument,
    SetOption,
    command_line,
    new_app,
)

app = new_app()


@app.command()
def tune(
    scenario: ScenarioArgument,
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="TUNE", help="Start from this diff or dump file."),
    ] = None,
    controller: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Start from this controller of the scenario."),
    ] = None,
    full: Annotated[
        bool,
        typer.Option("--full", help="Search the firmware's whole ranges. For simulation only."),
    ] = False,
    generations: Annotated[
        int | None, typer.Option(help="Default: 40, or 200 with --full.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Of the search.")] = 0,
    activity: Annotated[
        float,
        typer.Option(metavar="RATIO", help="The most motor activity, as a ratio to the defaults'."),
    ] = 1.0,
    nominal_latency_ms: Annotated[
        float | None,
        typer.Option(
            metavar="MS",
            help="With --full: hold the margins at this latency, for a scenario whose range of "
            "latency has a margin in it already.",
        ),
    ] = None,
    gain_margin_db: Annotated[
        float | None, typer.Option(metavar="DB", help="Default: the scenario's gate, or 6.")
    ] = None,
    phase_margin_deg: Annotated[
        float | None, typer.Option(metavar="DEG", help="Default: the scenario's gate, or 35.")
    ] = None,
    hold: Annotated[
        str | None,
        typer.Option(
            metavar="SCENARIO",
            help="Hold this other scenario's margin and step gates, on its aircraft.",
        ),
    ] = None,
    sets: SetOption = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Search for a Betaflight tune, or for your own controller's params.

    A controller with `bounds` has those params searched, and gets a params.yaml.

    Otherwise it starts from the scenario's own tune, moves no gain by more than 30 % and weakens
    no filter. From an aircraft's own `diff all`, it writes apply.txt and undo.txt for its CLI.
    Exits 1, writing no tune, if it finds none that holds the margins and the activity limit.
    """
    from harness.jobs.tune import job
    from harness.jobs.tune.options import Options
    from harness.scenario.load import load_scenario

    given = {
        "--from": start,
        "--controller": controller,
        "--generations": generations,
        "--seed": seed or None,
        "--activity": None if activity == 1 else activity,
        "--nominal-latency-ms": nominal_latency_ms,
        "--gain-margin-db": gain_margin_db,
        "--phase-margin-deg": phase_margin_deg,
        "--hold": hold,
        "--set": sets,
    }
    command = command_line(["tune", scenario, *["--full"] * full], given)
    options = Options(
        full=full,
        controller=controller,
        start=start,
        generations=generations,
        seed=seed,
        activity=activity,
        nominal_latency_ms=nominal_latency_ms,
        gain_margin_db=gain_margin_db,
        phase_margin_deg=phase_margin_deg,
        hold=hold,
        command=command,
    )
    loaded = load_scenario(scenario, sets or [])
    record, folder = job.tune(loaded, options, out, progress("generations"))
    finish([record], [folder], as_json)
