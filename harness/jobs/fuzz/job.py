"""`fuzz`: from a scenario to failing scenarios and a record."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.core.arrays import Floats, Ints
from harness.core.errors import InputError, suggest
from harness.core.files import file_name, write_whole
from harness.core.flights import Flights
from harness.jobs.cluster.bundle import fingerprint
from harness.jobs.cluster.journal import Journal, open_journal
from harness.jobs.cluster.pool import Pool, open_pool
from harness.jobs.fuzz.checks import DIVERGES, Flown, checks_for, gate_check
from harness.jobs.fuzz.search import Arena, Finding, search, shrink_all
from harness.jobs.fuzz.space import Points, Space, stick_space
from harness.jobs.publish import publish
from harness.jobs.run import RigChoice, prepare, provenance
from harness.judge.gates import Verdict, judge_gate
from harness.judge.intervals import percentage_interval
from harness.judge.record import Record, build_record
from harness.judge.store import read_record
from harness.report.wording import gate_name
from harness.rigs.base import make_rig
from harness.scenario.common import Gate, Scenario
from harness.scenario.draw import draw
from harness.scenario.load import to_data, to_yaml
from harness.tasks.rate.metrics import STEP_METRICS
from harness.tasks.rate.scenario import RateScenario

DEFAULT_BUDGET = 10_000
MIN_BUDGET, MAX_BUDGET = 100, 10_000_000


def fuzz(
    scenario: Scenario,
    *,
    budget: int = DEFAULT_BUDGET,
    controllers: Sequence[str] | str = (),
    sticks: bool = True,
    out: Path | None = None,
    cluster: str | None = None,
    workers: int | None = None,
    resume: bool = False,
) -> tuple[Record, Path]:
    """Search with `budget` flights; shrinking what is found takes further ones."""
    if not MIN_BUDGET <= budget <= MAX_BUDGET:
        raise InputError(f"--budget must be from {MIN_BUDGET} to {MAX_BUDGET:,} flights")
    controllers = [controllers] if isinstance(controllers, str) else list(controllers)
    for name in controllers:
        if name not in scenario.controllers:
            raise InputError(f"no controller '{name}'; {suggest(name, scenario.controllers)}")
    scenario = prepare(scenario, RigChoice())
    arenas = _arenas(scenario, list(dict.fromkeys(controllers or scenario.controllers)), sticks)
    with open_pool(cluster, workers) as pool:
        job = fingerprint("fuzz", scenario, budget, controllers, sticks)
        journal = open_journal(out, f"{scenario.name}-fuzz", job, resume)
        if journal.is_complete():
            return read_record(journal.folder), journal.folder
        fly = _Flyer(pool, journal)
        searched = search(arenas, fly, budget, scenario.seed)
        findings = shrink_all(arenas, fly)

    failures, flights = [], {}
    for number, finding in enumerate(findings, 1):
        name = file_name(f"{number}-{finding.arena.controller[:24]}-{finding.check.cause}")
        failure, flights[name] = _write_failure(finding, journal.folder, name)
        failures.append(failure)
    rates = {
        arena.controller: _failure_rate(arena)
        for arena in arenas
        if arena.unguided and arena.as_written
    }
    causes = {arena.controller: arena.judged for arena in arenas if arena.as_written}
    unjudged = [
        g for g in scenario.gates if gate_check(g).cause not in causes.get(g.controller, ())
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
            "checks": sorted({check.cause for arena in arenas for check in arena.checks}),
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


def _arenas(scenario: Scenario, names: list[str], sticks: bool) -> list[Arena]:
    space = Space(scenario)
    arenas = [Arena(space, n, checks_for(scenario, n, sticks_centre=False), True) for n in names]
    if sticks and isinstance(scenario, RateScenario):
        space = stick_space(scenario)
        of_steps = {metric.name for metric in STEP_METRICS}
        gates = [gate for gate in scenario.gates if gate.metric not in of_steps]
        gated = space.scenario.model_copy(update={"gates": gates})
        arenas += [Arena(space, n, checks_for(gated, n, sticks_centre=True), False) for n in names]
    return arenas


class _Flyer:
    """Flies batches on the pool. The search is repeatable, so resuming is replaying the journal."""

    def __init__(self, pool: Pool, journal: Journal) -> None:
        self._pool, self._journal = pool, journal
        self._batches = self.flights = 0
        self.warnings: dict[str, list[str]] = {}  # by controller

    def __call__(self, batches: Sequence[tuple[Arena, Points]]) -> list[Flown]:
        tasks = {
            str(number): (a.space.scenario, a.controllers, points.index, a.space.overrides(points))
            for number, (a, points) in enumerate(batches, self._batches)
        }
        self._batches += len(batches)
        self.flights += sum(len(points) for _, points in batches)
        unflown = {piece: task for piece, task in tasks.items() if not self._journal.has(piece)}
        for piece, flights in self._pool.map(_fly_points, unflown):
            self._journal.save(piece, flights)
        flown: list[Flown] = [self._journal.load(piece) for piece in tasks]
        for (arena, _), each in zip(batches, flown, strict=True):
            self.warnings[arena.controller] = each[arena.controller].facts.get("warnings", [])
        return flown


def _fly_points(
    scenario: Scenario, names: list[str], index: Ints, overrides: Mapping[str, Floats]
) -> dict[str, Flights]:
    controllers = {name: scenario.controllers[name] for name in names}
    alone = scenario.model_copy(update={"controllers": controllers, "gates": []})
    episodes = draw(alone, index, overrides=overrides)
    with make_rig(alone) as rig:
        return {name: rig.fly(episodes, name, traces=False) for name in names}


def _write_failure(finding: Finding, folder: Path, name: str) -> tuple[dict[str, Any], Flights]:
    arena, check, controller = finding.arena, finding.check, finding.arena.controller
    space = arena.space
    # Alone, a network rounds differently than in a batch, so confirm it the way `run` flies it.
    for values in reversed(finding.trail):
        away = {
            path: {"value": value, "nominal": nominal}
            for path, value, nominal in zip(space.paths, values, space.nominal, strict=True)
            if value != nominal
        }
        needs = ", ".join(
            f"{p} = {v['value']:g} (nominal {v['nominal']:g})" for p, v in away.items()
        )
        changes = {
            "name": name,
            "description": f"{controller}: {check.cause}. Needs {needs or 'only this episode'}.",
            "controllers": {each: space.scenario.controllers[each] for each in check.controllers},
            "gates": [] if check.cause == DIVERGES else [check.gate],
        }
        scenario = space.one_episode(values, finding.index, changes)
        with make_rig(scenario) as rig:
            flown = {each: rig.fly(draw(scenario), each) for each in check.controllers}
        result = judge_gate(flown, check.gate)
        if result.verdict == "fail":
            break
    file = Path("failures", f"{name}.yaml")
    (folder / file.parent).mkdir(exist_ok=True)
    write_whole(folder / file, to_yaml(scenario))
    failure = {
        "file": file.as_posix(),
        "controller": controller,
        "cause": check.cause,
        "lost_because": flown[controller].cause(0),
        "metric": check.gate.metric,
        "value": result.value,
        "episode": finding.index,
        "sticks": "the scenario's" if arena.as_written else "searched",
        "parameters": away,
        "failing_flights": arena.failures[check.cause],
        "repeats_alone": result.verdict == "fail",
    }
    return failure, replace(flown[controller], facts={})


def _failure_rate(arena: Arena) -> dict[str, Any]:
    rate = percentage_interval(arena.unguided_failures, arena.unguided)
    counts = {"flights": arena.unguided, "failures": arena.unguided_failures}
    return {**counts, "failure_pct": rate.value, "at_most_pct": rate.high}


def _conclude(
    scenario: Scenario,
    failures: int,
    flights: int,
    rates: Mapping[str, Mapping[str, Any]],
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
