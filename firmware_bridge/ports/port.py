"""Bytes to and from a device: UDP, TCP or a serial port. Opening a port sends nothing."""

import errno
import os
import select
import socket
from abc import ABC, abstractmethod
from contextlib import suppress

from firmware_bridge.errors import InputError, RigError
from firmware_bridge.ports.address import Address, parse_url

DEFAULT_BAUD = 115200  # USB ports ignore it

_CONNECT_S = 3.0
_WRITE_S = 1.0
_CHUNK = 65536


class Port(ABC):
    """A way to a device. Its failures are `RigError`s that name it."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.bytes_read = 0
        self.peer: tuple[str, int] | None = None  # on udpin, who sent last

    def read(self, timeout_s: float) -> bytes:
        """What has arrived (one datagram, on UDP), waiting for the first byte; may be empty."""
        try:
            data = self._read(max(timeout_s, 0.0))
        except OSError as error:
            raise self._lost(error) from None
        self.bytes_read += len(data)
        return data

    def write(self, data: bytes) -> None:
        """Send, unless this end listens and nobody has called yet."""
        try:
            self._write(data)
        except OSError as error:
            raise self._lost(error) from None

    def pin(self) -> None:  # noqa: B027 (most ports have one peer anyway)
        """From now on, talk only with the peer that was heard last."""

    def _lost(self, error: OSError) -> RigError:
        return RigError(f"{self.address}: the link was lost ({error.strerror or error})")

    @abstractmethod
    def silence_hint(self) -> str:
        """What to check when nothing intelligible arrives."""

    @abstractmethod
    def fileno(self) -> int: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _read(self, timeout_s: float) -> bytes: ...

    @abstractmethod
    def _write(self, data: bytes) -> None: ...


def _readable(source: socket.socket | int, timeout_s: float) -> bool:
    return bool(select.select([source], [], [], timeout_s)[0])


class UdpPort(Port):
    """`udpin` answers whoever sent last, until pinned; `udpout` hears only its own target."""

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._pinned = address.scheme == "udpout"
        where = (socket.gethostbyname(address.host), address.port)
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
            self._socket.setblocking(False)
            (self._socket.connect if self._pinned else self._socket.bind)(where)
        except OSError:
            self._socket.close()
            raise

    def _read(self, timeout_s: float) -> bytes:
        # An earlier datagram's "nobody listens there" comes back as an error on a later call.
        with suppress(ConnectionError, BlockingIOError):
            if _readable(self._socket, timeout_s):
                data, sender = self._socket.recvfrom(_CHUNK)
                if not self._pinned:
                    self.peer = sender
                if self.peer in (None, sender):
                    return data
        return b""

    def _write(self, data: bytes) -> None:
        with suppress(ConnectionError, BlockingIOError):
            if self.address.scheme == "udpout":
                self._socket.send(data)
            elif self.peer is not None:
                self._socket.sendto(data, self.peer)

    def pin(self) -> None:
        self._pinned = self._pinned or self.peer is not None

    def silence_hint(self) -> str:
        if self.address.scheme == "udpout":
            return "check that the other end listens there; if it sends first, use udpin"
        return (
            "check that the other end sends to this host and port (PX4 SITL uses 14540) and that "
            "no firewall drops it; if it waits to be called, use udpout"
        )

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()


class TcpPort(Port):
    """`tcp` calls; `tcpin` serves one caller at a time and, until pinned, waits for the next."""

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self._listener: socket.socket | None = None
        self._stream: socket.socket | None = None
        self._pinned = address.scheme == "tcp"
        if self._pinned:
            self._adopt(socket.create_connection((address.host, address.port), _CONNECT_S))
        else:
            self._listener = socket.create_server((address.host, address.port))

    def _adopt(self, stream: socket.socket) -> None:
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        stream.settimeout(_WRITE_S)
        self._stream = stream

    def _hung_up(self) -> None:
        if self._pinned or self._stream is None:
            raise ConnectionResetError(errno.ECONNRESET, "the other end closed the connection")
        self._stream.close()
        self._stream = None

    def _read(self, timeout_s: float) -> bytes:
        if self._stream is None:
            if self._listener is not None and _readable(self._listener, timeout_s):
                self._adopt(self._listener.accept()[0])
            return b""
        if not _readable(self._stream, timeout_s):
            return b""
        with suppress(ConnectionError):
            if data := self._stream.recv(_CHUNK):
                return data
        self._hung_up()
        return b""

    def _write(self, data: bytes) -> None:
        if self._stream is not None:
            try:
                self._stream.sendall(data)
            except ConnectionError:
                self._hung_up()

    def pin(self) -> None:
        self._pinned = self._pinned or self._stream is not None

    def silence_hint(self) -> str:
        if self._stream is None:
            return "nothing has connected; check the host and port that the other end calls"
        return "the connection is open but silent; another program may be using that device"

    def fileno(self) -> int:
        source = self._stream or self._listener
        return source.fileno() if source else -1

    def close(self) -> None:
        for source in (self._stream, self._listener):
            if source is not None:
                source.close()


class SerialPort(Port):
    def __init__(self, address: Address, baud: int) -> None:
        import serial

        super().__init__(address)
        self.baud = baud
        self._serial = serial.Serial(
            address.host, baud, timeout=0, write_timeout=_WRITE_S, exclusive=True
        )
        # An FTDI adapter otherwise holds bytes for 16 ms. Only Linux's real UARTs have this.
        with suppress(AttributeError, NotImplementedError, OSError, ValueError):
            self._serial.set_low_latency_mode(True)

    def _read(self, timeout_s: float) -> bytes:
        if os.name != "posix":
            self._serial.timeout = timeout_s
        elif not _readable(self.fileno(), timeout_s):
            return b""
        return bytes(self._serial.read(self._serial.in_waiting or 1))

    def _write(self, data: bytes) -> None:
        self._serial.write(data)

    def _lost(self, error: OSError) -> RigError:
        return RigError(
            f"{self.address}: the link was lost; was the cable pulled, or does another program "
            f"read this port? ({error.strerror or error})"
        )

    def silence_hint(self) -> str:
        speeds = "telemetry radios mostly use 57600, and companion ports 921600"
        if self.bytes_read:
            return (
                f"{self.bytes_read} bytes arrived but made no sense, so the baud rate of "
                f"{self.baud} is probably wrong; set --baud ({speeds})"
            )
        return (
            "no byte arrived; check the power, the cable (some only charge), that TX goes to RX, "
            f"that the port is enabled in the firmware, and --baud (now {self.baud}; {speeds})"
        )

    def fileno(self) -> int:
        return int(self._serial.fileno())

    def close(self) -> None:
        self._serial.close()


def serial_ports() -> dict[str, str]:
    """This computer's serial ports, each with its description."""
    from serial.tools.list_ports import comports

    return {
        port.device: " ".join(filter(None, [port.manufacturer, port.product])) or port.description
        for port in sorted(comports())
    }


def _explain(address: Address, error: OSError) -> str:
    if address.scheme != "serial":
        return {
            errno.ECONNREFUSED: "nothing listens there; start the other end first",
            errno.EADDRINUSE: "the port is taken; close the ground station or run that has it",
            errno.EADDRNOTAVAIL: "that is not an address of this computer; to reach another "
            "computer, use udpout or tcp",
        }.get(error.errno or 0, str(error.strerror or error))
    if error.errno == errno.ENOENT:
        return f"no such port; this computer has: {', '.join(serial_ports()) or 'none'}"
    if error.errno in (errno.EACCES, errno.EPERM):
        return (
            "no permission; on Linux, run `sudo usermod -aG dialout $USER` (uucp on Arch) and "
            "log in again"
        )
    if error.errno in (errno.EBUSY, errno.EAGAIN):
        return (
            "the port is busy; close the ground station or configurator that has it "
            "(ModemManager also takes new ports for some seconds)"
        )
    return f"cannot be opened as a serial port ({error.strerror or error})"


def open_port(url: str, baud: int | None = None) -> Port:
    address = parse_url(url)
    if baud is not None and address.scheme != "serial":
        raise InputError(f"--baud is for serial ports, and {address} is not one")
    if baud is not None and not 1200 <= baud <= 12_000_000:
        raise InputError(f"--baud {baud}: expected 1200 to 12000000")
    try:
        if address.scheme == "serial":
            return SerialPort(address, baud or DEFAULT_BAUD)
        return UdpPort(address) if address.scheme.startswith("udp") else TcpPort(address)
    except OSError as error:
        raise RigError(f"{address}: {_explain(address, error)}") from None
    except ValueError as error:  # a speed that the adapter lacks, or an impossible host name
        raise InputError(f"{address}: {error}") from None
