"""Scores a result against boxes, ellipses or clicks. An ellipse counts as the upright box around it."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from streamtrack.columns import Floats, Ints
from streamtrack.errors import StreamtrackError
from streamtrack.evaluation.comparison import Comparison, Evaluation
from streamtrack.evaluation.identity import identity_scores
from streamtrack.evaluation.matching import Matches
from streamtrack.evaluation.mistakes import Node
from streamtrack.evaluation.overlaps import candidates, covering
from streamtrack.runs.slices import FrameSlice
from streamtrack.runs.stretches import Stretches
from streamtrack.truth.runs import from_slices, rows_of
from streamtrack.truth.sequence import CLICK, Sequence


class BoxJudge:
    """Scores any number of results against one sequence."""

    def __init__(self, truth: Sequence, margin_px: int = 0) -> None:
        if truth.boxless:
            raise StreamtrackError(f"{truth.name} has a lineage but no gt/gt.txt, so there is nothing to score by.")
        self._truth, self._margin_px, self._frames = truth, margin_px, truth.annotated_frames()
        if not len(self._frames):
            raise StreamtrackError(f"No frame of {truth.name} is wholly annotated. Finish at least one.")
        self._true = _Side(truth.only(self._frames).without_margin(margin_px), self._frames)
        self._joined = (
            _joined(self._true.table, len(self._frames)) if len(self._frames) < truth.length or truth.partial else None
        )
        self.needs_masks = bool((truth.cells.kind == CLICK).any())

    def evaluate(self, slices: Iterable[FrameSlice], highest_id: int = 0, shapes: bool = True) -> Evaluation:
        """As `Judge.evaluate`. Boxes have no outlines to score."""
        return self.score(from_slices("the run", slices, self.needs_masks))

    def score(self, result: Sequence) -> Evaluation:
        """A result that ends early has missed the cells of the remaining frames."""
        truth, true = self._truth, self._true
        if (result.length > truth.length and not truth.partial) or len({result.shape, truth.shape} - {None}) > 1:
            theirs, ours = (f"{s.length} frames" + f" of {s.shape}" * bool(s.shape) for s in (result, truth))
            raise StreamtrackError(f"The result has {theirs}, but the truth has {ours}. Give those of one movie.")
        result = replace(result, shape=truth.shape or result.shape).only(self._frames).without_margin(self._margin_px)
        found = _Side(result, self._frames, self._joined)
        pairs = candidates(true.stated, result)
        cover = covering(pairs, true.cells, found.cells)

        def by_frame(values: Ints, frame: Ints) -> list[list[int]]:
            cuts = frame.searchsorted(np.arange(1, len(self._frames)))
            return [part.tolist() for part in np.split(values, cuts)]

        covered = true.cells.frame[cover.true]
        matches = Matches(
            by_frame(true.labels, true.cells.frame),
            by_frame(found.labels, found.cells.frame),
            by_frame(true.labels[cover.true], covered),
            by_frame(found.labels[cover.found], covered),
        )
        compared = Comparison(true.table, found.table, matches)
        scores = compared.graph_scores() | identity_scores(pairs, true.cells, found.cells) | compared.division_scores()
        scores |= {"scored_frames": len(self._frames), "unfinished_frames": len(truth.unfinished)}
        mistakes = [
            replace(m, frame=int(self._frames[m.frame]), true_id=true.ids[m.true_id], track_id=found.ids[m.track_id])
            for m in compared.mistakes(true.place, found.place)
        ]
        return Evaluation(scores, mistakes)


class _Side:
    """One side's cells, with frames counted among the annotated ones, and labels that have no gaps."""

    def __init__(self, sequence: Sequence, frames: Ints, joined: Ints | None = None) -> None:
        """`joined` numbers the frames by the part of the movie that they belong to. No track crosses to the next."""
        self.stated = stated = sequence.cells
        frame, ids, parents = frames.searchsorted(stated.frame), stated.track_id, sequence.parents_of(stated.track_id)
        part = frame * 0 if joined is None else joined[frame]
        keys, track = np.unique(part << 32 | ids, return_inverse=True)
        mothers = part << 32 | parents
        parents = (keys.searchsorted(mothers) + 1) * np.isin(mothers, keys)
        self.cells = replace(stated, frame=frame, track_id=track + 1)
        rows, stretches = rows_of(self.cells, parents), Stretches(len(keys))
        cuts = frame.searchsorted(np.arange(len(frames) + 1)).tolist()
        labels = [stretches.label(t, rows[cuts[t] : cuts[t + 1]]) for t in range(len(frames))]
        self.labels, self.table = np.concatenate([ids[:0], *labels]), stretches.table()
        self.ids = {0: 0} | dict(zip(self.labels.tolist(), ids.tolist(), strict=True))
        self._cuts = cuts

    def place(self, node: Node) -> Floats:
        first, end = self._cuts[node[0] : node[0] + 2]
        return np.asarray(self.cells.centre_px[first + (self.labels[first:end] == node[1]).argmax()])


def _joined(table: Ints, count: int) -> Ints:
    """Where no true link leads from one annotated frame to a later one, links were not annotated."""
    last = dict(table[:, [0, 2]].tolist())
    crossed = np.zeros(count, bool)
    for _, first, end, parent in table.tolist():
        crossed[last.get(parent, first) + 1 : end + 1] = True
    return np.asarray((~crossed).cumsum())
