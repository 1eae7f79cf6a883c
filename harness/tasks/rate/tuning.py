"""How a search for a tune flies the rate task."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from threading import Event

import numpy as np

from harness.controllers.betaflight.controller import BetaflightController
from harness.core.arrays import Floats
from harness.core.compiled import LANES
from harness.core.flights import Flights
from harness.core.threads import in_threads, thread_count
from harness.rigs.batches import in_batches
from harness.scenario.draw import Episodes, lookup
from harness.scenario.fields import bounds
from harness.scenario.margins import MARGIN_METRICS
from harness.stability.hover import distinct_aircraft, operating_points
from harness.stability.measure import QUICK_LANES, quick_margins
from harness.tasks.rate.loop.fused import fly_betaflight
from harness.tasks.rate.loop.steps import step_metrics
from harness.tasks.rate.metrics import STEP_RESPONSE
from harness.tasks.rate.probe import RateProbe
from harness.tasks.rate.sticks.maneuver import STEPS_A_SIZE
from harness.tasks.rate.sticks.plan import ONLY_STEP

_MOST_BLOCKS = 32  # in one call


def shortened(episodes: Episodes, scored_s: float) -> dict[str, Floats]:
    scenario = episodes.scenario
    if scenario.maneuver.kind not in ("pilot", "sticks"):
        return {}
    # Cut no earlier than this, or a late fault would never be met.
    last_event_s = max(bounds(lookup(scenario, path))[1] for path in scenario.fault_event_paths())
    longest_s = np.maximum(episodes.value("settle_s"), last_event_s) + scored_s
    return {"maneuver.duration_s": np.fmin(episodes.value("maneuver.duration_s"), longest_s)}


def fly_tunes(episodes: Episodes, controllers: Sequence[BetaflightController]) -> Flights:
    """The episodes fill whole blocks. Each block has its own tune, so one call flies many."""
    count, loop_hz = len(episodes), controllers[0].loop_hz
    by_block = [each.settings for each in controllers for _ in range(count // LANES)]
    positions = np.tile(np.arange(count), len(controllers))

    def fly(rows: slice, stop: Event) -> Flights:
        settings = by_block[rows.start // LANES : rows.stop // LANES]
        return fly_betaflight(episodes.subset(positions[rows]), settings, loop_hz, stop=stop)

    blocks = min(_MOST_BLOCKS, -(-len(by_block) // thread_count()))
    return in_batches(len(positions), blocks * LANES, fly)


def estimate_margins(episodes: Episodes, controllers: Sequence[BetaflightController]) -> Flights:
    """Margins from frequency responses alone, with all the tunes side by side in their blocks."""
    aircraft, which = distinct_aircraft(episodes)
    points = operating_points(aircraft, episodes.scenario.margins.thrust_pct)
    a_block, first = LANES // QUICK_LANES, controllers[0]
    blocks = -(-len(points) // a_block)  # of each tune
    by_block = [each.settings for each in controllers for _ in range(blocks)]
    positions = np.tile(np.arange(blocks * a_block) % len(points), len(controllers))

    def measure(some: slice, stop: Event) -> dict[str, Floats]:
        fleet = BetaflightController(first.settings, first.loop_hz, first.rates, by_block[some])
        chosen = points.subset(positions[some.start * a_block : some.stop * a_block])
        return quick_margins(RateProbe(lambda _: fleet, first.loop_hz, stop), chosen)

    most = max(2, round(_MOST_BLOCKS * 1000 / max(first.loop_hz, 1000)))
    size = min(most, -(-len(by_block) // thread_count()))
    parts = in_threads(measure, [slice(at, at + size) for at in range(0, len(by_block), size)])
    metrics = {}
    for metric in MARGIN_METRICS:
        by_tune = np.concatenate([part[metric.name] for part in parts]).reshape(
            len(controllers), -1
        )
        by_aircraft = by_tune[:, : len(points)].reshape(len(controllers), len(aircraft), -1)
        metrics[metric.name] = metric.sign * (metric.sign * by_aircraft).max(2)[:, which].ravel()
    return Flights(metrics, np.zeros(len(controllers) * len(episodes), bool))


def estimate_steps(episodes: Episodes, fly: Callable[[Episodes], Flights]) -> Mapping[str, Floats]:
    """The steps of an episode fly side by side, and not one after another."""
    maneuver = episodes.scenario.maneuver
    steps = len(maneuver.sizes_dps or ()) * STEPS_A_SIZE or 1
    used = len(episodes) * steps
    lanes = np.arange(-(-used // LANES) * LANES) % used  # whole blocks, for `fly_tunes`
    apart = episodes.subset(lanes // steps)
    flights = fly(replace(apart, drawn=apart.drawn | {ONLY_STEP: (lanes % steps).astype(float)}))
    results = np.stack([flights.metrics[metric.name] for metric in STEP_RESPONSE], 1)
    by_tune = results.reshape(-1, len(lanes), len(STEP_RESPONSE))[:, :used]
    return step_metrics(by_tune.reshape(-1, steps, len(STEP_RESPONSE)), maneuver)
