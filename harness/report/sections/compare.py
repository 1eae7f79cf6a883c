"""What changed between two runs, or between two folders of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict, cast

from harness.core.json_data import JsonObject
from harness.judge.gates import Verdict
from harness.judge.record import Record
from harness.report.blocks import (
    Block,
    ReportSection,
    Step,
    Table,
    Tabs,
    Text,
    Tone,
    interval,
    number,
)
from harness.report.sections.flaws import instability
from harness.report.sections.flights import plot_episode
from harness.report.units import amount, in_words, key_cell, possessive, unit_of
from harness.report.wording import on_rig
from harness.scenario.stored import RESULT

_TONES: dict[str, Tone] = {"worse": "fail", "better": "pass", "tolerated": "", "same": "muted"}


class InputChange(TypedDict):
    input: str
    before: str
    after: str


class CompareDetails(TypedDict):
    inputs: list[InputChange]
    sides: list[str]  # what the two records are called
    side_by_side: bool  # the metrics are shown, and not judged
    episodes: int
    paired: bool  # both flew the same episodes
    matched: dict[str, str]  # the first's controllers to the second's
    tolerance_pct: float
    changes: list[JsonObject]  # the fields of a `Change`
    new_failures: list[str]
    second: str | None  # its folder, if it is a stored run
    second_rig: str
    second_fails: bool  # by itself, or by a gate that the first failed too
    most_worsened: int | None  # an episode
    oscillating: dict[str, int]  # episodes, as each flight's own record counts them
    notes: list[str]


class SuiteRun(TypedDict):
    """One subfolder of a comparison of folders. It has no details if only one side has it."""

    name: str
    verdict: Verdict
    headline: str
    details: CompareDetails | None


def answer(record: Record) -> Iterator[str]:
    broke = bool(record.details.get("new_failures"))  # which matters more than any mean
    if broke:
        yield record.headline
    told: set[str] = set()  # a small gain must not seem to offset the same controller's loss
    for outcome in ("worse", "better"):
        changes = [each for each in record.details.get("changes", []) if _outcome(each) == outcome]
        for each in [change for change in changes if change["controller"] not in told][:1]:
            metric, (first, second) = each["metric"], record.details["sides"]
            before, after = (amount(each[side], metric) for side in ("before", "after"))
            subject = f"{possessive(each['controller'])} {in_words(metric)}"
            mean = " on average" * (record.details["episodes"] > 1)
            flown = f"{_second_name(_details(record), each)} ({second})"
            but = instability(record, flown) if flown in record.controllers else ""
            yield (
                f"{subject} is {outcome}{mean}: {after} ({second}), against {before} ({first})"
                + (f", but it {but}." if but and outcome == "better" else ".")
            )
        told |= {each["controller"] for each in changes}
    if not broke:
        yield record.headline


def _second_name(details: CompareDetails, change: JsonObject) -> str:
    """What the second record calls a change's controller, which may have been renamed."""
    renamed = {f"{a} to {b}": b for a, b in details["matched"].items()}
    return renamed.get(change["controller"], str(change["controller"]))


def next_steps(record: Record) -> Iterator[Step]:
    runs = record.details.get("runs", [{"verdict": record.verdict, "details": record.details}])
    compared = [run["details"] for run in runs if run["verdict"] == record.verdict]
    stored = [each for each in compared if each and each.get("second") and "second_rig" in each]
    # Without details, a scenario fails by itself or has been left out of the second.
    sound = not any(
        run["details"]["second_fails"] if run["details"] else run["verdict"] == "fail"
        for run in runs
    )
    for details in sorted(stored, key=lambda each: not each["second_fails"])[:1]:
        second, rig = Path(details["second"]), details["second_rig"]
        if record.verdict == "pass" and sound:
            yield Text("Keep the second as the baseline.")
            lead = "To search it for failures that means hide:"
            yield from on_rig(rig, lead, "fuzz", second / RESULT)
        elif details["new_failures"] or details["most_worsened"] is None:
            alone = details["second_fails"]
            whose = "The second fails by itself. To see its" if alone else "To see the second's"
            yield from on_rig(rig, f"{whose} worst episode:", "explain", second)
        else:
            worse = next(each for each in details["changes"] if each["outcome"] == "worse")
            subject = f"{possessive(_second_name(details, worse))} {in_words(worse['metric'])}"
            lead = f"To see every controller in the episode where {subject} worsened most:"
            yield from on_rig(rig, lead, "explain", second, "--episode", details["most_worsened"])
            if record.verdict == "fail" and sound:
                yield Text("If the change is meant, keep the second as the baseline.")


def summary(record: Record) -> Iterator[ReportSection]:
    if "runs" in record.details:
        yield from _suite(record.details["runs"])
        return
    details = _details(record)
    yield input_changes(details["inputs"])
    yield ReportSection("Differences" if details["side_by_side"] else "Changes", _changes(details))


def figures(record: Record) -> Iterator[ReportSection]:
    if "runs" in record.details:
        return
    details, pages = _details(record), {}
    before, after = details["sides"]
    moved = {_second_name(details, c) for c in details["changes"] if _outcome(c) != "same"}
    for a, b in sorted(details["matched"].items(), key=lambda pair: pair[1] not in moved):
        names = [f"{b} ({after})", f"{a} ({before})"]
        traces = {name: trace for name in names for trace in record.flights[name].traces}
        episodes = [trace.episode for trace in traces.values()]
        if details["paired"] and len(episodes) == 2 and episodes[0] == episodes[1]:
            pages[f"{b} (episode {episodes[0]})"] = plot_episode(record, traces)
        else:
            pages |= {name: plot_episode(record, {name: trace}) for name, trace in traces.items()}
    title = f"One episode, {before} and {after}" if details["paired"] else "Flights"
    yield ReportSection(title, [Tabs(pages)] if any(pages.values()) else [])
    same = [change for change in details["changes"] if _outcome(change) == "same"]
    if same and not details["side_by_side"]:
        about = "An interval shows how large a change could be and still have gone unseen."
        yield ReportSection("Within noise", [Text(about, "muted"), _table(details, same)])


def input_changes(changes: Sequence[InputChange], title: str = "What differed") -> ReportSection:
    lines = [_line(change) for change in changes]
    return ReportSection(
        title, lines or [Text("Nothing in the inputs that a record holds.", "muted")]
    )


def _line(change: InputChange) -> Text:
    """A controller's own settings, as in "mine: p_roll", keep the names that it knows them by."""
    key, values = change["input"], f"{change['before']} → {change['after']}"
    spelled = "" if ": " in key else f"{in_words(key)} {values} {unit_of(key)}".strip()
    return Text(f"{key} {values}", spelled=spelled)


def _details(record: Record) -> CompareDetails:
    older = {"inputs": [], "matched": {}, "side_by_side": record.verdict == "ungated"}
    return cast(CompareDetails, older | record.details)


def _suite(runs: Sequence[SuiteRun]) -> Iterator[ReportSection]:
    compared = {run["name"]: run["details"] for run in runs if run["details"]}
    where: dict[Text, list[str]] = {}
    for name, details in compared.items():
        for change in details["inputs"]:
            where.setdefault(_line(change), []).append(name)
    lines = [
        replace(line, aside=", ".join(names) * (len(names) < len(compared)))
        for line, names in where.items()
    ]
    yield ReportSection("What differed", lines) if lines else input_changes([])
    rows = [
        [Text(run["verdict"].upper(), run["verdict"]), run["name"], run["headline"]] for run in runs
    ]
    yield ReportSection("Scenarios", [Table(["Verdict", "Scenario", "Why"], rows)])
    for name, details in compared.items():
        yield ReportSection(f"Changes in {name}", _changes(details))


def _changes(details: CompareDetails) -> list[Block]:
    changed = details["changes"]  # without a verdict, the size of every difference is the result
    if not details["side_by_side"]:
        outcomes = ("worse", "better", "tolerated")
        changed = [each for outcome in outcomes for each in changed if _outcome(each) == outcome]
    blocks: list[Block] = [Text(each, "fail") for each in details.get("new_failures", [])[1:]]
    blocks += [_table(details, changed)] if changed else []
    if details["episodes"] == 1:
        blocks.append(Text("Single episodes are compared by value: there is no interval.", "muted"))
    return blocks + [Text(note, "error") for note in details["notes"]]


def _outcome(change: JsonObject) -> str:
    return "tolerated" if change.get("tolerated") else str(change["outcome"])


def _table(details: CompareDetails, changes: list[JsonObject]) -> Table:
    rows = []
    for change in changes:
        before, after, outcome = change["before"], change["after"], _outcome(change)
        difference = None if None in (before, after) else after - before
        share = f"{100 * difference / abs(before):+,.1f} %" if before and difference else ""
        rows.append(
            [
                Text("in noise" if outcome == "same" and difference else outcome, _TONES[outcome]),
                change["controller"],
                key_cell(change["metric"]),
                number(before, 4),
                number(after, 4) if after is not None else "not measured",
                Text(number(difference), aside=interval(change["interval"])),
                share,
            ]
        )
    several = details["episodes"] > 1
    sides = [f"Mean, {side}" if several else side for side in details["sides"]]
    difference_title = "Difference" + " (95 % interval)" * several
    header = ["Change", "Controller", "Metric", *sides, difference_title, "Relative"]
    return Table(header, rows)
