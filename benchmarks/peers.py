"""The simulator beside crazyflow and bare ONNX Runtime."""

import time
from collections.abc import Callable

import numpy as np

import harness
from benchmarks.timing import HARNESS, Cost, cost
from harness.controllers.betaflight.kind import load_betaflight
from harness.core.arrays import Array
from harness.core.compiled import kernel, put
from harness.scenario.draw import draw
from harness.sim.body import move_body, turn_attitude
from harness.tasks.rate.loop.batch import Batch
from harness.tasks.rate.loop.fused import fly_betaflight

_TURNS, _EPISODES, _PEER = 3, (10_000, 50_000), "crazyflow, open loop"
# Its own physics with no controller, at each batch size; the best one counts.
_CRAZYFLOW = """
import time, jax, numpy as np
from crazyflow.control import Control
from crazyflow.sim import Sim
best = 0
for worlds in (256, 1024, 4096):
    sim = Sim(n_worlds=worlds, control=Control.rotor_vel, integrator="euler", freq=1000)
    sim.rotor_vel_control(np.full((worlds, 1, 4), 18000.0))
    steps = 4_000_000 // worlds
    for repeat in range(4):
        start = time.process_time()
        sim.step(steps)
        jax.block_until_ready(sim.data)
        best = max(best, worlds * steps / (time.process_time() - start))
print(best)
"""


@kernel
def _open_loop(blocks: Array, ticks: int, attitude: bool) -> None:
    for number in range(len(blocks)):
        for _ in range(ticks):
            move_body(blocks[number])
            if attitude:
                turn_attitude(blocks[number])


def per_cpu_second(steps: int, work: Callable[[], object]) -> float:
    """Millions of steps, at the best of three after a first call that may compile."""
    times = []
    for _ in range(4):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return steps / min(times[1:]) / 1e6


def _crazyflow(python: str) -> float:
    try:
        return float(cost([python, "-c", _CRAZYFLOW], cores=1).output.split()[-1]) / 1e6
    except RuntimeError:
        return np.nan


def _in_process() -> dict[str, float]:
    scenario = harness.load("payload_163g", {"episodes": 512})
    episodes = draw(scenario)
    blocks = Batch(episodes, 1000).blocks
    put(blocks, "applied", np.random.default_rng(0).uniform(0.3, 0.31, (512, 4)))
    rates = {
        name: per_cpu_second(512 * 50_000, lambda a=attitude: _open_loop(blocks, 50_000, a))
        for name, attitude in (("Open-loop physics", False), ("The same, with attitude", True))
    }
    tune = load_betaflight(scenario, "betaflight").tune.settings
    fused = per_cpu_second(512 * 14_000, lambda: fly_betaflight(episodes, tune, 1000))
    return rates | {"With Betaflight, pilot, noise and scoring": fused}


def _command_line(episodes: int, cores: int) -> Cost:
    alone = ["--set", "controllers={b: {betaflight: defaults}}", "--set", "gates=[]"]
    command = [*HARNESS, "run", "payload_163g", *alone, "--set", f"episodes={episodes}"]
    return cost(command, cores=cores)


def main(crazyflow_python: str) -> None:
    """All take turns, and each one's best counts, as a shared machine's speed comes and goes."""
    _command_line(32, 1)
    turns: list[dict[str, float]] = []
    runs: dict[tuple[int, int], list[Cost]] = {(n, c): [] for n in _EPISODES for c in (1, 2)}
    for _ in range(_TURNS):
        turns.append({_PEER: _crazyflow(crazyflow_python), **_in_process()})
        for (count, cores), costs in runs.items():
            costs.append(_command_line(count, cores))
            if cores == 1:
                name = f"`harness run`, start to finish, {count:,} episodes"
                turns[-1][name] = count * 0.014 / costs[-1].cpu_s

    best = {name: max(turn[name] for turn in turns) for name in turns[0]}
    if np.isnan(best[_PEER]):
        print("crazyflow is not installed there, so there is nothing to compare with.\n")
    print("| Million steps a CPU-second | | × crazyflow |\n|---|---|---|")
    for name, rate in best.items():
        print(f"| {name} | {rate:.1f} | {rate / best[_PEER]:.1f} |")
    print()
    for count in _EPISODES:
        one, two = (min(runs[count, cores], key=lambda run: run.wall_s) for cores in (1, 2))
        print(
            f"{count:,} episodes of 14 s: {one.wall_s:.2f} s on one core and {two.wall_s:.2f} s on "
            f"two ({one.wall_s / two.wall_s:.2f} times), in {two.peak_mb:.0f} MB"
        )
