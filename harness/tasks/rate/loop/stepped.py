"""The loop that Python steps: any controller, on the built-in plant or on another."""

from collections.abc import Callable
from dataclasses import replace
from threading import Event
from typing import Protocol

import numpy as np

from harness.controllers.base import RateController
from harness.controllers.betaflight.controller import BetaflightController
from harness.core.arrays import Array, Floats, Floats32
from harness.core.flights import Flights, Trace, join, keeping, notable
from harness.scenario.draw import Episodes
from harness.tasks.rate.loop.score import score_as_firmware
from harness.tasks.rate.loop.world import RateWorld

_CANDIDATE_TRACES = 8  # kept while it is not yet known which episode will be the typical one


class Plant(Protocol):
    """Physics outside the harness, in its axes and motor order. A row is an episode."""

    tick_hz: float  # a whole multiple of the controller's rate
    lag_ticks: int  # latency that it has by itself, and that counts towards `latency_ms`

    def reset(self, episodes: Episodes, throttle: Floats) -> None:
        """Come to rest, with the rotors at the speed of `throttle` [N]."""

    def step(self, motors: Floats32) -> tuple[Array, Array]:
        """Apply commands [N, 4] for a tick, and give the body rates in deg/s and the rpm."""


def start_world(
    episodes: Episodes,
    loop_hz: float,
    plant: Plant | None,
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
    plant: Plant | None = None,
    *,
    traces: bool = False,
    stop: Event | None = None,
    firmware: bool = False,
) -> Flights:
    """Fly a batch together. With `traces`, every episode has one, so keep the batch small.

    `firmware` says that the controller has a throttle curve of its own, as a tune has.
    """
    world, step = start_world(episodes, controller.loop_hz, plant, traced=traces)
    controller.reset(world.inputs)
    if isinstance(controller, BetaflightController):
        score_as_firmware(world.blocks, *controller.settings.motor_range())
    elif firmware:
        score_as_firmware(world.blocks, 0.0, 1.0)
    extras: dict[str, list[Array]] = {}
    extras_every = max(1, round(world.trace_every_ms * controller.loop_hz / 1000))
    for tick in range(world.steps):
        if stop is not None and stop.is_set():
            raise KeyboardInterrupt
        step(controller.step(world.inputs))
        if traces and controller.extras and tick % extras_every == 0:
            for name, value in controller.extras.items():
                extras.setdefault(name, []).append(value.copy())
    flights = world.flights()
    for name, values in extras.items():
        stacked = np.array(values)
        for lane, trace in enumerate(flights.traces):
            rows = (trace.t_s * controller.loop_hz / extras_every + 1e-6).astype(int)
            signal = stacked[np.minimum(rows, len(values) - 1), lane]
            trace.signals[f"policy.{name}"] = signal[:, 0] if signal.shape[1] == 1 else signal
    return flights


def fly_one_by_one(episodes: Episodes, fly_one: Callable[[Episodes], Flights]) -> Flights:
    """For rigs that hold one aircraft, and may not repeat a flight exactly.

    Keeps the traces of the worst episode and of one near the median.
    """
    parts: list[Flights] = []
    kept: dict[int, Trace] = {}
    costs: list[float] = []

    def finished(parts: list[Flights]) -> Flights:
        flights = join(parts)
        if kept:
            chosen = notable(flights.metrics["mae_dps"], flights.diverged)
            chosen["typical"] = _nearest_to_median(costs, list(kept))[0]
            flights.traces = [replace(kept[at], label=label) for label, at in chosen.items()]
        return flights

    for position in range(len(episodes)):
        with keeping(parts, finished):
            part = fly_one(episodes.subset([position]))
        parts.append(replace(part, traces=[]))
        cost = part.metrics["mae_dps"][0]
        costs.append(np.inf if part.diverged[0] or np.isnan(cost) else cost)
        if part.traces:
            kept[position] = part.traces[0]
            worst = max(kept, key=lambda at: (costs[at], at))
            central = _nearest_to_median(costs, list(kept))[:_CANDIDATE_TRACES]
            kept = {at: kept[at] for at in (*central, worst)}
    return finished(parts)


def _nearest_to_median(costs: list[float], positions: list[int]) -> list[int]:
    rank = np.argsort(np.argsort(costs, kind="stable"))
    return sorted(positions, key=lambda at: abs(rank[at] - (len(costs) - 1) // 2))
