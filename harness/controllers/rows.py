"""The check that a controller flies each aircraft of a batch by itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from harness.core.arrays import Floats32

if TYPE_CHECKING:
    from harness.controllers.base import Controller, Interface

ROUNDING = 1e-2  # far above what the size of a batch changes in a result
_ROWS, _STEPS = 6, 4

Inputs = Mapping[str, Floats32]


def keeps_rows_apart(
    start: Callable[[], Controller], interface: Interface, tolerance: float = ROUNDING
) -> bool:
    """False if an aircraft's commands depend on other aircraft, on other batches or on chance.

    The score of such a controller would rest on what an aircraft flying alone cannot know.
    `tolerance` holds between batches of the same size.
    """
    random = np.random.default_rng(0)
    samples = [sample_inputs(interface, random, _ROWS) for _ in range(2 * _STEPS)]
    first, other = samples[:_STEPS], samples[_STEPS:]
    [together] = _fly(start, [first])
    even = np.arange(_ROWS) % 2 == 0
    halves = even, ~even
    mixed = [
        [
            {name: np.where(half[:, None], a[name], b[name]) for name in a}
            for a, b in zip(first, other, strict=True)
        ]
        for half in halves
    ]
    for half, flown in zip(halves, _fly(start, mixed), strict=True):
        if not np.allclose(flown[:, half], together[:, half], tolerance, tolerance, True):
            return False
    for row in range(_ROWS):
        [alone] = _fly(start, [[{name: step[name][[row]] for name in step} for step in first]])
        if not np.allclose(alone, together[:, [row]], ROUNDING, ROUNDING, True):
            return False
    return True


def sample_inputs(interface: Interface, random: np.random.Generator, rows: int) -> Inputs:
    """All that a task can give its controllers, with values like those of a calm flight."""
    widths = {**interface.inputs, **interface.optional_inputs}
    inputs = {name: random.normal(0, 0.1, (rows, width)) for name, width in widths.items()}
    plausible = interface.sample(random, rows) if interface.sample else {}
    return {name: plausible.get(name, noise).astype(np.float32) for name, noise in inputs.items()}


def _fly(start: Callable[[], Controller], batches: Sequence[Sequence[Inputs]]) -> list[Floats32]:
    """Each batch's commands and state, [step, row, value]. The batches take their steps in turn."""
    controllers = [start() for _ in batches]
    for controller, steps in zip(controllers, batches, strict=True):
        controller.reset(steps[0])
    results: list[list[Floats32]] = [[] for _ in batches]
    for step in range(_STEPS):
        for controller, steps, result in zip(controllers, batches, results, strict=True):
            command = controller.step(steps[step])
            state = [] if controller.state is None else [controller.state]
            result.append(np.hstack([command, *state]))
    return [np.array(result) for result in results]
