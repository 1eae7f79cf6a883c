import struct
import time
from contextlib import contextmanager

import pytest

from firmware_bridge.errors import RigError
from firmware_bridge.mavlink import parameters as vehicle_parameters
from firmware_bridge.mavlink import vehicle as vehicle_module
from firmware_bridge.mavlink.link import Link, mavlink, open_port
from firmware_bridge.mavlink.parameters import download_parameters, read_parameter, write_parameter
from firmware_bridge.mavlink.vehicle import (
    ARM_DISARM,
    FORCE,
    Refused,
    Vehicle,
    is_autopilot,
    send_heartbeat,
)
from tests.firmware_bridge.autopilot_double import Autopilot
from tests.firmware_bridge.sockets import free_port
from tests.firmware_bridge.wires import Udp

FIRMWARES = ("px4", "ardupilot")


def first_heartbeat(link):
    return next(m for m in iter(lambda: link.receive(20), None) if is_autopilot(m))


@contextmanager
def connected(name, **options):
    with Autopilot(name, Udp(), **options) as autopilot, Link(open_port(autopilot.url)) as link:
        yield Vehicle(link, first_heartbeat(link)), autopilot


@pytest.mark.parametrize("name", FIRMWARES)
def test_a_fifth_of_frames_lost_still_gives_every_parameter(name, monkeypatch):
    monkeypatch.setattr(vehicle_parameters, "_REPLY_S", 0.1)
    with connected(name, loss=0.2) as (vehicle, autopilot):
        found = download_parameters(vehicle)
        assert set(found) == set(autopilot.firmware.parameters)
        assert found["MAV_SYS_ID" if name == "px4" else "SYSID_THISMAV"] == 1
        assert vehicle.link.counts.lost > 100


@pytest.mark.parametrize("value", [4, -5_000_000, 2**31 - 1])
def test_px4_integers_travel_as_their_own_bytes(value):
    with connected("px4") as (vehicle, autopilot):
        write_parameter(vehicle, "COM_FLIGHT_UUID", value)
        assert autopilot.firmware.parameters["COM_FLIGHT_UUID"][0] == struct.pack("<i", value)
        assert read_parameter(vehicle, "COM_FLIGHT_UUID") == value


def test_ardupilot_integers_travel_as_floats():
    with connected("ardupilot") as (vehicle, autopilot):
        assert vehicle.version() == "4.6.2"
        write_parameter(vehicle, "GUID_OPTIONS", 8)
        assert autopilot.firmware.parameters["GUID_OPTIONS"][0] == struct.pack("<f", 8)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("px4", '"Arming denied: Resolve system health failures first"'),
        ("ardupilot", '"Arm: Need Position Estimate"'),
    ],
)
def test_a_refusal_has_the_vehicles_own_words(name, words):
    with connected(name, ready=False) as (vehicle, _), pytest.raises(Refused, match=words):
        vehicle.command("arm", ARM_DISARM, 1)


def test_commands_are_repeated_with_a_rising_confirmation(monkeypatch):
    monkeypatch.setattr(vehicle_module, "_RETRY_S", 0.05)
    with connected("px4") as (vehicle, autopilot):
        autopilot.take = lambda message: None
        with pytest.raises(RigError, match="no answer to 10 requests"):
            vehicle.stream("ATTITUDE", 10)
        vehicle.wait(20, until=lambda: len(autopilot.commands(511)) == 10)
        assert [m.confirmation for m in autopilot.commands(511)] == list(range(10))


def test_progress_is_waited_out_and_another_stations_answer_is_ignored():
    with connected("px4") as (vehicle, autopilot):

        def answer(message):
            for result, station in [(0, 200), (5, 255), (4, 255)] * hasattr(message, "command"):
                autopilot.firmware.mav.command_ack_send(message.command, result, 0, 0, station, 25)

        autopilot.take = answer
        with pytest.raises(Refused, match="failed"):
            vehicle.command("calibrate", mavlink.MAV_CMD_PREFLIGHT_CALIBRATION)


def test_forced_arming_cannot_be_sent():
    with connected("ardupilot") as (vehicle, autopilot):
        for magic in (FORCE, 2989):
            with pytest.raises(ValueError, match="never"):
                vehicle.command("arm", ARM_DISARM, 1, magic)
        assert vehicle.sync_time(20)
        assert not autopilot.commands(ARM_DISARM)


def test_time_sync_finds_the_vehicles_clock():
    with connected("px4") as (vehicle, autopilot):
        before = autopilot.firmware.now
        trip_s, offset_s = vehicle.sync_time(20)
        assert before - trip_s <= time.perf_counter() + offset_s
        assert vehicle.link.arrived_s + offset_s <= autopilot.firmware.now + trip_s


def test_mavsdk_as_the_vehicle_serves_parameters_and_refuses_to_arm():
    mavsdk = pytest.importorskip("mavsdk")
    from mavsdk.plugins.action_server import ActionServer
    from mavsdk.plugins.param_server import ParamServer

    port = free_port()
    peer = mavsdk.Mavsdk(mavsdk.Configuration.create_manual(1, 1, True))
    try:
        peer.add_any_connection(f"udpin://127.0.0.1:{port}")
        parameters, actions = (
            ParamServer(peer.server_component()),
            ActionServer(peer.server_component()),
        )
        parameters.provide_param_int("SIXTEEN_LETTERS_", -7)
        parameters.provide_param_float("GAIN", 0.25)
        actions.set_armable(False, False)
        with Link(open_port(f"udpout:127.0.0.1:{port}")) as link:
            send_heartbeat(link)
            heartbeat = first_heartbeat(link)
            heartbeat.autopilot = mavlink.MAV_AUTOPILOT_PX4  # it calls itself generic
            vehicle = Vehicle(link, heartbeat)
            assert download_parameters(vehicle) == {"SIXTEEN_LETTERS_": -7, "GAIN": 0.25}
            write_parameter(vehicle, "SIXTEEN_LETTERS_", 123_456_789)
            assert parameters.retrieve_param_int("SIXTEEN_LETTERS_") == 123_456_789
            with pytest.raises(Refused):
                vehicle.command("arm", ARM_DISARM, 1)
            actions.set_armable(True, False)
            vehicle.command("arm", ARM_DISARM, 1)
            assert vehicle.wait(20, until=lambda: vehicle.armed)
    finally:
        peer.destroy()
