"""A lost episode fails whatever holds it, and its cause survives every store."""

import numpy as np
import pytest

import harness
from harness.core.flights import join
from harness.jobs.cluster.journal import Journal
from harness.jobs.publish import publish
from harness.jobs.sweep.cells import judge_cell
from harness.judge.gates import judge_gates
from harness.judge.store import EPISODES, read_record
from tests.judge.flights import errors, flights, gate, record
from tests.scenarios import small

WORDS = "b lost the aircraft in 3 of 128 episodes: it fell (2); it spun (1)"


def rivals():
    lost = flights(errors())
    lost.lose(np.arange(128) == 7, "it spun")
    lost.lose(np.isin(np.arange(128), [7, 70, 71]), "it fell")
    return {"a": flights(errors()), "b": lost}


@pytest.mark.parametrize("gates", [[], [gate(max=100)], [gate(max=0.1)]])
def test_an_ungated_loss_fails_in_every_report(gates, tmp_path):
    result = record(rivals(), gates, scenario={"task": "rate_tracking", "first_episode": 100})
    assert result.verdict == "fail" and result.failures[0].worst_episode == 171
    publish(result, tmp_path)
    for file in ("junit.xml", "summary.md", "report.html", "result.json"):
        assert WORDS in (tmp_path / file).read_text("utf-8").replace("\\", "")
    assert 'failures="0"' not in (tmp_path / "junit.xml").read_text("utf-8")
    assert (tmp_path / "episodes.csv").read_text("utf-8").count("it fell") == 2


def test_a_jobs_own_pass_cannot_hide_a_loss_unless_it_is_only_shown():
    assert record(rivals(), verdict="pass", headline="Fine.").headline.startswith(WORDS)
    assert record(rivals(), verdict="pass", only_shown=["b"]).verdict == "pass"


def test_causes_survive_splitting_journals_and_records(tmp_path):
    lost, journal = rivals()["b"], Journal(tmp_path)
    (tmp_path / "work").mkdir()
    for start in (0, 64):
        journal.save(str(start), {"b": lost.subset(slice(start, start + 64))})
    publish(record({"b": join([journal.load(piece)["b"] for piece in ("0", "64")])}), tmp_path)
    again = read_record(tmp_path).flights["b"]
    assert [again.cause(at) for at in (0, 7, 70)] == ["", "it spun", "it fell"]


def test_an_ungated_loss_fails_a_sweeps_cell():
    cell = judge_cell(small(), {}, rivals())
    assert [cell.verdict(name) for name in (None, "a", "b")] == ["fail", "ungated", "fail"]


@pytest.mark.parametrize("older", [False, True])
@pytest.mark.parametrize("duration_s", [2, {"uniform": [1.5, 2.5]}])
def test_a_record_read_back_has_the_same_intervals(duration_s, older, tmp_path):
    gates = [{"controller": "betaflight", "metric": "mae_dps", "max": 5}]
    scenario = small(maneuver__duration_s=duration_s, gates=gates)
    result = harness.run(scenario)
    publish(result, tmp_path)
    if older:  # the first release did not store the flown time
        with np.load(tmp_path / EPISODES) as archive:
            kept = {key: archive[key] for key in archive if not key.startswith("pilot_s")}
        np.savez(tmp_path / EPISODES, **kept)
    assert result.gates[0].method.startswith("widened")
    assert (
        judge_gates(read_record(tmp_path).flights, scenario.gates, result.catalogue) == result.gates
    )
