"""Why a run failed: the episodes behind each failed gate, and how to look at the worst."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from harness.judge.failures import Diagnosis
from harness.judge.gates import GateResult
from harness.judge.record import Record
from harness.report import wording
from harness.report.blocks import Code, ReportSection, Step, Text, number, one_line
from harness.report.units import amount, in_words, possessive

_MOST_DRAWN = 16  # values in a line; `explain` shows them all


def answer(record: Record) -> Iterator[str]:
    """The gate that failed most plainly, and what goes with any failure."""
    failed = [position for position, gate in enumerate(record.gates) if gate.verdict == "fail"]
    shown = sorted(failed, key=lambda at: bool(wording.further_reason(record.gates[at].reason)))[:1]
    for gate in (record.gates[position] for position in shown):
        subject = wording.subject_in_words(gate) + "," * bool(gate.relative_to)
        if _is_within_limit(gate) or _lost(record, gate):  # so the number is not why it failed
            yield f"The gate on {subject} fails because {gate.reason}."
            continue
        value = wording.measured(gate)
        found = f"{value.text} {value.unit}".strip() if math.isfinite(gate.value) else "unknown"
        reason = wording.further_reason(gate.reason)
        if reason and value.aside:
            found += f" (95 % interval: {value.aside})"
        yield f"{subject} is {found}, and must be {wording.limit_in_words(gate)}{reason}."
    behind: dict[str, list[str]] = {}
    for failure in record.failures:
        for each in failure.suspects:
            behind.setdefault(failure.controller, []).append(f"{each.values} {in_words(each.path)}")
    for controller, named in behind.items():
        yield f"{controller} does worse with {wording.listed(dict.fromkeys(named))}."


def _is_within_limit(gate: GateResult) -> bool:
    return all(map(gate.stated().allows, (gate.value, *gate.ci95)))


def _lost(record: Record, gate: GateResult) -> bool:
    names = record.controllers.keys() & {gate.controller, gate.relative_to}
    return any(record.controllers[name]["diverged"] for name in names)


def summary(record: Record) -> Iterator[ReportSection]:
    yield ReportSection("Why it failed", explanation(record, record.failures))


def remedies(record: Record, failures: Iterable[Diagnosis]) -> list[Code]:
    """How to look further into these failures, each command once."""
    found: list[Code] = []
    for failure in failures:
        unproven = _is_unproven(record, failure)
        if failure.failing or not unproven:
            lead = f"To see what happened in episode {failure.worst_episode}, the worst:"
            found += wording.again(record, lead, "explain", "--episode", failure.worst_episode)
        if unproven:
            more = f"episodes={4 * record.controllers[failure.controller]['episodes']}"
            found += wording.again(record, "To narrow the interval:", "run", "--set", more)
    return list(dict.fromkeys(found))


def _is_unproven(record: Record, failure: Diagnosis) -> bool:
    return failure.of_limit and record.gates[failure.gates[0]].is_unproven


def explanation(record: Record, failures: Iterable[Diagnosis]) -> list[Text]:
    blocks: list[Text] = []
    described: set[int] = set()
    for failure in failures:
        subject = spelled = failure.controller
        worst = "" if math.isnan(failure.worst_value) else number(failure.worst_value)
        if failure.of_limit:
            gate = record.gates[failure.gates[0]]
            subject = wording.gate_name(gate)
            spelled = f"{wording.subject_in_words(gate)}, {wording.limit_in_words(gate)}"
            unit = (
                f"times {possessive(gate.relative_to)}" if gate.relative_to else wording.unit(gate)
            )
            worst = worst and f"{worst} {unit}".strip()
        count = f"{failure.failing:,} of {failure.episodes:,} {failure.what}"
        blocks.append(Text(f"{subject}: {count}.", "fail", spelled=f"{spelled}: {count}."))
        if not failure.failing and _is_unproven(record, failure):
            blocks.append(Text("No episode is to blame, but there are too few to prove the gate."))
            continue
        repeated = failure.worst_episode in described
        blocks.append(_worst(replace(failure, drawn={}) if repeated else failure, worst))
        described.add(failure.worst_episode)
        if record.parameters and failure.episodes > 1:
            blocks.append(Text(_suspects(failure), spelled=in_words(_suspects(failure))))
    return blocks


def of_gate(record: Record, position: int) -> str:
    """A gate's outcome, and then why it failed, as plain lines."""
    failures = [failure for failure in record.failures if position in failure.gates]
    return _lines(wording.outcome(record.gates[position]), record, failures)


def of_record(record: Record) -> str:
    """Likewise for the headline, and the failures that no gate carries."""
    failures = [failure for failure in record.failures if not failure.gates]
    return _lines(record.headline, record, failures)


def _lines(first: str, record: Record, failures: list[Diagnosis]) -> str:
    blocks: list[Step] = [*explanation(record, failures), *remedies(record, failures)]
    return "\n".join(map(one_line, [first, *(block.text for block in blocks)]))


def _worst(failure: Diagnosis, value: str) -> Text:
    text = f"The worst is episode {failure.worst_episode}" + f", with {value}" * bool(value)
    text += f": {failure.cause}." if failure.cause else "."
    first = [suspect.path for suspect in failure.suspects]
    paths = [path for path in dict.fromkeys([*first, *failure.drawn]) if path in failure.drawn]
    values = [f"{path} = {number(failure.drawn[path])}" for path in paths[:_MOST_DRAWN]]
    more = f", and {len(paths) - _MOST_DRAWN} more" if len(paths) > _MOST_DRAWN else ""
    if not values:
        return Text(text)
    spelled = [
        f"{in_words(path)} {amount(failure.drawn[path], path)}" for path in paths[:_MOST_DRAWN]
    ]
    keys, words = (f"{text} Drawn for it: {', '.join(each)}{more}." for each in (values, spelled))
    return Text(keys, spelled=words)


def _suspects(failure: Diagnosis) -> str:
    if not failure.suspects:
        return "No ranged parameter goes with failing, beyond chance."
    outcome = "worse values" if failure.by_value else "failing"
    named = (
        f"{each.values} {each.path} (correlation {each.correlation:.2f}, p = {each.p_value:g})"
        for each in failure.suspects
    )
    return f"What goes with {outcome}: {'; '.join(named)}."
