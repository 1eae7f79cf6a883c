"""How fast policies run, on one core.

python -m benchmarks.inference             # one step, as `serve` runs it and as exported C
python -m benchmarks.inference --flights   # compiled graphs in flight, beside ONNX Runtime
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import onnx

import harness
from firmware_bridge.runtimes.runtime import load_policy
from firmware_bridge.serve.loops import RateLoop
from harness.controllers.base import load_controller
from harness.core.shipped import locate
from harness.jobs.export.c.host import CompiledC
from harness.jobs.export.c.interface import interface_of
from harness.jobs.export.c.source import write_c
from harness.scenario.draw import draw
from harness.tasks import TASKS

STEPS = 20_000


def serve_step_ms(name: str, clock: Callable[[], float]) -> list[float]:
    """The median and 99th percentile, checks of inputs and outputs included."""
    policy = load_policy(locate("policy", name))
    loop, times = RateLoop(policy), []
    for gyro_dps in np.random.default_rng(0).normal(0, 5, (STEPS, 3)).tolist():
        start = clock()
        loop.aim((3, -2, 1), 0.4, 0)
        loop.step({"gyro_dps": gyro_dps}, 0, len(times) / policy.loop_hz)
        times.append(clock() - start)
        assert not loop.fault
    return list(1000 * np.percentile(times, [50, 99]))


def c_step_us(name: str) -> tuple[float, str]:
    """CPU time, and the compiler. Each step is another aircraft's, in one call from Python."""
    policy = load_policy(locate("policy", name))
    interface = interface_of(policy.file, policy.loop_hz, policy.yaw_reversed)
    compiled = CompiledC(write_c(onnx.load(policy.file.path), interface))
    random, rows = np.random.default_rng(0), 1000
    feeds = {key: random.random((rows, n), np.float32) for key, n in policy.file.inputs.items()}
    feeds["state"][:] = 0
    start = time.process_time()
    for _ in range(STEPS // rows):
        feeds["state"] = compiled.run(feeds)["next_state"]
    return 1e6 * (time.process_time() - start) / STEPS, compiled.name


def batch_rates(name: str, batch: int) -> tuple[float, float]:
    """Million steps a CPU-second: of whole flights, and of ONNX Runtime with no simulator."""
    keys = {"episodes": batch, "controllers": {"it": {"policy": name}}, "gates": []}
    scenario = harness.load("payload_163g", keys | {"maneuver.duration_s": 4})
    loaded, episodes = load_controller(scenario, "it"), draw(scenario)
    policy, random = loaded.policy, np.random.default_rng(0)
    feeds = {key: random.random((batch, n), np.float32) for key, n in policy.inputs.items()}
    flown, bare = [], []
    for _ in range(3):  # the best of three, since the first may compile
        start = time.process_time()
        loaded.fly(episodes)
        middle = time.process_time()
        for _ in range(200):
            policy.session.run(None, feeds)
        flown.append(4 * loaded.loop_hz / (middle - start))
        bare.append(200 / (time.process_time() - middle))
    return batch * max(flown) / 1e6, batch * max(bare) / 1e6


def one_episode_us(name: str) -> tuple[float, float]:
    """CPU time for each tick of a single flight: compiled, and with ONNX Runtime."""
    keys = {"episodes": 1, "controllers": {"it": {"policy": name}}, "gates": []}
    scenario = harness.load("payload_163g", keys | {"maneuver.duration_s": 30})
    loaded, episodes = load_controller(scenario, "it"), draw(scenario)
    times = []
    for controller in (loaded.start(), loaded.in_onnx_runtime()):
        start = time.process_time()
        TASKS[scenario.task].fly(episodes, controller, traced=True)
        times.append(1e6 * (time.process_time() - start) / (30 * loaded.loop_hz))
    return times[0], times[1]


def flights() -> None:
    for name in ("raearl_nf1", "raearl_general", "dual_nf1"):
        for batch in (128, 512):
            flown, bare = batch_rates(name, batch)
            print(
                f"{name}, batch {batch}: {flown:.2f} M steps a CPU-second in flight, "
                f"{flown / bare:.2f} times bare ONNX Runtime's {bare:.2f} M (target: 2)"
            )
        compiled_us, runtime_us = one_episode_us(name)
        print(
            f"{name}, one episode: {compiled_us:.1f} µs a tick, and {runtime_us:.1f} with "
            f"ONNX Runtime: {runtime_us / compiled_us:.2f} times as fast (target: 5)"
        )


def steps() -> None:
    for name, target in (("raearl_nf1", ""), ("dual_nf1", " (target: p99 at most 0.5 ms)")):
        for kind, clock in (("wall", time.perf_counter), ("CPU", time.thread_time)):
            median, p99 = serve_step_ms(name, clock)
            print(f"{name}, {kind} time: median {median:.3f} ms, p99 {p99:.3f} ms{target}")
    for name, target in (("raearl_nf1", " (target: under 2 µs)"), ("dual_nf1", "")):
        step_us, compiler = c_step_us(name)
        print(f"{name} in C, {compiler}: {step_us:.2f} µs{target}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.inference", description=__doc__)
    parser.add_argument("--flights", action="store_true", help="Time whole flights.")
    flights() if parser.parse_args().flights else steps()
