"""`harness log score` and `harness log fit`."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.finish import finish
from harness.cli.options import FlightOption, JsonOption, OutOption, new_app
from harness.core.errors import InputError

app = new_app()

LogArgument = Annotated[
    Path,
    typer.Argument(metavar="FILE", help="Blackbox (.bbl, .bfl, .csv), .ulg, .bin, .log or .tlog."),
]
Limits = list[str] | None


@app.callback()
def log() -> None:
    """Score a real flight log, or fit a digital twin to it."""


@app.command()
def score(
    file: LogArgument,
    baseline: Annotated[
        Path | None, typer.Argument(metavar="[BASELINE]", help="A second log to compare with.")
    ] = None,
    flight: FlightOption = None,
    baseline_flight: Annotated[
        int | None, typer.Option("--baseline-flight", metavar="N", help="Which log of BASELINE.")
    ] = None,
    most: Annotated[
        Limits, typer.Option("--max", metavar="METRIC=LIMIT", help="A gate, as in mae_dps=3.")
    ] = None,
    least: Annotated[
        Limits, typer.Option("--min", metavar="METRIC=LIMIT", help="A gate, as in airborne_s=30.")
    ] = None,
    most_ratio: Annotated[
        Limits,
        typer.Option("--max-ratio", metavar="METRIC=LIMIT", help="A gate on FILE / BASELINE."),
    ] = None,
    gate_file: Annotated[
        Path | None, typer.Option("--gates", metavar="FILE", help="YAML with a list of `gates`.")
    ] = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score the airborne part of each flight, with its noise spectrum.

    Gates apply to every flight in FILE, and cannot pass if there is none. With a BASELINE, one of
    them must use it.
    """
    from harness.core.files import new_output_folder
    from harness.jobs.log.gates import read_gates
    from harness.jobs.log.score import score_file, score_record
    from harness.jobs.publish import publish

    if baseline is None and baseline_flight is not None:
        raise InputError("--baseline-flight needs a BASELINE, which may be the same file again")
    gates = read_gates(gate_file, most or [], least or [], most_ratio or [])
    other = score_file(baseline, baseline_flight) if baseline else None
    record = score_record(score_file(file, flight), other, gates)
    folder = new_output_folder(out, f"log-{record.name}")
    publish(record, folder)
    finish([record], [folder], as_json)


@app.command()
def fit(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="LOG...", help="Betaflight blackbox logs of one aircraft."),
    ],
    flights: Annotated[
        list[int] | None,
        typer.Option(
            "--flight",
            metavar="N",
            help="Which log: repeat it for several of one file, or once for each file. "
            "Default: every flight.",
        ),
    ] = None,
    mass_g: Annotated[
        float | None, typer.Option("--mass-g", help="As it flew, with its battery.")
    ] = None,
    size_mm: Annotated[
        float | None, typer.Option("--size-mm", help="From a motor to the one diagonally opposite.")
    ] = None,
    betaflight: Annotated[
        str | None,
        typer.Option(
            "--betaflight",
            metavar="FILE",
            help="The `diff all` that it flew with. Default: the tune in the log's header.",
        ),
    ] = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fit a digital twin to Betaflight logs, and exit 1 if it fails on held-out time.

    This writes airframe.yaml, and a scenario.yaml for `tune`, `train` and `run`. Without the mass
    and size, the twin refuses a payload.
    """
    from harness.jobs.twin.airframe import given_scale
    from harness.jobs.twin.job import fit_twin

    scale = given_scale(mass_g, size_mm)
    record, folder = fit_twin(
        files, flights=flights or (), scale=scale, betaflight=betaflight, out=out
    )
    finish([record], [folder], as_json)
