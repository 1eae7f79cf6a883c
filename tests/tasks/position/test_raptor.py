"""RAPTOR, against its own package and its paper."""

import sys
from importlib.resources import files

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from firmware_bridge.policy.file import open_policy
from harness.core.errors import InputError
from harness.core.shipped import locate
from harness.scenario.load import to_data
from tests.tasks.position.pilots import flown, position

foundation_policy = pytest.importorskip("foundation_policy")
RAPTOR = {"it": {"policy": "raptor"}}


def test_its_network_gives_the_test_vectors_of_its_package():
    import h5py
    import onnx
    import onnxruntime

    with h5py.File(files("foundation_policy") / "blob" / "checkpoint.h5") as file:
        given, expected = file["example/input"][()], file["example/output"][()]
    # The vectors are noise and no attitude, so they enter and leave inside the graph.
    model = onnx.load(locate("policy", "raptor") / "policy.onnx")
    nodes = list(model.graph.node)
    observation = next(node for node in nodes if node.op_type == "Concat").output[0]
    action = [node for node in nodes if node.op_type == "Clip"][-1].input[0]
    inner = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(model)).extract_model(
        [observation, "state"], [action, "next_state"]
    )
    session = onnxruntime.InferenceSession(inner.SerializeToString())
    state = np.zeros((given.shape[1], 20), np.float32)
    for inputs, outputs in zip(given, expected, strict=True):
        found, state = session.run(None, {observation: inputs, "state": state})
        np.testing.assert_allclose(found, outputs, atol=2e-5)


def test_the_graph_around_it_keeps_its_conventions():
    ours, theirs = open_policy(locate("policy", "raptor")), foundation_policy.Raptor()
    theirs.reset()
    random, state, last = np.random.default_rng(0), np.zeros((5, 20), np.float32), np.zeros((5, 4))
    for _ in range(20):
        seen = {name: random.normal(0, 0.5, (5, width)) for name, width in ours.inputs.items()}
        turn = Rotation.from_rotvec(random.normal(0, 0.2, (5, 3)))
        seen |= {"attitude": np.roll(turn.as_quat(), 1, 1), "state": state}
        out = ours.run({name: values.astype(np.float32) for name, values in seen.items()})
        observation = [
            (seen["position_m"] - seen["target_m"]).clip(-0.5, 0.5),
            turn.as_matrix().reshape(5, 9),
            (seen["velocity_mps"] - seen["target_mps"]).clip(-1, 1),
            np.radians(seen["gyro_dps"]),
            last,
        ]
        last, state = theirs.evaluate_step(np.hstack(observation)).clip(-1, 1), out["next_state"]
        np.testing.assert_allclose(out["motors"], (last[:, [1, 0, 2, 3]] + 1) / 2, atol=1e-4)


def test_it_tracks_the_figure_as_its_paper_reports():
    flights = flown(controllers=RAPTOR)
    assert not flights.diverged.any()
    assert flights.metrics["position_rms_m"] == pytest.approx(0.18, abs=0.06)
    assert to_data(position(controllers=RAPTOR))["controllers"]["it"]["policy"] == "raptor"


def test_without_its_package_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "foundation_policy", None)
    with pytest.raises(InputError, match=r"pip install .*\[raptor\]"):
        position(controllers=RAPTOR)
