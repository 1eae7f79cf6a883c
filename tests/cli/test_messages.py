import json
import logging
import subprocess
import sys

import pytest

from harness.cli.main import COMMANDS

QUICK = "nominal", "--set", "episodes=2", "--set", "gates=[]", "--set", "maneuver.duration_s=2"


@pytest.mark.parametrize("command", [*COMMANDS, "log score", "log fit"])
def test_every_command_takes_verbose(cli, command):
    assert "--verbose" in cli(*command.split(), "--help").stdout


def test_verbose_logs_to_standard_error_and_lasts_one_command(cli):
    done = cli("run", *QUICK, "--json", "--verbose")
    assert json.loads(done.stdout)["name"] == "nominal"
    for words in ("Reading ", "nominal.yaml", "Wrote ", "result.json"):
        assert words in done.stderr
    assert cli("run", *QUICK, "--json").stderr == ""
    assert not logging.getLogger("harness").handlers


def test_verbose_may_come_before_the_command(cli):
    done = cli("-v", "check", "nominal")
    assert (done.stdout, "Reading" in done.stderr) == (cli("check", "nominal").stdout, True)


def test_a_file_name_cannot_start_a_line_of_the_log(cli, tmp_path):
    (tmp_path / "a\n::error::\x1b.yaml").write_text("extends: nominal\nname: a")
    lines = cli("check", "a\n::error::\x1b.yaml", "-v").stderr.splitlines()
    assert lines and all(line.startswith("[") and line.isprintable() for line in lines)


def test_the_library_logs_nothing_unasked():
    code = "import harness; harness.load('nominal')"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert done.stdout + done.stderr == b""
