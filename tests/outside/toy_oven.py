"""A task and a kind of controller as another package would add them. Neither knows of aircraft."""

from typing import Annotated, Literal

import numpy as np

from harness.controllers.base import Controller, Interface, LoadedController
from harness.core.flights import Flights, Trace
from harness.core.metrics import Metric
from harness.scenario.common import Scenario
from harness.scenario.controllers import ControllerSpec
from harness.scenario.fields import Number, Within
from harness.tasks.base import Task

HZ, STEPS = 10, 50


class OvenScenario(Scenario):
    task: Literal["oven"] = "oven"
    target_c: Annotated[Number, Within(0, 300)] = 100.0
    leak: Annotated[Number, Within(0, 10)] = 0.0


class OvenTask(Task):
    schema = OvenScenario
    metrics = (Metric("error_c", "how far from the target it ends"),)

    def interface(self, scenario):
        return Interface(
            task="oven", inputs={"error_c": 1}, output="heat", output_width=1, loop_hz=HZ
        )

    def fly(self, episodes, controller, plant=None, *, traced=False, stop=None):
        target, leak = episodes.value("target_c"), episodes.value("leak")
        history = np.zeros((STEPS + 1, len(episodes)))
        controller.reset({"error_c": target[:, None].astype(np.float32)})
        for step, now in enumerate(history[:-1]):
            heat = controller.step({"error_c": (target - now)[:, None].astype(np.float32)})[:, 0]
            history[step + 1] = now + (heat - leak * now) / HZ
        flights = Flights({"error_c": np.abs(target - history[-1])}, np.zeros(len(episodes), bool))
        flights.lose(history.max(axis=0) > 1000, "it caught fire")
        for index, each in zip(episodes.index if traced else (), history.T, strict=False):
            t_s = np.arange(STEPS + 1) / HZ
            flights.traces.append(Trace(t_s, {"temperature_c": each}, episode=int(index)))
        return flights


TASK = OvenTask()


class Proportional(Controller):
    def __init__(self, loop_hz, gain):
        super().__init__(loop_hz)
        self.gain = gain

    def reset(self, observed):
        """It remembers nothing."""

    def step(self, observed, rows=None):
        return self.gain * observed["error_c"]


class LoadedProportional(LoadedController):
    def __init__(self, interface, gain):
        super().__init__(interface, interface.loop_hz)
        self.gain = gain

    def start(self, episodes=None):
        return Proportional(self.loop_hz, self.gain)


class ProportionalSpec(ControllerSpec):
    kind = "proportional"

    proportional: float

    def load(self, interface):
        return LoadedProportional(interface, self.proportional)
