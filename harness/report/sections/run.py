"""The answer of a run: what failed and why, and which controller is best by how much."""

from collections.abc import Iterator

from harness.judge.record import Record
from harness.report.sections import failures
from harness.report.sections.scores import is_clearly_best
from harness.report.units import amount, in_words
from harness.report.wording import listed


def answer(record: Record) -> Iterator[str]:
    yield from failures.answer(record)
    ranking = _ranking(record)
    order = [record.headline, ranking] if record.verdict == "fail" else [ranking, record.headline]
    yield from filter(None, order)
    airframe = record.scenario.get("airframe", {})
    if real_dps := airframe.get("flight_mae_dps"):
        yield (
            f"The airframe is a twin. Its real flight had a mean error of {real_dps:g} deg/s, and "
            f"the twin {amount(airframe.get('twin_mae_dps'), 'mae_dps')} on that flight. Both are "
            "measured as in a log, from the smoothed setpoint; a run measures from the sticks."
        )


def _ranking(record: Record) -> str:
    """By the task's first metric, among the controllers that lost no aircraft."""
    metric = record.headline_metric()
    means = {
        name: mean
        for name, each in record.controllers.items()
        if not each["diverged"]
        and (mean := each["metrics"].get(metric, {}).get("mean")) is not None
    }
    if not means:
        return ""
    sign = record.catalogue.describe(metric).sign
    best, *others = sorted(means, key=lambda name: sign * means[name])
    value = f"{in_words(metric)} is {amount(means[best], metric)}"
    if not others:
        return f"{best}'s {value}."

    def lead(other: str) -> str:
        theirs = f"{other}'s {amount(means[other], metric)}"
        if metric.endswith("_pct") or min(means.values()) <= 0 or means[other] == means[best]:
            return f"against {theirs}"
        share = 100 * abs(means[best] / means[other] - 1)
        return f"{share:.{0 if share >= 10 else 1}f} % {'under' if sign > 0 else 'over'} {theirs}"

    leads = listed(map(lead, others))
    among = " of those that lost no aircraft" * any(
        e["diverged"] for e in record.controllers.values()
    )
    if means[best] == means[others[0]]:
        return f"{best} and {others[0]} are level: {best}'s {value}, {leads}."
    if record.controllers[best]["episodes"] == 1:
        return f"In this one episode, {best} is best{among}: its {value}, {leads}."
    if is_clearly_best(record, best, metric) or all(_beats(record, best, o) for o in others):
        return f"{best} is best{among}: its {value}, {leads}."
    return f"{best} leads, but the intervals overlap, so it may be by chance: its {value}, {leads}."


def _beats(record: Record, controller: str, other: str) -> bool:
    """Whether a gate on their ratio shows it, which pairs the episodes and so tells more."""
    metric = record.headline_metric()
    lower = record.catalogue.describe(metric).better == "lower"
    return any(
        gate.ci95[1] < 1 if lower else gate.ci95[0] > 1
        for gate in record.gates
        if (gate.controller, gate.relative_to, gate.stat) == (controller, other, "mean")
        and gate.measured == metric
        and not gate.always_allow
    )
