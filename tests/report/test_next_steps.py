"""Every format says what to do next, with commands that run as they are printed."""

import html
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import harness
from harness.report.charts import Guide, HeatMap, Scatter
from harness.report.sections import answer
from harness.scenario.load import to_data, to_yaml
from tests.report.browser import plots_of
from tests.scenarios import small

QUICK = {"maneuver__duration_s": 1.5, "episodes": 32}
GATES = [{"controller": "betaflight", "metric": "mae_dps", "max": 50}]


def steps(cli, *arguments, out):
    """The commands that end a job's output, which its Markdown and its page must have too."""
    said = cli(*arguments, "--out", out).stdout
    commands = re.findall(r"(?m)^harness .*", said.partition("What next")[2])
    page = html.unescape(Path(out, "report.html").read_text("utf-8")).partition("</header>")[0]
    summary = Path(out, "summary.md").read_text("utf-8").partition("### What next")[2]
    assert commands and all(each in page and each in summary for each in commands)
    assert answer(harness.read_record(out))[0] in said
    return [shlex.split(each)[1:] for each in commands]


def test_the_steps_lead_from_a_pass_through_a_sweep_to_one_episode(cli):
    Path("s.yaml").write_text(to_yaml(small(gates=GATES, **QUICK)))
    assert steps(cli, "run", "s.yaml", out="a")[-1] == ["fuzz", "a/result.json"]
    sweep = ["sweep", "a/result.json", "--over", "latency_ms=1,40", "--workers", "1"]
    (run,) = steps(cli, *sweep, out="edge")
    explain = steps(cli, *run, out="b")[0]
    assert harness.read_record("b").scenario["latency_ms"] == 40
    assert steps(cli, "compare", "a", "b", "--unlike", out="change") == [["explain", "b"]]
    assert "| Mean, before | Mean, after |" in Path("change/summary.md").read_text("utf-8")
    alone = steps(cli, *explain, out="why")[-1]
    assert cli(*alone).returncode == 1


def test_a_record_gives_back_the_scenario_that_it_flew(cli):
    Path("mine.txt").write_text("# Betaflight / STM32F405 (S405) 4.5.1\nset p_roll = 40\n")
    scenario = small(controllers={"pid": {"betaflight": "./mine.txt"}}, **QUICK)
    harness.run(scenario, out="a")
    assert to_data(harness.load("a/result.json")) == to_data(scenario)
    Path("a/result.json").write_text('{"format": 1, "scenario": {}}')
    with pytest.raises(harness.InputError, match="holds no scenario"):
        harness.load("a/result.json")


def test_a_sweep_draws_no_value_for_a_cell_that_lost_an_episode(tmp_path):
    over = {"latency_ms": [1, 40], "payload.mass_g": [0, 50]}
    scenario = small(gates=GATES, episodes=1, maneuver__duration_s=4)
    record, _ = harness.sweep(scenario, over, out=tmp_path, workers=1)
    heat, _, curve = (plot.panels[0] for plot in plots_of(record)[:3])
    (cells,) = heat.series
    assert isinstance(cells, HeatMap) and cells.lost == [[1, 0], [1, 1]]
    assert cells.bad == GATES[0]["max"]  # so no cell that is far inside the limit is red
    assert np.isnan(cells.values).tolist() == [[False, False], [True, True]]
    marks = [each for each in curve.series if isinstance(each, Scatter)]
    assert [x for each in marks for x in each.x[np.isfinite(each.y)]] == [1]
    assert Guide("x", 40, "blue", "betaflight: lost") in curve.shapes
