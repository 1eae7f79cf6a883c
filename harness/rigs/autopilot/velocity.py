"""Delivery by two autopilots, each given the policy's velocity setpoints."""

from functools import partial

import numpy as np

from firmware_bridge.delivery import STEP_S
from harness.core.arrays import Floats
from harness.core.errors import InputError
from harness.core.flights import Flights
from harness.core.shipped import shipped
from harness.rigs.autopilot.craft import Craft
from harness.rigs.autopilot.fleet import climb_mps
from harness.rigs.autopilot.session import Session
from harness.rigs.autopilot.wiring import read_wiring
from harness.rigs.base import Rig, RigOptions
from harness.scenario.draw import Episodes, draw
from harness.scenario.load import from_data
from harness.sim.formation.plant import NOMINAL_LAG_S, PATH_SAMPLES, Command, Course, Motion
from harness.tasks.delivery.controllers import delivery_controllers
from harness.tasks.delivery.loop import fly_delivery
from harness.tasks.delivery.scenario import DeliveryScenario

AIRFRAME = "quad_450"
_OFF_HEIGHT_M, _OFF_HEIGHT_SHARE = 0.5, 0.05  # whichever is more


class AutopilotDeliveryRig(Rig):
    def __init__(self, scenario: DeliveryScenario, options: RigOptions) -> None:
        super().__init__(scenario, options)
        if scenario.lag_s != NOMINAL_LAG_S:
            raise InputError("the autopilot rig cannot set `lag_s`: the firmware has its own lag")
        self._wirings = read_wiring(options, 2, None)
        self._controllers = delivery_controllers(scenario)
        self._session: Session | None = None

    def fly(self, episodes: Episodes, controller: str, traces: bool = True) -> Flights:
        if self._session is None:
            airframe = str(shipped("airframe")[AIRFRAME])
            aircraft = {"name": AIRFRAME, "airframe": airframe, "seed": self.scenario.seed}
            aircraft |= {"episodes": 1, "controllers": {"own": {"firmware": "px4"}}, "gates": []}
            session = Session(self._wirings, draw(from_data(aircraft)), self.options)
            with session.starting():
                pass  # velocity setpoints need no parameter
            self._session = session
        plant = _AutopilotPlant(self._session)
        flights = fly_delivery(
            episodes, self._controllers[controller], plant, traces=traces, batch=1
        )
        flights.facts |= {**self._session.facts, "airframe": AIRFRAME}
        return flights

    def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            session.close()


class _AutopilotPlant:
    """The two share no air, so each starts an episode wherever it came to a hover.

    A setpoint is repeated only within its own step. While a policy thinks, or hangs, none is sent.
    """

    def __init__(self, session: Session) -> None:
        self._session = session

    def reset(self, course: Course) -> Motion:
        self._heights_m = course.height_m[0]
        for craft in self._session.crafts:
            craft.plant.blow(np.zeros((1, 3)))
        self._session.hover(self._heights_m.tolist())
        self._shift_m = course.drones_m[0] - self._positions_m()
        return self._motion([self._positions_m()])

    def step(self, command: Command) -> Motion:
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

    def _setpoint(self, craft: Craft, n: int, command: Command) -> tuple[Floats, float]:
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
