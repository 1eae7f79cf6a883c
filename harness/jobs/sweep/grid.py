"""A sweep's cells, and how they are gathered into pieces of work."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from harness.core.errors import InputError
from harness.core.json_data import plain
from harness.jobs.cluster.journal import Piece
from harness.scenario.common import Scenario
from harness.scenario.draw import ranges
from harness.scenario.load import canonical_path, changed, changed_by_user
from harness.scenario.reading import parse_yaml

MAX_AXES = 6
MAX_CELLS = 10_000
MAX_ROWS = 50_000  # cells times controllers, each a summary in memory and in result.json
MAX_EPISODES = 20_000_000  # over all cells, for each controller
# Episodes in a piece of work: enough to keep a policy's batches efficient, and few enough to share
# out. It never depends on the workers, so neither does a network's rounding.
PIECE_EPISODES = 512

Value = int | float | str
Axes = dict[str, list[Value]]


@dataclass(frozen=True)
class CellBatch:
    """Cells that fly together, because they differ only in numbers that an episode can have."""

    scenario: Scenario
    cells: list[int]  # positions in the grid
    numbers: dict[str, list[float]]  # by dotted path, one for each cell

    def pieces(self) -> dict[str, Piece]:
        """The same episodes in each cell in turn, by the name under which they are saved."""
        scenario, names = self.scenario, list(self.scenario.controllers)
        indices = range(scenario.first_episode, scenario.first_episode + scenario.episodes)
        columns = {path: np.array(values)[:, None] for path, values in self.numbers.items()}
        return {
            f"cell{self.cells[0]}-episode{start}": Piece(
                scenario, names, indices[start : start + PIECE_EPISODES], columns
            )
            for start in range(0, len(indices), PIECE_EPISODES)
        }


def parse_axes(texts: Iterable[str]) -> Axes:
    """Axes from `PATH=FROM:TO:COUNT` or `PATH=A,B,C`."""
    axes: Axes = {}
    for text in texts:
        path, equals, values = (part.strip() for part in text.partition("="))
        where = f"--over {text}"
        if not (path and equals and values):
            raise InputError(f"{where}: expected PATH=FROM:TO:COUNT, as in payload.mass_g=0:400:9")
        if path in axes:
            raise InputError(f"{where}: {path} is swept twice")
        if ":" in values:
            axes[path] = _spaced(values, where)
        else:
            at = tuple(path.lower().split("."))
            axes[path] = [parse_yaml(v, where, numbered=False, path=at) for v in values.split(",")]
    return axes


def _spaced(text: str, where: str) -> list[Value]:
    try:
        first, last, count = map(float, text.split(":"))
    except ValueError:
        raise InputError(f"{where}: expected FROM:TO:COUNT, with a point for decimals") from None
    if not math.isfinite(first - last):
        raise InputError(f"{where}: FROM and TO must be finite")
    if not (count.is_integer() and (1 if first == last else 2) <= count <= MAX_CELLS):
        raise InputError(f"{where}: COUNT is the number of values, from 2 to {MAX_CELLS:,}")
    # Rounded, so that a cell is at 0.3, as a user would type it, and not at 0.30000000000000004.
    digits = 12 - math.ceil(math.log10(max(abs(first), abs(last)) or 1))
    return [round(value, digits) for value in np.linspace(first, last, int(count)).tolist()]


def checked_axes(over: Mapping[str, Iterable[object]]) -> Axes:
    """Axes within the limits, with numbers in rising order and whole ones as integers."""
    example = "{'latency_ms': [1, 2, 5]}"
    if not isinstance(over, Mapping):
        raise InputError(f"`over` is a dictionary, as in {example}, not {over!r}")
    for path, given in over.items():
        if not isinstance(path, str) or isinstance(given, str) or not np.iterable(given):
            raise InputError(
                f"`over` has a list for each path, as in {example}; {path} has {given!r}"
            )
    if not 1 <= len(over) <= MAX_AXES:
        raise InputError(f"a sweep is over 1 to {MAX_AXES} paths; give each as --over PATH=…")
    lists = {path: list(itertools.islice(values, MAX_CELLS + 1)) for path, values in over.items()}
    if (cells := math.prod(map(len, lists.values()))) > MAX_CELLS:
        raise InputError(f"{cells:,} cells are over the limit of {MAX_CELLS:,} for a sweep")
    axes: Axes = {}
    for path, listed in lists.items():
        values = plain(listed)
        if not values or not all(isinstance(value, Value) for value in values):
            raise InputError(f"--over {path}: expected finite numbers or names")
        values = [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]
        if len(set(values)) < len(values):
            raise InputError(f"--over {path}: a value is given twice")
        axes[path] = values if any(isinstance(v, str) for v in values) else sorted(values)
    for a, b in itertools.permutations(axes, 2):
        if f"{b}.".lower().startswith(f"{a}.".lower()):
            raise InputError(f"--over {a} and --over {b} set the same thing")
    return axes


def grid(axes: Axes) -> list[dict[str, Value]]:
    """Every cell's values. The last axis changes fastest."""
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def plan_batches(scenario: Scenario, axes: Axes) -> list[CellBatch]:
    """Check every cell's scenario, and gather the cells."""
    cells = grid(axes)
    if len(cells) * len(scenario.controllers) > MAX_ROWS:
        raise InputError(f"over a sweep's limit of {MAX_ROWS:,} rows, one a cell and controller")
    first = _at(scenario, cells[0])
    # An axis with one value has no cells to differ, so it is held to the rules of `--set`.
    if single := {path: values[0] for path, values in axes.items() if len(values) == 1}:
        changed_by_user(_at(scenario, cells[-1]), single)
    too_many = InputError(f"the cells are over a sweep's limit of {MAX_EPISODES:,} episodes")
    # No cell has fewer episodes than the first, unless a stick file is cut in several ways.
    recut = any(path.lower().startswith("maneuver") for path in axes)
    if not recut and first.episodes * len(cells) > MAX_EPISODES:
        raise too_many
    spans = {
        path: {"uniform": [values[0], values[-1]]}
        for path, values in axes.items()
        if _varies_by_episode(first, path, values)
    }
    groups: dict[tuple[tuple[str, Value], ...], list[int]] = defaultdict(list)
    for position, cell in enumerate(cells):
        groups[tuple(item for item in cell.items() if item[0] not in spans)].append(position)
    batches, total = [], 0
    for fixed, members in groups.items():
        # A range can be valid where one of its ends is not, as when a fault would never start.
        corners = itertools.product(*(span["uniform"] for span in spans.values()))
        for corner in corners if spans else ():
            _at(scenario, dict(fixed) | dict(zip(spans, corner, strict=True)))
        ranged = _at(scenario, dict(fixed) | spans)
        if (total := total + ranged.episodes * len(members)) > MAX_EPISODES:
            raise too_many
        size = max(1, PIECE_EPISODES // ranged.episodes)
        for start in range(0, len(members), size):
            some = members[start : start + size]
            numbers = {
                canonical_path(path): [float(cells[i][path]) for i in some] for path in spans
            }
            batches.append(CellBatch(ranged, some, numbers))
    return batches


def _varies_by_episode(scenario: Scenario, path: str, values: Sequence[Value]) -> bool:
    if any(isinstance(value, str) for value in values):
        return False
    try:
        ranged = changed(scenario, {path: {"uniform": [values[0], values[-1]]}})
        # A key that takes only some numbers, such as a motor's, is checked cell by cell.
        changed(
            scenario, {path: float(values[0]) + (float(values[-1]) - float(values[0])) / math.pi}
        )
    except InputError:
        return False
    return canonical_path(path) in ranges(ranged)


def _at(scenario: Scenario, values: Mapping[str, object]) -> Scenario:
    try:
        return changed(scenario, values)
    except InputError as error:
        cell = ", ".join(f"{path}={value}" for path, value in values.items())
        raise InputError(f"--over, at {cell}: {error}") from None
