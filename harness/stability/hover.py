"""The operating points at which an episode's margins are measured."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from harness.core.arrays import Floats, Ints
from harness.scenario.aircraft import AircraftScenario
from harness.scenario.draw import Episodes, lookup
from harness.scenario.faults import Faults, Timed
from harness.scenario.fields import Section
from harness.sim.aircraft import hover_throttle

# These disturb the aircraft without changing it, and would drown the small signals that measure it.
_DISTURBANCES = (
    "noise",
    "airframe.turbulence",
    "airframe.frame_noise",
    *(f"faults.{name}" for name, each in Faults() if isinstance(each, Timed) and each.disturbance),
)
_SENSOR_NOISES = ("sensors.rotor_rpm.noise_pct", "sensors.accel_mps2.noise_mps2")
_NEVER_S = 1e5

AnySection = TypeVar("AnySection", bound=Section)


@dataclass(frozen=True)
class OperatingPoints:
    """Aircraft that hover in still air, each at its own throttle."""

    episodes: Episodes
    throttle: Floats

    def __len__(self) -> int:
        return len(self.throttle)

    def subset(self, positions: Ints) -> "OperatingPoints":
        return OperatingPoints(self.episodes.subset(positions), self.throttle[positions])


def distinct_aircraft(episodes: Episodes) -> tuple[Episodes, Ints]:
    """One calm hover for each aircraft that the episodes have, and which is each episode's."""
    calm = _in_still_air(episodes)
    drawn = np.stack([np.zeros(len(calm)), *calm.drawn.values()], 1)
    _, first, which = np.unique(drawn, axis=0, return_index=True, return_inverse=True)
    return calm.subset(first), which.ravel()


def operating_points(calm: Episodes, thrust_pct: list[float]) -> OperatingPoints:
    """Equally many for each episode, in order: each state that its events leave, at each thrust.

    A motor that weakens, or a payload that drops, makes another aircraft of it.
    """
    events = {path: calm.value(path) for path in calm.scenario.fault_event_paths()}
    moments = [np.zeros(len(calm)), *(at_s for at_s in events.values() if at_s.any())]
    end_paths = {path: path.replace(".start_s", ".end_s") for path in events if "start_s" in path}
    ends = {path: calm.value(end_path, _NEVER_S) for path, end_path in end_paths.items()}
    moments += [at_s for at_s in ends.values() if (at_s < _NEVER_S).all()]
    each = len(moments) * len(thrust_pct)
    moment_s = np.stack(moments, 1).repeat(len(thrust_pct))
    points = calm.subset(np.arange(len(calm)).repeat(each))
    happened = {
        path: np.where(at_s.repeat(each) <= moment_s, 0.0, _NEVER_S)
        for path, at_s in events.items()
    }
    for path, at_s in ends.items():
        happened[path][at_s.repeat(each) <= moment_s] = _NEVER_S
        happened[end_paths[path]] = np.full(len(points), _NEVER_S)
    points = replace(points, drawn=points.drawn | happened)
    load = np.resize(thrust_pct, len(points)) / 100
    return OperatingPoints(points, hover_throttle(points, load))


def _in_still_air(episodes: Episodes) -> Episodes:
    scenario: AircraftScenario = episodes.scenario
    changes = {path: type(lookup(scenario, path))() for path in _DISTURBANCES} | scenario.hovering()
    for path, value in changes.items():
        scenario = _replaced(scenario, value, *path.split("."))
    gone = tuple(f"{path}." for path in changes)
    drawn = {path: each for path, each in episodes.drawn.items() if not f"{path}.".startswith(gone)}
    drawn |= {path: np.zeros(len(episodes)) for path in _SENSOR_NOISES}
    return replace(episodes, scenario=scenario, drawn=drawn)


def _replaced(section: AnySection, value: object, key: str, *deeper: str) -> AnySection:
    """An unchecked copy with this value at a path."""
    inner = _replaced(getattr(section, key), value, *deeper) if deeper else value
    return section.model_copy(update={key: inner})
