"""A way in for users' own policies: from an actor trained on `QuadRate-v0` to a policy folder."""

import copy
import math
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from firmware_bridge.policy.file import cpu_session
from harness.core.errors import InputError
from harness.core.files import new_output_folder
from harness.learn.policy_folder import TrainingResult, write_policy
from harness.learn.rollout import Actor
from harness.tasks.rate.training.observation import (
    MEMORY_SIZE,
    OBSERVATION_LIMIT,
    OBSERVATION_SIZE,
    observe_axis,
)
from harness.tasks.rate.training.policy import rate_graph


class WrappedActor(nn.Module):
    """An actor, with what the environment does around it."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, actor: Actor, mean: ArrayLike, deviation: ArrayLike, clip: float) -> None:
        super().__init__()
        self.actor, self.clip = actor, clip
        for name, values in (("mean", mean), ("deviation", deviation)):
            row = np.broadcast_to(np.asarray(values, np.float32), OBSERVATION_SIZE)
            self.register_buffer(name, torch.tensor(row))

    def forward(
        self, setpoint_dps: Tensor, gyro_dps: Tensor, throttle: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        rates = observe_axis(setpoint_dps, gyro_dps, state[:, :3])
        observation = torch.cat([*rates, throttle, state[:, 3:]], 1)
        observation = observation.clamp(-OBSERVATION_LIMIT, OBSERVATION_LIMIT)
        scaled = ((observation - self.mean) / self.deviation).clamp(-self.clip, self.clip)
        action = self.actor(scaled).clamp(-1, 1)
        return (throttle + action).clamp(0, 1), torch.cat([observation[:, :3], action], 1)


def wrap_actor(
    actor: nn.Module,
    folder: str | Path,
    *,
    loop_hz: float,
    mean: ArrayLike = 0.0,
    variance: ArrayLike = 1.0,
    clip: float = 1e9,
    epsilon: float = 1e-8,
) -> Path:
    """Write a policy that gives the motor commands that `actor` gave in the environment.

    `actor` maps observations [B, 14] to deterministic actions [B, 4], and `loop_hz` is the
    environment's. If the actor saw normalised observations, give the normaliser's figures: it is
    fed `(observation − mean) / √(variance + epsilon)`, limited to ±`clip`.
    """
    for name, values in (("mean", mean), ("variance", variance)):
        if np.shape(values) not in ((), (OBSERVATION_SIZE,)) or not np.isfinite(values).all():
            raise InputError(f"`{name}` must be {OBSERVATION_SIZE} finite numbers")
    spread = np.asarray(variance) + epsilon
    if not ((spread > 0).all() and clip > 0 and 0 < loop_hz < math.inf):
        raise InputError("`variance + epsilon`, `clip` and `loop_hz` must be above zero")
    if not isinstance(actor, nn.Module):
        raise InputError(f"the actor must be a torch module, not a {type(actor).__name__}")
    actor = copy.deepcopy(actor).cpu().float().eval()
    expected = f"the actor must map observations [B, {OBSERVATION_SIZE}] to one tensor [B, 4]"
    try:
        action = actor(torch.zeros(2, OBSERVATION_SIZE))
    except (RuntimeError, TypeError) as error:
        raise InputError(f"{expected}: {error}") from None
    if not isinstance(action, Tensor) or action.shape != (2, 4):
        raise InputError(expected)

    wrapped = WrappedActor(actor, mean, np.sqrt(spread), clip).eval()
    graph = rate_graph(wrapped, MEMORY_SIZE, loop_hz)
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
    names, state = [each.name for each in graph.graph.input], np.zeros((2, MEMORY_SIZE), np.float32)
    for size_dps in np.geomspace(0.1, 1000, 50, dtype=np.float32):
        setpoint_dps, gyro_dps = size_dps * random.standard_normal((2, 2, 3), np.float32)
        inputs = setpoint_dps, gyro_dps, random.random((2, 1), np.float32), state
        _, state = session.run(None, dict(zip(names, inputs, strict=True)))
        _, wanted = wrapped(*map(torch.from_numpy, inputs))
        if not np.allclose(state, wanted.numpy(), atol=1e-3):
            raise InputError(
                "as an ONNX graph the actor acts otherwise: it may not give NaN, branch on its "
                "input, leave torch, or remember earlier calls"
            )
