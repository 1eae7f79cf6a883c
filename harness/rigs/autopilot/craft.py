"""One simulated aircraft and the firmware that flies it."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from firmware_bridge.mavlink.link import Link, Message, mavlink, open_port
from firmware_bridge.mavlink.vehicle import Clock, Vehicle, is_autopilot, send_heartbeat
from firmware_bridge.mavlink.wire import velocity_target
from harness.core.arrays import Array, Floats, Floats32
from harness.core.errors import RigError
from harness.rigs.autopilot.sensors import AutopilotSensors
from harness.rigs.autopilot.simulator import (
    SILENCE_S,
    ArduPilotJson,
    Px4Hitl,
    Px4Lockstep,
    Simulator,
)
from harness.rigs.autopilot.wiring import Wiring
from harness.scenario.draw import Episodes
from harness.sim.clock import physics_hz
from harness.sim.free_flight import FreeFlight

# Gives a velocity in world axes and a yaw rate in deg/s, for now.
Guidance = Callable[[], tuple[Floats, float]]

# DO_SET_MODE's number for OFFBOARD or GUIDED, and the heartbeat's `custom_mode` in it.
EXTERNAL_MODE = {"px4": (6, 6 << 16), "ardupilot": (4, 4)}
GUIDANCE_HZ = 25
_POLL_HZ = 250
_WAKE_EVERY_S = 0.5
_RECEIPT_S = 0.25


def sample_hz(firmware: str) -> float:
    return Px4Lockstep.hz if firmware == "px4" else ArduPilotJson.hz


class Craft:
    """Setpoints go out only from calls that move the simulation on: no thread repeats them."""

    def __init__(self, wiring: Wiring, aircraft: Episodes, number: int) -> None:
        self.wiring = wiring
        self.hz = sample_hz(wiring.firmware)
        self.plant = FreeFlight(physics_hz(self.hz))
        self.plant.reset(aircraft, np.zeros(1))
        self.plant.refit(aircraft, faults=False)
        self.plant.step(np.zeros((1, 4), np.float32))  # compiles now, while no firmware waits
        self.guidance: Guidance | None = None
        self.heartbeat: Message | None = None  # the first that was heard
        self.lost = False  # the simulation cannot be stepped any further
        self.name = f"{wiring.firmware}-{number + 1}"  # of its files
        self.sensors = AutopilotSensors(self.plant, self.hz, [aircraft.scenario.seed, number])
        self._vehicle: Vehicle | None = None
        self._receipts_missed = 0

    def open(self, stack: ExitStack, clock: Clock, folder: Path | None, key: bytes | None) -> None:
        wiring, self._clock = self.wiring, clock
        if wiring.simulator is not None:
            port = open_port(wiring.simulator)
            stack.callback(port.close)
            is_px4 = wiring.firmware == "px4"
            self.simulator: Simulator = Px4Lockstep(Link(port)) if is_px4 else ArduPilotJson(port)
        tlog = None if folder is None else folder / f"{self.name}.tlog"
        self.link = stack.enter_context(
            Link(open_port(wiring.link, wiring.baud), key=key, tlog=tlog)
        )
        if wiring.simulator is None:
            self._open_hitl(stack)

    def _open_hitl(self, stack: ExitStack) -> None:
        """Until a serial port has said that it is a PX4 in HITL, it is sent only heartbeats.

        Older PX4 starts MAVLink on USB only once it has had one.
        """
        beat_s = time.perf_counter()
        deadline = beat_s + SILENCE_S
        while self.heartbeat is None:
            if (left_s := deadline - time.perf_counter()) <= 0:
                raise self.no_heartbeat()
            if time.perf_counter() >= beat_s:
                send_heartbeat(self.link)
                beat_s += _WAKE_EVERY_S
            self._look_for_vehicle(min(left_s, _WAKE_EVERY_S))
        if not self.in_hitl:
            raise RigError(
                f"{self.link.port.address}: the board is not in HITL, so it would fly on its real "
                "sensors and motors; set SYS_HITL to 1 and restart it"
            )
        self.simulator = hitl = Px4Hitl(self.link)
        stack.enter_context(self.vehicle.listening(hitl.take))

    def _look_for_vehicle(self, timeout_s: float) -> None:
        while (message := self.link.receive(timeout_s)) is not None:
            timeout_s = 0
            if is_autopilot(message):
                vehicle = Vehicle(self.link, message, self._clock)
                if vehicle.firmware != self.wiring.firmware:
                    raise RigError(
                        f"{self.link.port.address}: expected {self.wiring.firmware}, but this is "
                        f"{vehicle.firmware}"
                    )
                if vehicle.armed:
                    raise RigError(f"{self.link.port.address}: that vehicle is already armed")
                self.heartbeat, self._vehicle = message, vehicle
                return

    def no_heartbeat(self) -> RigError:
        port = self.link.port
        return RigError(f"{port.address}: no autopilot's heartbeat; {port.silence_hint()}")

    @property
    def vehicle(self) -> Vehicle:
        if self._vehicle is None:
            raise self.no_heartbeat()
        return self._vehicle

    @property
    def in_hitl(self) -> bool:
        return bool(self.vehicle.latest["HEARTBEAT"].base_mode & mavlink.MAV_MODE_FLAG_HIL_ENABLED)

    @property
    def t_s(self) -> float:
        return self.sensors.count / self.hz

    @property
    def time_us(self) -> int:
        return round(1e6 * self.t_s)

    def require_flying(self) -> None:
        vehicle = self.vehicle
        if self.plant.position_m[0, 2] <= 0:
            raise self.trouble("hit the ground; do its gains suit this airframe?")
        if not vehicle.armed:
            raise self.trouble("disarmed in flight")
        if vehicle.latest["HEARTBEAT"].custom_mode != EXTERNAL_MODE[vehicle.firmware][1]:
            raise self.trouble("left the mode in which it follows setpoints")

    def trouble(self, what: str) -> RigError:
        words = "; ".join(self.vehicle.texts[-4:])
        said = f' Its last words: "{words}"' if words else ""
        return RigError(f"{self.wiring.firmware} on {self.link.port.address} {what}{said}")

    def exchange(self, gyro_dps: Array) -> Floats32:
        """Give the firmware one sample, and return its motor commands. The plant does not move."""
        try:
            if self.due(_POLL_HZ):
                self._poll()
            return self.simulator.exchange(self.sensors.sample(gyro_dps))
        except RigError:
            self.lost = True
            raise

    def _poll(self) -> None:
        if self._vehicle is None:
            self._look_for_vehicle(0)
        else:
            self._vehicle.poll()
            self._vehicle.require_heard()
            self._vehicle.beat()

    def advance(self) -> None:
        """One sample outside a scored flight: with no latency, noise or faults."""
        if self.guidance is not None and self.due(GUIDANCE_HZ):
            self._send_velocity(*self.guidance())
        motors = self.exchange(self.plant.rate_dps[0])
        self.plant.step(motors, round(self.plant.tick_hz / self.hz))

    def due(self, hz: float) -> bool:
        """Whether something that is done at about this rate is done in the next sample."""
        return self.sensors.count % round(self.hz / hz) == 0

    def _send_velocity(self, velocity_mps: Floats, yaw_dps: float) -> None:
        to, frame = self.vehicle.target, mavlink.MAV_FRAME_LOCAL_NED
        self.link.send(velocity_target(self.time_us, to, frame, velocity_mps, yaw_dps))

    def send_scored(self, setpoint: Message) -> None:
        """Send a setpoint of a scored flight, which must not arrive late."""
        self.link.send(setpoint)
        if isinstance(self.simulator, Px4Lockstep):
            self._await_receipt()

    def _await_receipt(self) -> None:
        """PX4 reads MAVLink outside the lockstep, so a busy computer would add lag to its score.
        It answers TIMESYNC from the same thread, in order, which shows that it has the setpoint."""
        stamp = time.perf_counter_ns()
        self.link.mav.timesync_send(0, stamp)
        deadline = time.perf_counter() + _RECEIPT_S
        while (message := self.link.receive(deadline - time.perf_counter())) is not None:
            self.vehicle.take(message)
            if message.get_type() == "TIMESYNC" and message.ts1 == stamp:
                self._receipts_missed = 0
                return
        self.simulator.unanswered += 1
        self._receipts_missed += 1
        if self._receipts_missed * _RECEIPT_S > SILENCE_S:
            self.lost = True
            raise RigError(f"{self.link.port.address}: PX4 stopped answering; start it afresh")
