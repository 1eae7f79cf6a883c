"""Sticks that the synthetic pilot never makes, so that a policy does not come to rely on it."""

from dataclasses import replace

import numpy as np

from harness.core.compiled import LANES
from harness.scenario.draw import Episodes, standard_normal, uniform
from harness.tasks.rate.loop.batch import Batch
from harness.tasks.rate.sticks.maneuver import Maneuver
from harness.tasks.rate.sticks.plan import StickPlan

SLOW_LINK_SHARE = 0.15
JUMPS = 4
JUMP_SPREAD = 0.28  # of full stick; about 70 deg/s on the default rates


def with_slow_links(episodes: Episodes) -> Episodes:
    """A few episodes get a radio with down to a quarter of the frames, and so coarser sticks."""
    slow = uniform(episodes.key, "slow link") < SLOW_LINK_SHARE
    share = np.where(slow, 0.25 + 0.75 * uniform(episodes.key, "link share"), 1)
    return replace(episodes, drawn={**episodes.drawn, "link_hz": episodes.value("link_hz") * share})


def add_jumps(batch: Batch) -> None:
    """In one whole block of every four, the sticks jump or dart from place to place."""
    count = len(batch.episodes) // LANES // 4
    if count == 0:
        return
    episodes = batch.episodes.subset(slice(count * LANES))
    key, duration_s = episodes.key, batch.plan.duration_s[: len(episodes)]
    throttle = 0.05 + 0.45 * uniform(key, "jump throttle")
    drawn = dict(episodes.drawn)
    for jump in range(JUMPS):
        path = f"maneuver.moves.{jump}"
        drawn[f"{path}.at_s"] = duration_s * (jump + uniform(key, f"{path} at")) / JUMPS
        drawn[f"{path}.over_s"] = 0.2 * (2 * uniform(key, f"{path} over") - 1).clip(0)
        drawn[f"{path}.throttle"] = np.where(uniform(key, "hovers") < 0.5, np.nan, throttle)
        for stick in ("roll", "pitch", "yaw") if jump % 2 == 0 else ():  # and then back to centre
            drawn[f"{path}.{stick}"] = JUMP_SPREAD * standard_normal(key, f"{path} {stick}")
    moves = Maneuver.model_validate({"kind": "moves", "moves": [{"at_s": 0}] * JUMPS})
    scenario = episodes.scenario.model_copy(update={"maneuver": moves})
    StickPlan(replace(episodes, scenario=scenario, drawn=drawn)).set_up(batch.blocks[:count])
