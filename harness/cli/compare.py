"""`harness compare`."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.finish import finish
from harness.cli.options import JsonOption, OutOption, new_app
from harness.core.errors import InputError

app = new_app()


@app.command()
def compare(
    before: Annotated[Path, typer.Argument(help="A result folder, or its result.json.")],
    after: Annotated[Path, typer.Argument(help="The result to hold against it.")],
    pair: Annotated[
        list[str] | None,
        typer.Option("--pair", metavar="OLD=NEW", help="Controllers to compare. Default: by name."),
    ] = None,
    tolerance_pct: Annotated[
        float | None, typer.Option("--tolerance-pct", help="Let smaller changes go by.")
    ] = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say which metrics changed beyond noise between two runs, and exit 1 if any got worse.

    It also exits 1 if the second loses an aircraft, or newly fails a gate. One scenario on two
    rigs, or two scored logs, are shown side by side. summary.md is for pull requests.
    """
    from harness.core.files import new_output_folder
    from harness.jobs.compare import job
    from harness.jobs.publish import publish

    if any("=" not in each for each in pair or []):
        raise InputError("--pair takes two controllers' names, as in --pair betaflight=raearl")
    pairs = dict(each.split("=", 1) for each in pair or [])
    if len(pairs) < len(set(pair or [])):
        raise InputError("--pair names a controller of the first run twice; compare one at a time")
    record = job.compare(
        before,
        after,
        pairs=pairs,
        tolerance_pct=job.ROUNDING_PCT if tolerance_pct is None else tolerance_pct,
    )
    folder = new_output_folder(out, f"compare-{record.name}")
    publish(record, folder)
    finish([record], [folder], as_json)
