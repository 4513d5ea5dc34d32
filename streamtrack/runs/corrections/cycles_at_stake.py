"""How many whole cell cycles an answer would put right, if the decision that it is about is a mistake.

    worth(piece of a track) = P(its cell is born and divides in view) / (1 + other mistakes expected in it)²

A decision has a piece of track on each side. Where a piece has no birth or no division, the rest of its cycle is
unknown, so P is the share of the plausible cycles around it that fit within the movie. An answer puts a cycle right
only if nothing else is wrong with it, hence the divisor.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from streamtrack.columns import Bools, Columns, Floats, Ints
from streamtrack.runs.corrections.decisions import MID_FIELD_ENDS, Kind
from streamtrack.runs.corrections.overlay import Record
from streamtrack.updates import Rows

CYCLE_LENGTHS = np.exp([NormalDist(0, 0.3).inv_cdf((rank + 0.5) / 9) for rank in range(9)])
"""Equally likely lengths of a cycle, as shares of the usual one."""
SHARES_BEFORE = (np.arange(5) + 0.5) / 5
"""Equally likely shares of a cycle's unknown part that lie before the known piece."""
FEWEST_CYCLES = 5
"""With fewer whole cycles than this, the usual cycle is taken to be as long as the movie."""
LASTING_LINK_MISTAKES = 0.2
"""The share of wrong links that spoil a cycle. After the others, the track finds back to its cell."""
OTHER_CYCLES = 0.08
"""What is added for the other cells that a mistake involves. So a mistake outside any cycle still has a rank."""
SOLID_FRAMES = 6
"""A track that appears and is lost again in fewer frames is likelier to be debris than a piece of a cycle."""
LONGEST_CYCLES = 2.5
"""A track that outlasts the usual cycle may hide a missed division. Its links gain rank up to this length."""


@dataclass(frozen=True, eq=False)
class _Tracks(Columns):
    """What is known of each track as a part of a cell cycle."""

    first: Ints
    last: Ints
    is_born: Bools
    divides: Bools
    may_be_born: Bools
    """Whether the cell is born, or appears in mid-field."""
    may_divide: Bools
    """Whether the cell divides, is lost in mid-field, or is still being tracked."""
    is_lost: Bools
    start_mistakes: Floats
    link_mistakes: Floats
    end_mistakes: Floats
    """These three are the expected numbers of mistakes at its start, within it, and at its end."""


class Stakes:
    """The stakes of the open decisions in one lineage."""

    def __init__(self, records: Sequence[Record], frames: range, is_finished: bool, kind: Ints, rows: Rows) -> None:
        """`frames` are those tracked so far. `kind` and `rows` describe the decisions that are still open."""
        self._kind = kind
        self._rows = rows
        self._first_frame = frames.start
        self._last_frame = frames.stop - 1 if is_finished else np.inf
        self._ids = np.array([record.track_id for record in records])
        self._parent_ids = np.array([record.parent_id for record in records])
        self._tracks = self._described(records, frames.stop - 1)
        lengths = self._tracks.last + 1 - self._tracks.first
        is_cycle = self._tracks.is_born & self._tracks.divides
        self._cycle_frames = np.median(lengths[is_cycle]) if is_cycle.sum() >= FEWEST_CYCLES else len(frames)
        self._leaving_rate = sum(record.end_reason == "left" for record in records) / lengths.sum()
        self._breaking_rate = self._tracks.is_lost.sum() / lengths.sum()
        """Both are per cell and frame."""

    def cycles(self) -> Floats:
        """For each decision, the whole cycles that mending it is expected to put right."""
        cycles = np.zeros(len(self._kind))
        by_kind = {
            Kind.DIVISION: self._of_divisions,
            Kind.LINK: self._of_links,
            Kind.START: self._of_starts,
            Kind.END: self._of_ends,
        }
        for kind, cycles_of in by_kind.items():
            cycles[self._kind == kind] = cycles_of(self._rows[self._kind == kind])
        return cycles

    def _of_divisions(self, rows: Rows) -> Floats:
        """The mother's cycle and both daughters'."""
        tracks = self._tracks
        as_mother = self._worth(tracks, tracks.start_mistakes + tracks.link_mistakes)
        as_daughter = self._worth(tracks, tracks.link_mistakes + tracks.end_mistakes)
        of_daughters = np.bincount(
            self._index(self._parent_ids[tracks.is_born]), as_daughter[tracks.is_born], len(tracks)
        )
        return np.asarray((as_mother + of_daughters)[self._index(rows.parent_id)] + OTHER_CYCLES)

    def _of_links(self, rows: Rows) -> Floats:
        """The mean of the pieces before and after the link, which a mistake would put into different cycles."""
        tracks = self._tracks[self._index(rows.track_id)]
        unknown = np.zeros(len(rows), bool)
        before = tracks.with_columns(last=rows.frame - 1, divides=unknown, may_divide=~unknown)
        after = tracks.with_columns(first=rows.frame, is_born=unknown, may_be_born=~unknown)
        mistakes = tracks.start_mistakes + tracks.link_mistakes + tracks.end_mistakes
        cycles = (self._worth(before, mistakes) + self._worth(after, mistakes)) / 2
        overdue = np.clip((tracks.last + 1 - tracks.first) / self._cycle_frames, 1, LONGEST_CYCLES)
        return np.asarray((cycles + OTHER_CYCLES) * overdue)

    def _of_starts(self, rows: Rows) -> Floats:
        """The track's own cycle, and the cycles of a mother and a sister that its start may have been taken from."""
        tracks = self._tracks[self._index(rows.track_id)]
        cycles = self._worth(tracks, tracks.link_mistakes + tracks.end_mistakes)
        solidity = np.where(tracks.is_lost, np.minimum(1, (tracks.last + 1 - tracks.first) / SOLID_FRAMES), 1)
        return np.asarray((cycles + 2 * OTHER_CYCLES) * solidity)

    def _of_ends(self, rows: Rows) -> Floats:
        tracks = self._tracks[self._index(rows.track_id)]
        cycles = self._worth(tracks, tracks.start_mistakes + tracks.link_mistakes)
        return np.asarray(cycles + OTHER_CYCLES)

    def _worth(self, pieces: _Tracks, known_mistakes: Floats) -> Floats:
        """The module's formula for each piece, as a mean over the lengths (axis 1) and phases (axis 2) of its cycle."""
        first, last, is_born, divides = (
            column[:, None, None] for column in (pieces.first, pieces.last, pieces.is_born, pieces.divides)
        )
        unknown_frames = np.maximum(self._cycle_frames * CYCLE_LENGTHS[:, None] - (last + 1 - first), 0)
        frames_before = np.where(is_born, 0, np.where(divides, 1, SHARES_BEFORE) * unknown_frames)
        frames_after = np.where(divides, 0, unknown_frames - frames_before)
        is_born_in_time = is_born | (first - frames_before > self._first_frame + 0.5)
        divides_in_time = divides | (last + frames_after < self._last_frame - 0.5)
        unseen_frames = frames_before + frames_after
        is_whole = np.where(is_born_in_time & divides_in_time, np.exp(-self._leaving_rate * unseen_frames), 0)
        mistakes = known_mistakes[:, None, None] + self._breaking_rate * unseen_frames
        worth = (is_whole / (1 + mistakes) ** 2).mean(axis=(1, 2))
        return np.where(pieces.may_be_born & pieces.may_divide, worth, 0)

    def _described(self, records: Sequence[Record], last_frame: int) -> _Tracks:
        is_born = self._parent_ids > 0
        appears = np.array([record.start_reason == "appeared" for record in records])
        divides = np.array([record.end_reason == "divided" for record in records])
        is_lost = np.array([record.end_reason in MID_FIELD_ENDS for record in records])
        goes_on = np.array([record.last_frame is None for record in records])
        divisions = self._rows[self._kind == Kind.DIVISION]
        division_mistakes = self._sum_by_track(divisions.parent_id, 1 - divisions.confidence)
        links = self._rows[self._kind == Kind.LINK]
        return _Tracks(
            first=np.array([record.first_frame for record in records]),
            last=np.array([last_frame if record.last_frame is None else record.last_frame for record in records]),
            is_born=is_born,
            divides=divides,
            may_be_born=is_born | appears,
            may_divide=divides | is_lost | goes_on,
            is_lost=is_lost,
            start_mistakes=np.where(is_born, division_mistakes[self._index(self._parent_ids)], appears),
            link_mistakes=LASTING_LINK_MISTAKES * self._sum_by_track(links.track_id, 1 - links.confidence),
            end_mistakes=np.where(divides, division_mistakes, is_lost),
        )

    def _sum_by_track(self, track_ids: Ints, values: Floats) -> Floats:
        return np.bincount(self._index(track_ids), values, len(self._ids)).astype(float)

    def _index(self, track_ids: Ints) -> Ints:
        # An edit may have come between the readings of the decisions and of the tracks.
        return np.minimum(self._ids.searchsorted(track_ids), len(self._ids) - 1)
