"""The policy's budget of motor activity, which a Betaflight tune sets."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from harness.controllers.betaflight.kind import BetaflightSpec, load_betaflight
from harness.core.arrays import Floats
from harness.core.compiled import LANES
from harness.scenario.draw import Episodes, draw
from harness.tasks.rate.loop.fused import fly_betaflight
from harness.tasks.rate.scenario import RateScenario
from harness.tasks.rate.training.environment import (
    ACTIVITY_COST_DPS,
    HALF_REWARD_DPS,
    RateEnvironment,
)

LEAST_ACTIVITY = 1.0  # full scales a second; without gyro noise, the defaults barely move
USUAL_ACTIVITY = 4.0  # about theirs on NF1
PRICE_RANGE = (0.005, 1.0)  # typical errors for one full scale a second of motor activity
PUSHED_ALLOWANCE = 2  # an episode with an adversary may use this many budgets
STEEPNESS = 6  # an episode's price grows with this power of its share of the budget


def activity_of_defaults(episodes: Episodes, loop_hz: float) -> Floats:
    """Their motor activity [N], as if an RPM filter took out any vibration.

    Where they lose the aircraft, their activity would allow anything, so a usual one stands in.
    """
    defaults = {"controllers": {"defaults": BetaflightSpec(betaflight="defaults")}}
    tune = load_betaflight(episodes.scenario.model_copy(update=defaults), "defaults").tune
    assert tune is not None
    vibration = "faults.vibration.gyro_dps"
    drawn = {path: each for path, each in episodes.drawn.items() if not path.startswith(vibration)}
    smooth = replace(episodes, drawn=drawn | {vibration: np.zeros(len(episodes))})
    flights = fly_betaflight(smooth, tune.settings, loop_hz)
    activity = flights.metrics["motor_activity"]
    activity = np.where(flights.diverged, np.fmin(activity, USUAL_ACTIVITY), activity)
    return np.asarray(np.fmax(activity, LEAST_ACTIVITY))


def activity_of_tune(scenario: RateScenario, name: str) -> float:
    """The mean of one of a scenario's tunes, on the training episodes that it keeps, or else 0."""
    loaded, episodes = load_betaflight(scenario, name), draw(scenario, range(LANES), training=True)
    flights = fly_betaflight(episodes, loaded.tune.settings, loaded.loop_hz)
    activity = flights.metrics["motor_activity"][~flights.diverged]
    return float(activity.mean()) if len(activity) else 0


class ActivityBudget(nn.Module):
    """Prices motor activity so that it settles at `ratio` times a reference.

    The price is a Lagrange multiplier. With `per_s`, that is the reference for the batch's mean,
    and each episode pays for the square root of its activity. Otherwise each episode has its own,
    from Betaflight's defaults, and pays more as it runs over, so that calm episodes cannot pay for
    noisy ones.
    """

    log_price: Tensor

    def __init__(self, ratio: float, per_s: float = 0) -> None:
        super().__init__()
        self.ratio, self.per_s = ratio, per_s
        self.register_buffer("log_price", torch.tensor(math.log(0.15 if per_s else 0.04)))
        self._episodes: Episodes | None = None

    def recent(self, env: RateEnvironment) -> Floats:
        """The logarithm of the share of its budget that each episode has been using."""
        if env.episodes is not self._episodes:
            self._episodes = episodes = env.episodes
            self._recent = np.zeros(len(episodes))
            reference = self.per_s or activity_of_defaults(episodes, env.loop_hz)
            self._allowed: Floats = self.ratio * reference + self._recent
        return self._recent

    def prices(self, env: RateEnvironment) -> Tensor:
        recent = self.recent(env)
        excess = np.exp((-0.5 if self.per_s else STEEPNESS) * (recent - np.median(recent)))
        scale = np.sqrt(np.median(self._allowed) / self._allowed)
        return torch.from_numpy(excess.clip(0.5, 40) * scale).float() * self.log_price.exp()

    def spend(self, activity: Floats, calm: slice) -> float:
        """Note a window's activity, and return the calm episodes' ratio to the reference."""
        share = activity / self._allowed / PUSHED_ALLOWANCE
        share[calm] *= PUSHED_ALLOWANCE
        self._recent += 0.1 * (np.log(share.clip(0.5, 2)) - self._recent)
        used = float(share[calm].clip(max=5).mean())
        self.log_price += 0.02 * min(used - 1, 0.5)
        self.log_price.clamp_(*map(math.log, PRICE_RANGE))
        return used * self.ratio


class FixedActivityPrice(ActivityBudget):
    """Motor activity at its price in the reward. Under pushes, a calm budget would not hold."""

    def prices(self, env: RateEnvironment) -> Tensor:
        self.recent(env)
        # The loss counts in typical errors, and under pushes those halve the reward.
        return self.log_price.fill_(math.log(ACTIVITY_COST_DPS / HALF_REWARD_DPS)).exp()
