"""A crew in another process. The session's envoy calls `establish`, then `exchange` over and over, then `abandon`.

It finds the positions for itself, and never touches the run.
"""

import contextlib
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from streamtrack.errors import StreamtrackError
from streamtrack.pipeline.cores import libraries_limited
from streamtrack.pipeline.crew import Crew, Kit, Over
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.mailbox import Mailbox
from streamtrack.pipeline.reports import Assignment, Report
from streamtrack.pipeline.rounds import Rounds
from streamtrack.sources.finding import PositionCache, PositionNotSeen
from streamtrack.sources.polling import Following
from streamtrack.sources.protocol import Past, Reading, Source

GATHER_S, MOST_BATCHES = 0.2, 32
"""Reports are gathered for so long before they travel. If more pile up, the crew waits."""
LEASE_S = 300.0
"""An outpost that is not called for so long has lost its session, and closes."""
SAME_PATH = "Every worker must see the source and the model under the same absolute path as this computer."
Sign = tuple[bool, frozenset[str]]
_OUTPOSTS: dict[str, "_Outpost"] = {}
"""A worker keeps nothing else from one call to the next."""


@dataclass(frozen=True)
class Charter:
    job: Job
    threads: int
    model_sha256: str
    paths: tuple[Path, ...]
    """Those of the job that the session can see."""
    worker: str


@dataclass(frozen=True, eq=False)
class Orders:
    number: int
    changes: list[Assignment | int]
    """Positions to take, and tickets to drop."""
    sign: Sign


@dataclass(frozen=True, eq=False)
class News:
    reports: list[Report]
    watches: dict[int, tuple[int, int | None, str]]
    """By ticket: frames available, frames planned, and what is waited for."""
    sign: Sign
    error: BaseException | None


class Relay:
    """The signs of the acquisition's writer count at every position, so both ends pass on those that they get."""

    def __init__(self, following: Following | None) -> None:
        self._following = following or Following()
        self._heard_s, self._fresh = self._following.heard_s, False

    def outgoing(self) -> Sign:
        before, self._heard_s = self._heard_s, self._following.heard_s
        fresh, self._fresh = self._fresh or before != self._heard_s, False
        return fresh, frozenset(self._following.signed_off)

    def incoming(self, sign: Sign) -> None:
        self._following.signed_off |= sign[1]
        if sign[0]:  # not to be sent back, or the two ends would keep each other awake
            self._fresh |= self._heard_s != self._following.heard_s
            self._following.heard_s = self._heard_s = time.monotonic()


def establish(key: str, charter: Charter) -> None:
    _OUTPOSTS[key] = _Outpost(key, charter)


def exchange(key: str, orders: Orders) -> News:
    outpost = _OUTPOSTS.get(key)
    if not outpost or orders.number != outpost.exchanges:  # a call that is run twice would skip reports
        raise ConnectionError("it has lost its place")
    return outpost.exchange(orders)


def abandon(key: str) -> None:
    if outpost := _OUTPOSTS.pop(key, None):
        outpost.close()


class _Outpost:
    def __init__(self, key: str, charter: Charter) -> None:
        job, worker = charter.job, charter.worker
        if hidden := [path for path in charter.paths if not path.exists()]:
            raise StreamtrackError(f"The worker {worker} cannot see {hidden[0]}. {SAME_PATH}")
        following = job.following()
        try:
            kit, acquisition = Kit.of(job, charter.threads), job.acquisition(following)
        except StreamtrackError as error:
            raise StreamtrackError(f"On the worker {worker}: {error}") from None
        if kit.model.file.sha256 != charter.model_sha256:
            raise StreamtrackError(f"The worker {worker} has another {kit.model.file.name}. Give all the same model.")
        self._relay, self._positions, self._worker = Relay(following), PositionCache(acquisition), worker
        self._outbox, self.exchanges = Mailbox[list[Report] | Over](MOST_BATCHES), 0
        self._cleanup, self._closed = contextlib.ExitStack(), threading.Event()
        self._cleanup.enter_context(libraries_limited(charter.threads if job.detector else 1))
        self._crew = Crew(job, kit, Rounds(following, threading.Event()), False, self._outbox.put)
        threading.Thread(target=self._expire, args=[key], name="lease", daemon=True).start()

    def exchange(self, orders: Orders) -> News:
        self.exchanges += 1
        self._relay.incoming(orders.sign)
        for change in orders.changes:
            if isinstance(change, Assignment):
                self._crew.take(change, _Sought(self._positions.source(change.name), self._worker))
            else:
                self._crew.drop(change)
        reports, error, until = list[Report](), None, time.monotonic() + GATHER_S
        # After a position's end the session has the next one to give.
        while (left_s := until - time.monotonic()) > 0 and not any(report.last for report in reports):
            for sent in self._outbox.take(MOST_BATCHES, left_s):
                if isinstance(sent, Over):
                    error = sent.error
                else:
                    reports += sent
        watches = {ticket: lane.watch for ticket, lane in self._crew.lanes.items()}
        brief = {ticket: (own.available, own.planned, own.waiting_for) for ticket, own in watches.items()}
        return News(reports, brief, self._relay.outgoing(), error)

    def close(self) -> None:
        self._closed.set()
        self._crew.dismiss()
        self._cleanup.close()

    def _expire(self, key: str) -> None:
        seen = -1
        while seen != (seen := self.exchanges):
            if self._closed.wait(LEASE_S):
                return
        abandon(key)


@dataclass(frozen=True)
class _Sought:
    source: Source
    worker: str

    def read(self, start: int, past: Past) -> Reading:
        try:
            yield from self.source.read(start, past)
        except PositionNotSeen as error:
            raise StreamtrackError(f"The worker {self.worker} cannot see this position. {error} {SAME_PATH}") from None
