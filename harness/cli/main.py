"""The `harness` command. Each subcommand's module is imported only when it is used."""

import gc
import importlib
import io
import logging
import os
import sys
import traceback

import typer

from harness.cli.messages import logging_to_stderr
from harness.cli.options import new_app, verbose_option
from harness.core.errors import InputError, RigError, suggest

logger = logging.getLogger(__name__)

# Command `NAME` is `app` in `harness.cli.NAME`.
COMMANDS = {
    "init": "Start a project with your own aircraft and controller.",
    "run": "Fly scenarios, judge their gates and write reports.",
    "check": "Validate scenarios without flying.",
    "schema": "Print the JSON Schema of scenario files, for editors.",
    "list": "List the scenarios, policies, tunes, airframes and rigs that ship.",
    "train": "Train a policy for a scenario.",
    "tune": "Search for a Betaflight tune for a scenario.",
    "replay": "Feed recorded sticks and gyro to a controller, open loop.",
    "margins": "Measure each controller's gain, phase and delay margins.",
    "sweep": "Fly a grid of parameter values and find where the gates fail.",
    "fuzz": "Search a scenario's ranges for single episodes that fail.",
    "explain": "Fly the worst episode of a stored run again, and report all of it.",
    "compare": "Say which metrics changed between two runs.",
    "log": "Score a real flight log, or fit a digital twin to it.",
    "export": "Turn a policy into ONNX, TensorRT or C, and check it by flying it.",
    "serve": "Run a policy on a companion computer, over MAVLink.",
    "bench": "Check a connected drone.",
}


def _usage() -> str:
    rows = "\n".join(f"  {name:9}{summary}" for name, summary in COMMANDS.items())
    return (
        "Usage: harness COMMAND [OPTIONS]\n\n"
        "Is a learned flight controller better than Betaflight, and where does it break?\n"
        f"Try: harness run payload_163g\n\nCommands:\n{rows}\n\n"
        "harness COMMAND --help describes one, and --verbose logs what it does.\n"
        "harness --version prints the version."
    )


def _invoke(name: str, arguments: list[str]) -> None:
    shared = new_app()
    shared.command()(verbose_option)
    command = typer.main.get_command(importlib.import_module(f"harness.cli.{name}").app)
    for each in (command, *getattr(command, "commands", {}).values()):
        each.params += typer.main.get_command(shared).params
    command.main(arguments, prog_name=f"harness {name}")


def _dispatch(arguments: list[str]) -> None:
    name = arguments[0] if arguments else "--help"
    if name in ("--help", "-h"):
        print(_usage())
    elif name == "--version":
        print(importlib.import_module("importlib.metadata").version("quad-harness"))
    elif name in COMMANDS:
        _invoke(name, arguments[1:])
    elif name in ("--verbose", "-v") and COMMANDS.keys() & arguments[1:2]:
        _invoke(arguments[1], [name, *arguments[2:]])
    else:
        raise InputError(f"no command '{name}'; {suggest(name, COMMANDS)}")


@logging_to_stderr()
def run_command(arguments: list[str]) -> int:
    """Run one command line and return its exit status."""
    try:
        _dispatch(arguments)
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return 130
    except (InputError, RigError, OSError) as error:
        logger.error("%s", error)
        return 2 if isinstance(error, InputError) else 3
    except MemoryError:
        logger.error("out of memory")
        return 3
    except Exception:
        # Python's own status for a crash is 1, which here would read as a failed gate.
        traceback.print_exc()
        return 3
    return 0


def set_up_process() -> None:
    """Settings for speed that reach the whole process, and so are not a library's to make."""
    # The matrices are small, and idle BLAS threads would spin on the cores that fly episodes.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects that last, and searching them for cycles, again and again and once
    # more at exit, only slows a short run.
    gc.set_threshold(50_000)
    # Once it has freed a block this large, glibc keeps freed arrays for reuse (see the dynamic
    # threshold in mallopt(3)). Otherwise a twin's fit spends a third of its time on page faults.
    bytes(31 << 20)


def main() -> None:
    set_up_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a name that the terminal cannot show is no error
    status = run_command(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
