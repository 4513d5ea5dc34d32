"""The workers of a Dask scheduler, as places to call a function.

Each call is one short task, pinned to its worker. Dask is not asked to retry any: the session knows what is stored,
and moves positions itself.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import distributed

from streamtrack.errors import StreamtrackError
from streamtrack.pipeline.envoy import Result, Worker

CONNECT_S = 10.0
SILENCE_S = 120.0
"""A worker that does not answer a call for so long is given up, although it may be alive."""
LOOK_S = 0.25


@contextlib.contextmanager
def connected(scheduler: Any, threads: int | None) -> Iterator["DaskCluster"]:
    """A client that is given stays open."""
    if isinstance(scheduler, distributed.Client):
        yield DaskCluster(scheduler, threads)
        return
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise StreamtrackError(
            f"No Dask scheduler answers at {scheduler}: {str(error).rstrip('.')}. "
            "Give the address that `dask scheduler` prints, such as tcp://HOST:8786."
        ) from None
    with contextlib.closing(client):
        yield DaskCluster(client, threads)


class DaskCluster:
    def __init__(self, client: Any, threads: int | None) -> None:
        self.client, self._threads, self._address = client, threads, client.scheduler.address
        self.present: dict[str, int] = {}
        """The threads of each worker, by its address."""
        self.in_use: set[str] = set()

    def new_workers(self) -> list[Worker]:
        try:
            self.present = self.client.nthreads()
        except Exception as error:  # a client that has closed itself fails in many ways
            raise StreamtrackError(
                f"Lost the scheduler at {self._address}. Once it is back, run the same command again."
            ) from error
        new = {address: threads for address, threads in self.present.items() if address not in self.in_use}
        self.in_use.update(new)
        return [_DaskWorker(self, address, min(own, self._threads or own)) for address, own in new.items()]


class _DaskWorker:
    def __init__(self, cluster: DaskCluster, name: str, threads: int) -> None:
        self._cluster, self.name, self.threads = cluster, name, threads
        self._checked = self._released = False

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        if not self._checked:
            self._check_version()
        return self._run(function, *arguments)

    def release(self) -> None:
        if not self._released:
            self._released = True
            self._cluster.in_use.discard(self.name)

    def _check_version(self) -> None:
        """With a function of the standard library, which a worker can run whatever it has installed."""
        here = version("streamtrack")
        try:
            there = self._run(version, "streamtrack")
        except PackageNotFoundError:
            there = "none"
        if there != here:
            raise StreamtrackError(
                f"This computer has streamtrack {here}, and the worker {self.name} has {there}. "
                "Install the same version on all, and restart the workers."
            )
        self._checked = True

    def _run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        cluster, began, answer = self._cluster, time.monotonic(), Future[Result]()
        if self._released or cluster.client.status != "running":
            raise ConnectionError("it is out of reach")
        task = cluster.client.submit(function, *arguments, workers=[self.name], pure=False, priority=1)
        # A timeout on Dask's own future would also cut short the fetching of a large result.
        threading.Thread(target=_fetch, args=[task, answer], name="fetch", daemon=True).start()
        while self.name in cluster.present and not self._released and time.monotonic() - began < SILENCE_S:
            if wait([answer], LOOK_S).done:
                return answer.result()
        with contextlib.suppress(Exception):
            task.cancel()
        raise ConnectionError("it does not answer" if self.name in cluster.present else "it has left the cluster")


def _fetch(task: Any, answer: Future[Result]) -> None:
    try:
        answer.set_result(task.result())
    except (distributed.KilledWorker, distributed.comm.CommClosedError, CancelledError):
        answer.set_exception(ConnectionError("it has left the cluster"))
    except BaseException as error:
        answer.set_exception(error)
