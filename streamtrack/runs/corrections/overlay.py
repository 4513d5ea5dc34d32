"""Lays the edited tracks over a run's stored rows and tracks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from streamtrack.columns import Bools, Columns, Ints
from streamtrack.reasons import end_reasons, start_reasons
from streamtrack.runs.corrections.edited_tracks import OPEN, Mark, Span, Track
from streamtrack.updates import Rows

Id = TypeVar("Id", int, Ints)
RESERVED_IDS = 1_000_000
"""How many ids are kept for the tracks that corrections make."""


class Record(NamedTuple):
    """A row of the table of tracks."""

    track_id: int
    parent_id: int
    first_frame: int
    start_reason: str
    last_frame: int | None
    end_reason: str | None


@dataclass(frozen=True, eq=False)
class _Spans(Columns):
    """Spans of stored tracks, each with the edited track that now has it."""

    source: Ints
    first: Ints
    last: Ints
    decided: Ints
    track_id: Ints
    parent_id: Ints


class _PlacedMark(NamedTuple):
    """A row that an edit made, with the track that has it."""

    frame: int
    track_id: int
    parent_id: int
    mark: Mark


class _Life(NamedTuple):
    """A corrected track's frames, and what is known of why it starts and ends."""

    first: int
    last: int | None
    stored_start: str
    stored_end: str
    """The tracker's reasons, or "" where a correction has moved that end of the track."""
    given_end: str = ""
    """The reason that a person gave."""


class Overlay:
    """The edits that stand, indexed so that stored rows and tracks can be read as corrected."""

    def __init__(self, tracks: Mapping[int, Track | None], first_id: int) -> None:
        """A stored track that `tracks` names has rows only where a span takes them. New ids count from `first_id`."""
        self.tracks = tracks
        self.first_id = first_id
        # The id -1 is in no run. It keeps the tables from being empty, so that a search always lands on an entry.
        heirs = dict.fromkeys([-1, *tracks], 0)
        spans = [(-1, 0, 0, False, 0, 0)]
        marks = []
        for track_id, track in tracks.items():
            if not track:
                continue
            if track.ends_as:
                heirs[track.ends_as] = track_id
            for part in track.parts:
                if isinstance(part, Span):
                    spans.append((part.source, part.first, part.last, part.decided, track_id, track.parent))
                else:
                    marks.append(_PlacedMark(part.frame, track_id, track.parent, part))
        self._touched_ids, self._heir_ids = np.array(sorted(heirs.items()), np.int64).T
        self._spans = _Spans(*np.array(sorted(spans), np.int64).T)
        self._marks = sorted(marks)
        self._mark_frames = np.array([placed.frame for placed in self._marks], np.int64)

    def shown_id(self, stored_id: Id) -> Id:
        """The id under which a stored track is read. The tracker's ids skip those that are kept for corrections."""
        is_reserved = stored_id >= self.first_id
        if isinstance(stored_id, np.ndarray):
            return np.where(is_reserved, stored_id + RESERVED_IDS, stored_id)
        return stored_id + RESERVED_IDS if is_reserved else stored_id

    def stored_id(self, shown_id: int) -> int:
        """The inverse of `shown_id`. It is 0 for a track that a correction made."""
        if shown_id < self.first_id:
            return shown_id
        if shown_id < self.first_id + RESERVED_IDS:
            return 0
        return shown_id - RESERVED_IDS

    def heirs(self, stored_ids: Ints) -> Ints:
        """The tracks that now have these stored tracks' ends, and so their daughters. 0 where none has."""
        ids = self.shown_id(stored_ids)
        is_touched, place = self._among_touched(ids)
        return np.where(is_touched, self._heir_ids[place], ids)

    def decided(self, stored: Rows) -> Bools:
        """For each stored row, whether a person has settled what leads to it."""
        spans = self._spans_of(stored)
        begins_span = (spans.source == self.shown_id(stored.track_id)) & (spans.first == stored.frame)
        return np.asarray(begins_span & (spans.decided > 0))

    def follow(self, stored: Rows) -> tuple[Rows, Bools]:
        """Give stored rows their present ids, and say which of them still stand."""
        ids = self.shown_id(stored.track_id)
        spans = self._spans_of(stored)
        is_in_span = (spans.source == ids) & (stored.frame <= spans.last)
        is_touched, _ = self._among_touched(ids)
        rows = replace(
            stored,
            track_id=np.where(is_in_span, spans.track_id, ids),
            parent_id=np.where(is_in_span, spans.parent_id, self.heirs(stored.parent_id)),
            confidence=np.where(self.decided(stored), 1, stored.confidence),
        )
        return rows, is_in_span | ~is_touched

    def outlines(self, frame: int) -> dict[int, str]:
        """By track, the outlines that were split or merged in this frame."""
        marks = self._marks_in(frame, frame + 1)
        return {placed.track_id: placed.mark.outline for placed in marks if placed.mark.outline}

    def checked(self) -> Ints:
        """What a person has confirmed or corrected, as (frame << 32) + track id. An end is in the frame after it."""
        places = []
        for track_id, track in self.tracks.items():
            if not track:
                continue
            for index, part in enumerate(track.parts):
                is_start = index == 0
                is_settled = part.decided if isinstance(part, Span) else is_start or not part.estimated
                if not is_settled or (is_start and track.open_start):
                    continue
                places.append((part.first, track_id))
                if is_start and track.parent:
                    places.append((part.first, track.parent))
            if not track.ends_as and not track.open_end:
                places.append((track.last + 1, track_id))
        return np.array([(frame << 32) + track_id for frame, track_id in places], np.int64)

    def rows(self, stored: Rows, start: int, stop: int) -> Rows:
        """The corrected rows of the frames from `start` up to `stop`, given all the stored rows of those frames."""
        if not self.tracks:
            return stored
        rows, is_standing = self.follow(stored)
        rows = rows[is_standing]
        marks = self._marks_in(start, stop)
        if marks:
            rows = Rows.concat([rows, _rows_of(marks)])
        return rows[np.argsort((rows.frame << 32) + rows.track_id)]

    def records(self, stored: Sequence[Record], first_frame: int, final_frame: int | None) -> list[Record]:
        """The corrected tracks, given all the stored ones. `final_frame` is the run's last, once it has finished."""
        if not self.tracks:
            return list(stored)
        by_id = {self.shown_id(record.track_id): record for record in stored}
        heirs = self.heirs(np.array([record.parent_id for record in stored], np.int64)).tolist()
        parents = {track_id: heir for track_id, heir in zip(by_id, heirs, strict=True) if track_id not in self.tracks}
        parents |= {track_id: track.parent for track_id, track in self.tracks.items() if track}
        ids = sorted(parents)
        lives = [self._life(track_id, by_id) for track_id in ids]
        parent_ids = np.array([parents[track_id] for track_id in ids], np.int64)
        starts = start_reasons(
            has_parent=parent_ids > 0,
            in_first_frame=np.array([life.first == first_frame for life in lives], bool),
            near_edge=np.array([life.stored_start == "entered" for life in lives], bool),
        )
        # A reason that a person gave holds even in the run's last frame.
        reasons = np.array([life.given_end or life.stored_end for life in lives], str)
        ends = end_reasons(
            has_daughters=np.isin(ids, parent_ids),
            in_last_frame=np.array([life.last == final_frame and not life.given_end for life in lives], bool),
            fused=reasons == "fused",
            died=reasons == "died",
            near_edge=reasons == "left",
        )
        return [
            Record(track_id, parents[track_id], life.first, start, life.last, None if life.last is None else end)
            for track_id, life, start, end in zip(ids, lives, starts.tolist(), ends.tolist(), strict=True)
        ]

    def _life(self, track_id: int, stored: Mapping[int, Record]) -> _Life:
        track = self.tracks.get(track_id)
        if not track:
            record = stored[track_id]
            return _Life(record.first_frame, record.last_frame, record.start_reason, record.end_reason or "")
        head = track.parts[0]
        origin = stored[head.source] if isinstance(head, Span) else None
        ending = stored.get(track.ends_as)
        last = ending.last_frame if ending and track.last == OPEN else track.last
        stored_start = origin.start_reason if origin and origin.first_frame == track.first else ""
        stored_end = ending.end_reason if ending and ending.last_frame == last else ""
        return _Life(track.first, last, stored_start, stored_end or "", track.end_reason)

    def _marks_in(self, start: int, stop: int) -> list[_PlacedMark]:
        first, last = self._mark_frames.searchsorted([start, stop])
        return self._marks[first:last]

    def _spans_of(self, stored: Rows) -> _Spans:
        """For each row, the span that it lies in. Where there is none, it is some span that does not hold the row."""
        span_keys = (self._spans.source << 32) + self._spans.first
        row_keys = (self.shown_id(stored.track_id) << 32) + stored.frame
        return self._spans[span_keys.searchsorted(row_keys, "right") - 1]

    def _among_touched(self, ids: Ints) -> tuple[Bools, Ints]:
        """For each id, whether an edit has touched it, and if so its place among those."""
        place = np.minimum(self._touched_ids.searchsorted(ids), len(self._touched_ids) - 1)
        return self._touched_ids[place] == ids, place


def _rows_of(marks: Sequence[_PlacedMark]) -> Rows:
    return Rows(
        frame=np.array([placed.frame for placed in marks]),
        track_id=np.array([placed.track_id for placed in marks]),
        parent_id=np.array([placed.parent_id for placed in marks]),
        centre_px=np.array([placed.mark.centre_px for placed in marks]),
        covariance_px2=np.array([placed.mark.covariance_px2 for placed in marks]),
        detections=np.array([(placed.mark.detection, -1) for placed in marks]),
        estimated=np.array([placed.mark.estimated for placed in marks]),
        confidence=np.ones(len(marks)),
    )
