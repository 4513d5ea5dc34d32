"""A movie and its annotations, as the annotation page sees and edits them."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from streamtrack.columns import Array, Floats, Ints
from streamtrack.errors import StreamtrackError
from streamtrack.footage import Footage
from streamtrack.review import annotation_folder
from streamtrack.review.annotation_folder import AnnotationFolder
from streamtrack.review.annotation_requests import Annotation, Delete, Draw, Place, Shape, WholeFrame, read_annotation
from streamtrack.review.annotation_start import require_same_start, tracks_of_run
from streamtrack.review.backend import BOX, CLICK, KEY, UNPLACED, Json, Subject, edit_state
from streamtrack.runs.corrections.journal import History
from streamtrack.runs.position import Position
from streamtrack.truth import keyframes
from streamtrack.truth.completeness import declare_complete
from streamtrack.truth.keyframes import JOURNAL, Drawn, Key, Kind, Tracks

KIND_FLAGS = {"box": BOX, "ellipse": 0, "click": CLICK}
CLICK_DIAMETER_PX = 20.0


@contextlib.contextmanager
def annotating(
    footage: Footage,
    path: Path,
    start: Position | None = None,
    frames: int | None = None,
    clicks: bool = False,
    origin: Mapping[str, Any] | None = None,
) -> Iterator[Subject]:
    """Open a folder of annotations, and yield the annotation page's subject.

    A new folder begins with the first `frames` of the tracked position `start`, if there is one, and keeps the
    `origin`. With `clicks`, the page begins with that tool.
    """
    # These are read first, so that a run which is too large leaves no folder.
    first_tracks = tracks_of_run(start, frames) if start and not (path / JOURNAL).exists() else None
    with annotation_folder.opened(path, footage, {"from_run": start is not None, "origin": origin}) as folder:
        history = folder.journal.read()
        if start and history.header["from_run"] and not history.revision:
            tracks = first_tracks or tracks_of_run(start, frames)
            folder.journal.append(lambda _: ("Began with the run's result", tracks), seen_revision=None)
        elif start:
            require_same_start(path, history, start, frames)
        folder.publish()
        backend = AnnotationBackend(folder, clicks)
        yield Subject("annotate", path.resolve().name, lambda: ["0"], lambda _: backend)


class AnnotationBackend:
    """The `PageBackend` of a folder of annotations."""

    def __init__(self, folder: AnnotationFolder, clicks: bool) -> None:
        layout = folder.footage.description.layout
        assert layout
        self._folder = folder
        self._layout = layout
        self._first_tool = "click" if clicks else "box"

    def state(self) -> Json:
        """The movie's shape, frames and channels, the state of its edits, and how far the folder has been written."""
        folder = self._folder
        history = folder.journal.read()
        height, width = folder.shape
        return edit_state(history, fixed_edits=1 if history.header["from_run"] else 0) | {
            "first": 0,
            "newest": folder.length - 1,
            "frontier": folder.length - 1,
            "finished": True,
            "bounds": [0, 0, width, height],
            "diameter": CLICK_DIAMETER_PX,
            "channels": list(self._layout.channels.values()),
            "tracked": list(self._layout.channels).index(self._layout.tracked),
            "interval_s": self._layout.calibration.interval_s,
            "tool": self._first_tool,
            "annotated": folder.annotated_count,
            "unfinished": folder.unfinished_frames,
            "copying": folder.copies_waiting(),
            "trouble": folder.trouble(),
        }

    def image(self, channel: str, frame: int) -> Array | None:
        """A frame's pixels in a channel, or None if the movie lacks it."""
        return self._folder.footage.image(frame, channel) if frame < self._folder.length else None

    def cells(self, start: int, stop: int) -> Floats:
        """Rows of frame, id, parent, y, x, width, height, angle, flags and confidence.

        A track that has not been followed so far is there too, unplaced, where it was last drawn.
        """
        rows = []
        for track_id, track in self._folder.tracks().items():
            first = track.keys[0].frame
            last = track.keys[-1].frame
            key_frames = {key.frame for key in track.keys}
            for frame in range(max(start, first), min(stop, last + 1) if track.ended else stop):
                flags = KIND_FLAGS[track.kind]
                if frame in key_frames:
                    flags |= KEY
                if frame > last:
                    flags |= UNPLACED
                shape = track.shapes[min(frame, last) - first, 1:]
                rows.append((frame, track_id, track.parent, *shape, flags, 1))
        return np.array(sorted(rows), float).reshape(-1, 10)

    def tracks(self) -> Ints:
        """Rows of id, parent, first frame and last frame."""
        tracks = self._folder.tracks().items()
        rows = [(track_id, track.parent, track.keys[0].frame, track.keys[-1].frame) for track_id, track in tracks]
        return np.array(rows, np.int64).reshape(-1, 4)

    def edit(self, request: bytes, seen_revision: int) -> int:
        """Make the edit that the page has sent as JSON. Returns the track to select, or 0."""
        annotation = read_annotation(request)
        if not isinstance(annotation, Delete) and annotation.frame >= self._folder.length:
            raise StreamtrackError(
                f"There is no frame {annotation.frame}: the movie has {self._folder.length}, from 0."
            )
        # Only an edit that takes keys away could lose those that another tab has just placed.
        guarded_revision = None if isinstance(annotation, Shape) else seen_revision
        edit = self._folder.journal.append(lambda history: self._changes(history, annotation), guarded_revision)
        self._folder.publish()
        if isinstance(annotation, Draw) or annotation.do == "split":
            return max(edit.tracks)
        if isinstance(annotation, WholeFrame) or not edit.tracks[annotation.track]:
            return 0
        return annotation.track

    def undo(self, number: int) -> None:
        """Take back the edit of this number, which must be the last that stands."""
        if number == 1 and self._folder.journal.read().header["from_run"]:
            raise StreamtrackError("There is no edit to undo.")
        self._folder.journal.undo(number)
        self._folder.publish()

    def redo(self, number: int) -> None:
        """Make the edit of this number again, which must be the last that was undone."""
        self._folder.journal.redo(number)
        self._folder.publish()

    def _changes(self, history: History[Drawn], annotation: Annotation) -> tuple[str, Tracks]:
        """An edit's description, and the tracks that it changes."""
        tracks = history.tracks
        new_id = history.unused_id(1)
        if isinstance(annotation, Delete):
            return f"Deleted track {annotation.track}", keyframes.delete(tracks, annotation.track)
        frame = annotation.frame
        if isinstance(annotation, Draw):
            key = self._key(annotation, annotation.kind)
            return f"Drew track {new_id}", keyframes.draw(tracks, new_id, annotation.kind, key)
        if isinstance(annotation, WholeFrame) and annotation.do == "complete":
            existing = {track_id: track for track_id, track in tracks.items() if track}
            return f"Declared frame {frame} complete", declare_complete(existing, frame)
        if isinstance(annotation, WholeFrame):
            return f"Placed the rest in frame {frame}", keyframes.place_rest(tracks, frame)

        track_id = annotation.track
        where = f"track {track_id} in frame {frame}"
        if isinstance(annotation, Place):
            key = self._key(annotation, keyframes.existing(tracks, track_id).kind)
            return f"Placed {where}", keyframes.place(tracks, track_id, key)
        if annotation.do == "key":
            return f"Placed {where}", keyframes.place(tracks, track_id, keyframes.existing(tracks, track_id).at(frame))
        if annotation.do == "split":
            return f"Split {where}", keyframes.split(tracks, track_id, frame, new_id)
        if annotation.do == "move_division":
            return f"Moved the division of {where}", keyframes.move_division(tracks, track_id, frame)
        if annotation.do == "end":
            return f"Ended {where}", keyframes.end(tracks, track_id, frame)
        return f"Removed the key of {where}", keyframes.remove_key(tracks, track_id, frame)

    def _key(self, shape: Shape, kind: Kind) -> Key:
        """A shape as a key frame. A box is cut to the picture, since it covers only what can be seen of its cell."""
        far_corner_px = np.array(self._folder.shape) - 0.5
        centre_px = np.array([shape.y_px, shape.x_px])
        size_px = np.array([shape.height_px, shape.width_px])
        if kind == "box":
            low_px = np.maximum(centre_px - size_px / 2, -0.5)
            high_px = np.minimum(centre_px + size_px / 2, far_corner_px)
            centre_px = (low_px + high_px) / 2
            size_px = high_px - low_px
        is_inside = (centre_px >= -0.5) & (centre_px <= far_corner_px)
        is_of_possible_size = (size_px >= 1) & (size_px <= 2 * far_corner_px.max())
        if not (is_inside & is_of_possible_size).all():
            raise StreamtrackError("That shape lies outside the picture. Draw it on a cell.")
        y_px, x_px = centre_px.round(2).tolist()
        height_px, width_px = size_px.round(2).tolist()
        return Key(shape.frame, y_px, x_px, width_px, height_px, shape.angle_rad if kind == "ellipse" else 0.0)
