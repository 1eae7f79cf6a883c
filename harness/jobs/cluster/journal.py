"""Fly a long job in pieces, and save each as it arrives so that the job can be resumed."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness.core.arrays import Floats, Ints
from harness.core.errors import InputError
from harness.core.files import file_name, new_output_folder, replacing, write_whole
from harness.core.flights import Flights
from harness.core.json_data import plain
from harness.jobs.cluster.pool import Pool
from harness.judge.record import Record
from harness.judge.store import read_record
from harness.rigs.base import make_rig
from harness.scenario.common import Scenario
from harness.scenario.draw import draw
from harness.scenario.stored import RESULT

_MARKER = Path("work", "job.json")


class Piece(NamedTuple):
    """Episodes that one worker flies with each of the named controllers.

    `indices` and `overrides` broadcast together, so a column of values flies every index at each.
    """

    scenario: Scenario
    controllers: list[str]
    indices: Ints | range
    overrides: Mapping[str, Floats]  # in place of what would be drawn, by dotted path


def _fly_piece(
    scenario: Scenario, names: list[str], indices: Ints | range, overrides: Mapping[str, Floats]
) -> dict[str, Flights]:
    controllers = {name: scenario.controllers[name] for name in names}
    alone = scenario.model_copy(
        update={"controllers": controllers, "gates": scenario.windowed_gates()}
    )
    index, *values = (each.ravel() for each in np.broadcast_arrays(indices, *overrides.values()))
    episodes = draw(alone, index, overrides=dict(zip(overrides, values, strict=True)))
    with make_rig(alone) as rig:
        return {name: rig.fly(episodes, name, traces=False) for name in names}


class Journal:
    """The `work/` folder of one job's output."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def has(self, piece: str) -> bool:
        return self._file(piece).exists()

    def fly(self, pool: Pool, pieces: Mapping[str, Piece]) -> Iterator[str]:
        """Yield each piece's name once it can be loaded. Those saved earlier are not flown."""
        unflown = {name: piece for name, piece in pieces.items() if not self.has(name)}
        yield from (name for name in pieces if name not in unflown)
        for name, flights in pool.map(_fly_piece, unflown):
            self.save(name, flights)
            yield name

    def save(self, piece: str, flights: Mapping[str, Flights]) -> None:
        """Keep each controller's metrics and facts, but not its traces."""
        about = {
            name: plain([list(each.metrics), each.facts, each.pilot_s, list(each.causes)])
            for name, each in flights.items()
        }
        arrays = [
            np.array([each.diverged, *each.metrics.values(), *each.causes.values()], np.float64)
            for each in flights.values()
        ]
        with replacing(self._file(piece)) as temporary:
            np.savez(temporary, *arrays, about=json.dumps(about))

    def load(self, piece: str) -> dict[str, Flights]:
        flights = {}
        try:
            with np.load(self._file(piece), allow_pickle=False) as archive:
                about = json.loads(str(archive["about"]))
                for position, (name, (metrics, facts, pilot_s, causes)) in enumerate(about.items()):
                    diverged, values, lost = np.split(
                        archive[f"arr_{position}"], [1, 1 + len(metrics)]
                    )
                    flights[name] = Flights(
                        dict(zip(metrics, values, strict=True)),
                        diverged[0] > 0,
                        [],
                        facts,
                        np.array(pilot_s),
                        dict(zip(causes, lost > 0, strict=True)),
                    )
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
            raise InputError(f"{self._file(piece)}: damaged; delete it to fly it again") from None
        return flights

    def finished(self) -> Record | None:
        """The job's record, if it reached a verdict. That is then never written again."""
        record = read_record(self.folder) if (self.folder / RESULT).exists() else None
        return record if record and record.verdict != "error" else None

    def _file(self, piece: str) -> Path:
        return self.folder / _MARKER.parent / f"{piece}.npz"


def open_journal(out: Path | str | None, name: str, fingerprint: str, resume: bool) -> Journal:
    """A new output folder, or with `resume` the one that this same job began.

    `fingerprint`, from `bundle.fingerprint`, covers all that the results depend on. Resuming with
    no `out` takes the job's newest folder under `results/`; with an unused `out`, it starts there.
    """
    out = None if out is None else Path(out)
    marker = json.dumps({"format": 1, "fingerprint": fingerprint}).encode()
    if resume and out is None:
        begun = Path("results").glob(f"{file_name(name)}-*/{_MARKER.as_posix()}")
        same = [file for file in begun if file.read_bytes() == marker]
        if not same:
            raise InputError(
                "--resume: results/ has no start of this job; give its folder as --out"
            )
        return Journal(max(same, key=lambda file: file.stat().st_mtime).parents[1])
    if out is not None and (out / _MARKER).exists():
        if not resume:
            raise InputError(f"{out} holds earlier work; go on with --resume, or use another --out")
        if (out / _MARKER).read_bytes() != marker:
            raise InputError(
                f"cannot resume {out}: the scenario, its files, the options or quad-harness itself "
                "changed since it began"
            )
        return Journal(out)
    folder = new_output_folder(out, name)
    (folder / _MARKER.parent).mkdir()
    write_whole(folder / _MARKER, marker)
    return Journal(folder)
