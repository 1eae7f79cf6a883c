import errno
import os
import random
import socket
from contextlib import closing

import pytest
import serial
from pymavlink import mavutil

from firmware_bridge.errors import InputError, RigError
from firmware_bridge.mavlink.link import Link, mavlink, open_port
from firmware_bridge.mavlink.signing import signing_key
from firmware_bridge.ports.address import parse_url
from tests.firmware_bridge.sockets import free_port


def frame(sequence, value=1, version=2):
    mav = mavlink.MAVLink(None, 1, 1)
    mav.seq = sequence % 256
    return mav.system_time_encode(value, value).pack(mav, force_mavlink1=version == 1)


def drain(link):
    return list(iter(lambda: link.receive(0.02), None))


@pytest.fixture
def ends():
    """A listening link, and a bare port that sends to it."""
    port = free_port()
    with (
        Link(open_port(f"udpin:127.0.0.1:{port}")) as link,
        closing(open_port(f"udpout:127.0.0.1:{port}")) as peer,
    ):
        yield link, peer


@pytest.fixture
def terminal():
    master, slave = os.openpty()
    yield master, os.ttyname(slave)
    os.close(master)
    os.close(slave)


@pytest.mark.parametrize(("listen", "call"), [("udpin", "udpout"), ("tcpin", "tcp")])
def test_messages_cross_both_ways_and_are_logged(listen, call, tmp_path):
    port = free_port(socket.SOCK_STREAM)
    with (
        Link(open_port(f"{listen}:127.0.0.1:{port}"), tlog=tmp_path / "a.tlog") as server,
        Link(open_port(f"{call}:127.0.0.1:{port}")) as client,
    ):
        client.mav.timesync_send(0, 7)
        assert server.receive(5).get_msgbuf()[0] == 0xFD
        server.mav.timesync_send(8, 7)
        assert client.receive(5).tc1 == 8
        assert client.receive(0) is None
    with closing(mavutil.mavlink_connection(str(tmp_path / "a.tlog"))) as log:
        assert [m.tc1 for m in iter(log.recv_msg, None)] == [0, 8]


def test_lost_repeated_reordered_and_corrupt_frames_are_counted(ends):
    link, peer = ends
    for sequence in [253, 254, 254, 256, 255, 259]:
        peer.write(frame(sequence, sequence))
    peer.write(frame(260)[:-1] + b"\0")
    peer.write(frame(261, version=1))
    assert len(drain(link)) == 7
    counts = link.counts
    assert (counts.lost, counts.repeated, counts.reordered, counts.corrupt) == (3, 1, 1, 1)


def test_a_damaged_length_does_not_hold_up_the_next_frame(ends):
    link, peer = ends
    peer.write(b"\xfd\xf0" + frame(0)[2:])
    peer.write(frame(1, 42))
    assert [m.time_boot_ms for m in drain(link)] == [42]


def test_frames_survive_noise_and_any_split(ends):
    link, peer = ends
    rng = random.Random(0)
    stream = b"".join(rng.randbytes(20) + frame(n, n) for n in range(1, 80)) + bytes(300)
    for start in range(0, len(stream), 37):
        peer.write(stream[start : start + 37])
    assert [m.time_boot_ms for m in drain(link)] == list(range(1, 80))


def test_a_pinned_link_ignores_other_senders(ends):
    link, peer = ends
    peer.write(frame(0))
    assert link.receive(5)
    link.port.pin()
    with closing(open_port(str(peer.address))) as stranger:
        stranger.write(frame(1))
        assert drain(link) == []
        link.mav.timesync_send(0, 1)
        assert peer.read(5) and not stranger.read(0.02)


def test_signing_rejects_unsigned_wrong_and_replayed_frames():
    url = f"127.0.0.1:{free_port()}"
    with (
        Link(open_port(f"udpin:{url}"), key=signing_key("right")) as link,
        Link(open_port(f"udpout:{url}"), key=signing_key("right")) as friend,
        Link(open_port(f"udpout:{url}"), key=signing_key("wrong")) as other,
    ):
        other.mav.signing.timestamp += 10**9  # must not lock the friend out
        other.mav.timesync_send(0, 1)
        other.write(frame(0))
        friend.mav.timesync_send(0, 2)
        friend.write(link.receive(5).get_msgbuf())
        friend.mav.timesync_send(0, 3)
        assert [m.ts1 for m in drain(link)] == [3]
        assert link.counts.rejected == 3


def test_serial_carries_frames_and_is_exclusive(terminal):
    master, device = terminal
    with Link(open_port(device, 921600)) as link:
        os.write(master, frame(0, 5))
        assert link.receive(5).time_boot_ms == 5
        with pytest.raises(RigError, match="busy"):
            open_port(device)


def test_garbage_on_serial_suggests_the_baud_rate(terminal):
    master, device = terminal
    with Link(open_port(device, 57600)) as link:
        os.write(master, random.Random(1).randbytes(2000))
        assert drain(link) == []
        assert "57600 is probably wrong" in link.port.silence_hint()


def test_ports_that_do_not_open_are_explained(tmp_path, monkeypatch, ends):
    with pytest.raises(RigError, match="no such port"):
        open_port(str(tmp_path / "ttyACM9"))
    with pytest.raises(RigError, match="taken"):
        open_port(str(ends[0].port.address))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(RigError, match="nothing listens"):
            open_port(f"tcp:127.0.0.1:{deaf.getsockname()[1]}")

    def denied(*_, **__):
        raise serial.SerialException(errno.EACCES, "Permission denied")

    monkeypatch.setattr(serial, "Serial", denied)  # root, as in CI, is never denied
    with pytest.raises(RigError, match="dialout"):
        open_port(str(tmp_path / "ttyACM0"))


@pytest.mark.parametrize(
    "url", ["", "udp:127.0.0.1:1", "tcp:127.0.0.1", "udpin::1", "tcp:a:70000", "COM3,57600", "x"]
)
def test_bad_urls_are_input_errors(url):
    with pytest.raises(InputError, match="link"):
        parse_url(url)
