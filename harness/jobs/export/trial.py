"""The flights by which an export is compared with its policy."""

from collections.abc import Callable, Sequence
from typing import Any

from firmware_bridge.delivery import STEP_S
from firmware_bridge.policy.file import PolicyFile, Runner
from harness.controllers.onnx import OnnxController
from harness.core.errors import InputError
from harness.core.flights import Flights
from harness.core.shipped import Located
from harness.jobs.run import with_trained_policies
from harness.rigs.base import make_rig
from harness.rigs.builtin import fly_controller
from harness.scenario.common import MIN_GATED_EPISODES, Gate, Scenario
from harness.scenario.draw import Episodes
from harness.scenario.load import changed, load_scenario
from harness.tasks.rate.scenario import RateScenario

ORIGINAL, EXPORT = "original", "export"
LOSS = 0.05

# By task: the scenario to fly unless another is named, and the limits on export ÷ original.
_CHECKS = {
    "rate_tracking": (
        "payload_163g",
        [{"metric": "mae_dps", "max": 1 + LOSS}, {"metric": "motor_activity", "max": 1 + LOSS}],
    ),
    "delivery": (
        "delivery",
        [
            {"metric": "completion_pct", "min": 1 - LOSS},
            {"metric": "completion_steps", "max": 1 + LOSS},
        ],
    ),
}


class Trial:
    """A scenario with the export in place of the controller that it tests."""

    def __init__(self, policy: PolicyFile, scenario: str | None, sets: Sequence[str]) -> None:
        if policy.task not in _CHECKS:
            raise InputError(f"{policy.path}: only rate and delivery policies can be exported")
        default, limits = _CHECKS[policy.task]
        if scenario is None and policy.yaw_reversed and policy.task == "rate_tracking":
            # Unless another aircraft is named, an earlier export stays for the one it was made for.
            sets = ["airframe.yaw_reversed=true", *sets]
        loaded = load_scenario(scenario or Located(default), sets)
        if loaded.task != policy.task:
            raise InputError(
                f"{loaded.name} is a {loaded.task} task, but this is a {policy.task} policy"
            )
        controllers, own_gates = _in_place_of(policy, loaded)
        self.scenario = with_trained_policies(
            changed(loaded, {"controllers": controllers, "gates": []})
        )
        # Kept apart: comparing two graphs is fair even if a fault comes too late for both.
        gates = [{"controller": EXPORT, "relative_to": ORIGINAL, **limit} for limit in limits]
        self.gates = [Gate.model_validate(gate) for gate in gates] + own_gates
        self._rig = make_rig(self.scenario)  # which checks the baselines
        if 1 < loaded.episodes < MIN_GATED_EPISODES:
            raise InputError(f"episodes: checking an export takes {MIN_GATED_EPISODES} or more")
        self._policy = policy
        if isinstance(self.scenario, RateScenario):
            self.yaw_reversed = self.scenario.airframe.yaw_reversed
            self.loop_hz = self._rig.controllers[ORIGINAL].loop_hz
        else:
            self.yaw_reversed, self.loop_hz = policy.yaw_reversed, 1 / STEP_S

    def fly_baselines(self, episodes: Episodes) -> dict[str, Flights]:
        """The controllers that the scenario's gates compare with."""
        names = [name for name in self.scenario.controllers if name not in (ORIGINAL, EXPORT)]
        with self._rig as rig:
            return {name: rig.fly(episodes, name, traces=False) for name in names}

    def fly(self, episodes: Episodes, runner: Callable[[], Runner], *, threads: bool) -> Flights:
        """`runner` gives each batch its step, which is flown as it is, with nothing negated."""
        return fly_controller(
            episodes, lambda: OnnxController(self._policy, self.loop_hz, runner()), threads=threads
        )


def _in_place_of(policy: PolicyFile, scenario: Scenario) -> tuple[dict[str, Any], list[Gate]]:
    """The controllers to fly, and the scenario's gates as they apply to the export.

    It stands for this very policy if the gates name it, or else for the policies that they test,
    or else for whatever they test.
    """
    specs = scenario.controllers
    tested = {gate.controller for gate in scenario.gates}
    named = tested | {gate.relative_to for gate in scenario.gates}
    learned = {name for name, spec in specs.items() if spec.kind in ("policy", "train")}
    itself = {name for name, spec in specs.items() if spec.sha256() == policy.sha256}
    replaced = itself & named or learned & tested or learned & named or tested
    loop_hz = next((spec.loop_hz for name, spec in specs.items() if name in itself), None)
    same = {"policy": policy.path.resolve(), "loop_hz": loop_hz}
    controllers: dict[str, Any] = {ORIGINAL: same, EXPORT: same}

    def baseline(name: str | None) -> str | None:
        if name is None:
            return None
        flown_as = f"{name} in the scenario" if name in (ORIGINAL, EXPORT) else name
        controllers[flown_as] = specs[name]
        return flown_as

    gates = []
    for gate in scenario.gates:
        if gate.controller in replaced:
            names = {"controller": EXPORT, "relative_to": baseline(gate.relative_to)}
        elif gate.relative_to in replaced:
            names = {"controller": baseline(gate.controller), "relative_to": EXPORT}
        else:
            continue
        gates.append(gate.model_copy(update=names))
    return controllers, list(dict.fromkeys(gates))
