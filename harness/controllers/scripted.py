"""The kind `scripted`: the classical controllers that a task brings with it."""

from harness.controllers.base import DEFAULT_LOOP_HZ, Controller, Interface, LoadedController
from harness.core.errors import suggest
from harness.scenario.common import Scenario
from harness.scenario.controllers import ControllerSpec
from harness.scenario.draw import Episodes
from harness.scenario.fields import KeyProblem
from harness.tasks import TASKS


class ScriptedSpec(ControllerSpec):
    kind = "scripted"
    any_task = False

    scripted: str
    """The task's own classical controller: `delivery`, or for a position, `geometric` or `indi`."""

    def check(self, scenario: Scenario, at: tuple[str, ...]) -> None:
        names = TASKS[scenario.task].interface(scenario).scripted
        if self.scripted.lower() not in names:
            message = f"unknown value '{self.scripted}'; {suggest(self.scripted, names)}"
            raise KeyProblem((*at, self.kind), message)

    def load(self, interface: Interface) -> LoadedController:
        loop_hz = self.loop_hz or interface.loop_hz or DEFAULT_LOOP_HZ
        return LoadedScript(interface, loop_hz, self.scripted.lower())


class LoadedScript(LoadedController):
    def __init__(self, interface: Interface, loop_hz: float, script: str) -> None:
        super().__init__(interface, loop_hz)
        self._make = interface.scripted[script]

    def check_on_loading(self) -> None:
        """It is the harness's own and is tested there; a check here would wait for Numba."""

    def start(self, episodes: Episodes | None = None) -> Controller:
        return self._make(self.loop_hz)
