"""The report of `harness train`: what it cost, and its curves."""

from collections.abc import Iterator
from dataclasses import replace

import yaml

from harness.judge.record import Record
from harness.report import plots
from harness.report.blocks import Block, Code, PlotRow, ReportSection, Step, Table, Text
from harness.report.charts import Line, Plot
from harness.report.sections import run
from harness.report.units import capitalised, label
from harness.report.wording import command, on_rig
from harness.scenario.stored import RESULT

Rows = list[dict[str, float]]
_STRENGTH = "strength_"
_MEANINGS = {
    "activity_ratio": "is the motor activity as a ratio to that of its reference",
    "activity_price": "is what training charges for motor activity, and rises while the policy "
    "is over its budget, if it has one",
    "margin_shortfall": "is 0 for a loop that has the gain and phase margins that training asks "
    "for, and 1 or more for one that oscillates",
    "overshoot_excess": "is how far steps overshoot beyond what training allows, as a share of "
    "the step",
    "recovery_shortfall": "is how much too weakly the policy pushes back when it is far from the "
    "setpoint, and 0 is best",
}


def answer(record: Record) -> Iterator[str]:
    return run.answer(record)


def next_steps(record: Record) -> Iterator[Step]:
    if record.folder is None:
        return
    if record.verdict == "fail":
        further = (record.folder / "request.yaml", "--init", record.folder)
        lead = "Do not fly it yet. To train it further:"
        yield from on_rig(record.details["policy"].get("rig", "builtin"), lead, "train", *further)
        return
    yield from run.further_checks(record)
    export = command("export", record.folder, "--to", "onnx", "--scenario", record.folder / RESULT)
    yield Code(export, lead="To export it, and check the export by flying it:")


def summary(record: Record) -> Iterator[ReportSection]:
    policy = record.details["policy"]
    steps, cpu_s = policy["cost"].values()
    row = [policy["recipe"]["algorithm"], policy["seed"], f"{steps:,}", cpu_s]
    yield ReportSection("Training", [Table(["Algorithm", "Seed", "Steps", "CPU seconds"], [row])])


def figures(record: Record) -> Iterator[ReportSection]:
    for phase, rows in record.details["curves"].items():
        yield ReportSection(f"Curves: {phase}", list(_phase(rows)))
    card = yaml.safe_dump(record.details["policy"], sort_keys=False, allow_unicode=True)
    yield ReportSection("Recipe", [Code(card, "policy.yaml")])


def _phase(rows: Rows) -> Iterator[Block]:
    names = list(dict.fromkeys(key for row in rows for key in row))
    strengths = [name for name in names if name.startswith(_STRENGTH)]
    drawn = {"steps", "cpu_s"}
    if strengths and "return_share" in names:
        drawn |= {*strengths, "return_share"}
        yield Text(
            "Each adversary's strength, and the controller's return against the one that it had "
            "just met, as a share of the best possible."
        )
        yield _strength_against_return(rows, strengths)
    others = [name for name in names if name not in drawn]
    if others:
        curves = {label(name): replace(_curve(rows, name), name="") for name in others}
        yield PlotRow([plots.chart([curve], "steps", title) for title, curve in curves.items()])
    if said := [f"{capitalised(label(n))} {_MEANINGS[n]}." for n in others if n in _MEANINGS]:
        yield Text(" ".join(said), "muted")


def _strength_against_return(rows: Rows, strengths: list[str]) -> Plot:
    colours = plots.colours(strengths)
    panels = {
        "strength": [_curve(rows, name, colours[name]) for name in strengths],
        "return": [_curve(rows, "return_share")],
    }
    return plots.stack(panels, "steps")


def _curve(rows: Rows, name: str, colour: str = plots.INK) -> Line:
    steps, values = zip(*((row["steps"], row[name]) for row in rows if name in row), strict=True)
    return plots.line(steps, values, label(name.replace(_STRENGTH, "adversary ")), colour)
