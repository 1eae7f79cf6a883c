"""Margins of position controllers, held against real delay."""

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
