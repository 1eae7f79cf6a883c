"""Killed, interrupted, out of disk, run twice at once, and given awkward names."""

import csv
import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from markdown_it import MarkdownIt

import harness
from firmware_bridge.policy.file import open_policy
from harness.core.files import file_name, new_output_folder
from harness.core.shipped import locate
from harness.jobs.train import job as train
from harness.scenario.load import to_yaml
from harness.scenario.training import RecipeOverrides
from tests.scenarios import small

GATE = {"controller": "betaflight", "metric": "mae_dps", "stat": "worst", "max": 0.5}
JOBS = {
    "run": [],
    "sweep": ["--over=seed=1,2", "--over=latency_ms=1,2", "--workers=1"],
    "fuzz": ["--budget=100", "--no-sticks", "--workers=1"],
}


@pytest.fixture
def scenario(tmp_path):
    path = tmp_path / "short.yaml"
    path.write_text(to_yaml(small(maneuver__duration_s=1.2, settle_s=0, gates=[GATE])))
    return path


@contextmanager
def no_file_over(size):
    resource = pytest.importorskip("resource")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def visible(folder):
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.mark.parametrize("job", JOBS)
def test_a_kill_between_any_two_writes_leaves_only_whole_files(cli, scenario, monkeypatch, job):
    out, left, replace = Path("out"), [], Path.replace

    def note_what_a_kill_would_leave(temporary, path):
        left.append(visible(out))
        return replace(temporary, path)

    monkeypatch.setattr(Path, "replace", note_what_a_kill_would_leave)
    assert cli(job, scenario, *JOBS[job], "--out", out).returncode == 1
    finished = visible(out)
    assert len(left) == len(finished)  # so none was written in place
    assert all(moment.items() <= finished.items() for moment in left)
    assert finished.keys() - left[-1].keys() == {Path("result.json")}


@pytest.mark.parametrize("job", ["sweep", "fuzz"])
def test_after_a_full_disk_resuming_finishes_the_job(cli, scenario, job):
    whole = cli(job, scenario, *JOBS[job], "--json")
    with no_file_over(35_000):
        full = cli(job, scenario, *JOBS[job], "--out=out")
    large = {"sweep": "out/report.html", "fuzz": "out/traces.npz"}[job]
    assert (full.returncode, large in full.stderr) == (3, True)
    assert not list(Path("out").glob("*report.html")) + list(Path("out").glob("*result.json"))
    resumed = cli(job, scenario, *JOBS[job], "--out=out", "--resume", "--json")
    assert json.loads(resumed.stdout)["details"] == json.loads(whole.stdout)["details"]


def test_of_two_runs_at_once_into_one_folder_one_is_refused(scenario, harness_command, tmp_path):
    harness.run(scenario)  # so that neither has to compile
    command = [*harness_command, "run", scenario, "--json", "--out", tmp_path / "out"]
    runs = [
        subprocess.Popen([*command, f"--set=seed={seed}"], stdout=subprocess.PIPE, text=True)
        for seed in (1, 2)
    ]
    printed = "".join(run.communicate()[0] for run in runs)
    assert sorted(run.returncode for run in runs) == [1, 2]
    assert printed == (tmp_path / "out" / "result.json").read_text()


def test_two_processes_can_fill_a_cold_kernel_cache_at_once(tmp_path, monkeypatch):
    script = "from harness.core.compiled import kernel\n@kernel\ndef twice(x): return 2 * x\n"
    (tmp_path / "fly.py").write_text(script + "print(twice(21), len(twice.stats.cache_hits))")
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))

    def fly(_):
        return subprocess.check_output([sys.executable, tmp_path / "fly.py"], text=True).split()

    with ThreadPoolExecutor(2) as threads:
        assert [answer for answer, _ in threads.map(fly, range(2))] == ["42", "42"]
    assert fly(2) == ["42", "1"]


def test_runs_of_one_name_in_one_second_get_a_folder_each(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ThreadPoolExecutor(8) as threads:
        assert len(set(threads.map(new_output_folder, [None] * 40, ["same"] * 40))) == 40


def test_a_resumed_sweep_that_stops_leaves_the_record_that_another_finished(scenario, tmp_path):
    options = {"over": {"seed": [1, 2]}, "out": tmp_path / "out", "workers": 1, "resume": True}

    def be_overtaken(done, total):
        harness.sweep(scenario, **options)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        harness.sweep(scenario, **options, progress=be_overtaken)
    assert json.loads((tmp_path / "out" / "result.json").read_text())["verdict"] == "fail"


def test_a_cached_policy_is_whole_or_absent_and_is_trained_by_one_of_two(tmp_path, monkeypatch):
    folders = pytest.importorskip("harness.learn.policy_folder")
    monkeypatch.setattr(train, "cache_folder", tmp_path.joinpath)
    recipe = RecipeOverrides(algorithm="backprop", envs=8, steps=1)
    scenario, writes, write_policy = small(maneuver__duration_s=1.2), [], folders.write_policy

    def run_out_of_disk_once(*arguments, **description):
        writes.append(None)
        with no_file_over(40_000) if len(writes) == 1 else nullcontext():  # the weights just fit
            write_policy(*arguments, **description)

    monkeypatch.setattr(folders, "write_policy", run_out_of_disk_once)
    with pytest.raises(OSError, match=r"policy\.onnx"):
        train.trained_policy(scenario, recipe)
    assert not list(tmp_path.rglob("*policy.onnx"))
    with ThreadPoolExecutor(2) as threads:
        (folder,) = set(threads.map(train.trained_policy, [scenario] * 2, [recipe] * 2))
    assert (len(writes), open_policy(folder).task) == (2, "rate_tracking")


AWKWARD = "=1+1 <img src=x> ../../é */ [a](b) `c` $(d) \x1b[2J\n# e"


def test_names_stay_text_in_all_that_each_job_writes(cli, scenario, tmp_path):
    home = tmp_path / "vols d'été"
    home.mkdir()
    shutil.copy(locate("tune", "nf1_tuned"), home / "<img src=x>.txt")
    data = {
        "extends": str(scenario),
        "name": AWKWARD,
        "description": AWKWARD,
        "airframe": {"name": AWKWARD},
        "controllers": {AWKWARD: {"betaflight": "<img src=x>.txt"}},
        "gates": [GATE | {"controller": AWKWARD}],
    }
    (home / "s.yaml").write_text(yaml.safe_dump(data))
    done = [cli(job, home / "s.yaml", *options) for job, options in JOBS.items()]
    (run,) = (file.parent for file in Path("results").glob("*/episodes.csv"))
    done += [cli("compare", run, run), cli("check", home / "s.yaml")]
    done += [cli("run", failure) for failure in Path("results").glob("*/failures/*1_1*")]
    assert [each.returncode for each in done] == [1, 1, 1, 0, 0, 1]
    assert not re.findall(".*\x1b.*|^# e.*", "\n".join(each.stdout for each in done), re.MULTILINE)

    assert {path.name for path in tmp_path.iterdir()} == {"results", home.name, scenario.name}
    written = list(Path("results").rglob("*"))
    assert all(re.fullmatch(r"\w[\w.-]*", path.name) for path in written)
    assert sum(path.name == "report.html" for path in written) == 5
    for path in written:
        if path.suffix == ".html":
            assert b"<img src=x" not in path.read_bytes()
        elif path.suffix == ".md":
            page = MarkdownIt("js-default", {"html": True}).render(path.read_text("utf-8"))
            assert not re.search(r"<(img|a|h1|code)\b", page.replace("<pre><code>harness ", ""))
        elif path.suffix == ".xml":
            assert re.search("img.src.x", ElementTree.parse(path).getroot().get("name"))
        elif path.suffix == ".csv":
            with path.open(encoding="utf-8", newline="") as file:
                assert not any(cell.startswith("=") for row in csv.reader(file) for cell in row)


@pytest.mark.parametrize("name", ["..", "/", "-rf", "𠀀" * 200, "a" * 44 + ".b"])
def test_any_name_gives_a_usable_folder_name(tmp_path, name):
    for safe in (file_name(name), file_name(name, 80)):
        (tmp_path / safe).mkdir(exist_ok=True)
        assert re.fullmatch(r"[^\W_]([\w.-]*[^\W_])?", safe)
