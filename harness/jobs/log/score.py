"""`harness log score`: the tracking error of real flights, judged like any other."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TypedDict

from harness.core.errors import InputError
from harness.jobs.log.gates import LogGate
from harness.judge.record import Record, build_record
from harness.logs.airborne import find_airborne
from harness.logs.metrics import LOG_METRICS
from harness.logs.read import pick_log, read_log
from harness.logs.score import Score, lost_pct, score_log
from harness.report.wording import typed
from harness.scenario.common import Gate

MOST_LOST_PCT = 5  # of a log that a gate uses
_PACKAGES = ("quad-harness", "pymavlink", "pyulog")


class SkippedLog(TypedDict):
    """A log that has no score, as the record holds it."""

    index: int
    cut: bool
    notes: list[str]


@dataclass(frozen=True)
class ScoredFile:
    path: Path
    scores: list[Score]
    skipped: list[SkippedLog]
    unscored_flights: list[int]  # those of them that are flights, or may be
    lost_pct: dict[int, float]  # by log

    def judged(self) -> list[Score]:
        """The flights and crashed take-offs; failing those the longest log, which cannot pass."""
        flights = [score for score in self.scores if score.is_flight or score.crashed]
        return flights or sorted(self.scores, key=lambda score: score.summary["duration_s"])[-1:]


def score_file(path: Path, index: int | None = None) -> ScoredFile:
    """Score every log of a file, or the one with this number."""
    logs = read_log(path)
    scores, unscored_flights = [], []
    skipped: list[SkippedLog] = []
    if index is not None:
        logs = [pick_log(path, logs, index)[0]]
    for log in logs:
        if log.trace is not None and "setpoint_dps" in log.trace.signals:
            scores.append(score_log(log, log.trace))
            continue
        notes = list(log.notes.values())
        if log.trace is not None:
            notes.append(
                "it has no setpoint, and sticks give one only in acro mode, under rates that the "
                "header states"
            )
        if "unreadable" in log.notes or (log.trace and not find_airborne(log.trace).why_not):
            unscored_flights.append(log.index)
        skipped.append({"index": log.index, "cut": "cut" in log.notes, "notes": notes})
    if not scores:
        reasons = dict.fromkeys(note for entry in skipped for note in entry["notes"])
        raise InputError(f"{path}: nothing to score: {'; '.join(reasons)}")
    return ScoredFile(
        path, scores, skipped, unscored_flights, {log.index: lost_pct(log) for log in logs}
    )


def score_record(
    scored: ScoredFile, baseline: ScoredFile | None = None, gates: Sequence[LogGate] = ()
) -> Record:
    """Each gate on `log` applies to every flight of the file; a baseline must be one flight."""
    if gates:
        _require_all_judged(scored, baseline, gates)
    judged = scored.judged()
    named = {
        "log" if len(judged) == 1 else f"log {score.summary['index']}": score for score in judged
    }
    applied = _for_each_flight(gates, list(named))
    details: dict[str, object] = {"file": scored.path.name, "path": typed(scored.path)}
    top_level: dict[str, object] = {
        "flights": [score.summary for score in scored.scores],
        "skipped": scored.skipped,
    }
    if baseline is not None:
        named["baseline"] = _only_flight(baseline)
        details["baseline_file"] = baseline.path.name
        details["ratios"] = {
            name: _ratios(score, named["baseline"])
            for name, score in named.items()
            if name != "baseline" and score.is_flight
        }
        top_level["baseline"] = named["baseline"].summary
    return build_record(
        scored.path.stem,
        "log",
        {name: score.flights for name, score in named.items()},
        applied,
        scenario={},
        provenance={"rig": "log", "versions": {name: version(name) for name in _PACKAGES}},
        metrics=LOG_METRICS,
        details=details,
        top_level=top_level,
    )


def _require_all_judged(
    scored: ScoredFile, baseline: ScoredFile | None, gates: Sequence[LogGate]
) -> None:
    """A pass would be taken to speak for every file that was named, and for all of each."""
    used = {name for gate in gates for name in (gate.controller, gate.relative_to)}
    if baseline is None and "baseline" in used:
        raise InputError("a gate refers to a baseline; give its log as the second argument")
    if baseline is not None and "baseline" not in used:
        raise InputError(
            f"{baseline.path}: a second file is the baseline, and no gate uses it; "
            "score each file on its own, or compare them with --max-ratio"
        )
    if "log" not in used:
        raise InputError(f"{scored.path}: no gate uses it, only the baseline")
    if scored.unscored_flights:
        index = scored.unscored_flights[0]
        notes = next(entry["notes"] for entry in scored.skipped if entry["index"] == index)
        raise InputError(
            f"{scored.path}: gates apply to every flight, and log {index} cannot be scored "
            f"({'; '.join(notes)}); choose another with --flight"
        )
    logs = [(scored, index) for index in scored.lost_pct]
    if baseline is not None:
        logs.append((baseline, _only_flight(baseline).summary["index"]))
    for file, index in logs:
        if file.lost_pct[index] > MOST_LOST_PCT:
            raise InputError(
                f"{file.path}: {file.lost_pct[index]:.1f} % of log {index} is missing, and gates "
                f"allow {MOST_LOST_PCT} %; score it without gates, or choose another log"
            )


def _for_each_flight(gates: Sequence[LogGate], names: list[str]) -> list[Gate]:
    applied: list[Gate] = []
    for gate in gates:
        keys = [key for key in ("controller", "relative_to") if getattr(gate, key) == "log"]
        applied += [gate.model_copy(update={key: name}) for key in keys for name in names] or [gate]
    return applied


def _only_flight(baseline: ScoredFile) -> Score:
    flights = [score for score in baseline.scores if score.is_flight]
    if not flights:
        raise InputError(f"{baseline.path}: the baseline holds no flight")
    if len(flights) > 1:
        numbers = ", ".join(str(score.summary["index"]) for score in flights)
        raise InputError(
            f"{baseline.path}: logs {numbers} are all flights; choose one with --baseline-flight"
        )
    return flights[0]


def _ratios(score: Score, baseline: Score) -> dict[str, float | None]:
    metrics, base = score.flights.metrics, baseline.flights.metrics
    names = ("mae_roll_dps", "mae_pitch_dps", "mae_yaw_dps", "mae_dps")
    return {name: metrics[name][0] / base[name][0] if base[name][0] else None for name in names}
