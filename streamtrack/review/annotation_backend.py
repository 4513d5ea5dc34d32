"""A movie and its annotations, as the annotation page sees and edits them."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pydantic

from streamtrack.columns import Array, Floats, Ints
from streamtrack.ellipses import axes_from_covariance
from streamtrack.errors import StreamtrackError
from streamtrack.footage import Footage
from streamtrack.review import annotation_folder
from streamtrack.review.annotation_folder import AnnotationFolder
from streamtrack.review.backend import BOX, CLICK, KEY, UNPLACED, Asked, Subject, Whole, edit_state
from streamtrack.runs.corrections.journal import Edition
from streamtrack.runs.position import Position
from streamtrack.truth import keyframes
from streamtrack.truth.completeness import declare_complete
from streamtrack.truth.keyframes import JOURNAL, Drawn, Key, Kind, Tracks

KIND_FLAGS = {"box": BOX, "ellipse": 0, "click": CLICK}
CLICK_DIAMETER_PX = 20.0
MOST_ROWS = 300_000
"""Of a run to start from. Each edit writes them all anew."""


class Shaped(Asked):
    frame: Whole
    y_px: float
    x_px: float
    width_px: Annotated[float, pydantic.Field(ge=1)]
    height_px: Annotated[float, pydantic.Field(ge=1)]
    angle_rad: Annotated[float, pydantic.Field(ge=-7, le=7)] = 0


class Draw(Shaped):
    do: Literal["draw"]
    kind: Kind


class Place(Shaped):
    do: Literal["place"]
    track: Whole


class AtFrame(Asked):
    do: Literal["key", "remove_key", "split", "move_division", "end"]
    track: Whole
    frame: Whole


class WholeFrame(Asked):
    do: Literal["key_all", "complete"]
    frame: Whole


class Delete(Asked):
    do: Literal["delete"]
    track: Whole


Request = Draw | Place | AtFrame | WholeFrame | Delete
REQUESTS = pydantic.TypeAdapter[Request](Annotated[Request, pydantic.Field(discriminator="do")])


@contextlib.contextmanager
def annotating(
    footage: Footage,
    path: Path,
    start: Position | None = None,
    frames: int | None = None,
    clicks: bool = False,
    origin: Mapping[str, Any] | None = None,
) -> Iterator[Subject]:
    """A new folder begins with the first `frames` of the run `start`, if there is one, and keeps the `origin`."""
    begun = _tracks_of(start, frames) if start and not (path / JOURNAL).exists() else None
    with annotation_folder.opened(path, footage, {"from_run": start is not None, "origin": origin}) as folder:
        edition = folder.journal.read()
        if start and edition.facts["from_run"] and not edition.revision:
            folder.journal.append(lambda _: ("Began with the run's result", begun or _tracks_of(start, frames)), None)
        elif start:
            _require_same_start(path, edition, start, frames)
        folder.publish()
        desk = AnnotationDesk(folder, clicks)
        yield Subject("annotate", path.resolve().name, lambda: ["0"], lambda _: desk)


class AnnotationDesk:
    def __init__(self, folder: AnnotationFolder, clicks: bool) -> None:
        self._folder, self._clicks, layout = folder, clicks, folder.footage.description.layout
        assert layout
        self._layout = layout

    def state(self) -> dict[str, Any]:
        folder, edition = self._folder, self._folder.journal.read()
        return edit_state(edition, kept=edition.facts["from_run"]) | {
            **dict.fromkeys(("newest", "frontier"), folder.length - 1),
            "finished": True,
            "first": 0,
            "bounds": [0, 0, *folder.shape[::-1]],
            "diameter": CLICK_DIAMETER_PX,
            "channels": list(self._layout.channels.values()),
            "tracked": list(self._layout.channels).index(self._layout.tracked),
            "interval_s": self._layout.calibration.interval_s,
            "tool": "click" if self._clicks else "box",
            "annotated": folder.annotated,
            "unfinished": folder.unfinished,
            "copying": folder.copying(),
            "trouble": folder.trouble(),
        }

    def plane(self, channel: str, frame: int) -> Array | None:
        return self._folder.footage.image(frame, channel) if frame < self._folder.length else None

    def cells(self, start: int, stop: int) -> Floats:
        """A track that has not been followed so far is there too, unplaced, where it was last seen."""
        rows = []
        for name, track in self._folder.tracks().items():
            first, last, keys = track.keys[0].frame, track.keys[-1].frame, {key.frame for key in track.keys}
            for frame in range(max(start, first), min(stop, last + 1) if track.ended else stop):
                flags = KIND_FLAGS[track.kind] + KEY * (frame in keys) + UNPLACED * (frame > last)
                rows.append((frame, name, track.parent, *track.shapes[min(frame, last) - first, 1:], flags, 1))
        return np.array(sorted(rows), float).reshape(-1, 10)

    def tracks(self) -> Ints:
        rows = [(k, own.parent, own.keys[0].frame, own.keys[-1].frame) for k, own in self._folder.tracks().items()]
        return np.array(rows, np.int64).reshape(-1, 4)

    def edit(self, request: bytes, seen: int) -> int:
        asked = REQUESTS.validate_json(request, strict=True)
        if not isinstance(asked, Delete) and asked.frame >= self._folder.length:
            raise StreamtrackError(f"There is no frame {asked.frame}: the movie has {self._folder.length}, from 0.")
        # Only an edit that takes keys away could lose those that another tab has just placed.
        made = self._folder.journal.append(
            lambda now: self._work(now, asked), None if isinstance(asked, Shaped) else seen
        )
        self._folder.publish()
        if isinstance(asked, Draw) or asked.do == "split":
            return max(made.tracks)
        return 0 if isinstance(asked, WholeFrame) or not made.tracks[asked.track] else asked.track

    def undo(self, number: int) -> None:
        if number == 1 and self._folder.journal.read().facts["from_run"]:
            raise StreamtrackError("There is no edit to undo.")
        self._folder.journal.undo(number)
        self._folder.publish()

    def redo(self, number: int) -> None:
        self._folder.journal.redo(number)
        self._folder.publish()

    def _work(self, edition: Edition[Drawn], asked: Request) -> tuple[str, Tracks]:
        tracks, new = edition.tracks, edition.unused_id(1)
        if isinstance(asked, Draw):
            return f"Drew track {new}", keyframes.draw(tracks, new, asked.kind, self._key(asked, asked.kind))
        if isinstance(asked, WholeFrame) and asked.do == "complete":
            drawn = {name: track for name, track in tracks.items() if track}
            return f"Declared frame {asked.frame} complete", declare_complete(drawn, asked.frame)
        if isinstance(asked, WholeFrame):
            return f"Placed the rest in frame {asked.frame}", keyframes.place_rest(tracks, asked.frame)
        name = asked.track
        if isinstance(asked, Delete):
            return f"Deleted track {name}", keyframes.delete(tracks, name)
        where = f"track {name} in frame {asked.frame}"
        if isinstance(asked, Place):
            key = self._key(asked, keyframes.existing(tracks, name).kind)
            return f"Placed {where}", keyframes.place(tracks, name, key)
        if asked.do == "key":
            return f"Placed {where}", keyframes.place(tracks, name, keyframes.existing(tracks, name).at(asked.frame))
        if asked.do == "split":
            return f"Split {where}", keyframes.split(tracks, name, asked.frame, new)
        if asked.do == "move_division":
            return f"Moved the division of {where}", keyframes.move_division(tracks, name, asked.frame)
        if asked.do == "end":
            return f"Ended {where}", keyframes.end(tracks, name, asked.frame)
        return f"Removed the key of {where}", keyframes.remove_key(tracks, name, asked.frame)

    def _key(self, asked: Shaped, kind: Kind) -> Key:
        """A box covers only what can be seen of its cell."""
        far, centre = np.array(self._folder.shape) - 0.5, np.array([asked.y_px, asked.x_px])
        size = np.array([asked.height_px, asked.width_px])
        if kind == "box":
            low, high = np.maximum(centre - size / 2, -0.5), np.minimum(centre + size / 2, far)
            centre, size = (low + high) / 2, high - low
        if not ((centre >= -0.5) & (centre <= far) & (size >= 1) & (size <= 2 * far.max())).all():
            raise StreamtrackError("That shape lies outside the picture. Draw it on a cell.")
        (y, x), (height, width) = centre.round(2).tolist(), size.round(2).tolist()
        return Key(asked.frame, y, x, width, height, asked.angle_rad * (kind == "ellipse"))


def _require_same_start(path: Path, edition: Edition[Drawn], start: Position, frames: int | None) -> None:
    """Refuse to go on with a folder that would not hold what the command asks for."""
    if not edition.facts["from_run"]:
        raise StreamtrackError(
            f"{path} was not begun with a run, so the run's cells cannot be added. Choose a new folder with -o, "
            f"or go on with: streamtrack annotate {path}"
        )
    taken = 1 + max((track.last for track in edition.entries[0].tracks.values() if track), default=-1)
    if frames and (frames < taken or len(start.rows(taken, min(frames, start.metadata().frontier + 1)))):
        raise StreamtrackError(
            f"{path} was begun with the run's first {taken} frames, which --frames {frames} cannot change. "
            "Leave out --frames to go on with it, or choose a new folder with -o."
        )


def _tracks_of(position: Position, frames: int | None) -> Tracks:
    """Its committed rows, each as a key frame."""
    stop = min(position.metadata().frontier + 1, frames or 2**31)
    counts = np.cumsum([count for frame, count in position.cell_counts() if frame < stop])
    if len(counts) and counts[-1] > MOST_ROWS:
        raise StreamtrackError(
            f"The run has {counts[-1]:,} cells in all, and annotate can begin with {MOST_ROWS:,}. Take its first "
            f"frames with --frames {counts.searchsorted(MOST_ROWS)}, or correct the run itself with streamtrack review."
        )
    rows, keys = position.rows(0, stop), defaultdict(list)
    shapes = np.column_stack([rows.centre_px[:, -2:], *axes_from_covariance(rows.covariance_px2)]).round(3)
    for track, frame, shape in zip(rows.track_id.tolist(), rows.frame.tolist(), shapes.tolist(), strict=True):
        keys[track].append(Key(frame, *shape))
    parents = dict(zip(rows.track_id.tolist(), rows.parent_id.tolist(), strict=True))
    return {
        name: Drawn("ellipse", tuple(placed), parents[name], ended=placed[-1].frame < stop - 1, entered=True)
        for name, placed in keys.items()
    }
