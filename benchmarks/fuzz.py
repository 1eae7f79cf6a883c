"""Flights to the first failure on planted faults: the fuzzer, uniform sampling and Hypothesis.

Each fault is a margin over eight parameters from 0 to 1, which fails above zero. No aircraft is
flown: only the search is measured.
"""

import contextlib
import math
from collections.abc import Callable, Sequence

import hypothesis
import numpy as np
from hypothesis import strategies as st

import harness
from harness.core.arrays import Floats
from harness.core.flights import Flights
from harness.jobs.fuzz.checks import Check, Flown
from harness.jobs.fuzz.search import Target, search
from harness.jobs.fuzz.space import Points, Space
from harness.scenario.common import Gate

Margin = Callable[[Floats], Floats]
SEEDS = 20
GIVE_UP = 10_000

_CENTRE = np.array([0.31, 0.62, 0.45, 0.7, 0.38, 0.55, 0.66, 0.29])


def _pocket(x: Floats) -> Floats:
    """All eight must be near one place."""
    return 0.264 - np.linalg.norm(x - _CENTRE, axis=1)


def _windows(x: Floats) -> Floats:
    """Three must each be in a narrow window; five do not matter."""
    return 0.023 - np.abs(x[:, :3] - [0.73, 0.21, 0.58]).max(1)


def _behind_a_decoy(x: Floats) -> Floats:
    """A pocket in four parameters, beside a broad hill that nearly fails."""
    pocket = 0.067 - np.linalg.norm(x[:, :4] - [0.8, 0.25, 0.7, 0.3], axis=1)
    return np.maximum(
        pocket, -0.15 - 0.5 * np.linalg.norm(x[:, :4] - [0.25, 0.7, 0.3, 0.75], axis=1)
    )


def _corner(x: Floats) -> Floats:
    """Four must be high together."""
    return x[:, :4].sum(1) - 3.779


# With the exact share of the space that fails.
PLANTED: dict[str, tuple[Margin, float]] = {
    "pocket": (_pocket, math.pi**4 / 24 * 0.264**8),
    "windows": (_windows, 0.046**3),
    "behind a decoy": (_behind_a_decoy, math.pi**2 / 2 * 0.067**4),
    "corner": (_corner, 0.221**4 / 24),
}


def flights_to_find(margin: Margin, seed: int) -> int:
    """Whole batches count, and so do the unguided flights."""
    unit = {"uniform": [0, 1]}
    eight = {"payload.offset_mm": [unit] * 3, "noise.gyro_dps": [unit] * 3}
    eight |= {"payload.mass_g": unit, "noise.motor_pct": unit, "latency_ms": 1, "seed": seed}
    check = Check("planted", Gate(controller="betaflight", metric="mae_dps", max=0))
    target = Target(Space(harness.load("robustness", eight)), "betaflight", [check], True)

    def fly(batches: Sequence[tuple[Target, Points]]) -> list[Flown]:
        return [
            {"betaflight": Flights({"mae_dps": margin(p.values)}, np.zeros(len(p), bool))}
            for _, p in batches
        ]

    return search([target], fly, GIVE_UP, seed)


def uniform_flights(margin: Margin, seed: int) -> int:
    failing = np.flatnonzero(margin(np.random.default_rng(seed).random((200_000, 8))) > 0)
    return int(failing[0]) + 1


def hypothesis_flights(margin: Margin, seed: int) -> int:
    flights = 0

    class Found(BaseException):  # not an Exception, so Hypothesis stops at once
        pass

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=GIVE_UP,
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(st.tuples(*[st.floats(0, 1)] * 8))
    def holds(point: tuple[float, ...]) -> None:
        nonlocal flights
        flights += 1
        value = float(margin(np.array([point]))[0])
        if value > 0 or flights >= GIVE_UP:
            raise Found
        hypothesis.target(value)

    with contextlib.suppress(Found):
        holds()
    return flights


def main() -> None:
    print(f"Median flights over {SEEDS} seeds; the fuzzer and Hypothesis give up at {GIVE_UP:,}")
    print("| Fault | Fails in | Fuzzer | Uniform | Hypothesis `target()` |\n|---|---|---|---|---|")
    for name, (margin, share) in PLANTED.items():
        methods = (flights_to_find, uniform_flights, hypothesis_flights)
        medians = [np.median([method(margin, seed) for seed in range(SEEDS)]) for method in methods]
        print(
            f"| {name} | {share:.4%} |", " | ".join(f"{m:,.0f}" for m in medians), "|", flush=True
        )


if __name__ == "__main__":
    main()
