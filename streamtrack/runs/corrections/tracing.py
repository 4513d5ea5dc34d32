"""Tracing: a person points at a cell before a mistake and after it, and whatever lies between is linked anew."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamtrack.columns import Floats
from streamtrack.ellipses import mahalanobis_squared
from streamtrack.errors import StreamtrackError
from streamtrack.runs.corrections.corrected import CorrectedPosition
from streamtrack.runs.corrections.draft import Draft
from streamtrack.runs.corrections.edited_tracks import Mark
from streamtrack.runs.corrections.merged_spans import LATE_FRAMES
from streamtrack.runs.corrections.missed_cells import missed_cell
from streamtrack.runs.corrections.relinking import take_apart, undo_lone_birth
from streamtrack.runs.corrections.reshaping import Reshaper
from streamtrack.updates import Rows

EDGE_MARGIN = 1.0
"""How far outside a cell's ellipse a place still picks that cell, in squared Mahalanobis distance."""
SAME_CELL_DIAMETERS = 1.0
"""A track that ends this near to where its cell is next pointed at has followed that cell until then."""


class Place(NamedTuple):
    """Where a person has pointed. In a volume that is seen from above, `centre_px` has no z."""

    frame: int
    centre_px: Floats


class _Pick(NamedTuple):
    """The row that a place stands for."""

    frame: int
    track_id: int


def row_at(rows: Rows, place_px: Floats) -> int | None:
    """The index of the row whose ellipse holds a place most deeply, among the rows of one frame, or None."""
    ndim = len(place_px)
    depth = mahalanobis_squared(rows.centre_px[:, -ndim:] - place_px, rows.covariance_px2[:, -ndim:, -ndim:])
    edge_depth = rows.centre_px.shape[1] + 2
    return int(depth.argmin()) if depth.min(initial=math.inf) <= edge_depth + EDGE_MARGIN else None


class Tracer:
    """Makes one trace in a draft."""

    def __init__(self, position: CorrectedPosition, draft: Draft, reshaper: Reshaper) -> None:
        self._position = position
        self._draft = draft
        self._reshaper = reshaper

    def trace(self, places: Sequence[Place]) -> int:
        """Link the earliest place to a later one as the same cell, or to two as its daughters. Returns its track.

        The daughters are born when the first of them is pointed at, unless the mother's outline went on as both.
        """
        draft = self._draft
        places = sorted(places, key=lambda place: place.frame)
        if len(places) not in (2, 3) or places[0].frame == places[1].frame:
            raise StreamtrackError("Point at a cell in one frame, and then at it or its two daughters in later frames.")
        earlier, *later = self._picks(places)
        if len(later) == 1:
            later = [self._from_its_start(later[0], earlier)]
        # A cut leaves the earlier part its id. So going back in time keeps the picks that are still to come valid.
        loose = [take_apart(draft, pick.track_id, pick.frame) for pick in reversed(later)]
        successors = [ends.later for ends in loose]
        self._end_before(earlier, successors)
        if len(successors) == 1:
            draft.join(earlier.track_id, successors[0])
        else:
            self._divide(earlier, successors)
        for former_mother in {ends.earlier for ends in loose if ends.was_birth} - {earlier.track_id}:
            if draft.exists(former_mother):
                undo_lone_birth(draft, former_mother)
        return earlier.track_id

    def _picks(self, places: Sequence[Place]) -> list[_Pick]:
        """The row at each place. A cell that has none is added, and an outline that is picked twice is split."""
        picks = [self._existing_row(place) for place in places]
        if len(picks) == 3 and picks[1] and picks[1] == picks[2] and self._divides_soon(picks[1]):
            picks[1:] = self._divided_earlier(picks[1])
        for index, place in enumerate(places):
            pick = picks[index]
            if pick is None:
                mark = missed_cell(self._position, self._reshaper, place.frame, self._with_depth(place))
            elif pick in picks[:index]:
                mark = self._reshaper.split_off(pick.track_id, place.frame, place.centre_px[-2:])
            else:
                continue
            # The new cell belongs to a track that is lost just before it, or that appears just after it.
            loose = self._reshaper.lost_before([mark]) if index == 0 else self._reshaper.appearing_after([mark])
            picked_ids = {picked.track_id for picked in picks if picked}
            track_id = next((candidate for candidate in loose if candidate not in picked_ids), None)
            picks[index] = _Pick(place.frame, self._draft.add(mark, track_id))
        return [pick for pick in picks if pick]

    def _divides_soon(self, pick: _Pick) -> bool:
        draft = self._draft
        return len(draft.daughters(pick.track_id)) == 2 and draft.last(pick.track_id) < pick.frame + LATE_FRAMES

    def _divided_earlier(self, pick: _Pick) -> list[_Pick]:
        """The tracker saw the daughters in this outline only later. Share it out between them, and pick both."""
        daughters = self._draft.daughters(pick.track_id)
        for daughter in daughters:
            self._draft.remove_parent(daughter)
        newborns = self._reshaper.share_out(pick.track_id, pick.frame, daughters)
        return [_Pick(self._draft.first(newborn), newborn) for newborn in newborns]

    def _existing_row(self, place: Place) -> _Pick | None:
        """The row at a place, if there is one. A row that was only estimated now counts as seen."""
        self._draft.require_committed(place.frame)
        rows = self._position.rows(place.frame, place.frame + 1)
        row = row_at(rows, place.centre_px)
        if row is None:
            return None
        pick = _Pick(place.frame, int(rows.track_id[row]))
        if rows.estimated[row] and rows.detections[row, 0] < 0:
            self._confirm_estimate(pick, rows[row : row + 1], place)
        return pick

    def _confirm_estimate(self, pick: _Pick, row: Rows, place: Place) -> None:
        """A person has seen the cell where the tracker only estimated it, so it counts as seen there."""
        centre_px = row.centre_px[0].copy()
        centre_px[-len(place.centre_px) :] = place.centre_px
        self._draft.put(pick.track_id, [Mark.of(pick.frame, centre_px, row.covariance_px2[0])])

    def _with_depth(self, place: Place) -> Floats:
        if len(place.centre_px) == self._position.metadata().ndim:
            return place.centre_px
        return np.append(depth_near(self._position, place.frame, place.centre_px), place.centre_px)

    def _from_its_start(self, later: _Pick, earlier: _Pick) -> _Pick:
        """The first row of the later pick's track, if that begins between the picks and beside the earlier one."""
        draft = self._draft
        first_frame = draft.first(later.track_id)
        start_px = draft.centre_px(later.track_id, first_frame)
        reach_px = SAME_CELL_DIAMETERS * self._position.scale_px(earlier.frame)
        is_beside = math.dist(start_px, draft.centre_px(earlier.track_id, earlier.frame)) < reach_px
        return later._replace(frame=first_frame) if first_frame > earlier.frame and is_beside else later

    def _end_before(self, earlier: _Pick, successors: list[int]) -> None:
        """Free the earlier cell's track of whatever followed it, but for rows that lead on to its successors."""
        draft = self._draft
        track_id = earlier.track_id
        if draft.is_seen_from(track_id, earlier.frame + 1) and not self._leads_to(track_id, successors):
            draft.cut(track_id, earlier.frame + 1)
        for daughter in draft.daughters(track_id):
            draft.remove_parent(daughter)

    def _leads_to(self, track_id: int, successors: list[int]) -> bool:
        """Whether a track ends before its successors begin, and close to the place between them."""
        draft = self._draft
        last_frame = draft.last(track_id)
        if last_frame >= min(map(draft.first, successors)):
            return False
        middle_px = np.mean([draft.centre_px(successor, last_frame) for successor in successors], axis=0)
        reach_px = SAME_CELL_DIAMETERS * self._position.scale_px(last_frame)
        return math.dist(draft.centre_px(track_id, last_frame), middle_px) < reach_px

    def _divide(self, mother: _Pick, daughters: list[int]) -> None:
        """Make the division. Any rows that the mother still has after her last frame held both daughters."""
        if self._draft.is_seen_from(mother.track_id, mother.frame + 1):
            daughters = self._reshaper.share_out(mother.track_id, mother.frame + 1, daughters)
        self._draft.divide(mother.track_id, daughters)


def depth_near(position: CorrectedPosition, frame: int, place_yx_px: Floats) -> float:
    """The z of the detection that is nearest to a place in a volume that is seen from above."""
    for piece in position.original.slices(start=frame, stop=frame + 1):
        centres_px = piece.detections.centre_px
        if len(centres_px):
            nearest = np.linalg.norm(centres_px[:, 1:] - place_yx_px, axis=1).argmin()
            return float(centres_px[nearest, 0])
    return 0.0
