"""The seam between the rolling window and a way of judging it, and the default way."""

from math import log
from typing import Protocol

import numpy as np

from streamtrack.columns import Floats, Ints, where
from streamtrack.linking import belief
from streamtrack.linking.features import Described, describe
from streamtrack.linking.nodes import NONE, Nodes
from streamtrack.linking.problem import Problem, Verdict
from streamtrack.linking.proposals import near_pairs, propose_joins
from streamtrack.linking.repairs import propose_repairs
from streamtrack.linking.tracklets import Matching, match
from streamtrack.linking.weights import LinkWeights
from streamtrack.linking.window import Window
from streamtrack.settings import Settings

LEAST_OPEN = 0.04
"""However sure its rivals are, a slot keeps this chance of staying unexplained."""
FAINTEST = 1e-3
DROP_ODDS_PER_FRAME = 4.0
"""Each further frame of a tracklet is one more to lose, and raises the odds needed to drop it."""


class Method(Protocol):
    def match(self, old: Nodes, new: Nodes, window: Window) -> Matching:
        """Pair the nodes of two frames. The safe pairs grow tracklets."""

    def propose(self, window: Window, ends: Ints, starts: Ints) -> None:
        """Add the hypotheses that lead from these loose ends to these starts in the newest frame."""

    def judge(self, window: Window, problem: Problem) -> Verdict:
        """Give every hypothesis its gain."""


class LearnedMethod:
    def __init__(self, settings: Settings, weights: LinkWeights) -> None:
        self._settings, self._weights = settings, weights

    def match(self, old: Nodes, new: Nodes, window: Window) -> Matching:
        reach_px = float(self._reach_px(window, new.tick[0] - old.tick[0]))
        return match(old, new, window.motion, reach_px, window.confirms_jump)

    def propose(self, window: Window, ends: Ints, starts: Ints) -> None:
        nodes = window.nodes
        reach = self._reach_px(window, nodes.tick[starts[0]] - nodes.tick[ends])
        end, start = near_pairs(nodes, ends, starts, reach, window.motion.diameter_px)
        if len(end):
            window.joins = propose_joins(window, end, start, int(starts[0]))
            propose_repairs(window, end, start)

    def judge(self, window: Window, problem: Problem) -> Verdict:
        """gain = Σ over its slots of log(P(the hypothesis) / P(the slot stays unexplained))"""
        count = len(window.joins) + len(window.repairs) + len(problem.heads)
        chance = np.zeros(count)
        for kind, described in describe(window, problem, self._settings.max_gap_frames).items():
            chance[described.hypotheses] = self.chance(kind, described)
        alive = chance > FAINTEST
        live = where(alive[problem.user])
        user, slot = problem.user[live], problem.slot[live]
        own = chance[user]
        claimed = np.bincount(slot, own)[slot]
        # Each chance was judged alone, so together they may overfill a slot.
        excess = np.ones(count)
        np.maximum.at(excess, user, claimed)
        gain = np.bincount(user, np.log(own / np.maximum(1 - claimed, LEAST_OPEN)), count)
        # Not all mistakes cost the same. These preferences move the choice, and leave the confidence honest.
        lean = np.zeros(count)
        lean[: len(window.joins)] = 3 * log(self._settings.division_bias) * (window.joins.second != NONE)
        repeats = window.nodes.frame[problem.tails] - window.nodes.frame[problem.heads]
        lean[count - len(repeats) :] = -2 * log(self._settings.drop_odds) - 2 * log(DROP_ODDS_PER_FRAME) * repeats
        return Verdict(gain + lean * alive, chance / excess, user, slot)

    def chance(self, kind: str, described: Described) -> Floats:
        return belief.probability(self._weights.log_odds(kind, described.features))

    def _reach_px(self, window: Window, ticks: Floats) -> Floats:
        """A top speed is a true bound, and grows with time. The default is a wander, and grows with its root."""
        settings = self._settings
        if settings.max_speed_um_per_min and settings.pixel_size_um and settings.interval_min:
            minutes = ticks * (window.clock.interval_s / 60 or settings.interval_min)
            return settings.max_speed_um_per_min / settings.pixel_size_um * minutes
        return settings.max_step_diameters * window.motion.diameter_px * np.sqrt(ticks)
