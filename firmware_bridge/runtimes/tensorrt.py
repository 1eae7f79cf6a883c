"""Building and running TensorRT engines, with the calls that versions 10 and 11 share.

Precision is in the ONNX graph, and networks are strongly typed: version 11 has no other way.
"""

import importlib
from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.errors import InputError, RigError
from firmware_bridge.policy.file import Tensors
from firmware_bridge.runtimes.gpu import Gpu

_MODULES = ("tensorrt", "tensorrt_rtx", "tensorrt_rtx_bindings")
_OLDEST_VERSION = 10


@cache
def library() -> tuple[Any, Any]:
    """The installed TensorRT or TensorRT-RTX, and the one logger that it allows a process."""
    for name in _MODULES:
        try:
            trt = importlib.import_module(name)
        except ModuleNotFoundError:
            continue
        except ImportError as error:
            raise RigError(f"{name} is installed but does not load: {error}") from None
        if name == "tensorrt" and int(trt.__version__.split(".")[0]) < _OLDEST_VERSION:
            raise InputError(
                f"TensorRT {trt.__version__} is too old; version 10 comes with JetPack 6.1"
            )
        return trt, trt.Logger(trt.Logger.ERROR)
    raise InputError(
        "TensorRT is not installed. On a Jetson it comes with JetPack, and a virtual environment "
        "needs --system-site-packages to see it; elsewhere, run: pip install tensorrt"
    )


def library_name() -> str:
    trt, _ = library()
    return f"{trt.__name__.removesuffix('_bindings')} {trt.__version__}"


def _require(succeeded: bool, what: str) -> None:
    """TensorRT logs a failure and returns False or None; it raises nothing."""
    if not succeeded:
        raise RigError(f"TensorRT could not {what}; its own message is above")


def build_engine(
    graph: bytes, sha256: str, commands: Collection[str] = ("motors", "action")
) -> bytes:
    """An engine for one row at a time, named after the hash of its ONNX graph."""
    trt, logger = library()
    try:
        builder = trt.Builder(logger)
    except TypeError:  # how the binding reports a builder that found no GPU
        raise RigError("TensorRT found no GPU to build an engine for") from None
    typed = getattr(trt.NetworkDefinitionCreationFlag, "STRONGLY_TYPED", None)
    network = builder.create_network(0 if typed is None else 1 << int(typed))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(graph):
        reasons = "; ".join(parser.get_error(i).desc() for i in range(parser.num_errors))
        raise InputError(f"TensorRT cannot read this policy: {reasons}")
    network.name = sha256
    # Nothing on a device reads a policy's extra outputs, which may have any shape and type.
    for tensor in [network.get_output(index) for index in range(network.num_outputs)]:
        if tensor.name not in (*commands, "next_state"):
            network.unmark_output(tensor)
    config = builder.create_builder_config()
    if hasattr(trt.BuilderFlag, "TF32"):
        # On by default, it would round the filters' float32 products to ten bits.
        config.clear_flag(trt.BuilderFlag.TF32)
    profile = builder.create_optimization_profile()
    for tensor in map(network.get_input, range(network.num_inputs)):
        one_row = (1, *tuple(tensor.shape)[1:])
        profile.set_shape(tensor.name, one_row, one_row, one_row)
    config.add_optimization_profile(profile)
    engine = builder.build_serialized_network(network, config)
    _require(engine is not None, "build an engine")
    return bytes(engine)


class TensorRT:
    """An engine on the GPU. Without one it refuses: there is no fallback to the CPU.

    Only the thread that made `gpu` may run it.
    """

    def __init__(self, engine: bytes, sha256: str, gpu: Gpu) -> None:
        trt, logger = library()
        self.name = library_name()
        self._gpu = gpu
        self._runtime = trt.Runtime(logger)  # must outlive the engine
        self._engine = self._runtime.deserialize_cuda_engine(engine)
        if self._engine is None:
            raise RigError(
                f"{self.name} cannot load this engine on {gpu.name}; "
                "an engine works only with the GPU and version that it was built for"
            )
        if self._engine.name != sha256:
            raise InputError("policy.engine was not built from the policy.onnx beside it")
        self._context = self._engine.create_execution_context()
        _require(self._context is not None, "make room for the engine")
        names = [self._engine.get_tensor_name(i) for i in range(self._engine.num_io_tensors)]
        inputs = [n for n in names if self._engine.get_tensor_mode(n) == trt.TensorIOMode.INPUT]
        for name in inputs:
            shape = tuple(self._engine.get_tensor_shape(name))
            _require(self._context.set_input_shape(name, (1, *shape[1:])), f"size '{name}'")
        self._inputs = {name: self._bind(name) for name in inputs}
        self._outputs = {name: self._bind(name) for name in names if name not in inputs}

    def _bind(self, name: str) -> NDArray[np.float32]:
        shape = tuple(self._context.get_tensor_shape(name))
        if min(shape) < 0:
            raise InputError(f"TensorRT cannot tell the size of the policy's '{name}' in advance")
        array, address = self._gpu.shared_array(shape)
        _require(self._context.set_tensor_address(name, address), f"take a buffer for '{name}'")
        return array

    def run(self, feeds: Tensors) -> Tensors:
        rows = len(feeds["state"])
        results = {
            name: np.empty((rows, *array.shape[1:]), np.float32)
            for name, array in self._outputs.items()
        }
        for row in range(rows):
            for name, array in self._inputs.items():
                array[0] = feeds[name][row]
            _require(self._context.execute_async_v3(self._gpu.stream), "run the policy")
            self._gpu.wait()
            for name, array in self._outputs.items():
                results[name][row] = array[0]
        return results
