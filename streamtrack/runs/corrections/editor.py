"""Corrections to one position of a run, as the review page and Python make them."""

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from streamtrack.errors import StreamtrackError
from streamtrack.runs.corrections import relinking
from streamtrack.runs.corrections.corrected import CorrectedPosition
from streamtrack.runs.corrections.draft import Draft
from streamtrack.runs.corrections.edited_tracks import Track
from streamtrack.runs.corrections.journal import History
from streamtrack.runs.corrections.merged_spans import merged_span
from streamtrack.runs.corrections.missed_cells import missed_cell
from streamtrack.runs.corrections.outline_cutter import ReadImage
from streamtrack.runs.corrections.overlay import RESERVED_IDS, Overlay
from streamtrack.runs.corrections.reshaping import Reshaper
from streamtrack.runs.corrections.review_queue import Question, ReviewQueue
from streamtrack.runs.corrections.tracing import Place, Tracer

if TYPE_CHECKING:
    import pandas as pd

END_REASONS = ("died", "fused", "left", "lost")
Change = Callable[[Draft], int | None]
"""Makes an edit in a draft, and returns the id of the track that results, if there is one."""


class Corrections:
    """Corrects the tracks of one position. Get it from `Run.corrections()`.

    Each edit is stored at once, also while tracking goes on. One that is refused raises and changes nothing.
    """

    def __init__(
        self, position: CorrectedPosition, read_image: ReadImage | None, seen_revision: int | None = None
    ) -> None:
        """New outlines are measured on the images that `read_image` gives.

        With `seen_revision`, an edit is refused if its tracks have changed since that revision.
        """
        self._position = position
        self._read_image = read_image
        self._seen_revision = seen_revision

    def cut(self, track: int, frame: int) -> int:
        """End a track before `frame`. What follows becomes a new track, whose id is returned."""
        track, frame = map(_whole, (track, frame))
        return self._edit(f"Cut track {track} at frame {frame}", lambda draft: draft.cut(track, frame))

    def join(self, track: int, later: int, frame: int | None = None) -> int:
        """Let `track` go on as `later`, across any gap. It keeps its id. Joining a mother undoes her division.

        With `frame`, tracks that overlap in time are first cut there.
        """
        track, later = map(_whole, (track, later))
        frame = None if frame is None else _whole(frame)
        self._edit(f"Joined track {track} to {later}", lambda draft: draft.join(track, later, frame))
        return track

    def set_parent(self, track: int, parent: int) -> None:
        """Give a track a mother. If the mother's track goes on past this birth, its later part becomes the sister."""
        track, parent = map(_whole, (track, parent))
        if parent:
            self._edit(f"Made track {parent} the parent of {track}", lambda draft: draft.set_parent(track, parent))
        else:
            self.remove_parent(track)

    def remove_parent(self, track: int, undo_division: bool = False) -> None:
        """Take a track from its mother. Its sister stays a daughter, or with `undo_division` is the mother herself."""
        track = _whole(track)

        def change(draft: Draft) -> None:
            mother = draft.track(track).parent
            draft.remove_parent(track)
            if undo_division:
                relinking.undo_lone_birth(draft, mother)

        self._edit(f"Removed the parent of track {track}", change)

    def swap(self, track: int, other: int, frame: int) -> None:
        """From `frame` on, give each of two cells the other's past: its earlier rows, its mother, or nothing."""
        track, other, frame = map(_whole, (track, other, frame))
        description = f"Swapped tracks {track} and {other} at frame {frame}"
        self._edit(description, lambda draft: relinking.swap(draft, track, other, frame))

    def divide(self, mother: int, daughter: int, frame: int, sister: int | None = None) -> None:
        """Let the cell that `daughter` has from `frame` on be born from `mother`, whatever it came from before.

        The sister is the mother's own later part, unless another is given.
        """
        mother, frame = map(_whole, (mother, frame))
        daughters = [_whole(track) for track in (daughter, sister) if track is not None]
        description = f"Divided track {mother} at frame {frame}"
        self._edit(description, lambda draft: relinking.divide(draft, mother, daughters, frame))

    def trace(self, places: Sequence[Sequence[float]]) -> int:
        """Say where a cell goes, whatever the tracker made of it. Returns the cell's track.

        Each place is (frame, y_px, x_px), or in a volume (frame, z_px, y_px, x_px). Two places are the same cell in
        two frames. Three are a mother in her last frame, and each daughter in any later one. A cell without an
        outline is added, and an outline that holds both daughters is split.
        """
        pointed = [self._place(place) for place in places]
        frames = [place.frame for place in pointed] or [0]
        what = "division" if len(pointed) == 3 else "cell"
        description = f"Traced a {what} in {frames_in_words(min(frames), max(frames))}"
        return self._edit(
            description, lambda draft: Tracer(self._position, draft, self._reshaper(draft)).trace(pointed)
        )

    def move_division(self, track: int, frame: int) -> int:
        """Make `frame` the daughters' first, in the nearer of this track's birth and its division. Returns the mother.

        In the frames between, the mother's outline is split or the daughters' outlines are merged.
        """
        track, frame = map(_whole, (track, frame))
        description = f"Moved the division of track {track} to frame {frame}"
        return self._edit(description, lambda draft: self._reshaper(draft).move_division(track, frame))

    def split(
        self, track: int, frame: int, until: int | None = None, y_px: float | None = None, x_px: float | None = None
    ) -> int:
        """Split an outline that holds two cells, from `frame` to `until`. Returns the track of the second cell.

        Without `until`, it is split in all the frames around `frame` in which it is suddenly larger. `y_px` and `x_px`
        may say where either cell is in `frame`. Both are measured again from the pixels. The second is joined to a
        track that was lost beside it just before, and to one that appears beside it just after.
        """
        track, frame = map(_whole, (track, frame))
        place_px = None if y_px is None and x_px is None else np.array([y_px, x_px], float)
        if place_px is not None and not np.isfinite(place_px).all():
            raise StreamtrackError("Give both y_px and x_px as numbers, or neither.")
        first, last = merged_span(self._position, track, frame) if until is None else (frame, _whole(until))
        if first != frame:
            place_px = None  # the cells were elsewhere then
        description = f"Split track {track} in {frames_in_words(first, last)}"
        return self._edit(description, lambda draft: self._reshaper(draft).split(track, first, last, place_px))

    def merge(self, track: int, other: int, frame: int, until: int | None = None) -> int:
        """Merge two tracks that are pieces of one cell, from `frame` to `until`. Returns the whole cell's track.

        The cell is measured again from the pixels.
        """
        track, other, frame = map(_whole, (track, other, frame))
        last = frame if until is None else _whole(until)
        description = f"Merged track {other} into {track} in {frames_in_words(frame, last)}"
        return self._edit(description, lambda draft: self._reshaper(draft).merge(track, other, frame, last))

    def set_end(self, track: int, reason: str, frame: int | None = None) -> None:
        """Say why a track ends: died, fused, left or lost. With `frame`, that is its last, and later rows go."""
        track = _whole(track)
        if reason not in END_REASONS:
            raise StreamtrackError(f"{reason!r} is no reason for an end. Choose from: {', '.join(END_REASONS)}.")
        description = f"Ended track {track} as {reason}"
        if frame is not None:
            description += f" in frame {frame}"

        def change(draft: Draft) -> None:
            draft.set_end(track, reason, draft.last(track) if frame is None else _whole(frame))

        self._edit(description, change)

    def delete(self, track: int, descendants: bool = False, undo_division: bool = False) -> None:
        """Delete a track, and any rows that the tracker still adds. Its daughters stay, unless `descendants` go too.

        Its sister stays a daughter, or with `undo_division` is the mother herself.
        """
        track = _whole(track)
        description = f"Deleted track {track}"
        if descendants:
            description += " and its descendants"

        def change(draft: Draft) -> None:
            mother = draft.track(track).parent
            draft.delete(track, descendants)
            if mother and undo_division:
                relinking.undo_lone_birth(draft, mother)

        self._edit(description, change)

    def add(
        self,
        frame: int,
        y_px: float,
        x_px: float,
        track: int | None = None,
        diameter_px: float | None = None,
        z_px: float | None = None,
    ) -> int:
        """Add a missed cell, as part of `track` or as a new track. Returns the track's id.

        If a detection there belongs to no track, the cell gets its outline and measurements. If the place lies on
        another track's mask, that is split, and the cell goes on from any track just lost there. Else it is a disc.
        """
        frame = _whole(frame)
        track = None if track is None else _whole(track)
        place_px = np.array([y_px, x_px] if z_px is None else [z_px, y_px, x_px], float)
        description = f"Added a cell in frame {frame}"
        if track:
            description += f" to track {track}"

        def change(draft: Draft) -> int:
            draft.require_committed(frame)
            reshaper = self._reshaper(draft)
            mark = missed_cell(self._position, reshaper, frame, place_px, diameter_px)
            if track is None and mark.outline:  # it was hidden in another's mask, so its own track may be lost nearby
                return draft.add(mark, next(iter(reshaper.lost_before([mark])), None))
            return draft.add(mark, track)

        return self._edit(description, change)

    def accept(self, track: int, frame: int) -> None:
        """Record that the link, division or start that leads to this row is right. Its confidence becomes 1.

        The frame after a track's last stands for its end.
        """
        track, frame = map(_whole, (track, frame))
        self._edit(f"Accepted track {track} at frame {frame}", lambda draft: draft.accept(track, frame))

    def undo(self) -> str:
        """Take back the last edit that stands, and return its description."""
        self._position.require_same_run()
        return self._position.journal.undo().description

    def redo(self) -> str:
        """Make the last undone edit again, and return its description."""
        self._position.require_same_run()
        return self._position.journal.redo().description

    def history(self) -> "pd.DataFrame":
        """A table of every edit and undo, oldest first, with the columns number, time, edit and stands."""
        import pandas as pd

        history = self._position.journal.read()
        standing = {edit.number for edit in history.standing}
        rows = [
            (edit.number, pd.Timestamp(edit.at_s, unit="s", tz="UTC"), edit.description, edit.number in standing)
            for edit in history.entries
        ]
        return pd.DataFrame(rows, columns=["number", "time", "edit", "stands"])

    def queue(self, most: int = 100) -> "pd.DataFrame":
        """A table of the decisions that are most worth a look, and that no one has accepted or corrected."""
        import pandas as pd

        return pd.DataFrame(ReviewQueue(self._position).first(most), columns=list(Question._fields))

    def _edit(self, description: str, change: Change) -> int:
        """Make a change in a draft and store it. Returns the id of the track that results, or 0."""
        position = self._position
        position.require_same_run()
        resulting_id = 0

        def make_edit(history: History[Track]) -> tuple[str, dict[int, Track | None]]:
            nonlocal resulting_id
            draft = self._draft(history)
            resulting_id = change(draft) or 0
            return description, draft.result()

        if position.journal.read().header:
            position.journal.append(make_edit, self._seen_revision)
        else:
            header = {"first_id": first_reserved_id(position.highest_id())}
            position.journal.begin_with(header, make_edit, self._seen_revision)
        return resulting_id

    def _draft(self, history: History[Track]) -> Draft:
        overlay = self._position.overlay(history)
        unused_id = history.unused_id(overlay.first_id, overlay.first_id + RESERVED_IDS)
        return Draft(self._position.original, overlay, unused_id)

    def _reshaper(self, draft: Draft) -> Reshaper:
        return Reshaper(self._position, draft, self._read_image)

    def _place(self, numbers: Sequence[float]) -> Place:
        """One of the places of a trace, checked."""
        ndim = self._position.metadata().ndim
        if len(numbers) not in (3, 1 + ndim) or not np.isfinite(numbers).all():
            raise StreamtrackError(f"{numbers!r} is no place in this {ndim}D run. Give (frame, y_px, x_px).")
        return Place(_whole(numbers[0]), np.array(numbers[1:], float))


class Trial(Corrections):
    """Tries edits without storing them or measuring their outlines. `outcome` is what the last one would give."""

    def __init__(self, position: CorrectedPosition) -> None:
        super().__init__(position, read_image=None)
        history = position.journal.read()
        self._history = history if history.header else History({"first_id": first_reserved_id(position.highest_id())})
        self.outcome = position.overlay()

    def _edit(self, description: str, change: Change) -> int:
        draft = self._draft(self._history)
        resulting_id = change(draft) or 0
        self.outcome = Overlay({**self._history.tracks, **draft.changes}, draft.overlay.first_id)
        return resulting_id


def frames_in_words(frame: int, until: int) -> str:
    """A span of frames in words, whichever of its ends comes first."""
    return f"frame {frame}" if frame == until else f"frames {min(frame, until)} to {max(frame, until)}"


def first_reserved_id(highest_id: int) -> int:
    """The first id for the tracks that corrections make. It is far above the tracker's, which grow while it runs."""
    next_power_but_one = int(10 ** (len(str(highest_id)) + 1))
    return max(RESERVED_IDS, min(next_power_but_one, 10**9))


def _whole(number: Any) -> int:
    """A track id or a frame as an int. A row of a table gives them as floats."""
    try:
        whole = int(number) if isinstance(number, float) and number.is_integer() else operator.index(number)
    except TypeError:
        whole = -1
    if not 0 <= whole < 2**31 - 1:
        raise StreamtrackError(f"{number!r} is no track or frame. Give a whole number from 0.")
    return whole
