"""What a sweep found: each cell's verdict, the boundaries, and the table of it all."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np

from harness.core.arrays import Floats
from harness.core.csv_file import write_csv
from harness.core.flights import Flights
from harness.jobs.sweep.grid import Axes, Value
from harness.judge.gates import GateResult, Verdict, judge_gates, overall
from harness.judge.losses import count_losses, losses_in_words
from harness.judge.record import ControllerScores, summarise_metric
from harness.report.units import exact
from harness.report.wording import listed, outcome
from harness.scenario.common import Scenario

_MAX_STRETCHES = 5  # of passing or failing values, that are still worth listing
_ROUNDING = 1e-5  # of a mean; a network rounds differently in another batch
_BOUNDS = ("low", "high", "worst")


@dataclass(frozen=True)
class Cell:
    at: dict[str, Value]
    episodes: int
    gates: list[GateResult]
    # By controller: the lost episodes and `metrics` as in a run's record, though only the shown
    # metrics have more than a mean.
    controllers: dict[str, ControllerScores]

    def verdict(self, controller: str | None = None) -> Verdict:
        """That of one controller, or of all. A lost episode fails, gated or not."""
        if any(e["diverged"] for name, e in self.controllers.items() if controller in (None, name)):
            return "fail"
        return overall(gate.verdict for gate in self.gates if controller in (None, gate.controller))

    def to_data(self, shown: Sequence[str]) -> dict[str, object]:
        controllers = {
            name: {
                "verdict": self.verdict(name),
                **each,
                "metrics": {metric: each["metrics"].get(metric) for metric in shown},
            }
            for name, each in self.controllers.items()
        }
        keys = ("verdict", "value", "ci95", "reason")
        gates = [{key: getattr(gate, key) for key in keys} for gate in self.gates]
        return {
            "at": self.at,
            "verdict": self.verdict(),
            "controllers": controllers,
            "gates": gates,
        }


class Boundary(TypedDict):
    """Where one controller passes along the first axis, as the record holds it."""

    controller: str
    at: dict[str, Value]  # on the other axes
    passes: list[Value]
    fails: list[Value]
    summary: str


def shown_metrics(scenario: Scenario, flights: Mapping[str, Flights]) -> list[str]:
    """The task's first metric, and the gated ones."""
    first = list(next(iter(flights.values())).metrics)[:1]
    return list(dict.fromkeys([*first, *(gate.measured for gate in scenario.gates)]))


def judge_cell(scenario: Scenario, at: dict[str, Value], flights: Mapping[str, Flights]) -> Cell:
    shown, catalogue = shown_metrics(scenario, flights), scenario.catalogue()
    controllers: dict[str, ControllerScores] = {
        name: {
            **count_losses(each, scenario.first_episode),
            "metrics": {
                metric: summarise_metric(each, metric, catalogue, with_interval=metric in shown)
                for metric in each.metrics
            },
        }
        for name, each in flights.items()
    }
    return Cell(at, scenario.episodes, judge_gates(flights, scenario.gates, catalogue), controllers)


def boundaries(axes: Axes, cells: Sequence[Cell]) -> list[Boundary]:
    """Where along the first axis each controller's gates hold, for each value of the others."""
    path = next(iter(axes))
    found: list[Boundary] = []
    for at, line in _lines(path, cells).items():
        for controller in dict.fromkeys(gate.controller for gate in line[0].gates):
            passed = np.array([cell.verdict(controller) == "pass" for cell in line])
            values = [cell.at[path] for cell in line]
            summary = _in_words(path, values, passed.tolist())
            if passed.all() and _changes_nothing(path, line, controller):
                summary = "passes, but this axis changes nothing for it"
            found.append(
                {
                    "controller": controller,
                    "at": dict(at),
                    "passes": list(itertools.compress(values, passed)),
                    "fails": list(itertools.compress(values, ~passed)),
                    "summary": summary,
                }
            )
    return found


def idle_axes(axes: Axes, cells: Sequence[Cell]) -> list[str]:
    """Those along which every controller flew alike, such as the motor of a fault that is off."""
    return [
        path
        for path in axes
        if all(
            _changes_nothing(path, line, controller)
            for line in _lines(path, cells).values()
            for controller in line[0].controllers
        )
    ]


def _lines(path: str, cells: Sequence[Cell]) -> dict[tuple[tuple[str, Value], ...], list[Cell]]:
    """The cells along one axis, for each value of the others."""
    lines = defaultdict(list)
    for cell in cells:
        lines[tuple(item for item in cell.at.items() if item[0] != path)].append(cell)
    return lines


def _changes_nothing(path: str, line: Sequence[Cell], controller: str) -> bool:
    if len(line) == 1 or path.lower().startswith("gates."):
        return False

    def measured(cell: Cell) -> Floats:
        own = cell.controllers[controller]
        means = [entry["mean"] for entry in own["metrics"].values()]
        gated = [gate.value for gate in cell.gates if gate.controller == controller]
        return np.array([own["diverged"], *means, *gated], np.float64)

    first = measured(line[0])
    return all(
        len(each) == len(first) and np.allclose(each, first, _ROUNDING, 0, equal_nan=True)
        for each in map(measured, line[1:])
    )


def _in_words(path: str, values: list[Value], passed: list[bool]) -> str:
    if not any(passed):
        return "fails at every value"
    if all(passed):
        return "passes at every value"
    if any(isinstance(value, str) for value in values):
        return f"passes only at {', '.join(map(str, itertools.compress(values, passed)))}"
    runs = [
        (passes, [value for value, _ in run])
        for passes, run in itertools.groupby(zip(values, passed, strict=True), lambda pair: pair[1])
    ]
    if len(runs) > _MAX_STRETCHES:
        return f"passes at {sum(passed)} of {len(values)} values, with no clear boundary"
    words = []
    for passes, run in runs:
        span = ("at" if len(run) == 1 else f"from {run[0]:g} to") + f" {exact(run[-1], path)}"
        words.append(f"{'passes' if passes else 'fails'} {span}")
    return listed(words)


def write_table(path: Path, axes: Axes, cells: Sequence[Cell], shown: Sequence[str]) -> None:
    """A row for each cell and controller."""
    entries = [(cell, *item) for cell in cells for item in cell.controllers.items()]
    metrics = list(dict.fromkeys(metric for *_, each in entries for metric in each["metrics"]))
    header = [*axes, "controller", "verdict", "episodes", "diverged", *metrics]
    header += [f"{metric}_{bound}" for metric in shown for bound in _BOUNDS]
    rows = []
    for cell, name, each in entries:
        row: list[object] = [
            *cell.at.values(),
            name,
            cell.verdict(name),
            cell.episodes,
            each["diverged"],
        ]
        row += [each["metrics"].get(metric, {}).get("mean") for metric in metrics]
        for metric in shown:
            entry = each["metrics"].get(metric, {})
            row += [*entry.get("ci95", [None, None]), entry.get("worst")]
        failed = [g for g in cell.gates if g.controller == name and g.verdict != "pass"]
        rows.append([*row, " | ".join(map(outcome, failed)), losses_in_words(name, each)])
    write_csv(path, [*header, "failed_gates", "losses"], rows)
