"""Processes in which a user's code runs, so that its crash or hang cannot take a run with it."""

import atexit
import faulthandler
import mmap
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import TypeVar

from harness.core.errors import InputError, RigError

Result = TypeVar("Result")

# What a worker tells its parent through shared memory. CALLS is odd while a user's code runs.
CALLS, TICK, ROW = range(3)
UNKNOWN = -1
_PROGRESS_BYTES = 3 * 8
_OUR_FOLDER = str(Path(__file__).parents[1]) + os.sep
_POLL_S = 0.05
_START = "import sys; sys.path[:] = sys.argv[4:]; from {} import serve; serve(*sys.argv[1:4])"

progress = memoryview(bytearray(_PROGRESS_BYTES)).cast("q")  # in a worker, the shared memory


class CodeFailure(Exception):
    """A user's code `did` something. `tick` and `row` say where, if that is known."""

    def __init__(self, did: str, detail: str = "", *, raised: bool = False) -> None:
        super().__init__(did)
        self.did, self.detail, self.raised = did, detail, raised
        self.tick = self.row = UNKNOWN


class Worker:
    """A Python process that calls functions for its parent, one at a time."""

    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        with tempfile.TemporaryFile() as shared, theirs:
            shared.truncate(_PROGRESS_BYTES)
            self._progress = memoryview(mmap.mmap(shared.fileno(), 0)).cast("q")
            self._stack = tempfile.TemporaryFile()  # noqa: SIM115  (closed with the process)
            files = theirs.fileno(), shared.fileno(), self._stack.fileno()
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-c", _START.format(__name__), *map(str, files), *sys.path],
                stdin=subprocess.DEVNULL,
                stdout=2,  # what a user's code prints is not the command's result
                pass_fds=files,
                start_new_session=True,  # Ctrl-C is for the parent, which then ends this
            )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(
        self, function: Callable[[], Result], timeout_s: float, stop: threading.Event | None = None
    ) -> Result:
        """Raises `CodeFailure` if the worker dies, or one call of user's code takes `timeout_s`."""
        try:
            self._connection.send((Path.cwd(), function))
            self._wait(timeout_s, stop)
            result: Result
            result, error = self._connection.recv()
        except (EOFError, ConnectionError):
            error = self._death()
        except BaseException:
            self.end()
            raise
        if error is None:
            return result
        raise self._located(error) if isinstance(error, CodeFailure) else error

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        self._connection.close()
        self._stack.close()

    def _wait(self, timeout_s: float, stop: threading.Event | None) -> None:
        last, stuck_s = 0, 0.0  # summed, so that a laptop's sleep does not count
        while not self._connection.poll(_POLL_S):
            if stop is not None and stop.is_set():
                raise KeyboardInterrupt
            calls = self._progress[CALLS]
            last, stuck_s = calls, stuck_s + _POLL_S if calls == last and calls % 2 else 0
            if stuck_s > timeout_s:
                self._process.send_signal(signal.SIGTERM)  # which makes it write its stack
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(2)
                did = f"hung (one call took over `timeout_s`, which is {timeout_s:g})"
                raise self._located(CodeFailure(did, self._users_stack()))

    def _death(self) -> Exception:
        status, stack = self._process.wait(), self._users_stack()
        self.end()
        did = f"crashed ({signal.strsignal(-status)})" if status < 0 else f"called exit({status})"
        if self._progress[CALLS] == 0:
            return RigError(f"the process for a user's controller {did} before running any of it")
        return CodeFailure(did, stack)

    def _located(self, failure: CodeFailure) -> CodeFailure:
        failure.tick, failure.row = self._progress[TICK], self._progress[ROW]
        return failure

    def _users_stack(self) -> str:
        """The frames that `faulthandler` wrote, innermost first, as far as the harness's own."""
        self._stack.seek(0)
        frames = []
        for line in self._stack.read().decode(errors="replace").splitlines():
            if _OUR_FOLDER in line:
                break
            if line.startswith("  File"):
                frames.append(line)
        return "\n".join(["Traceback (most recent call last):", *frames[::-1]]) if frames else ""


_idle: list[Worker] = []  # kept, since starting one takes a second
if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(after_in_child=_idle.clear)


def take_worker() -> Worker:
    if sys.platform == "win32":
        raise InputError(
            "your own `python` and `c` controllers and `metrics` need Linux or macOS; on Windows, "
            "use WSL 2"
        )
    with suppress(IndexError):
        while not (worker := _idle.pop()).alive:
            worker.end()
        return worker
    return Worker()


def give_back(worker: Worker) -> None:
    if worker.alive:
        _idle.append(worker)


@atexit.register
def end_idle_workers() -> None:
    while _idle:
        _idle.pop().end()


@contextmanager
def running_users_code() -> Iterator[None]:
    progress[CALLS] += 1
    try:
        yield
    except BaseException as error:
        raise users_exception(error) from None
    finally:
        progress[CALLS] += 1


def users_exception(error: BaseException) -> CodeFailure:
    """With its traceback from the first frame of the user's own."""
    report = traceback.TracebackException.from_exception(error)
    ours = _OUR_FOLDER, "<frozen importlib", contextmanager.__code__.co_filename
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(ours)]
    return CodeFailure("raised an exception", "".join(report.format()).rstrip(), raised=True)


def serve(connection_fd: str, progress_fd: str, stack_fd: str) -> None:
    """A worker's whole life."""
    global progress
    progress = memoryview(mmap.mmap(int(progress_fd), 0)).cast("q")
    faulthandler.enable(int(stack_fd), all_threads=False)
    faulthandler.register(signal.SIGTERM, int(stack_fd), all_threads=False, chain=True)
    threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()
    os.set_inheritable(int(connection_fd), False)
    connection = Connection(int(connection_fd))
    with suppress(EOFError, ConnectionError):
        while True:
            connection.send(_outcome(connection.recv_bytes()))


def _outcome(request: bytes) -> tuple[object, Exception | None]:
    try:
        folder, function = pickle.loads(request)
        os.chdir(folder)
        return function(), None
    except (CodeFailure, InputError, RigError) as error:
        return None, error
    except Exception:
        return None, RigError(f"a worker process failed:\n{traceback.format_exc()}")


def _end_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)
