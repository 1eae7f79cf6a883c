"""`harness replay`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import FlightOption, SetOption, new_app
from harness.core.errors import InputError

logger = logging.getLogger(__name__)
app = new_app()


@app.command()
def replay(
    trace: Annotated[
        Path, typer.Argument(metavar="TRACE", help="A .csv or .csv.gz trace, or a flight log.")
    ],
    csv: Annotated[Path, typer.Option(metavar="FILE", help="A new file to write; .gz compresses.")],
    betaflight: Annotated[
        str | None,
        typer.Option(
            metavar="TUNE",
            help="defaults, a shipped tune, a diff or dump file, or TRACE for a log's own tune.",
        ),
    ] = None,
    policy: Annotated[
        str | None,
        typer.Option(
            "--policy", metavar="POLICY", help="A shipped policy, a folder or an ONNX file."
        ),
    ] = None,
    scenario: Annotated[
        str | None,
        typer.Option(
            "--scenario", metavar="SCENARIO", help="Replay its Python, C or policy controller."
        ),
    ] = None,
    controller: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which, if the scenario has several.")
    ] = None,
    sets: SetOption = None,
    flight: FlightOption = None,
) -> None:
    """Feed recorded sticks and gyro to a controller, open loop."""
    if [betaflight, policy, scenario].count(None) != 2:
        raise InputError("give either --betaflight or --policy or --scenario")
    if scenario is None and (controller or sets):
        raise InputError("--controller and --set need --scenario")
    if csv.exists():
        raise InputError(f"--csv: {csv} exists, and nothing is overwritten; give a new name")

    from harness.jobs.replay.job import replay_betaflight, replay_controller, replay_policy
    from harness.scenario.load import load_scenario

    if scenario is not None:
        result = replay_controller(trace, load_scenario(scenario, sets or []), controller, flight)
    else:
        run = replay_betaflight if policy is None else replay_policy
        result = run(trace, betaflight or policy or "", flight)
    result.write(csv.resolve())  # through a link, and not over it
    for note in result.notes:
        logger.warning("note: %s", note)
    recording = result.recording
    print(
        f"{csv}: {len(recording.t_us):,} rows; gyro {recording.sample_hz:.0f} Hz, "
        f"loop {result.loop_hz:.0f} Hz, link {recording.link_hz:.0f} Hz"
    )
