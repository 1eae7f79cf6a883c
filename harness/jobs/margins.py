"""`harness margins` is a run that measures margins, gated on them or not."""

from dataclasses import replace

from harness.core.errors import InputError
from harness.judge.record import Record
from harness.scenario.common import Scenario
from harness.scenario.load import changed
from harness.scenario.margins import MARGIN_NAMES, HasMargins


def for_margins(scenario: Scenario) -> Scenario:
    if not isinstance(scenario, HasMargins):
        raise InputError(f"{scenario.name}: the {scenario.task} task has no stability margins")
    return changed(scenario, {"margins": scenario.margins or {}})


def judged_on_margins(record: Record) -> Record:
    """Any gate can fail it, but the passing of other gates says nothing of the margins."""
    if record.verdict != "pass" or any(gate.metric in MARGIN_NAMES for gate in record.gates):
        return record
    headline = "The gates passed, but none is on a margin, so the margins were not judged."
    return replace(record, verdict="ungated", headline=headline)
