"""The report of `harness export`: what it loses in flight, and its files."""

import math
from collections.abc import Iterator

from harness.judge.record import Record
from harness.report.blocks import Block, Code, ReportSection, Step, Table, Text, number
from harness.report.sections import failures
from harness.report.units import in_words
from harness.report.wording import command

_SET_ASIDE = "It has not passed, so its files are set aside: do not fly them."


def answer(record: Record) -> Iterator[str]:
    if record.verdict != "pass":
        yield from failures.answer(record)
        yield from (record.headline, _SET_ASIDE)
        return
    if changes := _changes(record):
        yield f"Here the export flies like the original: it changes {in_words(changes)}."
    yield record.headline


def next_steps(record: Record) -> Iterator[Step]:
    if record.verdict == "pass":
        yield Text("It has run only in simulation.")
        if "yaw_reversed" in record.details:
            lead = "To check the drone, find its port with this, and then give that as --link:"
            yield Code(command("bench", "--ports"), lead=lead)
    elif record.details["precision"] != "fp32":
        yield Text("Export it with --precision fp32. If that passes, the rounding is to blame.")
    else:
        yield Text("Fly the policy itself with `harness run`, to see whether it fails there too.")


def _changes(record: Record) -> str:
    return " and ".join(
        f"{gate.metric} by {_share(gate.value)} %"
        for gate in record.gates
        if record.error is None and gate.relative_to == "original" and math.isfinite(gate.value)
    )


def _share(ratio: float) -> str:
    change_pct = 100 * (ratio - 1)
    return f"{change_pct:+.2f}" if abs(change_pct) >= 0.01 else "less than 0.01"


def summary(record: Record) -> Iterator[ReportSection]:
    details = record.details
    blocks: list[Block] = []
    if changes := _changes(record):
        flown = f"Flown in {record.controllers['export']['facts']['runtime']}, it changes"
        blocks.append(Text(f"{flown} {changes}.", spelled=f"{flown} {in_words(changes)}."))
    if "yaw_reversed" in details:
        propellers = "reversed (props out)" if details["yaw_reversed"] else "usual (props in)"
        blocks.append(Text(f"It is for the {propellers} propeller directions, and no others."))
    if "largest_difference" in details:
        difference = number(details["largest_difference"])
        blocks.append(Text(f"From the same inputs, a command differs by at most {difference}."))
    if "mcu" in details:
        mcu = details["mcu"]
        low_us, high_us = mcu["step_us"]
        blocks += [
            Text(
                f"On an emulated {mcu['name']}, a step takes {mcu['instructions']:,} instructions "
                f"and {mcu['stack_bytes']:,} bytes of stack. It needs {mcu['flash_bytes']:,} bytes "
                f"of flash and {mcu['ram_bytes']:,} of RAM. There, a command differs by at most "
                f"{number(mcu['largest_difference'])}."
            ),
            Text(
                f"A step should take {low_us:,.0f} to {high_us:,.0f} µs of the loop's "
                f"{mcu['period_us']:,.0f}. That is an estimate from the count of instructions: "
                "time it on the board."
            ),
        ]
    if record.verdict != "pass":
        blocks.append(Text(_SET_ASIDE, "fail"))
    rows = [[name, digest[:16]] for name, digest in details["files"].items()]
    yield ReportSection("Export", [*blocks, Table(["File", "SHA-256 begins"], rows)])
