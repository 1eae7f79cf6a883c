"""The rig's end of the link: who is there, and requests that are repeated until answered."""

import random
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from typing import TypeVar

from firmware_bridge.mavlink.link import Link, Message, open_port
from firmware_bridge.mavlink.signing import read_key
from firmware_bridge.serve.protocol import SESSION_LAPSES_S, Hello, Status
from harness.core.errors import RigError
from harness.rigs.companion import CompanionConfig
from harness.rigs.companion.local import LocalServe, Served, loopback_address

SILENCE_S = 3.0  # a device that answers nothing for this long has failed
CONNECT_S = 4.0
LOCAL_START_S = 120.0  # TensorRT may have an engine to build
_FIRST_RESEND_S, _SLOWEST_RESEND_S = 0.005, 0.25
_NUMBERS = 2**24  # what a float32 parameter holds exactly

Reply = TypeVar("Reply")


class Device:
    """A `harness serve` that has been found to run the policy that was asked for."""

    def __init__(self, served: Served, config: CompanionConfig) -> None:
        self.time_us = 0  # the stamp of the latest sample; it only rises, across episodes too
        self._config = config
        self._local: LocalServe | None = None
        self._round_trip_s = 0.0
        self._resent = 0
        self._said = ""
        self._query = random.randrange(_NUMBERS)
        self._session = 0
        with ExitStack() as stack:
            key, address = read_key(config.key_file), loopback_address()
            port = open_port(config.link or f"tcpin:{address}", config.baud)
            self.link = stack.enter_context(Link(port, key=key))
            if config.link is None:
                self._local = LocalServe(served, address, config)
                stack.callback(self._local.close)
            self._first = self._latest = self._connect()
            port.pin()
            self._resent = 0
            self._require_as_asked(served)
            self.close = stack.pop_all().close

    def _connect(self) -> Status:
        deadline = time.perf_counter() + (LOCAL_START_S if self._local else CONNECT_S)
        while time.perf_counter() < deadline:
            if self._local is not None:
                self._local.require_running()
            hello = self._hello()
            hello.send(self.link)
            if status := self._await(_status_for(hello), _SLOWEST_RESEND_S):
                return status
        if self.link.counts.rejected:
            hint = "its frames are unsigned, or signed with another key"
        elif self.link.counts.received:
            hint = "something is there; if it is a serve with --key-file, the rig needs `key_file`"
        else:
            hint = f"{self.link.port.silence_hint()}. A serve with --key-file needs the same key"
        raise RigError(f"{self.link.port.address}: no `harness serve` answered; {hint}")

    def _require_as_asked(self, served: Served) -> None:
        found, config, policy = self._first, self._config, served.policy
        if found.sha256 != policy.sha256:
            problem = f"the policy with SHA-256 {found.sha256}, not {policy.path} ({policy.sha256})"
        elif abs(found.loop_hz / served.loop_hz - 1) > 1e-3:
            problem = f"the policy at {found.loop_hz:g} Hz, not {served.loop_hz:g}"
        elif served.yaw_reversed not in (None, found.yaw_reversed):
            option = "--props-out" if served.yaw_reversed else "--props-in"
            problem = f"the policy for other propellers than this airframe's; serve it {option}"
        elif not found.runtime.startswith(config.runtime or ""):
            problem = f"{found.runtime}, not {config.runtime}"
        elif (config.device or "").casefold() not in found.device.casefold():
            problem = f"on '{found.device}', not on a '{config.device}'"
        else:
            return
        raise RigError(f"the device runs {problem}")

    def _hello(self, session: int = 0) -> Hello:
        self._query = (self._query + 1) % _NUMBERS
        return Hello(self._query, session, not self._config.realtime, self.time_us // 1_000_000)

    def _ask_status(self, hello: Hello) -> Status:
        self._active_s = time.perf_counter()
        self._latest = status = self.ask(lambda: hello.send(self.link), _status_for(hello))
        first = self._first
        same = ("sha256", "loop_hz", "runtime", "device", "yaw_reversed")
        if status.session != self._session or any(
            getattr(status, name) != getattr(first, name) for name in same
        ):
            raise RigError("`harness serve` was restarted, or taken by another run, in mid-flight")
        return status

    def begin_episode(self) -> None:
        """Clear the policy's memory."""
        self.time_us = (self.time_us // 1_000_000 + 1) * 1_000_000
        self._session = random.randrange(1, _NUMBERS)
        self._ask_status(self._hello(self._session))

    def end_episode(self) -> None:
        """Make sure that the same program flew all of it."""
        self._ask_status(self._hello())

    def ask(self, send: Callable[[], None], read: Callable[[Message], Reply | None]) -> Reply:
        started_s = time.perf_counter()
        if started_s - self._active_s > SESSION_LAPSES_S - 1:
            raise RigError("this computer paused for so long that the device gave up the episode")
        patience_s = max(_FIRST_RESEND_S, 4 * self._round_trip_s)
        while True:
            send()
            sent_s = time.perf_counter()
            reply = self._await(read, patience_s)
            self._active_s = time.perf_counter()
            if reply is not None:
                self._round_trip_s += (self._active_s - sent_s - self._round_trip_s) / 8
                return reply
            self.require_heard_since(started_s)
            self._resent += 1
            patience_s = min(2 * patience_s, _SLOWEST_RESEND_S)

    def _await(self, read: Callable[[Message], Reply | None], timeout_s: float) -> Reply | None:
        deadline = time.perf_counter() + timeout_s
        while (message := self.receive(deadline)) is not None:
            if (reply := read(message)) is not None:
                return reply
        return None

    def receive(self, deadline_s: float) -> Message | None:
        """The next message that arrives by that time of `time.perf_counter`."""
        remaining_s = deadline_s - time.perf_counter()
        # A little beyond it, what is already waiting is still read; a flood is not read for ever.
        message = self.link.receive(remaining_s) if remaining_s > -_SLOWEST_RESEND_S else None
        if message is not None and message.get_type() == "STATUSTEXT":
            self._said = message.text if message.severity < 6 else ""
        return message

    def require_heard_since(self, since_s: float) -> None:
        if time.perf_counter() - since_s > SILENCE_S:
            if self._local is not None:
                self._local.require_running()
            said = f"; it last said: {self._said}" if self._said else ""
            raise RigError(f"`harness serve` has not answered for {SILENCE_S:g} s{said}")

    def facts(self) -> dict[str, object]:
        """What really flew, in the device's own words, and what the link did."""
        status, before = self._latest, asdict(self._first.counts)
        return {
            "device": status.device,
            "runtime": status.runtime,
            "sha256": status.sha256,
            "link": self._config.link or "a local serve, over TCP",
            "clock": "real time" if self._config.realtime else "lockstep",
            "signed": self._config.key_file is not None,
            "frames_to_device": {
                name: count - before[name] for name, count in asdict(status.counts).items()
            },
            "frames_from_device": asdict(self.link.counts),
            "requests_resent": self._resent,
        }


def _status_for(hello: Hello) -> Callable[[Message], Status | None]:
    def read(message: Message) -> Status | None:
        status = Status.read(message)
        return status if status is not None and status.query == hello.query else None

    return read
