"""Past each stated limit, the refusal is clear and needs little memory."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap is set from /proc")

# The cap is on top of what the imports take, which differs between machines.
CAPPED = """
import contextlib, io, json, os, resource, sys
import harness.jobs.api, harness.rigs.builtin, harness.report.terminal
from harness.cli.main import run_command
with open("/proc/self/statm") as status:
    cap = int(status.read().split()[0]) * os.sysconf("SC_PAGE_SIZE") + (200 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
answers = {}
for name, arguments in json.load(sys.stdin).items():
    with contextlib.redirect_stderr(io.StringIO()) as said:
        with contextlib.redirect_stdout(io.StringIO()):
            answers[name] = run_command(arguments), said.getvalue()
print(json.dumps(answers))
"""


def chain(count, value):
    """Anchors of which each uses the one before, where `value` has a star."""
    lines = (f"a{n}: &a{n} {value.replace('*', f'*a{n - 1}')}\n" for n in range(1, count))
    return "a0: &a0 1\n" + "".join(lines)


def controllers(count):
    names = ", ".join(f"c{n}: {{betaflight: defaults}}" for n in range(count))
    return f"airframe: nf1\ngates: []\ncontrollers: {{{names}}}\n"


FILES = {
    "deep.yaml": "a: " + "[" * 100_000,
    "wide.yaml": "a: [" + "1," * 500_000,
    "wide_aliases.yaml": chain(60, "[*, *]"),
    "deep_aliases.yaml": chain(45, "[" * 18 + "*" + "]" * 18),
    "long_aliases.yaml": f"name: &a {'x' * 100_000}\ngates: [{'{stat: *a}, ' * 5000}]",
    "a.yaml": "extends: b.yaml",
    "b.yaml": "extends: ./a.yaml",
    **{f"level{n}.yaml": f"extends: level{n + 1}.yaml" for n in range(30)},
    "32.yaml": controllers(32),
    "33.yaml": controllers(33),
    "days.csv": "t_s,roll,pitch,yaw,throttle\n0,0,0,0,0\n1e9,0,0,0,0\n",
}
HUGE = ("huge.yaml", "huge.csv", "huge.onnx", "huge.txt", "huge.json")  # 8 GB of nothing each
STICKS = "--set maneuver.kind=sticks --set maneuver.duration_s=null --set maneuver.path="
REFUSED = {
    "run huge.yaml": "limit of 1 MB",
    "run /dev/zero": "limit of 1 MB",
    "run nominal --set airframe=huge.yaml": "limit of 1 MB",
    "run nominal --rig huge.yaml": "limit of 1 MB",
    f"run nominal {STICKS}huge.csv": "larger than the limit",
    f"run nominal {STICKS}days.csv": "limit of 3600 s",
    "run nominal --set controllers.raearl.policy=huge.onnx": "limit of 256 MB",
    "run nominal --set controllers.betaflight.betaflight=huge.txt": "larger than the limit",
    "log score huge.csv": "larger than the limit",
    "compare huge.json huge.json": "limit of 256 MB",
    "run deep.yaml": "nested deeper than the limit of 20",
    "run wide.yaml": "limit of 20,000 values",
    "run wide_aliases.yaml": "limit of 20,000 values",
    "run deep_aliases.yaml": "nested deeper than the limit of 20",
    "run long_aliases.yaml": "limit of 1 MB, counting what aliases stand for",
    "run a.yaml": "b.yaml:1: extends: these scenarios extend each other in a circle",
    "run level0.yaml": "limit of 20 levels",
    "run 33.yaml": "at most 32",
    "run nominal --set episodes=1000001": "1,000,001 is outside 1 to 1,000,000",
    "run nominal --set maneuver.duration_s=1e9": "to 3,600",
    "run nominal --set episodes=1e6 --set maneuver.duration_s=3600": "5,000 flight hours",
    "run 32.yaml --set episodes=1e6": "5,000,000 episodes for all controllers",
    "sweep nominal --over seed=0:1e12:1e12": "from 2 to 10,000",
    "sweep nominal --over seed=0:9999:1e4 latency_ms=0:9:1e4 link_hz=50:99:1e4": "limit of 10,000",
    "sweep nominal --set episodes=1e6 --over seed=0:9999:1e4": "limit of 20,000,000 episodes",
    "sweep 32.yaml --over seed=0:9999:1e4": "limit of 50,000 rows",
    "fuzz nominal --budget 10000001": "to 10,000,000 flights",
}


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, text in FILES.items():
        (folder / name).write_text(text)
    for name in HUGE:
        with (folder / name).open("wb") as file:
            file.truncate(8 << 30)
    commands = json.dumps({command: command.split() for command in REFUSED})
    done = subprocess.run(
        [sys.executable, "-c", CAPPED], input=commands, cwd=folder, capture_output=True, text=True
    )
    for name in HUGE:
        (folder / name).unlink()
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("command", REFUSED)
def test_past_a_limit_the_command_refuses(answers, command):
    status, said = answers[command]
    assert (status, REFUSED[command] in said) == (2, True), said
    assert len(said) < 1000
