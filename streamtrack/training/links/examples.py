"""Runs the real linker over known movies, and notes what its weights were asked together with the right answers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from streamtrack.columns import Bools, Floats, Ints, renumber, where
from streamtrack.linking.features import Features
from streamtrack.linking.ilp.problem import Problem
from streamtrack.linking.learned.propagation import Rivalry
from streamtrack.linking.learned.scorer import Described, Scorer
from streamtrack.linking.nodes import Nodes
from streamtrack.linking.weights import LinkWeights
from streamtrack.training.links.answers import Answers
from streamtrack.training.links.known_movie import KnownMovie
from streamtrack.training.links.score import link_movie

NEW_JOINS = "new joins"
WINDOW = "window"
"""The stages whose hypotheses are rivals. Each other stage is one kind of independent statement."""
FIRST_OPINION = ("match", "daughter", NEW_JOINS)
SECOND_OPINION = (WINDOW, "death", "fusion")
"""These correct the first opinion. So they are fitted after it, and on examples that the new one led to."""
CONFIDENCE = ("chosen link", "chosen division")
"""These correct the second opinion in their turn."""
HOPELESS_BELIEF = 1e-5
HOPELESS_SHARE = 0.15
"""Most proposals are hopeless and teach little, so only this share of those is kept."""
HYPOTHESES_PER_FRAME = {NEW_JOINS: 200, WINDOW: 90}
"""About so many are kept from each frame of a movie, so that crowded movies do not outweigh the rest."""
COMMON_ANSWER = {"match": True, "daughter": False, "chosen link": True}
COMMON_ANSWER_SHARE = 0.15
"""Nearly all of these statements have the same answer. Only this share of those is kept, and they count for more."""
MOTHER_WEIGHT = 6.0
"""A mother who is safely matched to one daughter is never offered her division, so that mistake counts for more."""


@dataclass(frozen=True, eq=False)
class Inputs:
    """The features of the hypotheses of one kind in one example, with a row for each."""

    hypotheses: Ints
    matrix: Floats
    scene: Floats


@dataclass(frozen=True, eq=False)
class Example:
    """Hypotheses that were weighed together, and their truth."""

    inputs: dict[str, Inputs]
    is_right: Bools
    weight: Floats
    """0 where the ground truth does not know."""
    rivalry: Rivalry | None


@dataclass(frozen=True, eq=False)
class Examples:
    """The examples of each stage, and the names of the features of each kind."""

    stages: dict[str, list[Example]]
    features: dict[str, list[str]] = field(default_factory=dict)


def collect(
    movies: Iterable[KnownMovie], weights: LinkWeights, stages: Sequence[str], seed: int, density: float = 1.0
) -> Examples:
    """Sample the questions of these stages that these weights lead to. `density` scales the sample's size."""
    examples = Examples({stage: [] for stage in stages})
    rng = np.random.default_rng(seed)
    for movie in movies:
        link_movie(movie, _CollectingScorer(weights, Answers(movie), examples, rng, density))
    return examples


class _CollectingScorer(Scorer):
    """Scores as usual, and adds examples."""

    def __init__(
        self, weights: LinkWeights, answers: Answers, examples: Examples, rng: np.random.Generator, density: float
    ) -> None:
        super().__init__(weights)
        self._answers = answers
        self._examples = examples
        self._rng = rng
        self._density = density

    def chance(self, kind: str, features: Features, nodes: Nodes, cells: tuple[Ints, ...]) -> Floats:
        if kind in self._examples.stages:
            self._add_statements(kind, features, nodes, cells)
        return super().chance(kind, features, nodes, cells)

    def beliefs(self, gain: Floats, problem: Problem, described: dict[str, Described], nodes: Nodes) -> Floats:
        belief = super().beliefs(gain, problem, described, nodes)
        stage = NEW_JOINS if "new link" in described else WINDOW
        if stage in self._examples.stages:
            self._add_rivals(stage, belief, problem, described, nodes)
        return belief

    def _add_statements(self, kind: str, features: Features, nodes: Nodes, cells: tuple[Ints, ...]) -> None:
        is_right, is_known = self._answers.statements(kind, nodes, cells)
        weight = is_known.astype(np.float32)
        if kind == "match":
            weight[self._answers.is_daughter(nodes, *cells)] *= MOTHER_WEIGHT
        share = np.ones(len(is_right), np.float32)
        if kind in COMMON_ANSWER:
            share[is_right == COMMON_ANSWER[kind]] = COMMON_ANSWER_SHARE
        kept = where(self._rng.random(len(share)) < share)
        if len(kept):
            inputs = {kind: self._inputs(kind, np.arange(len(kept)), features.take(kept))}
            self._examples.stages[kind].append(Example(inputs, is_right[kept], (weight / share)[kept], None))

    def _add_rivals(
        self, stage: str, belief: Floats, problem: Problem, described: dict[str, Described], nodes: Nodes
    ) -> None:
        is_kept = np.ones(len(belief), bool)
        if stage == NEW_JOINS:
            is_kept = (belief > HOPELESS_BELIEF) | (self._rng.random(len(belief)) < HOPELESS_SHARE)
        wanted = HYPOTHESES_PER_FRAME[stage] * self._density
        chance_of_frame = wanted / (is_kept.sum() + wanted) + 0.08
        if self._rng.random() > chance_of_frame:
            return
        is_right, is_known = self._answers.hypotheses(problem, nodes)
        is_kept |= is_right
        if not is_kept.any():
            return
        new_number = is_kept.cumsum() - 1
        inputs = {}
        for kind, (variables, features) in described.items():
            kept = where(is_kept[variables])
            inputs[kind] = self._inputs(kind, new_number[variables[kept]], features.take(kept))
        entries = is_kept[problem.variable]
        group = renumber(problem.origins()[is_kept])[1]
        rivalry = Rivalry.of(group, new_number[problem.variable[entries]], problem.constraint[entries])
        weight = is_known[is_kept].astype(np.float32)
        self._examples.stages[stage].append(Example(inputs, is_right[is_kept], weight, rivalry))

    def _inputs(self, kind: str, hypotheses: Ints, features: Features) -> Inputs:
        if kind not in self._examples.features:
            self._examples.features[kind] = features.names()
        return Inputs(hypotheses, features.matrix.T.astype(np.float16, order="C"), features.scene.values)
