"""One PX4 or ArduPilot vehicle on a MAVLink link: commands, texts, streams and time.

Nothing here runs in the background: the link is read, and kept alive, only while a caller
waits. A lockstep simulation passes its own `Clock`, so that waiting moves the simulation on.
"""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from firmware_bridge.errors import RigError
from firmware_bridge.mavlink.link import Link, Message, mavlink
from firmware_bridge.mavlink.privacy import without_position

FIRMWARES = {mavlink.MAV_AUTOPILOT_PX4: "px4", mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA: "ardupilot"}
ARM_DISARM = mavlink.MAV_CMD_COMPONENT_ARM_DISARM
FORCE = 21196  # as ARM_DISARM's second parameter, it skips the vehicle's checks
SILENCE_S = 5.0

_RETRY_S = 0.4
_ATTEMPTS = 10  # with a fifth of the frames lost each way, all fail once in 27,000
_IN_PROGRESS_S = 10.0
_TEXT_S = 0.3  # a refusal's reason may follow its acknowledgement
_TEXT_CHUNK = 50
_BYSTANDER = 199  # a system id far from those of vehicles (from 1) and ground stations (to 255)
_RESULTS = {1: "not now", 2: "denied", 3: "unsupported", 4: "failed", 6: "cancelled"}


class Refused(RigError):
    """The vehicle answered a command with anything but "accepted"."""


class Clock(Protocol):
    def now_s(self) -> float: ...

    def idle(self, link: Link, at_most_s: float) -> Message | None:
        """Let some time pass, and return a message if one arrived."""


class WallClock:
    def now_s(self) -> float:
        return time.perf_counter()

    def idle(self, link: Link, at_most_s: float) -> Message | None:
        return link.receive(min(at_most_s, 0.1))


def is_autopilot(message: Message) -> bool:
    """Whether it is a flight controller's heartbeat, and not a camera's or a ground station's."""
    return bool(
        message.get_type() == "HEARTBEAT"
        and message.autopilot != mavlink.MAV_AUTOPILOT_INVALID
        and message.type != mavlink.MAV_TYPE_GCS
    )


def send_heartbeat(link: Link) -> None:
    """One that wakes a port, but that no firmware takes for its ground station's.

    PX4 goes by a heartbeat's type, and ArduPilot by its system id.
    """
    own, link.mav.srcSystem = link.mav.srcSystem, _BYSTANDER
    try:
        link.mav.heartbeat_send(mavlink.MAV_TYPE_GENERIC, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, 0)
    finally:
        link.mav.srcSystem = own


class Vehicle:
    """The sender of `heartbeat`, which is the last message that the link received."""

    def __init__(self, link: Link, heartbeat: Message, clock: Clock | None = None) -> None:
        if heartbeat.autopilot not in FIRMWARES:
            raise RigError(
                f"{link.port.address}: this MAVLink sender is neither PX4 nor ArduPilot. If it is "
                "Betaflight's telemetry, connect to its USB port or a UART with MSP"
            )
        link.port.pin()
        self.link = link
        self.clock = clock or WallClock()
        self.firmware = FIRMWARES[heartbeat.autopilot]
        self.target: tuple[int, int] = (heartbeat.get_srcSystem(), heartbeat.get_srcComponent())
        self.latest: dict[str, Message] = {"HEARTBEAT": heartbeat}
        self.texts: list[str] = []
        # A ground station's heartbeat satisfies PX4's arming check for one, and starts ArduPilot's
        # failsafe for losing it. Only a caller that flies the vehicle may set this.
        self.is_ground_station = False
        self._listeners: list[Callable[[Message], None]] = []
        self._chunked: dict[int, tuple[int, str]] = {}  # by id: the place in `texts`, the words
        self._earlier_us: dict[int, int] = {}  # by changed stream, its interval; 0 is the default
        self._heard_s = self.clock.now_s()
        self._beat_s = self._heard_s - 1

    @property
    def armed(self) -> bool:
        return bool(self.latest["HEARTBEAT"].base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)

    @contextmanager
    def listening(self, listener: Callable[[Message], None]) -> Iterator[None]:
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def poll(self) -> None:
        """Take in what has arrived, without waiting."""
        while (message := self.link.receive(0)) is not None:
            self.take(message)

    def wait_for(
        self, kind: str, timeout_s: float, wanted: Callable[[Message], bool] = lambda _: True
    ) -> Message | None:
        """The next wanted message of this type from the vehicle, or None after the timeout."""
        found: list[Message] = []

        def keep(message: Message) -> None:
            if message.get_type() == kind and wanted(message):
                found.append(message)

        with self.listening(keep):
            self.wait(timeout_s, until=lambda: bool(found))
        return found[0] if found else None

    def wait(self, seconds: float, until: Callable[[], bool] = lambda: False) -> bool:
        """Keep the link going for this long. Returns whether `until` cut it short."""
        deadline = self.clock.now_s() + seconds
        while not until():
            now = self.clock.now_s()
            if now >= deadline:
                return False
            self.beat()
            if (message := self.clock.idle(self.link, deadline - now)) is not None:
                self.take(message)
            if self.clock.now_s() - self._heard_s > SILENCE_S:
                self.poll()  # the caller may have been away, with the link unread
                self.require_heard()
        return True

    def beat(self) -> None:
        """Ask the time once a second, since a router forgets a silent client."""
        if self.clock.now_s() - self._beat_s < 1:
            return
        self._beat_s = self.clock.now_s()
        mav = self.link.mav
        if self.is_ground_station:
            mav.heartbeat_send(mavlink.MAV_TYPE_GCS, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, 0)
        mav.timesync_send(0, time.perf_counter_ns())

    def require_heard(self) -> None:
        if self.clock.now_s() - self._heard_s > SILENCE_S:
            raise RigError(
                f"{self.link.port.address}: the vehicle has been silent for {SILENCE_S:g} s; "
                "check its power and the cable or radio"
            )

    def take(self, message: Message) -> None:
        """Note a message from the link, if it is from this vehicle."""
        if (message.get_srcSystem(), message.get_srcComponent()) != self.target:
            return
        kind = message.get_type()
        self._heard_s = self.clock.now_s()
        self.latest[kind] = message
        if kind == "STATUSTEXT":
            self._take_text(message)
        for listener in self._listeners:
            listener(message)

    def _take_text(self, message: Message) -> None:
        text = re.sub(r"[\x00-\x1f\x7f]", " ", message.text)  # PX4 ends with a tab
        if len(text) < _TEXT_CHUNK:
            text = text.rstrip()
        if message.chunk_seq and message.id in self._chunked:
            place, start = self._chunked[message.id]
        else:
            place, start = len(self.texts), ""
            self.texts.append("")
        self._chunked[message.id] = place, start + text
        self.texts[place] = without_position(start + text)

    def send_command(self, command: int, *parameters: float, confirmation: int = 0) -> None:
        """Send a command once, without waiting for the answer."""
        padded = (*parameters, *[0.0] * (7 - len(parameters)))
        if command == ARM_DISARM and padded[0] and padded[1]:
            raise ValueError("the harness never forces a vehicle to arm")
        self.link.mav.command_long_send(*self.target, command, confirmation, *padded)

    def answers(self, message: Message, command: int) -> bool:
        """Whether the message acknowledges this command of ours, and not another station's."""
        return bool(
            message.get_type() == "COMMAND_ACK"
            and message.command == command
            and message.target_system in (0, self.link.mav.srcSystem)
            and message.target_component in (0, self.link.mav.srcComponent)
        )

    def command(self, what: str, command: int, *parameters: float) -> None:
        """Send until acknowledged, or raise `Refused` with the vehicle's own words.

        Accepted does not mean done, so confirm anything that matters from telemetry.
        """

        def final(ack: Message) -> bool:
            return self.answers(ack, command) and ack.result != mavlink.MAV_RESULT_IN_PROGRESS

        self.poll()  # an earlier command with this number may have been answered twice
        first_text = len(self.texts)
        for attempt in range(_ATTEMPTS):
            self.send_command(command, *parameters, confirmation=attempt)
            ack = self.wait_for("COMMAND_ACK", _RETRY_S, lambda m: self.answers(m, command))
            if ack is not None and not final(ack):
                ack = self.wait_for("COMMAND_ACK", _IN_PROGRESS_S, final)
                if ack is None:
                    raise RigError(f"the vehicle began to {what}, but never said that it finished")
            if ack is not None:
                if ack.result != mavlink.MAV_RESULT_ACCEPTED:
                    raise self.refusal(what, ack.result, first_text)
                return
        raise RigError(
            f"{self.link.port.address}: no answer to {_ATTEMPTS} requests to {what}; the vehicle "
            "may not hear us (check the wire to its RX, and whether it requires signing)"
        )

    def refusal(self, what: str, result: int, first_text: int) -> Refused:
        self.wait(_TEXT_S)
        words = "; ".join(dict.fromkeys(self.texts[first_text:]))
        reason = f'It says: "{words}"' if words else "It gave no reason"
        return Refused(f"the vehicle refused to {what} ({_RESULTS.get(result, result)}). {reason}")

    def request(self, kind: str) -> Message | None:
        """One message of this type, or None if the vehicle does not send it."""
        for attempt in range(_ATTEMPTS):
            self.send_command(mavlink.MAV_CMD_REQUEST_MESSAGE, _id(kind), confirmation=attempt)
            if (message := self.wait_for(kind, _RETRY_S)) is not None:
                return message
        return None

    def stream(self, kind: str, hz: float) -> None:
        """Ask for a message at this rate. What arrives may be less, so measure it."""
        if _id(kind) not in self._earlier_us:
            self._earlier_us[_id(kind)] = self._interval_us(_id(kind))
        what = f"send {kind} at {hz:g} Hz"
        self.command(what, mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, _id(kind), round(1e6 / hz))

    def _interval_us(self, number: int) -> int:
        """Another user of the link may have set it. 0 if it has none, or the vehicle won't say."""
        for attempt in range(3):
            self.send_command(mavlink.MAV_CMD_GET_MESSAGE_INTERVAL, number, confirmation=attempt)
            reply = self.wait_for("MESSAGE_INTERVAL", _RETRY_S, lambda m: m.message_id == number)
            if reply is not None:
                return max(int(reply.interval_us), 0)
        return 0

    def restore_streams(self) -> None:
        """Put every stream that we changed back to its earlier rate."""
        while self._earlier_us:
            self.send_command(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, *self._earlier_us.popitem())
            self.wait_for("COMMAND_ACK", _RETRY_S)

    def sync_time(self, timeout_s: float = 0.5) -> tuple[float, float] | None:
        """A round trip, and the vehicle's clock minus `time.perf_counter()`, in seconds."""
        self.poll()
        sent_ns = time.perf_counter_ns()
        self.link.mav.timesync_send(0, sent_ns)
        reply = self.wait_for("TIMESYNC", timeout_s, lambda m: m.ts1 == sent_ns and m.tc1 != 0)
        if reply is None:
            return None
        sent_s, back_s = sent_ns / 1e9, self.link.arrived_s
        return back_s - sent_s, reply.tc1 / 1e9 - (sent_s + back_s) / 2

    def version(self) -> str:
        """Such as `1.15.2`, or `unknown`."""
        message = self.latest.get("AUTOPILOT_VERSION") or self.request("AUTOPILOT_VERSION")
        if message is None:
            return "unknown"
        return ".".join(map(str, message.flight_sw_version.to_bytes(4, "big")[:3]))


def _id(kind: str) -> int:
    return int(next(cls.id for cls in mavlink.mavlink_map.values() if cls.msgname == kind))
