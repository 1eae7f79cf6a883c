import numpy as np
import pytest

from harness.core.metrics import Metric
from harness.jobs.publish import publish
from harness.judge import store
from harness.judge.store import read_record
from harness.logs.metrics import LOG_METRICS
from harness.report.sections.scores import all_metrics
from harness.scenario.bench import BENCH_METRICS
from harness.tasks import DEFAULT_TASK, TASKS
from tests.judge.flights import flights, gate, record


def test_a_name_that_would_be_ambiguous_is_refused():
    task = TASKS[DEFAULT_TASK]
    assert "impacts" in task.catalogue([*LOG_METRICS, *BENCH_METRICS])
    with pytest.raises(ValueError, match="two metrics are called mae_dps"):
        task.catalogue([Metric("mae_dps", "a scenario's own")])


def test_a_record_keeps_the_metrics_that_its_task_does_not_know(tmp_path):
    own = Metric("grip", "how well it holds", "higher")
    publish(record({"a": flights(np.arange(40), "grip")}, metrics=[own]), tmp_path)
    again = read_record(tmp_path)
    assert again.catalogue["grip"] == own
    assert again.controllers["a"]["metrics"]["grip"]["worst"] == 0


@pytest.mark.parametrize(
    ("kind", "name", "words"),
    [("bench", "gyro_noise_dps", "at rest"), ("log", "unfiltered_noise_dps", "above 80 Hz")],
)
def test_the_first_releases_two_noise_metrics_open_under_their_own_names(
    kind, name, words, tmp_path
):
    old = "gyro_noise_dps"
    logs = {"flights": [{old: [1, 2, 3]}]}
    stored = record({"a": flights([2], old)}, [gate(metric=old, max=3)], kind=kind, top_level=logs)
    store.write_arrays(stored, tmp_path)
    store.write_result(stored, tmp_path)
    again = read_record(tmp_path)
    assert again.flights["a"].metrics == {name: 2}
    assert again.gates[0].metric == name
    assert words in str(all_metrics(again))
