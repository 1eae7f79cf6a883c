"""A bench check: the vehicle, its blockers, parameters and motors."""

from collections.abc import Iterator

from harness.core.json_data import JsonObject
from harness.judge.record import Record
from harness.report.blocks import Block, Code, ReportSection, Table, Text
from harness.report.sections import failures

_SHOWN_DIFFERENCES = 40
_AXES = ("roll", "pitch", "yaw")


def answer(record: Record) -> Iterator[str]:
    yield from failures.answer(record)
    yield record.headline
    if "firmware" in record.details:
        found = f"The vehicle runs {record.details['firmware']} {record.details['version']}."
        yield found + " Its motors were not tested." * (not record.details.get("motors"))
    for text in record.details.get("blockers") or []:
        yield f"It will not arm: {text}"


def summary(record: Record) -> Iterator[ReportSection]:
    details = record.details
    if "firmware" not in details:
        return
    vehicle: list[Block] = [
        Text(f"{details['firmware']} {details['version']} on {details['link']}")
    ]
    vehicle += [Text(f"Blocks arming: {text}") for text in details.get("blockers") or []]
    yield ReportSection("Vehicle", vehicle)
    if "parameters" in details:
        yield ReportSection("Parameters", _parameters(details["parameters"]))
    if details.get("motors"):
        header = ["Motor", "Should be", "Seen", "Should turn", "Seen", "RPM"]
        yield ReportSection("Motors", [Table(header, [_motor(each) for each in details["motors"]])])


def figures(record: Record) -> Iterator[ReportSection]:
    details = record.details
    if "gyro" in details:
        rows = list(zip(_AXES, *details["gyro"].values(), strict=True))
        yield ReportSection("Gyro at rest", [Table(["Axis", "Noise, deg/s", "Bias, deg/s"], rows)])
    if details.get("rates_hz"):
        rates = Table(["Message", "Hz"], list(details["rates_hz"].items()))
        yield ReportSection("Messages as they arrived", [rates])
    if details.get("texts"):
        yield ReportSection("What the vehicle said", [Code("\n".join(details["texts"]))])


def _parameters(found: JsonObject) -> list[Block]:
    different = found["different"]
    blocks: list[Block] = [
        Text(f"{len(different)} of {found['compared']} differ from {found['file']}.")
    ]
    if different:
        shown = [[str(cell) for cell in row] for row in different[:_SHOWN_DIFFERENCES]]
        blocks.append(Table(["Name", "In the file", "On the vehicle"], shown))
    if len(different) > _SHOWN_DIFFERENCES:
        blocks.append(Text("The rest are in result.json.", "muted"))
    if found["unread"]:
        blocks.append(Text(f"MSP cannot read these; check a diff: {', '.join(found['unread'])}"))
    return blocks


def _motor(result: JsonObject) -> list[object]:
    row = [result["expected"]["name"]]
    for key in ("place", "spin"):
        expected, seen = result["expected"][key], result[f"seen_{key}"]
        row += [expected, Text(seen or "not confirmed", "pass" if seen == expected else "fail")]
    return [*row, result["rpm"]]
