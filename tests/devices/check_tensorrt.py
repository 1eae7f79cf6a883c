"""Engines built by NVIDIA's TensorRT-RTX, which needs no GPU for that. `.ci/devices` runs these."""

import hashlib
import subprocess
import sys

import numpy as np
import onnx
import pytest

from firmware_bridge.errors import InputError, RigError
from firmware_bridge.runtimes import tensorrt as runtime_tensorrt
from firmware_bridge.runtimes.gpu import Gpu
from firmware_bridge.runtimes.runtime import load_policy
from harness.controllers.graph.propellers import reverse_yaw
from harness.core.shipped import shipped
from harness.jobs.export import precision
from tests.firmware_bridge import graphs

POLICIES = shipped("policy")


def has_gpu():
    try:
        return bool(Gpu())
    except RigError:
        return False


@pytest.mark.parametrize("bits", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize("name", POLICIES)
def test_every_shipped_policy_builds(name, bits):
    model = onnx.load(POLICIES[name] / "policy.onnx")
    if bits == "fp16":
        model = precision.to_fp16(model)
    if bits == "int8":
        peaks = {each.source: np.ones(len(each.weights)) for each in precision.layers_of(model)}
        model = precision.to_int8(model, peaks)
    graph = model.SerializeToString()
    sha256 = hashlib.sha256(graph).hexdigest()
    assert sha256.encode() in runtime_tensorrt.build_engine(graph, sha256)


def test_extra_outputs_are_left_out_of_an_engine(tmp_path):
    model = onnx.load(graphs.rate_policy(tmp_path / "pi.onnx"))
    model.graph.node.append(onnx.helper.make_node("Shape", ["halves"], ["not_a_row"]))
    model.graph.output.append(
        onnx.helper.make_tensor_value_info("not_a_row", onnx.TensorProto.INT64, None)
    )
    reverse_yaw(model, True)
    engine = runtime_tensorrt.build_engine(model.SerializeToString(), "")
    assert b"next_state" in engine and b"not_a_row" not in engine


def test_an_operator_that_tensorrt_lacks_is_named(tmp_path):
    model = onnx.load(graphs.rate_policy(tmp_path / "pi.onnx"))
    model.graph.node[4].op_type = "Det"
    with pytest.raises(InputError, match="TensorRT cannot read"):
        runtime_tensorrt.build_engine(model.SerializeToString(), "")


def test_the_library_has_every_call_that_inference_makes():
    trt, _ = runtime_tensorrt.library()
    calls = {
        trt.Runtime: "deserialize_cuda_engine",
        trt.ICudaEngine: "name create_execution_context num_io_tensors get_tensor_name "
        "get_tensor_mode get_tensor_shape",
        trt.IExecutionContext: "set_input_shape get_tensor_shape set_tensor_address "
        "execute_async_v3",
        trt: "TensorIOMode",
    }
    missing = [n for owner, names in calls.items() for n in names.split() if not hasattr(owner, n)]
    assert missing == []


@pytest.mark.skipif(has_gpu(), reason="this computer has a GPU")
def test_without_a_gpu_serve_fails_and_does_not_use_the_cpu():
    command = [sys.executable, "-m", "harness", "serve", "raearl_nf1", "--runtime", "tensorrt"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout) == (3, "")
    assert "CUDA" in result.stderr


@pytest.mark.skipif(not has_gpu(), reason="running an engine needs an NVIDIA GPU")
@pytest.mark.parametrize("name", POLICIES)
def test_an_engine_gives_what_onnx_runtime_gives(name):
    policy, random = load_policy(POLICIES[name], "tensorrt"), np.random.default_rng(0)
    feeds = policy.zero_inputs()
    command = next(iter(policy.file.outputs))
    for _ in range(100):
        feeds |= {k: random.random(v.shape, np.float32) for k, v in feeds.items() if k != "state"}
        outputs = policy.run(feeds)
        assert outputs[command] == pytest.approx(policy.file.run(feeds)[command], abs=1e-4)
        feeds["state"] = outputs["next_state"]
