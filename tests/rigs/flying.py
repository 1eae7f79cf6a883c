"""Scenarios and a simple policy for the tests of rigs."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from harness.rigs.base import make_rig
from harness.rigs.choose import choose_rig
from harness.scenario.draw import draw
from harness.scenario.load import from_data

# Signs of roll, pitch and yaw on raising the rear right, front right, rear left, front left motor.
MOTOR_SIGNS = np.array([[-1, 1, 1], [-1, -1, -1], [1, 1, -1], [1, -1, 1]])
ON_AIRSIM = {"airframe": "airsim", "loop_hz": 333.333, "latency_ms": 3}


def rate_scenario(**keys):
    """Half a second in which every axis is asked for a different rate."""
    move = {"at_s": 0.05, "roll": 0.3, "pitch": -0.2, "yaw": 0.1}
    return from_data(
        {
            "name": "contract",
            "airframe": "nf1",
            "maneuver": {"kind": "moves", "duration_s": 0.5, "moves": [move]},
            "settle_s": 0,
            "episodes": 1,
            "controllers": {"pilot": {"betaflight": "defaults"}},
            "gates": [],
            **keys,
        }
    )


def fly(scenario, controller="pilot", folder=None, **options):
    with make_rig(scenario, choose_rig(**options), folder) as rig:
        return rig.fly(draw(scenario), controller)


def write_graph(path, nodes, inputs, outputs, constants, **metadata):
    def tensors(widths):
        return [
            helper.make_tensor_value_info(n, TensorProto.FLOAT, ["B", w]) for n, w in widths.items()
        ]

    weights = [
        numpy_helper.from_array(np.array(value, np.float32), name)
        for name, value in constants.items()
    ]
    nodes = [helper.make_node(kind, given, [result]) for kind, *given, result in nodes]
    graph = helper.make_graph(nodes, "test", tensors(inputs), tensors(outputs), weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path)
    return str(path)


def linear_policy(path, loop_hz, gain=0.0, offset=(0, 0, 0, 0)):
    """Motors at throttle + `offset`, plus `gain` times the mixed error."""
    nodes = [
        ("Sub", "setpoint_dps", "gyro_dps", "error"),
        ("Gemm", "error", "mix", "offset", "change"),
        ("Add", "change", "throttle", "motors"),
        ("Identity", "state", "next_state"),
    ]
    inputs = {"setpoint_dps": 3, "gyro_dps": 3, "throttle": 1, "state": 1}
    constants = {"mix": gain * MOTOR_SIGNS.T * [[1], [1], [10]], "offset": offset}
    outputs = {"motors": 4, "next_state": 1}
    return write_graph(path, nodes, inputs, outputs, constants, loop_hz=loop_hz)


def steady_delivery_policy(path, action):
    """`action` for six steps; then the drones part, which ends the episode."""
    nodes = [
        ("Add", "state", "one", "next_state"),
        ("Sub", "state", "five", "late"),
        ("Relu", "late", "parting"),
        ("Mul", "observation", "parting", "seen"),
        ("Gemm", "seen", "away", "steady", "action"),
    ]
    away = np.zeros((32, 3))
    away[1, 1] = -1
    inputs, outputs = {"observation": 32, "state": 1}, {"action": 3, "next_state": 1}
    constants = {"one": 1, "five": 5, "away": away, "steady": action}
    return write_graph(path, nodes, inputs, outputs, constants, task="delivery", loop_hz=1.25)


def check_motors(scratch, keys, folder=None, **options):
    """Raising each motor in turn turns the aircraft as it does on the built-in rig."""
    controllers = {
        str(motor): {
            "policy": linear_policy(scratch / f"{motor}.onnx", keys["loop_hz"], offset=raised)
        }
        for motor, raised in enumerate(0.1 * np.eye(4))
    }
    maneuver = {"kind": "moves", "duration_s": 0.1, "moves": [{"at_s": 0}]}
    scenario = rate_scenario(**keys, controllers=controllers, maneuver=maneuver)
    with make_rig(scenario, choose_rig(**options), folder) as rig:
        for motor, name in enumerate(controllers):
            there = rig.fly(draw(scenario), name).traces[0].signals
            here = fly(scenario, name).traces[0].signals
            assert np.sign(there["rate_dps"][-1]).tolist() == MOTOR_SIGNS[motor].tolist()
            assert there["rpm"][-1].argmax() == motor
            np.testing.assert_allclose(there["rate_dps"][-1], here["rate_dps"][-1], rtol=0.1)
            np.testing.assert_allclose(there["rpm"][-1], here["rpm"][-1], rtol=0.02)
