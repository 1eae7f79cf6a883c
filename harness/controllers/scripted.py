"""The kind `scripted`: the classical controller that a task brings with it."""

from harness.controllers.base import DEFAULT_LOOP_HZ, Controller, Interface, LoadedController
from harness.scenario.common import Scenario
from harness.scenario.controllers import ControllerSpec
from harness.scenario.draw import Episodes
from harness.scenario.fields import KeyProblem


class ScriptedSpec(ControllerSpec):
    kind = "scripted"
    any_task = False

    scripted: str
    """The task's own classical controller, by the task's name: `delivery`."""

    def check(self, scenario: Scenario, at: tuple[str, ...]) -> None:
        if self.scripted.lower() != scenario.task:
            message = f"unknown value '{self.scripted}'; did you mean '{scenario.task}'?"
            raise KeyProblem((*at, self.kind), message)

    def load(self, interface: Interface) -> LoadedController:
        return LoadedScript(interface, self.loop_hz or interface.loop_hz or DEFAULT_LOOP_HZ)


class LoadedScript(LoadedController):
    def check_on_loading(self) -> None:
        """It is the harness's own and is tested there; a check here would wait for Numba."""

    def start(self, episodes: Episodes | None = None) -> Controller:
        assert self.interface.scripted is not None
        return self.interface.scripted()
