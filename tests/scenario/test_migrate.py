"""The first release wrote and flew the files in `data/format_1`. Never regenerate them."""

import json
from pathlib import Path

import pytest

import harness
from harness.core.shipped import shipped
from harness.scenario.draw import draw
from harness.scenario.load import to_data, to_yaml
from tests.scenarios import small

STORED = Path(__file__).parents[1] / "data" / "format_1"
FLOWN = json.loads((STORED / "flown.json").read_text())


@pytest.mark.parametrize("source", [STORED / "scenario.yaml", FLOWN["scenario"]])
def test_a_stored_scenario_flies_as_it_did(source, tmp_path):
    scenario = harness.load(source)
    errors = harness.run(scenario).flights["bf"].metrics["mae_dps"]
    assert errors == pytest.approx(FLOWN["mae_dps"], rel=1e-3)
    (tmp_path / "again.yaml").write_text(to_yaml(scenario))
    assert harness.load(tmp_path / "again.yaml") == harness.load(to_data(scenario)) == scenario


@pytest.mark.parametrize(("old", "new"), [(2.7, 2), (4, 3), ({"uniform": [1.0, 3.0]},) * 2])
def test_a_stored_index_is_the_motor_that_it_was(old, new):
    data = FLOWN["scenario"] | {"faults": {"motor": {"index": old}}}
    assert to_data(harness.load(data))["faults"]["motor"]["index"] == new


@pytest.mark.parametrize(("stated", "draws"), [("format: 1", 1), ("format: 2", 4), ("", 4)])
def test_an_airframe_file_is_read_by_its_own_format(stated, draws, tmp_path):
    text = shipped("airframe")["nf1_550g"].read_text().replace("format: 2", stated)
    (tmp_path / "frame.yaml").write_text(text + "imbalance_pct: {uniform: [-5, 5]}\n")
    episodes = draw(small(airframe=tmp_path / "frame.yaml"))
    assert len(set(episodes.vector("airframe.imbalance_pct", 4)[0])) == draws


def test_what_is_added_to_a_stored_scenario_has_the_present_meaning():
    child = {"extends": STORED / "scenario.yaml", "faults": {"motor": {"index": 2.7}}}
    with pytest.raises(harness.InputError, match="there is no motor"):
        harness.load(child)
    anew = harness.load(FLOWN["scenario"], {"faults.inertia_error_pct": {"uniform": [-5, 5]}})
    assert len(set(draw(anew).vector("faults.inertia_error_pct")[0])) == 3
