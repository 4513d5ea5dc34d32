"""A reviewer who answers the queue as the page allows, and who recognises each cell in the frames around a question.

It knows nothing of the rest of the movie, nor of which cells make whole cycles. It gives the answer that leaves the
fewest mistakes there: one of the offered keys, or else a trace of the cell that is asked about.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from streamtrack import StreamtrackError
from streamtrack.ellipses import mahalanobis_squared
from streamtrack.review.fixes import STRIP_FRAMES, PageEdit, apply, fixes_for
from streamtrack.runs.corrections.corrected import CorrectedPosition
from streamtrack.runs.corrections.editor import Corrections, Trial
from streamtrack.runs.corrections.review_queue import Question
from streamtrack.runs.corrections.tracing import row_at
from streamtrack.simulation.movie import Truth
from streamtrack.updates import Rows

SEEN_FRAMES = 8
SEEN_DIAMETERS = 5
"""How far the reviewer looks, to each side of a question."""
FALSE_ROW = 0.1
"""What a row that is no cell counts as, beside a wrong link."""


def true_rows(rows: Rows, truth: Truth, reach_px: float) -> np.ndarray:
    """For each row, the index of its true cell, or -1. A row stands for a true cell if each is the other's nearest."""
    frame_spacing = 1e6
    tracked = np.column_stack([rows.frame * frame_spacing, rows.centre_px])
    true = np.column_stack([truth.frame * frame_spacing, truth.centre_px])
    distance_px, nearest = KDTree(true).query(tracked)
    is_mutual = KDTree(tracked).query(true[nearest])[1] == np.arange(len(tracked))
    return np.where(is_mutual & (distance_px < reach_px), nearest, -1)


class ClearRow(NamedTuple):
    """A row that shows one true cell, and that cell alone."""

    frame: int
    track_id: int
    true_id: int


class Surroundings:
    """The true cells around one question."""

    def __init__(self, truth: Truth, question: Question, diameter_px: float) -> None:
        self.start = max(0, question.frame - SEEN_FRAMES)
        self.stop = question.frame + SEEN_FRAMES
        self._question = question
        self._diameter_px = diameter_px
        self._truth = self._near(truth[(truth.frame >= self.start) & (truth.frame < self.stop)])
        self._places = defaultdict(dict)
        """For each true cell, its centre in each frame."""
        for frame, true_id, centre_px in zip(
            self._truth.frame, self._truth.track_id, self._truth.centre_px, strict=True
        ):
            self._places[int(true_id)][int(frame)] = centre_px
        self._divisions = {
            mother: (birth, daughters)
            for mother, (birth, daughters) in _divisions(self._truth).items()
            if abs(birth - question.frame) <= STRIP_FRAMES and birth - 1 in self._places[mother]
        }

    def mistakes(self, rows: Rows) -> float:
        """How much is wrong with these rows: links that are wrong or lacking, and divisions."""
        rows = self._near(rows)
        if not len(rows) or not len(self._truth):
            return 0
        clear, false_count = self._clear_rows(rows)
        by_track = _grouped(clear, "track_id")
        by_cell = _grouped(clear, "true_id")
        count = FALSE_ROW * false_count
        for track in by_track.values():
            count += sum(earlier.true_id != later.true_id for earlier, later in itertools.pairwise(track))
        for cell in by_cell.values():
            count += sum(earlier.track_id != later.track_id for earlier, later in itertools.pairwise(cell))
        return count + self._division_mistakes(rows)

    def cells_shown(self, rows: Rows) -> int:
        """How many of these rows show a true cell on its own."""
        rows = self._near(rows)
        return len(self._clear_rows(rows)[0]) if len(rows) and len(self._truth) else 0

    def _division_mistakes(self, rows: Rows) -> int:
        """One for each false division, and two for each lacking one. Outlines must lie on the mother and daughters."""
        matches = true_rows(rows, self._truth, self._diameter_px)
        true_ids = np.where(matches < 0, 0, self._truth.track_id[matches])
        shows = dict(zip(zip(rows.frame.tolist(), rows.track_id.tolist(), strict=True), true_ids.tolist(), strict=True))
        lacking = set(self._divisions)
        false_count = 0
        for mother, (birth, daughters) in _divisions(rows).items():
            right = [
                true_mother
                for true_mother, (true_birth, true_daughters) in self._divisions.items()
                if abs(birth - true_birth) <= 1
                and shows.get((min(birth, true_birth) - 1, mother)) == true_mother
                and {shows.get((max(birth, true_birth), daughter)) for daughter in daughters} == true_daughters
            ]
            lacking -= set(right)
            if not right and abs(birth - self._question.frame) < STRIP_FRAMES:
                false_count += 1
        return false_count + 2 * len(lacking)

    def traces(self, rows: Rows) -> Iterator[PageEdit]:
        """The clicks that give each cell of the question's tracks its division, or a link that it lacks."""
        question = self._question
        rows = self._near(rows)
        if not len(rows) or not len(self._truth):
            return
        is_asked = rows.track_id == question.track_id
        if question.kind == "division":
            is_asked |= (rows.track_id == question.parent_id) | (rows.parent_id == question.parent_id)
        matches = true_rows(rows, self._truth, self._diameter_px)
        is_asked &= (matches >= 0) & (np.abs(rows.frame - question.frame + 0.5) < STRIP_FRAMES)
        asked_cells = set(self._truth.track_id[matches[is_asked]].tolist())
        by_cell = _grouped(self._clear_rows(rows)[0], "true_id")
        for mother, (birth, daughters) in self._divisions.items():
            if asked_cells & {mother, *daughters}:
                last_seen = (self._last_frame_to_click(rows, by_cell[mother], mother, birth), mother)
                at_birth = [(birth, cell) for cell in daughters]
                when_clear = [(by_cell[cell][0].frame if by_cell[cell] else birth, cell) for cell in daughters]
                yield self._trace([last_seen, *at_birth])
                if when_clear != at_birth:
                    yield self._trace([last_seen, *when_clear])
        for cell in asked_cells:
            for earlier, later in itertools.pairwise(by_cell[cell]):
                is_in_strip = (
                    earlier.frame < question.frame + STRIP_FRAMES and later.frame > question.frame - STRIP_FRAMES
                )
                if earlier.track_id != later.track_id and is_in_strip:
                    yield self._trace([(earlier.frame, cell), (later.frame, cell)])

    def _last_frame_to_click(self, rows: Rows, clear: list[ClearRow], mother: int, birth: int) -> int:
        """A mother's last frame, unless another cell's outline covers her there. Then it is her last clear one."""
        last_rows = rows[rows.frame == birth - 1]
        row = row_at(last_rows, self._places[mother][birth - 1])
        is_covered = row is not None and clear and last_rows.track_id[row] != clear[-1].track_id
        return clear[-1].frame if is_covered else birth - 1

    def _trace(self, clicks: list[tuple[int, int]]) -> PageEdit:
        places = [[frame, *self._places[cell].get(frame, [np.nan])] for frame, cell in clicks]
        return {"do": "trace", "places": places}

    def _clear_rows(self, rows: Rows) -> tuple[list[ClearRow], int]:
        """The rows that show one true cell on its own, and the number of those that show none."""
        truth = self._truth
        matches = true_rows(rows, truth, self._diameter_px)
        unseen = truth[np.setdiff1d(np.arange(len(truth)), matches)]
        row, cell = np.nonzero(rows.frame[:, None] == unseen.frame)
        depth = mahalanobis_squared(rows.centre_px[row] - unseen.centre_px[cell], rows.covariance_px2[row])
        hides_a_cell = np.isin(np.arange(len(rows)), row[depth < rows.centre_px.shape[1] + 2])
        is_clear = (matches >= 0) & ~rows.estimated & ~hides_a_cell
        columns = rows.frame[is_clear], rows.track_id[is_clear], truth.track_id[matches[is_clear]]
        clear = [ClearRow(*values) for values in np.column_stack(columns).tolist()]
        return clear, int(((matches < 0) & ~rows.estimated).sum())

    def _near(self, cells):
        offsets_px = cells.centre_px[:, -2:] - (self._question.y_px, self._question.x_px)
        return cells[np.hypot(*offsets_px.T) < SEEN_DIAMETERS * self._diameter_px]


def answer(position: CorrectedPosition, truth: Truth, question: Question) -> str:
    """Give the best answer to one question. Returns the name of the edit, which is "accept" if none was better."""
    around = Surroundings(truth, question, position.scale_px(question.frame))
    stored = position.original.rows(around.start, around.stop)
    rows = position.rows(around.start, around.stop)
    best = {"do": "accept", "track": question.track_id, "frame": question.frame}
    fewest_mistakes = around.mistakes(rows)
    trial = Trial(position)
    fixes = fixes_for(position, position.records(), question.kind, question.track_id, question.frame)
    for edit in itertools.chain((fix.edit for fix in fixes), around.traces(rows)):
        if not fewest_mistakes:
            break
        if not all(around.start <= edit.get(end, around.start) < around.stop for end in ("frame", "until")):
            continue  # a split or a merge that reaches beyond what the reviewer has seen
        try:
            apply(trial, edit)
        except StreamtrackError:
            continue
        edited_rows = trial.outcome.rows(stored, around.start, around.stop)
        if edit["do"] in ("merge", "delete") and around.cells_shown(edited_rows) < around.cells_shown(rows):
            continue  # it would hide a mistake by removing a real cell
        mistakes = around.mistakes(edited_rows)
        if mistakes < fewest_mistakes:
            fewest_mistakes = mistakes
            best = edit
    apply(Corrections(position, read_image=lambda frame, channel: None), best)
    return best["do"]


def _divisions(cells) -> dict[int, tuple[int, set[int]]]:
    """For each mother of two among some rows or true cells, her daughters' first frame there, and their ids."""
    ids, first = np.unique(cells.track_id, return_index=True)
    births = defaultdict(dict)
    for track_id, mother, frame in np.column_stack([ids, cells.parent_id[first], cells.frame[first]]).tolist():
        births[mother][track_id] = frame
    return {mother: (min(born.values()), set(born)) for mother, born in births.items() if mother and len(born) == 2}


def _grouped(rows: list[ClearRow], field: str) -> dict[int, list[ClearRow]]:
    groups = defaultdict(list)
    for row in rows:
        groups[getattr(row, field)].append(row)
    return groups
