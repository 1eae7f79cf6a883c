"""The time of one step on one core: the dual policy as `serve` runs it, and the C export."""

import time
from collections.abc import Callable

import numpy as np
import onnx

from firmware_bridge.runtimes.runtime import load_policy
from firmware_bridge.serve.loops import RateLoop
from harness.core.shipped import locate
from harness.jobs.export.c.host import CompiledC
from harness.jobs.export.c.interface import interface_of
from harness.jobs.export.c.source import write_c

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


def main() -> None:
    for name, target in (("raearl_nf1", ""), ("dual_nf1", " (target: p99 at most 0.5 ms)")):
        for kind, clock in (("wall", time.perf_counter), ("CPU", time.thread_time)):
            median, p99 = serve_step_ms(name, clock)
            print(f"{name}, {kind} time: median {median:.3f} ms, p99 {p99:.3f} ms{target}")
    for name, target in (("raearl_nf1", " (target: under 2 µs)"), ("dual_nf1", "")):
        step_us, compiler = c_step_us(name)
        print(f"{name} in C, {compiler}: {step_us:.2f} µs{target}")


if __name__ == "__main__":
    main()
