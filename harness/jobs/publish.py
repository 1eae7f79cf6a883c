"""Write a record and its reports into a folder."""

from pathlib import Path

import numpy as np

from harness.core.arrays import Array
from harness.core.csv_file import write_table
from harness.core.files import write_whole
from harness.judge import store
from harness.judge.record import Record
from harness.report.html import render_html
from harness.report.junit import render_junit
from harness.report.markdown import render_markdown

CSV_MAX_EPISODES = 10_000  # beyond this, printing the numbers would take longer than flying


def publish(record: Record, folder: Path) -> None:
    """Fill a folder from `new_output_folder`. result.json, the mark of a whole record, is last."""
    record = record.stored_in(folder)
    store.write_arrays(record, folder)
    _write_episodes_csv(record, folder / "episodes.csv")
    try:
        page = render_html(record, _files_beside(folder))
    except Exception:
        # The record is whole, and a fault in a plot must not cost hours of flying.
        store.write_result(record, folder)
        raise
    write_whole(folder / "report.html", page)
    write_whole(folder / "summary.md", render_markdown(record))
    write_whole(folder / "junit.xml", render_junit(record))
    store.write_result(record, folder)


def _files_beside(folder: Path) -> list[str]:
    """Those that are there or about to be, and the reports in its subfolders."""
    found = [*folder.glob("[!.]*"), *folder.glob("*/report.html"), *folder.glob("*/*.yaml")]
    names = {path.relative_to(folder).as_posix() for path in found if path.is_file()}
    return sorted((names | {"result.json", "summary.md", "junit.xml"}) - {"report.html"})


def _write_episodes_csv(record: Record, path: Path) -> None:
    episodes = max((len(flights.diverged) for flights in record.flights.values()), default=0)
    if not 1 < episodes <= CSV_MAX_EPISODES:
        return
    first = record.first_episode
    metrics = list(dict.fromkeys(m for flights in record.flights.values() for m in flights.metrics))
    drawn = {path: each for path, each in record.parameters.items() if len(each) >= episodes}
    parts: list[list[Array]] = []
    for name, flights in record.flights.items():
        n = len(flights.diverged)
        numbers = [*drawn.values(), *(flights.metrics.get(m, np.full(n, np.nan)) for m in metrics)]
        causes = np.array([flights.cause(position) for position in range(n)], object)
        named = [np.full(n, name, object), first + np.arange(n), flights.diverged]
        parts.append([*named, *(each[:n] for each in numbers), causes])
    header = ["controller", "episode", "diverged", *drawn, *metrics, "cause"]
    write_table(path, header, map(np.concatenate, zip(*parts, strict=True)))
