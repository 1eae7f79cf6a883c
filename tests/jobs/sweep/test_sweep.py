import csv
import json

import pytest

from harness.core.errors import InputError
from harness.jobs.cluster import journal
from harness.jobs.run import fly_and_judge
from harness.jobs.sweep.grid import checked_axes, parse_axes, plan_batches
from harness.jobs.sweep.job import sweep
from harness.rigs.choose import choose_rig
from harness.scenario.load import changed, load_scenario

SHORT = ["episodes=32", "maneuver.duration_s=1.5"]


@pytest.fixture(scope="module")
def scenario():
    return load_scenario("robustness", SHORT)


def assert_cells_equal_runs(scenario, record):
    for cell in record.details["cells"]:
        run = fly_and_judge(changed(scenario, cell["at"]), choose_rig())
        assert cell["verdict"] == run.verdict
        for name, each in cell["controllers"].items():
            for metric, entry in each["metrics"].items():
                assert entry == run.controllers[name]["metrics"][metric]


@pytest.mark.parametrize(
    ("over", "batches"),
    [
        ({"payload.mass_g": [0, 300], "Latency_ms": [1, 14]}, 1),
        ({"noise.gyro_dps.1": [0, 9], "controllers.betaflight.set.p_roll": [30.0, 60.0]}, 2),
        ({"maneuver.duration_s": [1.2, 1.6], "faults.wind.speed_mps": [0, 9]}, 1),
        ({"episodes": [1, 600]}, 2),
    ],
)
def test_each_cell_is_the_run_with_its_values(scenario, tmp_path, over, batches):
    assert len(plan_batches(scenario, checked_axes(over))) == batches
    assert_cells_equal_runs(scenario, sweep(scenario, over, out=tmp_path, workers=1)[0])


def test_another_task_needs_no_code_of_its_own(tmp_path):
    scenario = load_scenario("delivery", ["episodes=32", "gates=[]"])
    scenario = changed(scenario, {"controllers": {"a": {"policy": "rmaddpg_delivery"}}})
    over = {"noise.gps_m": [1, 20], "noise.false_positive_pct": [0, 50]}
    record, _ = sweep(scenario, over, out=tmp_path, workers=1)
    completed = [
        c["controllers"]["a"]["metrics"]["completion_pct"] for c in record.details["cells"]
    ]
    assert record.verdict == "ungated"
    assert completed[0]["mean"] > completed[-1]["mean"]


def test_the_command_finds_the_boundary(cli, tmp_path):
    sets = [f"--set={each}" for each in ("episodes=32", "gates.0.stat=mean")]
    done = cli("sweep", "robustness", *sets, "--over", "latency_ms=30,1,2,20", "--out", "a")
    assert done.returncode == 1
    assert "passes from 1 to 2 ms and fails from 20 to 30 ms" in done.stdout
    with (tmp_path / "a/sweep.csv").open() as file:
        rows = [(row["latency_ms"], row["verdict"]) for row in csv.DictReader(file)]
    assert rows == [("1", "pass"), ("2", "pass"), ("20", "fail"), ("30", "fail")]
    done = cli("sweep", "robustness", *sets, "--over", "latency_ms=1:2:2", "seed=1,2", "--json")
    assert (done.returncode, len(json.loads(done.stdout)["details"]["cells"])) == (0, 4)


def test_names_and_three_axes_are_plotted(scenario, tmp_path, browser):
    over = {"airframe": ["nf1", "nf1_550g"], "latency_ms": [1, 40], "noise.motor_pct": [0, 5]}
    sweep(scenario, over, out=tmp_path, workers=1)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "the worst over motor noise." in page
    assert '"ticks":[[0.0,"nf1"],[1.0,"nf1_550g"]]' in page
    browser.check(tmp_path)


def test_a_later_cells_warning_is_kept_and_a_swept_limit_is_not_misnamed(scenario, tmp_path):
    over = {"airframe.validated": ["true", "false"], "gates.0.max": [0.001, 900]}
    sweep(scenario, over, out=tmp_path, workers=1)
    summary = (tmp_path / "summary.md").read_text(encoding="utf-8")
    assert "It flew a twin that did not match" in summary
    assert "| betaflight worst mae_dps, at each limit | **2 of 4** |" in summary


def test_lines_with_one_boundary_share_a_row(scenario, tmp_path):
    over = {"latency_ms": [1.4, 40], "payload.mass_g": range(35)}
    sweep(changed(scenario, {"episodes": 1, "gates.0.max": 40}), over, out=tmp_path, workers=1)
    summary = (tmp_path / "summary.md").read_text(encoding="utf-8")
    assert "| 0 to 34 | passes at 1.4 ms and fails at 40 ms |" in summary
    assert "whole ticks" in summary


def test_values_are_as_a_user_would_type_them():
    assert parse_axes(["a = -0.1:0.3:5", "b=1e-3, x"]) == {
        "a": [-0.1, 0, 0.1, 0.2, 0.3],
        "b": [0.001, "x"],
    }


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        (["payload.mass_g"], "expected PATH=FROM:TO:COUNT"),
        (["payload.mass_g=0,5:1:3"], "point for decimals"),
        (["payload.mass_g=0:1:0.25"], "COUNT is the number of values"),
        (["payload.mass_g=0:nan:3"], "finite"),
        (["payload.mass_g=0:1:1e12"], "from 2 to 10,000"),
        (["payload.mass_g=1,,2"], "expected finite numbers"),
        (["payload.mass_g=1,1"], "given twice"),
        (["payload.mas_g=0:1:3"], "did you mean 'mass_g'"),
        (["payload.mass_g=0:1e9:3"], "outside 0 to"),
        (["payload.release_s=1:9:3"], "never reached"),
        (["episodes=8,32"], "at least 32"),
        (["controllers.betaflight.set.p_roll=40,999"], "p_roll"),
        (["controllers.a.train.seed=0,1"], "train each first"),
        (["controllers.betaflihgt.betaflight=defaults,nf1_tuned"], "did you mean 'betaflight'"),
        (["gates.0.metric=mae_dps,rms_dps"], "only `max` or `min`"),
        (["noise.gyro_dps=1,2", "noise.gyro_dps.0=1,2"], "the same thing"),
        (["payload.mass_g=0:1:200", "latency_ms=1:9:200"], "40,000 cells are over the limit"),
        (["episodes=1000000", "payload.mass_g=0:1:21"], "limit of 20,000,000 episodes"),
    ],
)
def test_bad_axes_are_refused_before_anything_is_written(cli, tmp_path, axes, message):
    done = cli("sweep", "robustness", *(f"--over={axis}" for axis in axes))
    assert done.returncode == 2
    assert message in done.stderr
    assert not (tmp_path / "results").exists()


def test_ctrl_c_saves_what_finished_and_resume_flies_the_rest(scenario, tmp_path, monkeypatch):
    def interrupt(done, total):
        raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    over = {"seed": [0, 1, 2]}
    with pytest.raises(InputError, match="no start of this job"):
        sweep(scenario, over, resume=True)
    with pytest.raises(KeyboardInterrupt):
        sweep(scenario, over, workers=1, progress=interrupt)
    (folder,) = (tmp_path / "results").iterdir()
    assert json.loads((folder / "result.json").read_text())["verdict"] == "error"
    with pytest.raises(InputError, match="go on with --resume"):
        sweep(scenario, over, out=folder)
    with pytest.raises(InputError, match="changed since it began"):
        sweep(changed(scenario, {"latency_ms": 2}), over, out=folder, resume=True)

    seeds, draw = [], journal.draw
    monkeypatch.setattr(
        journal, "draw", lambda s, *a, **k: seeds.append(s.seed) or draw(s, *a, **k)
    )
    record, resumed = sweep(scenario, over, workers=1, resume=True)
    assert (resumed.resolve(), seeds) == (folder, [1, 2])
    assert_cells_equal_runs(scenario, record)
    assert sweep(scenario, over, workers=1, resume=True)[0].to_data() == record.to_data()
    assert seeds == [1, 2]


def test_an_axis_that_changes_nothing_does_not_pass(tmp_path):
    loose = [{"controller": "raearl", "metric": "mae_dps", "max": 100}]
    scenario = changed(load_scenario("nominal", SHORT), {"gates": loose})

    def swept(name, over):
        return sweep(scenario, over, out=tmp_path / name, workers=1)[0]

    record = swept("idle", {"faults.motor.index": [0, 1, 2]})
    assert (record.verdict, record.headline.split(": ")[-1]) == ("fail", "faults.motor.index.")
    assert "changes nothing" in record.details["boundaries"][0]["summary"]
    assert swept("second", {"latency_ms": [1, 2], "faults.motor.index": [0, 1]}).verdict == "fail"
    record = swept("both", {"faults.motor.index": [0, 1], "faults.motor.thrust_loss_pct": [0, 9]})
    summaries = [each["summary"] for each in record.details["boundaries"]]
    assert (record.verdict, summaries[1]) == ("pass", "passes at every value")
    assert "changes nothing" in summaries[0]
    assert swept("limit", {"gates.0.max": [50, 100]}).verdict == "pass"


@pytest.mark.parametrize("over", [{"latency_ms": 3}, {"latency_ms": "1:3:2"}, ["latency_ms=1,2"]])
def test_axes_from_python_must_be_lists_by_path(scenario, over):
    with pytest.raises(InputError, match=r"as in \{'latency_ms': \[1, 2, 5\]\}"):
        sweep(scenario, over)


def test_a_sweep_without_gates_says_who_was_lost(tmp_path):
    only = ["gates=[]", "controllers={bf: {betaflight: defaults}}"]
    scenario = load_scenario("nominal", [*SHORT, *only])
    record, _ = sweep(scenario, {"latency_ms": [1, 60]}, out=tmp_path / "out", workers=1)
    assert record.verdict == "fail"
    assert (
        record.headline
        == "2 cells were flown. bf lost the aircraft in 1 of 2 cells, which fails them."
    )
