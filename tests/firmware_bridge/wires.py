"""What test devices are plugged into: a loopback UDP port, or a pseudo-terminal."""

import os
import select
import socket
import threading
import time
import tty
from contextlib import suppress

from tests.firmware_bridge.sockets import free_port


class Udp:
    """Sends to the port on which `url` listens."""

    def __init__(self, port=None):
        self.port = port or free_port()
        self.url = f"udpin:127.0.0.1:{self.port}"
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.connect(("127.0.0.1", self.port))
        self.fd = self._socket.fileno()

    def close(self):
        self._socket.close()


class Tcp:
    """Serves one caller, as Betaflight's simulator and a serial bridge do."""

    def __init__(self):
        self._listener, self._stream = socket.create_server(("127.0.0.1", 0)), None
        self.url = f"tcp:127.0.0.1:{self._listener.getsockname()[1]}"
        self._listener.settimeout(0.01)

    @property
    def fd(self):
        self._stream = self._stream or self._listener.accept()[0]
        return self._stream.fileno()

    def close(self):
        for each in filter(None, (self._listener, self._stream)):
            each.close()


class Pty:
    def __init__(self):
        self.fd, self._slave = os.openpty()
        tty.setraw(self._slave)
        os.set_blocking(self.fd, False)
        self.url = os.ttyname(self._slave)

    def close(self):
        os.close(self.fd)
        os.close(self._slave)


class Device(threading.Thread):
    """A context manager that calls `serve` over and over, and keeps every byte it was sent."""

    def __init__(self, wire):
        super().__init__(daemon=True)
        self.wire, self.url = wire, wire.url
        self.received = bytearray()
        self.unplugged = False
        self._running, self._error = True, None

    def read(self, timeout_s):
        with suppress(OSError):
            if select.select([self.wire.fd], [], [], timeout_s)[0]:
                data = os.read(self.wire.fd, 65536)
                if not self.unplugged:
                    self.received += data
                    return data
        return b""

    def write(self, data):
        with suppress(OSError):  # nobody may be listening yet
            if not self.unplugged:
                os.write(self.wire.fd, data)

    def run(self):
        try:
            while self._running:
                self.serve()
        except Exception as error:
            self._error = error

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._running = False
        self.join()
        self.wire.close()
        if self._error:
            raise self._error


def eventually(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
