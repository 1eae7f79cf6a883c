from types import SimpleNamespace

import numpy as np
import pytest

from harness.core.errors import RigError
from harness.rigs.autopilot.velocity import _AutopilotPlant
from harness.sim.formation.plant import Course, VelocityCommand


def test_a_dip_in_the_middle_of_a_step_is_seen():
    def craft():
        body = SimpleNamespace(
            position_m=np.array([[0.0, 0.0, 1.5]]),
            velocity_mps=np.zeros((1, 3)),
            yaw_rad=np.zeros(1),
            blow=lambda _: None,
        )
        return SimpleNamespace(plant=body, require_flying=lambda: None, trouble=RigError)

    crafts, heights_m = [craft(), craft()], iter([1.4, 0.9, 0.3, 0.3, 0.9, 1.4, 1.5, 1.5])

    def run(_):
        crafts[1].plant.position_m[0, 2] = next(heights_m)

    plant = _AutopilotPlant(SimpleNamespace(crafts=crafts, run=run, hover=lambda _: None))
    abreast = np.array([[[0.0, 1.0], [0.0, -1.0]]])
    plant.reset(Course(abreast, np.full((1, 2), 1.5), abreast + 5, np.ones(1)))
    with pytest.raises(RigError, match="off its height"):
        plant.step(VelocityCommand(np.zeros((1, 2, 2)), *np.zeros((2, 1, 2)), np.ones(1, bool)))
