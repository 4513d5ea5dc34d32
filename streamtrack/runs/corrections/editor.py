"""Corrections to one position of a run, as the review page and Python make them."""

import functools
import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from streamtrack.columns import Array
from streamtrack.detections import Detections
from streamtrack.ellipses import mahalanobis_squared
from streamtrack.errors import StreamtrackError
from streamtrack.runs.corrections import relinking
from streamtrack.runs.corrections.corrected import CorrectedPosition
from streamtrack.runs.corrections.draft import Draft, mark_of
from streamtrack.runs.corrections.journal import Edition
from streamtrack.runs.corrections.overlay import HAND_IDS, Mark, Overlay, Track
from streamtrack.runs.corrections.reshaping import ReadImage, Reshaper
from streamtrack.runs.corrections.review_queue import Doubt, Doubts

if TYPE_CHECKING:
    import pandas as pd

MIDDLE = 0.5
"""As a squared Mahalanobis distance: about a third of a cell's radius."""
FARTHEST_PX = 1e7
"""Where the size of the frames is not known."""
END_REASONS = ("died", "fused", "left", "lost")


class Corrections:
    """Each edit is stored at once, also while tracking goes on. One that is refused raises and changes nothing."""

    def __init__(
        self, position: CorrectedPosition, seen: int | None = None, read_image: ReadImage | None = None
    ) -> None:
        """With `seen`, an edit is refused if its tracks have changed since that revision.

        New outlines are measured on what `read_image` gives, and by default on the run's source.
        """
        self._position = position
        self._seen = seen
        self._read_image = read_image or _source_images(position)

    def cut(self, track: int, frame: int) -> int:
        """The track ends before `frame`. What follows becomes a new track, whose id is returned."""
        track, frame = _whole(track), _whole(frame)
        return self._edit(f"Cut track {track} at frame {frame}", lambda draft: draft.cut(track, frame))

    def join(self, track: int, later: int, frame: int | None = None) -> int:
        """`track` goes on as `later`, across any gap, and keeps its id. Joining a mother undoes her division.

        With `frame`, tracks that overlap in time are first cut there.
        """
        track, later, frame = _whole(track), _whole(later), None if frame is None else _whole(frame)
        self._edit(f"Joined track {track} to {later}", lambda draft: draft.join(track, later, frame))
        return track

    def set_parent(self, track: int, parent: int) -> None:
        """If the parent's track goes on past this birth, its later part becomes the sister."""
        track, parent = _whole(track), _whole(parent)
        if not parent:
            return self.remove_parent(track)
        self._edit(f"Made track {parent} the parent of {track}", lambda draft: draft.set_parent(track, parent))
        return None

    def remove_parent(self, track: int) -> None:
        track = _whole(track)
        self._edit(f"Removed the parent of track {track}", lambda draft: draft.remove_parent(track))

    def swap(self, track: int, other: int, frame: int) -> None:
        """From `frame` on, each of two cells gets the other's past: its earlier rows, its mother, or nothing."""
        track, other, frame = map(_whole, (track, other, frame))
        said = f"Swapped tracks {track} and {other} at frame {frame}"
        self._edit(said, lambda draft: relinking.swap(draft, track, other, frame))

    def divide(self, mother: int, daughter: int, frame: int, sister: int | None = None) -> None:
        """The cell that `daughter` has from `frame` on is born from `mother`, whatever it came from before.

        The sister is the mother's own later part, unless another is given.
        """
        mother, frame = map(_whole, (mother, frame))
        daughters = [_whole(name) for name in (daughter, sister) if name is not None]
        said = f"Divided track {mother} at frame {frame}"
        self._edit(said, lambda draft: relinking.divide(draft, mother, daughters, frame))

    def move_division(self, track: int, frame: int) -> int:
        """Make `frame` the daughters' first, in the nearer of this track's birth and its division. Returns the mother.

        In the frames between, the mother's outline is split or the daughters' outlines are merged.
        """
        track, frame = map(_whole, (track, frame))
        said = f"Moved the division of track {track} to frame {frame}"
        return self._edit(said, lambda draft: self._reshaper(draft).move_division(track, frame))

    def split(
        self, track: int, frame: int, until: int | None = None, y_px: float | None = None, x_px: float | None = None
    ) -> int:
        """The track's outline holds two cells, from `frame` to `until`. Returns the track of the second cell.

        `y_px` and `x_px` may say where either cell is in `frame`. Both are measured again from the pixels. The second
        is joined to a track that was lost beside it just before, and to one that appears beside it just after.
        """
        track, frame, until = map(_whole, (track, frame, frame if until is None else until))
        place = None if y_px is None and x_px is None else np.array([y_px, x_px], float)
        if place is not None and not np.isfinite(place).all():
            raise StreamtrackError("Give both y_px and x_px as numbers, or neither.")
        said = f"Split track {track} in {frames_in_words(frame, until)}"
        return self._edit(said, lambda draft: self._reshaper(draft).split(track, frame, until, place))

    def merge(self, track: int, other: int, frame: int, until: int | None = None) -> int:
        """Two tracks are pieces of one cell, from `frame` to `until`. Returns the track that has the whole cell.

        It is measured again from the pixels.
        """
        track, other, frame, until = map(_whole, (track, other, frame, frame if until is None else until))
        said = f"Merged track {other} into {track} in {frames_in_words(frame, until)}"
        return self._edit(said, lambda draft: self._reshaper(draft).merge(track, other, frame, until))

    def set_end(self, track: int, reason: str, frame: int | None = None) -> None:
        """Say why a track ends: died, fused, left or lost. With `frame`, that is its last, and later rows go."""
        track = _whole(track)
        if reason not in END_REASONS:
            raise StreamtrackError(f"{reason!r} is no reason for an end. Choose from: {', '.join(END_REASONS)}.")

        def work(draft: Draft) -> None:
            draft.set_end(track, reason, draft.last(track) if frame is None else _whole(frame))

        self._edit(f"Ended track {track} as {reason}" + ("" if frame is None else f" in frame {frame}"), work)

    def delete(self, track: int, descendants: bool = False) -> None:
        """With any rows that the tracker still adds to it. Its daughters stay, unless `descendants` go too."""
        track = _whole(track)
        said = f"Deleted track {track}" + " and its descendants" * bool(descendants)
        self._edit(said, lambda draft: draft.delete(track, descendants))

    def add(
        self,
        frame: int,
        y_px: float,
        x_px: float,
        track: int | None = None,
        diameter_px: float | None = None,
        z_px: float | None = None,
    ) -> int:
        """A missed cell, as part of `track` or as a new one. Returns the track's id.

        If a detection there belongs to no track, the cell gets its outline and measurements. If the place lies on
        another track's mask, that is split. Else the cell is a disc.
        """
        frame, track = _whole(frame), None if track is None else _whole(track)
        centre = [own for own in (z_px, y_px, x_px) if own is not None]

        def work(draft: Draft) -> int:
            draft.require_committed(frame)
            return draft.add(self._mark(draft, frame, centre, diameter_px), track)

        return self._edit(f"Added a cell in frame {frame}" + f" to track {track}" * bool(track), work)

    def accept(self, track: int, frame: int) -> None:
        """The link, division or start that leads to this row is right. Its confidence becomes 1.

        The frame after a track's last stands for its end.
        """
        track, frame = _whole(track), _whole(frame)
        self._edit(f"Accepted track {track} at frame {frame}", lambda draft: draft.accept(track, frame))

    def undo(self) -> str:
        """Takes back the last edit that stands, and says which."""
        self._position.require_same_run()
        return self._position.journal.undo().said

    def redo(self) -> str:
        """Makes the last undone edit again, and says which."""
        self._position.require_same_run()
        return self._position.journal.redo().said

    def history(self) -> "pd.DataFrame":
        """Every edit and undo, oldest first."""
        import pandas as pd

        edition = self._position.journal.read()
        standing = {edit.number for edit in edition.standing}
        rows = [
            (e.number, pd.Timestamp(e.at_s, unit="s", tz="UTC"), e.said, e.number in standing) for e in edition.entries
        ]
        return pd.DataFrame(rows, columns=["number", "time", "edit", "stands"])

    def queue(self, most: int = 100) -> "pd.DataFrame":
        """The decisions that are most worth a look, and that no one has accepted or corrected."""
        import pandas as pd

        return pd.DataFrame(Doubts(self._position).first(most), columns=list(Doubt._fields))

    def _edit(self, said: str, change: Callable[[Draft], int | None]) -> int:
        position, made = self._position, []
        position.require_same_run()

        def work(edition: Edition[Track]) -> tuple[str, dict[int, Track | None]]:
            overlay = position.overlay(edition)
            draft = Draft(position.original, overlay, edition.unused_id(overlay.first_id, overlay.first_id + HAND_IDS))
            made.append(change(draft) or 0)
            return said, draft.result()

        if not position.journal.read().facts:
            facts = {"first_id": first_hand_id(position.highest_id())}
            work(Edition(facts))  # so that an edit which is refused leaves no file
            position.journal.begin(facts)
        position.journal.append(work, self._seen)
        return made[-1]

    def _reshaper(self, draft: Draft) -> Reshaper:
        return Reshaper(self._position, draft, self._read_image)

    def _mark(self, draft: Draft, frame: int, centre: list[float], diameter_px: float | None) -> Mark:
        stored, metadata = self._position.original, self._position.metadata()
        far = np.array(metadata.shape or [FARTHEST_PX] * metadata.ndim)
        if len(centre) != len(far):
            raise StreamtrackError(f"This run is in {len(far)}D. Give z_px for a 3D run, and only then.")
        point = np.array(centre, float)
        if not ((point >= (-0.5 if metadata.shape else -far)) & (point <= far - 0.5)).all():
            raise StreamtrackError(
                f"x {point[-1]:.0f}, y {point[-2]:.0f} lies outside the frame. Choose a place in it."
            )
        if diameter_px is not None and not 1 <= diameter_px <= far.max():
            raise StreamtrackError(f"A cell cannot be {diameter_px} px wide. Give its diameter in pixels.")
        (piece,) = self._position.slices(masks=True, start=frame, stop=frame + 1)
        found = piece.detections
        rows = piece.rows
        there = (mahalanobis_squared(rows.centre_px - point, rows.covariance_px2) < MIDDLE) & ~rows.estimated
        if there.any():
            raise StreamtrackError(
                f"That is the middle of track {rows.track_id[there][0]}. Choose the missed cell's own."
            )
        used = rows.detections
        depth = mahalanobis_squared(found.centre_px - point, found.covariance_px2)
        depth[used[used >= 0]] = math.inf
        if found.masks is not None:
            pixel = tuple(np.minimum(point.round(), far - 1).astype(int))
            under = found.masks.paint(np.arange(1, len(found) + 1), piece.shape)[pixel] - 1
            covering = rows[(used == under).any(axis=1) & ~rows.estimated]
            if under >= 0 and len(covering) and diameter_px is None:
                return self._reshaper(draft).split_off(int(covering.track_id[0]), frame, point[-2:])
            has_lost_pixels = found.masks.total(found.masks.length, len(found)) < found.area_px
            if draft.overlay.outlines(frame):
                depth[has_lost_pixels] = math.inf
        if diameter_px is None and depth.min(initial=math.inf) <= len(point) + 2:
            k = int(depth.argmin())
            return mark_of(frame, found.centre_px[k], found.covariance_px2[k], False, k)
        disc = Detections.from_points([point], diameter_px or stored.scale_px(frame))
        return mark_of(frame, point, disc.covariance_px2[0], False)


class Trial(Corrections):
    """The same edits, tried without being stored or measured. `outcome` is what the last one would give."""

    def __init__(self, position: CorrectedPosition) -> None:
        super().__init__(position, read_image=lambda frame, channel: None)
        self.outcome = position.overlay()

    def _edit(self, said: str, change: Callable[[Draft], int | None]) -> int:
        edition = self._position.journal.read()
        first_id = edition.facts.get("first_id") or first_hand_id(self._position.highest_id())
        overlay = Overlay(edition.tracks, first_id)
        draft = Draft(self._position.original, overlay, edition.unused_id(first_id, first_id + HAND_IDS))
        made = change(draft)
        self.outcome = Overlay({**edition.tracks, **draft.changes}, first_id)
        return made or 0


def _source_images(position: CorrectedPosition) -> ReadImage:
    """Reads the images that a position was tracked from. The source is opened when the first is wanted."""

    @functools.cache
    def open_source() -> ReadImage:
        from streamtrack.footage import Footage
        from streamtrack.runs.reader import open_run

        return Footage.of_run(open_run(position.journal.file.parent), position.name).image

    def read_image(frame: int, channel: str) -> Array | None:
        return open_source()(frame, channel)

    return read_image


def frames_in_words(frame: int, until: int) -> str:
    """A span of frames, whichever of its ends comes first."""
    return f"frame {frame}" if frame == until else f"frames {min(frame, until)} to {max(frame, until)}"


def first_hand_id(highest_id: int) -> int:
    """Far above the tracker's ids, which go on growing while it runs."""
    return max(HAND_IDS, min(int(10 ** (len(str(highest_id)) + 1)), 10**9))


def _whole(number: Any) -> int:
    """A row of a table gives its ids as floats."""
    try:
        whole = int(number) if isinstance(number, float) and number.is_integer() else operator.index(number)
    except TypeError:
        whole = -1
    if not 0 <= whole < 2**31 - 1:
        raise StreamtrackError(f"{number!r} is no track or frame. Give a whole number from 0.")
    return whole
