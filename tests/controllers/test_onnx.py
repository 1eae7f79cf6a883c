"""An ONNX file whose tensors have other names."""

import numpy as np
import onnx
import pytest

from harness.core.errors import InputError
from harness.jobs.check import check_controllers
from harness.rigs.builtin import fly_scenario
from tests.firmware_bridge import graphs
from tests.scenarios import small

JOINED = {"gyro_dps": "Obs", "setpoint_dps": "Obs", "throttle": "Obs", "motors": "u"}


def one_vector(path):
    """`graphs.stateless_policy`, as a network of the gyro, the setpoint and the throttle."""
    weights = np.vstack([-graphs.P * graphs.MIX, graphs.P * graphs.MIX, np.ones((1, 4))])
    nodes = [("u", "MatMul", "Obs w")]
    return str(graphs._save(path, nodes, {"Obs": 7}, {"u": 4}, {"w": weights}, loop_hz=500))


def test_mapped_graphs_fly_as_their_originals(tmp_path):
    pi = onnx.load(graphs.rate_policy(tmp_path / "pi.onnx"))
    onnx.save(onnx.compose.add_prefix(pi, "my_"), tmp_path / "renamed.onnx")
    names = ("setpoint_dps", "gyro_dps", "throttle", "state", "motors", "next_state")
    controllers = {
        "pi": {"policy": tmp_path / "pi.onnx"},
        "renamed": {"policy": tmp_path / "renamed.onnx", "tensors": {n: f"my_{n}" for n in names}},
        "p": {"policy": graphs.stateless_policy(tmp_path / "p.onnx")},
        "joined": {"policy": one_vector(tmp_path / "joined.onnx"), "tensors": JOINED},
    }
    flights = fly_scenario(small(controllers=controllers, episodes=4))
    error = {name: each.metrics["mae_dps"] for name, each in flights.items()}
    np.testing.assert_allclose(error["renamed"], error["pi"], rtol=1e-4)
    np.testing.assert_allclose(error["joined"], error["p"], rtol=1e-4)


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        (JOINED | {"gyro": "Obs"}, "did you mean 'gyro_dps'"),
        (JOINED | {"motors": "y"}, "has no 'y'"),
        ({"motors": "u"}, "feeds 'Obs'"),
        (dict.fromkeys(list(JOINED)[:3], "Obs"), "which of u is 'motors'"),
        ({"gyro_dps": "Obs", "motors": "u"}, "'Obs' has 7 numbers, but gyro_dps give 3"),
    ],
)
def test_a_wrong_mapping_is_named(tensors, message, tmp_path):
    entry = {"policy": one_vector(tmp_path / "p.onnx"), "tensors": tensors}
    with pytest.raises(InputError, match=message):
        check_controllers(small(controllers={"it": entry}))
