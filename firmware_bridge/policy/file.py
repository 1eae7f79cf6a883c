"""A policy's ONNX file: found, hashed, opened and checked before anything flies it."""

import hashlib
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import yaml
from numpy.typing import NDArray

from firmware_bridge.errors import InputError
from firmware_bridge.policy.envelope import EXPORTED_FOR, TRAINED_FOR, Envelope, read_envelope
from firmware_bridge.policy.model import read_model

if TYPE_CHECKING:
    import onnxruntime

FORMAT = 1
ADAPTS, _LONGEST_ADAPTING_S = "adapts_s", 60
REJECTED = "rejected"  # the folder of an export that did not pass, and the mark in its metadata
NEGATE_YAW = np.array([1, 1, -1], np.float32)
RATE_INPUTS = ("setpoint_dps", "gyro_dps")
_TOO_NEW = re.compile(r"(Opset|IR version:) (\d+)\b.*(?:till opset|supported IR version:) (\d+)")

Session: TypeAlias = "onnxruntime.InferenceSession"
Tensors = dict[str, NDArray[np.float32]]
Runner = Callable[[Tensors], Tensors]  # one step of a graph, in any runtime


@dataclass(frozen=True)
class Signature:
    """A policy's tensors, besides `state` and `next_state`. A width of None is any width."""

    inputs: Mapping[str, int | None]
    output: str
    output_width: int | None
    optional_inputs: Mapping[str, int] = field(default_factory=dict)


# Of the tasks that a device can serve.
SIGNATURES = {
    "rate_tracking": Signature(
        {"setpoint_dps": 3, "gyro_dps": 3, "throttle": 1},
        "motors",
        4,
        {"rotor_rpm": 4, "accel_mps2": 3},
    ),
    "delivery": Signature({"observation": None}, "action", None),
}


@dataclass(frozen=True)
class PolicyFile:
    path: Path  # of the ONNX file
    model: bytes
    sha256: str
    task: str
    loop_hz: float | None
    yaw_reversed: bool  # the graph is for reversed propellers ("props out")
    inputs: dict[str, int]  # widths, by name
    outputs: dict[str, int]  # the signature's, then any others that have one row an episode
    session: Session  # ONNX Runtime on one CPU thread; threads may share it
    trained_for: Envelope = field(default_factory=dict)
    exported_for: Envelope = field(default_factory=dict)
    adapts_s: float = 0.0  # of calm flight, in which it finds its gains

    @property
    def rejected(self) -> bool:
        return REJECTED in self.session.get_modelmeta().custom_metadata_map

    def run(self, feeds: Tensors) -> Tensors:
        return dict(zip(self.outputs, self.session.run(list(self.outputs), feeds), strict=True))

    def for_propellers(self, yaw_reversed: bool, run: Runner | None = None) -> Runner:
        """This graph, or `run` of it in another runtime, on an aircraft with these propellers.

        Where they turn the other way than the graph expects, its yaw inputs are negated, which
        does what Betaflight's `yaw_motors_reversed` does.
        """
        step = run or self.run
        if yaw_reversed == self.yaw_reversed:
            return step
        return lambda feeds: step(feeds | {name: feeds[name] * NEGATE_YAW for name in RATE_INPUTS})


def open_policy(
    path: Path,
    task: str | None = None,
    signature: Signature | None = None,
    new_session: Callable[[bytes], Session] | None = None,
) -> PolicyFile:
    """Open a policy folder or an ONNX file. With `task`, refuse a policy for any other."""
    if path.is_dir():
        _check_format(path / "policy.yaml")
        path = path / "policy.onnx"
    model = read_model(path)
    try:
        session = (new_session or cpu_session)(model)
    except Exception as error:  # ONNX Runtime's errors have no narrower common base
        raise InputError(f"{path}: {_why_unreadable(str(error))}") from None

    metadata = dict(session.get_modelmeta().custom_metadata_map)
    takes_rates = any(tensor.name == "setpoint_dps" for tensor in session.get_inputs())
    own_task = metadata.get("task") or ("rate_tracking" if takes_rates else task or "delivery")
    if task not in (None, own_task):
        raise InputError(f"{path}: this policy is for the task '{own_task}', not '{task}'")
    signature = signature or SIGNATURES.get(own_task) or _own_signature(session)
    inputs = _input_widths(path, session, own_task, signature)
    outputs = _output_widths(path, session, own_task, signature, inputs)
    digest = hashlib.sha256(model).hexdigest()
    stated = _number(path, metadata, "loop_hz", 8000), _yaw_reversed(path, metadata)
    trained, exported = (read_envelope(path, metadata, key) for key in (TRAINED_FOR, EXPORTED_FOR))
    adapts_s = _number(path, metadata, ADAPTS, _LONGEST_ADAPTING_S) or 0.0
    return PolicyFile(
        path,
        model,
        digest,
        own_task,
        *stated,
        inputs,
        outputs,
        session,
        trained,
        exported,
        adapts_s,
    )


def cpu_session(model: bytes) -> Session:
    import onnxruntime  # late, since a device that runs TensorRT must not need it

    options = onnxruntime.SessionOptions()
    # These graphs are too small to share between threads; callers split the batch instead.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # errors arrive as exceptions
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _why_unreadable(said: str) -> str:
    """ONNX Runtime buries a version that is too new in a paragraph of C++ names."""
    if match := _TOO_NEW.search(said):
        import onnxruntime

        what = "IR version" if match[1].startswith("IR") else "opset"
        return (
            f"its {what}, {match[2]}, is too new: ONNX Runtime {onnxruntime.__version__} reads up "
            f"to {match[3]}. Export it with an older one, or upgrade onnxruntime"
        )
    return f"not an ONNX model that can be run: {said}"


def _check_format(description: Path) -> None:
    if not description.is_file():
        return
    try:
        data = yaml.safe_load(description.read_bytes())
    except (OSError, yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{description}: {error}") from None
    version = data.get("format", FORMAT) if isinstance(data, dict) else FORMAT
    if version != FORMAT:
        raise InputError(
            f"{description}: this release reads format {FORMAT}, not {version}; upgrade it"
        )


def _own_signature(session: Session) -> Signature:
    """For a task that is unknown here: whatever the graph takes, and its first output."""
    inputs = (tensor.name for tensor in session.get_inputs() if tensor.name != "state")
    outputs = (tensor.name for tensor in session.get_outputs() if tensor.name != "next_state")
    return Signature(dict.fromkeys(inputs), next(outputs, "action"), None)


def _input_widths(path: Path, session: Session, task: str, signature: Signature) -> dict[str, int]:
    found = {tensor.name: tensor for tensor in session.get_inputs()}
    optional = {name: width for name, width in signature.optional_inputs.items() if name in found}
    wanted = {**signature.inputs, **optional, "state": None}
    if set(found) != set(wanted):
        raise InputError(
            f"{path}: a {task} policy has the inputs {', '.join(wanted)}, "
            f"but this one has {', '.join(found) or 'none'}"
        )
    for name, tensor in found.items():
        shape = tensor.shape
        fits = len(shape) == 2 and not isinstance(shape[0], int) and isinstance(shape[1], int)
        if not fits or wanted[name] not in (None, shape[1]) or tensor.type != "tensor(float)":
            raise InputError(
                f"{path}: input '{name}' must be float32 [B, {wanted[name] or 'a fixed width'}] "
                f"for any batch size B, but is {tensor.type} {shape}"
            )
    return {name: found[name].shape[1] for name in wanted}


def _output_widths(
    path: Path, session: Session, task: str, signature: Signature, inputs: dict[str, int]
) -> dict[str, int]:
    """Declared output shapes are often missing or wrong, so run the graph and look."""
    rows = 5
    names = [tensor.name for tensor in session.get_outputs()]
    try:
        values = session.run(None, {n: np.zeros((rows, w), np.float32) for n, w in inputs.items()})
    except Exception as error:
        raise InputError(f"{path}: the graph fails on a batch of {rows}: {error}") from None
    widths = {
        name: value.shape[1]
        for name, value in zip(names, values, strict=True)
        if getattr(value, "dtype", None) == np.float32 and value.shape[:-1] == (rows,)
    }
    wanted = {signature.output: signature.output_width, "next_state": inputs["state"]}
    for name, width in wanted.items():
        if name not in widths or width not in (None, widths[name]):
            raise InputError(
                f"{path}: a {task} policy needs the float32 output '{name}' of shape "
                f"[B, {'any' if width is None else width}]; its outputs are {', '.join(names)}"
            )
    return {name: widths[name] for name in (*wanted, *widths)}


def _number(path: Path, metadata: dict[str, str], key: str, most: float) -> float | None:
    if key not in metadata:
        return None
    try:
        number = float(metadata[key])
    except ValueError:
        number = math.nan
    if not 0 < number <= most:
        raise InputError(
            f"{path}: its {key}, '{metadata[key]}', is not a number above 0 and up to {most:g}"
        )
    return number


def _yaw_reversed(path: Path, metadata: dict[str, str]) -> bool:
    stated = metadata.get("yaw_reversed", "false")
    if stated.lower() not in ("true", "false"):
        raise InputError(f"{path}: its yaw_reversed, '{stated}', is neither true nor false")
    return stated.lower() == "true"
