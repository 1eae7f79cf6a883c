"""The main job beside an earlier release's, taking turns so that both meet the same machine."""

import sys
import tempfile
from pathlib import Path

from benchmarks.interfaces import write_sticks
from benchmarks.timing import cost

_REPEATS = 3


def _wall_s(python: str, sticks: Path) -> dict[str, float]:
    run = [python, "-I", "-m", "harness", "run", "payload_163g"]
    long = ["--set", "episodes=1", "--set", f"maneuver={{kind: sticks, path: {sticks}}}"]
    jobs = {"With nothing compiled": run, "Again": run, "One episode of 1,300 s": run + long}
    with tempfile.TemporaryDirectory() as empty:
        cache = {"HARNESS_CACHE": empty}
        return {name: cost(job, environment=cache).wall_s for name, job in jobs.items()}


def main(earlier_python: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        sticks = write_sticks(Path(folder), 1300)
        turns = [
            [_wall_s(python, sticks) for python in (sys.executable, earlier_python)]
            for _ in range(_REPEATS)
        ]
    print("| `harness run payload_163g` | s | Earlier, s | Times as fast |\n|---|---|---|---|")
    for name in turns[0][0]:
        now, earlier = (min(turn[side][name] for turn in turns) for side in (0, 1))
        print(f"| {name} | {now:.1f} | {earlier:.1f} | {earlier / now:.1f} |")
