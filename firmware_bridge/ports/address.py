"""What `--link` may be."""

import re
from dataclasses import dataclass

from firmware_bridge.errors import InputError

SCHEMES = ("udpin", "udpout", "tcp", "tcpin")

_FORMS = "udpin:HOST:PORT, udpout:HOST:PORT, tcp:HOST:PORT, tcpin:HOST:PORT, or a serial port"


@dataclass(frozen=True)
class Address:
    scheme: str  # one of SCHEMES, or "serial"
    host: str  # or the serial device
    port: int = 0

    def __str__(self) -> str:
        return self.host if self.scheme == "serial" else f"{self.scheme}:{self.host}:{self.port}"


def parse_url(url: str) -> Address:
    """A link as pymavlink writes it. MAVSDK's `udpin://HOST:PORT` is read too."""
    url = url.strip()
    scheme, colon, rest = url.partition(":")
    scheme = scheme.lower()
    if colon and scheme in SCHEMES:
        found = re.fullmatch(r"(?://)?([\w.-]+):([0-9]{1,5})", rest)
        if not found or not 0 < int(found[2]) < 65536:
            raise InputError(f"link '{url}': write it as {scheme}:HOST:PORT, with a port to 65535")
        return Address(scheme, found[1], int(found[2]))
    if colon and scheme == "udp":
        raise InputError(f"link '{url}': say which way: udpin (listen) or udpout (send first)")
    if re.fullmatch(r".+[:,][0-9]+", url) and url.upper().startswith(("/", "COM")):
        raise InputError(f"link '{url}': give the serial port alone, and its speed with --baud")
    if not (url.startswith(("/", ".", "\\\\")) or re.fullmatch(r"(?i)COM[0-9]+", url)):
        raise InputError(f"link '{url}': expected {_FORMS}")
    return Address("serial", url)
