"""The interface of a place to fly."""

from abc import ABC, abstractmethod
from pathlib import Path
from pkgutil import resolve_name
from typing import TypeVar

from harness.controllers.base import load_controller
from harness.controllers.train import TrainSpec
from harness.core.errors import InputError
from harness.core.flights import Flights
from harness.core.metrics import TIMING_METRICS
from harness.rigs import RIGS
from harness.rigs.batches import Traces
from harness.rigs.config import BuiltinConfig, RigConfig
from harness.rigs.trace_metrics import users_functions
from harness.scenario.common import Scenario
from harness.scenario.draw import Episodes
from harness.tasks import TASKS

_TIMING_HINT = (
    "; timing is measured for a policy on the companion rig, with `realtime: true` in its rig "
    "file, and means nothing in lockstep"
)

AnyRig = TypeVar("AnyRig", bound="Rig")


class Rig(ABC):
    """Making one opens nothing, and raises `InputError` naming anything that it cannot do.

    `folder` is for its logs.
    """

    def __init__(self, scenario: Scenario, config: RigConfig, folder: Path | None) -> None:
        self.scenario, self.config, self.folder = scenario, config, folder
        self.task = TASKS[scenario.task]
        self.controllers = {
            name: load_controller(scenario, name)
            for name, spec in scenario.controllers.items()
            if not isinstance(spec, TrainSpec) and not self.supplies(name)
        }
        self.check()

    def check(self) -> None:  # noqa: B027  (a rig need not refuse anything)
        """Refuse what this rig cannot do, and work out how it will fly the rest."""

    def supplies(self, controller: str) -> bool:
        """Whether this controller is part of the rig, as an autopilot's own firmware is."""
        return False

    def measures(self, controller: str) -> set[str]:
        """The metrics that this controller's gates may limit here: by default, the task's own."""
        metrics = (*self.task.metrics, *self.scenario.own_metrics())
        return {metric.name for metric in metrics if metric.any_rig}

    def flies_side_by_side(self, episodes: Episodes) -> bool:
        """Whether its controllers should fly these episodes at the same time, in threads."""
        return False

    @abstractmethod
    def fly(self, episodes: Episodes, controller: str, traces: Traces = True) -> Flights:
        """Fly one of the scenario's controllers. Raises `RigError` if the rig itself fails."""

    def refuse(self, keys: list[str], reason: str) -> None:
        if keys:
            raise InputError(f"the {self.config.rig} rig cannot apply {', '.join(keys)}: {reason}")

    def close(self) -> None:  # noqa: B027  (a rig that opens nothing has nothing to close)
        """Stop whatever was started."""

    def __enter__(self: AnyRig) -> AnyRig:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def rig_class(config: RigConfig, task: str) -> type[Rig]:
    plant = TASKS[task].plant
    if (name := config.class_for(plant)) is None:
        able = ", ".join(other for other in RIGS if RIGS[other].class_for(plant))
        raise InputError(f"the {config.rig} rig cannot fly the {task} task; these can: {able}")
    found: type[Rig] = resolve_name(name)
    return found


def make_rig(
    scenario: Scenario, config: RigConfig | None = None, folder: Path | None = None
) -> Rig:
    """The rig, by default the built-in one, once it is known that it can judge every gate."""
    config = config or BuiltinConfig()
    rig = rig_class(config, scenario.task)(scenario, config, folder)
    rig.task.check(scenario)
    users_functions(scenario)
    for gate in scenario.gates:
        for name in filter(None, (gate.controller, gate.relative_to)):
            if gate.measured not in rig.measures(name):
                hint = _TIMING_HINT if gate.metric in {m.name for m in TIMING_METRICS} else ""
                raise InputError(
                    f"the {config.rig} rig does not measure {gate.metric} for {name}, so it "
                    f"cannot judge that gate{hint}"
                )
    return rig
