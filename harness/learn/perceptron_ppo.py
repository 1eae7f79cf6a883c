"""PPO for the plain networks of `networks.network`, in NumPy with the gradients written out.

The networks are so small that torch spends most of an update on its own bookkeeping. This takes
the same steps as `PpoPlayer`, which a test checks, in a fraction of the time.
"""

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn

from harness.core.arrays import Array
from harness.learn.networks import CLIP, Normaliser
from harness.learn.ppo import ADAM_EPSILON, MAX_GRADIENT_NORM, PpoBatch, PpoPlayer, PpoSettings
from harness.learn.rollout import Actor

_MEMORIES = 0.9, 0.999  # Adam's, of the gradient and of its square
_THREADS = ThreadpoolController()


class _Perceptron:
    """A copy of a network's weights, and of any `extra` ones after them, in one vector."""

    def __init__(self, network: nn.Module, *extra: nn.Parameter) -> None:
        self._source = [each.detach().numpy() for each in (*network.parameters(), *extra)]
        self.vector = np.concatenate([each.T.ravel() for each in self._source])
        self.gradient = np.zeros_like(self.vector)
        self.parts, self.gradients = self._split(self.vector), self._split(self.gradient)
        self._starts = range(0, len(self._source) - len(extra), 2)  # of each weight and bias
        normaliser = next(network.children())
        assert isinstance(normaliser, Normaliser)
        self._mean, self._deviation = normaliser.mean.numpy().copy(), normaliser.deviation.numpy()

    def _split(self, vector: Array) -> list[Array]:
        pieces = np.split(vector, np.cumsum([each.size for each in self._source[:-1]]))
        return [new.reshape(old.T.shape) for new, old in zip(pieces, self._source, strict=True)]

    def normalised(self, observation: Tensor) -> Array:
        scaled = (observation.numpy() - self._mean) / self._deviation
        return np.asarray(np.minimum(np.maximum(scaled, -CLIP), CLIP))

    def forward(self, x: Array) -> Array:
        self._inputs = []
        for start in self._starts:
            if start:
                np.tanh(x, out=x)
            self._inputs.append(x)
            x = x.dot(self.parts[start])
            x += self.parts[start + 1]
        return x

    def backward(self, slope: Array) -> None:
        """Set the gradient, from that of the last `forward`'s output."""
        ones = np.ones(len(slope), np.float32)
        for start in reversed(self._starts):
            x = self._inputs.pop()
            x.T.dot(slope, out=self.gradients[start])
            ones.dot(slope, out=self.gradients[start + 1])
            if start:
                slope = slope.dot(self.parts[start].T)
                slope *= np.subtract(1, np.square(x, out=x), out=x)

    def write_back(self) -> None:
        for old, new in zip(self._source, self.parts, strict=True):
            old[...] = new.T


class _Adam:
    def __init__(self, size: int) -> None:
        self.moments, self.steps = np.zeros((2, size), np.float32), 0

    def descend(self, network: _Perceptron, rate: float) -> None:
        self.steps += 1
        (mean, square), gradient = self.moments, network.gradient
        mean += (1 - _MEMORIES[0]) * (gradient - mean)
        square += (1 - _MEMORIES[1]) * (gradient * gradient - square)
        first, second = (1 - memory**self.steps for memory in _MEMORIES)
        network.vector -= rate / first * mean / (np.sqrt(square / second) + ADAM_EPSILON)

    def state_dict(self) -> tuple[Array, int]:
        return self.moments, self.steps

    def load_state_dict(self, state: tuple[Array, int]) -> None:
        self.moments, self.steps = state


class PerceptronPlayer(PpoPlayer):
    saved = ("policy", "mirror", "critic", "returns", "_actor_adam", "_critic_adam")

    def _make_optimiser(self, settings: PpoSettings) -> None:
        self._actor_adam, self._critic_adam = (
            _Adam(sum(each.numel() for each in module.parameters()))
            for module in (self.policy, self.critic)
        )

    def actor(self, *, explore: bool = True, mirror: bool = False) -> Actor:
        policy = self.mirror if mirror else self.policy
        network, deviation = _Perceptron(policy.actor), policy.log_deviation.detach().exp()

        def act(observation: Tensor) -> Tensor:
            mean = torch.from_numpy(network.forward(network.normalised(observation)))
            return torch.addcmul(mean, deviation, torch.randn_like(mean)) if explore else mean

        return act

    def _learn(self, batch: PpoBatch, learning_rate: float) -> None:
        settings = self.settings
        actor = _Perceptron(self.policy.actor, self.policy.log_deviation)
        critic = _Perceptron(self.critic)
        columns = [each.normalised(batch.observation) for each in (actor, critic)]
        columns += [each.numpy() for each in batch[1:]]
        actor_learns = True
        with _THREADS.limit(limits=1, user_api="blas"):
            for _ in range(settings.epochs):
                order = torch.randperm(len(batch.action)).numpy()
                shuffled = [column.take(order, 0) for column in columns]
                for start in range(0, len(order), settings.minibatch):
                    rows = slice(start, start + settings.minibatch)
                    seen, valued, action, before, gain, target = (each[rows] for each in shuffled)
                    critic.backward((critic.forward(valued) - target[:, None]) * (2 / len(seen)))
                    self._critic_adam.descend(critic, settings.critic_learning_rate)
                    actor_learns = actor_learns and self._slope(actor, seen, action, before, gain)
                    if actor_learns:
                        self._actor_adam.descend(actor, learning_rate)
        actor.write_back()
        critic.write_back()

    def _slope(
        self, actor: _Perceptron, seen: Array, action: Array, before: Array, gain: Array
    ) -> bool:
        """Set the gradient of the clipped objective, unless the policy has moved far enough."""
        log_deviation, count = actor.parts[-1], len(seen)
        precision = np.exp(-log_deviation)
        z = (action - actor.forward(seen)) * precision
        squares = z * z
        change = np.minimum(-0.5 * squares.sum(1) - log_deviation.sum() - before, 20)
        ratio = np.exp(change)
        if not (ratio - 1 - change).sum() < self.settings.max_kl * count:
            return False
        unclipped = (ratio - 1) * np.sign(gain) <= self.settings.clip
        slope = ratio * gain * unclipped * (-1 / count)  # of the loss, by each log density
        actor.backward(z * precision * slope[:, None])
        actor.gradients[-1][:] = slope.dot(squares - 1)
        norm = float(actor.gradient.dot(actor.gradient)) ** 0.5
        actor.gradient *= min(MAX_GRADIENT_NORM / (norm + 1e-6), 1)
        return True
