"""Our side of TensorRT inference, against a double that computes in ONNX Runtime.

It shows nothing about TensorRT itself; `tests/devices` checks these names against the library.
"""

import ctypes
import hashlib
from types import SimpleNamespace

import numpy as np
import pytest

from firmware_bridge.errors import InputError, RigError
from firmware_bridge.policy.file import cpu_session
from firmware_bridge.runtimes import runtime
from firmware_bridge.runtimes import tensorrt as runtime_tensorrt
from tests.firmware_bridge import graphs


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
        self._session, self._gpu, self._forgets = cpu_session(graph), gpu, forgets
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


@pytest.fixture
def load(monkeypatch, tmp_path):
    def on_the_double(engine_gain=1.0, forgets=None):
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

    return on_the_double


def test_an_engine_is_run_row_by_row_and_its_results_are_copies(load):
    policy, random = load(), np.random.default_rng(0)
    feeds = {name: random.random((3, n), np.float32) for name, n in policy.file.inputs.items()}
    outputs = policy.run(feeds)
    policy.run(policy.zero_inputs())
    for name, wanted in policy.file.run(feeds).items():
        np.testing.assert_allclose(outputs[name], wanted, atol=1e-6)


def test_an_engine_that_computes_something_else_is_not_used(load):
    with pytest.raises(RigError, match="disagree on 'motors'"):
        load(forgets="motors")
    with pytest.raises(InputError, match="was not built from"):
        load(engine_gain=2)
