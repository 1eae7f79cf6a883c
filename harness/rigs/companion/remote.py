"""Steps of a policy that run on the device, in place of ONNX Runtime here."""

import time
from abc import ABC, abstractmethod
from collections import deque
from functools import partial

import numpy as np

from firmware_bridge.mavlink.link import Message
from firmware_bridge.policy.file import PolicyFile, Tensors
from firmware_bridge.serve import protocol
from firmware_bridge.serve.dialect import Dialect, dialect, input_widths
from firmware_bridge.serve.loops import Fault
from firmware_bridge.serve.protocol import Answer
from harness.core.arrays import Floats32
from harness.core.errors import RigError
from harness.rigs.companion.device import Device

SLOWEST_CLOCK = 0.95  # of real time, over an episode
_LATE_START = 0.25  # of a tick; a sample that is sent later than this gets a whole tick again


class RemotePolicy(ABC):
    """A policy's `Runner` for one episode. The device keeps the policy's state."""

    def __init__(self, device: Device, policy: PolicyFile, loop_hz: float) -> None:
        self.loop_hz = loop_hz
        self._device = device
        self._output, self._width = next(iter(policy.outputs.items()))
        self._dialect, self._inputs = dialect(policy), input_widths(policy)
        self._ticks = 0

    def __call__(self, feeds: Tensors) -> Tensors:
        if not self._ticks:
            self._device.begin_episode()
            self._begin(feeds)
        self._ticks += 1
        return {self._output: self._step(feeds), "next_state": feeds["state"]}

    def _begin(self, feeds: Tensors) -> None:  # noqa: B027  (not all have anything to prepare)
        """Prepare for the first step."""

    @abstractmethod
    def _step(self, feeds: Tensors) -> Floats32: ...

    def metrics(self) -> dict[str, float]:
        """What only the link can show."""
        return {}


class RemoteSamples(RemotePolicy):
    """One aircraft's samples out, and a command back for each."""

    def _begin(self, feeds: Tensors) -> None:
        if len(feeds["state"]) != 1:
            raise RigError("a companion computer flies one aircraft, and this task has several")
        self._command = np.zeros((1, self._width), np.float32)
        if self._output == "motors":
            self._command[:] = feeds.get("throttle", 0)
        self._clipped = 0

    def metrics(self) -> dict[str, float]:
        if self._dialect is not Dialect.RATES:
            return {}
        # The device clips its commands before it sends them, so the simulator cannot see this.
        return {"out_of_range_pct": 100 * self._clipped / self._ticks}

    def _send(self, feeds: Tensors) -> None:
        link, time_us = self._device.link, self._device.time_us
        if self._dialect is Dialect.RATES:
            link.send(
                protocol.target(
                    time_us, feeds["setpoint_dps"][0].tolist(), feeds["throttle"].item()
                ),
                protocol.sample(time_us, feeds["gyro_dps"][0].tolist()),
            )
        else:
            numbers = np.concatenate([feeds[name][0] for name in self._inputs])
            protocol.send_inputs(link, time_us, numbers.tolist())

    def _apply(self, answer: Answer) -> None:
        # The device sends zeros in place of NaN, which must still count as diverging.
        is_nan = answer.fault is Fault.BAD_OUTPUT
        self._command[0] = np.nan if is_nan else answer.command[: self._width]
        self._clipped += answer.clipped


class Lockstep(RemoteSamples):
    """The physics waits for every answer."""

    def _step(self, feeds: Tensors) -> Floats32:
        # The device pairs a target with its sample by a stamp in whole milliseconds.
        self._device.time_us += max(round(1e6 / self.loop_hz), 1000)
        self._apply(self._device.ask(partial(self._send, feeds), self._own_answer))
        return self._command

    def _own_answer(self, message: Message) -> Answer | None:
        answer = Answer.read(message)
        return answer if answer is not None and answer.time_us == self._device.time_us else None


class RealTime(RemoteSamples):
    """A sample leaves on each tick of the clock. Until a newer answer comes, the last one holds."""

    def _begin(self, feeds: Tensors) -> None:
        super()._begin(feeds)
        self._unanswered: deque[tuple[int, float]] = deque()  # stamps, and when they were sent
        self._latencies_s: list[float] = []
        self._applied_us = self._device.time_us
        self._missed = 0
        self._started_s = self._due_s = time.perf_counter()

    def _step(self, feeds: Tensors) -> Floats32:
        device, period_s = self._device, 1 / self.loop_hz
        while time.perf_counter() < self._due_s:
            self._listen(self._due_s)
        sent_s = time.perf_counter()
        if sent_s - self._due_s > _LATE_START * period_s:
            self._due_s = sent_s  # this computer was late, which is not the device's doing
        self._due_s += period_s
        device.time_us += round(1e6 * period_s)
        self._unanswered.append((device.time_us, sent_s))
        self._send(feeds)

        on_time = False
        while self._unanswered and time.perf_counter() < self._due_s:
            on_time = self._listen(self._due_s)
        self._missed += bool(self._unanswered) or not on_time
        if self._unanswered:
            device.require_heard_since(self._unanswered[0][1])
        return self._command

    def _listen(self, deadline_s: float) -> bool:
        """Take one message. True if it was a valid answer, and came by the deadline."""
        message = self._device.receive(deadline_s)
        answer = None if message is None else Answer.read(message)
        if answer is None or not self._applied_us <= answer.time_us <= self._device.time_us:
            return False
        arrived_s = self._device.link.arrived_s
        while self._unanswered and self._unanswered[0][0] <= answer.time_us:
            self._latencies_s.append(arrived_s - self._unanswered.popleft()[1])
        # The same stamp again is a repeat, or the device withdrawing that command.
        if answer.time_us > self._applied_us or answer.fault:
            self._applied_us = answer.time_us
            self._apply(answer)
        return not answer.fault and arrived_s <= deadline_s

    def metrics(self) -> dict[str, float]:
        speed = self._ticks / self.loop_hz / (self._due_s - self._started_s)
        if speed < SLOWEST_CLOCK:
            raise RigError(
                f"this computer held only {speed * self.loop_hz:.0f} Hz of the policy's "
                f"{self.loop_hz:g}; close other programs, or fly in lockstep"
            )
        waited_s = [self._due_s - sent_s for _, sent_s in self._unanswered]
        latency_ms = 1000 * np.array(self._latencies_s + waited_s)
        median, p99 = np.percentile(latency_ms, [50, 99], method="higher")
        return {
            **super().metrics(),
            "missed_deadlines_pct": 100 * self._missed / self._ticks,
            "latency_p50_ms": median,
            "latency_p99_ms": p99,
            "latency_max_ms": latency_ms.max(),
        }


class RemoteVelocities(RemotePolicy):
    """Each drone's observation out, and its velocity setpoint back, in lockstep."""

    def _step(self, feeds: Tensors) -> Floats32:
        device = self._device
        device.time_us += round(1e6 / self.loop_hz)
        actions = [
            device.ask(
                partial(protocol.send_observation, device.link, device.time_us, drone, observation),
                partial(protocol.read_action, time_us=device.time_us, drone=drone),
            )
            for drone, observation in enumerate(feeds["observation"].tolist())
        ]
        return np.array(actions, np.float32)
