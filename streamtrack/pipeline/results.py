"""What a task gives back. These are plain values, since they may come from another process."""

import itertools
from dataclasses import dataclass, replace

from streamtrack.errors import StreamtrackError
from streamtrack.pipeline.upgrade import Upgrade
from streamtrack.runs.event_log import Fault, RunWarning
from streamtrack.runs.grading.grader import Quality
from streamtrack.runs.metadata import PositionDescription
from streamtrack.runs.packing import PackedFrame, PackedState, PackedUpdate, UnpackedState
from streamtrack.sources.axes import Layout
from streamtrack.updates import Division, Update


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """All that any worker needs to go on with a position."""

    next_frame: int
    description: PositionDescription
    state: PackedState | UnpackedState
    finished: bool
    upgrade: Upgrade | None = None
    """What has to be done first, if other software has tracked the position so far."""


@dataclass(frozen=True)
class FrameSize:
    """The shape of a position's frames, and how many have had it. Detections without images have no shape."""

    shape: tuple[int, ...] | None = None
    frame_count: int = 0


@dataclass(frozen=True, eq=False)
class Step:
    """One step of the tracker: a frame, or the end of the movie."""

    rows: PackedUpdate
    description: PositionDescription
    layout: Layout
    """With the calibration that applies."""
    divisions: tuple[Division, ...]
    quality: Quality | None
    checkpoint: Checkpoint | None
    update: Update | None
    """The checkpoint and the update are left out where a later step is stored in the same transaction."""


@dataclass(frozen=True, eq=False)
class FrameTracked:
    """A frame has been detected, linked and measured. Its rows are ready to be inserted."""

    rows: PackedFrame
    step: Step
    size: FrameSize
    frames_available: int
    frames_planned: int | None
    warnings: tuple[RunWarning, ...]
    faults: tuple[Fault, ...]
    troubles: tuple[str, ...]
    """The health warnings that have not cleared."""
    device: str
    """In words. It is empty if the cells came with the frame."""
    stage_s: dict[str, float]
    ready_s: float | None
    """When the frame was complete, by the session's monotonic clock. None if a worker read it."""


@dataclass(frozen=True, eq=False)
class DetectorFailed:
    """The user's own detector has failed on a frame, which is therefore missing."""

    frame: int
    error: StreamtrackError


@dataclass(frozen=True)
class FrameUnchanged:
    """The user's own detector has found again what the run holds of a frame."""


@dataclass(frozen=True)
class SourceWarning:
    """Something is amiss with the source, but tracking goes on."""

    message: str
    unreadable: str = ""
    """Why a frame cannot be read, if that is what is amiss."""


@dataclass(frozen=True)
class StartOver:
    """The few frames so far were strays of another size. The position begins again at this frame."""

    frame: int
    message: str


@dataclass(frozen=True, eq=False)
class PositionEnded:
    """The source has no more frames, and the last ones are committed."""

    step: Step | None
    """None if the run was finished already."""
    warnings: tuple[RunWarning, ...]
    times_s: dict[int, float]
    stage_um: tuple[float, ...] | None
    """Some writers give the timestamps and the stage only as they close."""


@dataclass(frozen=True, eq=False)
class PositionFailed:
    """The position cannot be tracked any further."""

    error: StreamtrackError


Result = FrameTracked | DetectorFailed | FrameUnchanged | SourceWarning | StartOver | PositionEnded | PositionFailed


def step_of(result: Result) -> Step | None:
    """The tracker's step in a result, if it has one."""
    return result.step if isinstance(result, FrameTracked | PositionEnded) else None


def with_last_checkpoint_only(results: list[Result]) -> list[Result]:
    """Leave out each checkpoint and update that the next result replaces. They are most of a result's size."""
    slim = list(results)
    for number, (result, following) in enumerate(itertools.pairwise(results)):
        if isinstance(result, FrameTracked) and result.step.checkpoint and step_of(following):
            slim[number] = replace(result, step=replace(result.step, checkpoint=None, update=None))
    return slim
