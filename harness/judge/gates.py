"""Gate verdicts from flights, whatever flew them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from harness.core.flights import Flights
from harness.core.json_data import JsonObject
from harness.core.metrics import Catalogue
from harness.judge.estimates import Estimate, Side, estimate, no_estimate
from harness.judge.failed_episodes import unallowed_failure
from harness.judge.losses import count_losses, losses_in_words
from harness.scenario.common import Gate

Verdict = Literal["pass", "fail", "error", "ungated"]
OVER, UNDER = "over the limit", "under the limit"  # the reasons that add nothing to the numbers


@dataclass(frozen=True)
class GateResult:
    """A gate and how it came out. `value` is NaN, and a bound infinite, where there is none."""

    controller: str
    metric: str
    stat: str
    relative_to: str | None
    max: float | None
    min: float | None
    value: float
    ci95: tuple[float, float]
    episodes: int
    method: str
    verdict: Verdict
    reason: str  # why it did not pass
    always_allow: float | None = None

    @property
    def measured(self) -> str:
        """As a gate's: `metric` names the window too, if there is one."""
        return self.metric

    @property
    def is_unproven(self) -> bool:
        """Whether its value is inside the limit, but not the whole of its interval."""
        allows = self.stated().allows
        return allows(self.value) and not all(map(allows, self.ci95))

    def to_data(self) -> JsonObject:
        """Its entry in result.json, which has `always_allow` only if the gate does."""
        return {
            key: each for key, each in vars(self).items() if (key, each) != ("always_allow", None)
        }

    def stated(self) -> Gate:
        """The gate as a scenario would have it."""
        keys = Gate.model_fields.keys() & vars(self).keys()
        return Gate(**{key: getattr(self, key) for key in keys})


def judge_gates(
    flights: Mapping[str, Flights], gates: Iterable[Gate], catalogue: Catalogue
) -> list[GateResult]:
    """Judge each gate on the controllers' flights, which are of the same episodes in order."""
    gates = list(gates)
    results = [judge_gate(flights, gate, catalogue) for gate in gates]
    return [
        replace(result, verdict="fail", reason=reason)
        if (
            reason := result.reason
            or unallowed_failure(flights, gates, result.controller, catalogue)
        )
        else result
        for result in results
    ]


def judge_gate(flights: Mapping[str, Flights], gate: Gate, catalogue: Catalogue) -> GateResult:
    """A gate passes only if its whole interval is inside its limit and the flights were sound."""
    names = [gate.controller] + ([] if gate.relative_to is None else [gate.relative_to])
    found = _estimate(flights, names, gate, catalogue)
    unfit = _divergence(flights, names)
    reason = unfit or found.problem or _crossing(found, gate)
    return GateResult(
        controller=gate.controller,
        metric=gate.measured,
        stat=gate.stat,
        relative_to=gate.relative_to,
        max=gate.max,
        min=gate.min,
        value=found.interval.value,
        ci95=(found.interval.low, found.interval.high),
        episodes=found.episodes,
        method=found.method,
        verdict="fail" if reason else "pass",
        reason=reason,
        always_allow=gate.always_allow,
    )


def overall(verdicts: Iterable[Verdict]) -> Verdict:
    """The verdict of several gates, or of several records."""
    found = set(verdicts)
    ranked: tuple[Verdict, ...] = ("error", "fail", "pass")
    return next((verdict for verdict in ranked if verdict in found), "ungated")


def _estimate(
    flights: Mapping[str, Flights], names: list[str], gate: Gate, catalogue: Catalogue
) -> Estimate:
    for name in names:
        if name not in flights or gate.measured not in flights[name].metrics:
            return no_estimate(f"not measured for {name}")
    values, *baseline = (flights[name].metrics[gate.measured] for name in names)
    side: Side = "min" if gate.max is None else "max"
    paired = gate.divisor(baseline[0]) if baseline else None
    wider = catalogue.widening(flights[gate.controller], gate.measured)
    return estimate(catalogue.describe(gate.measured), values, paired, gate.stat, side, wider)


def _divergence(flights: Mapping[str, Flights], names: list[str]) -> str:
    for name in names:
        if name in flights and flights[name].diverged.any():
            return losses_in_words(name, count_losses(flights[name]))
    return ""


def _crossing(found: Estimate, gate: Gate) -> str:
    if not gate.allows(found.interval.value):
        return UNDER if gate.max is None else OVER
    if not (gate.allows(found.interval.low) and gate.allows(found.interval.high)):
        return "the interval crosses the limit; more episodes would narrow it"
    return ""
