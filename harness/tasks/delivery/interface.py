"""What the delivery task gives its controllers, and takes from them.

A row is a drone. Drone `2 × episode` starts on the left, but is not told so.
"""

import numpy as np

from firmware_bridge.delivery import (
    ACTION_SIZE,
    HEIGHT_PX,
    OBSERVATION_SIZE,
    STEP_S,
    pack_observation,
)
from harness.controllers.base import Controller, Interface
from harness.core.arrays import Floats32


def _sample(random: np.random.Generator, drones: int) -> dict[str, Floats32]:
    boxes = np.sort(random.uniform(0, HEIGHT_PX, (drones, 2, 2, 4)))
    return {"observation": pack_observation(random.normal(0, 3, (drones, 2)), boxes)}


def _scripted(loop_hz: float) -> Controller:
    # Imported late, so that checking a policy does not wait for Numba.
    from harness.tasks.delivery.scripted.controller import ScriptedDelivery

    return ScriptedDelivery()


INTERFACE = Interface(
    task="delivery",
    inputs={"observation": OBSERVATION_SIZE},
    output="action",
    output_width=ACTION_SIZE,
    sample=_sample,
    loop_hz=1 / STEP_S,
    stepped_by="delivery",
    scripted={"delivery": _scripted},
)
