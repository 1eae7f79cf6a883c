"""Say which metrics changed between two stored runs."""

import copy
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from harness.core.arrays import Floats
from harness.core.errors import InputError, suggest
from harness.core.flights import Flights
from harness.core.metrics import Catalogue
from harness.jobs.compare.regressions import dropped_gates, new_failures
from harness.judge.changes import mean_changes
from harness.judge.gates import Verdict
from harness.judge.intervals import Interval
from harness.judge.losses import losses_in_words
from harness.judge.record import Record, build_record
from harness.judge.store import read_record
from harness.report.wording import gate_name
from harness.scenario.airframe import invalid_twin
from harness.scenario.common import MIN_GATED_EPISODES
from harness.scenario.migrate import upgrade_scenario

ROUNDING_PCT = 0.001  # float32 arithmetic differs by about this much between processors
# Scenario keys that leave the conditions of flight as they are.
_FREE_KEYS = {"format", "name", "description", "controllers", "gates", "seed", "first_episode"}
_DRAW_KEYS = ("seed", "first_episode")
_DIVERGED = "diverged_pct"


@dataclass(frozen=True)
class Change:
    controller: str
    metric: str
    before: float
    after: float
    interval: tuple[float, float]  # of after − before
    outcome: str  # "worse", "better" or "same"
    tolerated: bool  # it moved beyond noise and rounding, and is "same" only by the tolerance


def compare(
    before: Record | Path | str,
    after: Record | Path | str,
    *,
    pairs: Mapping[str, str] | None = None,
    tolerance_pct: float = ROUNDING_PCT,
) -> Record:
    """Compare two records or result folders; the verdict is `fail` if any metric got worse.

    `pairs` maps controllers of `before` to those of `after`; by default, names are matched. Two
    rigs, two logs or two bench checks are shown side by side, with the verdict `ungated`. A lost
    episode in the second, or a gate that newly fails, fails any comparison.
    """
    if not 0 <= tolerance_pct < math.inf:
        raise InputError("--tolerance-pct is a percentage, from 0")
    old, new = _record(before), _record(after)
    _check_comparable(old, new)
    matched = _match(old, new, pairs)
    flights = {
        a if a == b else f"{a} to {b}": (old.flights[a], new.flights[b]) for a, b in matched.items()
    }
    changes = find_changes(flights, new.catalogue, tolerance_pct)
    episodes = len(next(iter(flights.values()))[0].diverged)
    paired = all(old.scenario.get(key) == new.scenario.get(key) for key in _DRAW_KEYS)
    sides = ["before", "after"]
    verdict: Verdict = "ungated"
    if old.kind != "run" or (episodes == 1 and not paired):
        sides = [old.name, new.name] if old.name != new.name else sides
        headline = "Single flights, side by side. Nothing tells a change from noise here."
    elif (rigs := [_rig(old), _rig(new)])[0] != rigs[1]:
        sides, headline = rigs, f"The gap between the {rigs[0]} and {rigs[1]} rigs."
    elif 1 < episodes < MIN_GATED_EPISODES:
        raise _refusal(f"{episodes} episodes would hide a change; fly {MIN_GATED_EPISODES} or more")
    else:
        verdict, headline = _conclude(changes, tolerance_pct)
    side_by_side = verdict == "ungated"
    failures = new_failures(old, new, matched, alike=not side_by_side)
    if failures:
        more = f" ({len(failures) - 1} more below.)" if len(failures) > 1 else ""
        verdict, headline = "fail", f"{failures[0]}{more} {headline}"
    elif lost := [
        losses_in_words(n, each) for n, each in new.controllers.items() if each["diverged"]
    ]:
        verdict = "fail"
        headline = (
            f"The second result loses the aircraft, as the first did: {'; '.join(lost)}. {headline}"
        )
    elif new.verdict == "fail":
        headline += " Both results fail by themselves."
    shown = {
        f"{name} ({side})": replace(record.flights[name], traces=record.flights[name].traces[:1])
        for pair in matched.items()
        for name, side, record in zip(pair, sides, (old, new), strict=True)
    }
    return build_record(
        old.name if old.name == new.name else f"{old.name} and {new.name}",
        "compare",
        shown,
        [],
        scenario={key: value for key, value in new.scenario.items() if key == "task"},
        metrics=new.metrics,
        provenance={"before": _origin(old), "after": _origin(new)},
        details={
            "sides": sides,
            "side_by_side": side_by_side,
            "episodes": episodes,
            "paired": paired,
            "tolerance_pct": tolerance_pct,
            "changes": [vars(change) for change in changes],
            "new_failures": failures,
            "notes": list(_notes(old, new, matched, paired or episodes == 1)),
        },
        verdict=verdict,
        headline=headline,
        only_shown=shown,
    )


def find_changes(
    flights: Mapping[str, tuple[Flights, Flights]],
    catalogue: Catalogue,
    tolerance_pct: float = ROUNDING_PCT,
) -> list[Change]:
    """Test every metric of every controller's flights, before and after, as one family."""
    samples = [
        (name, *sample) for name, pair in flights.items() for sample in _samples(*pair, catalogue)
    ]
    differences = [new - old for _, _, old, new, _ in samples]
    if differences and len(differences[0]) == 1:
        found = [Interval(*[float(each[0])] * 3) for each in differences]
    else:
        found = mean_changes(differences)
    changes = []
    for (name, metric, old, new, broke), interval in zip(samples, found, strict=True):
        both = np.isfinite(old) & np.isfinite(new)
        means = [_mean(each[both] if both.any() else each) for each in (old, new)]
        outcome = "same"
        moved = interval.low > 0 or interval.high < 0
        if moved and abs(interval.value) > abs(means[0]) * tolerance_pct / 100:
            rose = interval.value > 0
            outcome = (
                "worse" if rose == (catalogue.describe(metric).better == "lower") else "better"
            )
        bounds = (interval.low, interval.high)
        if broke:
            outcome, bounds = "worse", (-math.inf, math.inf)
            means = [_mean(old), _mean(new) if metric == _DIVERGED else math.nan]
        real = moved and abs(interval.value) > abs(means[0]) * ROUNDING_PCT / 100
        tolerated = bool(real) and outcome == "same"
        changes.append(Change(name, metric, means[0], means[1], bounds, outcome, tolerated))
    return changes


def _samples(
    old: Flights, new: Flights, catalogue: Catalogue
) -> Iterator[tuple[str, Floats, Floats, bool]]:
    """Each metric's values, NaN where they cannot be used, and whether it is worse outright."""
    if old.diverged.any() or new.diverged.any():
        a, b = (np.where(each.diverged, 100.0, 0.0) for each in (old, new))
        yield _DIVERGED, a, b, bool(b.sum() > a.sum())
    for metric, values in old.metrics.items():
        a, b = (
            np.where(np.isfinite(each) & ~flights.diverged, each, np.nan)
            for each, flights in ((values, old), (new.metrics.get(metric, np.nan), new))
        )
        if np.isnan(a).all():
            continue
        lost = np.isnan(b) & ~np.isnan(a) & ~new.diverged
        conditional = catalogue.describe(metric).kind == "conditional"
        yield metric, a, b, bool(np.isnan(b).all() or (lost.any() and not conditional))


def _mean(values: Floats) -> float:
    finite = values[np.isfinite(values)]
    return float(finite.mean()) if len(finite) else math.nan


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


def _record(source: Record | Path | str) -> Record:
    if isinstance(source, Record):
        return source
    if Path(source).is_file() and Path(source).suffix.lower() != ".json":
        raise InputError(
            f"{source}: not a result; give a folder from `harness run` or `harness log score`"
        )
    return read_record(source)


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
    if old.kind != "run":
        return
    if differences := list(_differences(_conditions(old), _conditions(new), "")):
        more = f"; and {len(differences) - 5} more" if len(differences) > 5 else ""
        raise _refusal(f"they flew in different conditions: {'; '.join(differences[:5])}{more}")


def _conditions(record: Record) -> dict[str, Any]:
    scenario = copy.deepcopy(record.scenario)
    upgrade_scenario(scenario)
    conditions = {key: value for key, value in scenario.items() if key not in _FREE_KEYS}
    # A stick file is known by its content, since two checkouts keep it in different places.
    if digest := record.provenance.get("sticks_sha256"):
        conditions["maneuver"] = {**conditions["maneuver"], "path": f"a file of hash {digest[:12]}"}
    return conditions


def _differences(old: Any, new: Any, path: str) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    elif old != new and path != "airframe.name":
        yield f"{path} is {old} in the first and {new} in the second"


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
    counts = set()
    for pair in matched.items():
        for name, record in zip(pair, (old, new), strict=True):
            if name not in record.flights:
                raise InputError(f"--pair: no controller '{name}'; {suggest(name, record.flights)}")
            counts.add(len(record.flights[name].diverged))
    if len(counts) > 1:
        raise _refusal(f"they have {min(counts)} and {max(counts)} episodes")
    return matched


def _notes(old: Record, new: Record, matched: dict[str, str], paired: bool) -> Iterator[str]:
    if not paired:
        yield "The seeds differ, so episodes are not paired and only large changes can show."
    for names, record, which in ((matched, old, "first"), (matched.values(), new, "second")):
        if left := [name for name in record.flights if name not in names]:
            yield f"Not compared, from the {which} run: {', '.join(left)}."
    if dropped := dropped_gates(old, new, matched):
        yield f"Gates that only the first has: {'; '.join(map(gate_name, dropped))}."


def _rig(record: Record) -> str:
    return str(record.provenance.get("rig"))


def _origin(record: Record) -> dict[str, Any]:
    about = {"name": record.name, "created": record.created, "verdict": record.verdict}
    return about | record.provenance


def _refusal(reason: str) -> InputError:
    return InputError(f"these results are not comparable: {reason}")
