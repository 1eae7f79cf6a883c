"""The twin under the log's own tune, measured as a blackbox would measure it."""

from dataclasses import dataclass

import numpy as np

from harness.controllers.base import DEFAULT_LOOP_HZ, load_controller
from harness.controllers.betaflight.block import SETPOINT
from harness.controllers.betaflight.controller import BetaflightController
from harness.controllers.betaflight.kind import load_betaflight
from harness.core.arrays import Array, Bools, Floats
from harness.core.betaflight.settings import AXES
from harness.core.compiled import LANES
from harness.scenario.draw import draw
from harness.tasks.rate.loop.fused import fly_betaflight
from harness.tasks.rate.loop.world import RateWorld
from harness.tasks.rate.scenario import RateScenario

DRAWS = LANES // 2


@dataclass(frozen=True)
class Flown:
    """Episodes with the fitted turbulence, and then the same ones without it."""

    mae_dps: Floats  # [2, DRAWS, 3]: smoothed setpoint less filtered gyro
    stick_mae_dps: Floats  # [2, DRAWS, 3]: what `harness run` reports
    diverged: Bools  # [2, DRAWS]
    signals: dict[str, Array]  # of the first episode, at every millisecond


def fly_twin(scenario: RateScenario, name: str, scored: Bools) -> Flown:
    """Fly the scenario's window of sticks. `scored` says which of its milliseconds count."""
    fitted = draw(scenario, np.arange(DRAWS)).vector("airframe.turbulence.accel_dps2")
    accel = np.concatenate([fitted, 0 * fitted])
    overrides = {f"airframe.turbulence.accel_dps2.{axis}": accel[:, axis] for axis in range(3)}
    episodes = draw(scenario, np.tile(np.arange(DRAWS), 2), overrides=overrides)
    world = RateWorld(episodes, DEFAULT_LOOP_HZ)
    controller = load_controller(scenario, name).start()
    assert isinstance(controller, BetaflightController)
    controller.reset(world.inputs)
    setpoint = controller.blocks["smoothed"][0, SETPOINT : SETPOINT + 3]
    gyro = controller.blocks["filtered"][0]

    ticks = min(world.steps, len(scored))
    error = np.zeros((3, LANES))
    kept = np.zeros((ticks, 10), np.float32)
    for tick in range(ticks):
        motors = controller.step(world.inputs)
        if scored[tick]:
            error += np.abs(setpoint - gyro)
        kept[tick, :3], kept[tick, 3:6], kept[tick, 6:] = setpoint[:, 0], gyro[:, 0], motors[0]
        world.step(motors)
    flights = world.flights()
    as_run = [flights.metrics[f"mae_{axis}_dps"] for axis in AXES]
    return Flown(
        (error.T / scored[:ticks].sum()).reshape(2, DRAWS, 3),
        np.stack(as_run, axis=1).reshape(2, DRAWS, 3),
        flights.diverged.reshape(2, DRAWS),
        {"setpoint_dps": kept[:, :3], "rate_dps": kept[:, 3:6], "motors": kept[:, 6:]},
    )


def busiest_motors(scenario: RateScenario, name: str) -> float:
    """The most motor activity over many draws, which shows whether any of them oscillates."""
    tune = load_betaflight(scenario, name).tune
    assert tune is not None
    flights = fly_betaflight(draw(scenario, np.arange(LANES)), tune.settings, DEFAULT_LOOP_HZ)
    return float(flights.metrics["motor_activity"].max())
