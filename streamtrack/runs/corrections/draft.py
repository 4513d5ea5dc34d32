"""The rules of correcting: what each edit does to the tracks, and which edits would make an impossible lineage.

After every edit each track has a row in every frame of its life, and a mother has at most two daughters, who begin in
the frame after her last. Whatever an edit leaves between two seen rows is bridged with estimated rows, and estimated
rows that no longer lead anywhere are taken away.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamtrack.columns import Floats
from streamtrack.errors import StreamtrackError
from streamtrack.runs.corrections.edited_tracks import OPEN, Mark, Span, Track, decided, within
from streamtrack.runs.corrections.overlay import Overlay
from streamtrack.runs.corrections.part_reader import PartReader
from streamtrack.runs.position import Position

EXPLAINED_ENDS = ("left", "died", "fused")
"""The tracker's reasons for an end, which an answer that accepts the end keeps."""


class Draft:
    """One edit in the making. If one of its methods raises, the draft is thrown away."""

    def __init__(self, stored: Position, overlay: Overlay, unused_id: int) -> None:
        """`overlay` holds the edits so far, and new tracks are numbered from `unused_id`."""
        metadata = stored.metadata()
        self.overlay = overlay
        self.changes: dict[int, Track | None] = {}
        """The new definition of each track that has been touched. It is None for a track that is gone."""
        self._stored = stored
        self._unused_id = unused_id
        self._frontier = metadata.frontier
        self._is_finished = metadata.finished
        self._provisional_hint = "" if metadata.finished else " What is provisional cannot be corrected yet."
        self._reader = PartReader(stored, overlay, metadata.frontier)
        self._record = functools.cache(lambda track_id: stored.record(overlay.stored_id(track_id)))
        self._answered_starts: set[int] = set()
        self._answered_ends: set[int] = set()

    def result(self) -> dict[int, Track | None]:
        """The changed tracks. A loose start or end is open if this edit made it, and else stays as it was."""
        unedited = Draft(self._stored, self.overlay, self._unused_id)
        former = {track_id: unedited.track(track_id) for track_id in self.changes if unedited.exists(track_id)}
        loose_starts = {_first_row(track): track for track in former.values() if not track.parent}
        loose_ends = {_last_row(track): track for track_id, track in former.items() if not unedited.daughters(track_id)}
        result = dict(self.changes)
        for track_id, track in self.changes.items():
            if track:
                track = self._with_start_noted(track_id, track, loose_starts.get(_first_row(track)))
                result[track_id] = self._with_end_noted(track_id, track, loose_ends.get(_last_row(track)))
        return result

    def exists(self, track_id: int) -> bool:
        """Whether there is a committed track of this id."""
        edited = self._edited_tracks()
        return bool(edited[track_id] if track_id in edited else self._record(track_id))

    def track(self, track_id: int) -> Track:
        """A track as it now stands. Raises if there is none of this id."""
        if track_id in self.changes or track_id in self.overlay.tracks:
            track = self.changes.get(track_id, self.overlay.tracks.get(track_id))
        elif record := self._record(track_id):
            mother = int(self.overlay.heirs(np.array([record.parent_id]))[0])
            track = Track((Span(track_id, record.first_frame, OPEN),), mother, track_id)
        else:
            raise StreamtrackError(f"There is no committed track {track_id}.{self._provisional_hint}")
        if track is None:
            raise StreamtrackError(f"Track {track_id} is gone: it was deleted, or joined to another.")
        ending = self._record(track.ends_as) if track.last == OPEN else None
        if ending and ending.last_frame is not None and ending.end_reason != "run ended":  # a run may go on after all
            return replace(track, parts=within(track.parts, 0, ending.last_frame))
        return track

    def daughters(self, track_id: int) -> list[int]:
        """The ids of a track's daughters, in order."""
        edited = self._edited_tracks()
        daughters = [other_id for other_id, track in edited.items() if track and track.parent == track_id]
        stored_mother = self.overlay.stored_id(self.track(track_id).ends_as)
        if stored_mother:
            stored_daughters = map(self.overlay.shown_id, self._stored.daughter_ids(stored_mother))
            daughters += [daughter for daughter in stored_daughters if daughter not in edited]
        return sorted(daughters)

    def first(self, track_id: int) -> int:
        """A track's first frame."""
        return self.track(track_id).first

    def last(self, track_id: int) -> int:
        """A track's last committed frame."""
        return min(self.track(track_id).last, self._frontier)

    def life(self, track_id: int) -> str:
        """A track's frames, in words."""
        return f"frames {self.first(track_id)} to {self.last(track_id)}"

    def centre_px(self, track_id: int, frame: int) -> Floats:
        """Where a track is in this frame, or in the nearest of its frames."""
        nearest = min(max(frame, self.first(track_id)), self.last(track_id))
        return np.array(self._reader.cell(self.track(track_id).parts, nearest).centre_px)

    def is_seen_before(self, track_id: int, frame: int) -> bool:
        """Whether a track has a row before this frame that is no estimate."""
        return bool(self._reader.seen_before(self.track(track_id).parts, frame))

    def is_seen_from(self, track_id: int, frame: int) -> bool:
        """Whether a track has a row in this frame or later that is no estimate."""
        return bool(self._reader.seen_from(self.track(track_id).parts, frame))

    def require_committed(self, frame: int) -> None:
        """Raise unless the frame is committed."""
        if not 0 <= frame <= self._frontier:
            raise StreamtrackError(
                f"There is no committed frame {frame}: the last is {self._frontier}.{self._provisional_hint}"
            )

    def cut(self, track_id: int, frame: int) -> int:
        """End a track before this frame. Returns the id of the later part, which gets any daughters."""
        track = self.track(track_id)
        daughters = self.daughters(track_id)
        self.require_committed(frame)
        before = self._reader.seen_before(track.parts, frame)
        after = self._reader.seen_from(track.parts, frame)
        if not before or not after:
            raise StreamtrackError(
                f"Track {track_id} lives in {self.life(track_id)}, and is not seen both before frame {frame} and from "
                "it on. There is nothing to cut there."
            )
        self.changes[track_id] = Track(before, track.parent)
        later_id = self._register(Track(decided(after), 0, track.ends_as))
        self._hand_over(daughters, later_id)
        return later_id

    def join(self, earlier_id: int, later_id: int, frame: int | None = None) -> None:
        """Make two tracks one, under the earlier id. With a frame, tracks that overlap in time are first cut there."""
        if earlier_id == later_id:
            raise StreamtrackError(f"Track {earlier_id} cannot be joined to itself. Choose another.")
        if frame is not None and self.track(earlier_id).last >= self.first(later_id):
            self.require_committed(frame)
            if self.is_seen_before(later_id, frame):
                later_id = self.cut(later_id, frame)
            if self.is_seen_from(earlier_id, frame):
                self.cut(earlier_id, frame)
        self._require_joinable(earlier_id, later_id)
        earlier = self.track(earlier_id)
        later = self.track(later_id)
        for daughter in self.daughters(earlier_id):
            if daughter != later_id:
                self._orphan(daughter)
        next_generation = self.daughters(later_id)
        before = self._reader.seen_before(earlier.parts) or earlier.parts
        after = self._reader.seen_from(later.parts) or later.parts
        self.changes[later_id] = None
        self.changes[earlier_id] = Track(self._reader.bridged(before, after), earlier.parent, later.ends_as)
        self._hand_over(next_generation, earlier_id)

    def set_parent(self, daughter: int, mother: int) -> None:
        """Give a track a mother. If the mother's track goes on past the birth, its later part becomes the sister."""
        present_mother = self.track(daughter).parent
        if mother == daughter:
            raise StreamtrackError(f"Track {daughter} cannot be its own parent. Choose another.")
        if present_mother:
            raise StreamtrackError(
                f"Track {daughter} is born from track {present_mother} already. "
                "Choose another, or remove its parent first."
            )
        birth = self.first(daughter)
        if self.first(mother) >= birth:
            raise StreamtrackError(
                f"Track {mother} begins in frame {self.first(mother)}, so it cannot be the mother of track {daughter}, "
                f"which begins in frame {birth}. A mother comes first."
            )
        sisters = [self.cut(mother, birth)] if self.is_seen_from(mother, birth) else self.daughters(mother)
        if len(sisters) > 1:
            raise StreamtrackError(
                f"Track {mother} has two daughters already, {sisters[0]} and {sisters[1]}. Remove one's parent first."
            )
        self.divide(mother, [daughter, *sisters])

    def divide(self, mother: int, daughters: list[int], birth: int | None = None) -> None:
        """Make these tracks the daughters of one that ends before them, and fill the frames between with estimates.

        They are born in the frame `birth`, or else when the first of them is seen.
        """
        mother_track = self.track(mother)
        mother_parts = self._reader.seen_before(mother_track.parts) or mother_track.parts
        tracks = {daughter: self.track(daughter) for daughter in daughters}
        seen = {daughter: self._reader.seen_from(track.parts) or track.parts for daughter, track in tracks.items()}
        if birth is None:
            birth = min(parts[0].first for parts in seen.values())
        for daughter, parts in seen.items():
            gap = self._reader.estimates(mother_parts, parts, birth)
            self.changes[mother] = Track(mother_parts + within(gap, 0, birth - 1), mother_track.parent)
            self.changes[daughter] = Track(within(gap, birth, OPEN) + decided(parts), mother, tracks[daughter].ends_as)

    def remove_parent(self, track_id: int) -> None:
        """Take a track from its mother. Its sister stays a daughter."""
        mother = self.track(track_id).parent
        if not mother:
            raise StreamtrackError(f"Track {track_id} has no parent to remove.")
        self._orphan(track_id)
        self._settle_mother(mother)

    def delete(self, track_id: int, descendants: bool) -> None:
        """Remove a track. Its daughters stay without a mother, unless the `descendants` go too."""
        mother = self.track(track_id).parent
        for daughter in self.daughters(track_id):
            self._orphan(daughter)
            if descendants:
                self.delete(daughter, descendants=True)
        self.changes[track_id] = None
        if mother:
            self._settle_mother(mother)

    def add(self, mark: Mark, track_id: int | None) -> int:
        """Put a row into a track that lacks it, or else into a new track. Returns the track's id."""
        if track_id is None:
            return self.new_track([mark])
        track = self.track(track_id)
        frame = mark.frame
        if track.first <= frame <= track.last and not self._reader.cell(track.parts, frame).estimated:
            raise StreamtrackError(
                f"Track {track_id} has a cell in frame {frame} already. Add this one as a new track."
            )
        is_before_birth = frame < track.first and track.parent
        if is_before_birth or (frame > track.last and self.daughters(track_id)):
            event = "is born" if is_before_birth else "divides"
            raise StreamtrackError(
                f"Track {track_id} lives in {self.life(track_id)}, and {event} there. "
                f"It cannot have a cell in frame {frame}."
            )
        before = self._reader.seen_before(track.parts, frame) or within(track.parts, 0, frame - 1)
        after = self._reader.seen_from(track.parts, frame + 1) or within(track.parts, frame + 1, OPEN)
        parts = self._reader.bridged(self._reader.bridged(before, (mark,)), after)
        self.changes[track_id] = Track(parts, track.parent, track.ends_as if frame <= track.last else 0)
        return track_id

    def new_track(self, marks: Sequence[Mark]) -> int:
        """Make a track of these rows, with any gaps bridged. Returns its id."""
        return self._register(Track(self._reader.chained(marks)))

    def put(self, track_id: int, marks: Sequence[Mark]) -> None:
        """Replace a track's rows by these, from the first of their frames to the last."""
        track = self.track(track_id)
        before = within(track.parts, 0, marks[0].frame - 1)
        after = within(track.parts, marks[-1].frame + 1, OPEN)
        self.changes[track_id] = replace(track, parts=before + self._reader.chained(marks) + decided(after))

    def take_out(self, track_id: int, first: int, last: int) -> int:
        """Remove a track's rows in these frames. Returns the id of what follows them, or 0 if nothing does."""
        reaches_end_of_run = self._is_finished and last >= self._frontier
        goes_on = not reaches_end_of_run and self.is_seen_from(track_id, last + 1)
        if self.is_seen_before(track_id, first):
            if not self.is_seen_from(track_id, first):
                return 0
            track_id = self.cut(track_id, first)
        if not goes_on:
            self.delete(track_id, descendants=False)
            return 0
        if self.track(track_id).parent:
            self.remove_parent(track_id)
        track = self.track(track_id)
        self.changes[track_id] = Track(decided(self._reader.seen_from(track.parts, last + 1)), 0, track.ends_as)
        return track_id

    def set_end(self, track_id: int, reason: str, frame: int) -> None:
        """End a track in this frame, for this reason. Any later rows are removed."""
        self.require_committed(frame)
        if self.daughters(track_id):
            raise StreamtrackError(f"Track {track_id} divides. Cut it first, or remove its daughters' parent.")
        if not self.first(track_id) <= frame <= self.last(track_id):
            raise StreamtrackError(
                f"Track {track_id} lives in {self.life(track_id)}, so it cannot end in frame {frame}."
            )
        track = self.track(track_id)
        parts = self._reader.seen_before(track.parts, frame + 1) or within(track.parts, 0, frame)
        self.changes[track_id] = Track(parts, track.parent, end_reason=reason)
        self._answered_ends.add(track_id)

    def accept(self, track_id: int, frame: int) -> None:
        """Record that what leads to a row is right. The frame after a track's last stands for its end.

        A division is accepted for both daughters.
        """
        track = self.track(track_id)
        if frame == track.last + 1:
            self._accept_end(track_id, frame)
            return
        self.require_committed(frame)
        if not track.first <= frame <= track.last:
            raise StreamtrackError(
                f"Track {track_id} lives in {self.life(track_id)}, so it has nothing in frame {frame}."
            )
        if frame == track.first:
            self._answered_starts.add(track_id)
        if track.parent and not self.is_seen_before(track_id, frame):
            for daughter in self.daughters(track.parent):
                self._accept_step(daughter, self.first(daughter))
        else:
            self._accept_step(track_id, frame)

    def _accept_step(self, track_id: int, frame: int) -> None:
        """Mark a row as decided. The estimated rows on the way to it stand or fall with it."""
        track = self.track(track_id)
        parts = self._reader.seen_before(track.parts, frame)
        next_frame = parts[-1].last + 1 if parts else track.first
        while next_frame < self.last(track_id) and self._reader.cell(track.parts, next_frame).estimated:
            parts += decided(within(track.parts, next_frame, next_frame))
            next_frame += 1
        self.changes[track_id] = replace(track, parts=parts + decided(within(track.parts, next_frame, OPEN)))

    def _accept_end(self, track_id: int, frame_after: int) -> None:
        """Record that a track ends before this frame, or that its division there is right."""
        self.require_committed(frame_after - 1)
        daughters = self.daughters(track_id)
        if daughters:
            self.accept(daughters[0], frame_after)
            return
        track = self.track(track_id)
        reason = track.end_reason
        ending = self._record(track.ends_as)
        if ending and ending.last_frame == track.last and ending.end_reason in EXPLAINED_ENDS:
            reason = ending.end_reason or ""
        self.changes[track_id] = replace(track, ends_as=0, end_reason=reason)
        self._answered_ends.add(track_id)

    def _require_joinable(self, earlier_id: int, later_id: int) -> None:
        if self.track(earlier_id).last >= self.first(later_id):
            raise StreamtrackError(
                f"Track {earlier_id} lives in {self.life(earlier_id)} and track {later_id} in {self.life(later_id)}. "
                "The first must end before the second begins. Cut one of them, or join them the other way round."
            )
        daughters = self.daughters(earlier_id)
        if daughters and later_id not in daughters:
            raise StreamtrackError(
                f"Track {earlier_id} divides, so it cannot also go on. Remove its daughters' parent first."
            )
        mother = self.track(later_id).parent
        if mother not in (0, earlier_id):
            raise StreamtrackError(f"Track {later_id} is born from track {mother}. Remove its parent first.")

    def _with_start_noted(self, track_id: int, track: Track, former: Track | None) -> Track:
        """Set `open_start`. `former` is the track that had the same loose start before this edit, if any."""
        is_loose = not track.parent and track_id not in self._answered_starts
        return replace(track, open_start=is_loose and (former is None or former.open_start))

    def _with_end_noted(self, track_id: int, track: Track, former: Track | None) -> Track:
        """Set `open_end` and `end_reason`. `former` is the track that had the same loose end before, if any."""
        if track_id in self._answered_ends:
            return replace(track, open_end=False)
        if track.last == OPEN or self.daughters(track_id):
            return replace(track, open_end=False, end_reason="")
        if former and former.ends_as == track.ends_as:
            return replace(track, open_end=former.open_end, end_reason=former.end_reason)
        return replace(track, open_end=True, end_reason="")

    def _edited_tracks(self) -> dict[int, Track | None]:
        return {**self.overlay.tracks, **self.changes}

    def _orphan(self, track_id: int) -> None:
        """Take a track's mother away, and with her the estimated rows that led from her."""
        track = self.track(track_id)
        self.changes[track_id] = Track(decided(self._reader.seen_from(track.parts) or track.parts), 0, track.ends_as)

    def _settle_mother(self, mother: int) -> None:
        """Fit the estimated rows of a mother who has lost a daughter to what she has left."""
        daughters = self.daughters(mother)
        if daughters:
            self.divide(mother, daughters)
        else:
            track = self.track(mother)
            self.changes[mother] = Track(self._reader.seen_before(track.parts) or track.parts, track.parent)

    def _hand_over(self, daughters: list[int], mother: int) -> None:
        for daughter in daughters:
            self.changes[daughter] = replace(self.track(daughter), parent=mother)

    def _register(self, track: Track) -> int:
        """Give a new track the next unused id, and return that."""
        track_id = self._unused_id
        self._unused_id += 1
        self.changes[track_id] = track
        return track_id


def _first_row(track: Track) -> tuple[int, object]:
    """What identifies a track's first row, whichever track it belongs to."""
    head = track.parts[0]
    return head.first, head.source if isinstance(head, Span) else head.centre_px


def _last_row(track: Track) -> tuple[int, object]:
    """What identifies a track's last row, whichever track it belongs to."""
    tail = track.parts[-1]
    return tail.last, tail.source if isinstance(tail, Span) else tail.centre_px
