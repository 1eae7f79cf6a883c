"""The commands that docs/gymfc.md and docs/airsim.md show, run against the test servers.

Only the link and the size are changed. A command must exit 0, or as its comment says.
"""

import json
import shlex
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.docs.pages import console_lines, stated_status
from tests.firmware_bridge.sockets import free_port
from tests.rigs import gymfc_double
from tests.rigs.airsim_double import AirsimDouble


def smaller(words):
    if words[0] == "train":
        words[words.index("--steps") + 1] = "100"
    return words if words[0] == "compare" else [*words, "--set", "episodes=1"]


@pytest.mark.parametrize("page", ["gymfc.md", "airsim.md"])
def test_the_commands_run(page, cli, tmp_path, monkeypatch):
    lines = console_lines(page)
    assert any(f"--rig {page.removesuffix('.md')}" in line for line in lines)
    with ExitStack() as simulators:
        link = f"tcp:127.0.0.1:{free_port()}"
        for line in lines:
            program, *words = shlex.split(line.replace("$PWD", "."), comments=True)
            if program == "export":
                assert words[0].startswith("GYMFC_HOME=")
                gymfc_double.install(tmp_path / "gymfc", monkeypatch)
            elif program == "./Blocks.sh":
                settings = json.loads(Path(words[0].removeprefix("-settings=")).read_text())
                link = simulators.enter_context(AirsimDouble(settings)).link
            else:
                assert program == "harness"
                done = cli(*smaller(words), *["--link", link] * ("--rig airsim" in line))
                assert done.returncode == stated_status(line), (line, done)
