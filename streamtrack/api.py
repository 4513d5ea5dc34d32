"""`track`: the command as a function."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streamtrack.errors import require_extra
from streamtrack.opening import open_run
from streamtrack.pipeline.dispatch import Handlers
from streamtrack.pipeline.frame_update import OnUpdate
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.session import Session
from streamtrack.runs.reader import Run

LOG = logging.getLogger("streamtrack")


def track(
    source: Any,
    run: Path | str,
    on_update: OnUpdate = None,
    on_event: Handlers = (),
    *,
    scheduler: Any = None,
    **options: Any,
) -> Run:
    """Track a movie, finished or growing, into the folder `run`, as `streamtrack track` does.

    The same call again resumes, and a finished run is returned as it is. A position whose grade is not good is
    logged as a warning.

    Args:
        source: The images: a file, a folder, a pattern such as "Pos*", a URL, or a NumPy, Dask, xarray or zarr
            array. It may also be an `Acquisition` of your own, or be None if `labels` or `detections` is given.
        run: The folder for the results. It must be new, or hold a run of the same source and options.
        on_update: Is called in this thread with a `FrameUpdate` after each frame is stored, and once more as a
            position ends. Tracking waits for it, and stops if it raises.
        on_event: A function, or a list of them, that gets each `Event` at least once. Each runs in a thread of
            its own, and never holds up the tracking.
        scheduler: The address of a Dask scheduler, or a `distributed.Client`, whose workers do the tracking.

    Keyword Args:
        labels: Your own masks, in any form that `source` takes.
        detections: Your own cells: a table's file, a DataFrame, or a run whose detections are linked again.
        detector: Your own segmenter: a function from an image to a label image, a `CellDetector`, "cellpose",
            "stardist" or "FILE.py:FUNCTION".
        settings: A `Settings`, which holds the pixel size, the interval and the cells' diameter, among others.
        model: A model's file, or the name of a bundled one. By default one is chosen for each position.
        device: What runs the network, such as "cpu" or "cuda:1". The default is "auto".
        axes: The order of the source's axes, such as "tcyx", where it does not say so itself.
        channel: The name or number of the channel to track. A list of channels is merged.
        z: What to do with a stack: a plane's number, a projection such as "max", or "3d".
        measure: The channels to measure beside the tracked one. By default all are measured.
        positions: The names of the positions to track. By default all are tracked.
        follow: Whether to wait for frames that are still to be written.
        frames: Stop after so many frames of each position.
        idle_timeout_s: With `follow`, end once nothing has been written for so many seconds.
        threads: The most cores to keep busy. The default is all, or half of them with `follow`.

    Returns:
        The run, as `open_run` gives it.

    Raises:
        StreamtrackError: The input cannot be tracked. The message gives the cause and the remedy.

    Example:
        >>> run = track("movie.ome.zarr", "run", channel="H2B")
        >>> cells = run.table()
    """
    with open_session(Job.of(source, run, **options), on_event, scheduler) as session:
        session.run(on_update)
    for position in session.progress.positions:
        quality = position.quality
        if quality and quality.grade != "good":
            LOG.warning("Position %s is graded %s. %s", position.name, quality.grade, quality.reason)
    return open_run(run)


@contextlib.contextmanager
def open_session(job: Job, on_event: Handlers = (), scheduler: Any = None) -> Iterator[Session]:
    """Open the session of a job: on this computer, or on the workers of a Dask scheduler if one is given."""
    if scheduler is None:
        with Session(job, on_event) as session:
            yield session
        return
    require_extra("cluster", "distributed")
    from streamtrack.cluster.workers import DaskPool, connected

    with (
        connected(scheduler) as client,
        Session(job, on_event, lambda setup: contextlib.closing(DaskPool(client, setup))) as session,
    ):
        yield session
