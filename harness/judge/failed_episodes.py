"""A gated controller may fail episodes only as often as one of its gates allows.

An episode ends when it fails, so any other metric can look good for it: two drones that collide
never run out of time, and drones that give up on the hard deliveries take fewer steps.
"""

from collections.abc import Iterable, Mapping

from harness.core.flights import Flights
from harness.core.metrics import Catalogue, Metric
from harness.scenario.common import Gate


def unlimited_failures(
    metrics: Iterable[Metric], gates: Iterable[Gate], controller: str
) -> list[Metric]:
    """Those of the metrics that are ways to fail, and that none of the controller's gates limit."""
    own = [gate for gate in gates if gate.controller == controller]
    capped = {gate.metric for gate in own if gate.max is not None}
    demanded = {gate.metric for gate in own if gate.min is not None}
    return [m for m in metrics if m.fails and m.name not in capped and m.fails not in demanded]


def unallowed_failure(
    flights: Mapping[str, Flights], gates: Iterable[Gate], name: str, catalogue: Catalogue
) -> str:
    """In words, how a controller failed episodes that no gate allows for; empty if it did not."""
    flown = flights[name].metrics if name in flights else {}
    measured = (metric for metric in catalogue.values() if metric.name in flown)
    for metric in unlimited_failures(measured, gates, name):
        if count := int((flown[metric.name] > 0).sum()):
            return (
                f"{name} had {count} of {len(flown[metric.name])} {metric.meaning}, and no gate "
                f"allows that; state a `min` for {metric.fails} or a `max` for {metric.name}"
            )
    return ""
