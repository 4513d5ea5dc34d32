"""Kirsten and Jung's method (2023), and their baseline after Bise, Yin and Kanade, on the rolling window.

Gains are the paper's likelihoods themselves, summed as in its equation 5. docs/paper-method.md says how
the text was read.
"""

from dataclasses import dataclass

import numpy as np

from streamtrack.columns import Columns, Floats, Ints, where
from streamtrack.ellipses import BOX_SPREAD, hellinger
from streamtrack.linking.candidates import pairs_in_groups
from streamtrack.linking.hungarian import hungarian
from streamtrack.linking.neighbours import nearest
from streamtrack.linking.nodes import NONE, Nodes
from streamtrack.linking.problem import Choice, Problem, Verdict, choose
from streamtrack.linking.tracklets import CANDIDATES, grow
from streamtrack.linking.window import Joins, Window
from streamtrack.masks import Masks
from streamtrack.settings import PAPER_MIN_SCORE, Settings

ENDS_PER_START = 6
STARTS_PER_MOTHER = 5
"""Together these keep the hypotheses in proportion to the cells, however far a cell may move."""
SPACE_SHARE = 0.1
"""Of the frame's diagonal: how far a link may reach."""
EARLY_FRAMES, EARLY_DECAY_FRAMES, BORDER_PX, BORDER_DECAY_PX, TINY = 15, 5.0, 40.0, 30.0, 1e-9
"""The baseline's initiation and termination, which the paper does not print."""


class PaperMethod:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._paper = settings, settings.paper

    def extend(self, window: Window, olds: Ints, news: Ints, masks: Masks) -> None:
        """Every match below the overlap distance joins a tracklet, with no prediction and no drift."""
        old, new = window.nodes[olds], window.nodes[news]
        i = nearest(old.centre_px, new.centre_px, CANDIDATES)[1]
        j, i = np.arange(len(new)).repeat(i.shape[1]), i.ravel()
        offset = new.centre_px[j] - old.centre_px[i]
        gap = hellinger(offset, old.covariance_px2[i] * BOX_SPREAD, new.covariance_px2[j] * BOX_SPREAD)
        matched = hungarian(i, j, gap, self._paper.overlap_distance)
        grow(window.nodes, olds[i[matched]], news[j[matched]])
        ends = window.loose_ends(self._settings.max_gap_frames)
        starts = news[window.nodes.before[news] == NONE]
        if len(ends) and len(starts):
            self._propose(window, ends, starts)

    def decide(self, window: Window, frontier: int) -> Choice:
        """Choose the hypotheses whose likelihoods have the greatest sum."""
        problem = Problem.of(window)
        return choose(window, problem, self._judge(window, problem), self._settings.solver_work)

    def _propose(self, window: Window, ends: Ints, starts: Ints) -> None:
        """P_link = exp(-(c + 1) t / (Δt λ_link))                        (6)
        P_mit = exp(-(c1 + c2 + 1)(t1 + t2) / (4 Δt λ_mit))           (7)
        """
        nodes, paper = window.nodes, self._paper
        recent = nodes.centre_px[nodes.first_of(window.clock.frontier - self._settings.max_gap_frames - 1) :]
        extent = window.shape[-2:] if len(window.shape) else np.ptp(recent, axis=0)
        reach = np.full(len(ends), SPACE_SHARE * np.linalg.norm(extent))
        end, start = near_pairs(nodes, ends, starts, reach, window.motion.diameter_px)

        def apart(end: Ints, start: Ints) -> tuple[Floats, Ints]:
            distance = np.linalg.norm(nodes.centre_px[start] - nodes.centre_px[end], axis=1)
            return distance, nodes.frame[start] - nodes.frame[end]

        c, t = apart(end, start)
        new = Joins.of(end, start, None, np.exp(-(c + 1) * t / (paper.frames_per_hour * paper.link_decay)))
        links = with_earlier_links(window.joins, end, start, new.weight, len(nodes))
        one, other = sister_links(nodes, links, int(starts[0]), self._settings.max_gap_frames)
        end, first, second = links.end[one], links.first[one], links.first[other]
        (c1, t1), (c2, t2) = apart(end, first), apart(end, second)
        mitosis = np.exp(-(c1 + c2 + 1) * (t1 + t2) / (4 * paper.frames_per_hour * paper.mitosis_decay))
        window.joins = Joins.concat([window.joins, new, Joins.of(end, first, second, mitosis)])

    def _judge(self, window: Window, problem: Problem) -> Verdict:
        """P_FP = (1 - α)(1 - s + τ_s)^length   (8),   P_cplt = α (s - τ_s)   (9),   both only if s < τ_FP"""
        nodes, paper, heads, tails = window.nodes, self._paper, problem.heads, problem.tails
        length = nodes.frame[tails] - nodes.frame[heads] + 1
        score = np.bincount(nodes.head + 1, nodes.score, len(nodes) + 1)[heads + 1] / length
        above, suspect = score - (self._settings.min_score or PAPER_MIN_SCORE), score < paper.false_below_score
        false = (1 - paper.precision) * (1 - above) ** length * suspect
        count = len(window.joins) + len(false)
        if self._settings.method == "paper":
            extra, slots = paper.precision * above * suspect, np.concatenate([2 * heads, 2 * tails + 1])
            users = np.tile(np.arange(len(extra)), 2)
        else:
            starts, ends, clock = problem.starts, problem.ends, window.clock
            waits = np.concatenate([nodes.frame[starts] - clock.first, clock.newest - nodes.frame[ends]])
            edge = nodes.edge_px[np.concatenate([starts, ends])]
            in_time = np.exp(-waits / EARLY_DECAY_FRAMES) * (waits < EARLY_FRAMES)
            if not window.clock.ended:  # the movie's last frame is not known yet
                in_time[len(starts) :] = 0
            extra = np.maximum(np.maximum(in_time, np.exp(-edge / BORDER_DECAY_PX) * (edge < BORDER_PX)), TINY)
            users, slots = np.arange(len(extra)), np.concatenate([2 * starts, 2 * ends + 1])
        gain = np.concatenate([window.joins.weight, false, extra])
        user, slot = np.concatenate([problem.user, users + count]), np.concatenate([problem.slot, slots])
        return Verdict(gain, np.clip(gain, 0, 1), user, slot)


@dataclass(frozen=True, eq=False)
class Links(Columns):
    end: Ints
    first: Ints
    weight: Floats


def near_pairs(nodes: Nodes, ends: Ints, starts: Ints, reach_px: Floats, diameter_px: float) -> tuple[Ints, Ints]:
    """The nearest loose ends of each start in the newest frame, each within its own `reach_px`."""
    # An older end is set back along one more axis, so that it cannot crowd out the recent ones.
    setback = (nodes.frame[starts[0]] - 1 - nodes.frame[ends]) * (0.6 * diameter_px)
    points = np.zeros((len(ends) + len(starts), nodes.position_px.shape[1] + 1))
    points[:, :-1], points[: len(ends), -1] = nodes.position_px.take(np.concatenate([ends, starts]), axis=0), setback
    distance, near = nearest(points[: len(ends)], points[len(ends) :], ENDS_PER_START)
    within = where((distance <= np.hypot(reach_px, setback)[near]).ravel())
    return ends[near.take(within)], starts[within // near.shape[1]]


def with_earlier_links(joins: Joins, end: Ints, start: Ints, weight: Floats, node_count: int) -> Links:
    """The earlier links from the ends of these new ones, and then the new ones."""
    reached = np.zeros(node_count, bool)
    reached[end] = True
    earlier = where(reached[joins.end] & (joins.second == NONE))
    return Links(
        np.concatenate([joins.end[earlier], end]),
        np.concatenate([joins.first[earlier], start]),
        np.concatenate([joins.weight[earlier], weight]),
    )


def sister_links(nodes: Nodes, links: Links, newest: int, most_frames_apart: int) -> tuple[Ints, Ints]:
    """Pairs of links from one end, the later of which reaches the node `newest` or a later one."""
    one, other = pairs_in_groups(links.end, links.weight, STARTS_PER_MOTHER)
    one, other = np.minimum(one, other), np.maximum(one, other)  # an end's links are in the order of their starts
    earliest = nodes.first_of(int(nodes.frame[newest]) - most_frames_apart)
    fresh = where((links.first[other] >= newest) & (links.first[one] >= earliest))
    return one[fresh], other[fresh]
