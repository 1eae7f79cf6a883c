"""`harness margins` is a run that measures margins, gated on them or not."""

from harness.core.errors import InputError
from harness.scenario.common import Scenario
from harness.scenario.load import changed
from harness.scenario.margins import MARGIN_NAMES, HasMargins


def for_margins(scenario: Scenario) -> Scenario:
    """Without its other gates, whose passing would say nothing of the margins."""
    if not isinstance(scenario, HasMargins):
        raise InputError(f"{scenario.name}: the {scenario.task} task has no stability margins")
    gates = [gate for gate in scenario.gates if gate.metric in MARGIN_NAMES]
    return changed(scenario, {"margins": scenario.margins or {}, "gates": gates})
