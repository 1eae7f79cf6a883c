"""The report of rate tracking. Plots use whichever signals the kept traces have."""

from collections.abc import Iterator, Mapping

import numpy as np

from harness.core.flights import Trace
from harness.core.response import spectrum, step_response
from harness.judge.record import Record
from harness.report import plots, signals
from harness.report.blocks import Block, Row, Section, Table, Text, number
from harness.report.charts import Axis, Plot
from harness.report.sections.scores import every_mean, extent, mean_cell

AXES = ("roll", "pitch", "yaw")
_COLUMNS = {
    "mae_roll_dps": "Roll",
    "mae_pitch_dps": "Pitch",
    "mae_yaw_dps": "Yaw",
    "mae_dps": "All axes",
    "motor_activity": "Motor activity, 1/s",
}


def scores(record: Record) -> Section:
    measured = record.measured_metrics()
    if "mae_dps" not in measured:
        return every_mean(record)
    shown = [metric for metric in _COLUMNS if metric in measured]
    rows = [
        [name, *(mean_cell(record, name, metric, metric == "mae_dps") for metric in shown)]
        for name in record.controllers
    ]
    warnings = [
        Text(f"{name} asked for motor commands outside 0 to 1, {number(share)} % of the time.")
        for name, each in record.controllers.items()
        if (share := each["metrics"].get("out_of_range_pct", {}).get("mean"))
    ]
    table = Table(["Controller", *(_COLUMNS[metric] for metric in shown)], rows)
    return Section(f"Mean absolute error in deg/s{extent(record)}", [table, *warnings])


def figures(record: Record) -> Iterator[Section]:
    colours = plots.colours(record.controllers)
    typical = {
        name: next((each for each in flights.traces if each.label == "typical"), flights.traces[0])
        for name, flights in record.flights.items()
        if flights.traces
    }
    # Each controller's median episode is its own, and so are its sticks.
    differ = len({trace.episode for trace in typical.values()}) > 1
    caveat = " The curves are from different episodes, whose sticks differ." * differ
    step_s = max((np.median(np.diff(t.t_s)) for t in typical.values() if len(t.t_s) > 1), default=0)
    if record.kind == "run" and step_s > 0.0015:  # a long flight's trace is thinned
        caveat += f" Samples are {1000 * step_s:.0f} ms apart; anything faster is folded in."
    if responses := _step_responses(typical, colours):
        about = (
            "The linear response that best explains one flight, where 1 is perfect tracking. It "
            "holds for small steps: large ones saturate the motors."
        )
        yield Section("Step response", [Text(about + caveat, "muted"), Row(responses)])
    if spectra := _spectra(typical, colours):
        about = "Power at high frequencies heats the motors; a peak is a resonance or oscillation."
        yield Section("Spectra", [Text(about + caveat, "muted"), Row(spectra)])


def plot_episode(
    traces: Mapping[str, Trace], colours: Mapping[str, str], timeline: signals.Timeline
) -> list[Block]:
    first = next(iter(traces.values()))
    setpoint = first.signals.get("setpoint_dps")
    rates = {
        name: rate
        for name, trace in traces.items()
        if (rate := trace.signals.get("rate_dps", trace.signals.get("gyro_dps"))) is not None
    }
    rates = dict(reversed(rates.items()))  # so that the subject is drawn on top
    panels: signals.Panels = {}
    for axis, axis_name in enumerate(AXES if rates else ()):
        panel = panels[f"{axis_name}, deg/s"] = []
        if setpoint is not None:
            panel += [plots.line(first.t_s, setpoint[:, axis], "setpoint", plots.PALE, width=3.5)]
        panel += [
            plots.line(traces[name].t_s, rate[:, axis], name, colours[name], width=1.2)
            for name, rate in rates.items()
        ]
    for name, rate in rates.items():
        if (wanted := traces[name].signals.get("setpoint_dps")) is not None:
            error = np.abs(wanted - rate).max(axis=1)
            curve = plots.line(traces[name].t_s, error, name, colours[name], width=1)
            panels.setdefault("largest error of the three, deg/s", []).append(curve)
    panels |= signals.motor_panels(traces)
    # A policy's own estimates go directly under the true disturbance, on the same time axis.
    own = signals.controller_panels(traces, colours)
    if (torque := first.signals.get("disturbance_nm")) is not None and (own or np.any(torque)):
        disturbance = plots.line(first.t_s, torque, "true disturbance", plots.GREY)
        panels["disturbance, N m"] = [disturbance]
    return signals.over_time(panels | own, timeline)


def _step_responses(traces: dict[str, Trace], colours: dict[str, str]) -> list[Plot]:
    charts = []
    for axis, axis_name in enumerate(AXES):
        series = []
        for name, trace in traces.items():
            if {"setpoint_dps", "rate_dps"} <= trace.signals.keys():
                setpoint, rate = trace.signals["setpoint_dps"], trace.signals["rate_dps"]
                if response := step_response(trace.t_s, setpoint[:, axis], rate[:, axis]):
                    series.append(plots.line(*response, name, colours[name], width=2))
        if series:
            target = [plots.rule("y", 1, plots.GREY)]
            charts.append(plots.chart(series, "time, ms", "", axis_name.title(), shapes=target))
    return charts


def _spectra(traces: dict[str, Trace], colours: dict[str, str]) -> list[Plot]:
    charts = []
    for signal, title, unit in (
        ("motors", "Motor commands", "full scale² / Hz"),
        ("gyro_dps", "Gyro, unfiltered", "(deg/s)² / Hz"),
    ):
        series = [
            plots.line(*found, name, colours[name])
            for name, trace in traces.items()
            if signal in trace.signals and (found := spectrum(trace.t_s, trace.signals[signal]))
        ]
        if series:
            yaxis = Axis(log=True)
            charts.append(plots.chart(series, "frequency, Hz", unit, title, yaxis=yaxis))
    return charts
