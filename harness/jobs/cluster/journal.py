"""Finished pieces of a long job, saved as they arrive so that it can be resumed."""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from harness.core.errors import InputError
from harness.core.files import file_name, new_output_folder, replacing, write_whole
from harness.core.flights import Flights
from harness.judge.record import plain
from harness.judge.store import RESULT, read_record

_MARKER = Path("work", "job.json")


class Journal:
    """The `work/` folder of one job's output."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def has(self, piece: str) -> bool:
        return self._file(piece).exists()

    def save(self, piece: str, flights: Mapping[str, Flights]) -> None:
        """Keep each controller's metrics and facts, but not its traces."""
        about = {
            name: plain([list(each.metrics), each.facts, each.pilot_s, list(each.causes)])
            for name, each in flights.items()
        }
        arrays: dict[str, Any] = {
            str(position): np.array(
                [each.diverged, *each.metrics.values(), *each.causes.values()], np.float64
            )
            for position, each in enumerate(flights.values())
        }
        with replacing(self._file(piece)) as temporary:
            np.savez(temporary, about=json.dumps(about), **arrays)

    def load(self, piece: str) -> dict[str, Flights]:
        flights = {}
        try:
            with np.load(self._file(piece), allow_pickle=False) as archive:
                about = json.loads(str(archive["about"]))
                for position, (name, (metrics, facts, pilot_s, causes)) in enumerate(about.items()):
                    diverged, values, lost = np.split(archive[str(position)], [1, 1 + len(metrics)])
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

    def is_complete(self) -> bool:
        """Whether the job reached a verdict. Its record is then never written again."""
        published = (self.folder / RESULT).exists()
        return published and read_record(self.folder, traces=False).verdict != "error"

    def _file(self, piece: str) -> Path:
        return self.folder / _MARKER.parent / f"{piece}.npz"


def open_journal(out: Path | None, name: str, fingerprint: str, resume: bool) -> Journal:
    """A new output folder, or with `resume` the one that this same job began.

    `fingerprint`, from `parcel.fingerprint`, covers all that the results depend on. Resuming with
    no `out` takes the job's newest folder under `results/`; with an unused `out`, it starts there.
    """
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
