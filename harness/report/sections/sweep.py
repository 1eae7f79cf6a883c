"""A sweep's answer and tables: where each gate fails, and with what value."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from harness.core.json_data import JsonObject
from harness.judge.losses import losses_in_words
from harness.judge.record import Record
from harness.report import wording
from harness.report.blocks import Block, ReportSection, Step, Table, Text, Tone, interval, number
from harness.report.sections import sweep_plots
from harness.report.sections.sweep_plots import failed_cells, is_lost, limit_is_swept, stated_gate
from harness.report.units import capitalised, exact, in_words, label, possessive

if TYPE_CHECKING:
    from harness.jobs.sweep.cells import Boundary
    from harness.jobs.sweep.grid import Value

_MAX_ROWS = 30  # of a table; sweep.csv has them all


def answer(record: Record) -> Iterator[str]:
    details = record.details
    path, *others = details["axes"]
    found = dict.fromkeys((each["controller"], each["summary"]) for each in details["boundaries"])
    if found and len(found) == len({controller for controller, _ in found}):
        always = f", at every {wording.listed(map(in_words, others))}" * bool(others)
        yield f"Along {in_words(path)}{always}, {'; '.join(map(' '.join, found))}."
    yield record.headline
    if (position := _most_failed(record)) is None:
        yield from _losses(record)[:1]
        return
    gate, cell = stated_gate(record, position), failed_cells(record, position)[0]
    subject = f"The gate that fails most is on {wording.subject_in_words(gate)}."
    reason = cell["gates"][position]["reason"]
    if is_lost(cell, gate):
        yield f"{subject} At {_where(cell)}, {reason}."
    else:
        swept = limit_is_swept(record, position)
        limit = "" if swept else f", and must be {wording.limit_in_words(gate)}"
        value = f"{_gated(record, position, cell)}{limit}{wording.further_reason(reason)}"
        yield f"{subject} At {_where(cell)} it is {value}."


def _losses(record: Record) -> list[str]:
    """The first cell in which each controller lost an aircraft, and how."""
    first: dict[str, str] = {}
    for cell in record.details["cells"]:
        for name, each in cell["controllers"].items():
            if lost := losses_in_words(name, each):
                first.setdefault(name, f"At {_where(cell)}, {lost}.")
    return list(first.values())


def next_steps(record: Record) -> Iterator[Step]:
    position = _most_failed(record)
    failed = [cell for cell in record.details["cells"] if cell["verdict"] == "fail"]
    for cell in (failed if position is None else failed_cells(record, position))[:1]:
        options = (word for key, at in cell["at"].items() for word in ("--set", f"{key}={at}"))
        yield from wording.again(record, f"To see the flights at {_where(cell)}:", "run", *options)
    if record.verdict == "pass":
        yield Text("No cell fails. To find where one does, sweep a wider range or another key.")
    elif record.verdict == "ungated":
        yield Text("To have each cell judged, give the scenario a gate.")


def _most_failed(record: Record) -> int | None:
    """The position of the gate that fails in the most cells, if any does."""
    counts = [len(failed_cells(record, each)) for each in range(len(record.details["gates"]))]
    return counts.index(max(counts)) if any(counts) else None


def _leader(record: Record) -> Iterator[str]:
    """Who does best by the first metric in the most cells, among those that do not fail there."""
    cells, wins = record.details["cells"], Counter[str]()
    if len(record.controllers) < 2 or not cells:
        return
    metric = record.catalogue.describe(record.details["metrics"][0])
    for cell in cells:
        costs = {
            name: metric.sign * mean
            for name, each in cell["controllers"].items()
            if each["verdict"] != "fail"
            and (mean := (each["metrics"][metric.name] or {}).get("mean")) is not None
        }
        wins.update(name for name, cost in costs.items() if cost == min(costs.values()))
    if wins:
        (name, count), *others = wins.most_common()
        extreme = f"{'lowest' if metric.sign > 0 else 'highest'} {in_words(metric.name)}"
        yield (
            f"{name} has the {extreme} in {count} of {len(cells)} cells"
            f"{''.join(f', and {other} in {n}' for other, n in others)}. "
            "A controller is left out of any cell in which it fails."
        )
        gates = (stated_gate(record, at) for at in range(len(record.details["gates"])))
        if unjudged := sorted(wins.keys() - {gate.controller for gate in gates}):
            yield f"No gate judges {wording.listed(unjudged)}, and a good mean can hide a flaw."


def summary(record: Record) -> Iterator[ReportSection]:
    details = record.details
    path, *others = details["axes"]
    if not others and details["cells"]:
        yield ReportSection(
            f"{capitalised(label(details['metrics'][0]))} (mean and 95 % interval)",
            _by_value(record, path),
        )
    yield ReportSection("Gates", _gates(record))
    yield ReportSection("Lost aircraft", [Text(each, "fail") for each in _losses(record)])
    lines: dict[tuple[Value, ...], dict[str, Text]] = {}
    boundaries: list[Boundary] = details["boundaries"]
    for each in boundaries:
        tone: Tone = "fail" if not each["passes"] else "" if each["fails"] else "pass"
        line = lines.setdefault(tuple(each["at"].values()), {})
        line[each["controller"]] = Text(each["summary"], tone)
    if lines:
        header = [*map(label, others), *next(iter(lines.values()))]
        blocks = _limited(header, list(_merged(lines)))
        if path.lower() == "latency_ms" and any(
            isinstance(v, float) for v in details["axes"][path]
        ):
            blocks.append(Text("Latency flies in whole ticks: at 1 kHz, 9.4 ms is 9.", "muted"))
        yield ReportSection(f"Where each controller's gates hold, along {in_words(path)}", blocks)
    yield ReportSection("Which controller leads", [*map(Text, _leader(record))])


def figures(record: Record) -> Iterator[ReportSection]:
    if record.details["cells"] and record.error is None:
        yield from sweep_plots.sections(record)


def _merged(lines: dict[tuple[Value, ...], dict[str, Text]]) -> Iterator[list[object]]:
    """A row for each line; neighbours along the last axis that say the same share one."""
    for (leading, line), run in groupby(lines, lambda at: (at[:-1], lines[at])):
        last = [value for at in run for value in at[-1:]]
        span = ", ".join(map(_label, last))
        if len(last) > 2 and not any(isinstance(value, str) for value in last):
            span = f"{_label(last[0])} to {_label(last[-1])}"
        yield [*map(_label, leading), *([span] if last else []), *line.values()]


def _gates(record: Record) -> list[Block]:
    cells, rows = record.details["cells"], []
    for position, name in enumerate(record.details["gates"]):
        failed = failed_cells(record, position)
        count = Text(f"{len(failed)} of {len(cells)}", "fail" if failed else "pass")
        gate = stated_gate(record, position)
        limit = "" if limit_is_swept(record, position) else f": {wording.limit_in_words(gate)}"
        row = [Text(name, spelled=wording.subject_in_words(gate) + limit), count]
        for cell in failed[:1]:
            reason = cell["gates"][position]["reason"]
            row += [Text(_where(cell)), Text(_gated(record, position, cell)), Text(reason)]
        rows.append(row + [Text("")] * (5 - len(row)))
    header = ["Gate", "Cells that fail", "The first of them", "Its value (95 % interval)", "Why"]
    return [Table(header, rows)] if rows and cells else []


def _where(cell: JsonObject) -> str:
    return wording.listed(f"{in_words(path)} {exact(at, path)}" for path, at in cell["at"].items())


def _gated(record: Record, position: int, cell: JsonObject) -> str:
    """A gate's value in a cell, and its interval."""
    result = cell["gates"][position]
    if is_lost(cell, stated_gate(record, position)):
        return "lost"
    if result["value"] is None:
        return "not measured"
    value = f"{number(result['value'])} {wording.unit(stated_gate(record, position))}".strip()
    return f"{value} ({bounds})" if (bounds := interval(result["ci95"])) else value


def _by_value(record: Record, path: str) -> list[Block]:
    rows = []
    for cell in record.details["cells"]:
        row: list[object] = [_label(cell["at"][path])]
        for each in cell["controllers"].values():
            entry = each["metrics"][record.details["metrics"][0]]
            if each["diverged"] or entry is None:
                row.append(Text(f"{each['diverged']} lost" if entry else "-", "fail"))
            else:
                row.append(Text(number(entry["mean"]), aside=interval(entry["ci95"])))
        verdict = Text(cell["verdict"].upper(), cell["verdict"], _failed_on(record, cell))
        rows.append([*row, verdict])
    return _limited([label(path), *record.controllers, "Verdict of the cell"], rows)


def _failed_on(record: Record, cell: JsonObject) -> str:
    """What fails a cell, which need not be the metric beside its verdict."""
    if any(each["diverged"] for each in cell["controllers"].values()):
        return "an aircraft was lost"
    failed = (at for at, each in enumerate(cell["gates"]) if each["verdict"] != "pass")
    gates = (stated_gate(record, position) for position in failed)
    names = dict.fromkeys(f"{possessive(g.controller)} {in_words(g.measured)}" for g in gates)
    return f"the gate{'s' * (len(names) > 1)} on {wording.listed(names)}" if names else ""


def _limited(header: list[str], rows: Sequence[Sequence[object]]) -> list[Block]:
    more = [Text(f"{len(rows) - _MAX_ROWS} more rows: see sweep.csv.", "muted")]
    return [Table(header, rows[:_MAX_ROWS]), *more * (len(rows) > _MAX_ROWS)]


def _label(value: Value) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
