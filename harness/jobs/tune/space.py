"""Which settings a search may move, and how far. Names and values are the tune's own version's."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from harness.core.arrays import Floats
from harness.core.betaflight import Tune
from harness.core.betaflight.settings import AXES, Choice, Number, Spec
from harness.core.betaflight.unmodelled import approximated

SAFE_STEP_PCT = 30

_GAINS = [f"{term}_{axis}" for term in ("p", "i", "d", "d_min", "d_max", "f") for axis in AXES]
_DYNAMIC = ("gyro_lpf1", "dterm_lpf1")
_LOWPASSES = (*_DYNAMIC, "gyro_lpf2", "dterm_lpf2")
_CUTOFFS = (
    *(f"{name}_dyn_{end}_hz" for name in _DYNAMIC for end in ("min", "max")),
    *("gyro_lpf2_static_hz", "dterm_lpf2_static_hz", "yaw_lowpass_hz"),
)
_SMOOTHING = ("rc_smoothing_setpoint_cutoff", "rc_smoothing_feedforward_cutoff")
_FEEDFORWARD_SHAPE = (
    *("feedforward_boost", "feedforward_smooth_factor", "feedforward_jitter_factor"),
    *("feedforward_max_rate_limit", "feedforward_averaging"),
    *("feedforward_yaw_hold_gain", "feedforward_yaw_hold_time"),
)
_ALSO_IN_FULL = (
    *(f"{name}_type" for name in _LOWPASSES),
    *("dterm_lpf1_dyn_expo", "d_max_gain", "d_max_advance", "thrust_linear", "throttle_boost"),
    *("iterm_relax", "iterm_relax_cutoff", "iterm_windup", "iterm_limit", "anti_gravity_gain"),
    *("pidsum_limit", "pidsum_limit_yaw", "tpa_mode", "tpa_rate", "tpa_breakpoint"),
)
_LOWEST_HZ = 15
_AUTO_CUTOFF_HZ = 93  # what a smoothing cutoff of 0 stands for on the usual link


@dataclass(frozen=True)
class Knob:
    """One setting, as a position from 0 to 1 along its allowed values."""

    name: str
    values: tuple[int | str, ...]
    positions: Floats  # of each value

    @classmethod
    def even(cls, name: str, values: Sequence[int | str]) -> "Knob":
        return cls(name, tuple(values), (np.arange(len(values)) + 0.5) / len(values))

    @classmethod
    def relative(cls, name: str, low: int, high: int) -> "Knob":
        """Equal steps are about equal ratios, except near zero."""
        values = np.arange(low, high + 1)
        scale = np.log(values + high / 10 if low == 0 else values)
        return cls(name, tuple(values.tolist()), (scale - scale[0]) / (scale[-1] - scale[0]))

    def at(self, position: float) -> int | str:
        return self.values[int(np.argmin(np.abs(self.positions - position)))]

    def position_of(self, value: int | str) -> float:
        if value in self.values:
            return float(self.positions[self.values.index(value)])
        return float(self.positions[np.argmin(np.abs(np.array(self.values) - value))])


class TuneSpace:
    """The tunes that a search can reach from `start`."""

    def __init__(self, start: Tune, *, full: bool) -> None:
        self.start, self.full = start, full
        knobs = _full_knobs(start) if full else _safe_knobs(start)
        self.knobs = [knob for knob in knobs if len(knob.values) > 1]

    def first_point(self) -> Floats:
        values, own = dict(self.start.values), self.start.version.own_name
        for name in _DYNAMIC if self.full else ():  # a static filter is a dynamic one that is flat
            if not values[own(f"{name}_dyn_min_hz")]:
                static_hz = values[own(f"{name}_static_hz")]
                values[own(f"{name}_dyn_min_hz")] = values[own(f"{name}_dyn_max_hz")] = static_hz
        for name in map(own, _SMOOTHING if self.full else ()):
            values[name] = values.get(name) or _AUTO_CUTOFF_HZ
        return np.array([knob.position_of(values[knob.name]) for knob in self.knobs])

    def tune_at(self, point: Floats) -> Tune:
        changes = {knob.name: knob.at(x) for knob, x in zip(self.knobs, point, strict=True)}
        values, own = self.start.values | changes, self.start.version.own_name
        for name in _DYNAMIC:
            static, low, high = (own(f"{name}_{p}_hz") for p in ("static", "dyn_min", "dyn_max"))
            if self.full:
                changes[static] = values[low]  # so that 0 turns the filter off
                changes[high] = max(values[low], values[high] or 1000)
            elif 0 < self.start.values[low] <= self.start.values[high]:
                changes[low] = min(values[low], values[high])
        return self.start.changed(changes)


def _present(tune: Tune, names: Iterable[str]) -> Iterator[tuple[str, Spec]]:
    """The own names and specifications of those that this version has, and the model is true to."""
    for name in names:
        own = tune.version.own_name(name)
        if own in tune.version.specs and not approximated(tune.version, name):
            yield own, tune.version.specs[own]


def _numbers(tune: Tune, names: Iterable[str]) -> Iterator[tuple[str, Number]]:
    return ((name, spec) for name, spec in _present(tune, names) if isinstance(spec, Number))


def _safe_knobs(tune: Tune) -> Iterator[Knob]:
    """Gains either way, and filters only toward more filtering. What is 0 stays 0."""

    def within(names: Iterable[str], down: bool, up: bool) -> Iterator[Knob]:
        for name, spec in _numbers(tune, names):
            value = tune.values[name]
            step = math.floor(value * SAFE_STEP_PCT / 100)
            low, high = max(value - step * down, spec.low), min(value + step * up, spec.high)
            allowed = range(low, high + 1)
            # A filter moves in a few steps or not at all: one hertz is not worth a line to paste.
            stride = 1 if down and up else max(1, step // 5)
            yield Knob.even(name, [each for each in allowed if (each - value) % stride == 0])

    settings = tune.settings
    unused = {
        f"d_{end}_{axis}" for end in ("min", "max") for axis in AXES if not settings[f"d_{axis}"]
    }
    cutoffs = [*_CUTOFFS, *_SMOOTHING]
    for name in _DYNAMIC:
        if not settings[f"{name}_dyn_min_hz"]:
            cutoffs[cutoffs.index(f"{name}_dyn_max_hz")] = f"{name}_static_hz"
    shaped = any(settings.axes("f_{}"))
    yield from within([name for name in _GAINS if name not in unused], down=True, up=True)
    yield from within(["feedforward_boost"] * shaped, down=True, up=True)
    yield from within(cutoffs, down=True, up=False)
    yield from within(["feedforward_smooth_factor"] * shaped, down=False, up=True)
    yield from within(["rc_smoothing_auto_factor"], down=False, up=True)


def _full_knobs(tune: Tune) -> Iterator[Knob]:
    for name, spec in _numbers(tune, _GAINS):
        yield Knob.relative(name, 0, spec.high)
    for name, spec in _numbers(tune, _CUTOFFS):
        # Past the highest cutoff, the filter is off.
        knob = Knob.relative(name, 2 * _LOWEST_HZ, min(spec.high, 1000))
        yield Knob(name, (*knob.values, 0), np.append(0.9 * knob.positions, 1))
    for name, spec in _numbers(tune, _SMOOTHING):
        yield Knob.relative(name, _LOWEST_HZ, spec.high)
    for name, kind in _present(tune, (*_FEEDFORWARD_SHAPE, *_ALSO_IN_FULL)):
        if isinstance(kind, Choice):
            # 4.2 has no PT2 or PT3, and only builds for wings have a third `tpa_mode`.
            old = tune.version.release == (4, 2) and name.endswith("_type")
            yield Knob.even(name, kind.options[:2] if old or name == "tpa_mode" else kind.options)
        elif isinstance(kind, Number):
            yield Knob.even(name, range(kind.low, kind.high + 1))
