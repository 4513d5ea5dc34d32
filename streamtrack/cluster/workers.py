"""The workers of a Dask scheduler, as places to run tasks."""

import contextlib
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import distributed

from streamtrack.errors import StreamtrackError
from streamtrack.pipeline.executors import Backlog, TaskExecutor
from streamtrack.pipeline.results import Result
from streamtrack.pipeline.tasks import Task, advance_elsewhere
from streamtrack.pipeline.worker import Worker, WorkerSetup, open_worker

CONNECT_S = 10.0
SILENCE_S = 120.0
"""A worker that the scheduler has not heard from for so long is given up, although it may be alive."""
LOOK_S = 1.0
LOST = (distributed.KilledWorker, distributed.comm.CommClosedError, CancelledError)


@contextlib.contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """Yield a client of the scheduler at an address. A client that is given in its place stays open."""
    if isinstance(scheduler, distributed.Client):
        yield scheduler
        return
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise StreamtrackError(
            f"No Dask scheduler answers at {scheduler}: {str(error).rstrip('.')}. "
            "Give the address that `dask scheduler` prints, such as tcp://HOST:8786."
        ) from None
    with contextlib.closing(client):
        yield client


class DaskExecutor:
    """Runs tasks on one Dask worker, so that a position can stay where its tracker and its source are open."""

    capacity = 2
    """One task is on its way while another runs."""
    is_remote = True

    def __init__(self, client: Any, address: str, setup: WorkerSetup) -> None:
        self.name = address
        self.loss: str | None = None
        self._executor = client.get_executor(workers=[address], pure=False)
        self._client = client
        self._setup = setup
        self._worker: Any = None
        """Dask's handle of the `Worker` there. Dask frees it with this handle, or when the command is killed."""

    def check_version(self) -> Future[str]:
        """Ask for the version of streamtrack, with a function that a worker can run whatever it has installed."""
        future: Future[str] = self._executor.submit(version, "streamtrack")
        return future

    def submit(self, task: Task, on_result: Callable[[Result], None]) -> Future[list[Result]]:
        """Start a task, whose results come together at its end."""
        # As bytes, because Dask would search any other argument for futures, array by array.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # a task may bring its frames
            if self._worker is None:
                setup = cloudpickle.dumps(self._setup)
                self._worker = self._client.submit(_open, setup, self.name, workers=[self.name], pure=False)
            future: Future[list[Result]] = self._executor.submit(_advance, cloudpickle.dumps(task), self._worker)
        future.add_done_callback(self._note_loss)
        return future

    def _note_loss(self, future: Future[list[Result]]) -> None:
        if future.cancelled() or isinstance(future.exception(), LOST):
            self.loss = self.loss or "it has left the cluster"

    def close(self) -> None:
        """Give up its tasks, and let the worker free its model."""
        with contextlib.suppress(Exception):  # a client that has lost its scheduler fails in many ways
            self._executor.shutdown(wait=False)
        self._worker = None


class DaskPool:
    """The workers that a scheduler has, as they come and go. Close it after use."""

    def __init__(self, client: Any, setup: WorkerSetup) -> None:
        self._client = client
        self._address = client.scheduler.address
        self._setup = setup.for_another_process()
        self._executors: dict[str, DaskExecutor] = {}
        self._version_checks: dict[DaskExecutor, Future[str]] = {}
        self._heartbeats: dict[str, tuple[float, float]] = {}
        """By worker: its last heartbeat by the scheduler's clock, and when that was first seen here."""
        self._ready: list[DaskExecutor] = []
        self._error: StreamtrackError | None = None
        self._stop = threading.Event()
        threading.Thread(target=self._watch, name="cluster", daemon=True).start()

    def executors(self, backlog: Callable[[], Backlog]) -> Sequence[TaskExecutor]:
        """The workers that answer and have this version. Raises if one has another, or the scheduler is lost."""
        if self._error:
            raise self._error
        return self._ready

    def close(self) -> None:
        """Stop watching the cluster."""
        self._stop.set()

    def _watch(self) -> None:
        try:
            while not self._stop.is_set():
                self._look()
                self._stop.wait(LOOK_S / 20 if self._version_checks else LOOK_S)
        except StreamtrackError as error:
            self._error = error
        except Exception:  # a client that has closed itself fails in many ways
            self._error = StreamtrackError(
                f"Lost the scheduler at {self._address}. Once it is back, run the same command again."
            )

    def _look(self) -> None:
        threads = self._client.nthreads()
        answering = self._answering_workers() & threads.keys()
        for address, executor in list(self._executors.items()):
            if address not in answering:
                executor.loss = "it does not answer" if address in threads else "it has left the cluster"
            if executor.loss:
                del self._executors[address]
                self._version_checks.pop(executor, None)
        for address in answering - self._executors.keys():
            allowed = min(threads[address], self._setup.job.threads or threads[address])
            executor = DaskExecutor(self._client, address, replace(self._setup, threads=allowed))
            self._executors[address] = executor
            self._version_checks[executor] = executor.check_version()
        for executor, check in list(self._version_checks.items()):
            if check.done():
                _require_same_version(executor.name, check)
                del self._version_checks[executor]
        self._ready = [executor for executor in self._executors.values() if executor not in self._version_checks]

    def _answering_workers(self) -> set[str]:
        now_s = time.monotonic()
        heartbeats = {}
        for address, worker in self._client.scheduler_info(n_workers=-1)["workers"].items():
            last = self._heartbeats.get(address)
            is_unchanged = last is not None and last[0] == worker["last_seen"]
            heartbeats[address] = last if last and is_unchanged else (worker["last_seen"], now_s)
        self._heartbeats = heartbeats
        return {address for address, (_, seen_s) in heartbeats.items() if now_s - seen_s < SILENCE_S}


def _require_same_version(worker: str, check: Future[str]) -> None:
    here = version("streamtrack")
    try:
        there = check.result()
    except PackageNotFoundError:
        there = "none"
    if there != here:
        raise StreamtrackError(
            f"This computer has streamtrack {here}, and the worker {worker} has {there}. "
            "Install the same version on all, and restart the workers."
        )


def _open(setup: bytes, name: str) -> Worker:
    return open_worker(cloudpickle.loads(setup), name)


def _advance(task: bytes, worker: Worker) -> list[Result]:
    return advance_elsewhere(cloudpickle.loads(task), worker)
