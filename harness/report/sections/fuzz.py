"""What the fuzzer found, and how much it looked."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from harness.judge.record import Record
from harness.report.blocks import Code, ReportSection, Table, Text
from harness.report.sections.setup import warnings
from harness.report.units import amount, exact, in_words, possessive
from harness.report.wording import command, listed

if TYPE_CHECKING:
    from harness.jobs.fuzz.job import Failure, FailureRate

_SEARCHED = ", on sticks that the fuzzer chose"
_MARGINAL = "only in a batch, where a network rounds differently"


def by_flight(failures: Iterable[Failure]) -> list[list[Failure]]:
    """One flight may cross several limits, and is still one failure."""
    flights: dict[object, list[Failure]] = {}
    for each in failures:
        flight = each["controller"], each["episode"], each["sticks"], str(each["parameters"])
        flights.setdefault(flight, []).append(each)
    return list(flights.values())


def shown(record: Record) -> Record:
    """Each flight once, by its number and what went wrong, in place of its file's name."""
    names = {}
    for first, *_ in by_flight(record.details["failures"]):
        what = f"{first['controller']}, {in_words(first['cause'])}"
        names[Path(first["file"]).stem] = f"{_number(first)}: {what}"
    return replace(
        record,
        flights={names[key]: each for key, each in record.flights.items() if key in names},
        controllers={names[key]: each for key, each in record.controllers.items() if key in names},
    )


def _number(failure: Failure) -> str:
    return Path(failure["file"]).name.partition("-")[0]


def answer(record: Record) -> Iterator[str]:
    if failures := record.details["failures"]:
        first: Failure = failures[0]
        needs = f"with {_changed(first)}" if first["parameters"] else "at nominal values"
        sticks = _SEARCHED * (first["sticks"] == "searched")
        own = needs.replace(f"with {possessive(first['controller'])} ", "with its ")
        yield f"{first['controller']} fails {own}{sticks}: {_measured(first)}."
    yield record.headline


def summary(record: Record) -> Iterator[ReportSection]:
    details = record.details
    unguided: dict[str, FailureRate] = details["unguided"]
    if flights := by_flight(details["failures"]):
        header = ["File", "Controller", "What went wrong", "Changed from nominal", "Episode"]
        folder = record.folder or Path()
        again = Code("\n".join(command("run", folder / f["file"]) for f in details["failures"]))
        table = Table(header, [_row(failures) for failures in flights])
        yield ReportSection(
            "Failures",
            [
                table,
                Text("Each of these flies one again. Keep it as a scenario until it is fixed:"),
                again,
            ],
        )
    rates = [
        [name, rate["flights"], rate["failures"], rate["at_most_pct"]]
        for name, rate in unguided.items()
    ]
    yield ReportSection(
        "Failure rate in the scenario as written",
        [
            Table(["Controller", "Random flights", "Failed", "95 % upper bound, %"], rates),
            Text(f"Looked for: {'; '.join(map(in_words, details['checks']))}.", "muted"),
        ],
    )
    yield warnings(details["warnings"])


def _row(failures: list[Failure]) -> list[object]:
    first, repeats = failures[0], all(each["repeats_alone"] for each in failures)
    keys = ", ".join(f"{path} = {each['value']:g}" for path, each in first["parameters"].items())
    return [
        ", ".join(map(_number, failures)),
        first["controller"],
        Text("; ".join(map(_measured, failures)), "fail", "" if repeats else _MARGINAL),
        Text(keys or "nothing", spelled=_changed(first)),
        f"{first['episode']}" + _SEARCHED * (first["sticks"] == "searched"),
    ]


def _measured(failure: Failure) -> str:
    cause, metric = failure["cause"], failure["metric"]
    if cause == "diverges":
        return ", as ".join(filter(None, ["it loses the aircraft", failure.get("lost_because")]))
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
    return numbers if cause.startswith(metric) else f"{cause}: {numbers}"


def _changed(failure: Failure) -> str:
    return listed(
        f"{in_words(path)} at {exact(each['value'], path)} (nominal {each['nominal']:g})"
        for path, each in failure["parameters"].items()
    )
