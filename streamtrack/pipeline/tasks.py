"""The one unit of work: advance a position from a checkpoint by some frames.

A task brings all that it needs and writes nothing. So it can run in any thread or process, and again if it is lost.
"""

import contextlib
from collections.abc import Generator, Iterable
from dataclasses import dataclass

from streamtrack.errors import StreamtrackError
from streamtrack.pipeline.reading import Bookmark, SourceEnd, TaskInput
from streamtrack.pipeline.results import Checkpoint, PositionFailed, Result, with_last_checkpoint_only
from streamtrack.pipeline.stages import FrameInWork
from streamtrack.pipeline.worker import Worker


@dataclass(frozen=True, eq=False)
class Task:
    """Advance this position from this checkpoint."""

    position: str
    checkpoint: Checkpoint | None
    """None at the position's start."""
    frames: Iterable[TaskInput] | Bookmark
    """The frames that the session has read, or where the worker is to read them itself."""
    most_frames: int
    """How many the worker reads at most."""
    keeps_every_step: bool
    """Whether each frame needs its update and its checkpoint, as it does for `on_update`."""


def advance(task: Task, worker: Worker) -> Generator[Result, None, None]:
    """Read, detect, link and measure a task's frames, and yield each one's rows for the recorder to store.

    Reading and detecting run some frames ahead, as far as the worker's threads allow.
    """
    tracker = worker.take_tracker(task.position, task.checkpoint)
    frames = task.frames
    if isinstance(frames, Bookmark):
        frames = worker.read(task.position, frames, task.most_frames)
    try:
        with contextlib.closing(worker.detect(tracker, frames)) as detected:
            for item in detected:
                result: Result
                with worker.busy:
                    if isinstance(item, FrameInWork):
                        linked, update = tracker.link(item)
                        result = tracker.measure(linked, update)
                    elif isinstance(item, SourceEnd):
                        result = tracker.finish(item)
                    else:
                        result = item
                yield result
    except StreamtrackError as error:
        yield PositionFailed(error)
    else:
        worker.keep_tracker(task.position, tracker)


def advance_elsewhere(task: Task, worker: Worker) -> list[Result]:
    """Run a task for another process, which stores the results together and so needs only the last checkpoint."""
    results = list(advance(task, worker))
    return results if task.keeps_every_step else with_last_checkpoint_only(results)
