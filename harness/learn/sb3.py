"""The deterministic actor, and the normaliser, of a stable-baselines3 model."""

import torch
from gymnasium.spaces import Box
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.sac.policies import SACPolicy
from stable_baselines3.td3.policies import TD3Policy
from torch import Tensor, nn

from harness.core.errors import InputError
from harness.learn.wrap import Scaling


class DeterministicActor(nn.Module):
    """What `predict(observation, deterministic=True)` computes."""

    def __init__(self, model: object) -> None:
        super().__init__()
        policy = getattr(model, "policy", model)
        if isinstance(policy, ActorCriticPolicy) and not hasattr(policy, "lstm_actor"):
            layers = [policy.pi_features_extractor, policy.mlp_extractor.policy_net]
            layers += [policy.action_net, *[nn.Tanh()] * policy.squash_output]
        elif isinstance(policy, SACPolicy):
            actor = policy.actor
            layers = [actor.features_extractor, actor.latent_pi, actor.mu, nn.Tanh()]
        elif isinstance(policy, TD3Policy):
            layers = [policy.actor.features_extractor, policy.actor.mu]
        else:
            raise InputError(
                f"a {type(policy).__name__} is none of PPO's, A2C's, SAC's, TD3's and DDPG's "
                "policies; give its actor as a torch module"
            )
        space = policy.action_space
        if not isinstance(space, Box) or not isinstance(policy.observation_space, Box):
            raise InputError("the model's observations and actions must each be one `Box`")
        self.layers, self.squashed = nn.Sequential(*layers), policy.squash_output
        self.low, self.high = (torch.tensor(end).float() for end in (space.low, space.high))

    def forward(self, observation: Tensor) -> Tensor:
        action: Tensor = self.layers(observation)
        if self.squashed:
            action = self.low + (action + 1) / 2 * (self.high - self.low)
        return action.maximum(self.low).minimum(self.high)


def scaling_of(model: object) -> Scaling | None:
    """That of the `VecNormalize` around its environment, if there is one."""
    if not isinstance(model, BaseAlgorithm):
        return None
    normalised = model.get_vec_normalize_env()
    if normalised is None:
        # Only an on-policy model keeps a sign of having had one.
        if isinstance(model, OnPolicyAlgorithm) and model._last_original_obs is not None:
            raise InputError(
                "this model was trained with VecNormalize; load it with that as its `env`, or "
                "give the normaliser's `mean`, `variance` and `clip`"
            )
        return None
    if not normalised.norm_obs or isinstance(statistics := normalised.obs_rms, dict):
        return None
    return Scaling(statistics.mean, statistics.var, normalised.clip_obs, normalised.epsilon)


def check_rate(model: object, loop_hz: float) -> None:
    env = model.env if isinstance(model, BaseAlgorithm) else None
    if env and env.has_attr("loop_hz") and (own_hz := env.get_attr("loop_hz")[0]) != loop_hz:
        raise InputError(f"this model's environment runs at {own_hz:g} Hz, not {loop_hz:g}")
