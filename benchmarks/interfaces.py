"""Every feature through the interface that users call, on a small input and on a large one.

A large input is about ten times the usual one. Times are of whole processes, with the kernels
already compiled. Outside simulators and autopilots are the tests' doubles, so those rows time our
side.
"""

import json
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.timing import HARNESS, cost
from tests.controllers.own_code import c_pi
from tests.logs import flights
from tests.logs.encoder import write_log

Case = tuple[str, list[tuple[str, list[str]]]]  # a name; then each size, with its command
ROOT = Path(__file__).parents[1]
SEED = "--set seed=987"


def cli(template: str, *sizes: tuple[str, object]) -> list[tuple[str, list[str]]]:
    return [(size, [*HARNESS, *shlex.split(template.replace("{}", str(n)))]) for size, n in sizes]


def python(template: str, *sizes: tuple[str, object]) -> list[tuple[str, list[str]]]:
    return [(size, [sys.executable, "-c", template.replace("{}", str(n))]) for size, n in sizes]


def episodes(*counts: int) -> list[tuple[str, int]]:
    return [(f"{count:,} episodes", count) for count in counts]


def write_sticks(folder: Path, seconds: int) -> Path:
    t_s = np.arange(seconds * 250) / 250
    sticks = 0.3 * np.sin(t_s[:, None] * [1.1, 0.7, 0.4]) * np.sin(t_s[:, None] * 2.3)
    table = np.column_stack([t_s, sticks, 0.3 + 0.1 * np.sin(t_s)])
    path = folder / f"sticks{seconds}.csv"
    np.savetxt(path, table, "%.3f", ",", header="t_s,roll,pitch,yaw,throttle", comments="")
    return path


def write_inputs(folder: Path, log: Path | None) -> None:
    for seconds in (13, 1300):
        write_sticks(folder, seconds)
    for rows in (3000, 300_000):
        tick = np.arange(rows)
        wave = np.sin(tick // 4 / 50)[:, None] * [100, 50, 30]
        table = np.column_stack(
            [tick * 1000, tick % 4 == 0, 1500 + wave, tick * 0 + 1400, wave * 8]
        )
        header = "t_us,rc_frame,rc_roll,rc_pitch,rc_yaw,rc_throttle,"
        header += "gyro_counts_roll,gyro_counts_pitch,gyro_counts_yaw"
        np.savetxt(folder / f"trace{rows}.csv", table, "%d", ",", header=header, comments="")
    in_c = {"maneuver": {"kind": "pilot"}, "controllers": {"c": c_pi(folder, loop_hz=1000)}}
    (folder / "in_c.yaml").write_text(json.dumps({"airframe": "five_inch", "gates": [], **in_c}))
    for count in (1, 10):
        (folder / f"tests{count}" / "scenarios").mkdir(parents=True)
        for seed in range(count):
            scenario = f"extends: payload_99g\nseed: {987 + seed}\n"
            (folder / f"tests{count}" / "scenarios" / f"{seed}.yaml").write_text(scenario)
        if log:
            (folder / f"log{count}.bbl").write_bytes(log.read_bytes() * count)
    for seconds in (30, 300):  # a fit reads at most 300 s
        wobble = flights.wobble(folder / f"wobble{seconds}.csv", seconds)
        flown = flights.simulated_flight(flights.simulated_scenario(wobble))
        (folder / f"flight{seconds}.bbl").write_bytes(write_log(flown, flights.DEFAULT_TUNE))
    for count in (32, 1280):
        for side, gain in (("a", 45), ("b", 40)):
            sets = f"--set episodes={count} --set controllers.betaflight.set.p_roll={gain}"
            sets += f" --out {side}{count}"
            cost([*HARNESS, "run", "steps", *sets.split()], folder)


def cases(has_log: bool) -> Iterator[Case]:
    yield "`--help`", cli("--help", ("", ""))
    yield "`list`", cli("list", ("", ""))
    yield "`schema`", cli("schema", ("", ""))
    yield "`check`", cli("check {}", ("1 scenario", "payload_163g"), ("all that ship", "--all"))
    for name, counts in (
        ("payload_163g", (32, 1280)),
        ("vibration", (32, 1280)),
        ("dual_push", (32, 320)),
        ("like_real_quads", (32, 320)),
        ("five_inch_indi", (32, 1280)),
        ("position_outdoors", (32, 1280)),
        ("position_learned", (32, 1280)),
        ("position_over_betaflight", (32, 320)),
        ("delivery", (100, 10_000)),
        ("delivery_full", (100, 10_000)),
    ):
        yield f"`run {name}`", cli(f"run {name} {SEED} --set episodes={{}}", *episodes(*counts))
    yield "`run`, a controller in C", cli("run in_c.yaml --set episodes={}", *episodes(32, 1280))
    yield "`margins`", cli(f"margins payload_163g {SEED} --set episodes={{}}", *episodes(32, 320))
    yield "`explain`", cli("explain a{} --episode 7", *episodes(32, 1280))
    sticks = "run payload_163g --set episodes=1 --set 'maneuver={kind: sticks, path: sticks{}.csv}'"
    yield "`run`, a stick file", cli(sticks, ("13 s", 13), ("1,300 s", 1300))
    replay = "replay trace{}.csv --csv replayed.csv"
    for controller in ("--betaflight defaults", "--policy raearl_nf1"):
        sizes = ("3,000 rows", 3000), ("300,000 rows", 300_000)
        yield f"`replay {controller.split()[0]}`", cli(f"{replay} {controller}", *sizes)
    grid = "sweep payload_163g --set episodes=32 --set maneuver.duration_s=4"
    grid += " --over payload.mass_g=0:400:{}"
    yield "`sweep`", cli(grid, ("10 cells", 10), ("1,000 cells", "40 --over latency_ms=0:6:25"))
    yield (
        "`fuzz`",
        cli(f"fuzz robustness {SEED} --budget {{}}", ("1,000 flights", 1000), ("100,000", 100_000)),
    )
    yield "`compare`", cli("compare a{} b{}", *episodes(32, 1280))
    yield "`tune`", cli("tune payload_99g --generations {}", ("3 generations", 3), ("30", 30))
    yield (
        "`train`",
        cli(
            "train payload_99g --algorithm backprop --steps {}",
            ("250,000 steps", 250_000),
            ("2,500,000", 2_500_000),
        ),
    )
    for form in ("onnx --precision int8", "c", "c --mcu stm32f405"):
        export = f"export raearl_nf1 --to {form} --scenario payload_99g --set episodes={{}}"
        yield f"`export --to {form}`", cli(export, *episodes(32, 320))
    if has_log:
        yield "`log score`", cli("log score log{}.bbl", ("1 flight", 1), ("10 flights", 10))
        yield "`log fit`, a real flight", cli("log fit log1.bbl", ("1 flight", ""))
    yield "`log fit`, simulated", cli("log fit flight{}.bbl", ("30 s", 30), ("300 s", 300))
    companion = "run payload_163g --rig companion --set episodes=1 --set maneuver.duration_s={}"
    yield "`--rig companion` and `serve`", cli(companion, ("4 s", 4), ("140 s", 140))
    for rig in ("gymfc", "airsim", "autopilot"):
        double = f"from benchmarks.doubles import fly; fly('{rig}', {{}})"
        yield f"`--rig {rig}`", python(double, ("2 s", 2), ("20 s", 20))
    bench = "from benchmarks.doubles import bench; bench({})"
    yield "`bench`", python(bench, ("5 s of listening", 5), ("20 s", 20))
    api = "import harness; harness.run(harness.load('payload_163g', dict(episodes={}, seed=987)))"
    yield "`harness.run`", python(api, *episodes(32, 1280))
    yield (
        "The pytest plugin",
        [
            (f"{n} scenario{'s' * (n > 1)}", [sys.executable, "-m", "pytest", f"tests{n}"])
            for n in (1, 10)
        ],
    )
    yield "Gymnasium, single", python(_SINGLE, ("10,000 steps", 10_000), ("100,000", 100_000))
    yield "Gymnasium, 5,000 vector steps", python(_VECTOR, ("64 environments", 64), ("2,560", 2560))
    yield "PettingZoo", python(_PETTINGZOO, ("1,000 steps", 1000), ("10,000", 10_000))


_SINGLE = """
import gymnasium
env = gymnasium.make("harness.envs:QuadRate-v0")
env.reset(seed=0)
action = env.action_space.sample() * 0
for _ in range({}):
    if any(env.step(action)[2:4]):
        env.reset()
"""
_VECTOR = """
import gymnasium, harness.envs
env = gymnasium.make_vec("QuadRate-v0", num_envs={})
env.reset(seed=0)
action = env.action_space.sample() * 0
for _ in range(5000):
    env.step(action)
"""
_PETTINGZOO = """
from harness.envs.delivery import DeliveryEnv
env = DeliveryEnv()
env.reset(seed=0)
actions = dict((agent, env.action_space(agent).sample()) for agent in env.agents)
for _ in range({}):
    env.step(actions)
    if not env.agents:
        env.reset()
"""


def main(log: Path | None, only: str) -> None:
    print("| Interface | Small | s | MB | Large | s | MB |\n|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder, path = Path(scratch), {"PYTHONPATH": str(ROOT)}
        write_inputs(folder, log)
        for name, sizes in cases(log is not None):
            if not re.search(only, name):
                continue
            cost(sizes[0][1], folder, environment=path)  # compiles what it needs
            cells = []
            for size, command in sizes:
                (folder / "replayed.csv").unlink(missing_ok=True)
                spent = cost(command, folder, environment=path)
                cells += [size, f"{spent.wall_s:.2f}", f"{spent.peak_mb:.0f}"]
            (folder / "replayed.csv").unlink(missing_ok=True)
            print("|", " | ".join([name, *cells, *[""] * (6 - len(cells))]), "|", flush=True)
