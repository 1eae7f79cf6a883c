"""Position scenarios, and one small height controller in ONNX, Python and C."""

import numpy as np

import harness
from harness.rigs.builtin import fly_scenario
from tests.rigs.flying import write_graph

GEOMETRIC, INDI = {"it": {"scripted": "geometric"}}, {"it": {"scripted": "indi"}}
BRIEF_HOVER = {"settle_s": 0.2, "trajectory": {"kind": "hover", "duration_s": 0.5}}
HOVER, KP, KD = 0.555, 0.5, 0.25  # for the X500


def position(**keys):
    """An ungated scenario on the X500. A key's `__` stands for a dot."""
    base = {"task": "position_tracking", "airframe": "x500", "episodes": 4, "gates": []}
    changes = {path.replace("__", "."): value for path, value in keys.items()}
    return harness.load({**base, "controllers": GEOMETRIC}, changes)


def flown(traces=False, **keys):
    return fly_scenario(position(**keys), traces=traces)["it"]


def height_policy(path):
    from harness.core.position_inputs import INPUTS

    up = np.zeros((3, 4))
    up[2] = 1
    nodes = [
        ("Sub", "target_m", "position_m", "error"),
        ("MatMul", "error", "kp", "push"),
        ("MatMul", "velocity_mps", "kd", "damping"),
        ("Sub", "push", "damping", "change"),
        ("Add", "change", "hover", "motors"),
        ("Identity", "state", "next_state"),
    ]
    tensors = {**INPUTS, "state": 1}, {"motors": 4, "next_state": 1}
    weights = {"kp": KP * up, "kd": KD * up, "hover": [[HOVER] * 4]}
    return write_graph(path, nodes, *tensors, weights, task="position_tracking", loop_hz=100)


def python_pilot(folder, body=None, **keys):
    """`body` is an expression of `o`, the inputs, and `t`, the time."""
    usual = f"{HOVER} + {KP} * (o['target_m'] - o['position_m']) - {KD} * o['velocity_mps']"
    (folder / "pilot.py").write_text(
        "import numpy as np\n"
        "class Pilot:\n"
        "    def __init__(self, count, loop_hz, Gain=1):\n"
        "        self.t, self.dt, self.gain = 0, 1 / loop_hz, Gain * np.ones((count, 4))\n"
        "    def step(self, o):\n"
        "        t = self.t = self.t + self.dt\n"
        f"        return self.gain * ({body or f'({usual})[:, 2:]'})\n"
    )
    return {"python": f"{folder}/pilot.py:Pilot", "loop_hz": 100, **keys}


def c_pilot(folder):
    (folder / "policy.h").write_text(
        "#include <stdbool.h>\ntypedef struct { int unused; } policy_t;\n"
        "static void policy_reset(policy_t *p) {}\n"
        "static bool policy_step(policy_t *p, const float position_m[3],\n"
        "    const float velocity_mps[3], const float attitude[4], const float gyro_dps[3],\n"
        "    const float target_m[3], const float target_mps[3], const float target_mps2[3],\n"
        "    float motors[4]) {\n"
        "    for (int m = 0; m < 4; ++m)\n"
        f"        motors[m] = {HOVER} + {KP} * (target_m[2] - position_m[2])"
        f" - {KD} * velocity_mps[2];\n"
        "    return true; }\n"
    )
    return {"c": str(folder), "loop_hz": 100}
