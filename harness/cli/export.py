"""`harness export`."""

from enum import Enum
from typing import Annotated

import typer

from harness.cli.finish import finish
from harness.cli.options import JsonOption, OutOption, PolicyArgument, SetOption, new_app

app = new_app()


class ExportTarget(str, Enum):
    onnx = "onnx"
    tensorrt = "tensorrt"
    c = "c"


class Precision(str, Enum):
    fp32 = "fp32"
    fp16 = "fp16"
    int8 = "int8"


@app.command()
def export(
    policy: PolicyArgument,
    to: Annotated[ExportTarget, typer.Option(case_sensitive=False)],
    precision: Annotated[
        Precision, typer.Option(case_sensitive=False, help="Of the networks' layers.")
    ] = Precision.fp32,
    mcu: Annotated[
        str | None,
        typer.Option(
            help="Also fly the C on this emulated processor, and check that it fits: stm32f405, "
            "stm32f722 or stm32h743."
        ),
    ] = None,
    scenario: Annotated[
        str | None, typer.Option(help="Where it is flown. Default: its task's main scenario.")
    ] = None,
    sets: SetOption = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Turn a policy into ONNX, TensorRT or C, and check it by flying it.

    Exits 1 if it fails the scenario's gates, flies over 5 % worse than the policy or does not fit
    the --mcu, and 3 if it cannot be flown here. The files are then under rejected/.
    """
    from harness.jobs.export import job
    from harness.scenario.load import load_scenario

    named = load_scenario(scenario, sets or []) if scenario else None
    record, folder = job.export(policy, to.value, precision.value, named, sets or [], out, mcu)
    finish([record], [folder], as_json)
