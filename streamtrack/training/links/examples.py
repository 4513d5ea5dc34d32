"""Runs the real linker over lessons, and notes what its weights were asked together with the right answers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from streamtrack.columns import Bools, Floats, Ints, renumber, where
from streamtrack.linking.belief import Rivalry
from streamtrack.linking.features import Features
from streamtrack.linking.judge import Described, Judge
from streamtrack.linking.nodes import Nodes
from streamtrack.linking.problem import Problem
from streamtrack.linking.weights import LinkWeights
from streamtrack.training.links.known_lineage import Answers, Lesson
from streamtrack.training.links.score import link_lesson

NEW_JOINS, WINDOW = "new joins", "window"
"""The stages whose hypotheses are rivals. Each other stage is one kind of lone statement."""
FIRST_OPINION = ("match", NEW_JOINS)
REVIEW = (WINDOW, "death", "fusion")
"""The review corrects the first opinion. So it must be fitted after that, and on examples that the new one led to."""
HOPELESS_BELIEF = 1e-5
HOPELESS_SHARE = 0.15
"""Most proposals are hopeless and teach little, so only this share of those is kept."""
HYPOTHESES_PER_FRAME = {NEW_JOINS: 200, WINDOW: 90}
"""About so many are kept from each frame of a lesson, so that crowded movies do not outweigh the rest."""
MOTHER_WEIGHT = 6.0
"""A mother who is safely matched to one daughter is never offered her division, so that mistake counts for more."""


@dataclass(frozen=True, eq=False)
class Asked:
    """The features of the hypotheses of one kind in one example, with a row for each."""

    hypotheses: Ints
    matrix: Floats
    scene: Floats


@dataclass(frozen=True, eq=False)
class Example:
    """Hypotheses that were weighed together, and their truth."""

    asked: dict[str, Asked]
    right: Bools
    weight: Floats
    """0 where the truth does not know."""
    rivalry: Rivalry | None


@dataclass(frozen=True, eq=False)
class Examples:
    """The examples of each stage, and the names of the features of each kind."""

    stages: dict[str, list[Example]]
    features: dict[str, list[str]] = field(default_factory=dict)


def collect(
    lessons: Iterable[Lesson], weights: LinkWeights, stages: Sequence[str], seed: int, density: float = 1.0
) -> Examples:
    """A sample of the questions of these stages that these weights lead to. `density` scales its size."""
    examples = Examples({stage: [] for stage in stages})
    rng = np.random.default_rng(seed)
    for lesson in lessons:
        teacher = _Teacher(weights, Answers(lesson), examples, rng, density)
        link_lesson(lesson, teacher)
    return examples


class _Teacher(Judge):
    """Judges as usual, and adds examples."""

    def __init__(
        self, weights: LinkWeights, answers: Answers, examples: Examples, rng: np.random.Generator, density: float
    ) -> None:
        super().__init__(weights)
        self._answers = answers
        self._examples = examples
        self._rng = rng
        self._density = density

    def chance(self, kind: str, features: Features, nodes: Nodes, cells: tuple[Ints, ...]) -> Floats:
        chance = super().chance(kind, features, nodes, cells)
        if kind not in self._examples.stages:
            return chance
        right, known = self._answers.statements(kind, nodes, cells)
        weight = known.astype(np.float32)
        kept: Ints = np.arange(len(right))
        if kind == "match":
            weight[self._answers.has_daughters(nodes, *cells)] *= MOTHER_WEIGHT
            share = np.where(right, 0.2, 1) * min(1, 0.7 * self._density)
            kept = where(self._rng.random(len(right)) < share)
            weight /= share.astype(np.float32)
        if len(kept):
            asked = {kind: self._asked(kind, np.arange(len(kept)), features.take(kept))}
            self._examples.stages[kind].append(Example(asked, right[kept], weight[kept], None))
        return chance

    def beliefs(self, gain: Floats, problem: Problem, described: dict[str, Described], nodes: Nodes) -> Floats:
        belief = super().beliefs(gain, problem, described, nodes)
        stage = NEW_JOINS if "new link" in described or "new division" in described else WINDOW
        if stage not in self._examples.stages:
            return belief
        kept = (belief > HOPELESS_BELIEF) | (self._rng.random(len(belief)) < HOPELESS_SHARE) | (stage == WINDOW)
        wanted = HYPOTHESES_PER_FRAME[stage] * self._density
        if self._rng.random() > wanted / (kept.sum() + wanted) + 0.08:
            return belief
        right, known = self._answers.hypotheses(problem, nodes)
        kept |= right
        if not kept.any():
            return belief
        number = kept.cumsum() - 1
        asked = {}
        for kind, some in described.items():
            rows = where(kept[some.hypotheses])
            asked[kind] = self._asked(kind, number[some.hypotheses[rows]], some.features.take(rows))
        uses = kept[problem.user]
        group = renumber(problem.rivalry().group[kept])[1]
        rivalry = Rivalry.of(group, number[problem.user[uses]], problem.slot[uses])
        self._examples.stages[stage].append(Example(asked, right[kept], known[kept].astype(np.float32), rivalry))
        return belief

    def _asked(self, kind: str, hypotheses: Ints, features: Features) -> Asked:
        if kind not in self._examples.features:
            self._examples.features[kind] = features.names()
        return Asked(hypotheses, features.matrix().T.astype(np.float16, order="C"), features.scene.values)
