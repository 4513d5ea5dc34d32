"""The rules of correcting: what each edit does to the tracks, and which edits would make an impossible lineage.

After every edit each track has a row in every frame of its life, and a mother has at most two daughters, who begin in
the frame after her last. Whatever an edit leaves between two sightings is bridged with estimated rows, and estimated
rows that no longer lead anywhere are taken away.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamtrack.columns import Floats
from streamtrack.errors import StreamtrackError
from streamtrack.runs.corrections.overlay import EXPLAINED_ENDS, OPEN, Mark, Overlay, Parts, Span, Track
from streamtrack.runs.position import Position


class Draft:
    """One edit in the making. If it raises, the draft is thrown away."""

    def __init__(self, stored: Position, overlay: Overlay, unused_id: int) -> None:
        self._stored, self.overlay, self._unused_id = stored, overlay, unused_id
        metadata = stored.metadata()
        self._frontier: int = metadata.frontier
        self._yet = "" if metadata.finished else " What is provisional cannot be corrected yet."
        self._rows_at = functools.cache(lambda frame: stored.rows(frame, frame + 1))
        self._record = functools.cache(lambda name: stored.record(overlay.stored(name)))
        self._is_finished: bool = metadata.finished
        self.changes: dict[int, Track | None] = {}
        self._answered_starts: set[int] = set()
        self._answered_ends: set[int] = set()

    def result(self) -> dict[int, Track | None]:
        """The changed tracks. A loose start or end is open if this edit made it, and else stays as it was."""
        earlier = Draft(self._stored, self.overlay, self._unused_id)
        former = {name: earlier.track(name) for name in self.changes if earlier.exists(name)}
        starts = {_start_of(track): track for track in former.values() if not track.parent}
        ends = {_end_of(track): track for name, track in former.items() if not earlier.daughters(name)}
        result = dict(self.changes)
        for name, track in self.changes.items():
            if not track:
                continue
            same_start = starts.get(_start_of(track))
            same_end = ends.get(_end_of(track))
            has_loose_start = not track.parent and name not in self._answered_starts
            track = replace(track, open_start=has_loose_start and (not same_start or same_start.open_start))
            if name in self._answered_ends:
                result[name] = replace(track, open_end=False)
            elif track.parts[-1].last == OPEN or self.daughters(name):
                result[name] = replace(track, open_end=False, end_reason="")
            elif same_end and same_end.ends_as == track.ends_as:
                result[name] = replace(track, open_end=same_end.open_end, end_reason=same_end.end_reason)
            else:
                result[name] = replace(track, open_end=True, end_reason="")
        return result

    def exists(self, name: int) -> bool:
        """Whether there is a committed track of this id."""
        edited = {**self.overlay.tracks, **self.changes}
        return bool(edited[name] if name in edited else self._record(name))

    def first(self, name: int) -> int:
        """A track's first frame."""
        return self.track(name).parts[0].first

    def last(self, name: int) -> int:
        """A track's last committed frame."""
        return min(self.track(name).parts[-1].last, self._frontier)

    def life(self, name: int) -> str:
        """A track's frames, in words."""
        return self._life(self.track(name))

    def centre_px(self, name: int, frame: int) -> Floats:
        """Where a track is in this frame, or in the nearest of its frames."""
        nearest = min(max(frame, self.first(name)), self.last(name))
        return np.array(self.cell(self.track(name).parts, nearest).centre_px)

    def is_seen_before(self, name: int, frame: int) -> bool:
        """Whether a track has a row before this frame that is no estimate."""
        return bool(self._seen_end(_within(self.track(name).parts, 0, frame - 1)))

    def is_seen_from(self, name: int, frame: int) -> bool:
        """Whether a track has a row in this frame or later that is no estimate."""
        return bool(self._seen_start(_within(self.track(name).parts, frame, OPEN)))

    def track(self, name: int) -> Track:
        if name in self.changes or name in self.overlay.tracks:
            track = self.changes.get(name, self.overlay.tracks.get(name))
        elif record := self._record(name):
            mother = int(self.overlay.heirs(np.array([record.parent_id]))[0])
            track = Track((Span(name, record.first_frame, OPEN),), mother, name)
        else:
            raise StreamtrackError(f"There is no committed track {name}.{self._yet}")
        if track is None:
            raise StreamtrackError(f"Track {name} is gone: it was deleted, or joined to another.")
        ending = self._record(track.ends_as) if track.parts[-1].last == OPEN else None
        if ending and ending.last_frame is not None and ending.end_reason != "run ended":  # a run may go on after all
            return replace(track, parts=_within(track.parts, 0, ending.last_frame))
        return track

    def daughters(self, name: int) -> list[int]:
        edited = {**self.overlay.tracks, **self.changes}
        ends_as = self.overlay.stored(self.track(name).ends_as)
        stored = map(self.overlay.named, self._stored.daughter_ids(ends_as) if ends_as else ())
        return sorted(
            [*(k for k in stored if k not in edited), *(k for k, t in edited.items() if t and t.parent == name)]
        )

    def cut(self, name: int, frame: int) -> int:
        """Returns the id of the later part."""
        track, daughters = self.track(name), self.daughters(name)
        self.require_committed(frame)
        before = self._seen_end(_within(track.parts, 0, frame - 1))
        after = self._seen_start(_within(track.parts, frame, OPEN))
        if not before or not after:
            raise StreamtrackError(
                f"Track {name} lives in {self._life(track)}, and is not seen both before frame {frame} and from it on. "
                "There is nothing to cut there."
            )
        self.changes[name] = Track(before, track.parent)
        return self._hand_over(daughters, self._new(Track(_decided(after), 0, track.ends_as)))

    def join(self, name: int, later: int, frame: int | None = None) -> None:
        """With a frame, tracks that overlap in time are first cut there."""
        if name == later:
            raise StreamtrackError(f"Track {name} cannot be joined to itself. Choose another.")
        if frame is not None and self.track(name).parts[-1].last >= self.track(later).parts[0].first:
            self.require_committed(frame)
            if self._seen_end(_within(self.track(later).parts, 0, frame - 1)):
                later = self.cut(later, frame)
            if self.track(name).parts[-1].last >= frame and self._seen_start(
                _within(self.track(name).parts, frame, OPEN)
            ):
                self.cut(name, frame)
        first, second, daughters = self.track(name), self.track(later), self.daughters(name)
        if first.parts[-1].last >= second.parts[0].first:
            raise StreamtrackError(
                f"Track {name} lives in {self._life(first)} and track {later} in {self._life(second)}. "
                "The first must end before the second begins. Cut one of them, or join them the other way round."
            )
        if daughters and later not in daughters:
            raise StreamtrackError(
                f"Track {name} divides, so it cannot also go on. Remove its daughters' parent first."
            )
        if second.parent not in (0, name):
            raise StreamtrackError(f"Track {later} is born from track {second.parent}. Remove its parent first.")
        for sister in daughters:
            if sister != later:
                self._orphan(sister)
        grandchildren, before, after = (
            self.daughters(later),
            self._seen_end(first.parts),
            self._seen_start(second.parts),
        )
        self.changes[later] = None
        self.changes[name] = Track(
            self._bridged(before or first.parts, after or second.parts), first.parent, second.ends_as
        )
        self._hand_over(grandchildren, name)

    def set_parent(self, name: int, mother: int) -> None:
        """If the mother's track goes on past the birth, its later part becomes the sister."""
        track = self.track(name)
        if mother == name or track.parent:
            reason = "cannot be its own parent" if mother == name else f"is born from track {track.parent} already"
            raise StreamtrackError(f"Track {name} {reason}. Choose another, or remove its parent first.")
        birth, parts = track.parts[0].first, self.track(mother).parts
        if parts[0].first >= birth:
            raise StreamtrackError(
                f"Track {mother} begins in frame {parts[0].first}, so it cannot be the mother of track {name}, which "
                f"begins in frame {birth}. A mother comes first."
            )
        if self._seen_start(_within(parts, birth, OPEN)):
            sisters = [self.cut(mother, birth)]
        elif len(sisters := self.daughters(mother)) > 1:
            raise StreamtrackError(
                f"Track {mother} has two daughters already, {sisters[0]} and {sisters[1]}. Remove one's parent first."
            )
        self._divide(mother, [name, *sisters])

    def remove_parent(self, name: int) -> None:
        if not (mother := self.track(name).parent):
            raise StreamtrackError(f"Track {name} has no parent to remove.")
        self._orphan(name)
        self._loosen(mother)

    def delete(self, name: int, descendants: bool) -> None:
        mother = self.track(name).parent
        for daughter in self.daughters(name):
            self._orphan(daughter)
            if descendants:
                self.delete(daughter, True)
        self.changes[name] = None
        if mother:
            self._loosen(mother)

    def add(self, mark: Mark, name: int | None) -> int:
        """Returns the id of the track that has the new cell."""
        if name is None:
            return self._new(Track((mark,)))
        track, frame = self.track(name), mark.frame
        first, last = track.parts[0].first, track.parts[-1].last
        if first <= frame <= last and not self.cell(track.parts, frame).estimated:
            raise StreamtrackError(f"Track {name} has a cell in frame {frame} already. Add this one as a new track.")
        if (frame < first and track.parent) or (frame > last and self.daughters(name)):
            raise StreamtrackError(
                f"Track {name} lives in {self._life(track)}, and {'is born' if frame < first else 'divides'} there. "
                f"It cannot have a cell in frame {frame}."
            )
        before, after = _within(track.parts, 0, frame - 1), _within(track.parts, frame + 1, OPEN)
        parts = self._bridged(self._seen_end(before) or before, (mark,))
        self.changes[name] = Track(
            self._bridged(parts, self._seen_start(after) or after), track.parent, track.ends_as * (frame <= last)
        )
        return name

    def new_track(self, marks: Sequence[Mark]) -> int:
        """Make a track of these rows, with any gaps bridged. Returns its id."""
        return self._new(Track(self._chained(marks)))

    def put(self, name: int, marks: Sequence[Mark]) -> None:
        """These rows replace a track's own, from the first of their frames to the last."""
        track = self.track(name)
        before = _within(track.parts, 0, marks[0].frame - 1)
        after = _within(track.parts, marks[-1].frame + 1, OPEN)
        self.changes[name] = replace(track, parts=before + self._chained(marks) + _decided(after))

    def take_out(self, name: int, first: int, last: int) -> int:
        """Remove a track's rows in these frames. Returns the id of what follows them, or 0 if nothing does."""
        goes_on = not (self._is_finished and last >= self._frontier) and self.is_seen_from(name, last + 1)
        if self.is_seen_before(name, first):
            if not self.is_seen_from(name, first):
                return 0
            name = self.cut(name, first)
        if not goes_on:
            self.delete(name, descendants=False)
            return 0
        if self.track(name).parent:
            self.remove_parent(name)
        track = self.track(name)
        rest = self._seen_start(_within(track.parts, last + 1, OPEN))
        self.changes[name] = Track(_decided(rest), 0, track.ends_as)
        return name

    def set_end(self, name: int, reason: str, frame: int) -> None:
        """A track ends in this frame, for this reason. Any later rows are removed."""
        self.require_committed(frame)
        if self.daughters(name):
            raise StreamtrackError(f"Track {name} divides. Cut it first, or remove its daughters' parent.")
        if not self.first(name) <= frame <= self.last(name):
            raise StreamtrackError(f"Track {name} lives in {self.life(name)}, so it cannot end in frame {frame}.")
        track = self.track(name)
        parts = _within(track.parts, 0, frame)
        self.changes[name] = Track(self._seen_end(parts) or parts, track.parent, end_reason=reason)
        self._answered_ends.add(name)

    def accept(self, name: int, frame: int) -> None:
        """A division is accepted for both daughters. The frame after a track's last stands for its end."""
        track = self.track(name)
        is_end = frame == track.parts[-1].last + 1
        self.require_committed(frame - 1 if is_end else frame)
        if is_end:
            if daughters := self.daughters(name):
                return self.accept(daughters[0], frame)
            ending = self._record(track.ends_as)
            is_explained = ending and ending.last_frame == frame - 1 and ending.end_reason in EXPLAINED_ENDS
            reason = ending.end_reason if ending and is_explained else track.end_reason
            self.changes[name] = replace(track, ends_as=0, end_reason=reason or "")
            self._answered_ends.add(name)
            return None
        if frame == track.parts[0].first:
            self._answered_starts.add(name)
        if not track.parts[0].first <= frame <= track.parts[-1].last:
            raise StreamtrackError(f"Track {name} lives in {self._life(track)}, so it has nothing in frame {frame}.")
        born = track.parent and not self._seen_end(_within(track.parts, 0, frame - 1))
        for own in self.daughters(track.parent) if born else [name]:
            track = self.track(own)
            # The estimated rows on the way to a sighting stand or fall with it.
            before = self._seen_end(_within(track.parts, 0, frame - 1)) if not born else ()
            parts, t = before, before[-1].last + 1 if before else track.parts[0].first
            while t < min(track.parts[-1].last, self._frontier) and self.cell(track.parts, t).estimated:
                parts, t = parts + _decided(_within(track.parts, t, t)), t + 1
            self.changes[own] = replace(track, parts=parts + _decided(_within(track.parts, t, OPEN)))
        return None

    def cell(self, parts: Parts, frame: int) -> Mark:
        """It is `estimated` if there is no detection behind it and no person put it there."""
        part = _within(parts, frame, frame)[0]
        if isinstance(part, Mark):
            return part
        rows = self._rows_at(frame)
        k = int(rows.track_id.searchsorted(self.overlay.stored(part.source)))
        return mark_of(frame, rows.centre_px[k], rows.covariance_px2[k], bool(rows.detections[k, 0] < 0))

    def require_committed(self, frame: int) -> None:
        if not 0 <= frame <= self._frontier:
            raise StreamtrackError(f"There is no committed frame {frame}: the last is {self._frontier}.{self._yet}")

    def _divide(self, mother: int, daughters: list[int]) -> None:
        """The mother stays put until a daughter is seen, and a daughter seen late was already in her place."""
        track, born = self.track(mother), {k: self.track(k) for k in daughters}
        before = self._seen_end(track.parts) or track.parts
        seen = {k: self._seen_start(own.parts) or own.parts for k, own in born.items()}
        birth, last = min(parts[0].first for parts in seen.values()), self.cell(before, before[-1].last)
        self.changes[mother] = Track(before + _held(last, range(last.frame + 1, birth)), track.parent)
        for name, parts in seen.items():
            first = self.cell(parts, parts[0].first)
            parts = _held(first, range(birth, first.frame)) + _decided(parts)
            self.changes[name] = Track(parts, mother, born[name].ends_as)

    def _orphan(self, name: int) -> None:
        track = self.track(name)
        self.changes[name] = Track(_decided(self._seen_start(track.parts) or track.parts), 0, track.ends_as)

    def _loosen(self, mother: int) -> None:
        """Settles a mother who has lost a daughter."""
        if daughters := self.daughters(mother):
            self._divide(mother, daughters)
        else:
            track = self.track(mother)
            self.changes[mother] = Track(self._seen_end(track.parts) or track.parts, track.parent)

    def _hand_over(self, daughters: list[int], mother: int) -> int:
        for name in daughters:
            self.changes[name] = replace(self.track(name), parent=mother)
        return mother

    def _new(self, track: Track) -> int:
        self.changes[name := self._unused_id] = track
        self._unused_id += 1
        return name

    def _seen_end(self, parts: Parts) -> Parts:
        """Without the estimated rows at its end."""
        while parts and parts[-1].last != OPEN and self.cell(parts[-1:], parts[-1].last).estimated:
            parts = _within(parts, 0, parts[-1].last - 1)
        return parts

    def _seen_start(self, parts: Parts) -> Parts:
        """Without those at its start. The frontier's row is kept, since the sighting that it leads to is to come."""
        while parts and parts[0].first < self._frontier and self.cell(parts[:1], parts[0].first).estimated:
            parts = _within(parts, parts[0].first + 1, OPEN)
        return parts

    def _bridged(self, before: Parts, after: Parts) -> Parts:
        if not before or not after or before[-1].last + 1 == after[0].first:
            return before + _decided(after)
        a, b = self.cell(before, before[-1].last), self.cell(after, after[0].first)
        frames = range(a.frame, b.frame + 1)
        drift = self._stored.drifts_px(frames)
        share = np.linspace(0, 1, len(frames))[:, None]
        centres = (1 - share) * (a.centre_px - drift[0]) + share * (b.centre_px - drift[-1]) + drift
        shapes = (1 - share[:, None]) * np.array(a.covariance_px2) + share[:, None] * np.array(b.covariance_px2)
        between = tuple(mark_of(*own, True) for own in zip(frames, centres, shapes, strict=True))[1:-1]
        return before + between + _decided(after)

    def _chained(self, marks: Sequence[Mark]) -> Parts:
        return functools.reduce(self._bridged, [(mark,) for mark in marks], ())

    def _life(self, track: Track) -> str:
        return f"frames {track.parts[0].first} to {min(track.parts[-1].last, self._frontier)}"


def mark_of(frame: int, centre: Floats, covariance: Floats, estimated: bool, detection: int = -1) -> Mark:
    return Mark(frame, tuple(centre.tolist()), tuple(map(tuple, covariance.tolist())), estimated, detection)


def _start_of(track: Track) -> tuple[int, object]:
    """What identifies a track's first row, whichever track it belongs to."""
    head = track.parts[0]
    return head.first, head.source if isinstance(head, Span) else head.centre_px


def _end_of(track: Track) -> tuple[int, object]:
    """What identifies a track's last row, whichever track it belongs to."""
    tail = track.parts[-1]
    return tail.last, tail.source if isinstance(tail, Span) else tail.centre_px


def _within(parts: Parts, first: int, last: int) -> Parts:
    return tuple(
        Span(p.source, max(p.first, first), min(p.last, last), p.decided and p.first >= first)
        if isinstance(p, Span)
        else p
        for p in parts
        if p.first <= last and p.last >= first
    )


def _decided(parts: Parts) -> Parts:
    return (replace(parts[0], decided=True), *parts[1:]) if parts and isinstance(parts[0], Span) else parts


def _held(cell: Mark, frames: range) -> Parts:
    return tuple(replace(cell, frame=frame, estimated=True, detection=-1, outline="") for frame in frames)
