"""Where the crews come from: this process, further ones on this computer once they would pay, or a cluster."""

import math
import threading
import time
from dataclasses import replace
from typing import Any

import psutil

from streamtrack.detection.device import gpu_count
from streamtrack.errors import StreamtrackError
from streamtrack.pipeline.cores import allowed_threads
from streamtrack.pipeline.crew import Crew, Kit, Over
from streamtrack.pipeline.envoy import Cluster, Envoy, Worker
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.mailbox import Mailbox
from streamtrack.pipeline.process import Process
from streamtrack.pipeline.progress import Progress
from streamtrack.pipeline.roster import Member, Roster
from streamtrack.pipeline.rounds import Rounds
from streamtrack.sources.polling import Following

REVIEW_S = 1.0
WORTH_S = 10.0
"""Processes take a second or two to start, so they are changed only if so much work is waiting for each."""
PROCESS_BYTES, PIXEL_BYTES = 400 * 2**20, 20
"""A generous guess at a process's memory. Together they take at most half of what is free."""
PER_GPU = 4
LEAST_THREADS = 3
"""On two cores, threads were measured to be as quick as processes."""


class Staffing:
    def __init__(
        self, job: Job, following: Following | None, pushed: bool, cluster: Cluster | None, inbox: Mailbox[Any]
    ) -> None:
        self._job, self._following, self._pushed, self._cluster, self._inbox = job, following, pushed, cluster, inbox
        self.threads = allowed_threads(job.threads, pushed or job.follow)
        self.kit = Kit.of(replace(job, device="cpu") if cluster else job, self.threads)
        self.roster, self.sources_lock = Roster(pushed or job.follow), threading.Lock()
        self._hired: dict[Member, Job] = {}
        """Also those that are not ready yet."""
        self._leaving: list[Member] = []
        self._rounds: Rounds | None = None
        self._processes, self._reviewed_s, self._stop = 1, time.monotonic(), threading.Event()

    def begin(self, progress: Progress) -> None:
        self._progress, self._reviewed_s = progress, time.monotonic()
        if self._cluster:
            threading.Thread(target=self._scout, args=[self._cluster], name="scout", daemon=True).start()
        else:
            self._work_here()

    def end_reading(self) -> None:
        """From any thread. The crew of this process finishes the frames under way, and then says that it is over."""
        if self._rounds:
            self._rounds.end()

    def close(self) -> None:
        self._stop.set()
        self._dismiss_all()
        for crew in self._leaving:
            crew.join()

    def hire(self, worker: Worker, job: Job | None = None) -> None:
        job = job or self._job
        self._hired[Envoy(worker, job, self.kit.model.file.sha256, self._following, self._inbox.put)] = job

    def admit(self, crew: Member) -> None:
        if crew in self._hired:
            self.roster.crews[crew] = []

    def lose(self, envoy: Envoy, reason: BaseException | None) -> str:
        """Returns a warning, if it held positions. A process is replaced here; a cluster replaces its own."""
        job, tickets = self._hired.pop(envoy, None), self.roster.crews.get(envoy)
        self.roster.strike(envoy, lost=True)
        if job and not self._cluster:
            if tickets is None:
                raise StreamtrackError(f"A further process did not start: {reason}. Run it again with --threads 1.")
            self.hire(Process(envoy.worker.threads), job)
        return f"The worker {envoy.worker.name} was lost: {reason}. Its positions resume elsewhere." * bool(tickets)

    def review(self) -> None:
        """Hands out the positions. The number of processes changes only by a factor of two or more."""
        # Pushed frames and the user's own detector exist only in this process.
        may_spread = not (self._cluster or self._pushed or self._job.detector)
        due = may_spread and time.monotonic() - self._reviewed_s > REVIEW_S
        if due and (self.threads >= LEAST_THREADS or self._gpus() > 1):
            now, wanted, self._reviewed_s = self._processes, self._wanted(), time.monotonic()
            wider = wanted <= now // 2 and not self._job.cells_from and not self._gpus()  # more threads a network
            if (wanted >= 2 * now or wider) and self._backlog_s() > WORTH_S * min(now, wanted):
                self._restaff(wanted)
        self.roster.balance()
        for keeper in self.roster.waiting:
            keeper.own.watch.waiting_for = "" if self.roster.crews else "a worker"
        self._progress.workers = sum(isinstance(crew, Envoy) for crew in self.roster.crews)

    def _gpus(self) -> int:
        """How many the job may spread over."""
        if self.kit.model.file.device.startswith("CPU"):
            return 0
        return 1 if ":" in self._job.device else max(1, gpu_count())

    def _wanted(self) -> int:
        layouts = (keeper.own.layout for keeper in self.roster.held.values())
        pixels = max((math.prod(own.shape) * max(1, len(own.channels)) for own in layouts if own), default=0)
        each = PROCESS_BYTES + PIXEL_BYTES * pixels
        room = (psutil.virtual_memory().available // each + self._processes) // 2
        return max(1, min(self.threads, len(self.roster.open), room, PER_GPU * self._gpus() or self.threads))

    def _backlog_s(self) -> float:
        """A position that has not been opened yet is taken to be as long as the longest."""
        every = [keeper.own for keeper in self.roster.open if not keeper.own.finished]
        longest = min(max((own.watch.available for own in every), default=0), self._job.frames or math.inf)
        lengths = (min(own.watch.available or longest * (not self._job.follow), longest) for own in every)
        frames = sum(max(0, length - own.frames_done) for length, own in zip(lengths, every, strict=True))
        return frames * sum(self._progress.stage_s.values())

    def _restaff(self, processes: int) -> None:
        self._dismiss_all()
        self._processes, gpus = processes, self._gpus()
        for k in range(processes):
            device = f"{self._job.device}:{k % gpus}" if gpus > 1 else self._job.device
            threads = self.threads // processes + (k < self.threads % processes)
            self.hire(Process(threads), replace(self._job, device=device))

    def _work_here(self) -> None:
        self._rounds = Rounds(self._following, self._progress.search.wake, self._pushed, self.sources_lock)
        crew = Crew(self._job, self.kit, self._rounds, self._pushed, self._inbox.put)
        self._hired[crew] = self._job
        self.admit(crew)

    def _dismiss_all(self) -> None:
        while self._hired:
            self._leaving.append(crew := self._hired.popitem()[0])
            self.roster.strike(crew)

    def _scout(self, cluster: Cluster) -> None:
        try:
            while not self._stop.is_set():
                if workers := cluster.new_workers():
                    self._inbox.put(tuple(workers), self._stop)
                self._stop.wait(REVIEW_S / 2)
        except BaseException as error:
            self._inbox.put(Over(cluster, error), self._stop)
