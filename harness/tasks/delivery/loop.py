"""Flying the delivery task, on the built-in plant or on any other."""

from copy import copy
from dataclasses import replace
from threading import Event

import numpy as np

from firmware_bridge.delivery import OBSERVATION_SIZE, STEP_S, turned
from harness.core.arrays import Array, Ints
from harness.core.flights import Flights, Trace, join, keeping
from harness.core.threads import in_threads
from harness.rigs.base import Rig, RigOptions
from harness.scenario.draw import Episodes
from harness.sim.formation.plant import DeliveryPlant
from harness.tasks.delivery.controllers import DeliveryController, delivery_controllers
from harness.tasks.delivery.metrics import METRICS
from harness.tasks.delivery.rules import Outcome
from harness.tasks.delivery.scenario import DeliveryScenario
from harness.tasks.delivery.world import DeliveryWorld

# The scripted controller holds 40 kB an episode. A network's rounding may depend on its batch, so
# this must not depend on the threads.
BATCH = 512


class DeliveryRig(Rig):
    def __init__(self, scenario: DeliveryScenario, options: RigOptions) -> None:
        super().__init__(scenario, options)
        self._controllers = delivery_controllers(scenario)

    def fly(self, episodes: Episodes, controller: str, traces: bool = True) -> Flights:
        def fly_batch(start: int, _: Event) -> Flights:
            own = copy(self._controllers[controller])  # with its own state, for its own thread
            return fly_delivery(episodes.subset(slice(start, start + BATCH)), own, traces=traces)

        return _joined(in_threads(fly_batch, range(0, len(episodes), BATCH)))


def fly_delivery(
    episodes: Episodes,
    controller: DeliveryController,
    plant: DeliveryPlant | None = None,
    *,
    traces: bool = True,
    batch: int = BATCH,
) -> Flights:
    """Fly the episodes, `batch` at a time, keeping a trace of each way in which they ended.

    A trace has, for each step and both drones: `position_m`, `markers_m` and `believed_m` (where
    each drone's GPS put the other) in world axes, `yaw_deg`, `observation`, and the `action` that
    followed.
    """
    parts: list[Flights] = []
    with keeping(parts, _joined):
        for start in range(0, len(episodes), batch):
            world = DeliveryWorld(episodes.subset(slice(start, start + batch)), plant)
            parts.append(_fly(world, controller, traces))
    return _joined(parts)


def _fly(world: DeliveryWorld, controller: DeliveryController, traces: bool) -> Flights:
    controller.reset(2 * len(world.episodes))
    history = [_snapshot(world)] if traces else []
    while len(flying := world.flying):
        observation = world.observation[flying].reshape(-1, OBSERVATION_SIZE)
        action = controller.step(observation, (2 * flying[:, None] + (0, 1)).ravel())
        action = action.reshape(len(flying), 2, -1)
        world.step(action)
        if traces:
            history[-1]["action"][flying] = action
            history.append(_snapshot(world))
    referee = world.referee
    kept = [_trace(world, history, *each) for each in _notable(world).items()] if traces else []
    flights = Flights(referee.metrics(), np.zeros(len(world.episodes), bool), kept)
    flights.lose(referee.outcome == Outcome.DIVERGED, "an action or the motion was not finite")
    return flights


def _snapshot(world: DeliveryWorld) -> dict[str, Array]:
    position, yaw = world.motion.position_m.copy(), world.motion.yaw_rad
    return {
        "position_m": position,
        "markers_m": world.course.markers_m,
        "believed_m": position + turned(world.observation[..., :2], yaw),
        "yaw_deg": np.degrees(yaw),
        "observation": world.observation.copy(),
        "action": np.zeros((len(position), 2, 3)),
    }


def notable(flights: Flights) -> dict[str, Ints]:
    """The completed episode of median length, and the first that ended in each other way."""
    steps = flights.metrics["completion_steps"]
    completed = np.flatnonzero(~np.isnan(steps))
    by_length = completed[steps[completed].argsort(kind="stable")]
    from_median = np.abs(np.arange(len(completed)) - len(completed) // 2)
    chosen = {"typical": by_length[from_median.argsort(kind="stable")]}
    for name in (metric.name for metric in METRICS if metric.fails):
        chosen[name.removesuffix("_pct").replace("_", " ")] = np.flatnonzero(flights.metrics[name])
    chosen["diverged"] = np.flatnonzero(flights.diverged)
    return {label: positions for label, positions in chosen.items() if len(positions)}


def _notable(world: DeliveryWorld) -> dict[str, int]:
    """By label, the positions of the median completed episode and of the first of each failure."""
    chosen = {}
    for outcome in map(Outcome, np.unique(world.referee.outcome)):
        positions = np.flatnonzero(world.referee.outcome == outcome)
        if outcome == Outcome.COMPLETED:
            by_length = positions[world.referee.steps[positions].argsort(kind="stable")]
            chosen["typical"] = int(by_length[len(by_length) // 2])
        else:
            chosen[outcome.name.lower().replace("_", " ")] = int(positions[0])
    return chosen


def _trace(world: DeliveryWorld, history: list[dict[str, Array]], label: str, n: int) -> Trace:
    steps = history[: world.referee.steps[n] + 1]
    signals = {name: np.stack([step[name][n] for step in steps]) for name in steps[0]}
    return Trace(
        STEP_S * np.arange(len(steps), dtype=np.float64),
        signals,
        label,
        int(world.episodes.index[n]),
    )


def _joined(parts: list[Flights]) -> Flights:
    """Of each label, keeps the first trace; of the typical ones, that nearest the median length."""
    flights = join(parts)
    kept: dict[str, Trace] = {}
    for trace in flights.traces:
        kept.setdefault(trace.label, trace)
    if "typical" in kept:
        median = np.nanmedian(flights.metrics["completion_steps"])
        typical = (trace for trace in flights.traces if trace.label == "typical")
        kept["typical"] = min(typical, key=lambda trace: abs(len(trace.t_s) - 1 - median))
    return replace(flights, traces=list(kept.values()))
