"""A record on disk: result.json, and NumPy archives of its episodes and traces."""

import math
import zipfile
from collections import defaultdict
from dataclasses import fields
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from harness.core.arrays import Array
from harness.core.errors import InputError
from harness.core.files import replacing, write_whole
from harness.core.flights import Flights, Trace
from harness.core.json_data import JsonObject, to_json
from harness.core.metrics import Metric
from harness.judge.gates import GateResult
from harness.judge.older_records import upgrade_record
from harness.judge.record import Record, task_of
from harness.scenario.stored import RESULT, make_absolute, read_result
from harness.tasks import DEFAULT_TASK, TASKS

EPISODES = "episodes.npz"
TRACES = "traces.npz"

Arrays = dict[tuple[str, ...], Array]


def write_arrays(record: Record, folder: Path, *, compressed: bool = False) -> None:
    """Write what is too large for the JSON."""
    episodes: Arrays = {("parameters", path): each for path, each in record.parameters.items()}
    traces: Arrays = {}
    for name, flights in record.flights.items():
        episodes["diverged", name] = flights.diverged
        episodes["pilot_s", name] = flights.pilot_s
        episodes |= {("causes", name, cause): lost for cause, lost in flights.causes.items()}
        episodes |= {("metrics", name, metric): each for metric, each in flights.metrics.items()}
        for position, trace in enumerate(flights.traces):
            signals = {**trace.signals, "t_s": trace.t_s}
            traces |= {(name, str(position), signal): each for signal, each in signals.items()}
    for file, arrays in ((EPISODES, episodes), (TRACES, traces)):
        if arrays:
            # Quoted, so that no user's name reads as a path when the archive is unpacked.
            named: dict[str, Any] = {
                "/".join(quote(part, safe="").replace("..", "%2E%2E") for part in key): each
                for key, each in arrays.items()
            }
            with replacing(folder / file) as temporary:
                (np.savez_compressed if compressed else np.savez)(temporary, **named)


def write_result(record: Record, folder: Path) -> None:
    """Write result.json, whose presence says that the folder is complete."""
    write_whole(folder / RESULT, to_json(record.stored_in(folder).to_data()))


def read_record(path: Path | str, *, traces: bool = True) -> Record:
    """Read a record back from its folder or its result.json."""
    path = Path(path)
    file = path / RESULT if path.is_dir() else path
    data = read_result(file)
    del data["format"]
    try:
        return _record(data, file.parent, traces)
    except KeyError as error:
        raise InputError(f"{file}: the record lacks {error}") from None
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{file}: the record is damaged: {error}") from None


def _record(data: JsonObject, folder: Path, with_traces: bool) -> Record:
    controllers = data["controllers"]
    episodes = _read_arrays(folder / EPISODES) if controllers else {}
    if (task := data["scenario"].get("task", DEFAULT_TASK)) not in TASKS:
        raise InputError(f"{folder}: install the package that has its task, {task}")
    upgrade_record(data, episodes)
    make_absolute(data["scenario"], data.pop("relative_paths", ()), folder)
    data.pop("failures", None)  # which the episodes give again
    signals: dict[tuple[str, ...], dict[str, Array]] = defaultdict(dict)
    if with_traces and any(summary["traces"] for summary in controllers.values()):
        for key, each in _read_arrays(folder / TRACES).items():
            signals[key[:2]][key[2]] = each
    parameters = {key[1]: each for key, each in episodes.items() if key[0] == "parameters"}
    flights = {}
    for name, summary in controllers.items():
        traces = []
        for position, about in enumerate(summary["traces"] if with_traces else []):
            kept = signals[name, str(position)]
            traces.append(Trace(kept.pop("t_s"), kept, about["label"], about["episode"]))
        metrics = {metric: episodes["metrics", name, metric] for metric in summary["metrics"]}
        diverged = episodes["diverged", name]
        if any(len(each) != summary["episodes"] for each in (diverged, *metrics.values())):
            raise ValueError(f"{EPISODES} belongs to another run")
        causes = {cause: episodes["causes", name, cause] for cause in summary.get("causes", ())}
        pilot_s = episodes.get(("pilot_s", name), np.empty(0))
        flights[name] = Flights(metrics, diverged, traces, summary["facts"], pilot_s, causes)
        task_of(data["scenario"]).upgrade_flights(flights[name], data["scenario"], parameters)
    rebuilt: JsonObject = {
        "metrics": tuple(Metric(**each) for each in data.pop("metrics", ())),
        "gates": [_gate(gate) for gate in data.pop("gates")],
        "flights": flights,
        "parameters": parameters,
        "folder": folder,
        "top_level": data,  # what is left once the record's own keys are taken out
    }
    own = {
        field.name: data.pop(field.name) for field in fields(Record) if field.name not in rebuilt
    }
    return Record(**own, **rebuilt)


def _gate(data: JsonObject) -> GateResult:
    low, high = data["ci95"]
    numbers: JsonObject = {
        "value": math.nan if data["value"] is None else data["value"],
        "ci95": (-math.inf if low is None else low, math.inf if high is None else high),
    }
    keys = {field.name for field in fields(GateResult)} & data.keys()
    return GateResult(**{key: (data | numbers)[key] for key in keys})


def _read_arrays(file: Path) -> Arrays:
    try:
        with np.load(file, allow_pickle=False) as archive:
            return {tuple(map(unquote, key.split("/"))): archive[key] for key in archive.files}
    except FileNotFoundError:
        raise InputError(f"{file}: missing; keep the whole result folder together") from None
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        raise InputError(f"{file}: damaged") from None
