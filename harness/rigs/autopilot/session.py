"""Firmware connected, proven to be simulated, armed, airborne, and at last disarmed."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from firmware_bridge.mavlink.link import mavlink
from firmware_bridge.mavlink.parameters import read_parameter, write_parameter
from firmware_bridge.mavlink.signing import read_key
from firmware_bridge.mavlink.vehicle import ARM_DISARM, FORCE, Refused
from firmware_bridge.mavlink.wire import OUTPUT_ORDER
from firmware_bridge.signals import ending_in_order
from harness.core.errors import RigError
from harness.rigs.autopilot import AutopilotConfig
from harness.rigs.autopilot.craft import EXTERNAL_MODE, Craft
from harness.rigs.autopilot.fleet import Fleet, hovering
from harness.rigs.autopilot.proof import Proof
from harness.rigs.autopilot.simulator import SILENCE_S
from harness.rigs.autopilot.wiring import Wiring
from harness.scenario.draw import Episodes
from harness.sim.aircraft import ROTOR_SIDES

# In simulated seconds. ArduCopter trusts its GPS after about 41.
_BOOT_S, _READY_S = 5.0, 90.0
_TAKE_OFF_M = 1.5
_FRAME_TYPES = {False: (1, "X"), True: (3, "H")}  # ArduCopter's, by `yaw_reversed`


class Session(Fleet):
    """Whatever arms a vehicle or changes it, and undoes that."""

    def __init__(
        self,
        wirings: Sequence[Wiring],
        aircraft: Episodes,
        config: AutopilotConfig,
        folder: Path | None,
    ) -> None:
        super().__init__([Craft(wiring, aircraft, n) for n, wiring in enumerate(wirings)])
        self._config, self._folder = config, folder
        self._arm_m = aircraft.vector("airframe.arm_mm", 2)[0] / 1000
        self._yaw_reversed: bool = aircraft.scenario.airframe.yaw_reversed
        self._proofs: dict[Craft, Proof] = {}
        self._stack = ExitStack()
        self._to_disarm: set[Craft] = set()
        self.facts: dict[str, object] = {}

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Connect and prove; let the caller set parameters; take off. Any failure closes it."""
        self._stack.enter_context(ending_in_order())  # or the vehicle would be left armed
        try:
            self._connect()
            yield
            self._take_off()
        except BaseException:
            self.close()
            raise

    def _connect(self) -> None:
        """Connect, and prove each vehicle. Until this returns, only telemetry is asked for."""
        key = read_key(self._config.key_file)
        for craft in self.crafts:
            craft.open(self._stack, self, self._folder, key)
        deadline = time.perf_counter() + SILENCE_S
        while not self.run(0.1, until=lambda: all(craft.heartbeat for craft in self.crafts)):
            if self.now_s() > _BOOT_S and time.perf_counter() > deadline:
                raise next(craft for craft in self.crafts if not craft.heartbeat).no_heartbeat()
        self.run(_BOOT_S)  # the gyro is calibrated meanwhile, so it must lie still
        for craft in self.crafts:
            if craft.in_hitl and not self._config.props_off:
                raise RigError(
                    "this is a real board in HITL: remove its propellers, add --props-off"
                )
            self._on_close(craft.vehicle.restore_streams)
            self._proofs[craft] = Proof(craft)
            self._stack.enter_context(craft.vehicle.listening(self._proofs[craft].watch))
        first = self.crafts[0]
        self.facts = {
            "firmware": first.wiring.firmware,
            "firmware_version": first.vehicle.version(),
            "simulation": "lockstep" if first.wiring.simulator else "HITL, in real time",
            "sample_hz": first.hz,
        }

    def _on_close(self, action: Callable[[], None]) -> None:
        def attempt() -> None:
            if not any(craft.lost for craft in self.crafts):  # or it would only wait again
                with suppress(RigError):
                    action()

        self._stack.callback(attempt)

    def change_parameter(self, craft: Craft, name: str, value: float) -> None:
        """Until the session closes."""

        def write(number: float) -> None:
            self._proofs[craft].renew()
            write_parameter(craft.vehicle, name, number)

        earlier = read_parameter(craft.vehicle, name)
        # Firmware whose simulator has died stands still, and can take no parameter back.
        if self._folder is not None:
            with (self._folder / f"{craft.name}-before.params").open("a") as file:
                file.write(f"{name},{earlier:.9g}\n")
        self._on_close(partial(write, earlier))
        write(value)

    def _take_off(self) -> None:
        for craft in self.crafts:
            vehicle = craft.vehicle
            is_px4 = vehicle.firmware == "px4"
            self._match_frame(craft)
            self._proofs[craft].renew()
            # PX4 wants setpoints before OFFBOARD; on ArduCopter they would cancel the take-off.
            craft.guidance = hovering(craft, _TAKE_OFF_M) if is_px4 else None
            self.run(1.2)
            self._arm(craft)
            if not is_px4:
                vehicle.command("take off", mavlink.MAV_CMD_NAV_TAKEOFF, *[0] * 6, _TAKE_OFF_M)
            if not vehicle.wait(15, until=lambda: craft.plant.position_m[0, 2] > _TAKE_OFF_M / 2):  # noqa: B023
                raise craft.trouble("did not take off; is the aircraft too heavy?")
            craft.guidance = hovering(craft, _TAKE_OFF_M)

    def _match_frame(self, craft: Craft) -> None:
        """A mixer made for another frame would turn yaw into roll, and be scored for it."""
        if craft.wiring.firmware == "ardupilot":
            number, letter = _FRAME_TYPES[self._yaw_reversed]
            if read_parameter(craft.vehicle, "FRAME_TYPE") != number:
                raise RigError(
                    f"the simulated aircraft has the propellers of a quad {letter}: set "
                    f"ArduCopter's FRAME_TYPE to {number}"
                )
            return
        for output, motor in enumerate(OUTPUT_ORDER):
            rotor = f"CA_ROTOR{output}"
            moment = read_parameter(craft.vehicle, f"{rotor}_KM")  # above 0 is anticlockwise
            turns_right_way = (moment > 0) == ((output < 2) != self._yaw_reversed)
            if craft.in_hitl:  # a real board would keep a change if we were killed
                if not turns_right_way:
                    raise RigError(
                        f"the board's {rotor}_KM is for other propeller directions than this "
                        "airframe's; change its sign, or `airframe.yaw_reversed`"
                    )
                continue
            forward_m, left_m = ROTOR_SIDES[motor] * self._arm_m
            self.change_parameter(craft, f"{rotor}_PX", forward_m)
            self.change_parameter(craft, f"{rotor}_PY", -left_m)
            if not turns_right_way:
                self.change_parameter(craft, f"{rotor}_KM", -moment)

    def _arm(self, craft: Craft) -> None:
        """By asking, until the firmware's own checks pass."""
        vehicle, deadline = craft.vehicle, self.now_s() + _READY_S
        mode = EXTERNAL_MODE[vehicle.firmware][0]
        while True:
            try:
                self._proofs[craft].renew()
                vehicle.command("accept setpoints", mavlink.MAV_CMD_DO_SET_MODE, 1, mode)
                if vehicle.armed or (craft.wiring.simulator is None and not craft.in_hitl):
                    raise craft.trouble("was armed, or taken out of HITL, by someone else")
                self._to_disarm.add(craft)
                vehicle.command("arm", ARM_DISARM, 1)
            except Refused:
                if self.now_s() > deadline:
                    raise
                self.run(3)
                continue
            if not vehicle.wait(3, until=lambda: vehicle.armed):
                raise craft.trouble("accepted the command to arm, but did not arm")
            return

    def close(self) -> None:
        """Disarm what we armed, put back what we changed, and hang up."""
        with self._stack:
            for craft in self._to_disarm:
                if self._proofs[craft].in_doubt:  # a real aircraft would fall out of the sky
                    continue
                # It may be in the air, where a plain disarm is refused. This first one goes out
                # even if the simulation can no longer be stepped.
                with suppress(RigError):
                    craft.vehicle.send_command(ARM_DISARM, 0, FORCE)
                self._on_close(partial(craft.vehicle.command, "disarm", ARM_DISARM, 0, FORCE))
