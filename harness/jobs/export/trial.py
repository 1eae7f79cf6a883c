"""The flights by which an export is compared with its policy."""

from collections.abc import Callable, Sequence

from firmware_bridge.policy.envelope import outside
from firmware_bridge.policy.file import PolicyFile, Runner
from harness.controllers.base import load_controller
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
from harness.tasks import TASKS

ORIGINAL, EXPORT = "original", "export"
LOSS = 0.05


def default_scenario(policy: PolicyFile, sets: Sequence[str]) -> Scenario:
    """Where a policy's export is flown, unless another scenario is named."""
    task = TASKS.get(policy.task)
    if task is None or not task.export_scenarios:
        raise InputError(f"{policy.path}: say where to fly this {policy.task} policy: --scenario")

    def suits(name: Located) -> bool:
        return not outside(policy.trained_for, task.interface(load_scenario(name)).aircraft())

    *special, usual = map(Located, task.export_scenarios)
    name = next(filter(suits, special if policy.trained_for else ()), usual)
    # An earlier export stays for the propellers that it was made for.
    if policy.yaw_reversed and task.interface(load_scenario(name)).yaw_reversed is False:
        sets = ["airframe.yaw_reversed=true", *sets]
    return load_scenario(name, sets)


class Trial:
    """A scenario with the export in place of the controller that it tests."""

    def __init__(self, policy: PolicyFile, scenario: Scenario) -> None:
        if scenario.task != policy.task:
            raise InputError(
                f"{scenario.name} is a {scenario.task} task, but this is a {policy.task} policy"
            )
        controllers, own_gates = _in_place_of(policy, scenario)
        self.scenario = with_trained_policies(
            changed(scenario, {"controllers": controllers, "gates": []})
        ).model_copy(update={"gates": [gate for gate in own_gates if gate.after is not None]})
        # Kept apart: comparing two graphs is fair even if a fault comes too late for both.
        self.gates = _no_worse(scenario) + own_gates
        self._rig = make_rig(self.scenario)  # which checks the baselines
        if 1 < scenario.episodes < MIN_GATED_EPISODES:
            raise InputError(f"episodes: checking an export takes {MIN_GATED_EPISODES} or more")
        loaded = load_controller(self.scenario, ORIGINAL)
        self._policy, self.loop_hz = policy, loaded.loop_hz
        self.envelope = loaded.interface.aircraft()
        aircraft = loaded.interface.yaw_reversed
        self.commands_motors = aircraft is not None
        self.yaw_reversed = policy.yaw_reversed if aircraft is None else aircraft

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


def _no_worse(scenario: Scenario) -> list[Gate]:
    """The limits on the ratio of the export to the original."""
    task, catalogue = TASKS[scenario.task], scenario.catalogue()
    gates = []
    for metric in task.export_metrics or [task.metrics[0].name]:
        most, least = (1 + LOSS, None) if catalogue[metric].better == "lower" else (None, 1 - LOSS)
        gates.append(
            Gate(controller=EXPORT, relative_to=ORIGINAL, metric=metric, max=most, min=least)
        )
    return gates


def _in_place_of(policy: PolicyFile, scenario: Scenario) -> tuple[dict[str, object], list[Gate]]:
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
    controllers: dict[str, object] = {ORIGINAL: same, EXPORT: same}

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
