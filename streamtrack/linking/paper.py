"""Kirsten and Jung's method (2023), and their baseline after Bise, Yin and Kanade, on the rolling window.

Gains are the paper's likelihoods themselves, summed as in its equation 5, and its symbols are used here.
docs/paper-method.md says how the text was read.
"""

from typing import NamedTuple

import numpy as np

from streamtrack.columns import Floats, Ints, where
from streamtrack.ellipses import BOX_SPREAD, hellinger
from streamtrack.linking.groups import pairs_in_groups
from streamtrack.linking.hungarian import CANDIDATES, hungarian
from streamtrack.linking.hypotheses import Joins
from streamtrack.linking.ilp.problem import Objective, Problem, Solution, arriving, leaving, solve_problem
from streamtrack.linking.neighbours import nearest
from streamtrack.linking.nodes import NONE, Nodes
from streamtrack.linking.window import Window
from streamtrack.masks import Masks
from streamtrack.settings import PAPER_MIN_SCORE, Settings

ENDS_PER_START = 6
STARTS_PER_MOTHER = 5
"""Together these keep the hypotheses in proportion to the cells, however far a cell may move."""
REACH_SHARE = 0.1
"""Of the frame's diagonal: how far a link may reach."""

# The baseline's initiation and termination, which the paper does not print.
EARLY_FRAMES = 15
EARLY_DECAY_FRAMES = 5.0
BORDER_PX = 40.0
BORDER_DECAY_PX = 30.0
LEAST_LIKELIHOOD = 1e-9


class _Fillers(NamedTuple):
    """Further variables, numbered from 0, that only explain starts and ends."""

    gain: Floats
    variable: Ints
    constraint: Ints


class PaperMethod:
    """Links by the paper's hand-written likelihoods, for comparison with the default method."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._paper = settings.paper

    def extend(self, window: Window, old: Ints, new: Ints, masks: Masks) -> None:
        """Let every match below the overlap distance join a tracklet, with no prediction and no drift."""
        nodes = window.nodes
        candidates = nearest(nodes.centres(old), nodes.centres(new), CANDIDATES)[1]
        old_of_pair = old[candidates.ravel()]
        new_of_pair = new.repeat(candidates.shape[1])
        distance = hellinger(
            nodes.centres(new_of_pair) - nodes.centres(old_of_pair),
            nodes.covariances(old_of_pair) * BOX_SPREAD,
            nodes.covariances(new_of_pair) * BOX_SPREAD,
        )
        is_matched = hungarian(old_of_pair, new_of_pair, distance, self._paper.overlap_distance)
        nodes.extend_tracklets(old_of_pair[is_matched], new_of_pair[is_matched])
        ends = window.loose_ends(self._settings.max_gap_frames)
        starts = new[nodes.predecessor[new] == NONE]
        if len(ends) and len(starts):
            links = self._propose_links(window, ends, starts)
            divisions = self._propose_divisions(window, links)
            window.joins = Joins.concat([window.joins, links, divisions])

    def decide(self, window: Window, frontier: int) -> Solution:
        """Choose the hypotheses whose likelihoods have the greatest sum."""
        problem = Problem.of(window)
        return solve_problem(window, problem, self._objective(window, problem), self._settings.solver_work)

    def _propose_links(self, window: Window, ends: Ints, starts: Ints) -> Joins:
        """P_link = exp(-(c + 1) t / (Δt λ_link))   (6)"""
        nodes = window.nodes
        if len(window.shape):
            extent_px = window.shape[-2:]
        else:
            extent_px = np.ptp(nodes.centre_px[nodes.first_of(window.clock.frontier) :], axis=0)
        reach_px = REACH_SHARE * float(np.linalg.norm(extent_px))
        end, start = _near_pairs(nodes, ends, starts, reach_px, window.motion.diameter_px)
        c, t = _distance_and_frames(nodes, end, start)
        likelihood = np.exp(-(c + 1) * t / (self._paper.frames_per_hour * self._paper.link_decay))
        return Joins.of(end, start, None, likelihood)

    def _propose_divisions(self, window: Window, new_links: Joins) -> Joins:
        """P_mit = exp(-(c1 + c2 + 1)(t1 + t2) / (4 Δt λ_mit))   (7)

        A division is two links from one end, of which the later one is new.
        """
        nodes = window.nodes
        earlier_links = window.joins[window.joins.is_link & np.isin(window.joins.end, new_links.end)]
        links = Joins.concat([earlier_links, new_links])
        pairs = pairs_in_groups(links.end, links.first_gain, STARTS_PER_MOTHER)
        first_link = np.minimum(*pairs)  # an end's links are in the order of their starts
        second_link = np.maximum(*pairs)
        earliest_sister = nodes.first_of(window.clock.newest - self._settings.max_gap_frames)
        kept = where((second_link >= len(earlier_links)) & (links.first[first_link] >= earliest_sister))
        mother = links.end[first_link[kept]]
        first = links.first[first_link[kept]]
        second = links.first[second_link[kept]]
        c1, t1 = _distance_and_frames(nodes, mother, first)
        c2, t2 = _distance_and_frames(nodes, mother, second)
        decay = 4 * self._paper.frames_per_hour * self._paper.mitosis_decay
        return Joins.of(mother, first, second, np.exp(-(c1 + c2 + 1) * (t1 + t2) / decay))

    def _objective(self, window: Window, problem: Problem) -> Objective:
        """P_FP = (1 - α)(1 - s + τ_s)^length   (8),   P_cplt = α (s - τ_s)   (9),   both only if s < τ_FP"""
        nodes = window.nodes
        heads = problem.suspect_heads
        tails = problem.suspect_tails
        precision = self._paper.precision
        length = nodes.frame[tails] - nodes.frame[heads] + 1
        score_sum = np.bincount(nodes.head + 1, nodes.score, len(nodes) + 1)  # shifted by one, since a head may be NONE
        score = score_sum[heads + 1] / length
        excess = score - (self._settings.min_score or PAPER_MIN_SCORE)
        is_weak = score < self._paper.false_below_score
        false = np.where(is_weak, (1 - precision) * (1 - excess) ** length, 0)
        if self._settings.method == "paper":
            complete = np.where(is_weak, precision * excess, 0)
            tracklet = np.arange(len(heads))
            fillers = _Fillers(complete, np.tile(tracklet, 2), np.concatenate([arriving(heads), leaving(tails)]))
        else:
            fillers = _initiations_and_terminations(window, problem)
        gain = np.concatenate([window.joins.first_gain, false, fillers.gain])
        return Objective(
            gain=gain,
            confidence=np.clip(gain, 0, 1),
            variable=np.concatenate([problem.variable, len(problem) + fillers.variable]),
            constraint=np.concatenate([problem.constraint, fillers.constraint]),
        )


def _initiations_and_terminations(window: Window, problem: Problem) -> _Fillers:
    """In the baseline, a track is likely to start or end near the border, and near the movie's first or last frame."""
    nodes = window.nodes
    clock = window.clock
    frames_from_first = nodes.frame[problem.starts] - clock.first
    frames_to_last = clock.newest - nodes.frame[problem.ends]
    frames = np.concatenate([frames_from_first, frames_to_last])
    by_time = np.where(frames < EARLY_FRAMES, np.exp(-frames / EARLY_DECAY_FRAMES), 0)
    if not clock.ended:  # the movie's last frame is not known yet
        by_time[len(problem.starts) :] = 0
    edge_px = nodes.edge_px[np.concatenate([problem.starts, problem.ends])]
    by_place = np.where(edge_px < BORDER_PX, np.exp(-edge_px / BORDER_DECAY_PX), 0)
    gain = np.maximum(np.maximum(by_time, by_place), LEAST_LIKELIHOOD)
    return _Fillers(gain, np.arange(len(gain)), np.concatenate([arriving(problem.starts), leaving(problem.ends)]))


def _distance_and_frames(nodes: Nodes, end: Ints, start: Ints) -> tuple[Floats, Ints]:
    distance_px = np.linalg.norm(nodes.centres(start) - nodes.centres(end), axis=1)
    return distance_px, nodes.frame[start] - nodes.frame[end]


def _near_pairs(nodes: Nodes, ends: Ints, starts: Ints, reach_px: float, diameter_px: float) -> tuple[Ints, Ints]:
    """Pair each start of the newest frame with its nearest ends within reach."""
    # An older end is set back along one more axis, so that it cannot crowd out the recent ones.
    missed_frames = nodes.frame[starts[0]] - 1 - nodes.frame[ends]
    setback_px = missed_frames * (0.6 * diameter_px)
    end_points = np.column_stack([nodes.positions(ends), setback_px])
    start_points = np.column_stack([nodes.positions(starts), np.zeros(len(starts))])
    distance_px, near = nearest(end_points, start_points, ENDS_PER_START)
    start, rank = (distance_px <= np.hypot(reach_px, setback_px)[near]).nonzero()
    return ends[near[start, rank]], starts[start]
