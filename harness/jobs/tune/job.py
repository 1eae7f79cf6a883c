"""Search, judge the result on episodes that the search never met, and write it down."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from harness.core.errors import InputError
from harness.core.files import new_output_folder, write_whole
from harness.core.flights import Flights
from harness.core.loss import CAUSES, OSCILLATED
from harness.jobs.publish import publish
from harness.jobs.run import provenance
from harness.jobs.tune.betaflight import BetaflightTunable
from harness.jobs.tune.handling import TUNED, Handling
from harness.jobs.tune.options import Options
from harness.jobs.tune.params import ParamsTunable, controller_with_bounds
from harness.jobs.tune.rules import Rules
from harness.jobs.tune.search import Generation, choose, generations
from harness.jobs.tune.trials import Trials
from harness.jobs.tune.tunable import Candidate, Tunable
from harness.judge.gates import GateResult, judge_gates, overall
from harness.judge.record import Record, build_record
from harness.report.wording import further_reason, limit_in_words, subject_in_words, unit
from harness.scenario.airframe import invalid_twin
from harness.scenario.common import Scenario
from harness.scenario.load import to_data

SAFE_GENERATIONS, FULL_GENERATIONS = 40, 200
JUDGED_EPISODES = 512
_OSCILLATED = CAUSES[OSCILLATED - 1]
_NO_TUNE = "No tune was written: the best that the search found is not shown to keep the rules."

Progress = Callable[[int, int], None]


def tune(
    scenario: Scenario, options: Options, out: Path | None = None, progress: Progress | None = None
) -> tuple[Record, Path]:
    """The record and its folder. Tune files are written only if the verdict is `pass`."""
    if problem := invalid_twin(to_data(scenario)):
        raise InputError(f"{scenario.name}: {problem}")
    if name := controller_with_bounds(scenario, options):
        return optimise(ParamsTunable(scenario, name, options), scenario, options, out, progress)
    return optimise(BetaflightTunable(scenario, options), scenario, options, out, progress)


def optimise(
    tunable: Tunable[Candidate],
    given: Scenario,
    options: Options,
    out: Path | None,
    progress: Progress | None,
) -> tuple[Record, Path]:
    """`tune`, for any kind of controller."""
    scenario, start = tunable.scenario, tunable.start
    count = options.generations or (FULL_GENERATIONS if options.full else SAFE_GENERATIONS)
    handling = Handling(tunable, given, options)
    rules = Rules(Trials(tunable), handling, options.activity, full=options.full)
    folder, started_s = new_output_folder(out, f"tune-{scenario.name}"), time.process_time()
    history: list[Generation[Candidate]] = []
    record = partial(
        build_record,
        scenario.name,
        "tune",
        gates=[],
        scenario=to_data(scenario),
        provenance=provenance(scenario),
    )

    def details(tuned: Candidate, files: Mapping[str, str]) -> dict[str, object]:
        return {
            "command": options.command,
            "full": options.full,
            **tunable.details,
            "changes": tunable.changes(tuned),
            "files": files,
            "error_ratio": [generation.error for generation in history],
            "activity_ratio": [generation.activity for generation in history],
            "cpu_s": time.process_time() - started_s,
        }

    try:
        for generation in generations(rules, count, options.seed):
            history.append(generation)
            if progress is not None:
                progress(len(history), count)
        chosen = tunable.finished(choose(start, history, rules))
        tuned, flights, broken = _no_worse_than_start(rules, chosen, start)
        gates, caveat = _judge(rules, tuned, flights), handling.caveat(tuned)
        measured = {"handling": handling.changes(tuned), "handling_of": handling.scenario_name}
    except KeyboardInterrupt:
        latest = history[-1].centre if history else start
        publish(record({}, details=details(latest, {}), error="interrupted"), folder)
        raise

    verdict = overall(gate.verdict for gate in gates)
    files, sentences = {}, [_NO_TUNE]
    if verdict == "pass":
        files = tunable.files(tuned, caveat)
        sentences = [_headline(rules, flights, tuned, broken), tunable.advice(tuned), caveat]
    for name, text in files.items():
        write_whole(folder / name, text)
    result = record(
        flights,
        details=details(tuned, files) | measured,
        only_shown=_baselines(flights),
        verdict=verdict,
        headline=" ".join(filter(None, sentences)),
    )
    result = replace(result, gates=gates)
    publish(result, folder)
    return result, folder


def _no_worse_than_start(
    rules: Rules[Candidate], tuned: Candidate, start: Candidate
) -> tuple[Candidate, dict[str, Flights], list[GateResult]]:
    """The tune to offer and its flights and, if it tracks worse, the rules that the start breaks.

    The search aims inside the limits, and on other episodes, so its choice can be the worse here.
    """
    flights = _fly_for_verdict(rules, tuned)
    after, before = _errors(flights, rules.trials.goals.error)
    if after < before or not rules.trials.tunable.changes(tuned):
        return tuned, flights, []
    unchanged = _fly_for_verdict(rules, start)
    broken = [gate for gate in _judge(rules, start, unchanged) if _is_broken(gate, unchanged)]
    # A start that is under the usual margins is no reason to withhold a tune that holds them.
    handling = rules.handling
    passes = all(gate.verdict == "pass" for gate in _judge(rules, tuned, flights))
    if passes and not handling.missed(tuned):
        broken = broken or handling.missed(start)
    return (tuned, flights, broken) if broken else (start, unchanged, [])


def _baselines(flights: dict[str, Flights]) -> set[str]:
    return {name for name in flights if name != TUNED}


def _judge(
    rules: Rules[Candidate], tuned: Candidate, flights: dict[str, Flights]
) -> list[GateResult]:
    """A baseline that oscillates still gives a ratio: tuning away from one is the point.

    The result itself must keep the aircraft, and the baselines must not tumble.
    """
    usable = dict(flights)
    for name in _baselines(flights):
        causes = {c: lost for c, lost in flights[name].causes.items() if c != _OSCILLATED}
        lost = flights[name].diverged & ~flights[name].causes.get(_OSCILLATED, np.False_)
        usable[name] = replace(flights[name], diverged=lost, causes=causes)
    gates = judge_gates(usable, rules.gates(), rules.trials.scenario.catalogue())
    return gates + rules.handling.judge(tuned)


def _is_broken(gate: GateResult, flights: dict[str, Flights]) -> bool:
    """An interval that only crosses the limit does not show that."""
    outside = not any(map(gate.stated().allows, gate.ci95))
    return outside or bool(flights[TUNED].diverged.any())


def _errors(flights: dict[str, Flights], metric: str) -> tuple[float, float]:
    """Of the result and of the starting tune."""
    after, before = flights["tuned"], flights.get("start", flights["defaults"])
    return float(after.metrics[metric].mean()), float(before.metrics[metric].mean())


def _fly_for_verdict(rules: Rules[Candidate], tuned: Candidate) -> dict[str, Flights]:
    trials, tunable = rules.trials, rules.trials.tunable
    indices, flights = np.arange(JUDGED_EPISODES), {}
    candidates = {"tuned": tuned, **rules.baselines}
    for name, candidate in candidates.items():
        flights[name] = tunable.fly(trials.episodes(indices), candidate, traces=True)
        flights[name].facts = tunable.facts(candidate, is_result=name == "tuned")
    return flights


def _headline(
    rules: Rules[Candidate], flights: dict[str, Flights], tuned: Candidate, broken: list[GateResult]
) -> str:
    if not rules.trials.tunable.changes(tuned):
        return "The starting tune keeps the rules, and the search found none better."
    goals = rules.trials.goals
    after, before = _errors(flights, goals.error)
    headline = f"Error {after:.2f} {goals.error_unit}, from {before:.2f} with the starting tune."
    if broken:
        gate = broken[0]
        what = subject_in_words(replace(gate, controller="the starting tune"))
        value = f"{gate.value:.3g} {unit(gate)}".strip()
        headline += (
            f" That is no better, but it keeps a rule that was broken: {what} is {value}, and "
            f"should be {limit_in_words(gate)}{further_reason(gate.reason).replace('tuned', 'it')}."
        )
    return headline
