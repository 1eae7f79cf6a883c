"""How every report words a gate or a command."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from harness.judge.gates import OVER, UNDER, GateResult
from harness.judge.record import Record
from harness.report.blocks import Code, Text, interval, number, one_line
from harness.report.units import in_words, possessive, unit_of
from harness.scenario.common import Gate
from harness.scenario.stored import RESULT

UNGATED = "UNGATED is neither a pass nor a failure: no gate decided it."
_ON_ANY_RIG = ("run", "explain", "train")  # the other jobs fly only the built-in simulator


def quantity(gate: Gate | GateResult) -> str:
    """What a gate limits in each episode, as in "overshoot_pct / max(betaflight, 30)"."""
    baseline = gate.relative_to
    if gate.always_allow and (ratio := gate.max or gate.min):
        baseline = f"{'max' if gate.max else 'min'}({baseline}, {gate.always_allow / ratio:.6g})"
    return gate.measured if baseline is None else f"{gate.measured} / {baseline}"


def subject(gate: Gate | GateResult) -> str:
    """What a gate measures, as in "raearl p95 mae_dps / betaflight"."""
    stat = "" if gate.stat == "mean" else f" {gate.stat}"
    return f"{gate.controller}{stat} {quantity(gate)}"


def subject_in_words(gate: Gate | GateResult) -> str:
    """As in "raearl's mean absolute error, as a ratio to betaflight's"."""
    stat = {"p95": " in the worst 5 % of episodes", "worst": " in its worst episode"}
    text = f"{possessive(gate.controller)} {in_words(gate.measured)}{stat.get(gate.stat, '')}"
    floor = f" (a value of {gate.always_allow:g} is always allowed)" if gate.always_allow else ""
    baseline = gate.relative_to
    return f"{text}, as a ratio to {possessive(baseline)}{floor}" if baseline else text


def unit(gate: Gate | GateResult) -> str:
    """That of its value and its limit."""
    return "" if gate.relative_to else unit_of(gate.metric)


def limit_in_words(gate: Gate | GateResult) -> str:
    return f"{without_signs(limit(gate))} {unit(gate)}".strip()


def without_signs(limit: str) -> str:
    return limit.replace(">=", "at least").replace("<=", "at most")


def further_reason(reason: str) -> str:
    """The end of a sentence that has given a gate's value and limit, if those do not say it all."""
    return "" if reason in (OVER, UNDER) else f": {reason}"


def listed(items: Iterable[str]) -> str:
    """As in "a, b and c"."""
    *others, last = list(items) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def limit(gate: Gate | GateResult) -> str:
    limits = ((">=", gate.min), ("<=", gate.max))
    return ", ".join(f"{sign} {value:.12g}" for sign, value in limits if value is not None)


def gate_name(gate: Gate | GateResult) -> str:
    """A name that stays the same from run to run."""
    return f"{subject(gate)} {limit(gate)}"


def measured(gate: GateResult) -> Text:
    """A gate's value and interval, with the digits that it takes to tell them from the limit."""
    pairs = [
        (a, b) for a in (gate.value, *gate.ci95) for b in (gate.min, gate.max) if b is not None
    ]
    digits = 3
    while digits < 9 and any(a != b and number(a, digits) == number(b, digits) for a, b in pairs):
        digits += 1
    return Text(number(gate.value, digits), aside=interval(gate.ci95, digits), unit=unit(gate))


def has_losses(record: Record) -> bool:
    """Whether a failed record has lost episodes, which its gates may not mention."""
    return record.verdict == "fail" and any(e["diverged"] for e in record.controllers.values())


def outcome(gate: GateResult) -> str:
    """A gate's result in a line."""
    value = measured(gate)
    bounds = f" (95 %: {value.aside})" if value.aside else ""
    numbers = f"{gate_name(gate)}: measured {value.text}{bounds}"
    return f"{numbers}; {gate.reason}" if gate.reason else numbers


def command(*words: object) -> str:
    """A `harness` command to be typed in the working directory, with its paths relative to that."""
    spelt = (typed(word) if isinstance(word, Path) else str(word) for word in words)
    return one_line(shlex.join(["harness", *spelt]))


def on_rig(rig: str, lead: str, job: str, *words: object) -> list[Code]:
    """A step that flies where an earlier run did; none if the job cannot fly there.

    A record holds neither the link nor the rig file, and a rig's default link may lead to another
    aircraft. So such a command is refused until the reader has filled them in.
    """
    if rig == "builtin":
        return [Code(command(job, *words), lead=lead)]
    if job not in _ON_ANY_RIG:
        return []
    lead = f"{lead[:-1]} (in place of SAME_RIG, give the run's own rig and any --link):"
    return [Code(command(job, *words, "--rig", "SAME_RIG"), lead=lead)]


def again(record: Record, lead: str, job: str, *options: object) -> list[Code]:
    """A step that gives the record's own scenario to a job; none if the record is not stored."""
    if record.folder is None:
        return []
    source = record.folder if job == "explain" else record.folder / RESULT
    return on_rig(rig_of(record), lead, job, source, *options)


def rig_of(record: Record) -> str:
    return record.provenance.get("rig", "builtin")


def typed(path: Path) -> str:
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return f"./{path}" if str(path).startswith("-") else str(path)
