"""The on-board program: a policy that answers over MAVLink."""

import gc
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from firmware_bridge.delivery import OBSERVATION_SIZE
from firmware_bridge.errors import RigError
from firmware_bridge.mavlink.link import Link, Message, mavlink, open_port
from firmware_bridge.mavlink.wire import from_wire_rates, stamp_ms
from firmware_bridge.runtimes.runtime import LoadedPolicy
from firmware_bridge.serve import protocol
from firmware_bridge.serve.loops import SETPOINT_EVERY_S, STALE_S, DeliveryLoop, Fault, RateLoop
from firmware_bridge.serve.protocol import SESSION_LAPSES_S, Answer, Hello, Status

HEARTBEAT_S = 1.0
_WAKE_S = 0.01
_LONGEST_BATCH = 10_000  # frames read in a row, so that a flood cannot hold off the watchdog
_REPORT_EVERY_S = 1.0


class Server(ABC):
    """Sessions, status and heartbeats. A subclass answers one task's samples."""

    def __init__(
        self, policy: LoadedPolicy, link: Link, stale_s: float, clock: Callable[[], float]
    ) -> None:
        self.policy = policy
        self.link = link
        self._stale_s = stale_s
        self.session = Hello(0)
        self._last_session = 0  # still reported after it has lapsed
        self.report: Callable[[str], None] = lambda _: None
        self._clock = clock
        self._polled_s = self._heard_s = clock()
        self._beat_s = self._reported_s = -math.inf
        self._reported = Fault.STALE_SENSOR

    def run(self) -> NoReturn:
        try:
            while True:
                self.poll(_WAKE_S)
        finally:
            with suppress(RigError):
                self._begin()

    def poll(self, timeout_s: float) -> None:
        """Wait for frames, take all that have arrived, and answer the newest sample."""
        batch: list[Message] = []
        while len(batch) < _LONGEST_BATCH:
            message = self.link.receive(0 if batch else timeout_s)
            if message is None:
                break
            batch.append(message)
        now_s = self._clock()
        # If this process was held up, what waited for it is of unknown age.
        fresh = self.session.lockstep or now_s - self._polled_s <= self._stale_s + timeout_s
        self._polled_s = now_s
        if self.session.session and now_s - self._heard_s > SESSION_LAPSES_S:
            self.session, fresh = Hello(0), False
            self._begin()
        if not self.session.lockstep:
            self._expire(now_s)
        for message in batch:
            if message.get_type() == "COMMAND_LONG":
                self._greet(message, now_s)
            elif fresh and self._take(message, now_s):
                self._heard_s = now_s
        self._answer(now_s)
        self._announce(now_s)

    def _greet(self, message: Message, now_s: float) -> None:
        hello = Hello.read(message)
        if hello is None or message.target_component != protocol.COMPONENT:
            return
        if hello.session not in (0, self._last_session):
            self.session, self._last_session, self._heard_s = hello, hello.session, now_s
            self._begin()
        policy = self.policy
        self.link.mav.command_ack_send(message.command, mavlink.MAV_RESULT_ACCEPTED)
        Status(
            *(hello.query, self._last_session, policy.file.task, policy.loop_hz),
            *(policy.file.sha256, policy.runtime, policy.device, self.link.counts),
            policy.yaw_reversed,
        ).send(self.link)

    def _announce(self, now_s: float) -> None:
        if now_s - self._beat_s >= HEARTBEAT_S:
            self._beat_s = now_s
            state = mavlink.MAV_STATE_STANDBY if self._fault else mavlink.MAV_STATE_ACTIVE
            self.link.mav.heartbeat_send(
                mavlink.MAV_TYPE_ONBOARD_CONTROLLER, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, state
            )
        if self._fault is not self._reported and now_s - self._reported_s >= _REPORT_EVERY_S:
            self._reported, self._reported_s = self._fault, now_s
            severity = mavlink.MAV_SEVERITY_WARNING if self._fault else mavlink.MAV_SEVERITY_INFO
            self.link.mav.statustext_send(severity, self._fault.text.encode())
            self.report(self._fault.text)

    @property
    @abstractmethod
    def _fault(self) -> Fault: ...

    @abstractmethod
    def _begin(self) -> None:
        """Withdraw any command, and be ready for the session's first sample."""

    @abstractmethod
    def _expire(self, now_s: float) -> None:
        """Withdraw a command whose input has stopped."""

    @abstractmethod
    def _take(self, message: Message, now_s: float) -> bool:
        """Whether the message was an input of this task."""

    @abstractmethod
    def _answer(self, now_s: float) -> None: ...


class RateServer(Server):
    def __init__(
        self,
        policy: LoadedPolicy,
        link: Link,
        stale_s: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        super().__init__(policy, link, stale_s, clock)
        self._loop = RateLoop(policy, stale_s)
        self._last = Answer(0, self._loop.motors, self._loop.fault, False)
        self._begin()

    @property
    def _fault(self) -> Fault:
        return self._loop.fault

    def _begin(self) -> None:
        self._loop.restart()
        if not self._last.fault:
            self._send(self._last.time_us)
        self._sample: Message | None = None  # the newest, until it is answered
        self._repeat = False
        self._sample_us = self.session.start_s * 1_000_000 - 1
        self._target_ms = self.session.start_s * 1000 - 1
        self._sampled_s = self._aimed_s = -math.inf

    def _expire(self, now_s: float) -> None:
        if self._loop.expire(now_s):
            self._send(self._last.time_us)

    def _take(self, message: Message, now_s: float) -> bool:
        kind = message.get_type()
        if kind == "SET_ATTITUDE_TARGET" and message.target_system in (0, protocol.SYSTEM):
            self._take_target(message, now_s)
        elif kind == "HIL_SENSOR" and not message.id:
            if message.fields_updated & protocol.GYRO_UPDATED == protocol.GYRO_UPDATED:
                self._take_sample(message, now_s)
        else:
            return False
        return True

    def _restarted(self, last_s: float, now_s: float) -> bool:
        """Whether an older stamp may be from a sender that has started again."""
        return not self.session.session and now_s - last_s > self._stale_s

    def _take_target(self, message: Message, now_s: float) -> None:
        if message.time_boot_ms < self._target_ms and not self._restarted(self._aimed_s, now_s):
            return
        self._target_ms, self._aimed_s = message.time_boot_ms, now_s
        rates = (message.body_roll_rate, message.body_pitch_rate, message.body_yaw_rate)
        whole = not message.type_mask & protocol.RATES_OR_THRUST_IGNORED
        throttle = message.thrust if whole else math.nan
        self._loop.aim(from_wire_rates(*rates), throttle, self._loop_time(now_s))

    def _take_sample(self, message: Message, now_s: float) -> None:
        interval_us = message.time_usec - self._sample_us
        if interval_us == 0 or (interval_us < 0 and not self._restarted(self._sampled_s, now_s)):
            # In lockstep, the same sample again means that its answer was lost.
            self._repeat |= self.session.lockstep and message.time_usec == self._last.time_us
            return
        self._sample, self._sample_us, self._sampled_s = message, message.time_usec, now_s

    def _loop_time(self, now_s: float) -> float:
        return 0.0 if self.session.lockstep else now_s

    def _answer(self, now_s: float) -> None:
        sample, lockstep = self._sample, self.session.lockstep
        # Lockstep waits for the sample's own target, so that a lost frame changes nothing.
        if sample and (not lockstep or self._target_ms == stamp_ms(sample.time_usec)):
            gyro_dps = from_wire_rates(sample.xgyro, sample.ygyro, sample.zgyro)
            stamp_s = None if lockstep else sample.time_usec / 1e6
            self._loop.step(gyro_dps, self._loop_time(now_s), stamp_s)
            self._send(sample.time_usec)
            self._sample = None
        elif self._repeat:
            self._last.send(self.link, lockstep)
        self._repeat = False

    def _send(self, time_us: int) -> None:
        self._last = Answer(time_us, self._loop.motors, self._loop.fault, self._loop.clipped)
        self._last.send(self.link, self.session.lockstep)


class DeliveryServer(Server):
    """Keeps a memory for each drone. On an aircraft there is one; a rig flies both."""

    def __init__(
        self,
        policy: LoadedPolicy,
        link: Link,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        super().__init__(policy, link, STALE_S, clock)
        self._drones = [DeliveryLoop(policy) for _ in range(protocol.DRONES)]
        self._moving: set[int] = set()  # the drones whose last setpoint still stands
        self._begin()

    @property
    def _fault(self) -> Fault:
        return self._drones[self._latest].fault

    def _begin(self) -> None:
        for drone in self._drones:
            drone.restart()
        self._halt()
        self._latest = 0
        self._stamps_us = [self.session.start_s * 1_000_000 - 1] * protocol.DRONES
        self._due_s = [math.inf] * protocol.DRONES

    def _expire(self, now_s: float) -> None:
        for drone in self._drones:
            drone.expire(now_s)

    def _take(self, message: Message, now_s: float) -> bool:
        if message.get_type() != "DEBUG_FLOAT_ARRAY" or message.name != protocol.OBSERVATION_NAME:
            return False
        index = message.array_id
        if index >= protocol.DRONES:
            return False
        drone, interval_us = self._drones[index], message.time_usec - self._stamps_us[index]
        # A sender that has started again stamps from zero, whereas a frozen one repeats itself.
        restarted = interval_us < 0 and drone.action is None and not self.session.session
        if interval_us > 0 or restarted:
            self._latest, self._stamps_us[index] = index, message.time_usec
            drone.step(message.data[:OBSERVATION_SIZE], now_s, message.time_usec / 1e6)
        if interval_us >= 0 or restarted:
            self._due_s[index] = now_s
        return True

    def _halt(self) -> None:
        """Silence is not enough: ArduCopter would fly on at its last setpoint for 3 s."""
        for index in [index for index in self._moving if self._drones[index].action is None]:
            self._moving.remove(index)
            protocol.send_action(self.link, self._stamps_us[index], index, [0.0, 0.0, 0.0])

    def _answer(self, now_s: float) -> None:
        self._halt()
        for index, drone in enumerate(self._drones):
            if drone.action is not None and now_s >= self._due_s[index]:
                protocol.send_action(self.link, self._stamps_us[index], index, drone.action)
                self._due_s[index] = math.inf if self.session.lockstep else now_s + SETPOINT_EVERY_S
                if not self.session.lockstep:  # a rig would take the halt for the policy's answer
                    self._moving.add(index)


def serve_forever(
    policy: LoadedPolicy,
    url: str,
    baud: int | None,
    key: bytes | None,
    stale_s: float,
    report: Callable[[str], None],
) -> NoReturn:
    """Open the link and answer on it. `report` gets a line whenever something changes."""
    is_rate = policy.file.task == "rate_tracking"
    protocol.check_baud(url, baud, policy.loop_hz, signed=key is not None, lockstep=True)
    port = open_port(url, baud)
    with Link(port, system=protocol.SYSTEM, component=protocol.COMPONENT, key=key) as link:
        server = RateServer(policy, link, stale_s) if is_rate else DeliveryServer(policy, link)
        server.report = report
        report(f"serving {policy}; link {port.address}, {'signed' if key else 'not signed'}")
        # A full collection over all that was imported would take several ticks.
        gc.freeze()
        server.run()
