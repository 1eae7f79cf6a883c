"""`harness serve`. It imports neither the simulator nor torch, which a device may lack."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from harness.cli.options import BaudOption, PolicyArgument, new_app

app = new_app()


@app.command()
def serve(
    policy: PolicyArgument,
    link: Annotated[
        str,
        typer.Option(
            metavar="URL", help="udpin, udpout, tcpin or tcp:HOST:PORT, or a serial port."
        ),
    ] = "udpin:127.0.0.1:14600",
    baud: BaudOption = None,
    runtime: Annotated[
        str, typer.Option(help="onnxruntime (on the CPU) or tensorrt.")
    ] = "onnxruntime",
    key_file: Annotated[
        Path | None,
        typer.Option(help="Holds a passphrase: frames are signed, and all others are ignored."),
    ] = None,
    stale_ms: Annotated[
        float, typer.Option(help="Motors are zero once an input is this old.")
    ] = 100,
    loop_hz: Annotated[
        float | None, typer.Option(help="The policy's rate, if its file does not state one.")
    ] = None,
    task: Annotated[
        str | None, typer.Option(help="The policy's task, if its file does not state one.")
    ] = None,
    yaw_reversed: Annotated[
        bool | None,
        typer.Option(
            "--props-out/--props-in",
            help="Which way the propellers turn. Default: as the policy was exported, else in.",
        ),
    ] = None,
) -> None:
    """Run a policy on a companion computer, over MAVLink, until it is stopped."""
    from firmware_bridge.mavlink.signing import read_key
    from firmware_bridge.runtimes.runtime import load_policy
    from firmware_bridge.serve.server import serve_forever
    from firmware_bridge.signals import ending_in_order
    from harness.core.shipped import locate

    key = read_key(key_file)
    loaded = load_policy(locate("policy", policy), runtime.lower(), loop_hz, task)
    if yaw_reversed is not None:
        loaded = loaded.for_propellers(yaw_reversed)
    with ending_in_order(lambda *_: sys.exit(0)):
        serve_forever(loaded, link, baud, key, stale_ms / 1000, partial(print, flush=True))
