"""The one result of any job, from which every report is made."""

import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import TypedDict

import numpy as np

from harness.core.arrays import Array
from harness.core.flights import Flights
from harness.core.json_data import JsonObject, leaves, plain
from harness.core.metrics import Catalogue, Metric
from harness.judge.estimates import estimate
from harness.judge.failed_episodes import dangers
from harness.judge.failures import Diagnosis, find_failures
from harness.judge.gates import GateResult, Verdict, judge_gates, overall
from harness.judge.losses import LossCounts, count_losses, losses_in_words
from harness.scenario.airframe import invalid_twin
from harness.scenario.common import Gate
from harness.scenario.stored import RECORD_FORMAT, made_relative
from harness.tasks import DEFAULT_TASK, TASKS
from harness.tasks.base import Task


class MetricSummary(TypedDict, total=False):
    """A metric over one controller's episodes. None stands for a number that does not exist."""

    mean: float | None
    ci95: list[float | None]
    worst: float | None
    episodes: int
    method: str
    note: str  # why there is no interval


class TraceEntry(TypedDict):
    label: str
    episode: int


class ControllerScores(LossCounts):
    metrics: dict[str, MetricSummary]


class ControllerSummary(ControllerScores):
    facts: JsonObject  # what really flew, in the words of its kind of controller and its rig
    traces: list[TraceEntry]


class Provenance(TypedDict, total=False):
    """What a result depends on besides its scenario."""

    rig: str
    versions: dict[str, str]
    machine: str
    commit: str  # of the git repository that it was run in
    policies: dict[str, str]  # the SHA-256 of each controller's policy
    metrics: dict[str, str]  # the SHA-256 of the source of each of the user's own
    inferred: list[str]  # the scenario's keys that follow its tunes, as they were not written
    sticks_sha256: str
    path_sha256: str  # of a trajectory's file
    cells_resumed: int  # of a sweep
    before: JsonObject  # of a comparison: each record's provenance, name, time and verdict
    after: JsonObject


@dataclass(frozen=True, repr=False)
class Record:
    """What a job found. `flights` and `parameters` are stored beside the JSON, not in it."""

    name: str
    kind: str
    verdict: Verdict
    headline: str  # the reason for the verdict, in a sentence
    error: str | None
    created: str
    controllers: dict[str, ControllerSummary]
    gates: list[GateResult]
    scenario: JsonObject
    provenance: Provenance
    details: JsonObject
    top_level: JsonObject
    flights: Mapping[str, Flights]
    parameters: Mapping[str, Array]
    metrics: tuple[Metric, ...] = ()  # those that the job or the scenario adds to the task's
    folder: Path | None = None  # where it is stored, if it is

    def __repr__(self) -> str:
        return f"<Record of {self.kind} {self.name!r}: {self.verdict}. {self.headline}>"

    def _repr_html_(self) -> str:
        """What a notebook shows. Reports are built on records, so theirs is looked up by name."""
        return str(resolve_name("harness.report.html:render_summary")(self))

    @property
    def task(self) -> Task:
        return task_of(self.scenario)

    @cached_property
    def catalogue(self) -> Catalogue:
        return self.task.catalogue(self.metrics)

    @property
    def first_episode(self) -> int:
        return int(self.scenario.get("first_episode", 0))

    @cached_property
    def failures(self) -> list[Diagnosis]:
        """Why a run failed, episode by episode. Other jobs say that in their `details`."""
        return find_failures(self) if (self.kind, self.verdict) == ("run", "fail") else []

    def stored_in(self, folder: Path) -> "Record":
        return self if self.folder == folder else replace(self, folder=folder)

    def measured_metrics(self) -> list[str]:
        """The metrics for which some controller has a mean."""
        entries = (item for each in self.controllers.values() for item in each["metrics"].items())
        return list(dict.fromkeys(name for name, entry in entries if entry["mean"] is not None))

    def headline_metric(self) -> str:
        """The first of the catalogue that was measured; empty if none was."""
        measured = self.measured_metrics()
        return next((name for name in (*self.catalogue, *measured) if name in measured), "")

    def drawn(self, episode: int) -> dict[str, float]:
        """What each range gave for the episode with this index, by dotted path."""
        position = episode - self.first_episode
        return {
            path: float(values[position])
            for path, values in self.parameters.items()
            if 0 <= position < len(values)
        }

    def numbers(self, episode: int) -> dict[str, float]:
        """Every number of the scenario as this episode had it, by dotted path."""
        stated = {
            path: value for path, value in leaves(self.scenario) if isinstance(value, int | float)
        }
        return stated | self.drawn(episode)

    def to_data(self) -> JsonObject:
        """The content of result.json."""
        scenario, paths = (
            made_relative(self.scenario, self.folder) if self.folder else (self.scenario, [])
        )
        optional = {
            "failures": plain([asdict(failure) for failure in self.failures]),
            "metrics": [asdict(metric) for metric in self.metrics],
            "relative_paths": paths,
        }
        return {
            "format": RECORD_FORMAT,
            "name": self.name,
            "kind": self.kind,
            "verdict": self.verdict,
            "headline": self.headline,
            "error": self.error,
            "created": self.created,
            "controllers": self.controllers,
            "gates": plain([gate.to_data() for gate in self.gates]),
            **{key: value for key, value in optional.items() if value},
            **self.top_level,
            "details": self.details,
            "scenario": scenario,
            "provenance": self.provenance,
        }


def task_of(scenario: JsonObject) -> Task:
    """A flight log or a bench check names no task. Its signals are those of the default one."""
    return TASKS[scenario.get("task", DEFAULT_TASK)]


def build_record(
    name: str,
    kind: str,
    flights: Mapping[str, Flights],
    gates: Iterable[Gate],
    *,
    scenario: JsonObject,
    provenance: Provenance,
    metrics: Iterable[Metric] = (),
    parameters: Mapping[str, Array] | None = None,
    details: Mapping[str, object] | None = None,
    top_level: Mapping[str, object] | None = None,
    error: str | None = None,
    verdict: Verdict = "ungated",
    headline: str = "",
    only_shown: Collection[str] = (),
) -> Record:
    """Judge the flights and gather everything about them.

    `metrics` describes what was measured beside the task's metrics. `parameters` holds each
    episode's drawn values by dotted path. `details` is for the kind's own report section, and
    `top_level` adds keys to result.json itself. A job that judges by more than gates passes its own
    `verdict` and `headline`; neither can hide a failed gate. With an `error` the flights are
    whatever finished, and no gate is judged.

    A lost episode fails the record, gated or not. `only_shown` names the flights that are exempt,
    since they are there for comparison and the verdict is not about them.
    """
    metrics = tuple(metrics)
    catalogue = task_of(scenario).catalogue(metrics)
    first_episode = scenario.get("first_episode", 0)
    controllers = {
        each: summarise_flights(flown, catalogue, first_episode) for each, flown in flights.items()
    }
    lost = {
        each: counts
        for each, counts in controllers.items()
        if counts["diverged"] and each not in only_shown
    }
    results = judge_gates(flights, gates, catalogue)
    if error is not None:
        unjudged = "not judged: the run did not finish"
        results = [replace(gate, verdict="error", reason=unjudged) for gate in results]
        verdict = "error"
    final = overall([verdict, *(gate.verdict for gate in results)])
    if error is not None:
        headline = f"Did not finish: {error}"
    elif final == "fail" and verdict != "fail":
        headline = f"{_headline(results)} {headline}".strip()
    elif not headline and verdict == "ungated":
        headline = _headline(results)
    if lost and error is None and (verdict != "fail" or not headline):
        # What the job had to say of a success would mislead here.
        gated = [_headline(results)] if final == "fail" and results else []
        final, headline = (
            "fail",
            " ".join([*gated, *(f"{losses_in_words(*each)}." for each in lost.items())]),
        )
    if error is None and kind != "fit" and (problem := invalid_twin(scenario)):
        results = [replace(g, verdict="fail", reason="the twin is not valid") for g in results]
        final, headline = "fail", problem
    for each in dict.fromkeys(gate.controller for gate in results if final == "pass"):
        headline = " ".join([headline, *dangers(flights[each], each, catalogue)]).strip()
    return Record(
        name=name,
        kind=kind,
        verdict=final,
        headline=headline,
        error=error,
        created=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        controllers=controllers,
        gates=results,
        scenario=plain(scenario),
        provenance=plain(provenance),
        details=plain(details or {}),
        top_level=plain(top_level or {}),
        flights=dict(flights),
        parameters=dict(parameters or {}),
        metrics=metrics,
    )


def summarise_metric(
    flights: Flights, name: str, catalogue: Catalogue, with_interval: bool = True
) -> MetricSummary:
    """A metric's entry in the record."""
    metric, values = catalogue.describe(name), flights.metrics[name]
    if not with_interval:
        used = values[~np.isnan(values)] if metric.kind == "conditional" else values
        return {"mean": plain(used.mean()) if len(used) and np.isfinite(used).all() else None}
    mean = estimate(metric, values, stretch=catalogue.widening(flights, name))
    summary: MetricSummary = {
        "mean": plain(mean.interval.value),
        "ci95": plain([mean.interval.low, mean.interval.high]),
        "worst": None,
        "episodes": mean.episodes,
        "method": mean.method,
    }
    if summary["mean"] is not None:
        summary["worst"] = plain(metric.sign * np.nanmax(metric.sign * values))
    if mean.problem:
        summary["note"] = mean.problem
    return summary


def summarise_flights(
    flights: Flights, catalogue: Catalogue, first_episode: int
) -> ControllerSummary:
    return {
        **count_losses(flights, first_episode),
        "metrics": {name: summarise_metric(flights, name, catalogue) for name in flights.metrics},
        "facts": plain(flights.facts),
        "traces": trace_entries(flights),
    }


def trace_entries(flights: Flights) -> list[TraceEntry]:
    return [{"label": trace.label, "episode": int(trace.episode)} for trace in flights.traces]


def _headline(gates: list[GateResult]) -> str:
    failed = sum(gate.verdict != "pass" for gate in gates)
    if not gates:
        return "There are no gates, so nothing was judged."
    if len(gates) == 1:
        return "The gate failed." if failed else "The gate passed."
    return (
        f"{failed} of {len(gates)} gates failed." if failed else f"All {len(gates)} gates passed."
    )
