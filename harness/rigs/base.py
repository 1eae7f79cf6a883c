"""The interface of a place to fly, and the table of them."""

import importlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from harness.core.errors import InputError
from harness.core.flights import Flights
from harness.core.metrics import TIMING_METRICS
from harness.scenario.common import Scenario
from harness.scenario.draw import Episodes
from harness.tasks import TASKS

# By rig and task: a module of this package, and its class.
RIGS = {
    ("builtin", "rate_tracking"): "rigs.builtin:BuiltinRig",
    ("builtin", "delivery"): "tasks.delivery.loop:DeliveryRig",
    ("builtin", "gymnasium"): "tasks.gymnasium.loop:GymnasiumRig",
    ("gymfc", "rate_tracking"): "rigs.gymfc.rig:GymfcRig",
    ("airsim", "rate_tracking"): "rigs.airsim.motors:AirsimRateRig",
    ("airsim", "delivery"): "rigs.airsim.velocity:AirsimDeliveryRig",
    ("companion", "rate_tracking"): "rigs.companion:CompanionRig",
    ("companion", "delivery"): "rigs.companion:CompanionDeliveryRig",
    ("autopilot", "rate_tracking"): "rigs.autopilot.motors:AutopilotRateRig",
    ("autopilot", "delivery"): "rigs.autopilot.velocity:AutopilotDeliveryRig",
}

_TIMING_HINT = (
    "; timing is measured for a policy on the companion rig, with `realtime: true` in its rig "
    "file, and means nothing in lockstep"
)

AnyRig = TypeVar("AnyRig", bound="Rig")


@dataclass(frozen=True)
class RigOptions:
    """From the command line and the rig file; `scenario.rig_file` describes the fields."""

    rig: str = "builtin"
    link: str | None = None
    baud: int | None = None
    props_off: bool = False
    realtime: bool = False
    runtime: str | None = None
    device: str | None = None
    key_file: Path | None = None
    detections: str = "simulator"
    folder: Path | None = None  # for a rig's logs; None until the run has claimed its folder
    shared_network: bool = False


class Rig(ABC):
    """Making one opens nothing, and raises `InputError` naming anything that it cannot do."""

    def __init__(self, scenario: Any, options: RigOptions) -> None:
        self.scenario, self.options = scenario, options

    def measures(self, controller: str) -> set[str]:
        """The metrics that this controller's gates may limit here: by default, the task's own."""
        return {metric.name for metric in TASKS[self.scenario.task].metrics}

    @abstractmethod
    def fly(self, episodes: Episodes, controller: str, traces: bool = True) -> Flights:
        """Fly one of the scenario's controllers. Raises `RigError` if the rig itself fails."""

    def close(self) -> None:  # noqa: B027  (a rig that opens nothing has nothing to close)
        """Stop whatever was started."""

    def __enter__(self: AnyRig) -> AnyRig:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def rig_class(rig: str, task: str) -> type[Rig]:
    if (rig, task) not in RIGS:
        able = ", ".join(name for name, its_task in RIGS if its_task == task)
        raise InputError(f"the {rig} rig cannot fly the {task} task; these can: {able}")
    module, name = RIGS[rig, task].split(":")
    found: type[Rig] = getattr(importlib.import_module(f"harness.{module}"), name)
    return found


def make_rig(scenario: Scenario, options: RigOptions | None = None) -> Rig:
    options = options or RigOptions()
    rig = rig_class(options.rig, scenario.task)(scenario, options)
    for gate in scenario.gates:
        for name in filter(None, (gate.controller, gate.relative_to)):
            if gate.metric not in rig.measures(name):
                hint = _TIMING_HINT if gate.metric in {m.name for m in TIMING_METRICS} else ""
                raise InputError(
                    f"the {options.rig} rig does not measure {gate.metric} for {name}, so it "
                    f"cannot judge that gate{hint}"
                )
    return rig
