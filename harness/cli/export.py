"""`harness export`."""

from enum import Enum
from typing import Annotated

import typer

from harness.cli.finish import finish
from harness.cli.options import JsonOption, OutOption, PolicyArgument, SetOption, new_app
from harness.core.errors import require_extra

app = new_app()


class Target(str, Enum):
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
    to: Annotated[Target, typer.Option(case_sensitive=False)],
    precision: Annotated[
        Precision, typer.Option(case_sensitive=False, help="Of the networks' layers.")
    ] = Precision.fp32,
    scenario: Annotated[
        str | None, typer.Option(help="Where it is flown. Default: payload_163g, or delivery.")
    ] = None,
    sets: SetOption = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Turn a policy into ONNX, TensorRT or C, and check it by flying it.

    Exits 1 if it fails the scenario's gates or flies over 5 % worse than the policy, and 3 if it
    cannot be flown here. The files are then under rejected/.
    """
    require_extra("export", "onnx", *(["emx_onnx_cgen"] if to is Target.c else []))
    from harness.jobs.export.job import export as export_policy

    record, folder = export_policy(policy, to.value, precision.value, scenario, sets or [], out)
    finish([record], [folder], as_json)
