"""A user's own controller's side of a search: its `params`, within the `bounds` that it gives."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
import yaml

from harness.controllers.betaflight.kind import DEFAULTS, BetaflightSpec
from harness.core.arrays import Floats
from harness.core.errors import InputError
from harness.core.flights import Flights, join
from harness.core.shipped import Located
from harness.jobs.tune.options import Options
from harness.jobs.tune.tunable import Tunable, with_only
from harness.rigs.base import make_rig
from harness.scenario.common import Scenario
from harness.scenario.draw import Episodes, lookup
from harness.scenario.fields import bounds
from harness.scenario.load import changed, to_data
from harness.tasks import TASKS

Values = tuple[float, ...] | None  # of the searched numbers; None stands for Betaflight's defaults


def controller_with_bounds(scenario: Scenario, options: Options) -> str | None:
    """The one whose own numbers are to be searched, or None if a Betaflight tune is."""
    names = [name for name, spec in scenario.controllers.items() if spec.tunable()]
    if options.controller is None:
        if len(names) > 1 and options.start is None:
            raise InputError(f"say which to tune: --controller {' or '.join(names)}")
        return names[0] if names and options.start is None else None
    if options.controller in names:
        return options.controller
    if hasattr(scenario.controllers.get(options.controller), "bounds"):
        raise InputError(
            f"controllers.{options.controller}: say which of its `params` to search, as in "
            "`bounds: {gain: [10, 80]}`"
        )
    return None


class ParamsTunable(Tunable[Values]):
    step = 0.2
    same_law = False
    name: str

    def __init__(self, scenario: Scenario, name: str, options: Options) -> None:
        if options.start is not None or options.full:
            raise InputError("--from and --full are for Betaflight; `bounds` limit this search")
        if TASKS[scenario.task].tuning is None:
            raise InputError(f"the {scenario.task} task has no rules to tune by; use `sweep`")
        spec, self.name, self._baseline = (
            scenario.controllers[name],
            name,
            DEFAULTS + "_" * (name == DEFAULTS),
        )
        controllers: dict[str, object] = {name: spec}
        if BetaflightSpec.kind in scenario.extra_kinds:
            controllers[self._baseline] = {BetaflightSpec.kind: Located(DEFAULTS)}
        self.scenario = with_only(scenario, controllers)
        self._rig = make_rig(self.scenario)
        self._keys = list(spec.tunable())
        self._paths = [f"controllers.{name}.{key}" for key in self._keys]
        self._low, self._high = np.array(list(spec.tunable().values())).T
        start = np.array([np.mean(bounds(lookup(scenario, path))) for path in self._paths])
        for path, value, low, high in zip(self._paths, start, self._low, self._high, strict=True):
            if not low <= value <= high:
                raise InputError(f"{path}: {value:g} is outside its bounds, {low:g} to {high:g}")
        self._first = (start - self._low) / (self._high - self._low)
        self.start = tuple(start.tolist())
        self.defaults = None if self._baseline in controllers else self.start
        self.details = {"controller": name}

    def first_point(self) -> Floats:
        return np.resize(self._first, max(2, len(self._first)))  # CMA-ES needs two dimensions

    def at(self, point: Floats) -> Values:
        values = self._low + point[: len(self._low)] * (self._high - self._low)
        short = np.clip([float(f"{value:.4g}") for value in values], self._low, self._high)
        return tuple(short.tolist())

    def changes(self, candidate: Values) -> dict[str, tuple[object, object]]:
        assert self.start is not None and candidate is not None
        rows = zip(self._keys, self.start, candidate, strict=True)
        return {key: (before, after) for key, before, after in rows if before != after}

    def is_default(self, candidate: Values) -> bool:
        return candidate == self.defaults

    def fly(self, episodes: Episodes, candidate: Values, *, traces: bool = False) -> Flights:
        return self._fly(episodes, [candidate], traces)

    def fly_each(self, episodes: Episodes, candidates: Sequence[Values]) -> Flights:
        groups = groupby(candidates, lambda candidate: candidate is None)
        return join([self._fly(episodes, list(group), False) for _, group in groups])

    def margins(
        self, episodes: Episodes, candidates: Sequence[Values], *, quick: bool
    ) -> dict[str, Floats]:
        examined = self._rig.controllers[self.name].examine(
            _with(episodes, candidates, self._paths), quick=quick
        )
        assert examined is not None
        return examined.metrics

    def _fly(self, episodes: Episodes, candidates: Sequence[Values], traces: bool) -> Flights:
        if candidates[0] is None:
            return self._rig.fly(_with(episodes, candidates, []), self._baseline, traces)
        return self._rig.fly(_with(episodes, candidates, self._paths), self.name, traces)

    def facts(self, candidate: Values, *, is_result: bool) -> dict[str, object]:
        if candidate is None:
            return dict(self._rig.controllers[self._baseline].facts)
        values = dict(zip(self._keys, candidate, strict=True))
        return {**self._rig.controllers[self.name].facts, **values}

    def files(self, result: Values, caveat: str) -> dict[str, str]:
        assert result is not None
        tuned = changed(self.scenario, dict(zip(self._paths, result, strict=True)))
        entry = {"params": to_data(tuned)["controllers"][self.name]["params"]}
        text = yaml.safe_dump({"controllers": {self.name: entry}}, sort_keys=False)
        return {"params.yaml": f"# {caveat}\n" * bool(caveat) + text}


def _with(episodes: Episodes, candidates: Sequence[Values], paths: Sequence[str]) -> Episodes:
    """The episodes once for each candidate, whose numbers are passed as a range's would be."""
    repeated = episodes.subset(np.tile(np.arange(len(episodes)), len(candidates)))
    if not paths:
        return repeated
    columns = np.repeat(np.array(candidates), len(episodes), axis=0).T
    return replace(repeated, drawn=repeated.drawn | dict(zip(paths, columns, strict=True)))
