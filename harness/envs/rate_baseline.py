"""What Betaflight's defaults do on training episodes, which sets the policy's budget."""

import numpy as np

from harness.controllers.build import RateDesign
from harness.core.arrays import Floats
from harness.envs.rate_flight import without
from harness.scenario.common import Controller
from harness.scenario.draw import Episodes
from harness.tasks.rate.loop.fused import fly_betaflight

LEAST_ACTIVITY = 1.0  # full scales a second; without gyro noise, the defaults barely move


def activity_of_defaults(episodes: Episodes, loop_hz: float) -> Floats:
    """Their motor activity [N], as if an RPM filter took out any vibration."""
    defaults = {"controllers": {"defaults": Controller(betaflight="defaults")}}
    tune = RateDesign(episodes.scenario.model_copy(update=defaults), "defaults").tune
    assert tune is not None
    smooth = without(episodes, {"faults.vibration.gyro_dps": 0})
    activity = fly_betaflight(smooth, tune.settings, loop_hz).metrics["motor_activity"]
    return np.asarray(np.fmax(activity, LEAST_ACTIVITY))
