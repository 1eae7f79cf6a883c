"""What fails in a second result and did not in the first. No statistical test excuses these."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from harness.judge.gates import GateResult, judge_gate
from harness.judge.record import Record
from harness.report.wording import further_reason, gate_name, limit_in_words, subject_in_words, unit


def new_failures(old: Record, new: Record, matched: Mapping[str, str], *, alike: bool) -> list[str]:
    """A sentence for each. `matched` maps the first's controllers to the second's.

    Runs that are `alike` flew in the same conditions, so the first's gates hold for both.
    """
    found = [*_more_lost(old, new, matched), *_newly_failed(old, new, matched)]
    passed = (gate for gate in dropped_gates(old, new, matched) if gate.verdict == "pass")
    for gate in passed if alike else ():
        again = judge_gate(new.flights, gate.stated(), new.catalogue)
        if again.verdict != "pass":
            found.append(
                f"{_named(gate)} is dropped or changed in the second run, which would fail it: "
                f"{again.reason}."
            )
    if not found and new.verdict == "fail" != old.verdict:
        found.append(f"The second result fails, and the first did not. {new.headline}")
    return found


def dropped_gates(old: Record, new: Record, matched: Mapping[str, str]) -> list[GateResult]:
    """The gates that the first has and the second does not, in the second's names."""
    kept = {gate_name(gate) for gate in new.gates}
    renamed = (_renamed(gate, matched) for gate in old.gates if gate_name(gate) not in kept)
    return [gate for gate in renamed if gate_name(gate) not in kept]


def still_fails(old: Record, new: Record, matched: Mapping[str, str]) -> bool:
    """Whether the second has dropped a gate that the first failed, and would fail it too."""
    return any(
        gate.verdict == "fail" == judge_gate(new.flights, gate.stated(), new.catalogue).verdict
        for gate in dropped_gates(old, new, matched)
        if gate.controller in new.flights
    )


def _more_lost(old: Record, new: Record, matched: Mapping[str, str]) -> Iterator[str]:
    for name, flights in new.flights.items():
        earlier = [a for a, b in matched.items() if b == name] or {name} & old.flights.keys()
        before = min((int(old.flights[each].diverged.sum()) for each in earlier), default=0)
        if (lost := int(flights.diverged.sum())) > before:
            yield f"{name} was lost in {lost} of {len(flights.diverged)} episodes, from {before}."


def _newly_failed(old: Record, new: Record, matched: Mapping[str, str]) -> Iterator[str]:
    # A gate's own earlier verdict comes last, so that it wins over its paired controller's.
    earlier = [*(_renamed(gate, matched) for gate in old.gates), *old.gates]
    verdicts = {gate_name(gate): gate.verdict for gate in earlier}
    for gate in new.gates:
        before = verdicts.get(gate_name(gate))
        if gate.verdict == "fail" != before:
            was = "passed" if before else "was not judged"
            value = f"{gate.value:.3g} {unit(gate)}".strip()
            at = f" at {value}" if math.isfinite(gate.value) else ""
            yield f"{_named(gate)} {was} before, and fails now{at}{further_reason(gate.reason)}."


def _named(gate: GateResult) -> str:
    return f"The gate on {subject_in_words(gate)} ({limit_in_words(gate)})"


def _renamed(gate: GateResult, matched: Mapping[str, str]) -> GateResult:
    return replace(
        gate,
        controller=matched.get(gate.controller, gate.controller),
        relative_to=gate.relative_to and matched.get(gate.relative_to, gate.relative_to),
    )
