"""`fuzz`: from a scenario to failing scenarios and a record."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypedDict

from harness.core.arrays import Floats
from harness.core.errors import InputError, suggest
from harness.core.files import file_name, write_whole
from harness.core.flights import Flights
from harness.jobs.cluster.bundle import fingerprint
from harness.jobs.cluster.journal import Journal, Piece, open_journal
from harness.jobs.cluster.pool import Pool, open_pool
from harness.jobs.fuzz.checks import DIVERGES, Check, Flown, checks_for, gate_check
from harness.jobs.fuzz.search import Finding, Target, search, shrink_all
from harness.jobs.fuzz.space import Points, Space
from harness.jobs.publish import publish
from harness.jobs.run import prepare, provenance
from harness.judge.gates import GateResult, Verdict, judge_gate
from harness.judge.intervals import percentage_interval
from harness.judge.record import Record, build_record
from harness.report.units import exact
from harness.report.wording import gate_name
from harness.rigs.base import make_rig
from harness.scenario.common import Gate, Scenario
from harness.scenario.draw import draw
from harness.scenario.load import changed, to_data, to_yaml
from harness.tasks import TASKS

DEFAULT_BUDGET = 10_000
MIN_BUDGET, MAX_BUDGET = 100, 10_000_000


class Crossing(TypedDict):
    """A limit that a flight is beyond."""

    cause: str
    metric: str
    value: float
    limit: float | None
    relative_to: str | None  # the controller to whose value `value` and `limit` are ratios


class Failure(Crossing):
    """A shrunk flight that fails, as the record holds it."""

    file: str
    controller: str
    lost_because: str
    also: list[Crossing]  # further limits, whose search ended at this same flight
    episode: int
    sticks: str
    parameters: dict[str, dict[str, float]]  # `value` and `nominal` of those that it needs
    failing_flights: int
    repeats_alone: bool


class FailureRate(TypedDict):
    """Of one controller, over episodes drawn as `run` draws them."""

    flights: int
    failures: int
    failure_pct: float
    at_most_pct: float
    checks: dict[str, str]  # each cause that it was held to, and its limit if that does not say


def fuzz(
    scenario: Scenario,
    *,
    budget: int = DEFAULT_BUDGET,
    controllers: Sequence[str] | str = (),
    sticks: bool = True,
    out: Path | str | None = None,
    cluster: str | None = None,
    workers: int | None = None,
    resume: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> tuple[Record, Path]:
    """Search with `budget` flights; shrinking what is found takes further ones.

    `progress` is told how many of the budget's flights are finished, and of how many.
    """
    if not MIN_BUDGET <= budget <= MAX_BUDGET:
        raise InputError(f"--budget must be from {MIN_BUDGET} to {MAX_BUDGET:,} flights")
    controllers = [controllers] if isinstance(controllers, str) else list(controllers)
    for name in controllers:
        if name not in scenario.controllers:
            raise InputError(f"no controller '{name}'; {suggest(name, scenario.controllers)}")
    scenario = prepare(scenario)
    targets = _targets(scenario, list(dict.fromkeys(controllers or scenario.controllers)), sticks)
    with open_pool(cluster, workers) as pool:
        job = fingerprint("fuzz", scenario, budget, controllers, sticks)
        journal = open_journal(out, f"{scenario.name}-fuzz", job, resume)
        if finished := journal.finished():
            return finished, journal.folder
        fly = _BatchRunner(pool, journal)

        def counted(batches: Sequence[tuple[Target, Points]]) -> list[Flown]:
            flown = fly(batches)
            if progress is not None:
                progress(fly.flights, budget)
            return flown

        searched = search(targets, counted, budget, scenario.seed)
        if progress is not None and searched < budget:  # nothing was left to look for
            progress(searched, searched)
        findings = shrink_all(targets, fly)

    failures, flights = [], {}
    for number, alike in enumerate(_by_flight(map(_confirmed, findings)), 1):
        first = alike[0].finding
        name = file_name(f"{number}-{first.target.controller[:24]}-{first.check.cause}")
        failure, flights[name] = _write_failure(alike, journal.folder, name)
        failures.append(failure)
    rates = {
        target.controller: _failure_rate(target)
        for target in targets
        if target.unguided and target.as_written
    }
    causes = {target.controller: target.judged for target in targets if target.as_written}
    unjudged = [
        g
        for g in scenario.gates
        if gate_check(scenario, g).cause not in causes.get(g.controller, ())
    ]
    verdict, headline = _conclude(scenario, len(failures), searched, rates, unjudged)
    record = build_record(
        scenario.name,
        "fuzz",
        flights,
        [],
        scenario=to_data(scenario),
        provenance=provenance(scenario),
        details={
            "flights": searched,
            "shrinking_flights": fly.flights - searched,
            "checks": sorted({check.cause for target in targets for check in target.checks}),
            "sticks": sticks,
            "larger_budget": min(10 * budget, MAX_BUDGET) if budget < MAX_BUDGET else None,
            "gates_left_out": [gate_name(gate) for gate in unjudged],
            "unguided": rates,
            "failures": failures,
            "warnings": fly.warnings,
        },
        verdict=verdict,
        headline=headline,
    )
    publish(record, journal.folder)
    return record, journal.folder


def _targets(scenario: Scenario, names: list[str], sticks: bool) -> list[Target]:
    space = Space(scenario)
    targets = [Target(space, name, checks_for(scenario, name), True) for name in names]
    if sticks and (inputs := TASKS[scenario.task].input_search(scenario)):
        space = Space(changed(scenario, {**inputs.changes, "gates": []}), inputs.nominal)
        # A window, like a step, belongs to the scenario's own commands.
        gates = [g for g in scenario.gates if g.after is None and g.metric not in inputs.unmeasured]
        gated = space.scenario.model_copy(update={"gates": gates})
        targets += [Target(space, n, checks_for(gated, n, inputs.invariants), False) for n in names]
    return targets


class _BatchRunner:
    """Flies batches on the pool. The search is repeatable, so resuming is replaying the journal."""

    def __init__(self, pool: Pool, journal: Journal) -> None:
        self._pool, self._journal = pool, journal
        self._batches = self.flights = 0
        self.warnings: dict[str, list[str]] = {}  # by controller

    def __call__(self, batches: Sequence[tuple[Target, Points]]) -> list[Flown]:
        pieces = {
            str(number): Piece(t.space.scenario, t.controllers, at.index, t.space.overrides(at))
            for number, (t, at) in enumerate(batches, self._batches)
        }
        self._batches += len(batches)
        self.flights += sum(len(points) for _, points in batches)
        flown = {name: self._journal.load(name) for name in self._journal.fly(self._pool, pieces)}
        for (target, _), name in zip(batches, pieces, strict=True):
            facts = flown[name][target.controller].facts
            self.warnings[target.controller] = facts.get("warnings", [])
        return [flown[name] for name in pieces]


@dataclass(frozen=True)
class _Confirmed:
    """A finding, flown the way `run` flies it."""

    finding: Finding
    values: Floats
    flights: Flights
    result: GateResult


def _confirmed(finding: Finding) -> _Confirmed:
    """Alone, a network rounds differently than in a batch, so the simplest point may not fail."""
    check = finding.check
    for values in reversed(finding.trail):
        scenario = _alone([finding], values, {})
        with make_rig(scenario) as rig:
            flown = {each: rig.fly(draw(scenario), each) for each in check.controllers}
        result = judge_gate(flown, check.gate, scenario.catalogue())
        if result.verdict == "fail":
            break
    return _Confirmed(finding, values, flown[finding.target.controller], result)


def _alone(findings: Sequence[Finding], values: Floats, labels: Mapping[str, str]) -> Scenario:
    """The one episode that these findings share, with the gates that it fails."""
    space, checks = findings[0].target.space, [each.check for each in findings]
    names = (name for check in checks for name in check.controllers)
    changes = {
        **labels,
        "controllers": {name: space.scenario.controllers[name] for name in names},
        "gates": [check.gate for check in checks if check.cause != DIVERGES],
    }
    return space.one_episode(values, findings[0].index, changes)


def _by_flight(confirmed: Iterable[_Confirmed]) -> list[list[_Confirmed]]:
    """One flight may cross several limits, and is still one failure.

    Where one episode fails in one way at several points, the one that changes least stands for all,
    of those that fail alone if any does. Lost aircraft come first.
    """
    ways: dict[object, list[_Confirmed]] = {}
    for each in sorted(confirmed, key=lambda point: point.finding.check.cause != DIVERGES):
        found = each.finding
        way = id(found.target), found.index, found.check.cause, each.flights.cause(0)
        ways.setdefault(way, []).append(each)
    flights: dict[object, list[_Confirmed]] = {}
    for points in ways.values():
        each = min(points, key=lambda point: (point.result.verdict != "fail", len(_away(point))))
        flight = id(each.finding.target), each.finding.index, each.values.tobytes()
        flights.setdefault(flight, []).append(each)
    return list(flights.values())


def _away(point: _Confirmed) -> dict[str, dict[str, float]]:
    space = point.finding.target.space
    return {
        path: {"value": value, "nominal": nominal}
        for path, value, nominal in zip(space.paths, point.values, space.nominal, strict=True)
        if value != nominal
    }


def _write_failure(alike: list[_Confirmed], folder: Path, name: str) -> tuple[Failure, Flights]:
    first, findings = alike[0], [each.finding for each in alike]
    target, away = first.finding.target, _away(first)
    needs = ", ".join(f"{p} = {v['value']:g} (nominal {v['nominal']:g})" for p, v in away.items())
    causes = "; ".join(each.check.cause for each in findings)
    about = f"{target.controller}: {causes}. Needs {needs or 'only this episode'}."
    file = Path("failures", f"{name}.yaml")
    (folder / file.parent).mkdir(exist_ok=True)
    scenario = _alone(findings, first.values, {"name": name, "description": about})
    write_whole(folder / file, to_yaml(scenario))
    failure: Failure = {
        "file": file.as_posix(),
        "controller": target.controller,
        **_crossing(first),
        "lost_because": first.flights.cause(0),
        "also": [_crossing(each) for each in alike[1:]],
        "episode": first.finding.index,
        "sticks": "the scenario's" if target.as_written else "searched",
        "parameters": away,
        "failing_flights": target.failures[first.finding.check.cause],
        "repeats_alone": all(each.result.verdict == "fail" for each in alike),
    }
    return failure, replace(first.flights, facts={})


def _crossing(point: _Confirmed) -> Crossing:
    check = point.finding.check
    return Crossing(
        cause=check.cause,
        metric=check.gate.measured,
        value=point.result.value,
        limit=check.gate.min if check.gate.max is None else check.gate.max,
        relative_to=check.gate.relative_to,
    )


def _failure_rate(target: Target) -> FailureRate:
    rate = percentage_interval(target.unguided_failures, target.unguided)
    return FailureRate(
        flights=target.unguided,
        failures=target.unguided_failures,
        failure_pct=rate.value,
        at_most_pct=rate.high,
        checks={check.cause: _unsaid_limit(check) for check in target.checks},
    )


def _unsaid_limit(check: Check) -> str:
    gate = check.gate
    is_said = check.cause.startswith(gate.measured)
    return "" if is_said or not gate.max else f"over {exact(gate.max, gate.metric)}"


def _conclude(
    scenario: Scenario,
    failures: int,
    flights: int,
    rates: Mapping[str, FailureRate],
    unjudged: list[Gate],
) -> tuple[Verdict, str]:
    """A pass is for the whole scenario: every controller searched, and every gate judged."""
    if failures:
        return "fail", f"Found {failures} way{'s' * (failures > 1)} to fail in {flights:,} flights."
    if never := [gate_name(gate) for gate in unjudged if gate.controller in rates]:
        return "fail", f"None of {flights:,} flights gave a value for: {'; '.join(never)}."
    loosest = max(rates.values(), key=lambda rate: rate["at_most_pct"])
    bound = (
        f"No failure in {flights:,} flights. From {loosest['flights']:,} unguided ones for each "
        f"controller, the failure rate is at most {loosest['at_most_pct']:.2g} % "
        "(upper end of the 95 % interval)."
    )
    if left_out := [name for name in scenario.controllers if name not in rates]:
        skipped = "; ".join([*left_out, *map(gate_name, unjudged)])
        return "ungated", f"{bound} That is no pass for the scenario. Not searched: {skipped}."
    return "pass", bound
