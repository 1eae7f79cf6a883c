"""The built-in rig: every task on its own simulator."""

from collections.abc import Callable
from functools import partial
from threading import Event

from harness.core.flights import Flights
from harness.rigs.base import Rig, make_rig
from harness.rigs.batches import Traces, carrying, fly_repeatable
from harness.scenario.common import TRACED_AT_ONCE, Scenario
from harness.scenario.draw import Episodes, draw
from harness.tasks import TASKS


class BuiltinRig(Rig):
    def measures(self, controller: str) -> set[str]:
        return {metric.name for metric in (*self.task.metrics, *self.scenario.own_metrics())}

    def flies_side_by_side(self, episodes: Episodes) -> bool:
        """So few episodes make one batch, which would leave the other cores idle."""
        return self.task.threads and len(episodes) <= TRACED_AT_ONCE

    def fly(self, episodes: Episodes, controller: str, traces: Traces = True) -> Flights:
        loaded = self.controllers[controller]
        size = self.task.batch_size(len(episodes), loaded.start())
        flights = fly_repeatable(episodes, size, loaded.fly, traces, threads=self.task.threads)
        flights.facts = {**loaded.facts, **flights.facts}
        with carrying(lambda: [flights]):
            return _with(flights, loaded.examine(episodes))


def fly_scenario(
    scenario: Scenario, episodes: Episodes | None = None, *, traces: Traces = False
) -> dict[str, Flights]:
    """Fly every controller of a scenario on the built-in rig, by default in its own episodes."""
    episodes = draw(scenario) if episodes is None else episodes
    with make_rig(scenario) as rig:
        return {name: rig.fly(episodes, name, traces) for name in scenario.controllers}


def fly_controller(
    episodes: Episodes,
    new_controller: Callable[[], object],
    *,
    traces: Traces = False,
    threads: bool = True,
) -> Flights:
    """Fly any number of episodes with a controller that the scenario need not name.

    `new_controller` makes one for each batch.
    """
    task = TASKS[episodes.scenario.task]
    size = task.batch_size(len(episodes), new_controller())
    fly = partial(_fly_batch, new_controller)
    flights = fly_repeatable(episodes, size, fly, traces, threads=threads and task.threads)
    return _with(flights, task.examine(episodes, lambda _: new_controller()))


def _with(flights: Flights, examined: Flights | None) -> Flights:
    if examined is not None:
        flights.metrics |= examined.metrics
        flights.facts = flights.facts | examined.facts
    return flights


def _fly_batch(
    new_controller: Callable[[], object], batch: Episodes, traced: bool, stop: Event
) -> Flights:
    return TASKS[batch.scenario.task].fly(batch, new_controller(), traced=traced, stop=stop)
