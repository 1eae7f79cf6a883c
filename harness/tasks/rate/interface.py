"""What the rate task gives its controllers, and takes from them."""

from functools import partial

import numpy as np

from harness.controllers.betaflight.kind import AcroInterface
from harness.core.arrays import Floats32
from harness.core.inputs import SENSOR_WIDTHS
from harness.scenario.airframe import Airframe
from harness.sim.envelope import envelope
from harness.tasks.rate.scenario import RateScenario
from harness.tasks.rate.tunes import tune_notes

_UNMATCHED_TWIN = (
    "It flew a twin that did not match its own flight, so this says little about the aircraft."
)
_CHANGED_TWIN = (
    "It flew a twin that was changed after its fit, so the checks against the real flight do not "
    "hold for this aircraft."
)


def interface(scenario: RateScenario) -> AcroInterface:
    return AcroInterface(
        task=scenario.task,
        inputs={"setpoint_dps": 3, "gyro_dps": 3, "throttle": 1},
        output="motors",
        output_width=4,
        sample=_sample,
        optional_inputs=SENSOR_WIDTHS,
        loop_hz=scenario.loop_hz,
        yaw_reversed=scenario.airframe.yaw_reversed,
        yaw_inputs=("setpoint_dps", "gyro_dps"),
        aircraft=partial(envelope, scenario),
        warnings=_twin_warnings(scenario.airframe),
        rates=scenario.rates.curve,
        tune_notes=partial(tune_notes, scenario),
    )


def _twin_warnings(airframe: Airframe) -> tuple[str, ...]:
    if airframe.validated is False:
        return (_UNMATCHED_TWIN,)
    return () if airframe.fit_hash in (None, airframe.hashed()) else (_CHANGED_TWIN,)


def _sample(random: np.random.Generator, rows: int) -> dict[str, Floats32]:
    # Small errors, since saturated motors would look alike whatever the other rows held.
    setpoint, error = random.normal(0, 3, (2, rows, 3)).astype(np.float32)
    throttle = random.uniform(0.3, 0.6, (rows, 1)).astype(np.float32)
    return {"setpoint_dps": setpoint, "gyro_dps": setpoint - error, "throttle": throttle}
