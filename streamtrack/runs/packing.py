"""Turns a frame's results into the rows that a run stores. Workers do this, so the one writer only has to insert."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Self

import numpy as np

from streamtrack.columns import State
from streamtrack.detections import Detections
from streamtrack.runs.event_log import EventRow, event_rows
from streamtrack.runs.format import pack
from streamtrack.updates import Rows, Update


@dataclass(frozen=True)
class FrameNote:
    """What is recorded about a frame beside its cells."""

    checksum: int
    device: str
    diameter_px: float | None = None
    time_s: float | None = None
    stage_um: tuple[float, ...] | None = None
    sharpness: float | None = None
    files: Mapping[str, list[str]] = field(default_factory=dict)
    """The names of the files that it was read from, under "images" and "labels", if it came from a folder."""
    image_checksum: int | None = None
    model_name: str | None = None
    """The name of the model or detector that found its cells."""


@dataclass(frozen=True, eq=False)
class PackedFrame:
    """One frame's values for the tables `frames`, `detections`, `pixels`, `carried`, `files` and `images`."""

    frame: int
    note: FrameNote
    cells: int
    shape: tuple[int, ...] | None
    drift_px: tuple[float, ...]
    fallback: str
    detections: bytes
    measures: bytes | None
    masks: bytes | None
    preview: bytes | None
    carried: bytes | None
    files: str | None


@dataclass(frozen=True, eq=False)
class PackedUpdate:
    """What one step of the linker adds to the tables `lineage`, `tracks` and `events`."""

    frame: int
    frontier: int
    highest_id: int
    lineage: list[tuple[int, bytes]]
    """Each newly committed frame's number, and its rows."""
    starts: list[tuple[int, int, int, str]]
    """The track, its parent, its first frame and the reason."""
    ends: list[tuple[int, str, int]]
    """The last frame, the reason and the track."""
    events: list[EventRow]


@dataclass(frozen=True, eq=False)
class PackedState:
    """The two rows of the table `latest`."""

    provisional: bytes
    tracker: bytes

    def packed(self) -> Self:
        """This state itself."""
        return self


@dataclass(frozen=True, eq=False)
class UnpackedState:
    """A state that is packed only if it is stored or sent to another process. Most are replaced before that.

    Nothing may write to its arrays.
    """

    provisional: Rows
    tracker: State

    def packed(self) -> PackedState:
        """Pack the provisional rows and the tracker's whole state."""
        return PackedState(pack(vars(self.provisional)), pack(self.tracker))

    def __reduce__(self) -> tuple[type[PackedState], tuple[bytes, bytes]]:
        packed = self.packed()
        return PackedState, (packed.provisional, packed.tracker)


def pack_frame(note: FrameNote, detections: Detections, update: Update, preview: bytes | None = None) -> PackedFrame:
    """Pack a frame's detections, and what else is recorded about it."""
    carried = None
    if detections.carried is not None:
        from streamtrack.runs.input_columns import pack_columns  # pyarrow is slow to import

        carried = pack_columns(detections.carried)
    return PackedFrame(
        frame=update.frame,
        note=note,
        cells=len(detections),
        shape=detections.shape,
        drift_px=update.drift_px,
        fallback=update.fallback,
        detections=pack(detections.arrays()),
        measures=None if detections.measures is None else pack(vars(detections.measures)),
        masks=None if detections.masks is None else pack(vars(detections.masks)),
        preview=preview,
        carried=carried,
        files=json.dumps(note.files) if note.files else None,
    )


def pack_update(update: Update) -> PackedUpdate:
    """Pack what an update has committed, and its events."""
    rows = update.committed
    started = update.started
    ended = update.ended
    cuts = [*np.unique(rows.frame, return_index=True)[1].tolist(), len(rows)]
    start_columns = started.track_id.tolist(), started.parent_id.tolist(), started.frame.tolist()
    return PackedUpdate(
        frame=update.frame,
        frontier=update.frontier,
        highest_id=int(max(rows.track_id.max(initial=0), update.provisional.track_id.max(initial=0))),
        lineage=[(int(rows.frame[first]), pack(vars(rows[first:stop]))) for first, stop in pairwise(cuts)],
        starts=list(zip(*start_columns, started.reason.tolist(), strict=True)),
        ends=list(zip(ended.frame.tolist(), ended.reason.tolist(), ended.track_id.tolist(), strict=True)),
        events=event_rows(update),
    )
