"""A digital twin: how it did on held-out time, what to do next, and what was fitted."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from harness.core.json_data import JsonObject
from harness.judge.record import Record
from harness.report.blocks import Block, Code, ReportSection, Step, Table, Text, interval, number
from harness.report.wording import command

_WORDS = {
    "roll_authority_dps2": "Roll authority, deg/s² a full command",
    "pitch_authority_dps2": "Pitch authority, deg/s²",
    "yaw_authority_dps2": "Yaw authority at 5 Hz, deg/s²",
    "steady_yaw_authority_dps2": "Steady yaw authority, deg/s²",
    "motor_lag_ms": "Motor lag, ms",
    "delay_ms": "Delay from command to filtered gyro, ms",
}
_COLUMNS = {"roll": "Roll", "pitch": "Pitch", "yaw": "Yaw", "": "All"}
_UNITS = {"motor activity": "1/s"}
_FIT_AGAIN = "An earlier release fitted this twin, with fewer checks. Fit it again."
_SHORT_FLIGHT_S = 30


def answer(record: Record) -> Iterator[str]:
    yield record.headline
    is_valid = record.verdict == "pass" and "checks" in record.details
    if is_valid and (seconds := _fitted_s(record)) < _SHORT_FLIGHT_S:
        yield (
            f"It was fitted to only {seconds:.0f} s. After a short flight, the checks can pass "
            "a twin whose lag is 40 % too short, or which lacks most of its delay or half of "
            "its yaw authority. Keep margin in what you tune on it."
        )


def _fitted_s(record: Record) -> float:
    return float(sum(flight["seconds"] for flight in record.details["flights"]))


def next_steps(record: Record) -> Iterator[Step]:
    if step := record.details.get("next_step", _FIT_AGAIN):
        yield Text(step)
        return
    scenario = (record.folder or Path()) / record.details["scenario_file"]
    lead = "To search for a better Betaflight tune (for lines to paste, add --from YOUR_DIFF_ALL):"
    yield Code(command("tune", scenario), lead=lead)
    yield Code(command("train", scenario), lead="To train a policy for it, from the shipped one:")


def summary(record: Record) -> Iterator[ReportSection]:
    details = record.details
    if "checks" not in details:  # in a record of version 0.1
        yield ReportSection("Checks", [Text(_FIT_AGAIN, "error")])
        return
    yield _checks(record)
    rows = [
        [
            _WORDS[name] + (f", with {details['lag_from']}" if name == "motor_lag_ms" else ""),
            Text(number(each["value"]), aside=interval(each["ci95"])),
        ]
        for name, each in details["parameters"].items()
    ]
    flights, volts = details["flights"], details["battery_v"]
    note = f"Authorities hold at a motor command of {number(details['hover_command'], 2)}"
    note += f", with {number(volts)} V at rest." if volts else "."
    if details["range_reach"] < 1:
        note += " The twin's ranges were narrowed until their draws flew as the aircraft did."
    if len(flights) > 1:
        note += f" The scenario has the tune and sticks of {details['scenario_from']}."
    seconds = _fitted_s(record)
    title = f"Fitted to {seconds:.0f} s" + (f" of {len(flights)} flights" if flights[1:] else "")
    yield ReportSection(title, [Table(["", "Value (95 % interval)"], rows), Text(note, "muted")])


def unit_of_check(criterion: str) -> str:
    return "deg/s" if "error" in criterion else _UNITS.get(criterion, "")


def _checks(record: Record) -> ReportSection:
    def row_name(check: JsonObject) -> str:
        flight = "" if check["where"] in _COLUMNS else f" in {check['where']}"
        return f"{check['criterion'][0].upper()}{check['criterion'][1:]}{flight}"

    rows = []
    for name, checks in groupby(record.details["checks"], row_name):
        cells = dict.fromkeys(_COLUMNS, Text(""))
        for check in checks:
            cells[check["where"] if check["where"] in cells else ""] = _cell(check)
        unit = unit_of_check(check["criterion"])
        rows.append([f"{name}, {unit}" if unit else name, *cells.values()])
    note = (
        "Each cell has the twin's value. It is to match the flight, so less is no better. Errors "
        "are measured as in a log, from the smoothed setpoint; `harness run` measures from the "
        "sticks. In maneuvers the twin must predict the gyro better than assuming no change does."
    )
    blocks: list[Block] = [Table(["", *_COLUMNS.values()], rows), Text(note, "muted")]
    when = "time that it was not fitted to" if record.details["held_out"] else "all the time"
    return ReportSection(f"The twin against the flight, on {when}", blocks)


def _cell(check: JsonObject) -> Text:
    if not check["passed"] and None in (check["twin"], check["high"]):
        return Text("FAIL", "fail", "could not be measured")
    low, high, twin = check["low"], check["high"], number(check["twin"])
    allowed = interval([low, high]) if low else f"at most {number(high)}"
    aside = f"flight {number(check['flight'])}; allowed {allowed}" if low else allowed
    return Text(twin, "pass", aside) if check["passed"] else Text(f"FAIL {twin}", "fail", aside)
