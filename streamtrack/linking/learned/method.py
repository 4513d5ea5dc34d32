"""The default linking method, step by step. docs/method.md explains it."""

from typing import Self

import numpy as np

from streamtrack.columns import Floats, Ints, where
from streamtrack.linking.features import Block, Features
from streamtrack.linking.groups import ranks_in_groups
from streamtrack.linking.hypotheses import Joins
from streamtrack.linking.ilp.problem import Objective, Problem, Solution, solve_problem
from streamtrack.linking.learned import chains, evidence, fates, node_beliefs, traits
from streamtrack.linking.learned.candidates import LooseEnds
from streamtrack.linking.learned.confidence import with_calibrated_confidence
from streamtrack.linking.learned.flow import Neighbourhood
from streamtrack.linking.learned.matching import Matching, match
from streamtrack.linking.learned.objective import objective_from_beliefs
from streamtrack.linking.learned.proposals import Proposer
from streamtrack.linking.learned.repairs import propose_repairs
from streamtrack.linking.learned.scorer import Scorer
from streamtrack.linking.learned.second_opinion import SecondOpinion
from streamtrack.linking.motion import median
from streamtrack.linking.nodes import NONE, OPEN_END
from streamtrack.linking.weights import LinkWeights
from streamtrack.linking.window import Window
from streamtrack.masks import Masks
from streamtrack.settings import Settings

SAFE_CHANCE = 0.992
"""A match that is this sure joins a tracklet, and is never questioned again."""
HOPELESS_BELIEF = 1e-3
"""A hypothesis that is believed less than this is forgotten."""
MOST_JOINS_PER_END = 9
"""So are all but the likeliest of an end, which bounds the work in a crowd."""
LEAST_OPEN_END = 0.02
"""An end may be linked across a gap if the chance that nothing follows it yet is at least this."""
LEAST_OPEN_START = 0.1
"""A tracklet is asked whether it is false if the chance that it follows nothing is at least this."""


class LearnedMethod:
    """Weighs hypotheses with the link weights, against the habits that the movie has shown so far."""

    def __init__(self, settings: Settings, scorer: Scorer) -> None:
        self._settings = settings
        self._scorer = scorer

    @classmethod
    def with_weights(cls, settings: Settings, weights: LinkWeights) -> Self:
        """Make the method. A `division_bias` far below 1 says that these cells do not divide, so none is believed."""
        division_odds = min(1, 10 * settings.division_bias) ** 3
        return cls(settings, Scorer(weights, division_odds))

    def extend(self, window: Window, old: Ints, new: Ints, masks: Masks) -> None:
        """Grow the tracklets from the nodes `old` into the newest frame, and add the hypotheses that reach it."""
        nodes = window.nodes
        node_beliefs.learn_rates(window, old)
        window.repairs = window.repairs[window.repairs.belief > HOPELESS_BELIEF]
        neighbours = Neighbourhood(nodes.positions(old), window.motion.diameter_px)
        nodes.spacing[old] = neighbours.spacing
        window.motion.spacing = median(neighbours.spacing)

        # Matches that are beyond doubt grow the tracklets.
        reach_px = float(self._reach_px(window, old[:1])[0])
        matching = match(window, old, new, neighbours, reach_px)
        scene = self._scene(window)
        match_chance = self._match_chance(window, matching, scene)
        safe = where(match_chance > SAFE_CHANCE)
        safe = safe[nodes.extend_tracklets(matching.old[safe], matching.new[safe])]

        # The rest get hypotheses, and a first opinion of them.
        loose = self._loose_ends(window, old, new, likely_matched=matching.new[match_chance > 0.5])
        joins = Joins.none()
        if len(loose.ends) and len(loose.starts):
            joins = Proposer(window, loose, masks, scene, self._scorer).propose(neighbours)

        chains.follow(window, matching.old[safe], matching.new[safe], joins)
        if len(joins):
            node_beliefs.record_first_opinion(window, joins, old, neighbours)
            propose_repairs(window, joins.end[joins.is_link], joins.first[joins.is_link])
        new_joins = joins[joins.belief > HOPELESS_BELIEF]
        window.joins = _worth_keeping(Joins.concat([window.joins, new_joins]))

    def decide(self, window: Window, frontier: int) -> Solution:
        """Choose among the window's hypotheses. The frames up to `frontier` will then be committed."""
        problem = Problem.of(window, LEAST_OPEN_START)
        work = self._settings.solver_work
        if not len(problem):
            nothing = np.zeros(0)
            return solve_problem(
                window, problem, Objective(nothing, nothing, problem.variable, problem.constraint), work
            )

        scene = self._scene(window)
        opinion = SecondOpinion(window, problem, scene, self._scorer)
        node_beliefs.record_second_opinion(window, problem, opinion.belief)
        objective = objective_from_beliefs(window, problem, opinion.belief, self._settings)
        solution = solve_problem(window, problem, objective, work)
        solution = with_calibrated_confidence(solution, window, opinion, self._scorer)
        if "division" in opinion.described:
            solution = fates.with_deaths(solution, window, opinion.described["division"], self._scorer)
        return fates.with_fusions(solution, window, frontier, scene, self._scorer)

    def _scene(self, window: Window) -> Block:
        return traits.scene(window, budding=self._settings.division == "budding")

    def _match_chance(self, window: Window, matching: Matching, scene: Block) -> Floats:
        """The chance that each match is a plain link."""
        blocks = {
            "match": matching.evidence,
            "surprise": evidence.link_surprise(window, matching.evidence),
            "end": traits.look(window, matching.old),
            "start": traits.look(window, matching.new),
        }
        return self._scorer.chance("match", Features(blocks, scene), window.nodes, (matching.old, matching.new))

    def _loose_ends(self, window: Window, old: Ints, new: Ints, likely_matched: Ints) -> LooseEnds:
        nodes = window.nodes
        max_gap_frames = self._settings.max_gap_frames
        ends = window.loose_ends(max_gap_frames)
        ends = ends[nodes.beliefs[ends, OPEN_END] > LEAST_OPEN_END]
        is_start = nodes.predecessor[new] == NONE
        is_unexplained = is_start.copy()
        is_unexplained[likely_matched - new[0]] = False
        return LooseEnds(
            old=old,
            ends=ends,
            reach_px=self._reach_px(window, ends),
            is_top_speed=self._settings.max_speed_um_per_min is not None,
            starts=new[is_start],
            unexplained=new[is_unexplained],
            earliest_mother=nodes.first_of(window.clock.newest - 1 - max_gap_frames),
        )

    def _reach_px(self, window: Window, ends: Ints) -> Floats:
        """How far these nodes' cells can have gone by now.

        A top speed is a true bound, and grows with time. The default is a wander, and grows with its root.
        """
        settings = self._settings
        ticks: Floats = window.clock.tick - window.nodes.tick[ends]
        if settings.max_speed_um_per_min and settings.pixel_size_um and settings.interval_min:
            minutes = ticks * (window.clock.interval_s / 60 or settings.interval_min)
            return settings.max_speed_um_per_min / settings.pixel_size_um * minutes
        return settings.max_step_diameters * window.motion.diameter_px * np.sqrt(ticks)


def _worth_keeping(joins: Joins) -> Joins:
    is_kept = joins.belief > HOPELESS_BELIEF
    if np.bincount(joins.end[is_kept]).max(initial=0) > MOST_JOINS_PER_END:
        order, rank = ranks_in_groups(joins.end, joins.belief)
        is_kept[order[rank >= MOST_JOINS_PER_END]] = False
    return joins[is_kept]
