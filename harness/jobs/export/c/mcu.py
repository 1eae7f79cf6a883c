"""`--mcu`: the export's Cortex-M code is flown beside the policy, and its step is measured."""

from dataclasses import astuple, dataclass

import numpy as np

from firmware_bridge.policy.file import PolicyFile, Runner, Tensors
from harness.controllers.graph.agreement import Agreement
from harness.jobs.export.c.chips import CHIPS, StepCost
from harness.jobs.export.c.cortex_m import Emulator, cross_compile
from harness.jobs.export.c.source import CExport
from harness.jobs.export.trial import Trial
from harness.scenario.draw import draw

EPISODES = 2  # the emulator is too slow for all, which the same C flies on this computer
_MEASURED_STEPS = 4  # only the branches within a function such as exp depend on the data


@dataclass(frozen=True)
class ChipCheck:
    details: dict[str, object]  # the record's `details.mcu`
    problem: str  # why the export fails on this chip; empty if it does not
    comment: str  # for the top of policy.h


def check_on_chip(export: CExport, name: str, policy: PolicyFile, trial: Trial) -> ChipCheck:
    chip = CHIPS[name]
    image = cross_compile(export, chip)
    emulator = Emulator(export, chip, image)
    reference = policy.for_propellers(trial.yaw_reversed)
    agreement = Agreement(policy, reference)
    steps: list[Tensors] = []
    calls, refused = 0, False

    def recording(feeds: Tensors) -> Tensors:
        nonlocal calls, refused
        calls += 1
        outputs = emulator.run(feeds)
        refused |= bool(np.isnan(outputs[export.interface.output]).any())
        if calls.bit_count() == 1:  # ever more rarely, as the flight's length is not known
            steps.append({key: rows[:1].copy() for key, rows in feeds.items()})
        return outputs

    def runner() -> Runner:
        return agreement.watching(recording)

    episodes = draw(trial.scenario, np.arange(min(EPISODES, trial.scenario.episodes)))
    flown = trial.fly(episodes, runner, threads=False)
    costs = [emulator.measure(feeds) for feeds in [steps[0], *steps[1 - _MEASURED_STEPS :]]]
    cost = StepCost(*map(max, zip(*map(astuple, costs), strict=True)))
    problems = chip.problems(cost, len(image.content), export.policy_bytes, trial.loop_hz)
    if refused:
        problems.append("It refused a step in flight.")
    elif agreement.problem():
        problems.append(agreement.problem())
    details = {
        "name": name,
        "instructions": cost.instructions,
        "flash_bytes": len(image.content),
        "stack_bytes": cost.stack_bytes,
        "ram_bytes": export.policy_bytes,
        "step_us": chip.step_us(cost),
        "period_us": 1e6 / trial.loop_hz,
        "built_by": image.built_by,
        "episodes": len(flown.diverged),
        "largest_difference": agreement.command_gap,
    }
    comment = (
        f"/* On an emulated {name}, a step took {cost.instructions} instructions and "
        f"{cost.stack_bytes} bytes of stack. */\n"
    )
    problem = " ".join([f"It fails on the {name}.", *problems]) if problems else ""
    return ChipCheck(details, problem, comment)
