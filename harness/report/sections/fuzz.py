"""What the fuzzer found, and how much it looked."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from harness.judge.record import Record
from harness.report.blocks import Block, Code, ReportSection, Step, Table, Text
from harness.report.sections.setup import warnings
from harness.report.units import amount, exact, in_words, possessive, unit_of
from harness.report.wording import again, command, listed

if TYPE_CHECKING:
    from harness.jobs.fuzz.job import Crossing, Failure, FailureRate

_SEARCHED = ", on sticks that the fuzzer chose"
_MARGINAL = "only in a batch, where a network rounds differently"
_EVERY_FLIGHT = (
    "The fuzzer holds every single flight to a gate's limit, even where a run applies it only to "
    "the mean or a percentile. So a run may still pass."
)
_MOST_NAMED = 3  # changed values in the answer; the table has them all


def shown(record: Record) -> Record:
    """Each flight by its number and what went wrong, in place of its file's name."""
    names = {}
    for each in record.details["failures"]:
        what = f"{each['controller']}, {each.get('lost_because') or _cause(each['cause'])}"
        names[Path(each["file"]).stem] = f"{_number(each)}: {what}"
    return replace(
        record,
        flights={names[key]: each for key, each in record.flights.items() if key in names},
        controllers={names[key]: each for key, each in record.controllers.items() if key in names},
    )


def _cause(cause: str) -> str:
    """A limit, as in "mae_dps over 20", gets its unit, unless it is on a ratio."""
    unit = "" if " / " in cause else unit_of(cause.partition(" ")[0])
    return f"{in_words(cause)} {unit}".strip()


def _number(failure: Failure) -> str:
    return Path(failure["file"]).name.partition("-")[0]


def answer(record: Record) -> Iterator[str]:
    failures: list[Failure] = record.details["failures"]
    for first in failures[:1]:
        needs = f"with {_changed(first)}" if first["parameters"] else "at nominal values"
        if len(first["parameters"]) > _MOST_NAMED:
            needs = f"with {len(first['parameters'])} values changed from nominal"
        sticks = _SEARCHED * (first["sticks"] == "searched")
        own = needs.replace(f"with {possessive(first['controller'])} ", "with its ")
        yield f"{first['controller']} fails {own}{sticks}: {_went_wrong(first)}."
    yield record.headline
    pooled = {
        (gate["controller"], gate["metric"])
        for gate in record.scenario.get("gates", [])
        if gate.get("stat") != "worst"
    }
    if any(
        (failure["controller"], each["metric"].partition(" ")[0]) in pooled
        for failure in failures
        for each in [failure, *failure.get("also", [])]
        if each["cause"].startswith(each["metric"])
    ):
        yield _EVERY_FLIGHT


def next_steps(record: Record) -> Iterator[Step]:
    details = record.details
    sticks = [] if details.get("sticks", True) else ["--no-sticks"]
    if failures := details["failures"]:
        which = "the first failure" if failures[1:] else "the failure"
        lead = f"To fly {which} again, and keep it as a scenario until it is fixed:"
        yield Code(command("run", (record.folder or Path()) / failures[0]["file"]), lead=lead)
    elif record.verdict == "ungated":
        yield from again(record, "To search every controller:", "fuzz", *sticks)
    elif record.verdict != "pass":
        yield from again(record, "To see why the gate has no value:", "run")
    elif more := details.get("larger_budget"):
        yield from again(record, "To look for rarer failures:", "fuzz", "--budget", more, *sticks)


def summary(record: Record) -> Iterator[ReportSection]:
    details = record.details
    if rows := [_row(each) for each in details["failures"]]:
        header = ["File", "Controller", "What went wrong", "Changed from nominal", "Episode"]
        where = Text("Each is a scenario in failures/, whose name begins with its number.", "muted")
        yield ReportSection("Failures", [Table(header, rows), where])
    yield ReportSection("Failure rate in the scenario as written", list(_rates(record)))
    yield warnings(details["warnings"])


def _rates(record: Record) -> Iterator[Block]:
    unguided: dict[str, FailureRate] = record.details["unguided"]
    held = {name: rate.get("checks", {}) for name, rate in unguided.items()}  # not in version 0.1
    rows = [
        [name, rate["flights"], rate["failures"], rate["at_most_pct"], _looked_for(held[name])]
        for name, rate in unguided.items()
    ]
    header = ["Controller", "Random flights", "Failed", "95 % upper bound, %", "Looked for"]
    yield Table(header, rows)
    if len({frozenset(checks) for checks in held.values()}) > 1:
        yield Text("The controllers are held to different checks, so these rates do not rank them.")
    shown = {cause for checks in held.values() for cause in checks}
    if others := {cause: "" for cause in record.details["checks"] if cause not in shown}:
        yield Text(f"The search also looked for: {_looked_for(others)}.", "muted")


def _looked_for(checks: Mapping[str, str]) -> str:
    return "; ".join(
        "loses the aircraft" if cause == "diverges" else f"{_cause(cause)} {limit}".strip()
        for cause, limit in checks.items()
    )


def _row(failure: Failure) -> list[object]:
    values = failure["parameters"].items()
    keys = ", ".join(f"{path} = {each['value']:g}" for path, each in values)
    return [
        _number(failure),
        failure["controller"],
        Text(_went_wrong(failure), "fail", "" if failure["repeats_alone"] else _MARGINAL),
        Text(keys or "nothing", spelled=_changed(failure)),
        f"{failure['episode']}" + _SEARCHED * (failure["sticks"] == "searched"),
    ]


def _went_wrong(failure: Failure) -> str:
    if failure["cause"] == "diverges":
        return ", as ".join(filter(None, ["it loses the aircraft", failure.get("lost_because")]))
    return "; ".join(map(_measured, [failure, *failure.get("also", [])]))


def _measured(failure: Crossing) -> str:
    cause, metric = failure["cause"], failure["metric"]
    if failure.get("limit") is None:  # in a record of version 0.1
        return f"{in_words(cause)}, with {amount(failure['value'], '')}"
    if baseline := failure["relative_to"]:
        value, limit = (
            f"{amount(failure['value'], '')} times {possessive(baseline)}",
            f"{failure['limit']:g}",
        )
    else:
        value, limit = amount(failure["value"], metric), exact(failure["limit"], metric)
    numbers = f"its {in_words(metric)} is {value}, against a limit of {limit}"
    return numbers if cause.startswith(metric) else f"{numbers} ({cause})"


def _changed(failure: Failure) -> str:
    return listed(
        f"{in_words(path)} at {exact(each['value'], path)} (nominal {exact(each['nominal'], path)})"
        for path, each in failure["parameters"].items()
    )
