"""The commands of the pages that need an autopilot, with the tests' doubles as their links."""

import json
import subprocess
import sys
from contextlib import ExitStack

import pytest

from harness.rigs.autopilot import motors as rate
from harness.rigs.autopilot import session, simulator
from tests.docs.pages import console_commands
from tests.firmware_bridge.autopilot_double import Autopilot
from tests.firmware_bridge.benching import SEEN, Watcher
from tests.firmware_bridge.wires import Pty, Udp
from tests.rigs.flying_autopilot import FlyingAutopilot

WITHOUT_PAUSES = "from harness.cli import bench, main; bench.UNATTENDED_PAUSE_S = 0; main.main()"
SHORT_SPINS = "listen_s: 1\nmotor_test: {seconds: 0.5}\ngates: []\n"


def link_of(words):
    return words[words.index("--link") + 1] if "--link" in words else ""


def linked(words, link):
    if not link_of(words):
        return [*words, "--link", link]
    return [link if word == link_of(words) else word for word in words]


def test_the_bench_page(tmp_path):
    """All at once, since they mostly wait. A busy computer may fail a gate on timing."""
    (tmp_path / "good.params").write_text("MAV_SYS_ID 1\n")
    (tmp_path / "typed").write_text("\n".join(Watcher(SEEN["px4"]).answers) + "\n")
    (tmp_path / "short.yaml").write_text(SHORT_SPINS)
    with ExitStack() as stack:
        running = []
        for words in console_commands("bench.md"):
            wire = Udp() if link_of(words).startswith("udp") else Pty()
            board = stack.enter_context(Autopilot("px4", wire, rpm_per_us=40))
            process = subprocess.Popen(
                [sys.executable, "-c", WITHOUT_PAUSES, *linked(words, board.url)]
                + ["short.yaml"] * ("--motor-test" in words),
                cwd=tmp_path,
                stdin=stack.enter_context((tmp_path / "typed").open()),
                stdout=subprocess.DEVNULL,
            )
            running.append((words, board, stack.enter_context(process)))
        for words, board, process in running:
            assert process.wait() in (0, 1), words
            assert bool(board.commands(310)) == ("--motor-test" in words)
    records = [json.loads(path.read_text()) for path in tmp_path.glob("results/*/result.json")]
    assert len(records) == len(running) > 0
    passed = {g["metric"] for each in records for g in each["gates"] if g["verdict"] == "pass"}
    assert passed >= {"battery_v", "parameters_different", "shadow_invalid_pct", "motors_in_order"}


@pytest.mark.parametrize("words", console_commands("autopilot.md"), ids=" ".join)
def test_the_autopilot_page(words, cli, tmp_path, monkeypatch):
    # HITL runs by a wall clock that CI cannot keep.
    monkeypatch.setattr("harness.rigs.autopilot.firmware.MAX_UNANSWERED", 1)
    monkeypatch.setattr(session, "_BOOT_S", 0.3)
    monkeypatch.setattr(simulator.ArduPilotJson, "hz", 250.0)
    mode = "hitl" if link_of(words).startswith("/dev") else "px4"
    if link_of(words).startswith("tcp") or "ardupilot" in " ".join(words):
        mode = "ardupilot"
    else:  # ArduCopter's double sinks, and needs the height
        monkeypatch.setattr(rate, "HEIGHT_M", 4.0)
    with ExitStack() as stack:
        autopilots = [
            stack.enter_context(FlyingAutopilot(mode, hil=mode == "hitl"))
            for _ in range(2 if "delivery" in words else 1)
        ]
        link = ",".join(each.link for each in autopilots)
        done = cli(*linked(words, link), "--set", "episodes=1")
    assert done.returncode in (0, 1), done.stderr  # the doubles' gains are not the firmware's
    assert all(each.commands(400) and not each.firmware.armed for each in autopilots)
    (record,) = tmp_path.glob("results/*/result.json")
    controllers = json.loads(record.read_text())["controllers"].values()
    by_firmware = [each for each in controllers if "flown" not in each["facts"]]
    assert by_firmware
    for flown in by_firmware:
        assert flown["facts"]["firmware"] == mode.replace("hitl", "px4") and not flown["diverged"]
