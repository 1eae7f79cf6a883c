"""The process behind `MotorGuard`. It needs only the standard library, so it starts at once.

Arguments: the port's descriptor, the stop frame in hex, the longest wait for the first frame and
for each later one in seconds, and on an unconnected UDP socket the peer's host and port.
"""

import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

_STOPS, _STOP_EVERY_S = 8, 0.05  # a radio may lose some


def guard(write: Callable[[bytes], int], stop: bytes, first_s: float, lapse_s: float) -> None:
    """Pass on the frames from standard input until they end or pause, and then stop the motors."""
    driven = False
    try:
        while select.select([0], [], [], lapse_s if driven else first_s)[0]:
            if not (frames := os.read(0, 64 * len(stop))):
                break
            driven = True
            with suppress(BlockingIOError):  # the parent is writing, and will renew this frame
                write(frames[-len(stop) :])
    finally:
        for _ in range(_STOPS * driven):
            with suppress(OSError):
                write(stop)
            time.sleep(_STOP_EVERY_S)


def main(descriptor: str, stop: str, first_s: str, lapse_s: str, *peer: str) -> None:
    # `pkill` and a service manager signal both processes. This one ends by itself within seconds.
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP"):
        signal.signal(getattr(signal, name), signal.SIG_IGN)
    os.fstat(int(descriptor))
    write: Callable[[bytes], int] = partial(os.write, int(descriptor))
    if peer:
        udp = socket.socket(fileno=int(descriptor))
        write = lambda frame: udp.sendto(frame, (peer[0], int(peer[1])))  # noqa: E731
    os.write(1, b"ready")
    guard(write, bytes.fromhex(stop), float(first_s), float(lapse_s))


if __name__ == "__main__":
    main(*sys.argv[1:])
