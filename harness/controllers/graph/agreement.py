"""How far a step of a policy in another runtime is from its own, given the same inputs and memory.

Steps are compared one at a time: left to keep its own memory, each would drift from the other by
rounding alone.
"""

import numpy as np

from firmware_bridge.policy.file import PolicyFile, Runner, Tensors
from firmware_bridge.serve.loops import COMMAND_LIMITS, INPUT_LIMIT
from harness.core.arrays import Floats32

COMMAND_TOLERANCE = 1e-4
# Of the most that a number of the state changes in one step. An integral moves by a tiny share of
# its size, so a tolerance on that size would pass one that leaks.
STATE_TOLERANCE = 1e-3

_ROUNDING = 1e-6  # a few float32 steps, by which any two runtimes may differ
_EVERY = 7  # ticks; it shares no factor with the usual rates of the radio link


def command_limits(policy: PolicyFile) -> tuple[list[float], list[float]]:
    """What a device clips the policy's output to."""
    output, width = next(iter(policy.outputs.items()))
    low, high = (0.0, 1.0) if output == "motors" else (-INPUT_LIMIT, INPUT_LIMIT)
    return COMMAND_LIMITS.get(policy.task, ([low] * width, [high] * width))


class Agreement:
    def __init__(self, policy: PolicyFile, reference: Runner) -> None:
        self._policy, self._reference = policy, reference
        self._batches: list[dict[str, Floats32]] = []  # each one's largest values, by column

    def watching(self, run: Runner) -> Runner:
        """`run`, for one batch of episodes. Batches may fly in different threads."""
        command, limits = next(iter(self._policy.outputs)), command_limits(self._policy)
        largest: dict[str, Floats32] = {}
        self._batches.append(largest)
        calls = 0

        def watched(feeds: Tensors) -> Tensors:
            nonlocal calls
            outputs = run(feeds)
            if calls % _EVERY == 0:
                wanted = self._reference(feeds)
                state = wanted["next_state"]
                commands = np.clip([outputs[command], wanted[command]], *limits)
                with np.errstate(invalid="ignore"):
                    gaps = {
                        "command": abs(commands[0] - commands[1]),
                        "state": abs(outputs["next_state"] - state) - _ROUNDING * (1 + abs(state)),
                        "step": abs(state - feeds["state"]),
                    }
                for name, values in gaps.items():
                    largest[name] = np.maximum(largest.get(name, 0), values.max(0))
            calls += 1
            return outputs

        return watched

    def _largest(self, name: str) -> Floats32:
        return np.asarray(np.max([batch[name] for batch in self._batches if batch], 0))

    @property
    def command_gap(self) -> float:
        """NaN if either side was ever not finite, here and below."""
        return float(self._largest("command").max())

    @property
    def state_gap(self) -> float:
        shares = self._largest("state") / np.maximum(self._largest("step"), _ROUNDING)
        return float(shares.max(initial=0))

    def problem(self) -> str:
        """Why this is not the same float32 policy; empty if it is."""
        if not self.command_gap <= COMMAND_TOLERANCE:
            return f"Its commands differ by over {COMMAND_TOLERANCE:g}."
        if not self.state_gap <= STATE_TOLERANCE:
            return f"Its next state differs by over {STATE_TOLERANCE:.1%} of a step."
        return ""
