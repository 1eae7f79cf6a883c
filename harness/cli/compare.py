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
    before: Annotated[Path, typer.Argument(help="A result, or a folder of several.")],
    after: Annotated[Path, typer.Argument(help="The result to hold against it.")],
    pair: Annotated[
        list[str] | None,
        typer.Option("--pair", metavar="OLD=NEW", help="Controllers to compare. Default: by name."),
    ] = None,
    tolerance_pct: Annotated[
        float | None, typer.Option("--tolerance-pct", help="Let smaller changes go by.")
    ] = None,
    unlike: Annotated[
        bool, typer.Option("--unlike", help="Compare runs that flew in different conditions.")
    ] = False,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say which metrics changed beyond noise between two runs, and exit 1 if any got worse.

    It also exits 1 if the second loses an aircraft, or newly fails a gate. One scenario on two
    rigs, or two scored logs, are shown side by side. summary.md is for pull requests.
    """
    from harness.jobs.compare.folders import compare_results, publish_comparison
    from harness.jobs.compare.job import CompareOptions

    if any("=" not in each for each in pair or []):
        raise InputError("--pair takes two controllers' names, as in --pair betaflight=raearl")
    pairs = dict(each.split("=", 1) for each in pair or [])
    if len(pairs) < len(set(pair or [])):
        raise InputError("--pair names a controller of the first run twice; compare one at a time")
    tolerance = CompareOptions.tolerance_pct if tolerance_pct is None else tolerance_pct
    record, parts = compare_results(before, after, CompareOptions(pairs, tolerance, unlike))
    finish([record], [publish_comparison(record, parts, out)], as_json)
