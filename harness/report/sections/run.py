"""The answer of a run: what failed and why, and which controller is best by how much."""

from collections.abc import Iterator

from harness.judge.gates import judge_gate
from harness.judge.record import Record
from harness.report.sections import failures
from harness.report.sections.scores import is_clearly_best
from harness.report.units import amount, in_words, possessive
from harness.report.wording import listed
from harness.scenario.common import Gate

_GAIN, _PHASE = "gain_margin_db", "phase_margin_deg"


def answer(record: Record) -> Iterator[str]:
    yield from failures.answer(record)
    alone_and_told = len(record.controllers) == 1 and any(g.verdict == "fail" for g in record.gates)
    findings = [_margins(record), "" if alone_and_told else _ranking(record)]
    order = (
        [record.headline, *findings] if record.verdict == "fail" else [*findings, record.headline]
    )
    yield from filter(None, order)
    airframe = record.scenario.get("airframe", {})
    if real_dps := airframe.get("flight_mae_dps"):
        yield (
            f"The airframe is a twin. Its real flight had a mean error of {real_dps:g} deg/s, and "
            f"the twin {amount(airframe.get('twin_mae_dps'), 'mae_dps')} on that flight. Both are "
            "measured as in a log, from the smoothed setpoint; a run measures from the sticks."
        )


def _margins(record: Record) -> str:
    """Each controller's on its worst aircraft, if they were measured."""
    parts = []
    for name, each in record.controllers.items():
        if _GAIN in each["metrics"]:
            gain, phase = (each["metrics"][metric].get("worst") for metric in (_GAIN, _PHASE))
            found = f"{amount(gain, _GAIN)} and {amount(phase, _PHASE)}"
            parts.append(f"{'not measurable' if None in (gain, phase) else found} for {name}")
    return f"The least gain and phase margins are {'; '.join(parts)}." if parts else ""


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
        return f"{possessive(best)} {value}."

    def lead(other: str) -> str:
        theirs = f"{possessive(other)} {amount(means[other], metric)}"
        if metric.endswith("_pct") or min(means.values()) <= 0 or means[other] == means[best]:
            return f"against {theirs}"
        share = 100 * abs(means[best] / means[other] - 1)
        return f"{share:.{0 if share >= 10 else 1}f} % {'under' if sign > 0 else 'over'} {theirs}"

    leads = listed(map(lead, others))
    among = " of those that lost no aircraft" * any(
        e["diverged"] for e in record.controllers.values()
    )
    if means[best] == means[others[0]]:
        return f"{best} and {others[0]} are level: {possessive(best)} {value}, {leads}."
    if record.controllers[best]["episodes"] == 1:
        return f"In this one episode, {best} is best{among}: its {value}, {leads}."
    if is_clearly_best(record, best, metric) or all(_beats(record, best, o) for o in others):
        return f"{best} is best{among}: its {value}, {leads}."
    return f"{best} leads, but with so few episodes it may be by chance: its {value}, {leads}."


def _beats(record: Record, controller: str, other: str) -> bool:
    """Whether a gate on their ratio would show it, which pairs the episodes and so tells more."""
    metric = record.headline_metric()
    limit = "max" if record.catalogue.describe(metric).better == "lower" else "min"
    gate = Gate.model_validate(
        {"controller": controller, "metric": metric, "relative_to": other, limit: 1}
    )
    return judge_gate(record.flights, gate, record.catalogue).verdict == "pass"
