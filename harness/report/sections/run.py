"""The answer of a run: what failed and why, which controller is best by how much, and what next."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from harness.core.json_data import leaves
from harness.judge.gates import GateResult, judge_gate
from harness.judge.record import Record
from harness.report.blocks import Code, Step
from harness.report.sections import failures
from harness.report.sections.flaws import has_margins, instability, oscillation
from harness.report.sections.scores import is_clearly_best
from harness.report.units import amount, in_words, possessive
from harness.report.wording import again, listed, rig_of
from harness.scenario.airframe import invalid_twin
from harness.scenario.common import MIN_GATED_EPISODES, Gate
from harness.scenario.margins import HasMargins

_GAIN, _PHASE = "gain_margin_db", "phase_margin_deg"
_USUAL_GAIN_DB = 6
_SWEPT_VALUES, _SWEPT_SUSPECTS = 5, 2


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
        paths = (each.path for failure in record.failures for each in failure.suspects)
        yield from sweep_steps(record, {path: record.parameters[path].tolist() for path in paths})
        failing = (failure.controller for failure in record.failures)
        for name in [name for name in failing if _can_be_tuned(record, name)][:1]:
            lead = f"To search for better settings for {name}:"
            yield from again(record, lead, "tune", "--controller", name)
    elif rig_of(record) != "builtin":  # the only one on which the other jobs fly
        yield from again(record, "To see the worst episode:", "explain")
    else:
        if record.verdict == "ungated":
            yield from _example_gate(record)
        yield from further_checks(record)


def further_checks(record: Record) -> Iterator[Code]:
    """What flights that went well leave open."""
    if _lacks_margins(record):
        yield from again(
            record, "To measure how near each controller is to oscillating:", "margins"
        )
    yield from again(record, "To search further episodes for one that fails:", "fuzz")


def sweep_steps(record: Record, suspects: Mapping[str, Sequence[float]]) -> Iterator[Code]:
    """For the likeliest causes, a sweep over the span of the values that were drawn."""
    for path, drawn in list(suspects.items())[:_SWEPT_SUSPECTS]:
        spaced = np.linspace(min(drawn), max(drawn), _SWEPT_VALUES)
        for digits in range(2, 7):
            values = dict.fromkeys(f"{float(f'{each:.{digits}g}'):g}" for each in spaced)
            if len(values) == _SWEPT_VALUES:
                lead = f"To find at what {in_words(path)} the gates stop holding:"
                yield from again(record, lead, "sweep", "--over", f"{path}={','.join(values)}")
                break


def _can_be_tuned(record: Record, name: str) -> bool:
    spec = record.scenario.get("controllers", {}).get(name, {})
    bounded = any(".bounds." in f".{path}" for path, _ in leaves(spec))  # or a cascade's stage is
    has_rules = record.task.tuning is not None and not invalid_twin(record.scenario)
    return has_rules and (bounded or "betaflight" in spec)


def _example_gate(record: Record) -> Iterator[Code]:
    """On a margin, if they were measured, or else a little beyond what a controller did here."""
    metric = record.catalogue.describe(record.headline_metric())
    for name in [*(gate.controller for gate in record.gates), *record.controllers]:
        own = record.controllers[name]
        if has_margins(record):
            what, limit = "a margin", f"{_GAIN}, stat: worst, min: {_USUAL_GAIN_DB}"
        elif mean := own["metrics"].get(metric.name, {}).get("mean"):
            at = float(f"{mean + metric.sign * abs(mean) / 4:.2g}")
            at = min(at, 100) if metric.name.endswith("_pct") else at
            what, limit = "it", f"{metric.name}, {'max' if metric.sign > 0 else 'min'}: {at:g}"
        else:
            continue
        gate = f"{{controller: {json.dumps(name)}, metric: {limit}}}"
        if record.gates:
            lead = "add to the scenario's gates, for example"
        elif 1 < own["episodes"] < MIN_GATED_EPISODES:
            lead = "give the scenario enough episodes and a gate, such as"
            gate = f"episodes: {MIN_GATED_EPISODES}\ngates: [{gate}]"
        else:
            lead, gate = "give the scenario a gate, such as", f"gates: [{gate}]"
        yield Code(gate, lead=f"To have {what} judged, {lead}:")
        return


def _lacks_margins(record: Record) -> bool:
    return issubclass(record.task.schema, HasMargins) and not has_margins(record)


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


def ranking(record: Record, failed_the_run: Collection[str] = ()) -> str:
    """One that oscillates or fails a gate is not called best, and the same sentence says why.

    `failed_the_run` is for a record that holds one episode of a run, and not its gates.
    """
    if not (means := _ranked(record)):
        return ""
    metric, (best, *others) = record.headline_metric(), means
    sign = record.catalogue.describe(metric).sign
    value = f"{in_words(metric)} is {amount(means[best], metric)}"
    flaws = ["fails a gate in the whole run" * (best in failed_the_run), _failed(record, best)]
    but = " and ".join(filter(None, [*flaws, instability(record, best)]))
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
        return f"In this one episode, {best} leads{among}: its {value}, {leads}."
    apart = is_clearly_best(record, best, metric)
    if not (apart or all(_beats(record, best, other) for other in others)):
        return f"{best} leads, but with so few episodes it may be by chance: its {value}, {leads}."
    paired = " The intervals overlap, so this rests on comparing the same episodes in pairs."
    unmeasured = " Margins were not measured." * _lacks_margins(record)
    return f"{best} is best{among}: its {value}, {leads}.{paired * (not apart)}{unmeasured}"


def _failed(record: Record, name: str) -> str:
    """A clause on its own gates, or else on the absolute ones that others are held to."""
    if failed := sum(gate.controller == name and gate.verdict == "fail" for gate in record.gates):
        return f"fails {'a gate' if failed == 1 else f'{failed} gates'}"
    missed = [gate for gate in record.gates if _would_fail(record, name, gate)]
    if not missed:
        return ""
    owner = missed[0].controller
    metrics = dict.fromkeys(in_words(gate.metric) for gate in missed if gate.controller == owner)
    return f"would fail {possessive(owner)} gate{'s' * (len(metrics) > 1)} on {listed(metrics)}"


def _would_fail(record: Record, name: str, gate: GateResult) -> bool:
    # A gate may also assert that a baseline does badly, which is nothing to ask of a leader.
    demands = (gate.max is not None) == (record.catalogue.describe(gate.metric).sign > 0)
    if gate.relative_to or not demands or gate.metric not in record.flights[name].metrics:
        return False
    own = replace(gate, controller=name).stated()
    return judge_gate(record.flights, own, record.catalogue).verdict == "fail"


def _beats(record: Record, controller: str, other: str) -> bool:
    """Whether a gate on their ratio would show it, which pairs the episodes and so tells more."""
    metric = record.headline_metric()
    limit = "max" if record.catalogue.describe(metric).better == "lower" else "min"
    gate = Gate.model_validate(
        {"controller": controller, "metric": metric, "relative_to": other, limit: 1}
    )
    return judge_gate(record.flights, gate, record.catalogue).verdict == "pass"
