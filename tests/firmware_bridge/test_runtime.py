"""Our side of TensorRT inference, against a double that computes on the CPU.

It shows nothing about TensorRT itself; `tests/devices` checks these names against the library.
"""

import ctypes
import hashlib
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from firmware_bridge.errors import InputError, RigError
from firmware_bridge.policy.file import open_policy
from firmware_bridge.policy.reference import ReferenceSession
from firmware_bridge.runtimes import runtime
from firmware_bridge.runtimes import tensorrt as runtime_tensorrt
from harness.core.shipped import shipped
from tests.firmware_bridge import graphs

ROOT = Path(__file__).parents[2]


class Gpu:
    name, stream = "a double", 1

    def __init__(self):
        self.queued = []

    def shared_array(self, shape):
        array = np.zeros(shape, np.float32)
        return array, array.ctypes.data

    def wait(self):
        while self.queued:
            self.queued.pop()()


class Engine:
    """Also its own context. Like a GPU, it computes only once it is waited for."""

    def __init__(self, graph, gpu, forgets):
        self.name = hashlib.sha256(graph).hexdigest()
        self._session, self._gpu, self._forgets = ReferenceSession(graph), gpu, forgets
        self._inputs = [tensor.name for tensor in self._session.get_inputs()]
        tensors = (*self._session.get_inputs(), *self._session.get_outputs())
        self._shapes = {tensor.name: (-1, tensor.shape[1]) for tensor in tensors}
        self.num_io_tensors, self._arrays = len(tensors), {}

    def create_execution_context(self):
        return self

    def get_tensor_name(self, index):
        return list(self._shapes)[index]

    def get_tensor_mode(self, name):
        return "in" if name in self._inputs else "out"

    def get_tensor_shape(self, name):
        sized = all(self._shapes[each][0] == 1 for each in self._inputs)
        return (1 if sized else -1, self._shapes[name][1])

    def set_input_shape(self, name, shape):
        self._shapes[name] = shape
        return True

    def set_tensor_address(self, name, address):
        memory = (ctypes.c_float * self._shapes[name][1]).from_address(address)
        self._arrays[name] = np.ctypeslib.as_array(memory)[None]
        return True

    def execute_async_v3(self, stream):
        def compute():
            feeds = {name: self._arrays[name] for name in self._inputs}
            for name in self._arrays.keys() - {*self._inputs, self._forgets}:
                self._arrays[name][:] = self._session.run([name], feeds)[0]

        self._gpu.queued.append(compute)
        return True


def on_the_double(monkeypatch, tmp_path, engine_gain=1.0, forgets=None):
    gpu = Gpu()
    loader = SimpleNamespace(deserialize_cuda_engine=lambda data: Engine(data, gpu, forgets))
    trt = SimpleNamespace(
        __name__="tensorrt",
        __version__="0",
        Runtime=lambda logger: loader,
        TensorIOMode=SimpleNamespace(INPUT="in"),
    )
    monkeypatch.setattr(runtime_tensorrt, "library", lambda: (trt, None))
    monkeypatch.setattr(runtime, "Gpu", lambda: gpu)
    graphs.rate_policy(tmp_path / "policy.onnx")
    graphs.rate_policy(tmp_path / "e.onnx", gain=engine_gain).rename(tmp_path / "policy.engine")
    return runtime.load_policy(tmp_path, "tensorrt")


@pytest.fixture
def load(monkeypatch, tmp_path):
    return partial(on_the_double, monkeypatch, tmp_path)


def test_an_engine_is_run_row_by_row_and_its_results_are_copies(load):
    policy, random = load(), np.random.default_rng(0)
    feeds = {name: random.random((3, n), np.float32) for name, n in policy.file.inputs.items()}
    outputs = policy.run(feeds)
    policy.run(policy.zero_inputs())
    for name, wanted in policy.file.run(feeds).items():
        np.testing.assert_allclose(outputs[name], wanted, atol=1e-6)


def test_tensorrt_needs_no_import_of_onnx_runtime(tmp_path):
    program = f"""
import sys; sys.modules["onnxruntime"] = None
import pathlib, pytest, firmware_bridge.serve.server, harness.cli.main
from tests.firmware_bridge.test_runtime import on_the_double
print(on_the_double(pytest.MonkeyPatch(), pathlib.Path({str(tmp_path)!r})))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT)
    assert "in tensorrt 0" in done.stdout, done.stderr


@pytest.mark.parametrize("name", ["dual_nf1", "rmaddpg_delivery"])
def test_the_evaluator_that_checks_engines_agrees_with_onnx_runtime(name):
    usual = open_policy(shipped("policy")[name])
    reference = open_policy(usual.path, new_session=ReferenceSession)
    assert (reference.inputs, reference.outputs) == (usual.inputs, usual.outputs)
    assert (reference.task, reference.loop_hz) == (usual.task, usual.loop_hz)
    random = np.random.default_rng(0)
    feeds = {key: random.random((1, width), np.float32) for key, width in usual.inputs.items()}
    found = reference.run(feeds)
    for key, wanted in usual.run(feeds).items():
        np.testing.assert_allclose(found[key], wanted, rtol=1e-3, atol=1e-4)


def test_an_engine_that_computes_something_else_is_not_used(load):
    with pytest.raises(RigError, match="disagree on 'motors'"):
        load(forgets="motors")
    with pytest.raises(InputError, match="was not built from"):
        load(engine_gain=2)
