"""Arguments that several commands share."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer

from harness.cli.messages import set_verbose

ScenarioArgument = Annotated[
    str, typer.Argument(metavar="SCENARIO", help="A scenario file, or a shipped scenario's name.")
]
ScenariosArgument = Annotated[
    list[str] | None,
    typer.Argument(metavar="SCENARIO...", help="Scenario files or folders, or shipped names."),
]
PolicyArgument = Annotated[
    str, typer.Argument(metavar="POLICY", help="A shipped policy, a folder or an ONNX file.")
]
FlightOption = Annotated[
    int | None,
    typer.Option("--flight", metavar="N", help="Which log of the file, counting from 1."),
]
AllOption = Annotated[
    bool, typer.Option("--all", help="Every shipped scenario that needs no training or simulator.")
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="PATH=VALUE", help="Change a key, as in payload.mass_g=200."),
]
OutOption = Annotated[
    Path | None,
    typer.Option("--out", metavar="FOLDER", help="Default: a new folder under results/."),
]
JsonOption = Annotated[
    bool, typer.Option("--json", help="Print the record, and nothing else, on standard output.")
]
RigOption = Annotated[
    str,
    typer.Option("--rig", help="builtin, gymfc, airsim, companion, autopilot, or a rig file."),
]
LinkOption = Annotated[
    str | None,
    typer.Option(
        "--link",
        metavar="URL",
        help="udpin:HOST:PORT, udpout:HOST:PORT, tcp:HOST:PORT, or a serial port.",
    ),
]
BaudOption = Annotated[int | None, typer.Option("--baud", help="Speed of a serial link.")]
ClusterOption = Annotated[
    str | None,
    typer.Option("--cluster", metavar="ADDRESS", help="A Dask scheduler. Default: local cores."),
]
WorkersOption = Annotated[
    int | None, typer.Option("--workers", min=1, help="Local processes. Default: one a core.")
]
ResumeOption = Annotated[
    bool, typer.Option("--resume", help="Go on from --out, or from the last such folder.")
]


def new_app() -> typer.Typer:
    return typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def verbose_option(
    verbose: Annotated[
        bool,
        typer.Option(
            *("--verbose", "-v"),
            callback=set_verbose,
            expose_value=False,
            help="Log what is read, compiled, flown and written, on standard error.",
        ),
    ] = False,
) -> None:
    """Declares the option that `main` adds to every command."""


def command_line(words: Sequence[str], options: Mapping[str, object]) -> str:
    """A command that can be typed again. A list repeats its option, and None leaves it out."""
    for option, value in options.items():
        for each in value if isinstance(value, list) else [] if value is None else [value]:
            words = [*words, option, str(each)]
    return shlex.join(["harness", *words])
