"""Fly a scenario over a grid of values, and find where its gates start to fail."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np

from harness.core.errors import InputError, RigError, suggest
from harness.core.flights import Flights, join
from harness.jobs.check import check_controllers
from harness.jobs.cluster.bundle import fingerprint
from harness.jobs.cluster.journal import Journal, Piece, open_journal
from harness.jobs.cluster.pool import Pool, open_pool
from harness.jobs.publish import publish
from harness.jobs.run import provenance, with_trained_policies
from harness.jobs.sweep.cells import (
    Cell,
    boundaries,
    idle_axes,
    judge_cell,
    shown_metrics,
    write_table,
)
from harness.jobs.sweep.grid import Axes, CellBatch, checked_axes, grid, plan_batches
from harness.judge.gates import overall
from harness.judge.record import Record, build_record
from harness.report.wording import gate_name, subject
from harness.scenario.airframe import invalid_twin
from harness.scenario.common import Scenario
from harness.scenario.load import load_scenario, to_data
from harness.scenario.stored import RESULT

Progress = Callable[[int, int], None]


def sweep(
    scenario: Scenario | Path | str,
    over: Mapping[str, Iterable[object]],
    *,
    out: Path | str | None = None,
    cluster: str | None = None,
    workers: int | None = None,
    resume: bool = False,
    progress: Progress | None = None,
) -> tuple[Record, Path]:
    """Judge the scenario at every combination of `over`'s values, by dotted path.

    Returns the record, whose verdict is `fail` if any cell fails or an axis changes nothing, and
    its folder. `progress` is told how many cells are finished, and of how many.
    """
    axes = checked_axes(over)
    if not isinstance(scenario, Scenario):
        scenario = load_scenario(scenario, later=axes)
    scenario, batches = _plan(scenario, axes)
    made_from = fingerprint("sweep", axes, *_distinct_scenarios(batches))
    with open_pool(cluster, workers) as pool:
        journal = open_journal(out, f"sweep-{scenario.name}", made_from, resume)
        if finished := journal.finished():
            return finished, journal.folder
        (journal.folder / RESULT).unlink(missing_ok=True)
        work = _Sweep(scenario, axes, journal, progress)
        try:
            work.fly(batches, pool)
        except RigError as error:
            return work.publish(str(error)), journal.folder
        except KeyboardInterrupt:
            work.publish("interrupted")
            raise
    return work.publish(None), journal.folder


def _plan(scenario: Scenario, axes: Axes) -> tuple[Scenario, list[CellBatch]]:
    """Refuse all that can be refused before anything is trained or flown."""
    for path in axes:
        first, *rest = path.lower().split(".")
        if first == "controllers" and rest[1:2] == ["train"]:
            raise InputError(f"--over {path}: a sweep flies finished policies; train each first")
        if first == "controllers" and rest and path.split(".")[1] not in scenario.controllers:
            hint = suggest(rest[0], scenario.controllers)
            raise InputError(f"--over {path}: no such controller; {hint}")
        if first == "gates" and rest[1:] not in (["max"], ["min"]):
            raise InputError(f"--over {path}: of a gate, only `max` or `min` can be swept")
    batches = plan_batches(scenario, axes)
    if (trained := with_trained_policies(scenario)) is not scenario:
        batches = plan_batches(trained, axes)
    for each in _distinct_scenarios(batches):
        check_controllers(each)
        if problem := each.outside_model():
            raise InputError(f"--over, {'.'.join(problem[0])}: {problem[1]}")
    return trained, batches


def _distinct_scenarios(batches: list[CellBatch]) -> list[Scenario]:
    return list({id(batch.scenario): batch.scenario for batch in batches}.values())


class _Sweep:
    """The cells that are judged so far. Each is judged from the journal, resumed or not."""

    def __init__(
        self, scenario: Scenario, axes: Axes, journal: Journal, progress: Progress | None
    ) -> None:
        self.scenario, self.axes, self.journal, self.progress = scenario, axes, journal, progress
        self.grid, self.provenance = grid(axes), provenance(scenario)
        self.cells: dict[int, Cell] = {}
        self.reused = 0
        self.invalid = ""  # why a swept airframe cannot pass; the record holds the unswept one
        self.metrics: list[str] = []
        self.facts: dict[str, dict[str, object]] = {name: {} for name in scenario.controllers}
        self.warnings: dict[str, set[str]] = {name: set() for name in scenario.controllers}

    def fly(self, batches: list[CellBatch], pool: Pool) -> None:
        pieces: dict[str, Piece] = {}
        waiting: dict[
            str, tuple[CellBatch, set[str]]
        ] = {}  # by piece: its batch, and what that lacks
        for batch in batches:
            pieces |= (own := batch.pieces())
            waiting |= dict.fromkeys(own, (batch, set(own)))
            self.reused += len(batch.cells) * all(map(self.journal.has, own))
        for name in self.journal.fly(pool, pieces):
            batch, missing = waiting[name]
            missing.remove(name)
            if not missing:
                self._judge(batch)

    def publish(self, error: str | None) -> Record:
        if finished := self.journal.finished():  # by another process that resumed in this folder
            return finished
        cells = [self.cells[position] for position in sorted(self.cells)]
        verdicts = [cell.verdict() for cell in cells]
        headline = f"Gates hold in {verdicts.count('pass')} of {len(cells)} cells."
        lost = [
            f" {name} lost the aircraft in {count} of {len(cells)} cells, which fails them."
            for name in self.scenario.controllers
            if (count := sum(cell.controllers[name]["diverged"] > 0 for cell in cells))
        ]
        if not self.scenario.gates:
            headline = f"{len(cells)} cells were flown."
            headline += "" if lost else " There are no gates, so none was judged."
        headline += "".join(lost)
        verdict = overall(verdicts)
        if error is None and (idle := idle_axes(self.axes, cells)):
            headline += f" Not tested, since every value flew alike: {', '.join(idle)}."
            verdict = "fail" if verdict == "pass" else verdict
        if self.invalid:
            verdict, headline = "fail", self.invalid
        if error is not None:
            error += f"; {len(cells)} of {len(self.grid)} cells are saved, and --resume goes on"
        flights = {
            name: Flights(
                {}, np.zeros(0, bool), facts=facts | {"warnings": sorted(self.warnings[name])}
            )
            for name, facts in self.facts.items()
        }
        swept = {path.lower().rpartition(".")[0] for path in self.axes}
        gates = [
            f"{subject(gate)}, at each limit" if f"gates.{position}" in swept else gate_name(gate)
            for position, gate in enumerate(self.scenario.gates)
        ]
        record = build_record(
            self.scenario.name,
            "sweep",
            flights,
            [],
            scenario=to_data(self.scenario),
            provenance=self.provenance | {"cells_resumed": self.reused},
            details={
                "axes": self.axes,
                "metrics": self.metrics,
                "gates": gates,
                "boundaries": boundaries(self.axes, cells) if error is None else [],
                "cells": [cell.to_data(self.metrics) for cell in cells],
            },
            error=error,
            verdict=verdict,
            headline=headline,
        )
        write_table(self.journal.folder / "sweep.csv", self.axes, cells, self.metrics)
        publish(record, self.journal.folder)
        return record

    def _judge(self, batch: CellBatch) -> None:
        pieces = [self.journal.load(piece) for piece in batch.pieces()]
        flights = {name: join([piece[name] for piece in pieces]) for name in pieces[0]}
        self.metrics = shown_metrics(batch.scenario, flights)
        if batch.cells[0] == 0:
            self.facts = {name: each.facts for name, each in flights.items()}
        for name, each in flights.items():  # a swept tune or airframe may bring its own
            self.warnings[name].update(each.facts.get("warnings", []))
        self.invalid = self.invalid or invalid_twin(to_data(batch.scenario))
        size = batch.scenario.episodes
        for place, position in enumerate(batch.cells):
            rows = slice(place * size, (place + 1) * size)
            own = {name: each.subset(rows) for name, each in flights.items()}
            self.cells[position] = judge_cell(batch.scenario, self.grid[position], own)
        if self.progress is not None:
            self.progress(len(self.cells), len(self.grid))
