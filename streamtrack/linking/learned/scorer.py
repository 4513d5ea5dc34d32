"""Turns features into chances. Fitting the weights watches these calls, to learn what the answers should have been."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from streamtrack.columns import Floats, Ints
from streamtrack.linking.features import Features
from streamtrack.linking.ilp.problem import Problem
from streamtrack.linking.learned import propagation
from streamtrack.linking.nodes import Nodes
from streamtrack.linking.weights import LinkWeights


class Described(NamedTuple):
    """The variables of a problem that are of one kind, with their features."""

    variables: Ints
    features: Features


class Scorer:
    """Applies the link weights. Divisions are taken to be `division_odds` times as likely as the weights say."""

    def __init__(self, weights: LinkWeights, division_odds: float = 1.0) -> None:
        self.weights = weights
        self._log_division_odds = math.log(division_odds)

    def chance(self, kind: str, features: Features, nodes: Nodes, cells: tuple[Ints, ...]) -> Floats:
        """Give the chance of each of some statements about the nodes `cells`. None has a bearing on another."""
        chances: Floats = expit(self.weights.log_odds(kind, features))
        return chances

    def gains(self, described: dict[str, Described], count: int) -> Floats:
        """Say by how much each of `count` hypotheses, in log odds, beats leaving its ends and starts unexplained."""
        gain = np.zeros(count)
        for kind, (variables, features) in described.items():
            gain[variables] = self.weights.log_odds(kind, features)
            if kind == "new division":  # the second opinion starts from this gain, so the odds last
                gain[variables] += self._log_division_odds
        return gain

    def beliefs(self, gain: Floats, problem: Problem, described: dict[str, Described], nodes: Nodes) -> Floats:
        """Give the chance that each of a problem's hypotheses is right, given its rivals."""
        chances: Floats = expit(propagation.log_odds(gain, propagation.Rivalry.of_problem(problem)))
        return chances
