"""The one result of any job, from which every report is made."""

import json
import math
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import PurePath
from typing import Any

import numpy as np

from harness.core.arrays import Array
from harness.core.flights import Flights
from harness.judge.estimates import bad_side, describe, estimate
from harness.judge.gates import GateResult, Verdict, judge_gates, overall
from harness.judge.losses import count_losses, losses_in_words
from harness.judge.rare_moves import stretch
from harness.scenario.airframe import invalid_twin
from harness.scenario.common import Gate

FORMAT = 1


@dataclass(frozen=True)
class Record:
    """What a job found. `flights` and `parameters` are stored beside the JSON, not in it."""

    name: str
    kind: str
    verdict: Verdict
    headline: str  # the reason for the verdict, in a sentence
    error: str | None
    created: str
    controllers: dict[str, Any]
    gates: list[GateResult]
    scenario: dict[str, Any]
    provenance: dict[str, Any]
    details: dict[str, Any]
    top_level: dict[str, Any]
    flights: Mapping[str, Flights]
    parameters: Mapping[str, Array]

    def to_data(self) -> dict[str, Any]:
        """The content of result.json."""
        return {
            "format": FORMAT,
            "name": self.name,
            "kind": self.kind,
            "verdict": self.verdict,
            "headline": self.headline,
            "error": self.error,
            "created": self.created,
            "controllers": self.controllers,
            "gates": plain([asdict(gate) for gate in self.gates]),
            **self.top_level,
            "details": self.details,
            "scenario": self.scenario,
            "provenance": self.provenance,
        }


def build_record(
    name: str,
    kind: str,
    flights: Mapping[str, Flights],
    gates: Iterable[Gate],
    *,
    scenario: Mapping[str, Any],
    provenance: Mapping[str, Any],
    parameters: Mapping[str, Array] | None = None,
    details: Mapping[str, Any] | None = None,
    top_level: Mapping[str, Any] | None = None,
    error: str | None = None,
    verdict: Verdict = "ungated",
    headline: str = "",
    only_shown: Collection[str] = (),
) -> Record:
    """Judge the flights and gather everything about them.

    `parameters` holds each episode's drawn values by dotted path. `details` is for the kind's own
    report section, and `top_level` adds keys to result.json itself. A job that judges by more than
    gates passes its own `verdict` and `headline`; neither can hide a failed gate. With an `error`
    the flights are whatever finished, and no gate is judged.

    A lost episode fails the record, gated or not. `only_shown` names the flights that are exempt,
    since they are there for comparison and the verdict is not about them.
    """
    first_episode = scenario.get("first_episode", 0)
    controllers = {each: _summary(flown, first_episode) for each, flown in flights.items()}
    lost = {
        each: counts
        for each, counts in controllers.items()
        if counts["diverged"] and each not in only_shown
    }
    results = judge_gates(flights, gates)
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
        final, headline = "fail", " ".join([*gated, _loss_headline(lost, kind)])
    if error is None and kind != "fit" and (problem := invalid_twin(scenario)):
        results = [replace(g, verdict="fail", reason="the twin is not valid") for g in results]
        final, headline = "fail", problem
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
    )


def plain(value: Any) -> Any:
    """The same data in JSON's own types. A number that is not finite becomes None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, PurePath) else value


def to_json(data: Any) -> str:
    """Strict JSON, which any parser reads."""
    return json.dumps(data, indent=1, allow_nan=False) + "\n"


def summarise_metric(flights: Flights, name: str, with_interval: bool = True) -> dict[str, Any]:
    """A metric's entry in the record."""
    metric, values = describe(name), flights.metrics[name]
    if not with_interval:
        used = values[~np.isnan(values)] if metric.kind == "conditional" else values
        return {"mean": plain(used.mean()) if len(used) and np.isfinite(used).all() else None}
    mean = estimate(metric, values, stretch=stretch(flights, name))
    summary = {
        "mean": mean.interval.value,
        "ci95": [mean.interval.low, mean.interval.high],
        "worst": math.nan,
        "episodes": mean.episodes,
        "method": mean.method,
    }
    if math.isfinite(mean.interval.value):
        summary["worst"] = np.nanmax(values) if bad_side(metric) == "max" else np.nanmin(values)
    if mean.problem:
        summary["note"] = mean.problem
    return dict(plain(summary))


def _summary(flights: Flights, first_episode: int) -> dict[str, Any]:
    return {
        **count_losses(flights, first_episode),
        "metrics": {name: summarise_metric(flights, name) for name in flights.metrics},
        "facts": plain(flights.facts),
        "traces": [
            {"label": trace.label, "episode": int(trace.episode)} for trace in flights.traces
        ],
    }


def _loss_headline(lost: Mapping[str, Any], kind: str) -> str:
    sentences = [f"{losses_in_words(name, counts)}." for name, counts in lost.items()]
    first = next(iter(lost.values()))
    if kind == "run" and first["episodes"] > 1:
        again = f"--set first_episode={first['first_diverged']} --set episodes=1"
        sentences.append(f"To fly one again, add: {again}")
    return " ".join(sentences)


def _headline(gates: list[GateResult]) -> str:
    failed = sum(gate.verdict != "pass" for gate in gates)
    if not gates:
        return "There are no gates, so nothing was judged."
    if len(gates) == 1:
        return "The gate failed." if failed else "The gate passed."
    return (
        f"{failed} of {len(gates)} gates failed." if failed else f"All {len(gates)} gates passed."
    )
