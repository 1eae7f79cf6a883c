"""The logs of a scored file, and how two flights compare."""

from collections.abc import Iterator
from pathlib import Path

from harness.core.json_data import JsonObject
from harness.core.response import spectrum
from harness.judge.record import Record
from harness.report import plots
from harness.report.blocks import Block, Code, PlotRow, ReportSection, Step, Table, Text, number
from harness.report.charts import Axis, Dash
from harness.report.sections import failures
from harness.report.units import amount
from harness.report.wording import command, listed

_RATE_MISMATCH = 1.2
_NO_CRASH = (
    "An impact alone is no crash, since a firm landing is one too. It counts as a crash if the "
    "aircraft tumbles or falls, or if the log ends in a spin or is cut off at the impact."
)
_GYROS: tuple[tuple[str, str, Dash], ...] = (
    ("rate_dps", "filtered", "solid"),
    ("gyro_dps", "raw", "dot"),
)


def answer(record: Record) -> Iterator[str]:
    yield from failures.answer(record)
    lost = [
        f"{name} fails, as {listed(each.get('causes', {})) or 'the aircraft was lost'}."
        for name, each in record.controllers.items()
        if each["diverged"]
    ]
    if record.verdict == "fail":
        yield " ".join(lost) or record.headline
    errors = [
        f"{amount(mean, 'mae_dps')} in {'the ' * (' ' not in name)}{name}"
        for name, each in record.controllers.items()
        if (mean := each["metrics"].get("mae_dps", {}).get("mean")) is not None
    ]
    if errors:
        yield f"While airborne, the rates missed the setpoint by a mean of {listed(errors)}."
    if record.verdict != "fail":
        yield record.headline


def next_steps(record: Record) -> Iterator[Step]:
    if record.verdict == "ungated":
        yield Text("To judge it, add a limit such as --max mae_dps=3, or a second log to compare.")
    if path := record.details.get("path"):
        lead = "To fit a twin to this flight, on which a better tune can be searched for:"
        yield Code(command("log", "fit", Path(path)), lead=lead)


def summary(record: Record) -> Iterator[ReportSection]:
    flights, skipped = record.top_level["flights"], record.top_level["skipped"]
    rows = [
        [
            each["index"],
            each["duration_s"],
            each.get("airborne_s"),
            _axes(each["mae_dps"]) or Text("not a flight", "muted"),
            _axes(each["mae_whole_dps"]),
            _marks(each),
        ]
        for each in flights
    ]
    header = ["Log", "Length, s", "Airborne, s", "Error when airborne", "Over every frame", ""]
    blocks: list[Block] = [Table(header, rows)]
    lost = any(each["diverged"] for each in record.controllers.values())
    if not lost and any(each.get("impacts_s") and each.get("crash_s") is None for each in flights):
        blocks.append(Text(_NO_CRASH, "muted"))
    reasons: dict[str, list[str]] = {}
    for each in skipped:
        reasons.setdefault("; ".join(each["notes"]), []).append(str(each["index"]))
    blocks += [Text(f"Log {', '.join(logs)}: {why}.", "muted") for why, logs in reasons.items()]
    yield ReportSection(f"{record.details['file']}: roll / pitch / yaw, in deg/s", blocks)
    if record.details.get("ratios"):
        yield ReportSection(
            f"Error as a ratio to {record.details['baseline_file']}", _ratios(record)
        )


def figures(record: Record) -> Iterator[ReportSection]:
    colours = plots.colours(record.controllers)
    charts = []
    for axis, axis_name in enumerate(("Roll", "Pitch", "Yaw")):
        series = [
            plots.line(*found, f"{name}, {label}", colours[name], dash=dash)
            for name, flights in record.flights.items()
            for trace in flights.traces
            for signal, label, dash in _GYROS
            if signal in trace.signals
            and (found := spectrum(trace.t_s, trace.signals[signal][:, axis]))
        ]
        if series:
            yaxis = Axis(log=True)
            charts.append(
                plots.chart(series, "frequency, Hz", "(deg/s)² / Hz", axis_name, yaxis=yaxis)
            )
    traces = ((name, trace) for name, each in record.flights.items() for trace in each.traces)
    lacking = [name for name, trace in traces if "gyro_dps" not in trace.signals]
    notes = [Text(f"Raw gyro: not recorded for {listed(lacking)}.", "muted")] * bool(lacking)
    yield ReportSection("Gyro noise", [PlotRow(charts), *notes] if charts else [])


def _marks(flight: JsonObject) -> str:
    marks = [word for word in ("cut", "damaged") if flight[word]]
    if flight.get("crash_s") is not None:
        marks.append(f"crashed at {flight['crash_s']:.1f} s")
    return ", ".join(marks)


def _axes(values: list[float] | None) -> str:
    return " / ".join(number(value) for value in values or [])


def _ratios(record: Record) -> list[Block]:
    ratios: dict[str, dict[str, float | None]] = record.details["ratios"]
    rows = [[name, *each.values()] for name, each in ratios.items()]
    caution = "These are single flights: harder flying or more wind also raises the error."
    rates = [
        each["sample_hz"] for each in (*record.top_level["flights"], record.top_level["baseline"])
    ]
    if max(rates) > _RATE_MISMATCH * min(rates):
        caution += " They were logged at different rates, which changes motor activity and noise."
    return [Table(["", "Roll", "Pitch", "Yaw", "All axes"], rows), Text(caution, "muted")]
