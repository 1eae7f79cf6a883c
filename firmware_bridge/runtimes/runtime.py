"""A policy made ready to run on this computer, in ONNX Runtime or TensorRT."""

import platform
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from firmware_bridge.delivery import ACTION_LIMITS, STEP_S, check_policy
from firmware_bridge.errors import InputError, RigError
from firmware_bridge.policy.file import PolicyFile, Runner, Session, Tensors, open_policy
from firmware_bridge.runtimes import tensorrt as runtime_tensorrt
from firmware_bridge.runtimes.gpu import Gpu

RUNTIMES = ("onnxruntime", "tensorrt")
ENGINE = "policy.engine"
_WARM_UP_STEPS = 20  # the first calls allocate, and would miss their deadlines
_GROSS = 0.05  # of full scale, which allows for FP16 and INT8; `export` makes the close check


@dataclass(frozen=True)
class LoadedPolicy:
    file: PolicyFile
    loop_hz: float
    run_graph: Runner
    runtime: str  # with its version
    device: str
    yaw_reversed: bool  # the aircraft's propellers, which need not be the graph's

    @cached_property
    def run(self) -> Runner:
        return self.file.for_propellers(self.yaw_reversed, self.run_graph)

    def for_propellers(self, yaw_reversed: bool) -> "LoadedPolicy":
        if "motors" not in self.file.outputs:
            raise InputError("this policy commands no motors, so it has no propellers to set")
        return replace(self, yaw_reversed=yaw_reversed)

    def __str__(self) -> str:
        text = (
            f"{self.file.path} (SHA-256 {self.file.sha256[:12]}) at {self.loop_hz:g} Hz "
            f"in {self.runtime} on {self.device}"
        )
        props = f", for props {'out' if self.yaw_reversed else 'in'}"
        return text + props * ("motors" in self.file.outputs)

    def zero_inputs(self) -> Tensors:
        return {name: np.zeros((1, width), np.float32) for name, width in self.file.inputs.items()}


def onnx_runtime_name() -> str:
    import onnxruntime

    return f"onnxruntime {onnxruntime.__version__}"


def load_policy(
    path: Path, runtime: str = "onnxruntime", loop_hz: float | None = None, task: str | None = None
) -> LoadedPolicy:
    """`loop_hz` and `task` are for a policy whose file does not state them."""
    if runtime not in RUNTIMES:
        raise InputError(f"no runtime '{runtime}'; expected one of: {', '.join(RUNTIMES)}")
    file = open_policy(path, task, new_session=_reference() if runtime == "tensorrt" else None)
    if file.rejected:
        raise InputError(f"{file.path}: this export did not pass its check, so no device runs it")
    loop_hz = _loop_hz(file, loop_hz)
    run: Runner
    if runtime == "tensorrt":
        gpu, saved = Gpu(), file.path.with_name(ENGINE)
        if file.path.name == "policy.onnx" and saved.is_file():
            engine = saved.read_bytes()
        else:
            engine = runtime_tensorrt.build_engine(file.model, file.sha256, list(file.outputs)[:1])
        on_gpu = runtime_tensorrt.TensorRT(engine, file.sha256, gpu)
        run, name, processor = on_gpu.run, on_gpu.name, gpu.name
    else:
        run, name, processor = file.run, onnx_runtime_name(), "CPU"
    policy = LoadedPolicy(file, loop_hz, run, name, f"{board()}, {processor}", file.yaw_reversed)
    for _ in range(_WARM_UP_STEPS):
        policy.run(policy.zero_inputs())
    if runtime == "tensorrt":
        _require_as_on_the_cpu(policy)
    return policy


def _reference() -> Callable[[bytes], Session]:
    """What stands in for ONNX Runtime beside TensorRT, once that is known to be installed."""
    runtime_tensorrt.library()
    from firmware_bridge.policy.reference import ReferenceSession

    return ReferenceSession


def _require_as_on_the_cpu(policy: LoadedPolicy) -> None:
    """An engine that `serve` builds has passed no flight, and its faults raise no error."""
    feeds, random = policy.zero_inputs(), np.random.default_rng(0)
    for _ in range(_WARM_UP_STEPS):
        feeds |= {k: random.random(v.shape, np.float32) for k, v in feeds.items() if k != "state"}
        found, wanted = policy.run_graph(feeds), policy.file.run(feeds)
        for name, values in found.items():
            scale = ACTION_LIMITS if name == "action" else np.abs(wanted[name]).max(initial=1)
            if not np.all(np.abs(values - wanted[name]) <= _GROSS * scale):
                raise RigError(
                    f"{policy.runtime} and the CPU disagree on '{name}' for the same "
                    "inputs, so this engine is not used"
                )
        feeds["state"] = found["next_state"]


def board() -> str:
    """As "NVIDIA Jetson Orin Nano Developer Kit", where the firmware names the board."""
    model = Path("/proc/device-tree/model")
    if model.is_file():
        return model.read_text(encoding="utf-8", errors="replace").strip("\0\n ")
    return f"{platform.system()} {platform.machine()}"


def _loop_hz(file: PolicyFile, asked: float | None) -> float:
    own = file.loop_hz
    if file.task == "delivery":
        check_policy(file)
        own = 1 / STEP_S
    if own is not None and asked not in (None, own):
        raise InputError(f"{file.path}: this policy runs at {own:g} Hz, not {asked:g}")
    loop_hz = own or asked
    if loop_hz is None or not 0 < loop_hz <= 8000:
        raise InputError(f"{file.path} does not state its rate; give --loop-hz, up to 8000")
    return loop_hz
