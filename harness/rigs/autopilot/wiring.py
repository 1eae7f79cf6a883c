"""Which links reach each vehicle: one for MAVLink, and one for the simulator."""

from dataclasses import dataclass

from firmware_bridge.ports.address import parse_url
from harness.core.errors import InputError
from harness.rigs.autopilot import AutopilotConfig

HITL_BAUD = 921_600
MIN_HITL_BAUD = 460_800  # sensors one way and actuators the other each take 19 kB/s

_BY_SIMULATOR_SCHEME = {"tcpin": "px4", "udpin": "ardupilot"}


@dataclass(frozen=True)
class Wiring:
    firmware: str
    link: str
    simulator: str | None  # None in HITL, where both share a serial port
    baud: int | None = None


def _sitl(firmware: str, instance: int) -> tuple[str, str]:
    """The links that this instance of the firmware's SITL uses unless told otherwise."""
    if firmware == "px4":
        return f"udpin:127.0.0.1:{14540 + instance}", f"tcpin:127.0.0.1:{4560 + instance}"
    return f"tcp:127.0.0.1:{5760 + 10 * instance}", f"udpin:127.0.0.1:{9002 + 10 * instance}"


def read_wiring(config: AutopilotConfig, vehicles: int, firmware: str | None) -> list[Wiring]:
    """`--link` is `LINK[+SIMULATOR]` for each vehicle, with commas between."""
    if config.link is None:
        entries = ["+".join(_sitl(firmware or "px4", n)) for n in range(vehicles)]
    else:
        entries = config.link.split(",")
    if len(entries) != vehicles:
        raise InputError(
            f"--link: this task flies {vehicles} vehicle(s), so give that many links, with commas "
            "between"
        )
    wirings = [_read_one(entry, n, config, firmware) for n, entry in enumerate(entries)]
    if len({(each.firmware, each.simulator is None) for each in wirings}) > 1:
        raise InputError("--link: both vehicles must run the same firmware in the same way")
    urls = [url for each in wirings for url in (each.link, each.simulator) if url]
    if len(set(urls)) < len(urls):
        raise InputError("--link: each vehicle needs links of its own")
    return wirings


def _read_one(entry: str, instance: int, config: AutopilotConfig, firmware: str | None) -> Wiring:
    link, _, simulator = entry.strip().partition("+")
    scheme = parse_url(link).scheme
    if scheme == "serial":
        if firmware == "ardupilot" or simulator:
            raise InputError("a serial link is for PX4 HITL alone, and needs no simulator link")
        if not config.props_off:
            raise InputError("HITL arms a real board: take the propellers off and add --props-off")
        if (baud := config.baud or HITL_BAUD) < MIN_HITL_BAUD:
            raise InputError(f"--baud: HITL needs at least {MIN_HITL_BAUD}")
        return Wiring("px4", link, None, baud)
    if config.baud is not None:
        raise InputError(f"--baud is for serial ports, and {link} is not one")
    if not simulator:
        firmware = firmware or ("ardupilot" if scheme == "tcp" else "px4")
        return Wiring(firmware, link, _sitl(firmware, instance)[1])
    implied = _BY_SIMULATOR_SCHEME.get(parse_url(simulator).scheme)
    if implied is None or firmware not in (None, implied):
        raise InputError(
            f"--link {entry}: the simulator link is tcpin for PX4, udpin for ArduPilot"
        )
    return Wiring(implied, link, simulator)
