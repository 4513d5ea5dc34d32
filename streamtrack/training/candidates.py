"""Chooses what a training returns: the trained network, a blend of it with its start, or the start itself.

Part of the way back to its start, a network still knows the kinds of cell that the user's pictures happened to lack.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import onnx

from streamtrack.detection.loading import load_network
from streamtrack.detection.model import Model
from streamtrack.detection.model_format import ModelCard
from streamtrack.training import onnx_file
from streamtrack.training.holdout import Score

BLENDS = (0.5, 0.75, 0.25)
"""The shares of the trained weights that are tried, in order of preference."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A detector that the training could return."""

    graph: onnx.ModelProto
    model: Model
    score: Score
    trained_share: float
    """1 for the trained network, and 0 for its start."""


class Candidates:
    """Opens and scores candidates."""

    def __init__(self, assess: Callable[[Model], Score], draft: Path) -> None:
        """Each candidate is written to the file `draft` in turn."""
        self._assess = assess
        self._draft = draft

    def of(self, graph: onnx.ModelProto, card: ModelCard, trained_share: float) -> Candidate:
        """The candidate with this graph and card."""
        onnx_file.write(graph, card, None, self._draft)
        model = load_network(self._draft, "cpu")
        return Candidate(graph, model, self._assess(model), trained_share)

    def best(self, trained: Candidate, start: Candidate, may_blend: bool) -> Candidate:
        """The candidate to return. It is never worse than `start`.

        The trained network `may_blend` with the start if it began as that, and sees pictures in the same way.
        """
        has_done_harm = trained.score.is_worse_than(start.score)
        for share in BLENDS if may_blend else ():
            blend = self.of(onnx_file.blended(trained.graph, start.graph, share), trained.model.card, share)
            if blend.score.is_worse_than(start.score):
                continue
            if has_done_harm or blend.score.is_nearly_as_good_as(trained.score):
                return blend
        return start if has_done_harm else trained
