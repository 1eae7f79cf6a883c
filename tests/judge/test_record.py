import json

import numpy as np
import pytest

from harness.core.errors import InputError
from harness.jobs.publish import publish
from harness.judge.store import read_record
from tests.judge.flights import errors, flights, gate, record, trace


def test_verdicts():
    flown = {"a": flights(errors())}
    assert record(flown).verdict == "ungated"
    assert record(flown, [gate(max=9)]).verdict == "pass"
    assert record(flown, [gate(max=9), gate(max=0.1)]).verdict == "fail"
    assert record(flown, [gate(max=9)], verdict="fail").verdict == "fail"
    assert record(flown, [gate(max=0.1)], verdict="pass").verdict == "fail"


def test_an_unfinished_run_passes_no_gate():
    gates = [gate(max=9), gate(max=9, relative_to="never_flown")]
    result = record({"a": flights(errors())}, gates, error="link lost")
    assert [result.verdict, *(each.verdict for each in result.gates)] == ["error"] * 3
    assert "link lost" in result.headline


def test_worst_is_on_the_bad_side():
    outcomes = {"a": flights([0.0] + [100.0] * 39, "completion_pct")}
    assert (
        record(outcomes, scenario={"task": "delivery"}).controllers["a"]["metrics"][
            "completion_pct"
        ]["worst"]
        == 0
    )


@pytest.fixture
def stored(tmp_path):
    flown = {
        "../a/b": flights(
            errors(), traces=[trace(), trace("worst")], facts={"x": np.float32("inf")}
        ),
        "a": flights(np.r_[errors(127), np.nan], diverged=[127]),
    }
    parameters = {"payload.mass_g": errors(seed=2)}
    written = record(flown, [gate(max=1)], parameters=parameters, top_level={"flights": [1]})
    publish(written, tmp_path)
    return written


def test_a_record_is_strict_json_and_reads_back(stored, tmp_path):
    data = json.loads((tmp_path / "result.json").read_text(), parse_constant=pytest.fail)
    assert data["controllers"]["a"]["metrics"]["mae_dps"]["mean"] is None
    assert data["flights"] == [1]
    again = read_record(tmp_path)
    assert again.to_data() == data
    np.testing.assert_equal(dict(again.parameters), dict(stored.parameters))
    for name, flown in stored.flights.items():
        np.testing.assert_equal(again.flights[name].metrics, flown.metrics)
        np.testing.assert_equal(again.flights[name].diverged, flown.diverged)
        np.testing.assert_equal(
            [*map(vars, again.flights[name].traces)], [*map(vars, flown.traces)]
        )


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("result.json", '{"format": 2}', "newer format"),
        ("result.json", '{"format": 1}', "lacks"),
        ("result.json", '{"format": 1, "controllers"', "not a result record"),
        ("result.json", "[]", "not the result record of one run"),
        ("episodes.npz", "", "damaged"),
        ("episodes.npz", "PK\x03\x04", "damaged"),
        ("episodes.npz", None, "keep the whole result folder"),
    ],
)
def test_a_damaged_folder_is_refused(stored, tmp_path, file, content, message):
    (tmp_path / file).unlink()
    if content is not None:
        (tmp_path / file).write_text(content)
    with pytest.raises(InputError, match=message):
        read_record(tmp_path)


def test_a_full_disk_leaves_no_result(tmp_path, monkeypatch):
    def full(record):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("harness.jobs.publish.render_junit", full)
    with pytest.raises(OSError, match="No space"):
        publish(record({"a": flights(errors())}, [gate(max=9)]), tmp_path)
    assert not (tmp_path / "result.json").exists()
