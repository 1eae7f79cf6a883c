"""The stability margins and step responses that a tune must hold.

They are judged on one set of episodes. To measure all of those for every candidate would be slow,
so the search flies only the worst few, and looks for the worst again from time to time.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Generic, TypedDict

import numpy as np

from harness.core.arrays import Floats, Ints
from harness.core.errors import InputError
from harness.core.flights import Flights
from harness.jobs.run import with_trained_policies
from harness.jobs.tune.options import Options
from harness.jobs.tune.tunable import Candidate, Tunable, with_only
from harness.judge.gates import GateResult, judge_gate
from harness.rigs.base import make_rig
from harness.scenario.common import Gate, Scenario
from harness.scenario.draw import Episodes, draw, lookup
from harness.scenario.load import changed, load_scenario
from harness.scenario.margins import MARGIN_NAMES, OVERALL, HasMargins, Margins
from harness.tasks import TASKS

TUNED = "tuned"
DEFAULT_MARGINS = {"gain_margin_db": 6.0, "phase_margin_deg": 35.0}
EPISODES, P95_EPISODES = 64, 128
_WATCHED = 2  # episodes for the margins, and as many for the steps; more with more gates
_AIM = 0.04  # the search aims this share inside a limit, as its measurements are estimates
_UNMEASURED = 1.0  # the excess of a candidate that has no value

Values = Mapping[str, Floats]  # by metric: [candidates, episodes]


class BeforeAndAfter(TypedDict):
    """A metric's worst episode with the starting tune and with the result; NaN if it has none."""

    metric: str
    before: float
    after: float


class Handling(Generic[Candidate]):
    def __init__(self, tunable: Tunable[Candidate], scenario: Scenario, options: Options) -> None:
        """`scenario` is the user's, with its gates and all of its controllers."""
        held = scenario if options.hold is None else load_scenario(options.hold)
        if held.task != scenario.task:
            raise InputError(f"--hold: {held.name} is not of the {scenario.task} task")
        self._tunable, self._task, self.scenario_name = tunable, TASKS[held.task], held.name
        self._catalogue = held.catalogue()
        self.gates, self._defaults = _gates(held, tunable.name, options)
        self._on_steps = any(gate.metric not in MARGIN_NAMES for gate in self.gates)

        # The baselines fly beside the tunable controller, which decides the rates.
        own = tunable.scenario
        names = {gate.relative_to for gate in self.gates if gate.relative_to}
        others = {f"baseline {name}": held.controllers[name] for name in names}
        flown = with_only(held, {**others, **own.controllers})
        flown = changed(flown, {key: lookup(own, key) for key in own.inferred_keys})
        flown = with_trained_policies(flown)
        self._rig = make_rig(flown)
        self._baseline_names = names

        count = P95_EPISODES if any(gate.stat == "p95" for gate in self.gates) else EPISODES
        nominal_ms = options.nominal_latency_ms
        overrides = {} if nominal_ms is None else {"latency_ms": np.full(count, nominal_ms)}
        self._episodes = draw(flown, np.arange(count), training=True, overrides=overrides)
        self._hovers: Episodes | None = None
        if isinstance(held, HasMargins):
            if options.hold is None:  # an aircraft also flies without its payload
                loaded = np.arange(count) % 2
                overrides["payload.mass_g"] = self._episodes.value("payload.mass_g") * loaded
            measuring = flown.model_copy(update={"margins": held.margins or Margins()})
            self._hovers = draw(measuring, np.arange(count), training=True, overrides=overrides)
        self._baselines: dict[str, Flights] = {}
        self._measured: list[tuple[Candidate, Flights]] = []
        self._watched: dict[bool, Ints] = {}  # by whether they are for the margins
        self._offsets = np.zeros((len(self.gates), 1))
        self._lowered = False

    def watch_worst_of(self, candidate: Candidate) -> None:
        """Find this candidate's worst episodes, and how far their estimates are from its gates."""
        whole = self._fly(candidate, quick=True)
        values = {name: each[None] for name, each in whole.metrics.items()}
        for of_margins in {gate.metric in MARGIN_NAMES for gate in self.gates}:
            gates = [gate for gate in self.gates if (gate.metric in MARGIN_NAMES) == of_margins]
            costs = (self._costs(gate, values, np.arange(len(self._episodes))) for gate in gates)
            in_turn = np.array([whole.worst_first(cost[0]) for cost in costs]).T.ravel()
            worst = list(dict.fromkeys(in_turn.tolist()))[: max(_WATCHED, len(gates))]
            self._watched[of_margins] = np.array(worst)
        bounds = [
            -result.ci95[0] if result.max is None else result.ci95[1]
            for result in (self._judge(gate, whole) for gate in self.gates)
        ]
        gaps = np.array(bounds)[:, None] - self._worst_watched([candidate])
        self._offsets = np.where(np.isfinite(gaps), gaps, 0)

    def excess(self, candidates: Sequence[Candidate]) -> tuple[Floats, Floats]:
        """How far each is estimated to be beyond the search's aims, and beyond the limits."""
        if not self.gates:
            return np.zeros(len(candidates)), np.zeros(len(candidates))
        gates = self._eased() if self._lowered else self.gates
        limits = np.array([[-(gate.min or 0) if gate.max is None else gate.max] for gate in gates])
        costs = self._worst_watched(candidates) + self._offsets
        shares = (costs - limits) / np.where(limits == 0, 1, np.abs(limits))

        def total(aim: float) -> Floats:
            beyond = np.log1p(np.maximum(shares + aim, 0))
            return np.asarray(np.where(np.isfinite(beyond), beyond, _UNMEASURED).sum(0))

        return total(_AIM), total(0)

    def give_up_defaults(self) -> None:
        """From now on aim for the starting tune's margins, where those are under the defaults."""
        self._lowered = True

    def judge(self, candidate: Candidate) -> list[GateResult]:
        """By true measurements. A default margin that it misses gives way to the start's."""
        flights = self._measure(candidate)
        return [
            result if result.verdict == "pass" else self._judge(eased, flights)
            for gate, eased in zip(self.gates, self._eased(), strict=True)
            for result in [self._judge(gate, flights)]
        ]

    def missed(self, candidate: Candidate) -> list[GateResult]:
        """The gates that it fails when none gives way."""
        results = (self._judge(gate, self._measure(candidate)) for gate in self.gates)
        return [result for result in results if result.verdict != "pass"]

    def caveat(self, candidate: Candidate) -> str:
        """For a candidate that passes, the default margins that it does not hold."""
        missed = [
            f"{gate.metric} is {gate.value:.3g}, under {gate.min:g}"
            for gate in self.missed(candidate)
        ]
        reason = "The search could not reach the usual margins, and held the starting tune's: "
        return f"{reason}{'; '.join(missed)}." if missed else ""

    def changes(self, candidate: Candidate) -> list[BeforeAndAfter]:
        before, after = self._measure(self._tunable.start), self._measure(candidate)
        names = [*(metric.name for metric in OVERALL), *(gate.metric for gate in self.gates)]

        def worst(flights: Flights, name: str) -> float:
            sign = self._catalogue[name].sign
            return float(sign * (sign * flights.metrics[name]).max())

        return [
            BeforeAndAfter(metric=name, before=worst(before, name), after=worst(after, name))
            for name in dict.fromkeys(names)
            if name in after.metrics
        ]

    def _eased(self) -> list[Gate]:
        start = self._measure(self._tunable.start).metrics
        return [
            gate.model_copy(update={"min": _rounded_down(least)})
            if gate in self._defaults and 0 < (least := start[gate.metric].min()) < gate.min
            else gate
            for gate in self.gates
        ]

    def _measure(self, candidate: Candidate) -> Flights:
        flights = next((flights for each, flights in self._measured if each == candidate), None)
        if flights is None:
            flights = self._fly(candidate, quick=False)
            self._measured.append((candidate, flights))
        return flights

    def _fly(self, candidate: Candidate, *, quick: bool) -> Flights:
        flights = Flights({}, np.zeros(len(self._episodes), bool))
        if self._on_steps:
            flights = self._tunable.fly(self._episodes, candidate)
        if self._hovers is not None:
            flights.metrics |= self._tunable.margins(self._hovers, [candidate], quick=quick)
        return flights

    def _baseline(self, name: str) -> Flights:
        if name not in self._baselines:
            flown_as = f"baseline {name}"
            flights = self._baselines[name] = self._rig.fly(self._episodes, flown_as, False)
            if any(gate.relative_to == name and gate.metric in MARGIN_NAMES for gate in self.gates):
                assert self._hovers is not None
                examined = self._rig.controllers[flown_as].examine(self._hovers)
                flights.metrics |= examined.metrics if examined else {}
        return self._baselines[name]

    def _judge(self, gate: Gate, flights: Flights) -> GateResult:
        everyone = {name: self._baseline(name) for name in self._baseline_names}
        return judge_gate(everyone | {gate.controller: flights}, gate, self._catalogue)

    def _costs(self, gate: Gate, values: Values, positions: Ints) -> Floats:
        """What a gate limits [candidates, episodes], negated if need be so that more is worse."""
        found = values[gate.metric]
        if gate.relative_to is not None:
            baseline = self._baseline(gate.relative_to).metrics[gate.metric][positions]
            found = found / gate.divisor(baseline).clip(1e-9)
        return -found if gate.max is None else found

    def _worst_watched(self, candidates: Sequence[Candidate]) -> Floats:
        """The greatest of `_costs` over the watched episodes: [gates, candidates]."""
        values: dict[str, Floats] = {}
        if self._hovers is not None:
            hovers = self._hovers.subset(self._watched[True])
            values |= self._tunable.margins(hovers, candidates, quick=True)
        if self._on_steps:
            fly = partial(self._tunable.fly_each, candidates=candidates)
            values |= self._task.estimate_steps(self._episodes.subset(self._watched[False]), fly)
        values = {name: each.reshape(len(candidates), -1) for name, each in values.items()}
        return np.array(
            [
                self._costs(gate, values, self._watched[gate.metric in MARGIN_NAMES]).max(1)
                for gate in self.gates
            ]
        ).reshape(len(self.gates), len(candidates))


def _gates(held: Scenario, name: str | None, options: Options) -> tuple[list[Gate], list[Gate]]:
    """All that are to be held, and those of them that nobody stated.

    A scenario that has none for the controller that is tuned says by its others what it needs.
    """
    metrics = MARGIN_NAMES | TASKS[held.task].step_metrics(held)
    gates = [gate for gate in held.gates if gate.metric in metrics]
    gates = [gate for gate in gates if gate.controller == name] or gates
    if options.hold is not None and not gates:
        raise InputError(f"--hold: {held.name} has no gate on a margin or on steps")
    tuned = TUNED + "'" * any(gate.relative_to == TUNED for gate in gates)
    gates = list(dict.fromkeys(gate.model_copy(update={"controller": tuned}) for gate in gates))
    defaults = []
    for metric, usual in DEFAULT_MARGINS.items():
        asked: float | None = getattr(options, metric)
        if not isinstance(held, HasMargins):
            if asked is not None:
                raise InputError(f"the {held.task} task measures no margins")
            continue
        gate = Gate(controller=tuned, metric=metric, stat="worst", min=asked or usual)
        if asked is not None:
            gates = [*(each for each in gates if each.metric != metric), gate]
        elif not any(each.metric == metric and each.min is not None for each in gates):
            defaults.append(gate)
    return gates + defaults, defaults


def _rounded_down(value: float) -> float:
    return float(np.floor(100 * value) / 100)
