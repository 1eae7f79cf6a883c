"""How fast a user's own C and NumPy controllers fly, in steps a CPU-second."""

import tempfile
import time
from functools import partial
from pathlib import Path

import harness
from harness.controllers.base import load_controller
from harness.controllers.python import LoadedPython
from harness.controllers.worker import give_back, take_worker
from harness.scenario.draw import draw
from harness.scenario.python_source import import_afresh
from harness.tasks.rate.loop.world import RateWorld
from tests.controllers.own_code import c_pi, python_pi

SECONDS, REPEATS = 8, 3


def cpu_s() -> float:
    """Of this process and of the one worker that flies for it."""
    worker = take_worker()
    try:
        return time.process_time() + worker.call(time.process_time, 60)
    finally:
        give_back(worker)


def rate(steps, work) -> float:
    """Millions of steps a CPU-second, at best."""
    times = []
    for _ in range(1 + REPEATS):
        start = cpu_s()
        work()
        times.append(cpu_s() - start)
    return steps / min(times[1:]) / 1e6


def bare(loaded: LoadedPython, episodes, *, flying: bool) -> None:
    """The class called directly: on the same inputs each time, or in a loop with the plant."""
    world = RateWorld(episodes, loaded.loop_hz)
    observed = {name: world.inputs[name] for name in loaded.inputs}
    own = import_afresh(loaded.folder, loaded.sources)
    step = own(len(episodes), loaded.loop_hz, **loaded.arguments({})).step
    for _ in range(world.steps):
        result = step(observed)
        if flying:
            world.step(result["motors"] if isinstance(result, dict) else result)


def main() -> None:
    print("| Batch | Controller | M steps a CPU-second | Compared |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        changes = {
            "controllers.c": c_pi(Path(folder), loop_hz=1000),
            "controllers.pi": python_pi(Path(folder), loop_hz=1000),
            "maneuver.duration_s": SECONDS,
            "gates": [],
        }
        for batch in (64, 256):
            scenario = harness.load("five_inch_indi", changes | {"episodes": batch})
            episodes, steps = draw(scenario), batch * SECONDS * 1000
            loaded = {name: load_controller(scenario, name) for name in scenario.controllers}
            flown = {name: rate(steps, partial(loaded[name].fly, episodes)) for name in loaded}
            print(f"| {batch} | Betaflight | {flown['betaflight']:.2f} | |")
            share = flown["c"] / flown["betaflight"]
            print(f"| {batch} | PI in C | {flown['c']:.2f} | {share:.0%} of Betaflight |")
            for name in ("pi", "indi"):
                alone, in_loop = (
                    flown[name] / rate(steps, partial(bare, loaded[name], episodes, flying=flying))
                    for flying in (False, True)
                )
                print(
                    f"| {batch} | {name.upper()} in NumPy | {flown[name]:.2f} | {in_loop:.0%} of a "
                    f"bare loop with the plant; {alone:.0%} of `step` alone |"
                )


if __name__ == "__main__":
    main()
