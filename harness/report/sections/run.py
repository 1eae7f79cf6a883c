"""The answer of a run: what failed and why, which controller is best by how much, and what next."""

import json
from collections.abc import Iterator

import numpy as np

from harness.judge.gates import judge_gate
from harness.judge.record import Record
from harness.report.blocks import Code, Step
from harness.report.sections import failures
from harness.report.sections.flaws import instability, oscillation
from harness.report.sections.scores import is_clearly_best
from harness.report.units import amount, in_words, possessive
from harness.report.wording import again, command, listed
from harness.scenario.common import Gate
from harness.scenario.margins import HasMargins

_GAIN, _PHASE = "gain_margin_db", "phase_margin_deg"
_USUAL_GAIN_DB = 6
_SWEPT_VALUES = 5


def answer(record: Record) -> Iterator[str]:
    yield from failures.answer(record)
    alone_and_told = len(record.controllers) == 1 and any(g.verdict == "fail" for g in record.gates)
    findings = [_margins(record), "" if alone_and_told else ranking(record)]
    order = (
        [record.headline, *findings] if record.verdict == "fail" else [*findings, record.headline]
    )
    yield from filter(None, order)
    for name, each in record.controllers.items():
        clause = "" if each["diverged"] else oscillation(record, name)
        if clause and not (
            findings[1] and name == next(iter(_ranked(record)))
        ):  # of which that was said
            yield f"{name} {clause}."
    airframe = record.scenario.get("airframe", {})
    if real_dps := airframe.get("flight_mae_dps"):
        yield (
            f"The airframe is a twin. Its real flight had a mean error of {real_dps:g} deg/s, and "
            f"the twin {amount(airframe.get('twin_mae_dps'), 'mae_dps')} on that flight. Both are "
            "measured as in a log, from the smoothed setpoint; a run measures from the sticks."
        )


def next_steps(record: Record) -> Iterator[Step]:
    if record.verdict == "fail":
        yield from failures.remedies(record, record.failures)
        for path in [each.path for failure in record.failures for each in failure.suspects][:1]:
            yield from sweep_step(record, path, record.parameters[path].tolist())
    elif record.provenance.get("rig") != "builtin":  # the only one on which the other jobs fly
        if record.folder is not None:
            yield Code(command("explain", record.folder), lead="To see the worst episode:")
    elif record.verdict == "ungated" and _margins(record):
        # `harness margins` sets the other gates aside, so a search from here would lack them.
        name = json.dumps(next(iter(record.controllers)))
        gate = f"{{controller: {name}, metric: {_GAIN}, stat: worst, min: {_USUAL_GAIN_DB}}}"
        yield Code(gate, lead="To have a margin judged, add to the scenario's gates, for example:")
    else:
        if record.verdict == "ungated" and (example := _example_gate(record)):
            yield Code(example, lead="To have it judged, give the scenario a gate, such as:")
        yield from further_checks(record)


def further_checks(record: Record) -> Iterator[Code]:
    """What flights that went well leave open."""
    if issubclass(record.task.schema, HasMargins) and not _margins(record):
        yield from again(
            record, "To measure how near each controller is to oscillating:", "margins"
        )
    yield from again(record, "To search further episodes for one that fails:", "fuzz")


def sweep_step(record: Record, path: str, drawn: list[float]) -> list[Code]:
    """A sweep over the span of the values that were drawn, on the simulator that can do one."""
    if record.provenance.get("rig") != "builtin":
        return []
    for digits in range(2, 7):
        spaced = np.linspace(min(drawn), max(drawn), _SWEPT_VALUES)
        values = dict.fromkeys(f"{float(f'{each:.{digits}g}'):g}" for each in spaced)
        if len(values) == _SWEPT_VALUES:
            lead = f"To find at what {in_words(path)} the gates stop holding:"
            return again(record, lead, "sweep", "--over", f"{path}={','.join(values)}")
    return []


def _example_gate(record: Record) -> str:
    """One that holds the first controller to a little beyond what it did here."""
    metric = record.catalogue.describe(record.headline_metric())
    for name, each in record.controllers.items():
        if mean := each["metrics"].get(metric.name, {}).get("mean"):
            side = "max" if metric.sign > 0 else "min"
            limit = float(f"{mean + metric.sign * abs(mean) / 4:.2g}")
            limit = min(limit, 100) if metric.name.endswith("_pct") else limit
            gate = f"controller: {json.dumps(name)}, metric: {metric.name}, {side}: {limit:g}"
            return f"gates: [{{{gate}}}]"
    return ""


def _margins(record: Record) -> str:
    """Each controller's on its worst aircraft, if they were measured."""
    parts = []
    for name, each in record.controllers.items():
        if _GAIN in each["metrics"]:
            gain, phase = (each["metrics"][metric].get("worst") for metric in (_GAIN, _PHASE))
            found = f"{amount(gain, _GAIN)} and {amount(phase, _PHASE)}"
            parts.append(f"{'not measurable' if None in (gain, phase) else found} for {name}")
    return f"The least gain and phase margins are {'; '.join(parts)}." if parts else ""


def _ranked(record: Record) -> dict[str, float]:
    """The mean of the task's first metric, best first, of each controller that lost no aircraft."""
    metric = record.headline_metric()
    means = {
        name: mean
        for name, each in record.controllers.items()
        if not each["diverged"]
        and (mean := each["metrics"].get(metric, {}).get("mean")) is not None
    }
    return dict(sorted(means.items(), key=lambda m: record.catalogue.describe(metric).sign * m[1]))


def ranking(record: Record) -> str:
    """One that oscillates or fails a gate is not called best, and the same sentence says why."""
    if not (means := _ranked(record)):
        return ""
    metric, (best, *others) = record.headline_metric(), means
    sign = record.catalogue.describe(metric).sign
    value = f"{in_words(metric)} is {amount(means[best], metric)}"
    but = _drawback(record, best)
    if not others:
        return f"{possessive(best)} {value}{f', but it {but}' if but else ''}."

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
    if but:
        return f"{best} leads{among}, but it {but}. Its {value}, {leads}."
    if means[best] == means[others[0]]:
        return f"{best} and {others[0]} are level: {possessive(best)} {value}, {leads}."
    if record.controllers[best]["episodes"] == 1:
        return f"In this one episode, {best} is best{among}: its {value}, {leads}."
    if is_clearly_best(record, best, metric) or all(_beats(record, best, o) for o in others):
        return f"{best} is best{among}: its {value}, {leads}."
    return f"{best} leads, but with so few episodes it may be by chance: its {value}, {leads}."


def _drawback(record: Record, name: str) -> str:
    failed = sum(gate.controller == name and gate.verdict == "fail" for gate in record.gates)
    fails = f"fails {'a gate' if failed == 1 else f'{failed} gates'}" if failed else ""
    return " and ".join(filter(None, [fails, instability(record, name)]))


def _beats(record: Record, controller: str, other: str) -> bool:
    """Whether a gate on their ratio would show it, which pairs the episodes and so tells more."""
    metric = record.headline_metric()
    limit = "max" if record.catalogue.describe(metric).better == "lower" else "min"
    gate = Gate.model_validate(
        {"controller": controller, "metric": metric, "relative_to": other, limit: 1}
    )
    return judge_gate(record.flights, gate, record.catalogue).verdict == "pass"
