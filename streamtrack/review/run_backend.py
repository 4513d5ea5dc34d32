"""One position of a run, as the review page sees and corrects it."""

import functools
import threading
from typing import NamedTuple

import numpy as np

from streamtrack.columns import Array, Floats, Ints
from streamtrack.ellipses import axes_from_covariance, half_extents
from streamtrack.footage import Recall
from streamtrack.review.backend import ESTIMATED, PROVISIONAL, Json, Subject, edit_state
from streamtrack.review.correction_requests import Add, read_correction
from streamtrack.review.fixes import REACH_DIAMETERS, REACH_FRAMES, apply, fixes_for
from streamtrack.runs.corrections.corrected import CorrectedPosition
from streamtrack.runs.corrections.editor import Corrections
from streamtrack.runs.corrections.review_queue import ReviewQueue
from streamtrack.runs.corrections.tracing import depth_near
from streamtrack.runs.position import Position
from streamtrack.runs.quality import quality_of
from streamtrack.runs.reader import Run

MASKS_CHANNEL = "masks, as there are no images"
QUEUE_ITEMS = 100
OPEN_POSITIONS = 3
"""The backends of this many positions are kept, with their images and queues."""


def review_of(run: Run) -> Subject:
    """The review page's subject for a run, finished or not."""
    backend = functools.lru_cache(OPEN_POSITIONS)(lambda name: RunBackend(run, name))
    first_seen: Position | None = None

    def positions() -> list[str]:
        """Every request passes here, so this is where a run that has been replaced is noticed."""
        nonlocal first_seen
        by_name = run.positions()
        first_seen = first_seen or next(iter(by_name.values()), None)
        if isinstance(first_seen, CorrectedPosition):
            first_seen.require_same_run()
        return list(by_name)

    def overview() -> list[Json]:
        return [_overview_line(position) for position in run.positions().values()]

    return Subject("review", run.path.resolve().name, positions, backend, overview)


def _overview_line(position: Position) -> Json:
    quality = quality_of(position)
    edits = position.correction_count()
    return {"position": position.name, "grade": quality.grade, "reason": quality.reason, "edits": edits}


class _Version(NamedTuple):
    """How far tracking and correcting have come. The tracks and the queue change only when this does."""

    newest_frame: int
    frontier: int
    finished: bool
    revision: int


class RunBackend:
    """The `PageBackend` of one position of a run, with its queue."""

    def __init__(self, run: Run, name: str) -> None:
        position = run.positions()[name]
        assert isinstance(position, CorrectedPosition)
        self._position = position
        self._recall = Recall(run, name)
        self._review_queue = ReviewQueue(position)
        self._queue_lock = threading.Lock()
        self._records_at = functools.lru_cache(1)(lambda version: position.records())
        self._tracks_at = functools.lru_cache(1)(self._all_tracks)
        self._queue_at = functools.lru_cache(1)(self._first_questions)

    def state(self) -> Json:
        """The position's shape, frames and channels, and the state of its edits."""
        position = self._position
        metadata = position.metadata()
        first_frame = position.first_frame()
        channels = self._recall.channels()
        if not channels and self._masks(first_frame) is not None:
            channels = [MASKS_CHANNEL]
        return edit_state(position.journal.read()) | {
            "first": first_frame,
            "newest": metadata.newest_frame,
            "frontier": metadata.frontier,
            "finished": metadata.finished,
            "planes": metadata.shape[0] if metadata.shape and metadata.ndim == 3 else 0,
            "bounds": self._bounds_px(),
            "diameter": position.scale_px(metadata.newest_frame),
            "channels": channels,
            "tracked": 0 if len(channels) < 2 else metadata.tracked_channel,
            "interval_s": position.calibration().interval_s,
        }

    def image(self, channel: str, frame: int) -> Array | None:
        """A frame's pixels in a channel, or None if they are not at hand."""
        if frame > self._position.metadata().newest_frame:
            return None
        return self._masks(frame) if channel == MASKS_CHANNEL else self._recall.plane(channel, frame)

    def cells(self, start: int, stop: int) -> Floats:
        """Rows of frame, id, parent, y, x, width, height, angle, flags and confidence."""
        frontier = self._position.metadata().frontier
        rows = self._position.rows(start, stop)
        flags = np.where(rows.estimated, ESTIMATED, 0) | np.where(rows.frame > frontier, PROVISIONAL, 0)
        shapes = *rows.centre_px[:, -2:].T, *axes_from_covariance(rows.covariance_px2)
        return np.column_stack([rows.frame, rows.track_id, rows.parent_id, *shapes, flags, rows.confidence])

    def tracks(self) -> Ints:
        """Rows of id, parent, first frame and last frame. Provisional tracks are among them."""
        return self._tracks_at(self._version())

    def queue(self) -> Json:
        """The first items of the queue, how many edits stand, and how many questions are left in all."""
        with self._queue_lock:
            return self._queue_at(self._version())

    def fixes(self, kind: str, track: int, frame: int) -> list[Json]:
        """The answers to one item of the queue."""
        fixes = fixes_for(self._position, self._records_at(self._version()), kind, track, frame)
        return [fix._asdict() for fix in fixes]

    def depths(self, frame: int) -> dict[int, list[float]]:
        """By track, the lowest and the highest z that its cell reaches in a frame of a volume."""
        rows = self._position.rows(frame, frame + 1)
        z_px = rows.centre_px[:, 0]
        reach_px = half_extents(rows.covariance_px2)[:, 0]
        ranges_px = np.column_stack([z_px - reach_px, z_px + reach_px])
        return dict(zip(rows.track_id.tolist(), ranges_px.tolist(), strict=True))

    def edit(self, request: bytes, seen_revision: int) -> int:
        """Make the correction that the page has sent as JSON. Returns the track to select, or 0."""
        correction = read_correction(request)
        if isinstance(correction, Add):
            correction = self._completed(correction)
        edit = correction.model_dump()
        resulting_id = apply(Corrections(self._position, self._recall.footage.image, seen_revision), edit)
        if correction.do == "delete":
            return 0
        return int(resulting_id or edit.get("track") or edit.get("mother") or 0)

    def undo(self, number: int) -> None:
        """Take back the edit of this number, which must be the last that stands."""
        self._position.journal.undo(number)

    def redo(self, number: int) -> None:
        """Make the edit of this number again, which must be the last that was undone."""
        self._position.journal.redo(number)

    def _version(self) -> _Version:
        metadata = self._position.metadata()
        revision = self._position.journal.read().revision
        return _Version(metadata.newest_frame, metadata.frontier, metadata.finished, revision)

    def _bounds_px(self) -> list[float]:
        """Left, top, right and bottom: of the frames, or in a run of a table, of the newest frame's cells."""
        metadata = self._position.metadata()
        if metadata.shape:
            height, width = metadata.shape[-2:]
            return [0, 0, width, height]
        centres_yx_px = self._position.rows(metadata.newest_frame, metadata.frame_count).centre_px[:, -2:]
        if not len(centres_yx_px):
            centres_yx_px = np.zeros((1, 2))
        margin_px = 2 * self._position.scale_px(metadata.newest_frame)
        top, left = (centres_yx_px.min(axis=0) - margin_px).tolist()
        bottom, right = (centres_yx_px.max(axis=0) + margin_px).tolist()
        return [left, top, right, bottom]

    def _first_questions(self, version: _Version) -> Json:
        end_reasons = {record.track_id: record.end_reason for record in self._records_at(version)}
        questions = self._review_queue.first(QUEUE_ITEMS)
        return {
            "items": [item._asdict() | {"end_reason": end_reasons.get(item.track_id)} for item in questions],
            "done": self._position.correction_count(),
            "left": self._review_queue.count,
        }

    def _completed(self, add: Add) -> Add:
        """Keep the selected track only if it is near enough to be the same cell, and give a volume's cell a depth."""
        place_px = np.array([add.y_px, add.x_px])
        rows = self._position.rows(max(0, add.frame - REACH_FRAMES), add.frame + REACH_FRAMES + 1)
        distances_px = np.linalg.norm(rows.centre_px[rows.track_id == add.track, -2:] - place_px, axis=1)
        if not (distances_px < REACH_DIAMETERS * self._position.scale_px(add.frame)).any():
            add = add.model_copy(update={"track": None})
        if self._position.metadata().ndim == 3 and add.z_px is None:
            add = add.model_copy(update={"z_px": depth_near(self._position, add.frame, place_px)})
        return add

    def _masks(self, frame: int) -> Array | None:
        """The tracker's masks as an image, each in one of a few greys."""
        for piece in self._position.original.slices(masks=True, start=frame, stop=frame + 1):
            masks = piece.detections.masks
            if masks is not None:
                greys = 3 + np.arange(len(piece.detections)) % 4
                return masks.paint(greys.astype(np.uint8), piece.shape)
        return None

    def _all_tracks(self, version: _Version) -> Ints:
        tracks = {}
        for record in self._records_at(version):
            last_frame = version.frontier if record.last_frame is None else record.last_frame
            tracks[record.track_id] = [record.track_id, record.parent_id, record.first_frame, last_frame]
        provisional = self._position.rows(version.frontier + 1, 2**31)
        columns = provisional.frame, provisional.track_id, provisional.parent_id
        for frame, track_id, parent in np.column_stack(columns).tolist():
            track = tracks.setdefault(track_id, [track_id, parent, frame, frame])
            track[-1] = frame
        table = np.array(sorted(tracks.values()), np.int64).reshape(-1, 4)
        has_lost_parent = ~np.isin(table[:, 1], table[:, 0])  # an edit may have come between the two readings
        table[has_lost_parent, 1] = 0
        return table
