"""msgpack-rpc over TCP. Requests may overlap, and replies come in any order."""

import select
import socket
import time
from typing import Any

import msgpack

from harness.core.errors import RigError

REQUEST = 0
PATIENCE_S = 4.0
LARGEST_REPLY_BYTES = 16 << 20


def encode_request(call_id: int, method: str, params: list[object]) -> bytes:
    return bytes(msgpack.packb([REQUEST, call_id, method, params]))


class Rpc:
    def __init__(self, host: str, port: int, advice: str) -> None:
        self._where, self._advice = f"AirSim at {host}:{port}", advice
        try:
            self._socket = socket.create_connection((host, port), timeout=PATIENCE_S)
        except OSError as error:
            raise self.failure(f"cannot be reached ({error.strerror or error})") from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._unpacker = msgpack.Unpacker(max_buffer_size=LARGEST_REPLY_BYTES)
        self._last_id = 0
        self._unsent = b""
        self._methods: dict[int, str] = {}
        self._replies: dict[int, tuple[object, object]] = {}
        self.broken = False

    def close(self) -> None:
        self._socket.close()

    def call(self, method: str, *params: object) -> Any:
        return self.wait(self.send(method, *params))

    def send(self, method: str, *params: object) -> int:
        """Start a call, and return the id to wait on. It leaves when any reply is looked for."""
        self._last_id = (self._last_id + 1) % 2**32
        self._methods[self._last_id] = method
        self._unsent += encode_request(self._last_id, method, list(params))
        return self._last_id

    def answered(self, call_id: int, within_s: float) -> bool:
        """Whether a call's reply has come, or comes shortly."""
        self._flush()
        if call_id not in self._replies and select.select([self._socket], [], [], within_s)[0]:
            self._receive(self._methods[call_id], time.monotonic() + PATIENCE_S)
        return call_id in self._replies

    def wait(self, call_id: int, extra_s: float = 0.0) -> Any:
        self._flush()
        method = self._methods.pop(call_id)
        deadline = time.monotonic() + PATIENCE_S + extra_s
        while call_id not in self._replies:
            self._receive(method, deadline)
        error, result = self._replies.pop(call_id)
        if error is not None:
            raise RigError(f"{self._where} refused {method}: {error}")
        return result

    def failure(self, what: str) -> RigError:
        self.broken = True
        return RigError(f"{self._where} {what}; {self._advice}")

    def _flush(self) -> None:
        requests, self._unsent = self._unsent, b""
        try:
            if requests:
                self._socket.sendall(requests)
        except OSError:
            raise self.failure("closed the connection") from None

    def _receive(self, method: str, deadline: float) -> None:
        try:
            if time.monotonic() > deadline:
                raise TimeoutError
            self._socket.settimeout(max(deadline - time.monotonic(), 0.001))
            data = self._socket.recv(65536)
        except TimeoutError:
            raise self.failure(f"is frozen: it did not answer {method}") from None
        except OSError:
            data = b""
        if not data:
            raise self.failure("closed the connection")
        if hasattr(socket, "TCP_QUICKACK"):
            # rpclib leaves Nagle's algorithm on, so a second reply waits for the first one's
            # acknowledgement, which Linux would delay by 40 ms.
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        try:
            self._unpacker.feed(data)
            for _kind, call_id, error, result in self._unpacker:
                self._replies[call_id] = (error, result)
        except (ValueError, TypeError, msgpack.UnpackException):
            raise self.failure("does not speak msgpack-rpc") from None
