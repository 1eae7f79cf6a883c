"""A SITL build as a rate controller: one process for each aircraft, a tick at a time."""

from collections.abc import Callable

import numpy as np

from firmware_bridge.bench.betaflight import arming_state
from firmware_bridge.msp.protocol import Command
from harness.controllers.sitl.firmware import (
    LONGEST_TICK_US,
    SitlFirmware,
    state_packets,
    sticks_message,
    sticks_packet,
    working_folder,
)
from harness.controllers.sitl.setup import ARM_SWITCH_US, SitlRequest, SitlSetup, takes_udp_frames
from harness.core.arrays import Array, Floats32
from harness.core.errors import RigError
from harness.core.inputs import RateInputs

# Before an episode: how long each phase lasts, its throttle (None for the episode's first) and
# whether the arm switch is on. Full throttle latches airmode and ends low-throttle TPA.
_WARM_UP = ((1.3, 0.0, False), (0.15, 0.0, True), (0.15, 1.0, True), (0.6, None, True))


class SitlController:
    """`prepared` gives the binary's setup, which takes running it, when it is first needed."""

    one_process_each = True

    def __init__(self, request: SitlRequest, prepared: Callable[[], SitlSetup]) -> None:
        self.loop_hz, self._binary, self._prepared = request.loop_hz, request.binary, prepared
        self.extras: dict[str, Floats32] = {}
        self._aircraft: list[SitlFirmware] = []
        self._now_us = 0  # on the first aircraft's clock

    def close(self) -> None:
        while self._aircraft:
            self._aircraft.pop().close()

    def reset(self, inputs: RateInputs) -> None:
        """Start each aircraft's firmware, arm it, and settle it at the first throttle."""
        self.close()
        setup = self._prepared()
        settings = setup.tune.settings
        self.motor_range = settings.changed({"dyn_idle_min_rpm": 0}).motor_range()
        self._yaw_sign, self._min_check = setup.yaw_sign, settings["min_check"]
        with working_folder(setup.eeprom) as folder:
            for _ in inputs.frame:
                self._aircraft.append(SitlFirmware(self._binary, folder))
        self._by_udp = takes_udp_frames(self._aircraft[0].version)
        self._warm_up(inputs)

    def step(self, inputs: RateInputs) -> Floats32:
        states = state_packets(inputs.gyro_dps, self._yaw_sign)
        frames = self._frames(inputs.frame, inputs.sticks_us, inputs.throttle, armed=True)
        pulses_us = np.frombuffer(b"".join(self._tick(states, frames)), np.float32).reshape(-1, 4)
        return (pulses_us - np.float32(1000)) / np.float32(1000)

    def _warm_up(self, inputs: RateInputs) -> None:
        still = np.zeros_like(inputs.gyro_dps)
        states = state_packets(still, self._yaw_sign)
        for firmware, state in zip(self._aircraft, states, strict=True):
            firmware.run(LONGEST_TICK_US, state)  # SITL ignores the first packet after a pause
        tick = -sum(round(seconds * self.loop_hz) for seconds, _, _ in _WARM_UP)
        for seconds, level, armed in _WARM_UP:
            if level:
                self._require_armed()
            throttle = inputs.throttle if level is None else np.full_like(inputs.throttle, level)
            frames = self._frames(np.ones_like(inputs.frame), still, throttle, armed=armed)
            # Frames are evenly spaced up to the episode's first, at tick 0.
            ticks = np.arange(tick - 1, tick := tick + round(seconds * self.loop_hz))
            sent = np.floor(ticks[:, None] * inputs.link_hz.astype(float) / self.loop_hz + 1e-6)
            began_us = self._now_us
            for due in (np.diff(sent, axis=0) > 0).tolist():
                self._tick(
                    states, [each * is_due for each, is_due in zip(frames, due, strict=True)]
                )
        flown_hz = 1e6 * (len(ticks) - 1) / (self._now_us - began_us)
        if abs(flown_hz / self.loop_hz - 1) > 0.01:
            raise RigError(
                f"{self._binary.path}: its loop runs at {flown_hz:.0f} Hz, not {self.loop_hz:g}"
            )

    def _require_armed(self) -> None:
        for firmware in self._aircraft:
            armed, blockers = arming_state(firmware.ask(Command.STATUS))
            if not armed:
                raise RigError(f"{self._binary.path}: it did not arm: {', '.join(blockers)}")

    def _frames(
        self, arrived: Array, sticks_us: Array, throttle: Array, *, armed: bool
    ) -> list[bytes]:
        """Each aircraft's link frame, which is empty if none arrived."""
        if not arrived.any():
            return [b""] * len(arrived)
        encode, low = sticks_packet if self._by_udp else sticks_message, self._min_check
        switches = (ARM_SWITCH_US if armed else 1000, 1000, 1000, 1000)
        frames = []
        for is_new, (roll, pitch, yaw), (share,) in zip(
            arrived.tolist(),
            np.rint(sticks_us).astype(int).tolist(),
            throttle.tolist(),
            strict=True,
        ):
            # The lowest channel that gives this throttle, as in the model.
            thousandths = round(1000 * share)
            channel = (
                low - (-thousandths * (2000 - low) // 1000) if thousandths else min(low - 1, 1000)
            )
            channels = (1500 + roll, 1500 + pitch, channel, 1500 - yaw, *switches)
            frames.append(encode(channels) if is_new else b"")
        return frames

    def _tick(self, states: list[bytes], frames: list[bytes]) -> list[bytes]:
        for firmware, state, frame in zip(self._aircraft, states, frames, strict=True):
            if self._by_udp:
                firmware.send(LONGEST_TICK_US, state, frame)
            else:
                firmware.send(LONGEST_TICK_US, state, b"", frame)
        reports = [firmware.receive() for firmware in self._aircraft]
        if not all(report.motors_us for report in reports):
            raise RigError(f"{self._binary.path}: it stopped sending motor commands")
        self._now_us = reports[0].now_us
        return [report.motors_us for report in reports]
