"""What the kinds that run a user's code share: its isolation, its guards and its error messages.

On the built-in rig a whole batch flies in the worker process, beside the code. Any other rig calls
the worker once a tick.
"""

from __future__ import annotations

import weakref
from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from threading import Event
from typing import TYPE_CHECKING, Annotated, TypeVar

import numpy as np

from harness.controllers import worker
from harness.controllers.base import Controller, Interface, LoadedController, Observed, played
from harness.controllers.rows import keeps_rows_apart
from harness.controllers.worker import ROW, TICK, UNKNOWN, CodeFailure, give_back, take_worker
from harness.core.arrays import Floats32, Ints
from harness.core.errors import RigError
from harness.scenario.controllers import ControllerSpec
from harness.scenario.fields import Within
from harness.scenario.files import Packed
from harness.tasks import TASKS

if TYPE_CHECKING:
    from harness.core.flights import Flights
    from harness.scenario.draw import Episodes

Result = TypeVar("Result")
Signals = dict[str, Floats32]
Trials = Callable[[Callable[["Episodes | None"], Controller], Event], Result]
_SAME = 1e-6  # batches of one size round alike


class ControllerError(RigError):
    """A user's controller failed, so there is no verdict on it. Finished flights are kept."""


class CodeSpec(ControllerSpec):
    """A kind whose one file key names source code."""

    timeout_s: Annotated[float, Within(0.1, 86_400)] = 30
    """Python or C: one call that takes longer than this has hung."""

    def sources(self) -> Packed:
        return self.file_keys[0].pack(getattr(self, self.kind))

    def sha256(self) -> str:
        return self.sources().sha256()


class LoadedCode(LoadedController):
    """It is sent to a worker whole, so it must be picklable."""

    def __init__(
        self, interface: Interface, loop_hz: float, spec: CodeSpec, sources: Packed, props_out: bool
    ) -> None:
        super().__init__(interface, loop_hz)
        self.sources, self.timeout_s = sources, spec.timeout_s
        self.facts["sha256"] = sources.sha256()
        self.mirrored = self.is_mirrored(props_out)
        self._checked = False

    @abstractmethod
    def open(self) -> Callable[[Episodes | None], Controller]:
        """In a worker: load the code afresh, and give the function that makes a controller."""

    def start(self, episodes: Episodes | None = None) -> Controller:
        return _InWorker(self, episodes)

    def fly(self, episodes: Episodes, traced: bool = False, stop: Event | None = None) -> Flights:
        def attempt(some: Episodes) -> Flights:
            return self._call(partial(_fly, self, some, traced), stop)

        try:
            flights = attempt(episodes)
        except CodeFailure as failure:
            raise self.error(*_narrowed(failure, episodes, attempt)) from None
        self.check()  # afterwards, since a failure in a real episode is easier to understand
        return flights

    def play(self, recorded: Mapping[str, Floats32]) -> Signals:
        try:
            return self._call(partial(_play, self, recorded))
        except CodeFailure as failure:
            raise self.error(failure, None) from None

    def run_beside(self, trials: Trials[Result], stop: Event) -> Result:
        self.check()
        try:
            return self._call(partial(_try, self, trials), stop)
        except CodeFailure as failure:
            failure.did += " in a hover that measures its margins"
            raise self.error(failure, None) from None

    def check_on_loading(self) -> None:
        """Loading runs none of a user's code, so the check waits for the first flight."""

    def check(self) -> None:
        if self._checked:
            return
        try:
            is_sound = self._call(partial(_keeps_rows_apart, self))
        except CodeFailure as failure:
            failure.did += " when it was tried on a few aircraft with made-up inputs"
            failure.tick = UNKNOWN
            raise self.error(failure, None) from None
        if not is_sound:
            raise ControllerError(f"controllers.{self.name}: {self.rows_mixed()}")
        self._checked = True

    def error(self, failure: CodeFailure, episodes: Episodes | None) -> ControllerError:
        where = ""
        if episodes is not None:
            index = episodes.index[[failure.row]] if failure.row != UNKNOWN else episodes.index
            first, last = index[0], index[-1]
            where = f" in episode {first}" if first == last else f" in episodes {first} to {last}"
        if failure.tick != UNKNOWN:
            where += f" at {failure.tick / self.loop_hz:g} s"
        if episodes is not None and len(episodes) == 1:
            own = f"controllers.{self.name}."
            drawn = (f"{p} = {v[0]:g}" for p, v in episodes.drawn.items() if p.startswith(own))
            where += "".join(f", with {each}" for each in drawn)
        detail = f":\n{failure.detail}" if failure.detail else ""
        return ControllerError(f"controllers.{self.name} {failure.did}{where}{detail}")

    def _call(self, function: Callable[[], Result], stop: Event | None = None) -> Result:
        process = take_worker()
        try:
            return process.call(function, self.timeout_s, stop)
        finally:
            give_back(process)


def _narrowed(
    failure: CodeFailure, episodes: Episodes, attempt: Callable[[Episodes], object]
) -> tuple[CodeFailure, Episodes]:
    """One call serves a whole batch, so the episode that raised is found by halving the batch."""
    if failure.raised and len(episodes) > 1:
        middle = len(episodes) // 2
        for half in (episodes.subset(slice(middle)), episodes.subset(slice(middle, None))):
            try:
                attempt(half)
            except CodeFailure as again:
                return _narrowed(again, half, attempt)
    return failure, episodes


def _opened(code: LoadedCode) -> Callable[[Episodes | None], Controller]:
    worker.progress[TICK] = worker.progress[ROW] = UNKNOWN
    return code.open()


def _fly(code: LoadedCode, episodes: Episodes, traced: bool) -> Flights:
    return TASKS[code.interface.task].fly(episodes, _opened(code)(episodes), traced=traced)


def _try(code: LoadedCode, trials: Trials[Result]) -> Result:
    return trials(lambda episodes: _opened(code)(episodes), Event())


def _play(code: LoadedCode, recorded: Mapping[str, Floats32]) -> Signals:
    return played(_opened(code)(None), recorded, code.interface.output)


def _keeps_rows_apart(code: LoadedCode) -> bool:
    return keeps_rows_apart(partial(_opened(code), None), code.interface, _SAME)


class CodeController(Controller):
    """A user's code in a worker. It is given every row at every tick, as copies of its own."""

    def __init__(self, code: LoadedCode) -> None:
        super().__init__(code.loop_hz)
        self._names, self._output = code.inputs, code.interface.output
        self._negated = [n for n in code.interface.yaw_inputs if code.mirrored and n in self._names]

    @abstractmethod
    def begin(self, count: int) -> None:
        """Start so many aircraft."""

    @abstractmethod
    def advance(self, observed: Signals) -> Floats32:
        """The commands of all of them."""

    def copies_of(self, observed: Observed) -> Signals:
        return {name: observed[name].copy() for name in self._names}

    def reset(self, observed: Observed) -> None:
        self._latest = {name: observed[name].copy() for name in self._names}
        self._tick = 0
        self.begin(len(self._latest[self._names[0]]))

    def step(self, observed: Observed, rows: Ints | None = None) -> Floats32:
        if rows is not None:  # an aircraft that has finished goes on seeing its last inputs
            for name, latest in self._latest.items():
                latest[rows] = observed[name]
            observed = self._latest
        copies = self.copies_of(observed)
        for name in self._negated:
            copies[name][:, 2] *= -1
        worker.progress[TICK] = self._tick
        self._tick += 1
        commands = self.advance(copies)
        if rows is None:
            return commands
        self.extras = {name: values[rows] for name, values in self.extras.items()}
        return commands[rows]


class _InWorker(Controller):
    """Stands for a controller in a worker, which it holds from `reset` until it is dropped."""

    def __init__(self, code: LoadedCode, episodes: Episodes | None) -> None:
        super().__init__(code.loop_hz)
        self._code, self._episodes = code, episodes
        self._release: Callable[[], object] = lambda: None

    def reset(self, observed: Observed) -> None:
        self._release()
        self._code.check()
        self._process = take_worker()
        self._release = weakref.finalize(self, give_back, self._process)
        self._call(partial(_reset, self._code, self._episodes, self._signals(observed)))

    def step(self, observed: Observed, rows: Ints | None = None) -> Floats32:
        commands, self.extras = self._call(partial(_step, self._signals(observed), rows))
        return commands

    def beside(self, trials: Trials[Result], stop: Event) -> Result:
        return self._code.run_beside(trials, stop)

    def _signals(self, observed: Observed) -> Signals:
        return {name: np.asarray(observed[name]) for name in self._code.inputs}

    def _call(self, function: Callable[[], Result]) -> Result:
        try:
            return self._process.call(function, self._code.timeout_s)
        except CodeFailure as failure:
            raise self._code.error(failure, self._episodes) from None


_held: list[Controller] = []  # in a worker, the one that an `_InWorker` stands for


def _reset(code: LoadedCode, episodes: Episodes | None, observed: Signals) -> None:
    _held[:] = [_opened(code)(episodes)]
    _held[0].reset(observed)


def _step(observed: Signals, rows: Ints | None) -> tuple[Floats32, Signals]:
    return _held[0].step(observed, rows), _held[0].extras
