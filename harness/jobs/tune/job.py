"""Search, judge the result on episodes that the search never met, and write it down."""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from harness.controllers.base import load_controller
from harness.controllers.betaflight.controller import BetaflightController
from harness.controllers.betaflight.kind import BetaflightSpec
from harness.core.betaflight import Tune, load_tune
from harness.core.betaflight.header import MAIN_SETTINGS
from harness.core.errors import InputError, suggest
from harness.core.files import new_output_folder, write_whole
from harness.core.flights import Flights
from harness.core.loss import CAUSES, OSCILLATED
from harness.core.shipped import shipped
from harness.jobs.publish import publish
from harness.jobs.run import provenance
from harness.jobs.tune.rules import Rules
from harness.jobs.tune.search import Generation, choose, generations
from harness.jobs.tune.space import Space
from harness.jobs.tune.texts import is_listing, tune_files, without_sliders
from harness.jobs.tune.trials import Trials
from harness.jobs.twin.scenario import CONTROLLER as FLOWN
from harness.judge.gates import GateResult, judge_gates, overall
from harness.judge.record import Record, build_record
from harness.rigs.builtin import fly_controller
from harness.scenario.airframe import invalid_twin
from harness.scenario.common import Scenario
from harness.scenario.draw import Episodes
from harness.scenario.load import changed, to_data
from harness.tasks.rate.scenario import RateScenario

SAFE_GENERATIONS, FULL_GENERATIONS = 40, 200
JUDGED_EPISODES = 512
START = "start"
_OSCILLATED = CAUSES[OSCILLATED - 1]


@dataclass(frozen=True)
class Options:
    full: bool = False
    controller: str | None = None  # of the scenario, whose tune and loop rate to start from
    start: str | None = None  # a tune in place of that controller's
    generations: int | None = None
    seed: int = 0
    activity_limit: float = 1.0
    nominal_latency_ms: float | None = None
    command: str = "harness tune"  # for the comment in the written tune


def tune(
    scenario: Scenario,
    options: Options,
    out: Path | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> tuple[Record, Path]:
    """The record and its folder. Tune files are written only if the verdict is `pass`."""
    if not isinstance(scenario, RateScenario):
        raise InputError(f"{scenario.name}: Betaflight cannot fly the {scenario.task} task")
    if problem := invalid_twin(to_data(scenario)):
        raise InputError(f"{scenario.name}: {problem}")
    given = scenario
    scenario, spec = _with_start(given, options)
    reference = spec.betaflight
    start = spec.tune()
    on_aircraft = is_listing(reference) and not start.differences(load_tune(reference))
    loop_hz = load_controller(scenario, START).loop_hz
    space = Space(start, full=options.full)
    if len(space.knobs) < 2:
        raise InputError("this tune's gains are zero, which a safe search keeps; try --full")
    count = options.generations or (FULL_GENERATIONS if options.full else SAFE_GENERATIONS)
    folder, started_s = new_output_folder(out, f"tune-{scenario.name}"), time.process_time()
    trials = Trials(scenario, loop_hz, options.nominal_latency_ms)
    rules = Rules(trials, start, options.activity_limit, full=options.full)
    history: list[Generation] = []

    def record(tuned: Tune, flights: dict[str, Flights], **outcome: Any) -> Record:
        files = outcome.pop("files", {})
        changes = tuned.differences(start)
        result = build_record(
            scenario.name,
            "tune",
            flights,
            [],
            scenario=to_data(scenario),
            provenance=provenance(scenario),
            details={
                "command": options.command,
                "full": options.full,
                "version": str(start.version),
                "changes": {name: [start.values[name], value] for name, value in changes.items()},
                "extra_latency_ms": rules.extra_ms,
                "files": files,
                "error_ratio": [generation.error for generation in history],
                "activity_ratio": [generation.activity for generation in history],
                "cpu_s": time.process_time() - started_s,
            },
            only_shown=_baselines(flights),
            **outcome,
        )
        return replace(result, gates=_judge(rules, flights) if flights else [])

    try:
        for generation in itertools.islice(generations(space, rules, options.seed), count):
            history.append(generation)
            if progress is not None:
                progress(len(history), count)
        tuned = without_sliders(choose(start, history, rules), start)
        tuned, flights, broken = _no_worse_than_start(rules, tuned, start)
    except KeyboardInterrupt:
        publish(record(history[-1].tune if history else start, {}, error="interrupted"), folder)
        raise

    tuned = replace(tuned, simulation_only=options.full or start.simulation_only)
    flights["tuned"].facts["warnings"] += _unlike_flown(given, start)
    verdict = overall(gate.verdict for gate in _judge(rules, flights))
    passed = verdict == "pass"
    files = {}
    if passed:
        files = tune_files(start, tuned, options.command, rules.caveat(), on_aircraft=on_aircraft)
    for name, text in files.items():
        write_whole(folder / name, text)
    headline = _headline(flights, tuned, start, broken) if passed else _NO_TUNE
    if passed and not (on_aircraft or tuned.simulation_only):
        headline += _NOTHING_TO_PASTE
    headline = f"{headline} {rules.caveat()}".strip()
    result = record(tuned, flights, files=files, headline=headline, verdict=verdict)
    publish(result, folder)
    return result, folder


_NO_TUNE = "No tune was written: the best that the search found is not shown to keep the rules."
_NOTHING_TO_PASTE = (
    " There is nothing to paste, since it did not start from what an aircraft holds:"
    " for that, give the whole output of the aircraft's `diff all` as --from."
)


def _with_start(scenario: RateScenario, options: Options) -> tuple[RateScenario, BetaflightSpec]:
    """The scenario with only the starting tune, which then decides what a tune may decide."""
    spec = _starting_controller(scenario, options)
    start = {"betaflight": options.start, "loop_hz": spec.loop_hz} if options.start else spec
    alone = changed(scenario, {"gates": [], "controllers": {START: start}})
    located = alone.controllers[START]
    assert isinstance(located, BetaflightSpec)
    return alone, located


def _starting_controller(scenario: RateScenario, options: Options) -> BetaflightSpec:
    """The one that was named, or else the user's own tune, or else the defaults."""
    tuned = {
        n: spec for n, spec in scenario.controllers.items() if isinstance(spec, BetaflightSpec)
    }
    if options.controller is not None:
        if options.controller not in tuned:
            raise InputError(
                f"--controller: no Betaflight controller '{options.controller}'; "
                + suggest(options.controller, tuned)
            )
        return tuned[options.controller]
    unshipped = {n: spec for n, spec in tuned.items() if spec.betaflight not in shipped("tune")}
    own = {n: spec for n, spec in unshipped.items() if spec.betaflight != "defaults" or spec.set}
    if len(own) > 1 and options.start is None:
        raise InputError(f"say which tune to start from: --controller {' or '.join(own)}")
    return next(iter((own or unshipped).values()), BetaflightSpec(betaflight="defaults"))


def _unlike_flown(scenario: RateScenario, start: Tune) -> list[str]:
    """An owner may have retuned since the log, but may also have picked another aircraft's file."""
    spec = scenario.controllers.get(FLOWN)
    if not (scenario.airframe.validated and isinstance(spec, BetaflightSpec)):
        return []
    flown = load_tune(spec.betaflight)
    names = [name for name in start.settings.differences(flown.settings) if name in MAIN_SETTINGS]
    if not names:
        return []
    return [
        f"The starting tune (Betaflight {start.version}) is not the one that the twin was "
        f"validated with ({flown.version}): {len(names)} gains or low-passes differ. "
        "Check that it is this aircraft's."
    ]


def _no_worse_than_start(
    rules: Rules, tuned: Tune, start: Tune
) -> tuple[Tune, dict[str, Flights], list[GateResult]]:
    """The tune to offer and its flights and, if it tracks worse, the rules that the start breaks.

    The search aims inside the limits, and on other episodes, so its choice can be the worse here.
    """
    flights = _fly_for_verdict(rules, tuned)
    after, before = _errors_dps(flights)
    if after < before or not tuned.differences(start):
        return tuned, flights, []
    unchanged = _fly_for_verdict(rules, start)
    broken = [gate for gate in _judge(rules, unchanged) if _is_broken(gate, unchanged)]
    return (tuned, flights, broken) if broken else (start, unchanged, [])


def _baselines(flights: dict[str, Flights]) -> set[str]:
    return {name for name in flights if not name.startswith("tuned")}


def _judge(rules: Rules, flights: dict[str, Flights]) -> list[GateResult]:
    """A baseline that oscillates still gives a ratio: tuning away from one is the point.

    The result itself must keep the aircraft in every case, and the baselines must not tumble.
    """
    usable = dict(flights)
    for name in _baselines(flights):
        causes = {c: lost for c, lost in flights[name].causes.items() if c != _OSCILLATED}
        lost = flights[name].diverged & ~flights[name].causes.get(_OSCILLATED, np.False_)
        usable[name] = replace(flights[name], diverged=lost, causes=causes)
    return judge_gates(usable, rules.gates(), rules.trials.scenario.catalogue())


def _is_broken(gate: GateResult, flights: dict[str, Flights]) -> bool:
    """An interval that only crosses the limit does not show that."""
    over = gate.max is not None and gate.ci95[0] > gate.max
    return over or bool(flights[gate.controller].diverged.any())


def _errors_dps(flights: dict[str, Flights]) -> tuple[float, float]:
    """Of the result and of the starting tune."""
    after, before = flights["tuned"], flights.get("start", flights["defaults"])
    return float(after.metrics["mae_dps"].mean()), float(before.metrics["mae_dps"].mean())


def _fly_for_verdict(rules: Rules, tuned: Tune) -> dict[str, Flights]:
    trials, tunes = rules.trials, {"tuned": tuned, **rules.baselines}

    def fly(name: str, episodes: Episodes, traces: bool) -> Flights:
        settings = trials.settings(tunes[name])
        rates = episodes.scenario.rates.curve
        new = partial(BetaflightController, settings, trials.loop_hz, rates)
        flights = fly_controller(episodes, new, traces=traces)
        flights.facts = {"loop_hz": trials.loop_hz, **(tunes[name].facts() if traces else {})}
        return flights

    indices = np.arange(JUDGED_EPISODES)
    flights = {name: fly(name, trials.episodes(indices), True) for name in tunes}
    for case, loaded in trials.late_cases.items():
        late = trials.episodes(indices, rules.extra_ms, loaded)
        baselines = {rule.baseline for rule in rules.all if rule.case == case}
        flights |= {name + case: fly(name, late, False) for name in ("tuned", *baselines)}
    return flights


def _headline(
    flights: dict[str, Flights], tuned: Tune, start: Tune, broken: list[GateResult]
) -> str:
    if not tuned.differences(start):
        return "The starting tune keeps the rules, and the search found none better."
    after, before = _errors_dps(flights)
    headline = f"Error {after:.2f} deg/s, from {before:.2f} with the starting tune."
    if broken:
        gate = broken[0]
        what = gate.controller.replace("tuned", "start") + f" {gate.metric}"
        what += f" / {gate.relative_to}" if gate.relative_to else ""
        headline += (
            f" That is no better, but the starting tune breaks a rule: {what} is {gate.value:.3g}, "
            f"with a limit of {gate.max:g} ({gate.reason.replace('tuned', 'start')})."
        )
    return headline + (" For simulation only." if tuned.simulation_only else "")
