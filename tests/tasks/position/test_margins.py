"""Margins of position controllers, held against real delay."""

import numpy as np
import pytest

import harness
from tests.tasks.position.pilots import BRIEF_HOVER, flown, position

MARGINS = {"margins": {"amplitude_pct": [0.5]}, "episodes": 1, **BRIEF_HOVER}
CALM = {"episodes": 1, "trajectory": {"kind": "hover", "duration_s": 8}}


@pytest.mark.parametrize(
    ("airframe", "name"), [("x500", "geometric"), ("five_inch", "indi"), ("crazyflie", "indi")]
)
def test_a_baseline_holds_6_db_and_45_degrees_at_the_latency_it_is_tuned_for(airframe, name):
    keys = {"airframe": airframe, "controllers": {"it": {"scripted": name}}, "loop_hz": 250}
    metrics = flown(latency_ms=4, **keys, **MARGINS).metrics
    assert metrics["gain_margin_db"] >= 6 and metrics["phase_margin_deg"] >= 45
    for share, oscillates in ((0.7, False), (1.3, True)):
        late = flown(latency_ms=4 + share * metrics["delay_margin_ms"][0], **keys, **CALM)
        assert late.diverged == oscillates


def test_a_margin_gate_catches_what_raptors_position_error_hides(tmp_path):
    pytest.importorskip("foundation_policy")
    gate = {"controller": "it", "metric": "delay_margin_ms", "min": 10}
    keys = {"airframe": "five_inch", "controllers": {"it": {"policy": "raptor"}}}
    record = harness.run(position(gates=[gate], **keys, **MARGINS), out=tmp_path / "run")
    assert record.verdict == "fail" and not record.flights["it"].diverged.any()
    assert "Nyquist" in (tmp_path / "run" / "report.html").read_text()
    late = flown(latency_ms=6, **keys)
    assert late.metrics["position_rms_m"].max() < 0.29 and late.cause(0) == "it oscillated"


PILOT = """
import numpy as np

class Pilot:
    '''Plain loops for the X500, with the gains of height and position left open.'''

    def __init__(self, count, loop_hz, up_p=0.4, up_i=0.1, up_d=0.15, level_p=0.2):
        self.gains, self.sum_m, self.dt = (up_p, up_i, up_d, level_p), np.zeros(count), 1 / loop_hz

    def step(self, o):
        up_p, up_i, up_d, level_p = self.gains
        (x, y, z), (vx, vy, vz) = (o["target_m"] - o["position_m"]).T, o["velocity_mps"].T
        self.sum_m += z * self.dt
        tilt = [0.2 * vy - level_p * y, level_p * x - 0.2 * vx, 0 * x]
        error = np.transpose(tilt) - 2 * o["attitude"][:, 1:]
        turn = (3 * error - np.radians(o["gyro_dps"])) * [0.03, 0.03, 0.1]
        thrust = 0.555 + up_p * z + up_i * self.sum_m - up_d * vz
        return thrust[:, None] + turn @ [[-1, -1, 1, 1], [1, -1, 1, -1], [1, -1, -1, 1]]
"""


def pilots(folder, **gains):
    (folder / "pilot.py").write_text(PILOT)
    return {"it": {"python": f"{folder}/pilot.py:Pilot", "loop_hz": 100, "params": gains}}


def test_the_height_loop_oscillates_where_its_margins_say(tmp_path):
    stiff = {"up_p": 1.5, "up_i": 0.3, "up_d": 0.2}
    metrics = flown(controllers=pilots(tmp_path, **stiff), **MARGINS).metrics
    assert metrics["phase_margin_deg"] == metrics["phase_margin_height_deg"] < 25
    assert metrics["phase_margin_roll_deg"] > 25
    for share, grows in ((0.7, False), (1.3, True)):
        late = {"latency_ms": share * metrics["delay_margin_ms"][0], "faults__mass_error_pct": 2}
        trace = flown(True, controllers=pilots(tmp_path, **stiff), **late, **CALM).traces[0]
        first, *_, last = np.array_split(trace.signals["position_m"][:, 2], 4)
        assert (np.ptp(last) > np.ptp(first)) == grows


@pytest.mark.parametrize(
    ("gains", "passes"),
    [
        ({"up_i": 0.002}, True),  # it returns, however slowly
        ({"up_d": 0.01}, False),  # a growing oscillation in height
        ({"up_i": -0.01}, False),  # it sinks, twice as far in each half a minute
        ({"up_p": 0, "up_i": 0}, False),  # it holds no height
        ({"level_p": -0.005}, False),  # it slides away
    ],
)
def test_only_a_controller_that_holds_its_place_passes_a_margin_gate(gains, passes, tmp_path):
    gate = {"controller": "it", "metric": "gain_margin_roll_db", "min": 1}
    record = harness.run(position(controllers=pilots(tmp_path, **gains), gates=[gate], **MARGINS))
    assert not record.flights["it"].diverged.any()
    assert record.verdict == ("pass" if passes else "fail")
