import os
import subprocess
import sys

# Betaflight's notches, whose copies round differently where kernels share them.
FLY = """
import numpy as np
from harness.controllers.betaflight.controller import BetaflightController
from harness.core.betaflight import load_tune
from harness.core.inputs import RateInputs
from harness.tasks.rate.scenario import Rates

tune = load_tune("defaults").changed({"dshot_bidir": "ON", "dyn_notch_count": 2})
controller = BetaflightController(tune.settings, 1000, Rates().curve)
noise = np.random.default_rng(0).normal(0, 9, (300, 8, 3)).astype("f")
ones = np.ones((8, 4), "f")
for tick, gyro in enumerate(noise):
    zeros, rpm = 0 * gyro, ones * (15000 + 7 * tick)
    inputs = RateInputs(zeros, gyro, ones[:, :1] / 2, zeros, ones[:, 0] * 1, rpm, ones[:, 0] * 250)
    if not tick:
        controller.reset(inputs)
    motors = controller.step(inputs)
print(motors.tolist())
"""


def test_a_kernel_gives_the_same_bits_fresh_and_from_the_cache(tmp_path):
    environment = {**os.environ, "HARNESS_CACHE": str(tmp_path)}
    fresh, cached = (
        subprocess.check_output([sys.executable, "-c", FLY], env=environment) for _ in range(2)
    )
    assert fresh == cached and list(tmp_path.glob("kernels/**/*.nbc"))
