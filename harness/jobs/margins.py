"""`harness margins` is a run that measures margins, gated on them or not."""

from harness.core.errors import InputError
from harness.scenario.common import Scenario
from harness.scenario.load import changed
from harness.scenario.margins import MARGIN_METRICS, HasMargins


def for_margins(scenario: Scenario) -> Scenario:
    """Without its other gates, whose passing would say nothing of the margins."""
    if not isinstance(scenario, HasMargins):
        raise InputError(f"{scenario.name}: the {scenario.task} task has no stability margins")
    names = {metric.name for metric in MARGIN_METRICS}
    gates = [gate for gate in scenario.gates if gate.metric in names]
    return changed(scenario, {"margins": scenario.margins or {}, "gates": gates})
