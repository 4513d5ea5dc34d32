"""The reading stage: finds positions, and takes a frame from each in turn."""

import contextlib
import threading
import time
from collections.abc import Callable, Generator

from streamtrack.errors import StreamtrackError
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.lane import Lane, Parcel
from streamtrack.sources.source import Acquisition, Following, Search, Source

RETRY_POLL_S = 0.01
PUSHED_POLL_S = 0.5


def rounds(
    acquisition: Acquisition,
    search: Search,
    open_lane: Callable[[str, Source], Lane],
    job: Job,
    following: Following | None,
    pushed: bool,
    stop: threading.Event,
) -> Generator[Parcel, None, None]:
    """A finished movie's positions are read one after another, so that only one is held in memory."""
    live = pushed or following is not None
    poll_s = PUSHED_POLL_S if pushed else following.poll_s if following else RETRY_POLL_S
    reading: dict[Lane, Generator[Parcel | None, None, None]] = {}
    seen, wanted, searching, busy_s = dict[str, None](), set(job.positions), True, time.monotonic()
    lane: Lane | None = None
    with contextlib.ExitStack() as cleanup:
        finding = cleanup.enter_context(contextlib.closing(acquisition.positions(search)))
        cleanup.callback(_close_all, reading)
        while (searching or reading) and not stop.is_set():
            search.wake.clear()
            moved = False
            while searching and (live or not reading) and (found := next(finding, False)) is not None:
                moved = True
                if isinstance(found, tuple):
                    name = found[0]
                    if name in seen:
                        raise StreamtrackError(f"Two positions are named {name!r}. Rename one, or give its own path.")
                    seen[name] = None
                    if not job.positions or name in wanted:
                        wanted.discard(name)
                        lane = open_lane(name, found[1])
                        reading[lane] = lane.read()
                searching = bool(found) and bool(wanted or not job.positions)
            if search.warnings and lane:  # those of the whole acquisition are kept with some position
                yield Parcel(lane, [search.warnings.pop(0) for _ in range(len(search.warnings))])
            for lane, parcels in list(reading.items()):
                if (parcel := next(parcels, False)) is False:
                    del reading[lane]
                elif isinstance(parcel, Parcel):
                    yield parcel
                moved |= parcel is not None
            if reading or not seen:
                busy_s = time.monotonic()
            elif following and _all_have_come(search, job) and time.monotonic() - busy_s > 2 * following.grace_s:
                break
            if not moved:
                search.wake.wait(poll_s)
    if wanted and not stop.is_set():
        raise StreamtrackError(f"There is no position {min(wanted)!r}. There are: {', '.join(list(seen)[:12])}.")


def _close_all(reading: dict[Lane, Generator[Parcel | None, None, None]]) -> None:
    for parcels in reading.values():
        parcels.close()


def _all_have_come(search: Search, job: Job) -> bool:
    """Where positions are not announced, only the idle timeout or the user's frame count can end the search."""
    return search.settled or (job.frames is not None and job.idle_timeout_s is None)
