"""Flying the delivery task, on the built-in plant or on any other."""

import numpy as np

from firmware_bridge.delivery import OBSERVATION_SIZE, STEP_S, turned
from harness.controllers.base import Controller
from harness.core.arrays import Array, Ints
from harness.core.flights import Flights, Trace
from harness.scenario.draw import Episodes
from harness.sim.formation.plant import DeliveryPlant
from harness.tasks.delivery.metrics import METRICS
from harness.tasks.delivery.rules import Outcome
from harness.tasks.delivery.world import DeliveryWorld


def fly(
    episodes: Episodes,
    controller: Controller,
    plant: DeliveryPlant | None = None,
    *,
    traced: bool = False,
) -> Flights:
    """Fly a batch together.

    A trace has, for each step and both drones: `position_m`, `markers_m` and `believed_m` (where
    each drone's GPS put the other) in world axes, `yaw_deg`, `observation`, and the `action` that
    followed, and the controller's extra outputs as `policy.NAME`. With `dynamics: full` it also has
    `height_m`, `tilt_deg` (roll and pitch), and each rope's `tension_n` and lower end, `load_m`.
    """
    world = DeliveryWorld(episodes, plant)
    controller.reset({"observation": world.observation.reshape(-1, OBSERVATION_SIZE)})
    history = [_snapshot(world)] if traced else []
    while len(flying := world.flying):
        observation = world.observation[flying].reshape(-1, OBSERVATION_SIZE)
        action = controller.step(
            {"observation": observation}, (2 * flying[:, None] + (0, 1)).ravel()
        )
        action = action.reshape(len(flying), 2, -1)
        world.step(action)
        if traced:
            history[-1]["action"][flying] = action
            for name, values in getattr(controller, "extras", {}).items():
                signal = np.zeros((len(episodes), 2, values.shape[1]))
                signal[flying] = values.reshape(len(flying), 2, -1)
                history[-1][f"policy.{name}"] = signal
            history.append(history[-1] | _snapshot(world))
    score = world.score
    kept = [_trace(world, history, n) for n in range(len(episodes))] if traced else []
    flights = Flights(score.metrics(), np.zeros(len(world.episodes), bool), kept)
    for cause, lost in score.lost.items():
        flights.lose(lost, cause)
    flights.lose(score.outcome == Outcome.DIVERGED, "an action or the motion was not finite")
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
        **world.motion.signals,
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


def _trace(world: DeliveryWorld, history: list[dict[str, Array]], n: int) -> Trace:
    steps = history[: world.score.steps[n] + 1]
    signals = {name: np.stack([step[name][n] for step in steps]) for name in steps[0]}
    t_s = STEP_S * np.arange(len(steps), dtype=np.float64)
    return Trace(t_s, signals, episode=int(world.episodes.index[n]))
