"""From a scenario's description of a rate controller to the controller."""

from typing import Any

import numpy as np

from firmware_bridge.policy.file import PolicyFile, Runner, open_policy
from harness.controllers.base import RateController
from harness.controllers.onnx import PolicyController
from harness.controllers.rows import require_separate_rows
from harness.core.betaflight import Tune, scenario_tune
from harness.core.errors import InputError
from harness.core.shipped import locate
from harness.tasks.rate.scenario import RateScenario
from harness.tasks.rate.tunes import tune_notes

DEFAULT_LOOP_HZ = 1000.0
SLOWEST_LOOP_HZ = 50


class RateDesign:
    """A controller with its files read and checked, from which any number can be made."""

    def __init__(self, scenario: RateScenario, name: str) -> None:
        spec = scenario.controllers[name]
        self.rates = scenario.rates.curve
        self.yaw_reversed = scenario.airframe.yaw_reversed
        self.tune: Tune | None = None
        self.policy: PolicyFile | None = None
        self.facts: dict[str, Any] = {"kind": spec.kind}
        try:
            if spec.betaflight is not None:
                tune = scenario_tune(spec.betaflight, spec.set)
                notes = tune_notes(scenario, tune)
                # A tune that does not give the propellers' direction is wired to match.
                reversed_yaw = "ON" if self.yaw_reversed else "OFF"
                self.tune = tune.changed({"yaw_motors_reversed": reversed_yaw})
                self.loop_hz = spec.loop_hz or scenario.loop_hz or DEFAULT_LOOP_HZ
                self.facts |= self.tune.facts()
                self.facts["warnings"] += notes
            elif spec.policy is not None:
                self.policy = open_policy(locate("policy", spec.policy), scenario.task)
                self.loop_hz = _policy_hz(self.policy, spec.loop_hz, scenario.loop_hz)
                _require_separate_rows(self.policy)
                self.facts["sha256"] = self.policy.sha256
                if self.yaw_reversed != self.policy.yaw_reversed:
                    why = (
                        "props out, and the policy is for props in, as every newly trained one is"
                        if self.yaw_reversed
                        else "props in, and the policy's file is for props out"
                    )
                    self.facts["warnings"] = [
                        f"This aircraft has {why}. It flew with its yaw setpoint and yaw gyro "
                        "negated, which `harness export --scenario` builds in for this aircraft."
                    ]
            else:
                raise InputError("a `firmware` controller flies only with --rig autopilot")
        except InputError as error:
            raise InputError(f"controllers.{name}: {error}") from None
        self.facts["loop_hz"] = self.loop_hz
        if scenario.airframe.validated is False:
            self.facts["warnings"] = [
                *self.facts.get("warnings", []),
                "It flew a twin that did not match its own flight, so this says little about "
                "the aircraft.",
            ]

    def controller(self, run: Runner | None = None) -> RateController:
        if self.policy is not None:
            run = run or self.policy.for_propellers(self.yaw_reversed)
            return PolicyController(self.policy, self.loop_hz, run)
        # Imported late, so that `harness check` does not wait for Numba.
        from harness.controllers.betaflight.controller import BetaflightController

        assert self.tune is not None
        return BetaflightController(self.tune.settings, self.loop_hz, self.rates)


def _require_separate_rows(policy: PolicyFile) -> None:
    # Small errors, since saturated motors would look alike whatever the other rows held.
    setpoint, error = np.random.default_rng(0).normal(0, 3, (2, 4, 3)).astype(np.float32)
    throttle = np.linspace(0.3, 0.6, 4, dtype=np.float32)[:, None]
    require_separate_rows(
        policy, setpoint_dps=setpoint, gyro_dps=setpoint - error, throttle=throttle
    )


def _differ(hz: float, other_hz: float) -> bool:
    return abs(hz / other_hz - 1) > 1e-3


def _policy_hz(policy: PolicyFile, stated_hz: float | None, scenario_hz: float | None) -> float:
    """A policy's filters count in ticks, so at any other rate it is another controller."""
    if policy.loop_hz and stated_hz and _differ(stated_hz, policy.loop_hz):
        raise InputError(f"{policy.path} was made for {policy.loop_hz:g} Hz, not {stated_hz:g}")
    if policy.loop_hz and scenario_hz and not stated_hz and _differ(scenario_hz, policy.loop_hz):
        raise InputError(
            f"{policy.path} was made for {policy.loop_hz:g} Hz, so it cannot fly at the scenario's "
            f"`loop_hz` of {scenario_hz:g}; to fly it at its own rate beside the others, give this "
            f"controller `loop_hz: {policy.loop_hz:g}`"
        )
    loop_hz = policy.loop_hz or stated_hz or scenario_hz
    if loop_hz is None:
        raise InputError(
            f"{policy.path} has no `loop_hz` in its ONNX metadata; give its rate as `loop_hz` here"
        )
    if loop_hz < SLOWEST_LOOP_HZ:
        raise InputError(f"{policy.path}: {loop_hz:g} Hz is under the limit of {SLOWEST_LOOP_HZ}")
    return loop_hz
