"""Free flight beside crazyflow: python -m benchmarks.position_speed PYTHON_WITH_CRAZYFLOW"""

import re
import sys

import numpy as np

import harness
from benchmarks.peers import per_cpu_second
from benchmarks.timing import cost
from harness.controllers.base import load_controller
from harness.core.arrays import Array
from harness.core.compiled import kernel, put
from harness.scenario.draw import draw
from harness.sim.clock import next_tick
from harness.sim.free_model import move_free
from harness.tasks.position.loop.world import PositionWorld

# Its physics at 1 kHz, alone and under its own controller; the best batch size counts.
_CRAZYFLOW = """
import time, jax, numpy as np
from crazyflow.control import Control
from crazyflow.sim import Sim
for control in (Control.rotor_vel, Control.state):
    best = 0
    for worlds in (256, 1024):
        sim = Sim(n_worlds=worlds, control=control, integrator="euler", freq=1000)
        if control == Control.rotor_vel:
            sim.rotor_vel_control(np.full((worlds, 1, 4), 18000.0))
        else:
            target = np.zeros(sim.data.controls.state.cmd.shape)
            target[..., 2] = 1
            if target.shape[-1] > 13:
                target[..., 12] = 1  # the scalar part of the heading's quaternion
            sim.state_control(target)
        steps = 2_000_000 // worlds
        for repeat in range(4):
            start = time.process_time()
            sim.step(steps)
            jax.block_until_ready(sim.data)
            best = max(best, worlds * steps / (time.process_time() - start))
    print(f"million steps: {best / 1e6}")
"""


@kernel
def _open_loop(blocks: Array, ticks: int) -> None:
    for number in range(len(blocks)):
        for _ in range(ticks):
            next_tick(blocks[number])
            move_free(blocks[number])


def main(crazyflow_python: str) -> None:
    said = cost([crazyflow_python, "-c", _CRAZYFLOW], cores=1).output
    peers = re.findall(r"million steps: (\S+)", said)
    # crazyflow's attitude loop runs at 500 Hz too.
    scenario = harness.load("position_figure_eight", {"episodes": 512, "loop_hz": 500})
    episodes, geometric = draw(scenario), load_controller(scenario, "geometric")
    blocks = PositionWorld(episodes, 1000).blocks
    put(blocks, "applied", np.random.default_rng(0).uniform(0.6, 0.61, (512, 4)))
    blocks["position"][:, 2] = 1e6
    ours = {
        "Free-flight physics": per_cpu_second(512 * 20_000, lambda: _open_loop(blocks, 20_000)),
        "Under a position loop": per_cpu_second(512 * 16_000, lambda: geometric.fly(episodes)),
    }
    print("| Million steps a CPU-second | Here | crazyflow | Ratio |\n|---|---|---|---|")
    for (name, rate), peer in zip(ours.items(), map(float, peers), strict=True):
        print(f"| {name} | {rate:.1f} | {peer:.1f} | {rate / peer:.1f} |")


if __name__ == "__main__":
    main(sys.argv[1])
