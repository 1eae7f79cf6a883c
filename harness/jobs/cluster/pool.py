"""Spread calls over the local cores or a Dask cluster. Both run the same `_work`."""

import logging
import os
import pickle
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, as_completed
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

from harness.core.errors import InputError, RigError, require_extra
from harness.jobs.cluster.bundle import Bundle, Packer, code_digest
from harness.scenario.common import Scenario

if TYPE_CHECKING:
    from loky import ProcessPoolExecutor

logger = logging.getLogger(__name__)

Key = TypeVar("Key", bound=Hashable)
Result = TypeVar("Result")
Call = tuple[bytes, list[str]]  # a pickled function and arguments, and the hashes of its files

CONNECT_TIMEOUT_S = 10
_ONE_THREAD = dict.fromkeys(("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


class Pool:
    """Runs calls in this process, one after another. Subclasses run them elsewhere."""

    def __init__(self) -> None:
        self._packer = Packer()

    def map(
        self, function: Callable[..., Result], tasks: Mapping[Key, Sequence[object]]
    ) -> Iterator[tuple[Key, Result]]:
        """Yield `(key, function(*arguments))` for each task, as they finish.

        `function` is a module's own, and may be called twice for a task if a worker dies. An
        argument that is a `Scenario` travels with its policies, tunes and stick file, which exist
        on the worker only during the call. The first exception ends the map.
        """
        bundles: dict[int, Bundle] = {}
        calls: dict[Key, Call] = {}
        for key, arguments in tasks.items():
            for each in arguments:
                if isinstance(each, Scenario) and id(each) not in bundles:
                    bundles[id(each)] = self._packer.pack(each)
            packed = [bundles.get(id(each), each) for each in arguments]
            files = {d for each in packed if isinstance(each, Bundle) for d in each.files.values()}
            calls[key] = pickle.dumps((function, packed)), sorted(files)
        return cast(Iterator[tuple[Key, Result]], self._run(calls))

    def close(self) -> None:
        """Drop whatever is unfinished."""

    def _run(self, calls: dict[Key, Call]) -> Iterator[tuple[Key, object]]:
        for key, (call, files) in calls.items():
            yield key, _work(None, call, self._contents(files))

    def _contents(self, files: list[str]) -> dict[str, bytes]:
        return {digest: self._packer.contents[digest] for digest in files}


class LocalPool(Pool):
    """A process for each core, started when there is more than one call to make."""

    def __init__(self, workers: int) -> None:
        super().__init__()
        self._workers = workers
        self._executor: ProcessPoolExecutor | None = None

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(kill_workers=True)
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _run(self, calls: dict[Key, Call]) -> Iterator[tuple[Key, object]]:
        if self._executor is None:
            if min(self._workers, len(calls)) <= 1:
                yield from super()._run(calls)
                return
            # Unlike multiprocessing, loky does not run the user's script again in each worker.
            import loky

            # A worker that is killed cannot remove the files that it unpacked.
            self._scratch = tempfile.mkdtemp(prefix="quad-harness-")
            self._executor = loky.ProcessPoolExecutor(
                min(self._workers, len(calls)),
                initializer=_follow,
                initargs=(os.getpid(), self._scratch),
                env=_ONE_THREAD,
            )
        try:
            keys = {
                self._executor.submit(_work, None, call, self._contents(files)): key
                for key, (call, files) in calls.items()
            }
            for future in as_completed(keys):
                yield keys.pop(future), future.result()
        except BrokenExecutor:
            raise RigError("a worker process was killed, perhaps for lack of memory") from None


class ClusterPool(Pool):
    """A running Dask scheduler, which gives a dead worker's calls to the others."""

    def __init__(self, address: str) -> None:
        require_extra("cluster", "distributed")
        from distributed import Client

        super().__init__()
        self._address = address
        self._sent: dict[str, object] = {}
        where = {"address": address}
        if Path(address).is_file():
            where = {"scheduler_file": address}
        elif not address.rpartition(":")[2].isdecimal():
            raise InputError(f"--cluster '{address}' is neither HOST:PORT nor a scheduler file")
        try:
            self._client = Client(**where, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
        except ValueError as error:
            raise InputError(f"--cluster {address}: {error}") from None
        except OSError:
            raise RigError(f"no Dask scheduler answered at {address}") from None
        if not self._client.nthreads():
            logger.warning("Waiting for a worker to join %s", address)

    def close(self) -> None:
        self._client.close()

    def _run(self, calls: dict[Key, Call]) -> Iterator[tuple[Key, object]]:
        import distributed

        keys = {
            self._client.submit(_work, code_digest(), call, self._send(files), pure=False): key
            for key, (call, files) in calls.items()
        }
        try:
            for future in distributed.as_completed(list(keys), loop=self._client.loop):
                yield keys.pop(future), future.result()
                future.release()
        except distributed.KilledWorker:
            raise RigError(
                "one piece of work killed several workers; give them more memory"
            ) from None
        except (CancelledError, distributed.client.FutureCancelledError, OSError) as error:
            raise RigError(f"the cluster at {self._address} failed: {error}") from None

    def _send(self, files: list[str]) -> dict[str, object]:
        # As tasks, files cross the network once and, unlike scattered data, outlive any worker.
        for digest, content in self._contents(files).items():
            if digest not in self._sent:
                self._sent[digest] = self._client.submit(bytes, content, key=f"file-{digest}")
        return {digest: self._sent[digest] for digest in files}


@contextmanager
def open_pool(cluster: str | None = None, workers: int | None = None) -> Iterator[Pool]:
    """The Dask scheduler at `cluster`, or else `workers` local processes (default: one a core)."""
    if workers is not None and (cluster is not None or workers < 1):
        raise InputError("--workers is a number of local processes, from 1, without --cluster")
    if cluster is None:
        import loky

        pool: Pool = LocalPool(workers or loky.cpu_count())
    else:
        pool = ClusterPool(cluster)
    try:
        yield pool
    finally:
        pool.close()


def _work(code: str | None, call: bytes, contents: Mapping[str, bytes]) -> object:
    if code not in (None, code_digest()):
        raise RigError("a worker has another version of quad-harness; install the same everywhere")
    function, arguments = pickle.loads(call)
    with tempfile.TemporaryDirectory(prefix="quad-harness-") as folder:
        unpacked = [
            each.unpack(contents, Path(folder, str(position))) if isinstance(each, Bundle) else each
            for position, each in enumerate(arguments)
        ]
        return function(*unpacked)


def _follow(parent: int, scratch: str) -> None:
    """Leave Ctrl-C to the parent, and end when it does, even by `kill -9`."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)

    tempfile.tempdir = scratch
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
