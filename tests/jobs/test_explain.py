"""A failing run names its cause, and every command that it prints flies the episode in question."""

import html
import json
import re
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml

import harness
from benchmarks.causes import MILD, PLANTED, named
from harness.core.shipped import locate
from harness.report.units import in_words
from harness.scenario.load import load_scenario
from tests.report.browser import plots_of
from tests.scenarios import constant_policy, small

TUNE = "# Betaflight / STM32F405 4.5.0\nset d_pitch = %d"
NUDGE = {"kind": "moves", "duration_s": 2, "moves": [{"at_s": 0.2, "roll": 0.3}]}


def write_scenario(ranges, metric, limit, **keys):
    scenario = {
        "airframe": "nf1_550g",
        "maneuver": NUDGE,
        "settle_s": 0.1,
        "payload": {"mass_g": 150},
        "episodes": 64,
        "controllers": {"pid": {"betaflight": "defaults"}},
        "gates": [{"controller": "pid", "metric": metric, "max": limit, "stat": "worst"}],
    }
    Path("s.yaml").write_text(yaml.safe_dump(scenario | keys))
    return [f"{path}={{uniform: {list(ends)}}}" for path, ends in ranges.items()]


def outputs(terminal, folder):
    """Each report as plain text."""
    page = (folder / "report.html").read_text("utf-8")
    return [
        terminal,
        (folder / "summary.md").read_text("utf-8").replace("\\", ""),
        "\n".join(f.text for f in ElementTree.parse(folder / "junit.xml").iter("failure")),
        html.unescape(
            re.sub("<[^>]*>", "\n", page[page.index("</small>") : page.index("</main>")])
        ),
    ]


def commands(texts):
    found = [re.findall(r"(?m)^harness .*", text) for text in texts]
    assert all(found)
    return {command for each in found for command in each}


@pytest.mark.parametrize("path", PLANTED)
def test_a_planted_cause_is_named(cli, path):
    (ends, metric), values = PLANTED[path], "extreme" if "offset" in path else "high"
    sets = write_scenario(MILD | {path: ends}, metric, 1e9)
    usual = np.median(harness.run(load_scenario("s.yaml", sets)).flights["pid"].metrics[metric])
    sets = [f"--set={each}" for each in (*sets, f"gates.0.max={usual}")]
    done = cli("run", "s.yaml", *sets, "--out", "my run's")
    assert done.returncode == 1, done.stdout
    texts = outputs(done.stdout, Path("my run's"))
    for text, shown in zip(texts, [path, path, path, in_words(path)], strict=True):
        assert f"What goes with failing: {values} {shown} (" in text
        assert "32 of 64 episodes are over the limit" in text
    run = harness.read_record("my run's")
    assert [suspect.path for suspect in run.failures[0].suspects] == [path]

    command, sweep, tune = sorted(commands(texts))
    assert shlex.split(tune)[1:] == ["tune", "my run's/result.json", "--controller", "pid"]
    assert shlex.split(sweep)[1:4] == ["sweep", "my run's/result.json", "--over"]
    again = cli(*shlex.split(command)[1:], "--json")
    assert again.returncode == 0
    details, measured = json.loads(again.stdout)["details"], run.flights["pid"].metrics[metric]
    assert (details["episode"], details["changed"]) == (measured.argmax(), [])
    assert details["gates"][0]["again"] == pytest.approx(measured.max())
    assert measured.argmax() in [trace.episode for trace in run.flights["pid"].traces]


@pytest.mark.parametrize("cause", ["faults.motor.thrust_loss_pct", None])
def test_a_cause_that_the_pilots_sticks_hide_is_named_and_a_harmless_range_is_not(cause):
    assert named(cause, seed=0) == [cause] * bool(cause)


def test_lost_episodes_and_several_scenarios_print_commands_that_run(cli):
    constant_policy("nan.onnx", float("nan"))
    write_scenario({}, "mae_dps", 0.001, episodes=32)
    Path("lost.yaml").write_text("extends: s.yaml\ncontrollers: {broken: {policy: nan.onnx}}")
    done = cli("run", "s.yaml", "lost.yaml", "--out", "both")
    texts = outputs(done.stdout, Path("both/lost"))
    assert all("broken: 32 of 32 episodes were lost" in text for text in texts)
    (tune,) = (command for command in commands(texts) if "tune" in command)
    assert tune.endswith("--controller pid")  # and not the policy; a whole search is too slow here
    for command in commands(texts) - {tune}:
        assert cli(*shlex.split(command)[1:]).returncode == ("both/lost" in command)
    assert "name one, such as both/lost" in cli("explain", "both").stderr
    assert "episodes 0 to 31" in cli("explain", "both/s", "--episode", "32").stderr


def test_each_failed_gates_worst_episode_is_traced():
    gates = [
        {"controller": "betaflight", "metric": "mae_dps", "max": 0},
        {"controller": "betaflight", "metric": "power_pct", "min": 100},
        {"controller": "betaflight", "metric": "delay_ms", "max": 0},
    ]
    flights = harness.run(small(gates=gates, first_episode=5)).flights["betaflight"]
    worst = {
        np.argmax(flights.metrics["mae_dps"]),
        np.argmin(flights.metrics["power_pct"]),
        np.nanargmax(flights.metrics["delay_ms"]),
    }
    assert len(worst) == 3 and {5 + at for at in worst} <= {t.episode for t in flights.traces}


def test_a_moved_folder_is_explained_with_events_and_every_controller(
    cli, tmp_path, monkeypatch, browser
):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir("project")
    shutil.copytree(locate("policy", "raearl_nf1"), "mine")
    Path("tune.txt").write_text(TUNE % 36)
    controllers = {"net": {"policy": "./mine"}, "pid": {"betaflight": "./tune.txt"}}
    release = {"mass_g": 150, "release_s": {"uniform": [0.5, 1]}}
    write_scenario({}, "mae_dps", 0.001, episodes=32, controllers=controllers, payload=release)
    done = cli("run", "s.yaml", "--out", "results/a")
    assert done.returncode == 1, done.stderr
    for file in Path("results/a").iterdir():
        assert str(tmp_path).encode() not in file.read_bytes(), file

    monkeypatch.chdir(tmp_path)
    Path("project").rename("checkout")
    assert cli("explain", "checkout/results/a", "--out", "e").returncode == 0
    overlay = plots_of(harness.read_record("e"))[0].panels[0]
    assert {"net", "pid", "setpoint"} <= {series.name for series in overlay.series}
    (marker,) = (shape for shape in overlay.shapes if hasattr(shape, "label"))
    run = harness.read_record("checkout/results/a")
    ((path, at_s),) = run.failures[0].drawn.items()
    assert (marker.label, marker.value) == (in_words(path), at_s)
    browser.check("e")
