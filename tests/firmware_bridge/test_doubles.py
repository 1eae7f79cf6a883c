"""The test autopilots against the recordings of real firmware, and against MAVSDK."""

import struct
from contextlib import closing

import pytest

from firmware_bridge.mavlink.link import mavlink
from firmware_bridge.mavlink.rpm import reported_rpm
from firmware_bridge.msp.protocol import decode, encode
from tests.firmware_bridge.autopilot_double import (
    GROUND,
    RECORDINGS,
    Autopilot,
    Firmware,
    recording,
    value_bytes,
)
from tests.firmware_bridge.betaflight_double import Betaflight, content, session
from tests.firmware_bridge.wires import Pty, Udp


def replies(firmware, message):
    firmware.frames.clear()
    firmware.receive(message)
    return [mavlink.MAVLink(None).decode(bytearray(frame)) for frame in firmware.frames]


def following(messages, index, kind, **fields):
    """The recorded vehicle's messages of this kind within a second."""
    return [
        m
        for t, m in messages[index:]
        if t < messages[index][0] + 1 and m.get_type() == kind and m.get_srcSystem() != GROUND
        if all(getattr(m, name) == value for name, value in fields.items())
    ]


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_test_autopilot_answers_and_drives_its_outputs_as_recorded(name):
    messages, firmware = recording(RECORDINGS[name]), Firmware(name)
    checked = {"results": 0, "writes": 0, "resting": 0, "spinning": 0}
    flown = False
    for index, (t, m) in enumerate(messages):
        firmware.now, kind = t, m.get_type()
        if kind == "COMMAND_LONG":
            result = following(messages, index, "COMMAND_ACK", command=m.command)[0].result
            # Being ready and being airborne come from an estimator, which the double lacks.
            firmware.ready, firmware.airborne = result == 0, flown
            assert replies(firmware, m)[-1].result == result, m
            flown |= firmware.armed
            checked["results"] += 1
        elif kind == "PARAM_SET":
            echoes = following(messages, index, "PARAM_VALUE", param_id=m.param_id)
            real = [(value_bytes(e), e.param_index) for e in echoes]
            own = [(value_bytes(e), e.param_index) for e in replies(firmware, m)]
            assert bool(own) == bool(real) and set(own) <= set(real), m
            checked["writes"] += 1
        elif kind in ("SERVO_OUTPUT_RAW", "HEARTBEAT") and not flown:
            # A message near a change may be from either side of it.
            states = []
            for firmware.now in (t - 0.1, t, t + 0.1):
                states.append(
                    firmware.shows_armed() if kind == "HEARTBEAT" else firmware.outputs_us()
                )
            if kind == "HEARTBEAT":
                assert bool(m.base_mode & 128) in states, t
            elif t > 5:
                assert [getattr(m, f"servo{n}_raw") for n in (1, 2, 3, 4)] in states, t
                checked["spinning" if max(states[1]) > 1000 else "resting"] += 1
    assert min(checked.values()) >= 3, checked
    assert len(firmware.parameters) == {"px4": 849, "ardupilot": 1391}[name]


def test_px4s_own_esc_status_decodes():
    reports = [reported_rpm(m) for _, m in recording("px4_1.15.2")]
    assert {0: 3144, 1: 3132, 2: 3144, 3: 3126} in reports


def test_msp_frames_equal_the_recorded_bytes():
    frames = [pair for pair in session() if pair[0].startswith(b"$X")]
    assert len(frames) == 16
    for request, reply in frames:
        assert encode(*content(request)) == request
        assert decode(bytearray(b"$X>noise" + reply)) == (reply[2:3], *content(reply))
        assert decode(bytearray(reply[:-1] + bytes([reply[-1] ^ 1]))) is None


def test_the_test_board_answers_as_recorded():
    with closing(Pty()) as wire:
        board = Betaflight(wire, blocks_arming=False)
        for request, reply in session():
            command, recorded = content(reply)
            if command == 101:
                board.armed = bool(recorded[6])
                assert board.answer(101, b"")[2:] == recorded[2:]  # after the cycle time
            elif command not in (102, 150) and not (command == 104 and recorded[0] == 0xAC):
                assert board.answer(*content(request)) == (recorded if reply[2] == 62 else None)
        assert not board.spinning()


@pytest.mark.parametrize(
    ("name", "parameter"), [("px4", "MAV_SYS_ID"), ("ardupilot", "FRAME_TYPE")]
)
def test_mavsdk_takes_a_test_autopilot_for_the_real_one(name, parameter):
    mavsdk = pytest.importorskip("mavsdk")
    from mavsdk.plugins.action import Action, ActionError
    from mavsdk.plugins.param import Param

    with Autopilot(name, Udp(), ready=False) as autopilot:
        station = mavsdk.Mavsdk(mavsdk.Configuration.create_manual(GROUND, 190, True))
        try:
            station.add_any_connection(f"udpin://127.0.0.1:{autopilot.wire.port}")
            system = station.first_autopilot(20)
            assert system.autopilot_type().name.lower() == name
            parameters = Param(system)
            assert parameters.get_param_int(parameter) == 1
            parameters.set_param_int(parameter, 7)
            stored = autopilot.firmware.parameters[parameter][0]
            assert struct.unpack("<i" if name == "px4" else "<f", stored) == (7,)
            with pytest.raises(ActionError):
                Action(system).arm()
            assert autopilot.commands(400)
        finally:
            station.destroy()
