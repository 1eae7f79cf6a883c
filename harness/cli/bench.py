"""`harness bench`"""

import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from harness.cli.finish import finish
from harness.cli.options import BaudOption, JsonOption, LinkOption, OutOption, new_app
from harness.core.errors import InputError

app = new_app()

UNATTENDED_PAUSE_S = 2.0


class TerminalOperator:
    """Questions go to standard error, so that `--json` keeps standard output to itself."""

    def tell(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    def ready(self) -> bool:
        if not sys.stdin.isatty():
            time.sleep(UNATTENDED_PAUSE_S)
            return True
        if sys.platform != "win32":
            import termios

            termios.tcflush(sys.stdin, termios.TCIFLUSH)  # keys typed earlier are no consent
        return self.choose("Start it?", ("yes", "no")) == "yes"

    def choose(self, question: str, options: tuple[str, ...]) -> str | None:
        # "front right" is typed as fr, "clockwise" as c; pilots also write cw and ccw.
        short = {"".join(word[0] for word in option.split()): option for option in options}
        words = {"cw": "clockwise", "ccw": "anticlockwise", "counterclockwise": "anticlockwise"}
        while True:
            self.tell(f"{question} [{', '.join(f'{key} = {o}' for key, o in short.items())}]")
            if not (line := sys.stdin.readline()):
                return None
            typed = " ".join(line.lower().replace("-", " ").split())
            if (answer := (short | words).get(typed, typed)) in options:
                return answer


@app.command()
def bench(
    bench_file: Annotated[
        str, typer.Argument(metavar="[BENCH]", help="A bench file, or a shipped one's name.")
    ] = "desk",
    link: LinkOption = None,
    baud: BaudOption = None,
    ports: Annotated[bool, typer.Option("--ports", help="List the serial ports and stop.")] = False,
    parameters: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Compare with a parameter file or a Betaflight tune."),
    ] = None,
    policy: Annotated[
        str | None, typer.Option(help="Run a rate policy on the live gyro, sending nothing.")
    ] = None,
    loop_hz: Annotated[
        float | None, typer.Option(help="The policy's rate, if its file states none.")
    ] = None,
    motor_test: Annotated[
        bool, typer.Option("--motor-test", help="Spin each motor slowly. Needs --props-off.")
    ] = False,
    props_off: Annotated[
        bool, typer.Option("--props-off", help="You have taken every propeller off.")
    ] = False,
    speak_first: Annotated[
        bool,
        typer.Option("--speak-first", help="Send heartbeats to a silent port. Not for Betaflight."),
    ] = False,
    key_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Holds the MAVLink signing passphrase.")
    ] = None,
    full_tlog: Annotated[
        bool,
        typer.Option("--full-tlog", help="Keep every message in link.tlog, the GPS position too."),
    ] = False,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check a connected PX4, ArduPilot or Betaflight drone. It only reads, unless you ask for
    the motor test."""
    from firmware_bridge.ports.port import serial_ports

    if ports or link is None:
        found = "\n".join(f"{device}  {about}" for device, about in serial_ports().items())
        if not ports:
            raise InputError(f"give --link. Serial ports here:\n{found or '(none)'}")
        print(found or "No serial ports. Check the cable: some only charge.")
        return

    from firmware_bridge.mavlink.signing import read_key
    from firmware_bridge.signals import ending_in_order
    from harness.jobs.bench.job import BenchRequest, run_bench

    key = read_key(key_file)
    request = BenchRequest(
        *(link, baud, bench_file, parameters, policy, loop_hz),
        *(motor_test, props_off, speak_first, key, full_tlog),
    )
    with ending_in_order():
        record, folder = run_bench(request, TerminalOperator(), out)
    finish([record], [folder], as_json)
