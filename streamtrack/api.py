"""Opens a session for a job, with a cluster if one is named."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streamtrack.errors import require_extra
from streamtrack.opening import open_run
from streamtrack.pipeline.grading import log_doubts
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.session import Handlers, OnUpdate, Session
from streamtrack.runs.reader import Run


def track(
    source: Path | str | None,
    run: Path | str,
    on_update: OnUpdate = None,
    on_event: Handlers = (),
    *,
    scheduler: Any = None,
    **options: Any,
) -> Run:
    """What `streamtrack track` does. The options are the fields of `Job`.

    `on_update` is called after each frame is stored, and tracking waits for it. `on_event` never holds it up.
    `scheduler` is the address of a Dask scheduler, or a `distributed.Client`.
    """
    with open_session(Job.of(source, run, **options), on_event, scheduler) as session:
        session.run(on_update)
    log_doubts(session.progress)
    return open_run(run)


@contextlib.contextmanager
def open_session(job: Job, on_event: Handlers = (), scheduler: Any = None) -> Iterator[Session]:
    with contextlib.ExitStack() as opened:
        cluster = None
        if scheduler is not None:
            require_extra("cluster", "distributed")
            from streamtrack.cluster.workers import connected

            cluster = opened.enter_context(connected(scheduler, job.threads))
        yield opened.enter_context(Session(job, on_event, cluster=cluster))
