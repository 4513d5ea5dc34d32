"""Scores a result against ground truth."""

from collections.abc import Iterable
from dataclasses import dataclass

from streamtrack.evaluation.box_matcher import match_boxes
from streamtrack.evaluation.comparison import Comparison
from streamtrack.evaluation.mask_matcher import match_masks
from streamtrack.evaluation.matching import Scores
from streamtrack.evaluation.mistakes import Mistake, list_mistakes
from streamtrack.runs.slices import FrameSlice
from streamtrack.truth.cells import CLICK
from streamtrack.truth.ground_truth import GroundTruth

Result = Iterable[FrameSlice] | GroundTruth
"""What is scored: the frames of a run, or tracks that were read from a file."""


@dataclass(frozen=True)
class Evaluation:
    """The scores of a result, and the places where it differs from the ground truth."""

    scores: Scores
    mistakes: list[Mistake]


def evaluate(result: Result, truth: GroundTruth, margin_px: int = 0, score_outlines: bool = True) -> Evaluation:
    """Score a result. Cells are matched by masks if the truth has the challenge's markers, and otherwise by boxes.

    A run's frames must hold all their rows, and their masks if `needs_masks(truth)`. Cells that lie wholly within
    `margin_px` of the edge are left out. Without `score_outlines`, SEG and the other slow measures of outlines are not
    computed.
    """
    if truth.markers:
        matching = match_masks(result, truth, margin_px, score_outlines)
    else:
        matching = match_boxes(result, truth, margin_px)
    comparison = Comparison(matching.truth.tracks, matching.result.tracks, matching.matches)
    scores = comparison.graph_scores() | comparison.division_scores() | matching.scores
    return Evaluation(scores, list_mistakes(comparison, matching))


def needs_masks(truth: GroundTruth) -> bool:
    """Tell whether matching against this ground truth looks at a run's masks. Markers and clicks do, and boxes not."""
    return bool(truth.markers) or bool((truth.cells.kind == CLICK).any())
