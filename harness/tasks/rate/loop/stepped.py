"""Flying a batch of rate-tracking episodes: any controller, on the built-in plant or another."""

from collections.abc import Callable
from threading import Event

import numpy as np

from harness.controllers.base import RateController
from harness.controllers.betaflight.controller import BetaflightController
from harness.controllers.graph.controller import GraphController
from harness.core.arrays import Array
from harness.core.compiled import LANES
from harness.core.flights import Flights, add_extras
from harness.core.threads import thread_count
from harness.rigs.plants import MotorPlant
from harness.scenario.draw import Episodes
from harness.tasks.rate.loop.fused import fly_betaflight
from harness.tasks.rate.loop.score import score_as_firmware
from harness.tasks.rate.loop.world import RateWorld

_MOST_BLOCKS = 8  # in a batch: enough to hide Python's share, and still within the L2 cache
_STEPS_A_CALL = 500  # between calls, Python can act on Ctrl-C


def fly(
    episodes: Episodes,
    controller: RateController,
    plant: MotorPlant | None,
    *,
    traced: bool,
    stop: Event | None,
) -> Flights:
    """On the built-in plant, compiled controllers take loops that give the same flights faster."""
    if plant is None and isinstance(controller, BetaflightController):
        settings, loop_hz = controller.settings, controller.loop_hz
        return fly_betaflight(episodes, settings, loop_hz, traces=traced, stop=stop)
    if plant is None and isinstance(controller, GraphController):
        return _fly_graph(episodes, controller, traced, stop)
    return fly_stepped(episodes, controller, plant, traces=traced, stop=stop)


def _fly_graph(
    episodes: Episodes, controller: GraphController, traced: bool, stop: Event | None
) -> Flights:
    world = RateWorld(episodes, controller.loop_hz, traced=traced)
    controller.reset(world.inputs)
    calls = controller.attach(world.inputs, _STEPS_A_CALL)
    every = world.ticks_between_extras(controller.loop_hz)
    extras: dict[str, list[Array]] = {name: [] for name in calls.extras if traced}
    for done in range(0, world.steps, _STEPS_A_CALL):
        if stop is not None and stop.is_set():
            raise KeyboardInterrupt
        steps = min(_STEPS_A_CALL, world.steps - done)
        world.run(calls.function, calls.contexts[:steps], controller.command)
        for name, kept in extras.items():
            kept.append(calls.extras[name][-done % every : steps : every].copy())
    flights = world.flights()
    joined = {name: np.concatenate(kept) for name, kept in extras.items()}
    add_extras(flights, joined, controller.loop_hz / every)
    return flights


def batch_size(episodes: int, controller: object) -> int:
    blocks = -(-episodes // LANES)
    if isinstance(controller, BetaflightController | GraphController):
        return LANES * min(_MOST_BLOCKS, -(-blocks // thread_count()))
    return LANES * min(_MOST_BLOCKS, max(2, -(-blocks // 2)))


def start_world(
    episodes: Episodes,
    loop_hz: float,
    plant: MotorPlant | None,
    *,
    traced: bool = False,
    adversary: bool = False,
) -> tuple[RateWorld, Callable[[Array], None]]:
    """A world at its first tick, and the function that takes it through a controller tick."""
    world = RateWorld(
        episodes,
        loop_hz,
        traced=traced,
        adversary=adversary,
        tick_hz=plant.tick_hz if plant else None,
        own_lag_ticks=plant.lag_ticks if plant else 0,
    )
    if plant is None:
        return world, world.step
    plant.reset(episodes, world.plan.first_throttle)

    def step(motors: Array) -> None:
        for _ in range(world.divider):
            world.sense(*plant.step(world.actuate(motors)))

    return world, step


def fly_stepped(
    episodes: Episodes,
    controller: RateController,
    plant: MotorPlant | None = None,
    *,
    traces: bool = False,
    stop: Event | None = None,
) -> Flights:
    """Fly a batch together. With `traces`, every episode has one, so keep the batch small.

    A controller with a `motor_range` is firmware, which has a throttle curve of its own.
    """
    world, step = start_world(episodes, controller.loop_hz, plant, traced=traces)
    controller.reset(world.inputs)
    if isinstance(controller, BetaflightController):
        score_as_firmware(world.blocks, *controller.settings.motor_range())
    elif motor_range := getattr(controller, "motor_range", None):
        score_as_firmware(world.blocks, *motor_range)
    extras: dict[str, list[Array]] = {}
    extras_every = world.ticks_between_extras(controller.loop_hz)
    for tick in range(world.steps):
        if stop is not None and stop.is_set():
            raise KeyboardInterrupt
        step(controller.step(world.inputs))
        if traces and tick % extras_every == 0:
            for name, value in controller.extras.items():
                extras.setdefault(name, []).append(value.copy())
    flights = world.flights()
    stacked = {name: np.array(values) for name, values in extras.items()}
    add_extras(flights, stacked, controller.loop_hz / extras_every)
    return flights


def greatest_tilt_deg(episodes: Episodes) -> float:
    """Of an aircraft that tracks its setpoints perfectly."""
    from scipy.spatial.transform import Rotation

    hz = 50
    world = RateWorld(episodes, hz)
    attitude, least_up = Rotation.identity(len(episodes)), 1.0
    for step in range(world.steps):
        flying = (step / hz < world.plan.duration_s)[:, None]
        attitude *= Rotation.from_rotvec(world.inputs.setpoint_dps * flying / hz, degrees=True)
        least_up = min(least_up, attitude.as_matrix()[:, 2, 2].min())
        world.step(np.zeros((len(episodes), 4), np.float32))
    return float(np.degrees(np.arccos(max(least_up, -1))))
