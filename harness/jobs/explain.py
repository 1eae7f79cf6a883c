"""Fly one episode of a stored run again, with every controller, and report all of it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.core.errors import InputError
from harness.core.files import new_output_folder
from harness.core.metrics import TIMING_METRICS
from harness.jobs.compare import inputs
from harness.jobs.publish import publish
from harness.jobs.run import fly_and_judge, prepare
from harness.judge.failures import episode_values
from harness.judge.gates import GateResult
from harness.judge.record import Record, build_record
from harness.report.sections.explain import DrawnValue, ExplainDetails, GatedValue
from harness.report.wording import limit, listed, subject
from harness.rigs.choose import choose_rig
from harness.rigs.config import RigConfig
from harness.scenario.load import changed, from_record


def rig_for(run: Record, rig: str | None, **options: object) -> RigConfig:
    """The rig that is named, or the run's own, without the gates that a rig file adds."""
    if run.kind != "run":
        raise InputError(
            f"this is a record of `harness {run.kind}`; only a run's has episodes to explain"
        )
    config = choose_rig(rig or run.provenance.get("rig", "builtin"), **options)
    return config.model_copy(update={"gates": []})


def explain(
    run: Record, episode: int | None, config: RigConfig, out: Path | None, *, write: bool = True
) -> Record:
    """By default the episode is the worst of the run's first failure, or of its headline metric.

    No gate is judged, since most are about a mean. Only a lost aircraft fails the record.
    """
    first, count = run.first_episode, run.scenario["episodes"]
    if episode is not None and not (
        isinstance(episode, int | np.integer) and first <= episode < first + count
    ):
        raise InputError(
            f"--episode: the run has episodes {first} to {first + count - 1}, not {episode!r}"
        )
    failures = [
        each for each in run.failures if episode in (None, each.worst_episode)
    ] or run.failures
    gated = (gate.controller for gate in run.gates)
    name = (
        failures[0].controller if failures else next(gated, next(iter(run.scenario["controllers"])))
    )
    if episode is None:
        episode = failures[0].worst_episode if failures else _worst(run, name)
    episode = int(episode)

    # A gate may be what has its metric measured. Timing needs a rig file, which may not be given.
    timing = {metric.name for metric in TIMING_METRICS}
    gates = [gate for gate in run.scenario["gates"] if gate["metric"] not in timing]
    one = {"first_episode": episode, "episodes": 1, "gates": gates}
    stored = from_record(run.scenario, run.provenance.get("inferred", ()))
    scenario = prepare(changed(stored, one), config)
    folder = new_output_folder(out, f"explain-{run.name}") if write else None
    flown = fly_and_judge(scenario, config, folder)
    both = {each: each for each in run.flights if each in flown.flights}
    drawn = [_drawn(run, path, value) for path, value in flown.drawn(episode).items()]
    likeliest = [each.path for failure in failures for each in failure.suspects]
    drawn.sort(key=lambda each: [*likeliest, each["path"]].index(each["path"]))
    details: ExplainDetails = {
        "episode": episode,
        "controller": name,
        "drawn": drawn,
        "gates": _gated(run, flown, episode - first),
        "changed": [
            *inputs.changed_controllers(run, flown, both),
            *(
                each
                for each in inputs.changed_conditions(run, flown)
                if each["input"] != "episodes"
            ),
            *inputs.changed_setup(run, flown),
        ],
    }
    record = build_record(
        f"{run.name}, episode {episode}",
        "explain",
        flown.flights,
        [],
        scenario=flown.scenario,
        provenance=flown.provenance,
        metrics=flown.metrics,
        parameters=flown.parameters,
        details=details,
        error=flown.error,
        headline=f"Flown again by {listed(flown.flights)}."
        + " One episode judges no gate, so each verdict in the table is the whole run's."
        * bool(run.gates),
    )
    if folder is None:
        return record
    publish(record, folder)
    return record.stored_in(folder)


def _worst(run: Record, name: str) -> int:
    metric = run.catalogue.describe(run.headline_metric())
    if name not in run.flights or metric.name not in run.flights[name].metrics:
        raise InputError(f"{name} finished no episode of the run; choose one with --episode")
    flights = run.flights[name]
    return run.first_episode + int(
        flights.worst_first(metric.sign * flights.metrics[metric.name])[0]
    )


def _drawn(run: Record, path: str, value: float) -> DrawnValue:
    others = run.parameters.get(path, np.zeros(0))
    suspects = (each for failure in run.failures for each in failure.suspects if each.path == path)
    return {
        "path": path,
        "value": value,
        "among": [float(others.min()), float(others.max())] if len(others) > 1 else None,
        "above_pct": 100 * float((others < value).mean()) if len(others) > 1 else None,
        "suspect": next((each.values for each in suspects), ""),
    }


def _gated(run: Record, flown: Record, position: int) -> list[GatedValue]:
    def at(record: Record, gate: GateResult, position: int) -> float | None:
        values = episode_values(record.flights, gate)
        return None if values is None or position >= len(values) else float(values[position])

    return [
        {
            "controller": gate.controller,
            "subject": subject(replace(gate, stat="mean")),
            "limit": limit(gate),
            "verdict": gate.verdict,
            "stored": at(run, gate, position),
            "again": (again := at(flown, gate, 0)),
            "beyond": again is not None and not gate.stated().allows(again),
        }
        for gate in run.gates
    ]
