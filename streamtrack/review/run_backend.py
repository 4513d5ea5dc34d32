"""One position of a run, as the review page sees and corrects it."""

import functools
import threading
from typing import Annotated, Any, Literal

import numpy as np
import pydantic

from streamtrack.columns import Array, Floats, Ints
from streamtrack.ellipses import axes_from_covariance, half_extents
from streamtrack.footage import Recall
from streamtrack.review.backend import ESTIMATED, PROVISIONAL, Asked, Subject, Whole, edit_state
from streamtrack.review.fixes import REACH_DIAMETERS, REACH_FRAMES, apply, fixes_for
from streamtrack.runs.corrections.corrected import CorrectedPosition
from streamtrack.runs.corrections.editor import Corrections
from streamtrack.runs.corrections.overlay import Record
from streamtrack.runs.corrections.review_queue import Doubts
from streamtrack.runs.position import Position
from streamtrack.runs.quality import quality_of
from streamtrack.runs.reader import Run

MASKS = "masks, as there are no images"
QUEUE_ITEMS, OPEN_POSITIONS = 100, 3


class Delete(Asked):
    do: Literal["delete"]
    track: Whole


class RemoveParent(Asked):
    do: Literal["remove_parent"]
    track: Whole


class AtFrame(Asked):
    do: Literal["cut", "accept", "move_division"]
    track: Whole
    frame: Whole


class Join(Asked):
    do: Literal["join"]
    track: Whole
    later: Whole
    frame: Whole | None = None


class SetParent(Asked):
    do: Literal["set_parent"]
    track: Whole
    parent: Whole


class Add(Asked):
    do: Literal["add"]
    frame: Whole
    y_px: float
    x_px: float
    track: Whole | None = None
    """The new cell joins this track only if that is near it."""
    z_px: float | None = None


class Swap(Asked):
    """The arguments of `Corrections.swap`."""

    do: Literal["swap"]
    track: Whole
    other: Whole
    frame: Whole


class Divide(Asked):
    """The arguments of `Corrections.divide`."""

    do: Literal["divide"]
    mother: Whole
    daughter: Whole
    frame: Whole
    sister: Whole | None = None


class Split(Asked):
    """The arguments of `Corrections.split`."""

    do: Literal["split"]
    track: Whole
    frame: Whole
    until: Whole
    y_px: float | None = None
    x_px: float | None = None


class Merge(Asked):
    """The arguments of `Corrections.merge`."""

    do: Literal["merge"]
    track: Whole
    other: Whole
    frame: Whole
    until: Whole


class SetEnd(Asked):
    """The arguments of `Corrections.set_end`."""

    do: Literal["set_end"]
    track: Whole
    reason: str
    frame: Whole | None = None


Request = Delete | RemoveParent | AtFrame | Join | SetParent | Add | Swap | Divide | Split | Merge | SetEnd
REQUESTS = pydantic.TypeAdapter[Request](Annotated[Request, pydantic.Field(discriminator="do")])


def review_of(run: Run) -> Subject:
    desk = functools.lru_cache(OPEN_POSITIONS)(lambda name: RunDesk(run, name))
    first: list[Position] = []

    def positions() -> list[str]:
        """Every request passes here."""
        every = run.positions()
        first[:] = first or list(every.values())[:1]
        for position in first:
            assert isinstance(position, CorrectedPosition)
            position.require_same_run()
        return list(every)

    def overview() -> list[dict[str, Any]]:
        return [_summary(position) for position in run.positions().values()]

    return Subject("review", run.path.resolve().name, positions, desk, overview)


def _summary(position: Position) -> dict[str, Any]:
    """A position's line in the overview."""
    quality = quality_of(position)
    edits = position.correction_count()
    return {"position": position.name, "grade": quality.grade, "reason": quality.reason, "edits": edits}


class RunDesk:
    def __init__(self, run: Run, name: str) -> None:
        position = run.positions()[name]
        assert isinstance(position, CorrectedPosition)
        self._position, self._recall, self._doubts = position, Recall(run, name), Doubts(position)
        self._lock = threading.Lock()
        # Both are asked for at every selection, and change only with the run or its corrections.
        self._tracks = functools.lru_cache(1)(lambda _: self._all_tracks())
        self._records = functools.lru_cache(1)(lambda _: position.records())
        self._queue = functools.lru_cache(1)(lambda _: self._first_questions())

    def state(self) -> dict[str, Any]:
        position, metadata, channels = self._position, self._position.metadata(), self._recall.channels()
        first, diameter = position.first_frame(), position.scale_px(metadata.newest_frame)
        channels = channels or [MASKS] * (self._masks(first) is not None)
        if metadata.shape:
            bounds = [0, 0, *metadata.shape[:-3:-1]]
        else:
            centres = position.rows(metadata.newest_frame, metadata.frame_count).centre_px[:, :-3:-1]
            centres = centres if len(centres) else np.zeros((1, 2))
            corners = centres.min(axis=0) - 2 * diameter, centres.max(axis=0) + 2 * diameter
            bounds = np.concatenate(corners).tolist()
        return edit_state(position.journal.read()) | {
            "newest": metadata.newest_frame,
            "frontier": metadata.frontier,
            "finished": metadata.finished,
            "first": first,
            "planes": metadata.shape[0] if metadata.shape and metadata.ndim == 3 else 0,
            "bounds": bounds,
            "diameter": diameter,
            "channels": channels,
            "tracked": 0 if len(channels) < 2 else metadata.tracked_channel,
            "interval_s": position.calibration().interval_s,
        }

    def plane(self, channel: str, frame: int) -> Array | None:
        if frame > self._position.metadata().newest_frame:
            return None
        return self._masks(frame) if channel == MASKS else self._recall.plane(channel, frame)

    def cells(self, start: int, stop: int) -> Floats:
        frontier, rows = self._position.metadata().frontier, self._position.rows(start, stop)
        flags = ESTIMATED * rows.estimated + PROVISIONAL * (rows.frame > frontier)
        shapes = *rows.centre_px[:, -2:].T, *axes_from_covariance(rows.covariance_px2)
        return np.column_stack([rows.frame, rows.track_id, rows.parent_id, *shapes, flags, rows.confidence])

    def tracks(self) -> Ints:
        return self._tracks(self._moment())

    def queue(self) -> dict[str, Any]:
        """The first items of the queue, how many edits stand, and how many questions are left in all."""
        with self._lock:
            return self._queue(self._moment())

    def fixes(self, kind: str, track: int, frame: int) -> list[dict[str, Any]]:
        """The answers to one item of the queue."""
        return [fix._asdict() for fix in fixes_for(self._position, self._records(self._moment()), kind, track, frame)]

    def depths(self, frame: int) -> dict[int, tuple[float, float]]:
        """By track, the lowest and the highest z that its cell reaches in a frame of a volume."""
        rows = self._position.rows(frame, frame + 1)
        z_px = rows.centre_px[:, 0]
        reach_px = half_extents(rows.covariance_px2)[:, 0]
        return {int(k): (z - reach, z + reach) for k, z, reach in zip(rows.track_id, z_px, reach_px, strict=True)}

    def edit(self, request: bytes, seen: int) -> int:
        asked = REQUESTS.validate_json(request, strict=True)
        edit = asked.model_dump()
        if isinstance(asked, Add):
            edit["track"] = asked.track if self._is_near_track(asked) else None
            if self._position.metadata().ndim == 3 and asked.z_px is None:
                edit["z_px"] = self._depth_near(asked)
        made = apply(Corrections(self._position, seen, self._recall.footage.image), edit)
        return 0 if asked.do == "delete" else int(made or edit.get("track") or edit.get("mother") or 0)

    def undo(self, number: int) -> None:
        self._position.journal.undo(number)

    def redo(self, number: int) -> None:
        self._position.journal.redo(number)

    def _first_questions(self) -> dict[str, Any]:
        records: list[Record] = self._records(self._moment())
        reasons = {record.track_id: record.end_reason for record in records}
        doubts = self._doubts.first(QUEUE_ITEMS)
        return {
            "items": [doubt._asdict() | {"end_reason": reasons.get(doubt.track_id)} for doubt in doubts],
            "done": self._position.correction_count(),
            "left": self._doubts.count,
        }

    def _is_near_track(self, asked: Add) -> bool:
        """Whether the selected track passes the new cell closely enough, in time and in place, to be the same cell."""
        rows = self._position.rows(max(0, asked.frame - REACH_FRAMES), asked.frame + REACH_FRAMES + 1)
        offsets_px = rows.centre_px[rows.track_id == asked.track, -2:] - (asked.y_px, asked.x_px)
        return bool((np.hypot(*offsets_px.T) < REACH_DIAMETERS * self._position.scale_px(asked.frame)).any())

    def _masks(self, frame: int) -> Array | None:
        """Each in one of a few greys."""
        for piece in self._position.original.slices(masks=True, start=frame, stop=frame + 1):
            if (found := piece.detections).masks is not None:
                return found.masks.paint((3 + np.arange(len(found)) % 4).astype(np.uint8), piece.shape)
        return None

    def _moment(self) -> tuple[int, int, int]:
        metadata = self._position.metadata()
        return metadata.newest_frame, metadata.frontier, self._position.journal.read().revision

    def _all_tracks(self) -> Ints:
        """The provisional ones too."""
        frontier = self._position.metadata().frontier
        rows = self._position.rows(frontier + 1, 2**31)
        tracks = {
            r.track_id: [r.track_id, r.parent_id, r.first_frame, frontier if r.last_frame is None else r.last_frame]
            for r in self._records(self._moment())
        }
        for frame, track, parent in np.column_stack([rows.frame, rows.track_id, rows.parent_id]).tolist():
            tracks.setdefault(track, [track, parent, frame, frame])[3] = frame
        table = np.array(sorted(tracks.values()), np.int64).reshape(-1, 4)
        table[:, 1] *= np.isin(table[:, 1], table[:, 0])  # an edit may have come between the two readings
        return table

    def _depth_near(self, asked: Add) -> float:
        """In a volume that is shown from above, a new cell gets the depth of what was seen nearest to it."""
        for piece in self._position.original.slices(start=asked.frame, stop=asked.frame + 1):
            if len(centres := piece.detections.centre_px):
                return float(centres[np.hypot(*(centres[:, 1:] - (asked.y_px, asked.x_px)).T).argmin(), 0])
        return 0.0
