"""Says how often a chosen link or division like this one is right.

Belief propagation is too sure where mistakes come together, as when a whole row of cells is matched one place off.
So a last network corrects the belief. That changes the reported confidence, and no decision.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logit

from streamtrack.columns import where
from streamtrack.linking.features import Block, Features
from streamtrack.linking.ilp.problem import Solution
from streamtrack.linking.learned.scorer import Scorer
from streamtrack.linking.learned.second_opinion import SecondOpinion
from streamtrack.linking.window import Window

LEAST_DOUBT = 1e-4
"""Beliefs are kept this far from 0 and 1, so that their log odds are finite."""


def with_calibrated_confidence(solution: Solution, window: Window, opinion: SecondOpinion, scorer: Scorer) -> Solution:
    """Replace the confidence in each chosen join by the chance that it is right."""
    joins = window.joins
    confidence = solution.join_confidence.copy()
    for kind in ("link", "division"):
        if kind not in opinion.described:
            continue
        variables, features = opinion.described[kind]
        among_kind = where(solution.join_is_chosen[variables])
        if not len(among_kind):
            continue
        chosen = variables[among_kind]
        belief = np.clip(confidence[chosen], LEAST_DOUBT, 1 - LEAST_DOUBT)
        verdict = Block.of(guess=logit(belief), gain=opinion.gain[chosen])
        features = Features({"chosen": verdict} | features.take(among_kind).blocks, features.scene)
        family = (joins.end[chosen], joins.first[chosen], joins.second[chosen])
        confidence[chosen] = scorer.chance(f"chosen {kind}", features, window.nodes, family)
    return replace(solution, join_confidence=confidence)
