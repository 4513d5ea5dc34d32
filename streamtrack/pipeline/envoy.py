"""Stands in for a crew in another process, on this computer or on a cluster."""

import contextlib
import itertools
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, TypeVar

from streamtrack.pipeline import outpost
from streamtrack.pipeline.crew import Over
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.reports import Assignment, Report
from streamtrack.pipeline.watch import Watch
from streamtrack.sources.polling import Following
from streamtrack.sources.protocol import Source

Result = TypeVar("Result")
PARTING_S = 2.0


class Worker(Protocol):
    """Another process that can run this package's functions."""

    name: str
    threads: int

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Raises what the function raises, or ConnectionError if the worker is gone or silent."""
        ...

    def release(self) -> None:
        """From any thread. A call under way ends with ConnectionError."""
        ...


class Cluster(Protocol):
    def new_workers(self) -> list[Worker]:
        """Those that are there and not in use. Raises StreamtrackError if the cluster is lost."""
        ...


@dataclass(frozen=True, eq=False)
class Ready:
    envoy: "Envoy"


class Envoy:
    def __init__(
        self,
        worker: Worker,
        job: Job,
        model_sha256: str,
        following: Following | None,
        send: Callable[[Ready | list[Report] | Over, threading.Event], bool],
    ) -> None:
        self.worker, self._send, self._relay = worker, send, outpost.Relay(following)
        places = {name: getattr(job, name) for name in ("source", "labels", "detections", "model")}
        paths: dict[str, Any] = {name: own.absolute() for name, own in places.items() if isinstance(own, Path)}
        seen = tuple(filter(Path.exists, paths.values()))
        self._charter = outpost.Charter(replace(job, **paths), worker.threads, model_sha256, seen, worker.name)
        self._changes: deque[Assignment | int] = deque()
        self._watches: dict[int, Watch] = {}
        self._stop, self._dismissed_s = threading.Event(), 0.0
        self._thread = threading.Thread(target=self._work, name=f"envoy to {worker.name}", daemon=True)
        self._thread.start()

    def take(self, assignment: Assignment, source: Source) -> None:
        self._watches[assignment.ticket] = assignment.watch
        self._changes.append(assignment)

    def drop(self, ticket: int) -> None:
        del self._watches[ticket]
        self._changes.append(ticket)

    def dismiss(self) -> None:
        self._dismissed_s = time.monotonic()
        self._stop.set()

    def join(self) -> None:
        """A worker that does not answer is not waited for."""
        self._thread.join(max(0, self._dismissed_s + PARTING_S - time.monotonic()))
        self.worker.release()

    def _work(self) -> None:
        key = uuid.uuid4().hex
        try:
            self.worker.call(outpost.establish, key, self._charter)
            self._send(Ready(self), self._stop)
            for number in itertools.takewhile(lambda _: not self._stop.is_set(), itertools.count()):
                changes = [self._changes.popleft() for _ in range(len(self._changes))]
                news = self.worker.call(outpost.exchange, key, outpost.Orders(number, changes, self._relay.outgoing()))
                self._take_in(news)
        except BaseException as error:
            self._send(Over(self, error, isinstance(error, ConnectionError)), self._stop)
        with contextlib.suppress(Exception):  # its lease ends it otherwise
            self.worker.call(outpost.abandon, key)
        self.worker.release()

    def _take_in(self, news: outpost.News) -> None:
        self._relay.incoming(news.sign)
        for ticket, brief in news.watches.items():
            if watch := self._watches.get(ticket):
                watch.available, watch.planned, watch.waiting_for = brief
        if news.reports:
            self._send(news.reports, self._stop)
        if news.error:
            self._send(Over(self, news.error), self._stop)
