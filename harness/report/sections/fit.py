"""A digital twin: how it did on held-out time, what to do next, and what was fitted."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from harness.judge.record import Record
from harness.report.blocks import Block, Code, Section, Table, Text, interval, number
from harness.report.wording import command

_WORDS = {
    "roll_authority_dps2": "Roll authority, deg/s² a full command",
    "pitch_authority_dps2": "Pitch authority",
    "yaw_authority_dps2": "Yaw authority at 5 Hz",
    "steady_yaw_authority_dps2": "Steady yaw authority",
    "motor_lag_ms": "Motor lag, ms",
    "delay_ms": "Delay from command to filtered gyro, ms",
}
_COLUMNS = {"roll": "Roll", "pitch": "Pitch", "yaw": "Yaw", "": "All"}
# A policy trained at one latency comes to rely on it.
_TRAIN = "--algorithm backprop --init raearl_nf1 --steps 1e7 --set 'latency_ms={uniform: [0, 3]}'"


def summary(record: Record) -> Iterator[Section]:
    yield _checks(record)
    details = record.details
    scenario = (record.folder or Path()) / details["scenario_file"]
    commands = f"{command('tune', scenario)}\n{command('train', scenario)} {_TRAIN}"
    paste = Text("For lines to paste, give `tune` the aircraft's `diff all` with --from.", "muted")
    step = details["next_step"]
    yield Section("Next", [Text(step)] if step else [Code(commands), paste])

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
    if len(flights) > 1:
        note += f" The scenario has the tune and sticks of {details['scenario_from']}."
    seconds = sum(flight["seconds"] for flight in flights)
    title = f"Fitted to {seconds:.0f} s" + (f" of {len(flights)} flights" if flights[1:] else "")
    yield Section(title, [Table(["", "Value (95 % interval)"], rows), Text(note, "muted")])


def _checks(record: Record) -> Section:
    def row_name(check: dict[str, str]) -> str:
        flight = "" if check["where"] in _COLUMNS else f" in {check['where']}"
        return check["criterion"][0].upper() + check["criterion"][1:] + flight

    rows = []
    for name, checks in groupby(record.details["checks"], row_name):
        cells = dict.fromkeys(_COLUMNS, Text(""))
        for check in checks:
            twin, real = number(check["twin"]), number(check["flight"])
            cell = Text(twin, aside=real) if check["passed"] else Text(f"FAIL {twin}", "fail", real)
            cells[check["where"] if check["where"] in cells else ""] = cell
        rows.append([name, *cells.values()])
    note = (
        "Errors are in deg/s, and are measured as in a log, from the smoothed setpoint; `harness "
        "run` measures from the sticks. The twin's error must be within 30 % of the flight's, its "
        "motor activity within a factor of 1.5, its peak within 0.15 and each band within a factor "
        "of 2. In maneuvers it must predict better than no change, whose error is in brackets."
    )
    blocks: list[Block] = [Table(["", *_COLUMNS.values()], rows), Text(note, "muted")]
    when = "held-out time" if record.details["held_out"] else "all the time"
    return Section(f"The twin (and the flight) on {when}", blocks)
