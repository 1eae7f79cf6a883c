import subprocess
import sys

import yaml

from harness.jobs.init.job import FILES


def test_a_new_project_passes_the_command_of_its_own_workflow(cli, tmp_path):
    assert cli("init").returncode == 0
    workflow = yaml.safe_load((tmp_path / ".github/workflows/flight-gates.yml").read_text())
    commands = [step.get("run", "") for step in workflow["jobs"]["gates"]["steps"]]
    command = next(each for each in commands if each.startswith("pytest"))
    done = subprocess.run([sys.executable, "-m", *command.split()], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "4 passed" in done.stdout
    assert list(tmp_path.glob("reports/*/summary.md"))


def test_nothing_is_written_if_a_file_would_be_overwritten(cli, tmp_path):
    (tmp_path / "controller.py").write_text("mine")
    done = cli("init")
    assert done.returncode == 2
    assert "controller.py would be overwritten" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["controller.py"]
    assert "controller.py: File exists" in cli("init", "controller.py").stderr
    assert cli("init", "new one").returncode == 0
    assert all((tmp_path / "new one" / name).is_file() for name in FILES)
