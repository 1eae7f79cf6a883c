"""Requests and replies against traffic recorded from the real GymFC and AirLib."""

import gzip
import json
import socket
import threading
from contextlib import closing
from pathlib import Path

import msgpack
import numpy as np
import pytest

from harness.core.errors import RigError
from harness.rigs.airsim import client, rpc
from harness.rigs.gymfc import wire
from tests.rigs.gymfc_double import Aircraft, stock_model

DATA = Path(__file__).parents[1] / "data"
DATAGRAMS = [
    pair for file in sorted(DATA.glob("gymfc/*.json")) for pair in json.loads(file.read_text())
]
CALLS = [json.loads(line) for line in (DATA / "airsim/airsim_rpc.jsonl").read_text().splitlines()]


def recorded(method):
    return next(call for call in CALLS if call["method"] == method)


def test_gymfc_requests_equal_the_recorded_bytes_and_replies_decode():
    assert len(DATAGRAMS) == 14
    for pair in DATAGRAMS:
        assert wire.encode_action(pair["motor"], pair["world_control"]).hex() == pair["request_hex"]
        state = wire.decode_state(bytes.fromhex(pair["reply_hex"]))
        for name, value in pair["reply"].items():
            np.testing.assert_array_equal(getattr(state, name), value)


@pytest.mark.parametrize("datagram", [b"", b"\xff\xff\xff", b"HTTP/1.1 400"])
def test_another_programs_datagram_is_a_rig_error(datagram):
    with pytest.raises(RigError, match="GymFC"):
        wire.decode_state(datagram)


def test_the_gymfc_double_follows_a_recorded_flight():
    with gzip.open(DATA / "gymfc/rpmfix_random1_first_400ms.csv.gz") as file:
        rows = np.loadtxt(file, delimiter=",", skiprows=1)
    aircraft = Aircraft(stock_model())
    aircraft.curve = np.array(aircraft.curve) * np.pi / 30
    for row in rows:
        np.testing.assert_allclose(np.degrees(aircraft.rate), row[5:8], atol=1)
        np.testing.assert_allclose(aircraft.speed * 30 / np.pi, row[8:12], atol=2)
        aircraft.step(row[1:5])


def test_airsim_requests_equal_the_recorded_bytes():
    assert len(CALLS) > 50
    for call in CALLS:
        request = bytes.fromhex(call["request_hex"])
        call_id = msgpack.unpackb(request)[1]
        assert rpc.encode_request(call_id, call["method"], call["params"]) == request


def as_json(value):
    return json.loads(json.dumps(value, default=lambda data: {"bin_hex": data.hex()}))


def test_every_airsim_reply_decodes_in_any_order_and_in_pieces():
    replies = b"".join(bytes.fromhex(call["reply_hex"]) for call in reversed(CALLS))
    ids = [msgpack.unpackb(bytes.fromhex(call["request_hex"]))[1] for call in CALLS]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        link = rpc.Rpc(*listener.getsockname(), "")
        with closing(link), listener.accept()[0] as peer:
            for _ in range(max(ids)):
                link.send("ping")
            pieces = [replies[at : at + 7] for at in range(0, len(replies), 7)]
            sender = threading.Thread(target=lambda: [peer.sendall(piece) for piece in pieces])
            sender.start()
            for call_id, call in zip(ids, CALLS, strict=True):
                if call["error"]:
                    with pytest.raises(RigError, match="rpclib"):
                        link.wait(call_id)
                else:
                    assert as_json(link.wait(call_id)) == call["result"]
            sender.join()


class Recording:
    """Answers the client with the recorded results, and keeps its requests."""

    def __init__(self, *_):
        self.sent = {}

    def send(self, method, *params):
        self.sent[method] = list(params)
        return method

    def answered(self, *_, **__):
        return True

    def wait(self, method):
        return recorded(method)["result"]

    def call(self, method, *params):
        return self.wait(self.send(method, *params))


def test_the_clients_own_calls_equal_the_recorded_bytes(monkeypatch):
    monkeypatch.setattr(client, "Rpc", Recording)
    airsim = client.Client("", 0, "")
    airsim.command_motors("", np.full(4, 0.6))
    airsim.command_velocity("", (1, 0, 0), 0)
    airsim.set_kinematics("", client.Kinematics.at_rest((0, 0, -50)))
    airsim.set_wind((5, 0, 0))
    airsim.watch("", "0", "Target*", 50)
    assert airsim.boxes("", "0") == [[10, 20, 30, 40]]
    assert airsim.rotor_speeds("") == pytest.approx([504.96] * 4, abs=0.01)
    time_ns, kinematics = airsim.state("")
    assert time_ns == recorded("getMultirotorState")["result"]["timestamp"]
    assert kinematics.position == pytest.approx([0, 0, -1.54], abs=0.01)
    assert (airsim.family, list(airsim.settings.vehicles)) == ("AirSim", ["Drone1", "Drone2"])

    hit = recorded("simGetCollisionInfo")["result"]
    assert airsim.collided("", hit["time_stamp"] - 1) == hit["has_collided"]
    assert not airsim.collided("", hit["time_stamp"])

    assert len(airsim.rpc.sent) == 15
    for method, params in airsim.rpc.sent.items():
        request = bytes.fromhex(recorded(method)["request_hex"])
        assert rpc.encode_request(msgpack.unpackb(request)[1], method, params) == request
