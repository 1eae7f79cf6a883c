import numpy as np
import pytest

from harness.core.flights import Flights
from harness.core.metrics import Metric, bench, catalogue
from harness.judge.record import build_record
from harness.report.sections.scores import all_metrics
from harness.tasks.delivery import metrics as delivery


@pytest.mark.parametrize(("kind", "words"), [("bench", "at rest"), ("log", "above 80 Hz")])
def test_a_report_gives_the_meaning_from_its_own_source(kind, words):
    flights = Flights({"gyro_noise_dps": np.ones(1)}, np.zeros(1, bool))
    record = build_record("a", kind, {"a": flights}, [], scenario={}, provenance={})
    assert words in str(all_metrics(record))


@pytest.mark.parametrize(
    ("module", "metric"),
    [(delivery, Metric("mae_dps", "another task's")), (bench, Metric("impacts", "", "higher"))],
)
def test_a_name_that_would_be_ambiguous_is_refused(monkeypatch, module, metric):
    monkeypatch.setattr(module, "METRICS", (*module.METRICS, metric))
    with pytest.raises(ValueError, match=f"two metrics are called {metric.name}"):
        catalogue.__wrapped__()
