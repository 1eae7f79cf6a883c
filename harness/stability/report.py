"""The table of margins, and the Bode and Nyquist plots."""

from collections.abc import Iterator

import numpy as np

from harness.core.arrays import Floats
from harness.judge.record import Record
from harness.report import plots
from harness.report.blocks import Block, PlotRow, ReportSection, Table, Tabs, Text, number
from harness.report.charts import Axis, Panel, Plot
from harness.scenario.margins import FACT, FREE_AXES, Curve, MarginFacts, of_axis

_FLOOR_DB = -40  # below this gain, the measured phase is noise
_COLUMNS = {
    "gain_margin_db": "Gain, dB",
    "phase_margin_deg": "Phase, deg",
    "delay_margin_ms": "Delay, ms",
    "disk_margin": "Disk",
    "sensitivity_peak_db": "Peak, dB",
    "bandwidth_hz": "Bandwidth, Hz",
}
_LEGEND = (
    "The loop oscillates with this much more gain, phase lag or delay; 6 dB and 45 deg are usual. "
    "Disk is the margin for gain and phase together. Peak is the most that a disturbance is "
    "amplified, so less is better."
)


def _measured(record: Record) -> dict[str, MarginFacts]:
    whole = record.controllers if record.kind == "run" else {}  # other jobs keep chosen episodes
    facts = {name: each["facts"] for name, each in whole.items()}
    return {name: each[FACT] for name, each in facts.items() if FACT in each}


def summary(record: Record) -> Iterator[ReportSection]:
    def worst(name: str, metric: str) -> Text:
        metrics = record.controllers[name]["metrics"]
        value = metrics[metric].get("worst")
        axes = (axis for axis in FREE_AXES if of_axis(metric, axis) in metrics)
        axis = next((a for a in axes if metrics[of_axis(metric, a)].get("worst") == value), "")
        return Text("-", "fail") if value is None else Text(number(value), aside=axis)

    measured = _measured(record)
    columns = {metric: title for metric, title in _COLUMNS.items() if metric in record.catalogue}
    rows = [[name, *(worst(name, metric) for metric in columns)] for name in measured]
    notes = [
        Text(f"{name} has no margins in {count} episode{'s' * (count != 1)}: {cause}.", "fail")
        for name, facts in measured.items()
        for cause, count in facts["unmeasured"].items()
    ]
    if rows:
        table = Table(["Controller", *columns.values()], rows)
        yield ReportSection(
            "Stability margins in hover, on the worst aircraft and axis",
            [table, *notes, Text(_LEGEND, "muted")],
        )


def figures(record: Record) -> Iterator[ReportSection]:
    measured = {name: facts for name, facts in _measured(record).items() if facts["loop"]}
    if not measured:
        return
    episodes = ", ".join(f"{facts['episode']} for {name}" for name, facts in measured.items())
    about = (
        "The loop is broken at one axis's motor commands. The nearer its Nyquist curve comes to "
        "the red point, the nearer it is to oscillating. Each controller is shown on the aircraft "
        f"where its disk margin is least: episode {episodes}. The phase is left out where the "
        f"gain is under {_FLOOR_DB} dB, since it cannot be measured there."
    )
    colours = plots.colours(record.controllers)
    axes = next(iter(measured.values()))["loop"]
    pages = {axis.title(): _axis(measured, axis, colours) for axis in axes}
    yield ReportSection("Frequency response", [Text(about, "muted"), Tabs(pages)])


def _axis(measured: dict[str, MarginFacts], axis: str, colours: dict[str, str]) -> list[Block]:
    def bode(curves: dict[str, Curve], title: str, phase_range: tuple[int, int]) -> Plot:
        gains, phases = [], []
        for name, curve in curves.items():
            hz, gain_db = measured[name]["hz"], np.array(curve["gain_db"], np.float64)
            phase_deg = np.where(gain_db < _FLOOR_DB, np.nan, np.array(curve["phase_deg"], float))
            gains.append(plots.line(hz, gain_db, name, colours[name]))
            phases.append(plots.line(hz, phase_deg, name, colours[name]))
        quarters: dict[float, str] = {deg: str(deg) for deg in range(-360, 91, 90)}
        panels = [
            Panel(Axis("gain, dB", range=(_FLOOR_DB, 40)), gains),
            Panel(Axis("phase, deg", range=phase_range, ticks=quarters), phases),
        ]
        return Plot(Axis("frequency, Hz", log=True), panels, title, height=360)

    loops = {name: facts["loop"][axis] for name, facts in measured.items()}
    tracking = {name: each["tracking"][axis] for name, each in measured.items() if each["tracking"]}
    nyquist = plots.chart(
        [
            plots.circle(0, 0, 1, dash="dot"),
            *(plots.line(*_plane(loop), name, colours[name]) for name, loop in loops.items()),
            plots.points([-1], [0], "", plots.RED, size=9, opacity=1),
        ],
        "real part",
        "imaginary part",
        "Nyquist plot of the loop",
        xaxis=Axis(range=(-2.5, 1.5)),
        yaxis=Axis(range=(-2, 1.2)),
        to_scale=True,
        height=360,
    )
    return [
        PlotRow(
            [
                bode(loops, "Bode plot of the loop", (-360, 0)),
                nyquist,
                *([bode(tracking, "From setpoint to rate", (-270, 45))] if tracking else []),
            ]
        )
    ]


def _plane(curve: Curve) -> tuple[Floats, Floats]:
    loop = 10 ** (np.array(curve["gain_db"]) / 20) * np.exp(1j * np.radians(curve["phase_deg"]))
    return loop.real, loop.imag
