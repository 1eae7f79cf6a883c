"""Rate tracking in the built-in simulator."""

from dataclasses import replace
from threading import Event

from harness.controllers.build import RateDesign
from harness.core.compiled import LANES
from harness.core.flights import Flights, join, notable
from harness.core.threads import in_threads, thread_count
from harness.rigs.base import Rig, RigOptions
from harness.scenario.draw import Episodes
from harness.tasks.rate.loop.fused import fly_betaflight
from harness.tasks.rate.loop.stepped import fly_stepped
from harness.tasks.rate.scenario import RateScenario

_MOST_BLOCKS = 8  # in a piece of work: enough to hide Python's share, and still within the L2 cache


class BuiltinRig(Rig):
    def __init__(self, scenario: RateScenario, options: RigOptions) -> None:
        super().__init__(scenario, options)
        self.designs = {name: RateDesign(scenario, name) for name in scenario.controllers}

    def fly(self, episodes: Episodes, controller: str, traces: bool = True) -> Flights:
        return fly_design(episodes, self.designs[controller], traces=traces)


def fly_design(episodes: Episodes, design: RateDesign, *, traces: bool) -> Flights:
    """Fly any number of episodes on all cores, a piece at a time, so that memory stays small."""

    def fly(piece: Episodes, stop: Event | None = None, traced: bool = False) -> Flights:
        if design.tune is not None:
            settings = design.tune.settings
            return fly_betaflight(piece, settings, design.loop_hz, traces=traced, stop=stop)
        return fly_stepped(piece, design.controller(), traces=traced, stop=stop)

    if traces and len(episodes) == 1:
        flights = fly(episodes, traced=True)
        flights.traces = [replace(flights.traces[0], label="typical")]
    else:
        size = LANES * _blocks_a_piece(-(-len(episodes) // LANES), design)
        pieces = [episodes.subset(slice(at, at + size)) for at in range(0, len(episodes), size)]
        flights = join(in_threads(fly, pieces))
        if traces:
            # Episodes repeat exactly, so the two worth a trace are simply flown again.
            chosen = notable(flights.metrics["mae_dps"], flights.diverged)
            again = fly(episodes.subset(list(chosen.values())), traced=True).traces
            flights.traces = [replace(t, label=name) for t, name in zip(again, chosen, strict=True)]
    flights.facts = dict(design.facts)
    return flights


def _blocks_a_piece(blocks: int, design: RateDesign) -> int:
    if design.policy is None:
        return min(_MOST_BLOCKS, -(-blocks // thread_count()))
    # A network's rounding may depend on its batch, so this must not depend on the threads.
    return min(_MOST_BLOCKS, max(2, -(-blocks // 2)))
