"""What counts as a failure of one episode, and how near an episode came to it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from harness.core.arrays import Floats
from harness.core.flights import Flights
from harness.judge.failed_episodes import unlimited_failures
from harness.report.wording import quantity
from harness.scenario.common import Gate, Scenario
from harness.tasks import TASKS
from harness.tasks.base import Invariant

Flown = Mapping[str, Flights]  # the same episodes, by controller

DIVERGES = "diverges"


@dataclass(frozen=True)
class Check:
    cause: str
    gate: Gate  # one that `run` fails for such an episode
    conditional: bool = False  # whether its metric does not apply to some episodes

    @property
    def controllers(self) -> list[str]:
        """Those that must fly an episode for it to be judged."""
        return [name for name in (self.gate.controller, self.gate.relative_to) if name is not None]

    def margin(self, flown: Flown) -> Floats:
        """Above zero where an episode fails, and greater the nearer or worse.

        It is minus infinity where the check says nothing about the episode.
        """
        gate, flights = self.gate, [flown[name] for name in self.controllers]
        lost = np.any([each.diverged for each in flights], axis=0)
        measured = np.array(
            [each.metrics.get(gate.measured, np.full(len(lost), np.nan)) for each in flights]
        )
        values = measured[0]
        if self.cause == DIVERGES:
            # Nothing measures how near divergence was, but large errors lead there.
            return np.where(lost, 1, -1 / (1 + np.nan_to_num(np.abs(values))))
        if gate.relative_to is not None:
            measured[1] = gate.divisor(measured[1])
            with np.errstate(divide="ignore", invalid="ignore"):
                values = values / np.where(measured[1] < 0, np.nan, measured[1])
        excess = (gate.min or 0) - values if gate.max is None else values - gate.max
        excess = np.where(np.isnan(excess), -np.inf, excess)
        if not self.conditional:
            excess = np.where(np.isnan(measured).any(axis=0), np.inf, excess)
        return np.where(lost, -np.inf, excess)  # that is a cause of its own


def gate_check(scenario: Scenario, gate: Gate) -> Check:
    """A gate's limit, held for each episode."""
    side = f"under {gate.min:.12g}" if gate.max is None else f"over {gate.max:.12g}"
    each = gate.model_copy(update={"stat": "worst"})
    conditional = scenario.catalogue()[gate.measured].kind == "conditional"
    return Check(f"{quantity(gate)} {side}", each, conditional)


def loss_check(scenario: Scenario, controller: str) -> Check:
    metrics = scenario.catalogue()
    always = next(name for name, metric in metrics.items() if metric.kind != "conditional")
    # The metric only guides the search. No flight is under this limit, so only a loss fails it.
    return Check(DIVERGES, Gate(controller=controller, metric=always, min=-1e9))


def checks_for(scenario: Scenario, controller: str, more: Iterable[Invariant] = ()) -> list[Check]:
    """The controller's gates, the task's invariants, and `more` of those."""
    gates = [gate for gate in scenario.gates if gate.controller == controller]
    if gates:
        metrics = scenario.catalogue().values()
        unlimited = unlimited_failures(metrics, gates, controller)
        gates += [Gate(controller=controller, metric=each.name, max=0) for each in unlimited]
    checks = [loss_check(scenario, controller), *(gate_check(scenario, gate) for gate in gates)]
    for each in (*TASKS[scenario.task].invariants(scenario), *more):
        gate = Gate(controller=controller, metric=each.metric, max=each.max, stat="worst")
        checks.append(Check(each.failure, gate))
    return list({check.cause: check for check in checks}.values())
