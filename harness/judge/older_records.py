"""Records that earlier releases stored, rewritten in place as this one would store them."""

from dataclasses import asdict

from harness.core.arrays import Array
from harness.core.json_data import JsonObject
from harness.logs.metrics import LOG_METRICS
from harness.scenario.bench import BENCH_METRICS

# The first release did not store what a job's own metrics mean.
_OWN_METRICS = {"log": LOG_METRICS, "bench": BENCH_METRICS}
# It also gave a log's metric the name of a different one of the bench.
_OLD_NAME, _NEW_NAME = "gyro_noise_dps", "unfiltered_noise_dps"


def upgrade_record(data: JsonObject, episodes: dict[tuple[str, ...], Array]) -> None:
    """`data` is the content of result.json, and `episodes` that of episodes.npz."""
    if "metrics" in data or data["kind"] not in _OWN_METRICS:
        return
    data["metrics"] = [asdict(metric) for metric in _OWN_METRICS[data["kind"]]]
    if data["kind"] != "log":
        return
    summaries = [each["metrics"] for each in data["controllers"].values()]
    for entry in (*summaries, *data["flights"], data.get("baseline", {})):
        if _OLD_NAME in entry:
            entry[_NEW_NAME] = entry.pop(_OLD_NAME)
    for gate in data["gates"]:
        if gate["metric"] == _OLD_NAME:
            gate["metric"] = _NEW_NAME
    for name in data["controllers"]:
        episodes["metrics", name, _NEW_NAME] = episodes.pop(("metrics", name, _OLD_NAME))
