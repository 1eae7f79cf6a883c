"""The policy's budget of motor activity, which Betaflight's defaults set."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from harness.controllers.betaflight.kind import BetaflightSpec, load_betaflight
from harness.core.arrays import Floats
from harness.scenario.draw import Episodes
from harness.tasks.rate.loop.fused import fly_betaflight
from harness.tasks.rate.training.environment import ACTIVITY_COST_DPS, RateEnvironment

LEAST_ACTIVITY = 1.0  # full scales a second; without gyro noise, the defaults barely move
USUAL_ACTIVITY = 4.0  # about theirs on NF1
PRICE_RANGE = (0.005, 1.0)  # deg/s of error for one full scale a second of motor activity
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


class ActivityBudget(nn.Module):
    """Prices motor activity so that it settles at `ratio` times that of Betaflight's defaults.

    The price is a Lagrange multiplier. Each episode pays more as it runs over its own budget, so
    that calm episodes cannot pay for noisy ones.
    """

    log_price: Tensor

    def __init__(self, ratio: float) -> None:
        super().__init__()
        self.ratio = ratio
        self.register_buffer("log_price", torch.tensor(math.log(0.04)))
        self._episodes: Episodes | None = None

    def recent(self, env: RateEnvironment) -> Floats:
        """The logarithm of the share of its budget that each episode has been using."""
        if env.episodes is not self._episodes:
            self._episodes = episodes = env.episodes
            self._allowed: Floats = self.ratio * activity_of_defaults(episodes, env.loop_hz)
            self._recent = np.zeros(len(episodes))
        return self._recent

    def prices(self, env: RateEnvironment) -> Tensor:
        recent = self.recent(env)
        excess = np.exp(STEEPNESS * (recent - np.median(recent))).clip(0.5, 40)
        scale = np.sqrt(np.median(self._allowed) / self._allowed)
        return torch.from_numpy(excess * scale).float() * self.log_price.exp()

    def spend(self, activity: Floats, calm: slice) -> float:
        """Note a window's activity, and return the calm episodes' ratio to that of the defaults."""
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
        return self.log_price.fill_(math.log(ACTIVITY_COST_DPS)).exp()
