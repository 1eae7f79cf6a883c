"""Two autopilots as a plant, each given the controller's velocity setpoints."""

from functools import partial

import numpy as np

from firmware_bridge.delivery import STEP_S
from harness.core.arrays import Floats
from harness.core.flights import Flights
from harness.core.shipped import shipped
from harness.rigs.autopilot import AutopilotConfig
from harness.rigs.autopilot.craft import Craft
from harness.rigs.autopilot.fleet import climb_mps
from harness.rigs.autopilot.session import Session
from harness.rigs.autopilot.wiring import read_wiring
from harness.rigs.outside import VelocityRig
from harness.scenario.draw import Episodes, draw
from harness.scenario.load import from_data
from harness.sim.formation.plant import PATH_SAMPLES, Course, Motion, VelocityCommand

AIRFRAME = "quad_450"
_OFF_HEIGHT_M, _OFF_HEIGHT_SHARE = 0.5, 0.05  # whichever is more


class AutopilotVelocityRig(VelocityRig):
    config: AutopilotConfig

    def check(self) -> None:
        super().check()
        self._wirings = read_wiring(self.config, 2, None)

    def open(self) -> "_AutopilotPlant":
        airframe = str(shipped("airframe")[AIRFRAME])
        aircraft = {"name": AIRFRAME, "airframe": airframe, "seed": self.scenario.seed}
        aircraft |= {"episodes": 1, "controllers": {"own": {"firmware": "px4"}}, "gates": []}
        session = Session(self._wirings, draw(from_data(aircraft)), self.config, self.folder)
        with session.starting():
            pass  # velocity setpoints need no parameter
        return _AutopilotPlant(session)


class _AutopilotPlant:
    """The two share no air, so each starts an episode wherever it came to a hover.

    A setpoint is repeated only within its own step. While a policy thinks, or hangs, none is sent.
    """

    def __init__(self, session: Session) -> None:
        self._session = session

    def load(self, episode: Episodes) -> None:
        pass

    def finish(self, flights: Flights) -> dict[str, object]:
        return {**self._session.facts, "airframe": AIRFRAME}

    def close(self) -> None:
        self._session.close()

    def reset(self, course: Course) -> Motion:
        self._heights_m = course.height_m[0]
        for craft in self._session.crafts:
            craft.plant.blow(np.zeros((1, 3)))
        self._session.hover(self._heights_m.tolist())
        self._shift_m = course.drones_m[0] - self._positions_m()
        return self._motion([self._positions_m()])

    def step(self, command: VelocityCommand) -> Motion:
        session = self._session
        for n, craft in enumerate(session.crafts):
            craft.plant.blow(np.append(command.wind_mps[0], 0)[None])
            craft.guidance = partial(self._setpoint, craft, n, command)
        path = []
        for _ in range(PATH_SAMPLES):
            session.run(STEP_S / PATH_SAMPLES)
            path.append(self._positions_m())
            self._require_level()
        return self._motion(path)

    def _require_level(self) -> None:
        for craft, height_m in zip(self._session.crafts, self._heights_m, strict=True):
            craft.require_flying()
            # The rules know nothing of height, and the cameras are simulated at the scenario's.
            off_m = abs(craft.plant.position_m[0, 2] - height_m)
            if off_m > max(_OFF_HEIGHT_M, _OFF_HEIGHT_SHARE * height_m):
                raise craft.trouble(f"was {off_m:.1f} m off its height")

    def _setpoint(self, craft: Craft, n: int, command: VelocityCommand) -> tuple[Floats, float]:
        up_mps = climb_mps(craft, self._heights_m[n])
        return np.append(command.velocity_mps[0, n], up_mps), command.yaw_dps[0, n]

    def _positions_m(self) -> Floats:
        return np.array([craft.plant.position_m[0, :2] for craft in self._session.crafts])

    def _motion(self, path: list[Floats]) -> Motion:
        plants = [craft.plant for craft in self._session.crafts]
        return Motion(
            (np.array(path) + self._shift_m)[None],
            np.array([[plant.velocity_mps[0, :2] for plant in plants]]),
            np.array([[plant.yaw_rad[0] for plant in plants]]),
        )
