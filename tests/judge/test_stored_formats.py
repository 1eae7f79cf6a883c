"""What a release stored must open whole in every later one. Never regenerate these files."""

import json

import pytest

import harness
from harness.core.shipped import ROOT
from harness.jobs.compare.inputs import changed_conditions
from harness.judge.store import read_record


@pytest.mark.parametrize(
    "folder", sorted((ROOT / "results" / "reference").iterdir()), ids=lambda f: f.name
)
def test_a_stored_record_opens_whole_and_its_scenario_flies_alike(folder):
    stored = read_record(folder)
    assert stored.to_data() == json.loads((folder / "result.json").read_text("utf-8"))
    assert all(len(flights.traces) == 2 for flights in stored.flights.values())
    again = harness.run(stored.scenario)
    assert again.parameters["latency_ms"] == pytest.approx(stored.parameters["latency_ms"])
    errors = [record.flights["betaflight"].metrics["mae_dps"] for record in (again, stored)]
    assert errors[0] == pytest.approx(errors[1], rel=0.02)
    assert changed_conditions(stored, again) == []
