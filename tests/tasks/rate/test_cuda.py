"""The GPU build of the simulator: on a GPU if there is one, and else in Numba's CUDA simulator.

The simulator is chosen when Numba is imported, so the comparison runs in a process of its own.
"""

import os
import subprocess
import sys

import numpy as np


def compare(episodes, ticks):
    import harness
    from harness.scenario.draw import draw
    from harness.tasks.rate.loop.cuda import CudaWorld
    from harness.tasks.rate.loop.world import RateWorld

    world = RateWorld(draw(harness.load("train_nf1"), range(episodes)), 500, adversary=True)
    on_gpu = CudaWorld(world)
    for _ in range(ticks):
        motors = 0.3 + np.clip(
            world.error_dps @ [[-1, -1, 1, 1], [1, -1, 1, -1], [1, -1, -1, 1]] / 1e3, -0.2, 0.2
        )
        world.step(motors)
        on_gpu.motors.copy_to_device(motors.astype(np.float32))
        on_gpu.step()
    assert np.abs(world.rate_dps).max() > 1
    # All that a controller or trainer sees. Rounding may move a stick by a microsecond.
    close = np.isclose(on_gpu.shared.copy_to_host(), world.shared, rtol=1e-3, atol=0.05)
    print(f"{close.mean():.5f} of the values agree")
    assert close.mean() > 0.999


def in_a_process(code):
    """Run `code` where `numba.cuda` works; `gpu` tells it whether that is the real thing."""
    probe = [sys.executable, "-c", "from numba import cuda; assert cuda.is_available()"]
    gpu = subprocess.run(probe, capture_output=True).returncode == 0
    environment = {
        **os.environ,
        "NUMBA_ENABLE_CUDASIM": str(int(not gpu)),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    done = subprocess.run(
        [sys.executable, "-c", f"gpu = {gpu}\n{code}"],
        env=environment,
        capture_output=True,
        text=True,
    )
    print(done.stdout)
    assert done.returncode == 0, done.stderr[-3000:]


def test_the_gpu_build_flies_like_the_cpu_build():
    in_a_process(
        "from tests.tasks.rate.test_cuda import compare; "
        "compare(*((1000, 250) if gpu else (3, 40)))"
    )


def test_a_block_that_comes_back_waits_for_its_soonest_lanes_event():
    from harness.core.cuda import from_one_lane_each, one_lane_each
    from harness.scenario.draw import draw
    from harness.tasks.rate.loop.world import RateWorld
    from tests.scenarios import small

    blocks = RateWorld(draw(small(episodes=70)), 1000).blocks
    before = blocks.copy()
    single = one_lane_each(blocks, 70)
    single["next_event_ms"] = range(170, 100, -1)
    from_one_lane_each(single, blocks)
    assert blocks["next_event_ms"].tolist() == [107, 101]
    assert (blocks["rate_curve"] == before["rate_curve"]).all()
