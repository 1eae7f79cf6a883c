"""A gated controller may fail episodes only as often as one of its gates allows.

An episode ends when it fails, so any other metric can look good for it: two drones that collide
never run out of time, and drones that give up on the hard deliveries take fewer steps.
"""

from collections.abc import Iterable, Iterator, Mapping

from harness.core.arrays import Floats
from harness.core.flights import Flights
from harness.core.metrics import Catalogue, Metric
from harness.judge.estimates import estimate
from harness.scenario.common import Gate


def unlimited_failures(
    metrics: Iterable[Metric], gates: Iterable[Gate], controller: str
) -> list[Metric]:
    """Those of the metrics that are ways to fail, and that none of the controller's gates limit."""
    own = [gate for gate in gates if gate.controller == controller]
    capped = {gate.metric for gate in own if gate.max is not None}
    demanded = {gate.metric for gate in own if gate.min is not None}
    return [m for m in metrics if m.fails and m.name not in capped and m.fails not in demanded]


def unallowed_failures(
    flights: Flights, gates: Iterable[Gate], name: str, catalogue: Catalogue
) -> Iterator[tuple[Metric, str]]:
    """Each way in which a controller failed more episodes than its gates allow, with the words."""
    own = [gate for gate in gates if gate.controller == name]
    measured = [metric for metric in catalogue.values() if metric.name in flights.metrics]
    unlimited = unlimited_failures(measured, own, name)
    capped = {gate.metric for gate in own if gate.max is not None}
    # A ratio asks only for the baseline's successes, however few those are.
    demanded = {gate.metric for gate in own if gate.min is not None and gate.relative_to is None}
    for metric in measured:
        values, most_pct = flights.metrics[metric.name], metric.tolerated_pct
        if metric in unlimited and (values > 0).any():
            advice = f"state a `min` for {metric.fails} or a `max` for {metric.name}"
            yield metric, f"{_count(name, values, metric)}, and no gate allows that; {advice}"
        implied = metric.fails in demanded and metric.name not in capped
        if implied and most_pct is not None and values.mean() > most_pct:
            limit = f"a gate on {metric.fails} allows only {most_pct:g} % of those"
            advice = f"to allow more, state a `max` for {metric.name}"
            yield metric, f"{_count(name, values, metric)}, and {limit}; {advice}"


def unallowed_failure(
    flights: Mapping[str, Flights], gates: Iterable[Gate], name: str, catalogue: Catalogue
) -> str:
    """The words for the first of those; empty if there is none."""
    found = unallowed_failures(flights[name], gates, name, catalogue) if name in flights else ()
    return next((words for _, words in found), "")


def dangers(flights: Flights, name: str, catalogue: Catalogue) -> Iterator[str]:
    """What a pass must still say: a sentence on how often each dangerous failure may happen."""
    for metric in catalogue.values():
        if metric.tolerated_pct is not None and metric.name in flights.metrics:
            values = flights.metrics[metric.name]
            most_pct = estimate(metric, values).interval.high
            bound = f", so the true rate may be up to {most_pct:.1f} %" * (len(values) > 1)
            yield f"{_count(name, values, metric)}{bound}."


def _count(name: str, values: Floats, metric: Metric) -> str:
    return f"{name} had {(values > 0).sum()} of {len(values)} {metric.meaning}"
