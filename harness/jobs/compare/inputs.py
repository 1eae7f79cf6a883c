"""What differed in the inputs of two runs."""

import copy
from collections.abc import Iterator, Mapping
from pathlib import Path

from harness.core.betaflight import Tune
from harness.core.betaflight.versions import Version
from harness.core.json_data import JsonObject, leaves
from harness.judge.record import Record
from harness.report.blocks import words
from harness.report.sections.compare import InputChange
from harness.report.wording import gate_name
from harness.scenario.fields import defaults_of
from harness.scenario.migrate import upgrade_scenario

DRAW_KEYS = ("seed", "first_episode")
# Scenario keys that leave the conditions of flight as they are.
_FREE_KEYS = {"format", "name", "description", "controllers", "metrics", "gates", *DRAW_KEYS}
_LABELS = ("airframe.name", "airframe.assumed")
_HASH_DIGITS = 12


def changed_conditions(old: Record, new: Record) -> list[InputChange]:
    """In the aircraft and what it met."""
    return list(_changes(_conditions(old), _conditions(new)))


def changed_controllers(old: Record, new: Record, matched: Mapping[str, str]) -> list[InputChange]:
    """`matched` maps the first's controllers to the second's."""
    found: list[InputChange] = []
    for a, b in matched.items():
        before, after = _controller(old, a), _controller(new, b)
        tunes = [_settings(old, a), _settings(new, b)]
        if all(tunes):
            shared = tunes[0].keys() & tunes[1].keys()  # versions have different settings
            before |= {name: value for name, value in tunes[0].items() if name in shared}
            after |= {name: value for name, value in tunes[1].items() if name in shared}
        found += _changes(before, after, f"{b}: ")
    return found


def changed_setup(old: Record, new: Record) -> list[InputChange]:
    """In the rig, the commit, the packages and the machine."""
    return list(_changes(_setup(old), _setup(new)))


def changed_test(old: Record, new: Record) -> list[InputChange]:
    """In which episodes were drawn, and how they were judged."""
    shared = set(map(gate_name, old.gates)) & set(map(gate_name, new.gates))

    def own(record: Record) -> JsonObject:
        gates = "; ".join(name for name in map(gate_name, record.gates) if name not in shared)
        sources = {
            f"metrics.{name}": f"code of hash {digest[:_HASH_DIGITS]}"
            for name, digest in record.provenance.get("metrics", {}).items()
        }
        drawn = {key: record.scenario.get(key) for key in DRAW_KEYS}
        return drawn | sources | {"gates": gates or None}

    return list(_changes(own(old), own(new)))


def _changes(old: JsonObject, new: JsonObject, prefix: str = "") -> Iterator[InputChange]:
    before, after = dict(leaves(old)), dict(leaves(new))
    for path in before | after:
        if before.get(path) != after.get(path):
            texts = [
                words(side[path]) if side.get(path) is not None else "none"
                for side in (before, after)
            ]
            if texts[0] == texts[1]:  # they differ in a late digit
                texts = [str(before[path]), str(after[path])]
            yield {"input": prefix + path, "before": texts[0], "after": texts[1]}


def _conditions(record: Record) -> JsonObject:
    scenario = copy.deepcopy(record.scenario)
    upgrade_scenario(scenario)
    # A record lacks the keys that were added after it, and flew as their defaults do.
    stated = dict(leaves(defaults_of(record.task.schema))) | _by_file_name(scenario)
    conditions = {
        path: value
        for path, value in stated.items()
        if not any(f"{path}.".startswith(f"{key}.") for key in (*_FREE_KEYS, *_LABELS))
    }
    # A file of sticks or of a path is known by its content, whatever it is called.
    digests = {
        "maneuver.path": record.provenance.get("sticks_sha256"),
        "trajectory.path": record.provenance.get("path_sha256"),
    }
    for key, digest in digests.items():
        if digest:
            conditions[key] = f"a file of hash {digest[:_HASH_DIGITS]}"
    return conditions


def _controller(record: Record, name: str) -> JsonObject:
    spec, facts = record.scenario.get("controllers", {}).get(name, {}), record.flights[name].facts
    found = _by_file_name({key: value for key, value in spec.items() if key != "set"})
    found |= {key: facts[key] for key in ("loop_hz", "betaflight_version") if key in facts}
    if digest := record.provenance.get("policies", {}).get(name):
        found["hash"] = digest[:_HASH_DIGITS]
    return found


def _settings(record: Record, name: str) -> JsonObject:
    """Every setting of a tune. A record holds only those that are not its version's defaults."""
    facts = record.flights[name].facts
    if "betaflight_version" not in facts:
        return {}
    major, minor, patch = map(int, facts["betaflight_version"].split("."))
    return {**Tune(Version((major, minor, patch), target="")).values, **facts["settings"]}


def _setup(record: Record) -> JsonObject:
    provenance = record.provenance
    own = {"rig": provenance.get("rig"), "git commit": provenance.get("commit")}
    return own | provenance.get("versions", {}) | {"machine": provenance.get("machine")}


def _by_file_name(data: JsonObject) -> JsonObject:
    """By dotted path, and without the folders of files, which differ between checkouts."""
    return {
        path: Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value
        for path, value in leaves(data)
    }
