"""Hypothesis strategies for stick inputs and scenarios."""

from collections.abc import Mapping

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from harness.core.arrays import Floats32
from harness.core.inputs import RateInputs
from harness.core.shipped import shipped
from harness.jobs.api import Source, load
from harness.jobs.fuzz.space import Space
from harness.scenario.common import Scenario


def _between(low: float, high: float) -> st.SearchStrategy[float]:
    return st.floats(low, high, allow_subnormal=False)


@st.composite
def stick_moves(draw: st.DrawFn, duration_s: float = 3.0, max_moves: int = 6) -> dict[str, object]:
    """A `moves` maneuver. It shrinks towards few, small moves."""
    # A move that begins as the episode ends is refused.
    starts = draw(st.lists(_between(0, 0.99 * duration_s), min_size=1, max_size=max_moves))
    move = st.fixed_dictionaries(
        {
            "over_s": _between(0, 0.5),
            **dict.fromkeys(("roll", "pitch", "yaw"), _between(-1, 1)),
            "throttle": _between(0, 1),
        }
    )
    moves = [{"at_s": at_s, **draw(move)} for at_s in sorted(starts)]
    return {"kind": "moves", "duration_s": duration_s, "moves": moves}


@st.composite
def episodes_of(draw: st.DrawFn, scenario: Source) -> Scenario:
    """One episode of a scenario of any task, with each range fixed somewhere inside it."""
    space = Space(load(scenario))
    spans = zip(space.low.tolist(), space.high.tolist(), strict=True)
    values = np.array([draw(_between(low, high)) for low, high in spans])
    return space.one_episode(values, draw(st.integers(0, 2**32)), {})


@st.composite
def rate_scenarios(
    draw: st.DrawFn, controllers: Mapping[str, object] | None = None, duration_s: float = 3.0
) -> Scenario:
    """One ungated episode on the 550 g quad, with any plausible load, noise, latency and sticks."""
    offset_mm = [draw(_between(-20, 20)), draw(_between(-20, 20)), draw(_between(-60, 0))]
    pilot = st.just({"kind": "pilot", "duration_s": duration_s})
    payload = {"payload.mass_g": draw(_between(0, 250)), "payload.offset_mm": offset_mm}
    return load(
        {
            "airframe": shipped("airframe")["nf1_550g"],
            "maneuver": draw(pilot | stick_moves(duration_s)),
            "noise": {"gyro_dps": draw(_between(0, 4)), "motor_pct": draw(_between(0, 10))},
            "latency_ms": draw(st.integers(0, 6)),
            "settle_s": 0,
            "episodes": 1,
            "seed": draw(st.integers(0, 2**32)),
            "controllers": controllers or {"betaflight": {"betaflight": "defaults"}},
            "gates": [],
        },
        payload,
    )


@st.composite
def rate_inputs(draw: st.DrawFn, episodes: int = 1) -> RateInputs:
    """One tick's inputs to a controller: any finite rates, however impossible."""

    def column(width: int, elements: st.SearchStrategy[float]) -> Floats32:
        return draw(arrays(np.float32, (episodes, width), elements=elements))

    finite = st.floats(allow_nan=False, allow_infinity=False, width=32)
    return RateInputs(
        setpoint_dps=column(3, finite),
        gyro_dps=column(3, finite),
        throttle=column(1, st.floats(0, 1, width=32)),
        sticks_us=column(3, st.integers(-500, 500)),
        frame=column(1, st.sampled_from([0.0, 1.0]))[:, 0],
        rpm=column(4, st.floats(0, 60_000, width=32)),
        link_hz=np.full(episodes, 250, np.float32),
    )
