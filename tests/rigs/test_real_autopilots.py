"""Against real firmware, freshly started on its usual loopback ports; see docs/autopilot.md.

`HARNESS_SITL=FIRMWARE:JOB` says what is running and what to do with it, as in `px4:rate`; the
jobs are `bench`, `rate`, `position` and `delivery`. Without it nothing is contacted. One job uses
up the firmware, since PX4 takes only one simulator.
"""

import json
import os
import signal
import threading
import time
from contextlib import ExitStack, closing

import numpy as np
import pytest

from firmware_bridge.mavlink.link import Link, open_port
from firmware_bridge.msp.protocol import Command, Msp
from harness.rigs.autopilot.sensors import AutopilotSensors
from harness.rigs.autopilot.simulator import ArduPilotJson, Px4Lockstep
from harness.rigs.autopilot.wiring import read_wiring
from harness.rigs.choose import choose_rig
from harness.scenario.draw import draw
from harness.scenario.load import load_scenario
from harness.sim.free_flight import FreeFlight
from tests.firmware_bridge.benching import SEEN, Watcher, check, metric, motor_test_process
from tests.firmware_bridge.wires import eventually

FIRMWARE, _, JOB = os.environ.get("HARNESS_SITL", "").partition(":")
BETAFLIGHT = "tcp:127.0.0.1:5761"
PX4_STATION = "udpin:127.0.0.1:14550"
PLACES = ("rear right", "front right", "rear left", "front left")  # in the harness's motor order


def needs(job, *firmwares):
    running = job == JOB and FIRMWARE in (firmwares or ("px4", "ardupilot"))
    return pytest.mark.skipif(not running, reason=f"needs real firmware, and HARNESS_SITL=…:{job}")


class Desk(threading.Thread):
    """Sensors at rest, by the wall clock. It sees the motor outputs on a link of its own."""

    def __init__(self, port, station):
        super().__init__(daemon=True)
        self.simulator = Px4Lockstep(Link(port)) if FIRMWARE == "px4" else ArduPilotJson(port)
        self.station = station
        plant = FreeFlight(1000)
        plant.reset(draw(load_scenario("autopilot_doublets"), [0]), np.zeros(1))
        self.sensors = AutopilotSensors(plant, self.simulator.hz, [0])
        self.t_s = self.last_driven_s = 0.0
        self.driven, self.order, self.running = False, [], True

    def run(self):
        due, reported = time.monotonic(), np.zeros(4)
        while self.running:
            sample = self.sensors.sample(np.zeros(3))
            motors = self.simulator.exchange(sample)[0]
            # While disarmed, PX4 sends its simulator zeros, whatever its outputs do.
            while self.station and (m := self.station.receive(0)):
                if m.get_type() == "SERVO_OUTPUT_RAW":
                    reported = np.array(
                        [getattr(m, f"servo{n}_raw") / 1000 - 1 for n in (4, 1, 2, 3)]
                    )
            motors = reported if self.station else motors
            self.t_s, self.driven = sample.t_s, motors.max() > 0.01
            if self.driven:
                self.last_driven_s, place = sample.t_s, PLACES[motors.argmax()]
                self.order += [place] * (self.order[-1:] != [place])
            due = max(due + 1 / self.simulator.hz, time.monotonic() - 0.2)
            time.sleep(max(due - time.monotonic(), 0))


@pytest.fixture(scope="module")
def desk():
    (wiring,) = read_wiring(choose_rig("autopilot"), 1, FIRMWARE)
    with ExitStack() as stack:
        station = stack.enter_context(Link(open_port(PX4_STATION))) if FIRMWARE == "px4" else None
        desk = Desk(stack.enter_context(closing(open_port(wiring.simulator))), station)
        desk.url = wiring.link
        with closing(open_port(wiring.link)):  # ArduPilot boots once it has been called
            desk.start()
            eventually(lambda: desk.t_s > 8, 120)
        yield desk
        desk.running = False
        desk.join()


@needs("bench")
def test_bench_reads_and_moves_nothing(desk, tmp_path):
    (tmp_path / "p").write_text("MAV_SYS_ID 1" if FIRMWARE == "px4" else "SYSID_THISMAV 1")
    record = check(tmp_path, desk.url, parameters=str(tmp_path / "p"))
    assert record.verdict == "pass", record.headline
    assert record.details["parameters"]["read"] > 500
    assert metric(record, "battery_v") > 10 and not desk.order


@needs("bench")
def test_the_motor_test_drives_the_motors_that_it_names(desk, tmp_path):
    record = check(tmp_path, desk.url, Watcher(SEEN[FIRMWARE]), motor_test=True, props_off=True)
    assert record.error is None and desk.order == SEEN[FIRMWARE] and not desk.driven
    assert metric(record, "motors_in_order") == metric(record, "motors_right_way") == 4
    assert not metric(record, "motors_responding")  # a simulated desk has no motors


@needs("bench")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_motors_stop_however_the_bench_ends(number, desk, tmp_path):
    with motor_test_process(tmp_path, desk.url) as process:
        eventually(lambda: desk.driven)
        started_s = desk.t_s
        eventually(lambda: desk.t_s > started_s + 1)
        signalled_s = desk.t_s
        process.send_signal(number)
        said = process.stderr.read()
    eventually(lambda: desk.t_s > signalled_s + 2)
    print(f"{number.name}: stopped after {desk.last_driven_s - signalled_s:.2f} simulated seconds")
    assert desk.last_driven_s - signalled_s < 1
    assert number == signal.SIGKILL or "seen to be stopped" in said


@needs("bench", "betaflight")
def test_betaflight_is_read_and_its_motors_tested(tmp_path):
    watcher = Watcher(SEEN["betaflight"])
    record = check(
        tmp_path, BETAFLIGHT, watcher, parameters="defaults", motor_test=True, props_off=True
    )
    assert record.error is None and watcher.told.count("Stopped, and seen to be stopped.") == 4
    assert record.details["parameters"]["compared"] > 80
    assert metric(record, "parameters_different") == 0


@needs("bench", "betaflight")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_betaflight_stops_however_the_bench_ends(number, tmp_path):
    with motor_test_process(tmp_path, BETAFLIGHT) as process:
        next(line for line in process.stderr if line.startswith("Next"))
        time.sleep(4.5)
        process.send_signal(number)
        said = process.stderr.read()
    time.sleep(1.5)
    with closing(open_port(BETAFLIGHT)) as port:
        outputs = Msp(port).read(Command.MOTOR, "<4H")
        Msp(port).request(Command.SET_MOTOR, (1000).to_bytes(2, "little") * 8)
    assert outputs == (1000, 1000, 1000, 1000)
    assert number == signal.SIGKILL or "seen to be stopped" in said


def flown(cli, name, *sets):
    links = ",".join(
        each.link
        for each in read_wiring(choose_rig("autopilot"), 1 + (JOB == "delivery"), FIRMWARE)
    )
    changes = [part for each in ("episodes=1", *sets) for part in ("--set", each)]
    done = cli("run", name, "--rig", "autopilot", "--link", links, "--json", *changes)
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout)["controllers"]


@needs("rate")
def test_the_firmware_tracks_the_doublets(cli):
    found = flown(cli, "autopilot_doublets", f"controllers.autopilot.firmware={FIRMWARE}")[
        "autopilot"
    ]
    assert found["facts"]["firmware"] == FIRMWARE and not found["diverged"]
    # Ignoring the sticks would score about 10 on each.
    assert max(found["metrics"][f"mae_{axis}_dps"]["mean"] for axis in ("roll", "pitch")) < 5


@needs("position")
def test_the_firmware_follows_a_slow_figure(cli):
    own = f"controllers={{autopilot: {{firmware: {FIRMWARE}}}}}"
    slow = "trajectory={period_s: 15, laps: 1}"
    found = flown(cli, "position_figure_eight", own, slow, "airframe=quad_450", "gates=[]")
    # Staying at the figure's centre would score 0.79.
    assert not found["autopilot"]["diverged"]
    assert found["autopilot"]["metrics"]["position_rms_m"]["mean"] < 0.4


@needs("delivery")
def test_two_vehicles_deliver(cli):
    found = flown(cli, "delivery", "controllers={scripted: {scripted: delivery}}", "gates=[]")
    assert found["scripted"]["metrics"]["completion_pct"]["mean"] == 100
