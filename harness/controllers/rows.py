"""The check that a policy's graph treats each row of a batch by itself."""

import numpy as np

from firmware_bridge.policy.file import SIGNATURES, PolicyFile
from harness.core.arrays import Floats32
from harness.core.errors import InputError

TOLERANCE = 1e-2  # far above what a batch changes in rounding


def require_separate_rows(policy: PolicyFile, **inputs: Floats32) -> None:
    """Refuse a graph whose rows meet, or that draws random numbers, on a few rows of `inputs`.

    Its score would depend on the batch, and on what an aircraft flying alone cannot know.
    """
    rows = len(next(iter(inputs.values())))
    inputs["state"] = np.zeros((rows, policy.inputs["state"]), np.float32)
    for _ in range(2):
        together = policy.run(inputs)
        for row in range(rows):
            alone = policy.run({name: values[[row]] for name, values in inputs.items()})
            for name in (*SIGNATURES[policy.task][1], "next_state"):
                if not np.allclose(alone[name], together[name][row], TOLERANCE, TOLERANCE, True):
                    raise InputError(
                        f"{policy.path}: a row's {name} must depend only on its own input "
                        "and state, but this graph gives another answer for a row flown alone; "
                        "export it in evaluation mode, without sampling"
                    )
        inputs["state"] = together["next_state"]
