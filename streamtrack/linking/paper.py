"""Kirsten and Jung's method (2023), and their baseline after Bise, Yin and Kanade, on the rolling window.

Gains are the paper's likelihoods themselves, summed as in its equation 5. docs/paper-method.md says how
the text was read.
"""

import numpy as np

from streamtrack.columns import Floats, Ints
from streamtrack.ellipses import BOX_SPREAD, hellinger
from streamtrack.linking.neighbours import nearest
from streamtrack.linking.nodes import Nodes
from streamtrack.linking.problem import Problem, Verdict
from streamtrack.linking.proposals import near_pairs, sister_links, with_earlier_links
from streamtrack.linking.tracklets import CANDIDATES, Matching, hungarian
from streamtrack.linking.window import Joins, Window
from streamtrack.settings import PAPER_MIN_SCORE, Settings

SPACE_SHARE = 0.1
"""Of the frame's diagonal: how far a link may reach."""
EARLY_FRAMES, EARLY_DECAY_FRAMES, BORDER_PX, BORDER_DECAY_PX, TINY = 15, 5.0, 40.0, 30.0, 1e-9
"""The baseline's initiation and termination, which the paper does not print."""


class PaperMethod:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._paper = settings, settings.paper

    def match(self, old: Nodes, new: Nodes, window: Window) -> Matching:
        """Every match below the overlap distance joins a tracklet, with no prediction and no drift."""
        i = nearest(old.centre_px, new.centre_px, CANDIDATES)[1]
        j, i = np.arange(len(new)).repeat(i.shape[1]), i.ravel()
        offset = new.centre_px[j] - old.centre_px[i]
        gap = hellinger(offset, old.covariance_px2[i] * BOX_SPREAD, new.covariance_px2[j] * BOX_SPREAD)
        matched = hungarian(i, j, gap, self._paper.overlap_distance)
        return Matching(i[matched], j[matched], matched[matched], np.zeros(new.centre_px.shape[1]))

    def propose(self, window: Window, ends: Ints, starts: Ints) -> None:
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

    def judge(self, window: Window, problem: Problem) -> Verdict:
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
