"""The threads of one process that read, detect, link and measure the positions they are given. They write nothing."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from streamtrack.detection.boxes import BoxModel
from streamtrack.detection.loading import load_model
from streamtrack.detection.model import Model
from streamtrack.errors import StreamtrackError
from streamtrack.pipeline.ahead import JOIN_S, ahead
from streamtrack.pipeline.cores import Share
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.lane import Lane, Parcel
from streamtrack.pipeline.reports import Assignment, Report
from streamtrack.pipeline.rounds import Rounds
from streamtrack.sources.protocol import Source
from streamtrack.tracker import detect_all

QUEUE_FRAMES = 2
"""Between two stages, or one batch. Sources keep their frames, so a full queue only delays reading."""
Batch = list[Parcel]


@dataclass(frozen=True, eq=False)
class Over:
    """A crew's last word."""

    crew: object
    error: BaseException | None = None
    lost: bool = False
    """Its process is gone or silent, which is no fault of the job."""


@dataclass(frozen=True, eq=False)
class Kit:
    """A model, opened for so many threads."""

    model: Model | BoxModel
    share: Share

    @classmethod
    def of(cls, job: Job, threads: int) -> "Kit":
        device = "cpu" if job.cells_from else job.device
        model = load_model(job.model, device, Share.of(threads, not job.cells_from).network_threads)
        return cls(model, Share.of(threads, not job.cells_from and model.file.device.startswith("CPU")))


class Crew:
    def __init__(
        self,
        job: Job,
        kit: Kit,
        rounds: Rounds,
        pushed: bool,
        send: Callable[[list[Report] | Over, threading.Event], bool],
    ) -> None:
        self._job, self._kit, self._rounds, self._pushed, self._send = job, kit, rounds, pushed, send
        self._stop = threading.Event()
        self.lanes: dict[int, Lane] = {}
        self._thread = threading.Thread(target=self._work, name="crew", daemon=True)
        self._thread.start()

    def take(self, assignment: Assignment, source: Source) -> None:
        self.lanes[assignment.ticket] = lane = Lane(assignment, source, self._job, self._kit.model, self._pushed)
        self._rounds.add(lane)

    def drop(self, ticket: int) -> None:
        if lane := self.lanes.pop(ticket, None):
            lane.closed = True

    def dismiss(self) -> None:
        """Frames under way are given up."""
        self._stop.set()
        self._rounds.end()
        for ticket in list(self.lanes):
            self.drop(ticket)

    def join(self) -> None:
        self._thread.join(JOIN_S)

    def _work(self) -> None:
        batch, stages_end = 1 if self._job.cells_from else self._kit.model.batch, threading.Event()
        try:
            with contextlib.ExitStack() as threads:

                def apart(items: Iterable[Batch], name: str, given_threads: int) -> Iterable[Batch]:
                    if self._kit.share.stage_threads < given_threads:
                        return items
                    return threads.enter_context(ahead(items, max(1, QUEUE_FRAMES // batch), stages_end, name))

                read = apart(self._rounds.batches(batch), "read", 3)
                detected = apart(_each(_detect, read), "detect", 2)
                linked = apart(_each(self._link, detected), "link", 4)
                threads.callback(self._rounds.end)
                for parcels in linked:
                    for parcel in parcels:
                        parcel.lane.measure(parcel)
                        self._rounds.release(parcel)
                    if not self._send([parcel.report for parcel in parcels], self._stop):
                        break
            self._send(Over(self), self._stop)
        except BaseException as error:
            self._send(Over(self, error), self._stop)

    def _link(self, batch: Batch) -> Batch:
        """Nothing of a lane passes after its failure."""
        passed = []
        for parcel in batch:
            if parcel.lane.closed:
                self._rounds.release(parcel)
            else:
                parcel.lane.link(parcel)
                passed.append(parcel)
        return passed


def _each(stage: Callable[[Batch], Batch], batches: Iterable[Batch]) -> Iterator[Batch]:
    return filter(None, map(stage, batches))


def _detect(batch: Batch) -> Batch:
    work = {p: (p.lane.tracker, p.frame) for p in batch if p.frame and p.lane.tracker and not p.lane.closed}
    began = time.monotonic()
    for parcel, found in zip(work, detect_all(list(work.values())), strict=True):
        if isinstance(found, StreamtrackError):
            parcel.report.failure = found
        else:
            parcel.sighting, parcel.report.stage_s["detect"] = found, (time.monotonic() - began) / len(work)
    return batch
