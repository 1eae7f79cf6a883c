"""PX4 and ArduPilot on the bench."""

import math
from collections import Counter
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from firmware_bridge.bench.board import GyroListener, Health, VehicleArmed
from firmware_bridge.bench.motors.autopilot import MavlinkMotors
from firmware_bridge.errors import RigError
from firmware_bridge.mavlink.link import Message, mavlink
from firmware_bridge.mavlink.parameters import download_parameters
from firmware_bridge.mavlink.vehicle import Refused, Vehicle
from firmware_bridge.mavlink.wire import gyro_sample

_BLOCKER_PREFIXES = ("PreArm:", "Preflight Fail:", "Preflight:")
_PX4_IS_TERSE = (
    ". PX4 tells its reasons only to a ground station, and unless NAV_DLL_ACT is 0, having none "
    "is a reason"
)
_CHECKS_S = 1.5  # ArduPilot runs its checks once a second
_SLOW_SENSORS = ("GPS_RAW_INT", "SCALED_PRESSURE", "ATTITUDE")


class MavlinkBoard:
    def __init__(self, vehicle: Vehicle) -> None:
        self._vehicle = vehicle
        self.firmware = vehicle.firmware
        self.version = vehicle.version()
        self.facts: dict[str, Any] = {"system": vehicle.target[0], "texts": vehicle.texts}
        # A serial port opens in mid-frame, and the MSP question takes whatever else arrives.
        self._earlier = asdict(vehicle.link.counts)
        self._best_trip_s = math.inf

    def require_disarmed(self) -> None:
        self._vehicle.poll()
        if self._vehicle.armed:
            raise VehicleArmed

    def round_trip_s(self) -> float | None:
        if (sample := self._vehicle.sync_time()) is None:
            return None
        if sample[0] < self._best_trip_s:  # the quickest exchange bounds the offset best
            self._best_trip_s, self.facts["clock_offset_s"] = sample
        return sample[0]

    def _stream_gyro(self, hz: float) -> str:
        """The best gyro message that the vehicle agrees to send, as fast as it agrees to."""
        refusals = []
        # ArduPilot refuses more than 0.8 of its loop rate, and small boards lack HIGHRES_IMU.
        for kind in ("HIGHRES_IMU", "RAW_IMU"):
            for rate in (hz, *(slower for slower in (320, 200, 40) if slower < hz)):
                try:
                    self._vehicle.stream(kind, rate)
                except Refused as refusal:
                    refusals.append(str(refusal))
                    continue
                self.facts |= {"gyro_message": kind, "gyro_refusals": refusals}
                if self._vehicle.wait_for(kind, 1):
                    return kind
                break
        raise RigError(f"the vehicle sends no gyro data. {' '.join(refusals[:1])}".strip())

    def watch_gyro(self, seconds: float, hz: float, listener: GyroListener) -> dict[str, float]:
        vehicle = self._vehicle
        for sensor in _SLOW_SENSORS:
            with suppress(Refused):  # then its rate is missing from the result
                vehicle.stream(sensor, 10)
        kind = self._stream_gyro(hz)
        arrived: Counter[str] = Counter()
        newest_s = -math.inf

        def take(message: Message) -> None:
            nonlocal newest_s
            if message.get_type() == kind:
                t_s, rates = gyro_sample(message)
                if t_s <= newest_s:  # repeated or late, so of no use to a controller
                    return
                newest_s = t_s
                listener(t_s, rates)
            arrived[message.get_type()] += 1

        vehicle.poll()
        with vehicle.listening(take):
            if vehicle.wait(seconds, until=lambda: vehicle.armed):
                raise VehicleArmed
        # The stream would crowd out the parameters on a radio.
        vehicle.restore_streams()
        return {name: count / seconds for name, count in sorted(arrived.items())}

    def loss_pct(self) -> float:
        now = asdict(self._vehicle.link.counts)
        frames = self.facts["frames"] = {name: now[name] - self._earlier[name] for name in now}
        return float(100 * frames["lost"] / max(frames["received"] + frames["lost"], 1))

    def health(self) -> Health:
        vehicle = self._vehicle
        vehicle.stream("SYS_STATUS", 5)
        first_text = len(vehicle.texts)
        with suppress(Refused):  # older firmware; its status still tells
            vehicle.command("run its arming checks", mavlink.MAV_CMD_RUN_PREARM_CHECKS)
        vehicle.wait(_CHECKS_S)
        if (status := vehicle.wait_for("SYS_STATUS", 2)) is None:
            return Health(math.nan, math.nan, None)
        texts = dict.fromkeys(vehicle.texts[first_text:])
        blockers = [text for text in texts if text.startswith(_BLOCKER_PREFIXES)]
        healthy = status.onboard_control_sensors_health
        if not blockers and not healthy & mavlink.MAV_SYS_STATUS_PREARM_CHECK:
            failing = status.onboard_control_sensors_enabled & ~healthy
            names = [
                entry.name.removeprefix("MAV_SYS_STATUS_")
                for bit, entry in mavlink.enums["MAV_SYS_STATUS_SENSOR"].items()
                if failing & bit and not entry.name.endswith("ENUM_END")
            ]
            blockers = [f"not ready to arm in this mode; unhealthy: {', '.join(names) or 'none'}"]
            if self.firmware == "px4":
                blockers[0] += _PX4_IS_TERSE
        return Health(
            status.voltage_battery / 1000 if 0 < status.voltage_battery < 65535 else math.nan,
            status.battery_remaining if status.battery_remaining >= 0 else math.nan,
            blockers,
        )

    def parameters(self) -> dict[str, float]:
        return download_parameters(self._vehicle)

    def motors(self) -> MavlinkMotors:
        return MavlinkMotors(self._vehicle)

    def restore(self) -> None:
        self._vehicle.restore_streams()
