"""Margins against python-control, against really added gain and delay, and through the commands."""

import json

import control
import numpy as np
import pytest

import harness
from harness import InputError
from harness.rigs.builtin import fly_controller, fly_scenario
from harness.scenario.draw import draw
from harness.sim import aircraft
from tests.scenarios import small

MIX = np.array([[-1, -1, 1, 1], [1, -1, 1, -1], [1, -1, -1, 1]])
HOVER = {"kind": "moves", "duration_s": 1.1, "moves": [{"at_s": 0}]}
DT = 0.001


class Pid:
    loop_hz = 1 / DT

    def __init__(self, p=2e-3, i=4e-3, d=2e-5, shape=lambda error: error):
        self.p, self.i, self.d, self.shape = p, i, d * np.array([1, 1, 0]), shape
        self.extras = {}

    def reset(self, inputs):
        self.integral, self.last = np.zeros((2, *inputs.gyro_dps.shape))

    def step(self, inputs):
        error = inputs.setpoint_dps - inputs.gyro_dps
        self.integral += DT * error
        slope, self.last = (error - self.last) / DT, error
        axes = self.p * self.shape(error) + self.i * self.integral + self.d * slope
        return (inputs.throttle + axes @ MIX).astype(np.float32)


def hovering(**keys):
    return small(**{"maneuver": HOVER, "episodes": 1, "margins": {}, **keys})


def margins_of(controller, **keys):
    return fly_controller(draw(hovering(**keys)), controller)


def linearised(episodes, axis):
    """From one axis's command to its rate in deg/s, as Euler's method steps it."""
    u, speed = aircraft.hover_throttle(episodes)[0], aircraft.hover_speed(episodes)[0]
    _, linear, square, _ = aircraft.speed_curve(episodes)[0]
    airframe = episodes.scenario.airframe
    arm_m = airframe.arm_mm[1 - axis] / 1000
    torque = 4 * arm_m * 2 * airframe.rotor.thrust_n_s2 * speed * (linear + 2 * square * u)
    z, share = control.tf([1, 0], [1], DT), DT * 1000 / airframe.rotor.lag_ms
    body = np.degrees(torque / airframe.inertia_kg_m2[axis]) * DT / (z - 1)
    return body * share / (z - 1 + share) / z ** round(episodes.scenario.latency_ms)


@pytest.mark.parametrize(
    ("gains", "latency_ms"), [({}, 1), ({"p": 6e-4, "d": 0}, 3), ({"p": 3e-3, "d": 6e-5}, 5)]
)
def test_a_linear_loop_has_the_margins_of_its_linearised_plant(gains, latency_ms):
    episodes, pid = draw(hovering(latency_ms=latency_ms)), Pid(**gains)
    found = fly_controller(episodes, lambda: Pid(**gains)).metrics
    z, hz = control.tf([1, 0], [1], DT), np.geomspace(0.25, 450, 1500)
    for axis, name in enumerate(("roll", "pitch")):
        law = pid.p + pid.i * DT * z / (z - 1) + pid.d[axis] * (z - 1) / z / DT
        loop = (law * linearised(episodes, axis))(np.exp(2j * np.pi * hz * DT))
        gain, phase, _, crossover = control.margin(control.frd(loop, 2 * np.pi * hz, smooth=True))
        assert found[f"gain_margin_{name}_db"] == pytest.approx(20 * np.log10(gain), abs=1)
        assert found[f"phase_margin_{name}_deg"] == pytest.approx(phase, abs=3)
        delay_ms = 1000 * np.radians(phase) / crossover
        assert found[f"delay_margin_{name}_ms"] == pytest.approx(delay_ms, rel=0.15)
        peak_db = -20 * np.log10(np.abs(1 + loop).min())
        assert found[f"sensitivity_peak_{name}_db"] == pytest.approx(peak_db, abs=1)
        disk = 1 / np.abs(1 / (1 + loop) - 0.5).max()
        assert found[f"disk_margin_{name}"] == pytest.approx(disk, rel=0.12)
        tracking = loop / (1 + loop)
        beyond = (np.abs(tracking) < 10 ** (-3 / 20)) | (np.angle(tracking) < -np.pi / 2)
        assert found[f"bandwidth_{name}_hz"] == pytest.approx(hz[beyond.argmax()], rel=0.08)
    assert found["gain_margin_db"] == min(found[f"gain_margin_{a}_db"] for a in ("roll", "yaw"))


def _stiffening():
    return Pid(shape=lambda error: 80 * np.tanh(error / 80) * (1 + np.abs(error) / 200))


@pytest.mark.parametrize("spec", [{"betaflight": "defaults"}, {"policy": "raearl_nf1"}, None])
def test_the_loop_oscillates_just_outside_its_margins_and_not_inside(spec):
    """Gain is added by shrinking the inertia, and delay by `latency_ms`."""

    def fly(scenario, **overrides):
        episodes = draw(scenario, overrides=overrides)
        if spec is None:
            return fly_controller(episodes, _stiffening).metrics
        return fly_scenario(scenario, episodes)["it"].metrics

    controllers = {"it": spec or {"betaflight": "defaults"}}
    found = fly(hovering(controllers=controllers, latency_ms=3))
    gain = 10 ** ((found["gain_margin_db"] + [-2, 2]) / 20)
    moves = [{"at_s": 0.2, "roll": 0.2, "pitch": 0.2}, {"at_s": 0.4}]
    kicked = {"kind": "moves", "duration_s": 6, "moves": moves}
    inertia_pct = [*(100 / gain - 100), 0, 0]
    final = fly(
        small(controllers=controllers, maneuver=kicked, episodes=4),
        latency_ms=[3, 3, *(3 + found["delay_margin_ms"] * [0.7, 1.3])],
        **{f"faults.inertia_error_pct.{axis}": inertia_pct for axis in (0, 1)},
    )["final_error_dps"]
    assert list(final > 0.5) == [False, True, False, True]


@pytest.mark.parametrize(
    ("controller", "cause"),
    [
        (lambda: Pid(p=2e-2, d=0), "does not come to rest"),
        (lambda: Pid(p=-1e-3), "does not come to rest"),
        (lambda: Pid(i=np.array([4e-3, -5e-4, 4e-3])), "does not come to rest"),
        (lambda: Pid(shape=lambda error: 20 * np.sign(error), d=0), "does not come to rest"),
        (lambda: Pid(2e-3 * np.array([1, 1, 1e-4]), 0), "too weak"),
    ],
)
def test_a_loop_that_is_not_stable_and_closed_has_no_margins(controller, cause):
    flights = margins_of(controller)
    assert np.isnan([flights.metrics[name] for name in ("gain_margin_db", "disk_margin")]).all()
    assert cause in next(iter(flights.facts["margins"]["unmeasured"]))


def test_the_aircraft_after_an_event_counts_and_disturbances_do_not():
    def gain_db(**keys):
        return fly_scenario(hovering(**keys))["betaflight"].metrics["gain_margin_db"][0]

    payload = {"mass_g": 150, "size_mm": [200, 200, 100]}
    loaded = gain_db(payload=payload)
    assert gain_db(payload=payload | {"release_s": 1}) < loaded - 2
    noisy = {"noise": {"motor_pct": 10}, "faults__wind": {"speed_mps": 5}}
    assert gain_db(payload=payload, **noisy) == loaded


def test_a_gate_makes_run_measure_each_episodes_own_aircraft():
    gate = {"controller": "betaflight", "metric": "delay_margin_ms", "min": 7, "stat": "worst"}
    record = harness.run(small(latency_ms={"uniform": [1, 6]}, gates=[gate]))
    total_ms = record.flights["betaflight"].metrics["delay_margin_ms"]
    total_ms = total_ms + record.parameters["latency_ms"].round()
    assert np.ptp(total_ms) < 0.1
    assert (record.verdict, record.gates[0].reason) == ("fail", "under the limit")
    with pytest.raises(InputError, match="companion rig does not measure delay_margin_ms"):
        harness.run(
            small(gates=[gate], controllers={"betaflight": {"policy": "raearl_nf1"}}),
            rig="companion",
        )


def test_sweep_and_fuzz_use_a_margin(tmp_path):
    gate = {"controller": "betaflight", "metric": "phase_margin_deg", "min": 25}
    scenario = small(gates=[gate], episodes=1)
    record, _ = harness.sweep(scenario, {"latency_ms": [1, 5]}, out=tmp_path / "sweep", workers=1)
    assert [cell["verdict"] for cell in record.details["cells"]] == ["pass", "fail"]
    ranged = harness.load(scenario, {"latency_ms": {"uniform": [1, 5]}})
    record, _ = harness.fuzz(ranged, budget=100, sticks=False, out=tmp_path / "fuzz", workers=1)
    assert record.verdict == "fail"
    assert "phase_margin_deg" in json.dumps(record.details)


def test_the_command_passes_only_on_a_margin_and_plots_them(cli, tmp_path, browser):
    sets = ["episodes=1", "maneuver.duration_s=2"]
    done = cli("margins", "payload_163g", *(f"--set={each}" for each in sets), "--out", "out")
    assert done.returncode == 0
    assert "Stability margins" in done.stdout
    assert done.stdout.splitlines()[-1].startswith("UNGATED")
    assert "Nyquist" in (tmp_path / "out/report.html").read_text()
    assert "has no stability margins" in cli("margins", "delivery").stderr
    browser.check(tmp_path / "out")


def test_a_margin_that_holds_does_not_excuse_another_gate():
    held = {"controller": "betaflight", "metric": "gain_margin_db", "min": 1}
    missed = {"controller": "betaflight", "metric": "mae_dps", "max": 1e-6}
    assert harness.margins(hovering(gates=[held])).verdict == "pass"
    assert harness.margins(hovering(gates=[held, missed], noise__gyro_dps=5)).verdict == "fail"
