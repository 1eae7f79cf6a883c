"""Say what changed between two records."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace

import numpy as np

from harness.core.errors import InputError, suggest
from harness.core.flights import Flights
from harness.core.json_data import JsonObject
from harness.jobs.compare import inputs
from harness.jobs.compare.changes import ROUNDING_PCT, Change, find_changes
from harness.jobs.compare.regressions import dropped_gates, new_failures, still_fails
from harness.judge.gates import Verdict
from harness.judge.losses import losses_in_words
from harness.judge.record import Record, build_record
from harness.report.sections.compare import CompareDetails, InputChange
from harness.report.wording import gate_name, rig_of, typed
from harness.scenario.airframe import invalid_twin
from harness.scenario.common import MIN_GATED_EPISODES

_MOST_NAMED = 5  # differences in a refusal


@dataclass(frozen=True)
class CompareOptions:
    """`pairs` maps controllers of the first record to those of the second; by default, by name."""

    pairs: Mapping[str, str] | None = None
    tolerance_pct: float = ROUNDING_PCT
    unlike: bool = False  # compare runs that flew in different conditions

    def __post_init__(self) -> None:
        if not 0 <= self.tolerance_pct < math.inf:
            raise InputError("--tolerance-pct is a percentage, from 0")


def compare_records(old: Record, new: Record, options: CompareOptions) -> Record:
    """The verdict is `fail` if any metric got worse.

    Two rigs, two logs or two bench checks are shown side by side, with the verdict `ungated`. A
    lost episode in the second, or a gate that newly fails, fails any comparison.
    """
    _check_comparable(old, new)
    conditions = inputs.changed_conditions(old, new) if old.kind == "run" else []
    if conditions and not options.unlike:
        raise _unlike(conditions)
    matched = _match(old, new, options.pairs)
    # A baseline may hold only the first episodes of its run.
    episodes = min(
        len(each.flights[name].diverged)
        for each, names in ((old, matched), (new, matched.values()))
        for name in names
    )
    common = slice(episodes)
    flights = {
        a if a == b else f"{a} to {b}": (
            old.flights[a].subset(common),
            new.flights[b].subset(common),
        )
        for a, b in matched.items()
    }
    changes = find_changes(flights, new.catalogue, options.tolerance_pct)
    paired = all(old.scenario.get(key) == new.scenario.get(key) for key in inputs.DRAW_KEYS)
    sides = ["before", "after"]
    verdict: Verdict = "ungated"
    if old.kind != "run" or (episodes == 1 and not paired):
        sides = [old.name, new.name] if old.name != new.name else sides
        headline = "Single flights, side by side. Nothing tells a change from noise here."
    elif (rigs := [each.provenance.get("rig", "") for each in (old, new)])[0] != rigs[1]:
        sides, headline = rigs, f"The gap between the {rigs[0]} and {rigs[1]} rigs."
    elif 1 < episodes < MIN_GATED_EPISODES:
        raise _refusal(f"{episodes} episodes would hide a change; fly {MIN_GATED_EPISODES} or more")
    else:
        verdict, headline = _conclude(changes, options.tolerance_pct)
    side_by_side = verdict == "ungated"
    failures = new_failures(old, new, matched, alike=not (side_by_side or conditions))
    lost = [
        losses_in_words(name, each) for name, each in new.controllers.items() if each["diverged"]
    ]
    unfixed = still_fails(old, new, matched)
    if failures:
        more = f" ({len(failures) - 1} more below.)" if len(failures) > 1 else ""
        verdict, headline = "fail", f"{failures[0]}{more} {headline}"
    elif lost:
        verdict, headline = (
            "fail",
            f"The second still fails: {'; '.join(lost)}. {headline}",
        )
    elif new.verdict == "fail":
        headline += " Both results fail by themselves."
    elif unfixed:
        headline += " The second would still fail a gate that only the first has."

    shown: dict[str, Flights] = {}
    oscillating: dict[str, int] = {}  # the limit may depend on each side's own conditions
    for a, b in matched.items():
        names = f"{a} ({sides[0]})", f"{b} ({sides[1]})"
        pair = _one_trace_each(old.flights[a], new.flights[b], new, paired)
        shown |= dict(zip(names, pair, strict=True))
        counts = old.task.oscillating(old, a), new.task.oscillating(new, b)
        oscillating |= dict(zip(names, counts, strict=True))
    details: CompareDetails = {
        "inputs": [
            *inputs.changed_controllers(old, new, matched),
            *conditions,
            *inputs.changed_test(old, new),
            *inputs.changed_setup(old, new),
        ],
        "sides": sides,
        "side_by_side": side_by_side,
        "episodes": episodes,
        "paired": paired and old.kind == "run",
        "matched": matched,
        "tolerance_pct": options.tolerance_pct,
        "changes": [asdict(change) for change in changes],
        "new_failures": failures,
        "second": typed(new.folder) if new.folder and new.kind == "run" else None,
        "second_rig": rig_of(new),
        "second_fails": new.verdict == "fail" or unfixed,
        "oscillating": oscillating,
        "most_worsened": _most_worsened(flights, changes, new) if paired else None,
        "notes": list(_notes(old, new, matched, paired or episodes == 1, episodes)),
    }
    alike = details["paired"] and not conditions  # so the second's draws hold for both
    return build_record(
        old.name if old.name == new.name else f"{old.name} and {new.name}",
        "compare",
        shown,
        [],
        scenario={key: value for key, value in new.scenario.items() if alike or key == "task"},
        parameters=new.parameters if alike else {},
        metrics=new.metrics,
        provenance={"before": _origin(old), "after": _origin(new)},
        details=details,
        verdict=verdict,
        headline=headline,
        only_shown=shown,
    )


def _one_trace_each(old: Flights, new: Flights, record: Record, paired: bool) -> list[Flights]:
    """Of the episodes that both traced, the one that changed most; or else each one's first."""
    shared = {trace.episode for trace in old.traces} & {trace.episode for trace in new.traces}
    metric = record.headline_metric()
    if not (paired and shared and metric in old.metrics and metric in new.metrics):
        return [replace(each, traces=each.traces[:1]) for each in (old, new)]

    def change(episode: int) -> float:
        at = episode - record.first_episode if len(new.diverged) > 1 else 0
        return float(
            np.nan_to_num(abs(new.metrics[metric][at] - old.metrics[metric][at]), nan=np.inf)
        )

    chosen = max(sorted(shared), key=change)
    return [
        replace(each, traces=[t for t in each.traces if t.episode == chosen][:1])
        for each in (old, new)
    ]


def _most_worsened(
    flights: Mapping[str, tuple[Flights, Flights]], changes: list[Change], new: Record
) -> int | None:
    """The episode that was newly lost, or in which the first metric to get worse did so most."""
    for change in (each for each in changes if each.outcome == "worse"):
        before, after = flights[change.controller]
        rise = np.zeros(len(after.diverged))
        if change.metric in before.metrics.keys() & after.metrics.keys():
            sign = new.catalogue.describe(change.metric).sign
            with np.errstate(invalid="ignore"):
                rise = sign * (after.metrics[change.metric] - before.metrics[change.metric])
        rise = np.where(after.diverged & ~before.diverged, np.inf, np.nan_to_num(rise))
        return new.first_episode + int(rise.argmax())
    return None


def _conclude(changes: list[Change], tolerance_pct: float) -> tuple[Verdict, str]:
    worse, better = (sum(c.outcome == word for c in changes) for word in ("worse", "better"))
    if worse:
        return "fail", f"{worse} of {len(changes)} metrics got worse, and {better} better."
    if tolerated := sum(change.tolerated for change in changes):
        return "pass", (
            f"No metric got worse by over {tolerance_pct:g} %. {tolerated} of {len(changes)} "
            f"changed within that tolerance, and {better} got better beyond it."
        )
    if better:
        return "pass", f"No metric got worse, and {better} of {len(changes)} got better."
    return "pass", f"None of {len(changes)} metrics changed beyond noise."


def _check_comparable(old: Record, new: Record) -> None:
    for record, which in ((old, "first"), (new, "second")):
        if record.kind not in ("run", "log", "bench"):
            command = "log fit" if record.kind == "fit" else record.kind
            raise _refusal(f"the {which} is from `harness {command}`, not `run` or `log score`")
        if record.verdict == "error":
            raise _refusal(f"the {which} did not finish: {record.error}")
        if problem := invalid_twin(record.scenario):
            raise InputError(f"the {which} result says nothing about an aircraft. {problem}")
    if old.kind != new.kind:
        raise _refusal(f"the first is a {old.kind} and the second a {new.kind}")
    if old.task is not new.task:
        raise _refusal("they are of different tasks")


def _match(old: Record, new: Record, pairs: Mapping[str, str] | None) -> dict[str, str]:
    matched = dict(pairs or {name: name for name in old.flights if name in new.flights})
    if not matched and len(old.flights) == len(new.flights) == 1:
        matched = dict(zip(old.flights, new.flights, strict=True))
    if not matched:
        names = " against ".join(", ".join(each.flights) or "none" for each in (old, new))
        raise _refusal(f"they share no controller ({names}); match them with --pair OLD=NEW")
    # A renamed controller would otherwise drop out, and the rest would pass in its place.
    if not pairs and (gone := [name for name in old.flights if name not in matched]):
        raise _refusal(f"the second has no {', '.join(gone)}; say what to compare with --pair")
    for pair in matched.items():
        for name, record in zip(pair, (old, new), strict=True):
            if name not in record.flights:
                raise InputError(f"--pair: no controller '{name}'; {suggest(name, record.flights)}")
    return matched


def _notes(
    old: Record, new: Record, matched: dict[str, str], paired: bool, episodes: int
) -> Iterator[str]:
    if any(
        each["episodes"] > episodes for record in (old, new) for each in record.controllers.values()
    ):
        yield f"Metrics are compared over the first {episodes:,} episodes, which both hold."
    if not paired:
        yield "The seeds differ, so episodes are not paired and only large changes can show."
    for names, record, which in ((matched, old, "first"), (matched.values(), new, "second")):
        if left := [name for name in record.flights if name not in names]:
            yield f"Not compared, from the {which} run: {', '.join(left)}."
    if dropped := dropped_gates(old, new, matched):
        yield f"Gates that only the first has: {'; '.join(map(gate_name, dropped))}."


def _origin(record: Record) -> JsonObject:
    about = {"name": record.name, "created": record.created, "verdict": record.verdict}
    return {**about, **record.provenance}


def _unlike(conditions: list[InputChange]) -> InputError:
    named = [
        f"{each['input']} is {each['before']} in the first and {each['after']} in the second"
        for each in conditions[:_MOST_NAMED]
    ]
    named += [f"and {len(conditions) - _MOST_NAMED} more"] * (len(conditions) > _MOST_NAMED)
    return _refusal(
        f"they flew in different conditions: {'; '.join(named)}. "
        "`harness compare` takes such runs with --unlike."
    )


def _refusal(reason: str) -> InputError:
    return InputError(f"these results are not comparable: {reason}")
