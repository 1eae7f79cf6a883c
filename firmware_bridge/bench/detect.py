"""Finding out which firmware is on a link, without sending Betaflight anything but MSP.

First listen: PX4 and ArduPilot announce themselves. Then ask in MSP, which they ignore. MAVLink is
sent only to a peer that has spoken it, because a silent port may be a Betaflight that is busy.
"""

import time
from contextlib import suppress

from firmware_bridge.bench.autopilot import MavlinkBoard
from firmware_bridge.bench.betaflight import BetaflightBoard
from firmware_bridge.bench.board import Board, VehicleArmed
from firmware_bridge.errors import RigError
from firmware_bridge.mavlink.link import Link, Message, mavlink
from firmware_bridge.mavlink.vehicle import Vehicle, is_autopilot, send_heartbeat
from firmware_bridge.msp.protocol import Command, Msp, Unsupported

LISTEN_S = 1.2  # heartbeats are a second apart
ROUNDS = 4


def detect(link: Link, speak_first: bool = False) -> Board:
    """The disarmed flight controller on the link.

    With `speak_first`, a port that has ignored MSP twice is sent MAVLink heartbeats.
    """
    msp = Msp(link.port)
    for attempt in range(ROUNDS):
        if (heartbeat := _next_heartbeat(link, LISTEN_S)) is not None:
            return MavlinkBoard(_only_vehicle(link, heartbeat))
        if link.counts.received or link.counts.rejected:
            continue
        with suppress(Unsupported):
            if msp.ask(Command.API_VERSION) is not None:
                link.port.pin()
                return BetaflightBoard(Msp(link.port))
        if speak_first and attempt:
            send_heartbeat(link)
    raise RigError(f"{link.port.address}: no flight controller answered; {_hint(link)}")


def _next_heartbeat(link: Link, timeout_s: float) -> Message | None:
    deadline = time.perf_counter() + timeout_s
    while (left_s := deadline - time.perf_counter()) > 0:
        if (message := link.receive(left_s)) is not None and is_autopilot(message):
            return message
    return None


def _only_vehicle(link: Link, heartbeat: Message) -> Vehicle:
    """Listen up to its next heartbeat, by when any other vehicle has sent one too."""
    sender = (link.port.peer, heartbeat.get_srcSystem())
    first_s = time.perf_counter()
    while time.perf_counter() - first_s < 0.9:  # heartbeats may have queued up
        following = _next_heartbeat(link, 5 * LISTEN_S)
        if following is None:
            raise RigError(f"{link.port.address}: the vehicle's heartbeat stopped")
        if (link.port.peer, following.get_srcSystem()) != sender:
            raise RigError(
                f"{link.port.address}: more than one vehicle sends here; connect to just one"
            )
        heartbeat = following
    if heartbeat.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED:
        raise VehicleArmed
    return Vehicle(link, heartbeat)


def _hint(link: Link) -> str:
    if link.counts.rejected:
        return "MAVLink arrives, but it is not signed with this key"
    if link.counts.received:
        return "MAVLink arrives, but no autopilot's heartbeat; check what is behind the router"
    return (
        f"{link.port.silence_hint()}. Betaflight is silent while its CLI is open. If this is PX4 "
        "or ArduPilot and it waits for a heartbeat, add --speak-first"
    )
