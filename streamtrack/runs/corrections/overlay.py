"""What corrections make of a run's stored rows and tracks. docs/run-format.md describes these values as stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from streamtrack.columns import Bools, Ints
from streamtrack.updates import Rows

Id = TypeVar("Id", int, Ints)
OPEN = 2**31 - 1
"""The last frame of a span that the tracker is still adding to."""
HAND_IDS = 1_000_000
"""How many ids are kept for the tracks that corrections make."""


EXPLAINED_ENDS = ("left", "died", "fused")
"""The tracker's reasons that still hold after a correction, as long as the track ends in the same frame."""
MID_FIELD_ENDS = ("lost", "died", "fused")
"""The reasons of a track that ends away from the edge, without daughters, before the run does."""


class Record(NamedTuple):
    """A row of the table of tracks."""

    track_id: int
    parent_id: int
    first_frame: int
    start_reason: str
    last_frame: int | None
    end_reason: str | None


@dataclass(frozen=True)
class Span:
    """Consecutive rows of a stored track."""

    source: int
    first: int
    last: int
    decided: bool = False
    """A person has settled what leads to its first row."""


@dataclass(frozen=True)
class Mark:
    """A row that the tracker did not make."""

    frame: int
    centre_px: tuple[float, ...]
    covariance_px2: tuple[tuple[float, ...], ...]
    estimated: bool
    detection: int = -1
    outline: str = ""
    """Its own mask and measurements, as `outlines.encode` writes them, if it was split or merged."""

    @property
    def first(self) -> int:
        return self.frame

    @property
    def last(self) -> int:
        return self.frame


Parts = tuple[Span | Mark, ...]
"""In order, with one row for every frame."""


@dataclass(frozen=True)
class Track:
    parts: Parts
    parent: int = 0
    ends_as: int = 0
    """The stored track whose end this one has, and with it any daughters that the tracker finds later."""
    open_start: bool = False
    open_end: bool = False
    """An edit left this end loose, and nobody has looked at it yet."""
    end_reason: str = ""
    """Why it ends, if a person has said so."""


class Overlay:
    def __init__(self, tracks: Mapping[int, Track | None], first_id: int) -> None:
        """A stored track that `tracks` names has rows only where a span takes them. New ids count from `first_id`."""
        self.tracks, self.first_id = tracks, first_id
        living = {name: track for name, track in tracks.items() if track}
        heirs = dict.fromkeys(tracks, 0) | {track.ends_as: k for k, track in living.items() if track.ends_as}
        self._touched, self._heir = np.array(sorted(heirs.items()) or [(-1, 0)], np.int64).T
        parts = [(part, name, track.parent) for name, track in living.items() for part in track.parts]
        spans = [(p.source, p.first, p.last, p.decided, *ids) for p, *ids in parts if isinstance(p, Span)]
        self._spans = np.array(sorted([(-1, 0, 0, 0, 0, 0), *spans]), np.int64).T
        self._marks = sorted((p.frame, name, parent, p) for p, name, parent in parts if isinstance(p, Mark))
        self._mark_frames = np.array([frame for frame, *_ in self._marks], np.int64)

    def named(self, stored_id: Id) -> Id:
        """Should a tracker's ids ever reach those kept for corrections, they skip them."""
        return stored_id + HAND_IDS * (stored_id >= self.first_id)

    def stored(self, name: int) -> int:
        """Undo `named`. 0 for an id of the corrections."""
        return name if name < self.first_id else name - HAND_IDS if name >= self.first_id + HAND_IDS else 0

    def heirs(self, stored_ids: Ints) -> Ints:
        """The tracks that now have these stored tracks' ends, and so their daughters. 0 where none has."""
        touched, place = self._among_touched(ids := self.named(stored_ids))
        return np.where(touched, self._heir[place], ids)

    def decided(self, stored: Rows) -> Bools:
        """The rows where a person has settled what leads to them."""
        source, first, _, decided = self._spans_of(stored)[:4]
        return np.asarray((source == self.named(stored.track_id)) & (first == stored.frame) & (decided > 0))

    def follow(self, stored: Rows) -> tuple[Rows, Bools]:
        """The same rows under their present ids, and which of them still stand."""
        ids, (source, _, last, _, owner, mother) = self.named(stored.track_id), self._spans_of(stored)
        taken = (source == ids) & (stored.frame <= last)
        rows = replace(
            stored,
            track_id=np.where(taken, owner, ids),
            parent_id=np.where(taken, mother, self.heirs(stored.parent_id)),
            confidence=np.where(self.decided(stored), 1, stored.confidence),
        )
        return rows, taken | ~self._among_touched(ids)[0]

    def outlines(self, frame: int) -> dict[int, str]:
        """By track, the outlines that were split or merged in this frame."""
        first, last = self._mark_frames.searchsorted([frame, frame + 1])
        return {name: mark.outline for _, name, _, mark in self._marks[first:last] if mark.outline}

    def checked(self) -> Ints:
        """What a person has confirmed or corrected, as (frame << 32) + track id. An end is in the frame after it."""
        places = []
        for name, track in self.tracks.items():
            if not track:
                continue
            for part in track.parts[1:] if track.open_start else track.parts:
                if part.decided if isinstance(part, Span) else not part.estimated or part is track.parts[0]:
                    places.append((part.first, name))
                    if track.parent and part is track.parts[0]:
                        places.append((part.first, track.parent))
            if not track.ends_as and not track.open_end:
                places.append((track.parts[-1].last + 1, name))
        return np.array([(frame << 32) + name for frame, name in places], np.int64)

    def rows(self, stored: Rows, start: int, stop: int) -> Rows:
        """From all the stored rows of these frames."""
        if not self.tracks:
            return stored
        rows, standing = self.follow(stored)
        first, last = self._mark_frames.searchsorted([start, stop])
        rows = rows[standing]
        if last > first:
            frames, ids, parents, marks = zip(*self._marks[first:last], strict=True)
            centre, covariance, estimated, detection = (
                np.array([getattr(mark, name) for mark in marks])
                for name in ("centre_px", "covariance_px2", "estimated", "detection")
            )
            members, sure = np.column_stack([detection, np.full(len(marks), -1)]), np.ones(len(marks))
            drawn = Rows(
                np.array(frames), np.array(ids), np.array(parents), centre, covariance, members, estimated, sure
            )
            rows = Rows.concat([rows, drawn])
        return rows[np.argsort((rows.frame << 32) + rows.track_id)]

    def records(self, stored: Sequence[Record], first_frame: int, final_frame: int | None) -> list[Record]:
        """From all the stored ones. `final_frame` is the run's last, once it has finished."""
        if not self.tracks:
            return list(stored)
        was = {self.named(record.track_id): record for record in stored}
        heirs = self.heirs(np.array([record.parent_id for record in stored], np.int64)).tolist()
        parents = {k: heir for k, heir in zip(was, heirs, strict=True) if k not in self.tracks}
        parents |= {k: track.parent for k, track in self.tracks.items() if track}
        mothers, records = set(parents.values()), []
        for name, parent in sorted(parents.items()):
            last: int | None
            if track := self.tracks.get(name):
                head, ending = track.parts[0], was.get(track.ends_as)
                origin = was[head.source] if isinstance(head, Span) else None
                first, last = head.first, track.parts[-1].last
                if ending and last == OPEN:
                    last = ending.last_frame
            else:
                origin = ending = was[name]
                first, last = origin.first_frame, origin.last_frame
            start = "born" if parent else "first frame" if first == first_frame else "appeared"
            end = "divided" if name in mothers else "run ended" if last == final_frame else "lost"
            if start == "appeared" and origin and (origin.first_frame, origin.start_reason) == (first, "entered"):
                start = "entered"
            if end == "lost" and ending and ending.last_frame == last and ending.end_reason in EXPLAINED_ENDS:
                end = ending.end_reason
            if track and track.end_reason and name not in mothers:
                end = track.end_reason
            records.append(Record(name, parent, first, start, last, None if last is None else end))
        return records

    def _spans_of(self, stored: Rows) -> Ints:
        """For each row, the span that it lies in if there is one."""
        keys, wanted = (self._spans[0] << 32) + self._spans[1], (self.named(stored.track_id) << 32) + stored.frame
        return self._spans[:, keys.searchsorted(wanted, "right") - 1]

    def _among_touched(self, ids: Ints) -> tuple[Bools, Ints]:
        place = np.minimum(self._touched.searchsorted(ids), len(self._touched) - 1)
        return self._touched[place] == ids, place
