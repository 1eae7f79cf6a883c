"""Run as a script inside a new network namespace, which has no way in or out.

It sends a UDP socket of that namespace back over the descriptor in its first argument, and then
becomes the command in the others.
"""

import fcntl
import os
import socket
import struct
import sys

_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1  # netdevice(7)


def main(descriptor: str, *command: str) -> None:
    with (
        socket.socket(fileno=int(descriptor)) as parent,
        socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as inside,
    ):
        fcntl.ioctl(inside, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
        socket.send_fds(parent, [b"."], [inside.fileno()])
    os.execv(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
