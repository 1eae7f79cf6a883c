"""A task from outside the package: push a point back to zero."""

import numpy as np

from harness.controllers.base import Controller, Interface, LoadedController
from harness.core.flights import Flights, Trace
from harness.core.metrics import Metric
from harness.scenario.common import Scenario
from harness.scenario.controllers import KINDS, ControllerSpec
from harness.scenario.fields import Number
from harness.tasks import TASKS
from harness.tasks.base import Task
from tests.rigs.flying import write_graph

MEMORY = 70  # past positions that a controller is given: more than one MAVLink array holds


class ToyScenario(Scenario):
    start_m: Number = 1.0


class BareToy(Task):
    schema = ToyScenario
    metrics = (Metric("left_m", "the distance that is left"),)

    def fly(self, episodes, controller, plant=None, *, traced=False, stop=None):
        past = np.tile(np.float32(episodes.value("start_m"))[:, None], MEMORY)
        bias = np.full((len(episodes), 1), 0.01, np.float32)
        controller.reset({"past_m": past, "bias": bias})
        for _ in range(8):
            push = controller.step({"past_m": past, "bias": bias})
            past = np.c_[past[:, 1:], past[:, -1:] + push]
        flights = Flights({"left_m": np.abs(past[:, -1], dtype=float)}, np.isnan(past[:, -1]))
        for row, index in enumerate(episodes.index.tolist() if traced else ()):
            flights.traces.append(Trace(np.arange(8.0), {"x_m": past[row, -8:]}, episode=index))
        return flights


class Toy(BareToy):
    def interface(self, scenario):
        inputs = {"past_m": MEMORY, "bias": 1}
        return Interface(task="toy", inputs=inputs, output="push", output_width=1, loop_hz=100)


class Halving(Controller):
    def reset(self, observed):
        pass

    def step(self, observed, rows=None):
        return -observed["past_m"][:, -1:] / 2


class LoadedHalving(LoadedController):
    def start(self, episodes=None):
        return Halving(1)


class HalvingSpec(ControllerSpec):
    kind = "halving"
    halving: bool

    def load(self, interface):
        return LoadedHalving(interface, 1)


BARE_TOY, TOY = BareToy(), Toy()


def install(monkeypatch):
    """As an installed package's entry points would."""
    monkeypatch.setitem(TASKS.own, "toy", "tests.rigs.toy:TOY")
    monkeypatch.setitem(TASKS.own, "bare_toy", "tests.rigs.toy:BARE_TOY")
    monkeypatch.setitem(KINDS.own, "halving", "tests.rigs.toy:HalvingSpec")
    for registry in (TASKS, KINDS):
        monkeypatch.setitem(vars(registry), "_all", dict(registry.own))


def policy(path, **metadata):
    """It uses both inputs, both ends of the long one, and its state."""
    gains = np.zeros((MEMORY, 1))
    gains[0], gains[-1] = 0.01, -0.4
    nodes = [
        ("Gemm", "past_m", "gains", "state", "push"),
        ("Add", "state", "bias", "next_state"),
    ]
    inputs, outputs = {"past_m": MEMORY, "bias": 1, "state": 1}, {"push": 1, "next_state": 1}
    return write_graph(path, nodes, inputs, outputs, {"gains": gains}, **metadata)
