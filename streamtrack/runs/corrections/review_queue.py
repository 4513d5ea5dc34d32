"""The review queue: the committed decisions, ranked by the whole cell cycles that an answer is expected to put right.

    gain = the chance of a mistake (decisions.py) · the cycles at stake (cycles_at_stake.py)

It is ranked anew after every answer. One mistake of the detector leaves several uncertain decisions around it, so the
one with the most gain stands for its neighbours. The loose ends that the last edit has left come first, unless their
tracks are mere scraps.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from streamtrack.columns import Bools, Floats, Ints
from streamtrack.runs.corrections.corrected import CorrectedPosition
from streamtrack.runs.corrections.cycles_at_stake import Stakes
from streamtrack.runs.corrections.decisions import Decisions, DecisionScan, Kind, loose_end_chance
from streamtrack.runs.corrections.edited_tracks import Span, Track
from streamtrack.runs.corrections.overlay import Overlay
from streamtrack.updates import Rows

NEAR_FRAMES = 1
NEAR_DIAMETERS = 1.0
"""Decisions this near to each other, in time and in place, share one question."""
LOOKED_AT_FRAMES = 2
LOOKED_AT = 0.2
"""A link this near to an answer about its track was on that answer's strip. Its gain is multiplied by LOOKED_AT."""
SCRAP_FRAMES = 3
MOST_RANKED = 5000
CACHED_FRAMES = 200


class Question(NamedTuple):
    """One item of the queue."""

    kind: str
    """division, link, start or end"""
    frame: int
    """The daughters' first, that of the row which a link leads to, that of a start, or the first after an end."""
    track_id: int
    parent_id: int
    y_px: float
    x_px: float
    confidence: float


class ReviewQueue:
    """The queue of one position. It can be asked again and again while the run grows and is corrected."""

    def __init__(self, position: CorrectedPosition) -> None:
        self._position = position
        self._scan = DecisionScan(position.original)
        self._stored_rows = functools.lru_cache(CACHED_FRAMES)(lambda frame: position.original.rows(frame, frame + 1))
        self.count = 0
        """How many questions the whole queue had when it was last asked for."""

    def first(self, most: int) -> list[Question]:
        """The first questions of the queue as it stands now."""
        self._scan.catch_up()
        history = self._position.journal.read()
        overlay = self._position.overlay(history)
        stored_rows, stored_decisions = self._open_decisions(overlay)
        loose_rows, loose_ends = self._loose_ends_of_edits(overlay)
        rows = (
            Rows.concat([stored_rows, *loose_rows]) if len(stored_rows) or not loose_rows else Rows.concat(loose_rows)
        )
        decisions = Decisions.concat([stored_decisions, *loose_ends])
        if not len(rows):
            self.count = 0
            return []
        frames = np.where(decisions.kind == Kind.END, rows.frame + 1, rows.frame)
        gain = self._gain(rows, decisions, overlay)

        last_edited = history.standing[-1].tracks if history.standing else {}
        lasting = [track_id for track_id, track in last_edited.items() if track and not _is_scrap(track)]
        is_left_by_edit = np.arange(len(rows)) >= len(stored_rows)
        is_follow_up = is_left_by_edit & np.isin(rows.track_id, lasting)
        ranked = np.lexsort((-gain, ~is_follow_up))[: max(MOST_RANKED, 10 * most)]
        ranked = ranked[self._stand_for_neighbours(frames[ranked], decisions.centre_px[ranked])]
        self.count = len(ranked)
        return [
            Question(
                Kind(decisions.kind[index]).name.lower(),
                int(frames[index]),
                int(rows.track_id[index]),
                int(rows.parent_id[index]),
                round(float(decisions.centre_px[index, 0]), 1),
                round(float(decisions.centre_px[index, 1]), 1),
                float(rows.confidence[index]),
            )
            for index in ranked[:most]
        ]

    def _gain(self, rows: Rows, decisions: Decisions, overlay: Overlay) -> Floats:
        """The whole cycles that an answer to each decision is expected to put right."""
        position = self._position
        frames = range(position.first_frame(), self._scan.last_frame + 1)
        stakes = Stakes(position.records(), frames, position.metadata().finished, decisions.kind, rows)
        nearby_frames = np.arange(-LOOKED_AT_FRAMES, LOOKED_AT_FRAMES + 1)
        looked_at = overlay.checked()[:, None] + (nearby_frames << 32)
        is_looked_at = (decisions.kind == Kind.LINK) & np.isin((rows.frame << 32) + rows.track_id, looked_at)
        return np.asarray(np.where(is_looked_at, LOOKED_AT, 1) * decisions.chance * stakes.cycles())

    def _stand_for_neighbours(self, frames: Ints, centres_px: Floats) -> Bools:
        """Mark the ranked decisions that have no earlier question near them."""
        reach_px = NEAR_DIAMETERS * self._position.scale_px(self._scan.last_frame)
        places = np.column_stack([frames / (NEAR_FRAMES + 0.5), centres_px / reach_px])
        is_covered = np.zeros(len(places), bool)
        is_question = np.zeros(len(places), bool)
        for rank, neighbours in enumerate(KDTree(places).query_ball_point(places, 1, np.inf)):
            if not is_covered[rank]:
                is_question[rank] = True
                is_covered[neighbours] = True
        return is_question

    def _open_decisions(self, overlay: Overlay) -> tuple[Rows, Decisions]:
        """The tracker's uncertain decisions that nobody has accepted or changed, with their rows as they now read."""
        stored = self._scan.rows
        kind = self._scan.decisions.kind
        rows, is_open = overlay.follow(stored)
        is_end_untouched = overlay.heirs(stored.track_id) == rows.track_id
        is_open &= np.where(kind == Kind.END, is_end_untouched, ~overlay.decided(stored))
        is_open &= (kind != Kind.DIVISION) | (rows.parent_id > 0)  # the mother may have been deleted
        return rows[is_open], self._scan.decisions[is_open]

    def _loose_ends_of_edits(self, overlay: Overlay) -> tuple[list[Rows], list[Decisions]]:
        """The starts and ends that edits have left loose, each as a table of one row and one of one decision."""
        first_frame = self._position.first_frame()
        loose = []
        for track_id, track in overlay.tracks.items():
            if track and track.open_start and track.first > first_frame:
                loose.append((Kind.START, track_id, track.first))
            if track and track.open_end and track.last < self._scan.last_frame:
                loose.append((Kind.END, track_id, track.last))
        diameter_px = self._position.scale_px(self._scan.last_frame)
        all_rows = []
        all_decisions = []
        for kind, track_id, frame in loose:
            rows = overlay.rows(self._stored_rows(frame), frame, frame + 1)
            row = rows[rows.track_id == track_id]
            kinds = np.array([kind])
            all_rows.append(row)
            all_decisions.append(Decisions(kinds, loose_end_chance(kinds, row, diameter_px), row.centre_px[:, -2:]))
        return all_rows, all_decisions


def _is_scrap(track: Track) -> bool:
    """Whether a track is a few rows that were left over from the tracker's, and none that a person has added."""
    return track.frame_count <= SCRAP_FRAMES and all(isinstance(part, Span) for part in track.parts)
