"""Corrections to one position of a run, as the review page and Python make them."""

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from streamtrack.detections import Detections
from streamtrack.ellipses import mahalanobis_squared
from streamtrack.errors import StreamtrackError
from streamtrack.runs.corrected import CorrectedPosition
from streamtrack.runs.doubts import Doubt, Doubts
from streamtrack.runs.draft import Draft, mark_of
from streamtrack.runs.journal import Edition
from streamtrack.runs.overlay import HAND_IDS, Mark, Overlay, Track

if TYPE_CHECKING:
    import pandas as pd

MIDDLE = 0.5
"""As a squared Mahalanobis distance: about a third of a cell's radius."""
FARTHEST_PX = 1e7
"""Where the size of the frames is not known."""


class Corrections:
    """Each edit is stored at once, also while tracking goes on. One that is refused raises and changes nothing."""

    def __init__(self, position: CorrectedPosition, seen: int | None = None) -> None:
        """With `seen`, an edit is refused if its tracks have changed since that revision."""
        self._position, self._seen = position, seen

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

        If a detection there belongs to no track, the cell gets its outline and measurements. Else it is a disc.
        """
        frame, track = _whole(frame), None if track is None else _whole(track)
        centre = [own for own in (z_px, y_px, x_px) if own is not None]

        def work(draft: Draft) -> int:
            draft.require_committed(frame)
            return draft.add(self._mark(draft.overlay, frame, centre, diameter_px), track)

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
            return said, draft.changes

        if not position.journal.read().facts:
            facts = {"first_id": first_hand_id(position.highest_id())}
            work(Edition(facts))  # so that an edit which is refused leaves no file
            position.journal.begin(facts)
        position.journal.append(work, self._seen)
        return made[-1]

    def _mark(self, overlay: Overlay, frame: int, centre: list[float], diameter_px: float | None) -> Mark:
        stored, facts = self._position.original, self._position.facts()
        far = np.array(facts["shape"] or [FARTHEST_PX] * facts["ndim"])
        if len(centre) != len(far):
            raise StreamtrackError(f"This run is in {len(far)}D. Give z_px for a 3D run, and only then.")
        point = np.array(centre, float)
        if not ((point >= (-0.5 if facts["shape"] else -far)) & (point <= far - 0.5)).all():
            raise StreamtrackError(
                f"x {point[-1]:.0f}, y {point[-2]:.0f} lies outside the frame. Choose a place in it."
            )
        if diameter_px is not None and not 1 <= diameter_px <= far.max():
            raise StreamtrackError(f"A cell cannot be {diameter_px} px wide. Give its diameter in pixels.")
        (piece,) = stored.slices(start=frame, stop=frame + 1)
        found, rows = piece.detections, overlay.rows(piece.rows, frame, frame + 1)
        there = (mahalanobis_squared(rows.centre_px - point, rows.covariance_px2) < MIDDLE) & ~rows.estimated
        if there.any():
            raise StreamtrackError(
                f"That is the middle of track {rows.track_id[there][0]}. Choose the missed cell's own."
            )
        used = rows.detections
        depth = mahalanobis_squared(found.centre_px - point, found.covariance_px2)
        depth[used[used >= 0]] = math.inf
        if diameter_px is None and depth.min(initial=math.inf) <= len(point) + 2:
            k = int(depth.argmin())
            return mark_of(frame, found.centre_px[k], found.covariance_px2[k], False, k)
        disc = Detections.from_points([point], diameter_px or stored.scale_px(frame))
        return mark_of(frame, point, disc.covariance_px2[0], False)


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
