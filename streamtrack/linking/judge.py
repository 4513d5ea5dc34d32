"""Turns features into chances. Fitting the weights watches these calls, to learn what the answers should have been."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from streamtrack.columns import Floats, Ints
from streamtrack.linking import belief
from streamtrack.linking.features import Features
from streamtrack.linking.nodes import Nodes
from streamtrack.linking.problem import Problem
from streamtrack.linking.weights import LinkWeights


@dataclass(frozen=True, eq=False)
class Described:
    """Those of a problem's hypotheses that are of one kind."""

    hypotheses: Ints
    features: Features


class Judge:
    """Applies the link weights. Divisions are taken to be `division_odds` times as likely as the weights say."""

    def __init__(self, weights: LinkWeights, division_odds: float = 1.0) -> None:
        self.weights = weights
        self._division_lean = math.log(division_odds)

    def chance(self, kind: str, features: Features, nodes: Nodes, cells: tuple[Ints, ...]) -> Floats:
        """That each of some statements is true, when none has a bearing on another. They are about these `cells`."""
        chances: Floats = expit(self.weights.log_odds(kind, features))
        return chances

    def gains(self, described: dict[str, Described], count: int) -> Floats:
        """By how much each hypothesis, in log odds, beats leaving its ends and starts unexplained."""
        gain = np.zeros(count)
        for kind, some in described.items():
            gain[some.hypotheses] = self.weights.log_odds(kind, some.features)
            if kind == "new division":  # a review starts from this gain, so the lean lasts
                gain[some.hypotheses] += self._division_lean
        return gain

    def beliefs(self, gain: Floats, problem: Problem, described: dict[str, Described], nodes: Nodes) -> Floats:
        """The chance that each of a problem's hypotheses is right, given its rivals."""
        chances: Floats = expit(belief.log_odds(gain, problem.rivalry()))
        return chances
