"""How a command that made records ends: it prints them, and exits by their verdict."""

from __future__ import annotations

import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import typer

if TYPE_CHECKING:
    from harness.judge.record import Record

logger = logging.getLogger(__name__)

EXIT_STATUS = {"pass": 0, "ungated": 0, "fail": 1, "error": 3}


def finish(records: Sequence[Record], folders: Sequence[Path], as_json: bool) -> NoReturn:
    """With `as_json`, print the record, or a list of them if there are several."""
    from harness.core.json_data import to_json
    from harness.judge.gates import overall

    records = [record.stored_in(folder) for record, folder in zip(records, folders, strict=True)]
    if as_json:
        data = [record.to_data() for record in records]
        sys.stdout.write(to_json(data[0] if len(data) == 1 else data))
    else:
        from harness.report.terminal import print_records

        print_records(records)
    for record in records:
        if record.error is not None:
            logger.error("%s", record.error)
    raise typer.Exit(EXIT_STATUS[overall(record.verdict for record in records)])
