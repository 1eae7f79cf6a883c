"""The further flights that a failed run makes, to show why it failed. They change no verdict."""

import logging
from dataclasses import asdict, replace

import numpy as np

from harness.core.errors import InputError, RigError
from harness.core.flights import Flights
from harness.judge.failures import REDRAWN, Diagnosis, episode_values
from harness.judge.record import ControllerSummary, Record, trace_entries
from harness.judge.suspects import find_paired_suspects
from harness.rigs.base import Rig
from harness.rigs.config import BuiltinConfig
from harness.scenario.draw import Episodes, draw

logger = logging.getLogger(__name__)

_REDRAWN_EPISODES = 128


def investigate(record: Record, rig: Rig, episodes: Episodes) -> Record:
    """The record with a trace of each failure's worst episode, and a closer search for suspects."""
    if not record.failures:
        return record
    details = dict(record.details)
    try:
        for failure in record.failures:
            _trace_worst(record, failure, rig, episodes)
        # Elsewhere flights are slow, and may not repeat.
        if isinstance(rig.config, BuiltinConfig) and episodes.drawn and len(episodes) > 1:
            details[REDRAWN] = _redrawn_suspects(record, rig, episodes)
    except (RigError, InputError) as error:
        logger.warning("The flights that show why the run failed did not finish: %s", error)
    controllers: dict[str, ControllerSummary] = {
        name: {**each, "traces": trace_entries(record.flights[name])}
        for name, each in record.controllers.items()
    }
    return replace(record, controllers=controllers, details=details)


def _trace_worst(record: Record, failure: Diagnosis, rig: Rig, episodes: Episodes) -> None:
    index, kept = failure.worst_episode, record.flights[failure.controller].traces
    label = f"worst {record.gates[failure.gates[0]].metric}" if failure.of_limit else "failed"
    for at, trace in enumerate(kept):
        if trace.episode == index:
            kept[at] = trace if trace.is_notable else replace(trace, label=label)
            return
    again = rig.fly(episodes.subset([index - record.first_episode]), failure.controller, [index])
    label += "" if isinstance(rig.config, BuiltinConfig) else ", flown again"
    kept += [replace(trace, label=label) for trace in again.traces]


def _redrawn_suspects(record: Record, rig: Rig, episodes: Episodes) -> dict[str, object]:
    """Sticks differ so much between episodes that they can hide what a parameter does.

    So the same sticks and noise are flown again, with the draws of episodes that follow the run's.
    """
    first = episodes.subset(slice(_REDRAWN_EPISODES))
    second = replace(first, drawn=draw(episodes.scenario, first.index + len(episodes)).drawn)
    flown: dict[str, Flights] = {}
    found: dict[str, object] = {}
    for position in (failure.gates[0] for failure in record.failures if failure.by_value):
        gate = record.gates[position]
        names = [gate.controller, *filter(None, [gate.relative_to])]
        flown |= {name: rig.fly(second, name, False) for name in names if name not in flown}
        before, after = episode_values(record.flights, gate), episode_values(flown, gate)
        if before is None or after is None:
            continue
        before = before[: len(first)]
        with np.errstate(invalid="ignore"):
            rise = 2 * (after - before) / (np.abs(after) + np.abs(before) + 1e-300)
        # An aircraft that is lost only now is as much worse as any can be.
        change = np.where(flown[gate.controller].diverged, 2, -rise if gate.max is None else rise)
        suspects = find_paired_suspects(first.drawn, second.drawn, change)
        found[str(position)] = [asdict(suspect) for suspect in suspects]
    return found
