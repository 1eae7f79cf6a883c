"""Compare two results, or two folders that each hold the results of several scenarios."""

from collections.abc import Mapping
from pathlib import Path
from typing import cast

from harness.core.errors import InputError
from harness.core.files import new_output_folder, unused_folder
from harness.jobs.compare.job import CompareOptions, compare_records
from harness.jobs.publish import publish
from harness.judge.gates import Verdict
from harness.judge.record import Record, build_record
from harness.judge.store import read_record
from harness.report.overview import conclusion
from harness.report.sections.compare import CompareDetails, SuiteRun
from harness.scenario.stored import RESULT

Result = Record | Path | str


def compare_results(
    before: Result, after: Result, options: CompareOptions
) -> tuple[Record, dict[str, Record]]:
    """The comparison. For folders of several runs, also each pair's own, by its subfolder."""
    old, new = _subfolders(before), _subfolders(after)
    if not old and not new:
        return compare_records(open_result(before), open_result(after), options), {}
    if not old or not new:
        one, many = (before, after) if new else (after, before)
        raise InputError(
            f"{many} holds several results, and {open_result(one).name} is one; name a subfolder"
        )
    if not old.keys() & new.keys():
        raise InputError(f"{before} and {after} have no result's subfolder in common")
    runs: list[SuiteRun] = []
    parts: dict[str, Record] = {}
    for name in old | new:
        if name not in new:  # or a scenario could pass by being left out
            runs.append(
                {
                    "name": name,
                    "verdict": "fail",
                    "headline": "Only the first has it.",
                    "details": None,
                }
            )
        elif name not in old:
            own = read_record(new[name], traces=False)
            verdict: Verdict = "fail" if own.verdict in ("fail", "error") else "ungated"
            runs.append(
                {
                    "name": name,
                    "verdict": verdict,
                    "headline": f"Only the second has it. {own.headline}",
                    "details": None,
                }
            )
        else:
            try:
                part = parts[name] = compare_records(
                    read_record(old[name]), read_record(new[name]), options
                )
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
            runs.append(
                {
                    "name": name,
                    "verdict": part.verdict,
                    "headline": part.headline,
                    "details": cast(CompareDetails, part.details),
                }
            )
    verdict, headline = conclusion([run["verdict"] for run in runs])
    suite = build_record(
        f"{len(runs)} scenarios",
        "compare",
        {},
        [],
        scenario={},
        provenance={},
        details={"runs": runs},
        verdict=verdict,
        headline=headline,
    )
    return suite, parts


def publish_comparison(record: Record, parts: Mapping[str, Record], out: Path | None) -> Path:
    """Write it into `out`, or a new folder, with a subfolder for each of its parts."""
    folder = new_output_folder(out, f"compare-{record.name}")
    for name, part in parts.items():
        publish(part, unused_folder(folder, name))
    publish(record, folder)
    return folder


def open_result(source: Result) -> Record:
    if isinstance(source, Record):
        return source
    if Path(source).is_file() and Path(source).suffix.lower() != ".json":
        raise InputError(
            f"{source}: not a result; give a folder from `harness run` or `harness log score`"
        )
    if inside := _subfolders(source):
        raise InputError(
            f"{source} holds several results; name one, such as {next(iter(inside.values()))}"
        )
    return read_record(source)


def _subfolders(source: Result) -> dict[str, Path]:
    """Those of a folder that is no result itself."""
    if isinstance(source, Record) or (Path(source) / RESULT).exists():
        return {}
    return {file.parent.name: file.parent for file in sorted(Path(source).glob(f"*/{RESULT}"))}
