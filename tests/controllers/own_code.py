"""The PI controller of `graphs.rate_policy`, in Python and in C."""

from tests.firmware_bridge.graphs import rate_policy

PYTHON = """\
import numpy as np

MIX = np.array([[-1, -1, 1, 1], [1, -1, 1, -1], [1, -1, -1, 1]], np.float32)


class Pi:
    def __init__(self, count, loop_hz, Kp=0.001):
        self.kp, self.dt, self.ticks = Kp, 1 / loop_hz, 0
        self.integral = np.zeros((count, 3), np.float32)

    def step(self, observed):
        error = observed["setpoint_dps"] - observed["gyro_dps"]
        self.integral += error * self.dt
        self.ticks += 1
        motors = observed["throttle"] + (self.kp * error + 0.01 * self.integral) @ MIX
        # CHANGE
        return motors
"""

HEADER = """\
#include <stdbool.h>
#define POLICY_LOOP_HZ {loop_hz}.0f
typedef struct {{ float integral[3]; int ticks; }} policy_t;
void policy_reset(policy_t *policy);
bool policy_step(policy_t *policy, {arguments});
"""
ARGUMENTS = (
    "const float setpoint_dps[3], const float gyro_dps[3], const float throttle[1], float motors[4]"
)
C = """\
#include <stdlib.h>
#include "gains/pi.h"
#include "policy.h"

static const float mix[3][4] = {{-1, -1, 1, 1}, {1, -1, 1, -1}, {1, -1, -1, 1}};

void policy_reset(policy_t *policy) { *policy = (policy_t){0}; }

bool policy_step(policy_t *policy, ARGUMENTS) {
    for (int m = 0; m < 4; ++m) motors[m] = throttle[0];
    for (int a = 0; a < 3; ++a) {
        const float error = setpoint_dps[a] - gyro_dps[a];
        policy->integral[a] += error / POLICY_LOOP_HZ;
        const float torque = KP * error + KI * policy->integral[a];
        for (int m = 0; m < 4; ++m) motors[m] += torque * mix[a][m];
    }
    policy->ticks++;
    // CHANGE
    return true;
}
"""


def onnx_pi(folder, loop_hz=500):
    return {"policy": str(rate_policy(folder / "pi.onnx", loop_hz))}


def python_pi(folder, change="", loop_hz=500, **keys):
    (folder / "pi.py").write_text(PYTHON.replace("# CHANGE", change.replace("\n", "\n        ")))
    return {"python": f"{folder}/pi.py:Pi", "loop_hz": loop_hz, **keys}


def c_pi(folder, change="", loop_hz=500, arguments=ARGUMENTS, **keys):
    (folder / "pi/gains").mkdir(parents=True, exist_ok=True)
    (folder / "pi/gains/pi.h").write_text("#define KP 0.001f\n#define KI 0.01f\n")
    (folder / "pi/policy.h").write_text(HEADER.format(loop_hz=loop_hz, arguments=arguments))
    (folder / "pi/pi.c").write_text(C.replace("// CHANGE", change).replace("ARGUMENTS", arguments))
    return {"c": str(folder / "pi"), **keys}
