"""From a user's own torch module, or stable-baselines3 model, to a rate policy's folder."""

import copy
import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import onnx
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from firmware_bridge.policy.file import cpu_session
from harness.core.errors import InputError
from harness.core.files import new_output_folder
from harness.core.inputs import SENSOR_WIDTHS
from harness.learn.policy_folder import TrainingResult, to_onnx, write_policy
from harness.tasks.rate.training.observation import OBSERVATION_LIMIT, observe_axis

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

Observe: TypeAlias = Callable[[Mapping[str, Tensor]], Tensor]
Act: TypeAlias = Callable[[Tensor, Mapping[str, Tensor]], Tensor]

_INPUTS = {"setpoint_dps": 3, "gyro_dps": 3, "throttle": 1}
_PROBE_ROWS = 97  # a prime, which no other dimension of a hidden state is likely to be


@dataclass(frozen=True)
class Scaling:
    """The actor is fed `(observation − mean) / √(variance + epsilon)`, limited to ±`clip`."""

    mean: ArrayLike
    variance: ArrayLike
    clip: float
    epsilon: float


class WrappedActor(nn.Module):
    """An actor with all that goes around it, and all of its memory in one row of `state`."""

    mean: Tensor
    deviation: Tensor

    def __init__(
        self,
        actor: nn.Module,
        scaling: Scaling,
        observe: Observe | None,
        act: Act | None,
        history: int,
    ) -> None:
        super().__init__()
        self.actor, self.observe, self.act, self.history = actor, observe, act, history
        signals = _RecordedSignals()
        with _blaming("`observe` must give one tensor [B, n] from the signals"):
            first = self._observation(signals, torch.zeros(_PROBE_ROWS, 3))
            rows, self.width = first.shape
            torch.zeros(_PROBE_ROWS).view(rows)
        self._set_scaling(scaling)

        expected = f"the actor must map observations [B, {history * self.width}] to "
        parameters = inspect.signature(actor.forward).parameters
        self.recurrent = len(parameters) > 1 and any(
            isinstance(part, nn.RNNBase | nn.RNNCellBase) for part in actor.modules()
        )
        with _blaming(expected + ("(action, hidden)" if self.recurrent else "one tensor [B, 4]")):
            action, hidden = self._decide(first.repeat(1, history), None)
            self._motors(action, signals).view(_PROBE_ROWS, 4)
            self._is_tuple = isinstance(hidden, tuple)
            # Each part's shape with the batch first, and where the actor has the batch.
            self._hidden = [
                (part.movedim(at := part.shape.index(_PROBE_ROWS), 0).shape[1:], at)
                for part in _parts(hidden)
            ]
        self._sizes = [3, 4, (history - 1) * self.width, *(s.numel() for s, _ in self._hidden)]
        sensors = {name: width for name, width in SENSOR_WIDTHS.items() if name in signals}
        self.inputs = _INPUTS | sensors | {"state": sum(self._sizes)}

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        signals = dict(zip(self.inputs, inputs, strict=True))
        last_error, last, past, *flat = signals.pop("state").split(self._sizes, 1)
        signals["last_motors" if self.observe else "last_action"] = last
        observation = self._observation(signals, last_error)
        each_scaled = self._scales_each
        frames = torch.cat([past, self._scaled(observation) if each_scaled else observation], 1)
        parts = tuple(
            part.reshape(-1, *shape).movedim(0, at).contiguous()
            for part, (shape, at) in zip(flat, self._hidden, strict=True)
        )
        action, hidden = self._decide(
            frames if each_scaled else self._scaled(frames),
            parts if self._is_tuple or not parts else parts[0],
        )
        motors = self._motors(action, signals)
        kept = [last_error, motors] if self.observe else [observation[:, :3], action.clamp(-1, 1)]
        kept.append(frames[:, self.width :])
        for part, (_, at) in zip(_parts(hidden), self._hidden, strict=True):
            kept.append(part.movedim(at, 0).flatten(1))
        return motors, torch.cat(kept, 1)

    def _observation(self, signals: Mapping[str, Tensor], last_error: Tensor) -> Tensor:
        if self.observe:
            return self.observe(signals).float()
        rates = observe_axis(signals["setpoint_dps"], signals["gyro_dps"], last_error)
        observation = torch.cat([*rates, signals["throttle"], signals["last_action"]], 1)
        return observation.clamp(-OBSERVATION_LIMIT, OBSERVATION_LIMIT)

    def _decide(self, observation: Tensor, hidden: object) -> tuple[Tensor, object]:
        if not self.recurrent:
            return self.actor(observation), ()
        action, hidden = self.actor(observation, hidden)
        return action, hidden

    def _motors(self, action: Tensor, signals: Mapping[str, Tensor]) -> Tensor:
        if self.act:
            return self.act(action, signals).clamp(0, 1)
        return (signals["throttle"] + action.clamp(-1, 1)).clamp(0, 1)

    def _scaled(self, observation: Tensor) -> Tensor:
        return ((observation - self.mean) / self.deviation).clamp(-self.clip, self.clip)

    def _set_scaling(self, scaling: Scaling) -> None:
        for name, values in (("mean", scaling.mean), ("variance", scaling.variance)):
            shapes = (), (self.width,), (self.history * self.width,)
            if np.shape(values) not in shapes or not np.isfinite(values).all():
                raise InputError(f"`{name}` must be {self.width} finite numbers")
        spread = np.asarray(scaling.variance) + scaling.epsilon
        if not ((spread > 0).all() and scaling.clip > 0):
            raise InputError("`variance + epsilon` and `clip` must be above zero")
        size, self.clip = max(self.width, np.size(scaling.mean), spread.size), scaling.clip
        self._scales_each = size == self.width  # or else the whole history at once
        for name, values in (("mean", scaling.mean), ("deviation", np.sqrt(spread))):
            self.register_buffer(name, torch.tensor(np.resize(values, size), dtype=torch.float32))


class _RecordedSignals(dict[str, Tensor]):
    """Holds those that have been looked up, so that only the sensors in use become inputs."""

    def __missing__(self, name: str) -> Tensor:
        widths = _INPUTS | SENSOR_WIDTHS | {"last_motors": 4, "last_action": 4}
        return self.setdefault(name, torch.zeros(_PROBE_ROWS, widths[name]))


def _parts(hidden: object) -> tuple[Tensor, ...]:
    return hidden if isinstance(hidden, tuple) else (hidden,)


@contextmanager
def _blaming(expected: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, TypeError, ValueError, AttributeError, KeyError) as error:
        raise InputError(f"{expected}: {type(error).__name__}: {error}") from error


def wrap_actor(
    actor: "nn.Module | BaseAlgorithm",
    folder: str | Path,
    *,
    loop_hz: float,
    observe: Observe | None = None,
    act: Act | None = None,
    history: int = 1,
    mean: ArrayLike | None = None,
    variance: ArrayLike = 1.0,
    clip: float = 1e9,
    epsilon: float = 1e-8,
) -> Path:
    """Write a policy that gives the motor commands that `actor` gave at `loop_hz` in training.

    `observe(signals)` makes its observation and `act(action, signals)` the motor commands; by
    default, as in `QuadRate-v0`. It sees the last `history` observations, oldest first. A module
    with a GRU or an LSTM is called as `action, hidden = actor(observation, hidden)`. `mean` and
    the keys after it are those of `Scaling`; a stable-baselines3 model brings its own.
    """
    scaling = Scaling(0.0 if mean is None else mean, variance, clip, epsilon)
    if any(kind.__name__ in ("BaseAlgorithm", "BasePolicy") for kind in type(actor).__mro__):
        from harness.learn import sb3

        if mean is None:
            scaling = sb3.scaling_of(actor) or scaling
        sb3.check_rate(actor, loop_hz)
        actor = sb3.DeterministicActor(actor)
    if not isinstance(actor, nn.Module):
        raise InputError(f"the actor must be a torch module, not a {type(actor).__name__}")
    if not (0 < loop_hz < math.inf and isinstance(history, int) and history > 0):
        raise InputError("`loop_hz` must be above zero, and `history` a whole number above zero")
    with torch.no_grad():
        actor = copy.deepcopy(actor).cpu().float().eval()
        wrapped = WrappedActor(actor, scaling, observe, act, history).eval()
    with _blaming("the actor, `observe` and `act` must be made of torch operations that ONNX has"):
        outputs = ["motors", "next_state"]
        graph = to_onnx(wrapped, wrapped.inputs, outputs, task="rate_tracking", loop_hz=loop_hz)
    if any(node.op_type.startswith(("Random", "Bernoulli")) for node in graph.graph.node):
        raise InputError("the actor samples its action; give the part that computes the mean")
    _require_same(wrapped, graph)
    path = new_output_folder(Path(folder), "policy")
    write_policy(path, TrainingResult(graph, wrapped.state_dict(), None), made_by="wrap_actor")
    return path


@torch.no_grad()
def _require_same(wrapped: WrappedActor, graph: onnx.ModelProto) -> None:
    """Tracing keeps only the path that one input took, and none of an actor's own memory."""
    session, random = cpu_session(graph.SerializeToString()), np.random.default_rng(0)
    state = np.zeros((3, wrapped.inputs["state"]), np.float32)
    for size in np.geomspace(0.1, 1000, 50, dtype=np.float32):
        inputs = {
            name: size * random.standard_normal((3, width), np.float32)
            for name, width in wrapped.inputs.items()
        } | {"throttle": random.random((3, 1), np.float32), "state": state}
        found = _, state = session.run(
            None, {each.name: inputs[each.name] for each in graph.graph.input}
        )
        wanted = wrapped(*map(torch.from_numpy, inputs.values()))
        if not all(
            np.allclose(a, b.numpy(), 1e-4, 1e-3) for a, b in zip(found, wanted, strict=True)
        ):
            raise InputError(
                "as an ONNX graph the actor acts otherwise: it may not give NaN, branch on its "
                "input, leave torch, or remember earlier calls"
            )
