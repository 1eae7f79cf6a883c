"""The warm start: the gradient of a flight's cost, taken back through a model of the aircraft.

Every value comes from the simulator, with its wind, rope and noise. The small model here only says
how each value would have changed with the ones before, so it can leave out whatever is constant.
"""

import math

import numpy as np
import torch
from torch import Tensor

from harness.core.arrays import Array
from harness.core.constants import RAD_S_PER_RPM
from harness.core.quaternions import turn_terms
from harness.learn.checkpoint import Stateful
from harness.learn.optimisers import descend, set_learning_rate
from harness.learn.session import TrainingSession
from harness.sim.rope import slung_kg
from harness.tasks.position.loop.world import PositionWorld
from harness.tasks.position.training import policy
from harness.tasks.position.training.environment import TrainingFlights

WINDOW = 125  # steps through which one gradient is taken
LEARNING_RATE = 6e-3
_DT = 1 / policy.LOOP_HZ
MODELLED = ("position_m", "velocity_mps", "attitude", "gyro_dps", "rotor_rpm", "accel_mps2")
_WIDTHS = (3, 3, 4, 3, 4, 3)
# What each is worth in metres of error: a velocity's error, and the RMS over a window of a step's
# change of rate in deg/s, of its change of command, and of the heading in radians.
_VELOCITY_S, _RATE_CHANGE, _COMMAND_CHANGE, _HEADING = 0.2, 0.008, 0.5, 0.1
_FAR_M = 0.15  # a larger cost counts less and less, so that a hopeless aircraft does not rule
_STEEPEST = 100.0  # an unstable aircraft's gradient would grow without end


class StepModel:
    """One step of a world's aircraft, on the `MODELLED` inputs joined in a row."""

    def __init__(self, world: PositionWorld) -> None:
        def tensor(values: Array) -> Tensor:
            return torch.tensor(values, dtype=torch.float32)

        read, spin = world.read, world.blocks["spin"][0]
        mass_kg = read("mass") + slung_kg(world.episodes)
        x, y = np.moveaxis(read("rotor_at"), 2, 0)
        levers = np.stack([y, -x, -spin * read("torque_per_thrust")[:, None]], 2)
        turning = np.degrees(levers @ read("inverse_inertia")) * _DT
        lifting = np.ones((len(x), 4, 1)) / mass_kg[:, None, None]
        per_rpm2 = read("thrust_factor")[:, :, None] * RAD_S_PER_RPM**2
        self._effect = tensor(per_rpm2 * np.concatenate([turning, lifting], 2))
        reaction = -spin * (read("rotor_inertia") * read("inverse_inertia")[:, 2, 2])[:, None]
        self._reaction = tensor(np.degrees(reaction * RAD_S_PER_RPM)[:, :, None] * [0, 0, 1])
        self._curve = tensor(read("curve") / RAD_S_PER_RPM).T[:, :, None]
        self._lag_step = tensor(-np.expm1(-_DT * read("inverse_lag")))
        drag_per_s = read("drag") * read("speed").sum(1) / mass_kg
        self._kept = tensor(1 - _DT * drag_per_s[:, None] * [1, 1, 0])
        # The share of a step for which each of the last commands acts.
        late = read("delay_ticks")[:, None, None] * policy.LOOP_HZ / world.blocks["tick_hz"][0]
        self._shares = tensor((1 - np.abs(np.arange(math.ceil(late.max()) + 1) - late)).clip(0))
        self.commands = [tensor(read("command"))] * self._shares.shape[2]  # newest first
        self._turn = tensor(turn_terms() * math.radians(_DT))

    def __call__(self, now: Tensor, motors: Tensor) -> Tensor:
        position, velocity, attitude, gyro, rpm, _ = now.split(_WIDTHS, 1)
        self.commands = [motors, *self.commands[:-1]]
        u = (self._shares @ torch.stack(self.commands, 1))[:, 0]
        idle, linear, square, root = self._curve
        settled = idle + u * (linear + u * square) + root * (u + 1e-3).sqrt()
        change = self._lag_step * (settled - rpm)
        effect = ((rpm + 0.5 * change).square()[:, None] @ self._effect)[:, 0]
        faster = effect[:, :3] + (change[:, None] @ self._reaction)[:, 0]
        turn = (attitude[:, :, None] * (gyro + 0.5 * faster)[:, None]).flatten(1) @ self._turn
        up, lift = policy.rotation(attitude + 0.5 * turn)[:, :, 2], effect[:, 3:]
        later = self._kept * velocity + _DT * lift * up
        moved = position + _DT / 2 * (velocity + later)
        felt = lift * torch.eye(3)[2]
        return torch.cat([moved, later, attitude + turn, gyro + faster, rpm + change, felt], 1)


def _tamed(gradient: Tensor) -> Tensor:
    gradient = gradient.nan_to_num(0, 0, 0)
    tamed: Tensor = gradient * (_STEEPEST / gradient.norm(dim=1, keepdim=True).clamp(min=_STEEPEST))
    return tamed


def window_cost(flights: TrainingFlights, actor: policy.PositionActor, steps: int) -> Tensor:
    """Each aircraft's cost, in metres, of flying on for so many steps."""
    model, state = StepModel(flights.world), flights.state.detach()
    predicted, path, targets, commands = None, [], [], []
    for step in range(steps):
        seen = flights.seen()
        now = torch.cat([seen[name] for name in MODELLED], 1)
        if predicted is not None:
            now = now + (predicted - predicted.detach())
            if step % 5 == 0:
                now.register_hook(_tamed)
        seen |= dict(zip(MODELLED, now.split(_WIDTHS, 1), strict=True))
        observation, memory = policy.observe(seen, state)
        motors, state = policy.command(actor(observation), memory)
        flights.fly(motors)
        predicted = model(now, motors)
        path.append(now)
        targets.append(torch.cat([seen["target_m"], seen["target_mps"]], 1))
        commands.append(motors)
    flights.state = state.detach()

    def rms(values: Tensor, floor: float) -> Tensor:
        return (values.square().sum(2).mean(0) + floor**2).sqrt()

    flown = torch.stack(path)
    error = (flown[..., :6] - torch.stack(targets)) * torch.tensor([1] * 3 + [_VELOCITY_S] * 3)
    return (
        rms(error, 0.01)
        + _RATE_CHANGE * rms(flown[..., 10:13].diff(dim=0), 2)
        + _COMMAND_CHANGE * rms(torch.stack(commands).diff(dim=0), 0.02)
        + _HEADING * rms(2 * flown[..., 9:10], 0.03)
    )


def warm_start(
    session: TrainingSession, actor: policy.PositionActor, flights: TrainingFlights, steps: int
) -> None:
    updates = -(-steps // (WINDOW * flights.envs))
    optimiser = torch.optim.Adam(actor.parameters(), betas=(0.85, 0.98))
    keep: dict[str, Stateful] = {"actor": actor, "optimiser": optimiser, "flights": flights}
    for update in session.phase("warm start", updates, keep):
        if flights.steps_left < WINDOW // 2:
            flights.start()
        set_learning_rate(optimiser, LEARNING_RATE * min((update + 1) / 10, 1 - update / updates))
        flying = torch.from_numpy(~flights.lost)
        cost = window_cost(flights, actor, WINDOW)
        descend(optimiser, (cost[flying] / _FAR_M).log1p().sum(), flights.envs)
        median_m = float(cost.detach().nanmedian())
        session.log(WINDOW * flights.envs, cost_m=median_m, lost_pct=100 * flights.lost.mean())
