"""The one MAVLink connection: framing, signing, counts of bad frames and a telemetry log.

    with Link(open_port("udpin:127.0.0.1:14540")) as link:
        heartbeat = link.receive(timeout_s=2)
        link.mav.timesync_send(0, time.monotonic_ns())

It sends only what it is told to, not even a heartbeat, and starts no thread.
"""

import re
import struct
import time
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

# Imported directly: `mavutil` speaks MAVLink 1 unless a variable was set before its import.
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from firmware_bridge.errors import InputError
from firmware_bridge.mavlink.privacy import LOGGED_MESSAGES
from firmware_bridge.ports.port import Port, open_port

__all__ = ["SIGNATURE_BYTES", "FrameCounts", "Link", "Message", "mavlink", "open_port"]

Message: TypeAlias = Any  # a pymavlink message

SIGNATURE_BYTES = 13

_V2 = 0xFD
_START = re.compile(b"[\xfd\xfe]")
_SIGNING_EPOCH_S = 1_420_070_400  # signatures count 10 µs units from 2015
_LATE_FRAMES = 32  # a sequence number at most this far back is late, not 224 frames ahead


@dataclass
class FrameCounts:
    """Over all senders. Sequence numbers have 8 bits, so an outage counts modulo 256 frames."""

    received: int = 0
    lost: int = 0  # gaps in the sequence, which corrupt frames also leave
    repeated: int = 0
    reordered: int = 0
    corrupt: int = 0  # runs of bytes that were not a valid frame
    rejected: int = 0  # unsigned, wrongly signed or replayed, on a link with a key


@dataclass
class _Sender:
    newest: int
    # By sequence number: the frame last seen with it, or None if it was skipped.
    frames: dict[int, bytes | None] = field(default_factory=dict)

    def count(self, sequence: int, frame: bytes, counts: FrameCounts) -> None:
        late = (self.newest - sequence) % 256 <= _LATE_FRAMES and sequence in self.frames
        if late and self.frames[sequence] is None:
            counts.reordered += 1
            counts.lost -= 1
        elif late and self.frames[sequence] == frame:
            counts.repeated += 1
        else:
            for step in range(1, (sequence - self.newest) % 256):
                self.frames[(self.newest + step) % 256] = None
                counts.lost += 1
            self.newest = sequence
        self.frames[sequence] = frame


def _frame_size(data: bytes | bytearray) -> int:
    """Of the frame that starts `data`, which has at least three bytes."""
    if data[0] != _V2:
        return data[1] + 8
    return data[1] + 12 + (SIGNATURE_BYTES if data[2] & 1 else 0)


def _starts_with_frame(data: bytes) -> bool:
    if len(data) < 3 or not _START.match(data):
        return False
    try:
        message = mavlink.MAVLink(None).decode(bytearray(data[: _frame_size(data)]))
    except mavlink.MAVError:
        return False
    return not isinstance(message, mavlink.MAVLink_unknown)


class Link:
    """MAVLink on a port, which it closes.

    `mav` is pymavlink's encoder: `link.mav.NAME_send(…)`. With a `key`, frames are signed and all
    others are rejected. The `tlog` gets what is sent, and of what arrives only the messages that
    cannot hold a position, unless `full_tlog`.

    The system is the usual ground station's, the only one that ArduPilot hears if it is set to
    enforce that. The component is not, so that a ground station on the link is told apart from us.
    """

    def __init__(
        self,
        port: Port,
        *,
        system: int = 255,
        component: int = mavlink.MAV_COMP_ID_USER1,
        key: bytes | None = None,
        tlog: Path | None = None,
        full_tlog: bool = False,
    ) -> None:
        self.port = port
        self._full_tlog = full_tlog
        self.counts = FrameCounts()
        self.arrived_s = 0.0  # `time.perf_counter()` when the last message was read from the port
        self.mav = mavlink.MAVLink(self, system, component)
        self._buffer = bytearray()
        self._in_garbage = False
        self._messages: deque[Message] = deque()
        self._senders: dict[bytes, _Sender] = {}
        if key is not None:
            self.mav.signing.secret_key = key
            self.mav.signing.sign_outgoing = True
            self._advance_signing_clock()
        try:
            # Unbuffered, since the last frames before a crash are the ones that are wanted.
            self._tlog = None if tlog is None else tlog.open("xb", buffering=0)
        except OSError as error:
            port.close()
            raise InputError(f"{tlog}: {error.strerror}") from None

    def __enter__(self) -> "Link":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.port.close()
        if self._tlog is not None:
            self._tlog.close()

    def send(self, *messages: Message) -> None:
        """In one write, so that the other end wakes once for all of them."""
        frames = []
        for message in messages:
            frames.append(message.pack(self.mav))
            self.mav.seq = (self.mav.seq + 1) % 256
        self.write(*frames)

    def write(self, *frames: bytes) -> None:
        """Send frames that are already packed. `mav` calls this."""
        self.port.write(b"".join(frames))
        for frame in frames:
            self._log(frame)
        if self.mav.signing.sign_outgoing:
            self._advance_signing_clock()

    def receive(self, timeout_s: float) -> Message | None:
        """The next valid message, as soon as it is whole, or None after the timeout (0 polls).

        Repeated and late frames are counted and delivered. Those outside the dialect are not.
        """
        deadline = time.perf_counter() + timeout_s
        while not self._messages:
            data = self.port.read(deadline - time.perf_counter())
            now = time.perf_counter()
            if data:
                self.arrived_s = now
                self._feed(data)
            # Past the deadline, a moment's grace lets a poll read beyond a bad datagram.
            if not self._messages and now >= deadline + (0.002 if data else 0):
                return None
        return self._messages.popleft()

    def _feed(self, data: bytes) -> None:
        if self._buffer and _starts_with_frame(data):
            # What is left was cut short, or its length was damaged: do not wait for the rest.
            self._parse(wait=False)
        self._buffer += data
        self._parse(wait=True)

    def _parse(self, wait: bool) -> None:
        buffer = self._buffer
        while buffer:
            start = _START.search(buffer)
            if start is None or start.start():
                self._discard(start.start() if start else len(buffer))
            elif len(buffer) < 3 or len(buffer) < (size := _frame_size(buffer)):
                if wait:
                    return
                self._discard(1)
            elif self._accept(buffer[:size]):
                del buffer[:size]
                self._in_garbage = False
            else:
                # One byte only: pymavlink's own parser would skip good frames behind a bad length.
                self._discard(1)

    def _discard(self, size: int) -> None:
        del self._buffer[:size]
        self.counts.corrupt += not self._in_garbage
        self._in_garbage = True

    def _accept(self, frame: bytearray) -> bool:
        """Whether these bytes are a frame; if so it is counted and, if usable, queued."""
        if frame[0] == _V2 and frame[2] > 1:  # a feature that the protocol forbids ignoring
            return False
        signing = self.mav.signing
        stamps = dict(signing.stream_timestamps)
        try:
            message = self.mav.decode(frame)
        except mavlink.MAVError as error:
            if "signature" not in error.message:
                return False
            # pymavlink keeps a rejected frame's timestamp, which would lock the real sender out.
            signing.stream_timestamps = stamps
            self.counts.rejected += 1
            return True
        whole = bytes(frame)
        at = 4 if frame[0] == _V2 else 2
        sequence, source = whole[at], whole[at + 1 : at + 3]
        if not isinstance(message, mavlink.MAVLink_unknown):
            self._messages.append(message)
        elif source not in self._senders:
            # Its checksum cannot be checked, so only a known sender tells it from noise. PX4
            # sends several such messages, and they use up sequence numbers.
            return not self._in_garbage and len(frame) == len(self._buffer)
        if source not in self._senders:
            self._senders[source] = _Sender(sequence - 1)
        self._senders[source].count(sequence, whole, self.counts)
        self.counts.received += 1
        if self._full_tlog or message.get_type() in LOGGED_MESSAGES:
            self._log(whole)
        return True

    def _advance_signing_clock(self) -> None:
        now = int((time.time() - _SIGNING_EPOCH_S) * 100_000)
        self.mav.signing.timestamp = max(self.mav.signing.timestamp, now)

    def _log(self, frame: bytes) -> None:
        if self._tlog is not None:
            self._tlog.write(struct.pack(">Q", time.time_ns() // 1000) + frame)
