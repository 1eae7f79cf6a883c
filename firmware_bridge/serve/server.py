"""The on-board program: a policy that answers over MAVLink."""

import gc
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import NoReturn

from firmware_bridge.delivery import OBSERVATION_SIZE
from firmware_bridge.errors import RigError
from firmware_bridge.mavlink.link import Link, Message, mavlink, open_port
from firmware_bridge.mavlink.wire import from_wire_rates, stamp_ms
from firmware_bridge.policy import envelope
from firmware_bridge.runtimes.runtime import LoadedPolicy
from firmware_bridge.serve import protocol
from firmware_bridge.serve.dialect import ARRAY_SIZE, Dialect, dialect, input_widths
from firmware_bridge.serve.loops import (
    SETPOINT_EVERY_S,
    Fault,
    PolicyLoop,
    RateLoop,
    delivery_loop,
)
from firmware_bridge.serve.protocol import SESSION_LAPSES_S, Answer, Hello, Status

HEARTBEAT_S = 1.0
_WAKE_S = 0.01
_LONGEST_BATCH = 10_000  # frames read in a row, so that a flood cannot hold off the watchdog
_REPORT_EVERY_S = 1.0


class Server(ABC):
    """Sessions, status and heartbeats. A subclass answers in one `Dialect`."""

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
        """Whether the message was an input of this policy."""

    @abstractmethod
    def _answer(self, now_s: float) -> None: ...


class SampleServer(Server):
    """Answers each new sample once. If several are waiting, it takes the newest."""

    def __init__(
        self, policy: LoadedPolicy, link: Link, loop: PolicyLoop, clock: Callable[[], float]
    ) -> None:
        super().__init__(policy, link, loop.stale_s, clock)
        self._loop = loop
        self._last = Answer(0, loop.command, loop.fault, False)
        self._begin()

    @property
    def _fault(self) -> Fault:
        return self._loop.fault

    def _begin(self) -> None:
        self._loop.restart()
        if not self._last.fault:
            self._send(self._last.time_us)
        self._inputs: dict[str, Sequence[float]] = {}  # the newest sample, until it is answered
        self._repeat = False
        self._sample_us = self.session.start_s * 1_000_000 - 1
        self._sampled_s = -math.inf

    def _expire(self, now_s: float) -> None:
        if self._loop.expire(now_s):
            self._send(self._last.time_us)

    def _restarted(self, last_s: float, now_s: float) -> bool:
        """Whether an older stamp may be from a sender that has started again."""
        return not self.session.session and now_s - last_s > self._stale_s

    def _take_sample(self, time_us: int, inputs: dict[str, Sequence[float]], now_s: float) -> None:
        interval_us = time_us - self._sample_us
        if interval_us == 0 or (interval_us < 0 and not self._restarted(self._sampled_s, now_s)):
            # In lockstep, the same sample again means that its answer was lost.
            self._repeat |= self.session.lockstep and time_us == self._last.time_us
            return
        self._inputs, self._sample_us, self._sampled_s = inputs, time_us, now_s

    def _loop_time(self, now_s: float) -> float:
        return 0.0 if self.session.lockstep else now_s

    def _is_complete(self) -> bool:
        return True

    def _answer(self, now_s: float) -> None:
        if self._inputs and self._is_complete():
            stamp_s = None if self.session.lockstep else self._sample_us / 1e6
            self._loop.step(self._inputs, self._loop_time(now_s), stamp_s)
            self._send(self._sample_us)
            self._inputs = {}
        elif self._repeat:
            self._transmit(self._last)
        self._repeat = False

    def _send(self, time_us: int) -> None:
        self._last = Answer(time_us, self._loop.command, self._loop.fault, self._loop.clipped)
        self._transmit(self._last)

    @abstractmethod
    def _transmit(self, answer: Answer) -> None: ...


class RateServer(SampleServer):
    _loop: RateLoop

    def __init__(
        self,
        policy: LoadedPolicy,
        link: Link,
        stale_s: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        super().__init__(policy, link, RateLoop(policy, stale_s), clock)

    def _begin(self) -> None:
        super()._begin()
        self._target_ms = self.session.start_s * 1000 - 1
        self._aimed_s = -math.inf

    def _take(self, message: Message, now_s: float) -> bool:
        kind = message.get_type()
        if kind == "SET_ATTITUDE_TARGET" and message.target_system in (0, protocol.SYSTEM):
            self._take_target(message, now_s)
        elif kind == "HIL_SENSOR" and not message.id:
            if message.fields_updated & protocol.GYRO_UPDATED == protocol.GYRO_UPDATED:
                gyro_dps = from_wire_rates(message.xgyro, message.ygyro, message.zgyro)
                self._take_sample(message.time_usec, {"gyro_dps": gyro_dps}, now_s)
        else:
            return False
        return True

    def _take_target(self, message: Message, now_s: float) -> None:
        if message.time_boot_ms < self._target_ms and not self._restarted(self._aimed_s, now_s):
            return
        self._target_ms, self._aimed_s = message.time_boot_ms, now_s
        rates = (message.body_roll_rate, message.body_pitch_rate, message.body_yaw_rate)
        whole = not message.type_mask & protocol.RATES_OR_THRUST_IGNORED
        throttle = message.thrust if whole else math.nan
        self._loop.aim(from_wire_rates(*rates), throttle, self._loop_time(now_s))

    def _is_complete(self) -> bool:
        # Lockstep waits for the sample's own target, so that a lost frame changes nothing.
        return not self.session.lockstep or self._target_ms == stamp_ms(self._sample_us)

    def _transmit(self, answer: Answer) -> None:
        answer.send(self.link, self.session.lockstep)


class ArrayServer(SampleServer):
    """Serves a policy by the inputs that its graph declares. Commands are sent unclipped."""

    def __init__(
        self,
        policy: LoadedPolicy,
        link: Link,
        stale_s: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        super().__init__(policy, link, PolicyLoop(policy, max(stale_s, 2 / policy.loop_hz)), clock)
        self._widths = input_widths(policy.file)
        self._part_count = math.ceil(sum(self._widths.values()) / ARRAY_SIZE)
        self._parts: dict[int, Message] = {}  # the latest of each number

    def _take(self, message: Message, now_s: float) -> bool:
        is_input = (
            message.get_type() == "DEBUG_FLOAT_ARRAY" and message.name == protocol.INPUTS_NAME
        )
        if not is_input or message.array_id >= self._part_count:
            return False
        self._parts[message.array_id] = message
        parts = [p for _, p in sorted(self._parts.items()) if p.time_usec == message.time_usec]
        if len(parts) == self._part_count:
            numbers = chain.from_iterable(part.data for part in parts)
            inputs: dict[str, Sequence[float]] = {
                name: list(islice(numbers, width)) for name, width in self._widths.items()
            }
            self._take_sample(message.time_usec, inputs, now_s)
        return True

    def _transmit(self, answer: Answer) -> None:
        answer.send_array(self.link)


class DeliveryServer(Server):
    """Keeps a memory for each drone. On an aircraft there is one; a rig flies both."""

    def __init__(
        self,
        policy: LoadedPolicy,
        link: Link,
        stale_s: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        super().__init__(policy, link, stale_s, clock)
        self._drones = [delivery_loop(policy) for _ in range(protocol.DRONES)]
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
        restarted = interval_us < 0 and bool(drone.fault) and not self.session.session
        if interval_us > 0 or restarted:
            self._latest, self._stamps_us[index] = index, message.time_usec
            drone.step(
                {"observation": message.data[:OBSERVATION_SIZE]}, now_s, message.time_usec / 1e6
            )
        if interval_us >= 0 or restarted:
            self._due_s[index] = now_s
        return True

    def _halt(self) -> None:
        """Silence is not enough: ArduCopter would fly on at its last setpoint for 3 s."""
        for index in [index for index in self._moving if self._drones[index].fault]:
            self._moving.remove(index)
            protocol.send_action(self.link, self._stamps_us[index], index, [0.0, 0.0, 0.0])

    def _answer(self, now_s: float) -> None:
        self._halt()
        for index, drone in enumerate(self._drones):
            if not drone.fault and now_s >= self._due_s[index]:
                protocol.send_action(self.link, self._stamps_us[index], index, drone.command)
                self._due_s[index] = math.inf if self.session.lockstep else now_s + SETPOINT_EVERY_S
                if not self.session.lockstep:  # a rig would take the halt for the policy's answer
                    self._moving.add(index)


_SERVERS: dict[Dialect, Callable[[LoadedPolicy, Link, float], Server]] = {
    Dialect.RATES: RateServer,
    Dialect.DELIVERY: DeliveryServer,
    Dialect.ARRAYS: ArrayServer,
}


def serve_forever(
    policy: LoadedPolicy,
    url: str,
    baud: int | None,
    key: bytes | None,
    stale_s: float,
    report: Callable[[str], None],
) -> NoReturn:
    """Open the link and answer on it. `report` gets a line whenever something changes."""
    protocol.check_baud(
        url, baud, policy.file, policy.loop_hz, signed=key is not None, lockstep=True
    )
    server_class = _SERVERS[dialect(policy.file)]
    port = open_port(url, baud)
    with Link(port, system=protocol.SYSTEM, component=protocol.COMPONENT, key=key) as link:
        server = server_class(policy, link, stale_s)
        server.report = report
        report(f"serving {policy}; link {port.address}, {'signed' if key else 'not signed'}")
        if trained_for := policy.file.trained_for:
            report(f"trained for {envelope.describe(trained_for)}")
        for warning in envelope.outside(trained_for, policy.file.exported_for):
            report(f"warning: {warning}")
        # A full collection over all that was imported would take several ticks.
        gc.freeze()
        server.run()
