"""What every trainer shares: progress, curves, checkpoints, resuming and Ctrl-C.

A recipe's `train` takes a `TrainingSession`, and returns a `policy_folder.TrainingResult`:

    for iteration in session.phase("learn", 100, {"actor": actor, "optimiser": optimiser}):
        ...
        session.log(steps=4096, reward=reward)
"""

import math
import signal
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from rich.console import Console
from rich.progress import Progress
from torch.utils.tensorboard import SummaryWriter

from harness.core.errors import InputError
from harness.core.files import file_name
from harness.learn.checkpoint import Stateful, read_checkpoint, snapshot, write_checkpoint
from harness.scenario.common import Scenario

if TYPE_CHECKING:
    from harness.rigs.plants import MotorPlant

CHECKPOINT_EVERY_S = 20
CURVE_POINTS = 200  # a phase keeps about this many rows of its curves


class TrainingSession:
    """One training run: its scenario, its folder and its progress."""

    def __init__(
        self,
        scenario: Scenario,
        seed: int,
        folder: Path,
        *,
        plant: "MotorPlant | None" = None,
        quiet: bool = False,
    ) -> None:
        self.scenario = scenario
        self._seed = seed
        self.folder = folder
        self.plant = plant  # another simulator to train on, in place of the built-in physics
        self.steps = 0  # environment steps so far, the adversaries' included
        self.curves: dict[str, list[dict[str, float]]] = {}  # by phase; rows hold "steps"
        self._console = Console(stderr=True, quiet=quiet, highlight=False, markup=False)
        self._logged: dict[str, list[float]] = {}
        self._cpu_origin = time.process_time()
        # The matrices are too small to share out, and one thread makes a seed reproducible.
        torch.set_num_threads(1)
        torch.manual_seed(seed)

    @property
    def cpu_s(self) -> float:
        """CPU time of the training so far, before an interruption included."""
        return time.process_time() - self._cpu_origin

    def seed(self, *purpose: str | int) -> int:
        """A 32-bit seed that depends only on the recipe's seed and the purpose."""
        words = [zlib.crc32(str(part).encode()) for part in purpose]
        return int(np.random.SeedSequence([self._seed, *words]).generate_state(1)[0])

    def log(self, steps: int = 0, **values: float) -> None:
        """Count environment steps, and add to the current phase's curves."""
        self.steps += steps
        for name, value in values.items():
            self._logged.setdefault(name, []).append(float(value))

    def phase(self, name: str, iterations: int, keep: Mapping[str, Stateful]) -> Iterator[int]:
        """The iterations still to do. `keep` is restored first if the phase was begun before.

        With all that the iterations change in `keep`, a resumed phase ends as an unbroken one.
        Ctrl-C lets the current iteration finish, saves `keep` and raises KeyboardInterrupt.
        """
        path = self.folder / "checkpoints" / f"{file_name(name)}.safetensors"
        first = self._restore(path, keep) if path.exists() else 0
        if first < iterations:
            yield from self._iterate(name, range(first, iterations), path, keep)
        if iterations:
            # What follows draws the same numbers, whether this phase was flown or only restored.
            torch.manual_seed(self.seed(name, "after"))

    def _iterate(
        self, name: str, left: range, path: Path, keep: Mapping[str, Stateful]
    ) -> Iterator[int]:
        iterations = left.stop
        path.parent.mkdir(exist_ok=True)
        saved_at = time.monotonic()
        with (
            _deferred_interrupt() as interrupted,
            SummaryWriter(self.folder / "tensorboard") as board,
            self._progress(name, iterations) as show,
        ):
            for iteration in left:
                torch.manual_seed(self.seed(name, iteration))
                yield iteration
                done = iteration + 1
                if done % -(-iterations // CURVE_POINTS) == 0 or done == iterations:
                    show(done, self._add_row(name, board))
                due = done == iterations or time.monotonic() > saved_at + CHECKPOINT_EVERY_S
                if due or interrupted.is_set():
                    self._save(path, keep, done)
                    saved_at = time.monotonic()
                    if interrupted.is_set():
                        break
        if interrupted.is_set():
            raise KeyboardInterrupt

    def _add_row(self, phase: str, board: SummaryWriter) -> dict[str, float]:
        means = {name: float(np.mean(values)) for name, values in self._logged.items()}
        row = {name: value for name, value in means.items() if math.isfinite(value)}
        self._logged = {}
        self.curves.setdefault(phase, []).append({"steps": self.steps, "cpu_s": self.cpu_s, **row})
        for name, value in row.items():
            board.add_scalar(f"{phase}/{name}", value, self.steps)
        return row

    def _save(self, path: Path, keep: Mapping[str, Stateful], done: int) -> None:
        state = {name: snapshot(name, part) for name, part in keep.items()}
        totals = {"steps": self.steps, "cpu_s": self.cpu_s, "curves": self.curves}
        write_checkpoint(path, {"done": done, "keep": state, **totals})

    def _restore(self, path: Path, keep: Mapping[str, Stateful]) -> int:
        saved = read_checkpoint(path)
        try:
            for name, part in keep.items():
                part.load_state_dict(saved["keep"][name])
        except (KeyError, ValueError, RuntimeError):
            raise InputError(
                f"{path}: saved for another recipe, or by another release; "
                f"delete {path.parent} to start again"
            ) from None
        self.steps, self.curves = saved["steps"], saved["curves"]
        self._cpu_origin = time.process_time() - saved["cpu_s"]
        return int(saved["done"])

    @contextmanager
    def _progress(
        self, phase: str, iterations: int
    ) -> Iterator[Callable[[int, dict[str, float]], None]]:
        """A bar on a terminal; in a log, a line for each twentieth."""
        live = self._console.is_terminal
        lines = 0
        with Progress(console=self._console, disable=not live) as bar:
            task = bar.add_task(phase, total=iterations)

            def show(done: int, row: dict[str, float]) -> None:
                nonlocal lines
                figures = [f"{name} {value:.4g}" for name, value in row.items()]
                bar.update(task, completed=done, description="  ".join([phase, *figures[:2]]))
                if not live and 20 * done // iterations > lines:
                    lines = 20 * done // iterations
                    line = f"{phase} {done}/{iterations}: {', '.join(figures)}"
                    self._console.print(line, soft_wrap=True)

            yield show


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C into an event. A second one interrupts at once."""
    interrupted = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield interrupted
        return

    def note(*_: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    previous = signal.signal(signal.SIGINT, note)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, previous)
