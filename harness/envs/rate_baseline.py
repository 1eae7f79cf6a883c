"""What Betaflight's defaults do on training episodes, which sets the policy's budget."""

import numpy as np

from harness.controllers.build import RateDesign
from harness.core.arrays import Floats
from harness.envs.rate_flight import without
from harness.scenario.common import Controller
from harness.scenario.draw import Episodes
from harness.tasks.rate.loop.fused import fly_betaflight

LEAST_ACTIVITY = 1.0  # full scales a second; without gyro noise, the defaults barely move
USUAL_ACTIVITY = 4.0  # about theirs on NF1


def activity_of_defaults(episodes: Episodes, loop_hz: float) -> Floats:
    """Their motor activity [N], as if an RPM filter took out any vibration.

    Where they lose the aircraft, their activity would allow anything, so a usual one stands in.
    """
    defaults = {"controllers": {"defaults": Controller(betaflight="defaults")}}
    tune = RateDesign(episodes.scenario.model_copy(update=defaults), "defaults").tune
    assert tune is not None
    smooth = without(episodes, {"faults.vibration.gyro_dps": 0})
    flights = fly_betaflight(smooth, tune.settings, loop_hz)
    activity = flights.metrics["motor_activity"]
    activity = np.where(flights.diverged, np.fmin(activity, USUAL_ACTIVITY), activity)
    return np.asarray(np.fmax(activity, LEAST_ACTIVITY))
