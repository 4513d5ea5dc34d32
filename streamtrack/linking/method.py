"""The seam between the rolling window and a way of judging it, and the default way."""

from math import log
from typing import Protocol, Self

import numpy as np

from streamtrack.columns import Bools, Floats, Ints, where
from streamtrack.detections import UNSCORED
from streamtrack.linking import chains, evidence, fates, traits
from streamtrack.linking.candidates import ranks_in_groups
from streamtrack.linking.features import Block, Features
from streamtrack.linking.flow import Neighbourhood
from streamtrack.linking.judge import Judge
from streamtrack.linking.motion import median
from streamtrack.linking.nodes import DIVIDES, FALSE, NONE, OPEN_END, OPEN_START
from streamtrack.linking.problem import Choice, Problem, Verdict, choose
from streamtrack.linking.proposals import LooseEnds, Proposer
from streamtrack.linking.repairs import propose_repairs
from streamtrack.linking.review import Review
from streamtrack.linking.tracklets import Matching, grow, match
from streamtrack.linking.weights import LinkWeights
from streamtrack.linking.window import Joins, Window
from streamtrack.masks import Masks
from streamtrack.settings import Settings

SAFE = 0.996
"""A match that is this sure joins a tracklet, and is never questioned again."""
HOPELESS = 5e-4
"""A hypothesis that is believed less than this is forgotten."""
MOST_JOINS_PER_END = 9
"""So are all but the likeliest of an end, which bounds the work in a crowd."""
STILL_OPEN = 0.02
"""An end may be linked across a gap if the chance that nothing follows it yet is at least this."""
MAY_BE_FALSE = 0.1
"""A tracklet is asked whether it is false if the chance that it follows nothing is at least this."""
FAINTEST = 1e-3
"""The ILP sees only the hypotheses that are believed more than this."""
LEAST_OPEN = 0.04
"""However sure its rivals are, a slot keeps this chance of staying unexplained."""
TOO_SOON_CYCLES = 0.33
TOO_SOON_ODDS = 8.0
"""A division so soon after the last, in the movie's usual cycles, must be so many times surer to be chosen."""
KNOWN_CYCLES = 5
MID_FIELD_DIAMETERS = 1.5
LEAST_CELL_AREA = 0.2
FAINT_CELL_ODDS = 6.0
"""What a detector finds at over that area, in usual diameters squared, may be a faint cell. It is dearer to drop."""
DROP_ODDS_PER_FRAME = 4.0
"""Each further frame of a tracklet is one more to lose, and raises the odds needed to drop it."""


class Method(Protocol):
    """A way of linking."""

    def extend(self, window: Window, olds: Ints, news: Ints, masks: Masks) -> None:
        """Grow the tracklets from the nodes `olds` into the newest frame, and add the hypotheses that reach it."""

    def decide(self, window: Window, frontier: int) -> Choice:
        """Choose among the window's hypotheses. The frames up to `frontier` will then be committed."""


class LearnedMethod:
    """Weighs hypotheses with the link weights, against the habits that the movie has shown so far."""

    def __init__(self, settings: Settings, judge: Judge) -> None:
        self._settings = settings
        self._judge = judge

    @classmethod
    def with_weights(cls, settings: Settings, weights: LinkWeights) -> Self:
        """A `division_bias` far below 1 says that these cells do not divide, so divisions are not believed either."""
        return cls(settings, Judge(weights, division_odds=min(1, 10 * settings.division_bias) ** 3))

    def extend(self, window: Window, olds: Ints, news: Ints, masks: Masks) -> None:
        """Grow the tracklets from the nodes `olds` into the newest frame, and add the hypotheses that reach it."""
        nodes, motion = window.nodes, window.motion
        self._learn_rates(window, olds)
        window.repairs = window.repairs[where(window.repairs.belief > HOPELESS)]
        neighbours = Neighbourhood(nodes.position_px.take(olds, axis=0), motion.diameter_px)
        nodes.spacing[olds] = neighbours.spacing
        motion.spacing = median(neighbours.spacing)

        reach_px = float(self._reach_px(window, window.clock.tick - nodes.tick[olds[0]]))
        matching = match(window, olds, news, neighbours, reach_px)
        scene = self._scene(window)
        sureness = self._sureness(window, matching, scene)
        safe = where(sureness > SAFE)
        safe = safe[grow(nodes, matching.old[safe], matching.new[safe])]

        ends = window.loose_ends(self._settings.max_gap_frames)
        ends = ends[nodes.beliefs[ends, OPEN_END] > STILL_OPEN]
        starts = news[nodes.before[news] == NONE]
        joins = window.joins[:0]
        if len(ends) and len(starts):
            loose = LooseEnds(
                olds=olds,
                ends=ends,
                reach_px=self._reach_px(window, window.clock.tick - nodes.tick[ends]),
                is_top_speed=self._settings.max_speed_um_per_min is not None,
                starts=starts,
                latecomers=np.setdiff1d(starts, matching.new[sureness > 0.5], assume_unique=True),
                earliest_mother=nodes.first_of(window.clock.newest - 1 - self._settings.max_gap_frames),
            )
            joins = Proposer(window, loose, masks, scene, self._judge).propose(neighbours)

        links, divisions = chains.likely_joins(joins)
        old = np.concatenate([matching.old[safe], links.end])
        chains.follow_links(window, old, np.concatenate([matching.new[safe], links.first]))
        chains.follow_divisions(window, divisions)
        if len(joins):
            self._note_first_opinion(window, joins)
            nodes.dividing_nearby[olds] = neighbours.mean(nodes.beliefs[olds, DIVIDES])
            nodes.ending_nearby[olds] = neighbours.mean(nodes.beliefs[olds, OPEN_END])
            is_link = joins.second == NONE
            propose_repairs(window, joins.end[is_link], joins.first[is_link])
        window.joins = _likeliest(Joins.concat([window.joins, joins[where(joins.belief > HOPELESS)]]))

    def decide(self, window: Window, frontier: int) -> Choice:
        """Choose among the window's hypotheses. The frames up to `frontier` will then be committed."""
        problem = Problem.of(window, least_open=MAY_BE_FALSE)
        if not len(problem.user):
            nothing = np.zeros(len(problem))
            return choose(window, problem, Verdict(nothing, nothing, problem.user, problem.slot), 1)
        scene = self._scene(window)
        review = Review(window, problem, scene, self._judge)
        review.note_beliefs()
        choice = choose(window, problem, self._verdict(window, problem, review.belief), self._settings.solver_work)
        if "division" in review.described:
            choice = fates.with_deaths(choice, window, review.described["division"], self._judge)
        return fates.with_fusions(choice, window, frontier, scene, self._judge)

    def _scene(self, window: Window) -> Block:
        return traits.scene(window, self._settings.division == "budding")

    def _sureness(self, window: Window, matching: Matching, scene: Block) -> Floats:
        """The chance that each match is a plain link."""
        blocks = {
            "match": matching.evidence,
            "surprise": evidence.link_surprise(window, matching.evidence),
            "end": traits.look(window, matching.old),
            "start": traits.look(window, matching.new),
        }
        return self._judge.chance("match", Features(blocks, scene), window.nodes, (matching.old, matching.new))

    def _learn_rates(self, window: Window, olds: Ints) -> None:
        """From the window's nodes whose next frame has been weighed.

        Cells at the edge come and go in any movie, and those of the first frame have to start, so neither counts.
        """
        nodes = window.nodes
        known = np.arange(nodes.first_of(window.clock.frontier), olds[0])
        known = known[nodes.edge_px[known] > MID_FIELD_DIAMETERS * window.motion.diameter_px]
        if len(known):
            beliefs = nodes.beliefs.take(known, axis=0)
            beliefs[nodes.frame[known] == window.clock.first, OPEN_START] = 0
            window.rates.learn(beliefs.mean(axis=0), len(olds))

    def _note_first_opinion(self, window: Window, joins: Joins) -> None:
        nodes = window.nodes
        count = len(nodes)
        is_division = joins.second != NONE
        leaving = np.bincount(joins.end, joins.belief, count)
        arriving = np.bincount(joins.first, joins.belief, count)
        arriving += np.bincount(joins.second[is_division], joins.belief[is_division], count)
        nodes.beliefs[:, OPEN_END] *= np.maximum(1 - leaving, 0)
        nodes.beliefs[:, OPEN_START] *= np.maximum(1 - arriving, 0)
        nodes.beliefs[:, DIVIDES] += np.bincount(joins.end[is_division], joins.belief[is_division], count)
        # A speck is seen again where it lay, so a start on the spot of a false detection is suspect too.
        on_the_spot = where(~is_division & (joins.evidence[:, 1] < log(0.2)))
        end = joins.end[on_the_spot]
        np.maximum.at(nodes.litter, joins.first[on_the_spot], (nodes.beliefs[end, FALSE] + nodes.litter[end]) / 2)

    def _verdict(self, window: Window, problem: Problem, belief: Floats) -> Verdict:
        """gain = Σ over its slots of log(P(the hypothesis) / P(the slot stays unexplained))"""
        count, joins = len(problem), problem.joins
        alive = belief > FAINTEST
        live = where(alive[problem.user])
        user, slot = problem.user[live], problem.slot[live]
        claimed = np.bincount(slot, belief[user])[slot]
        # What is likely false may yet be kept. It should then get its best link, however unlikely that is on its own.
        false = np.bincount(slot, np.where(user >= problem.first_false, belief[user], 0))[slot]
        least_open = LEAST_OPEN * np.maximum(1 - false, LEAST_OPEN)
        gain = np.bincount(user, np.log(belief[user] / np.maximum(1 - claimed, least_open)), count)
        # Belief propagation is approximate, so the beliefs may overfill a slot.
        excess = np.ones(count)
        np.maximum.at(excess, user, claimed)
        # Not all mistakes cost the same. These preferences move the choice, and leave the confidence honest.
        lean = np.zeros(count)
        lean[where(joins.second != NONE)] = 3 * log(self._settings.division_bias)
        lean[where(_too_soon(window, joins))] -= 3 * log(TOO_SOON_ODDS)
        lean[problem.first_false :] = -2 * (log(self._settings.drop_odds) + _log_value(window, problem))
        return Verdict(np.where(alive, gain + lean, 0), belief / excess, user, slot)

    def _reach_px(self, window: Window, ticks: Floats) -> Floats:
        """A top speed is a true bound, and grows with time. The default is a wander, and grows with its root."""
        settings = self._settings
        if settings.max_speed_um_per_min and settings.pixel_size_um and settings.interval_min:
            minutes = ticks * (window.clock.interval_s / 60 or settings.interval_min)
            return settings.max_speed_um_per_min / settings.pixel_size_um * minutes
        return settings.max_step_diameters * window.motion.diameter_px * np.sqrt(ticks)


def _log_value(window: Window, problem: Problem) -> Floats:
    """By how much the log odds needed to drop each tracklet are raised, for what would be lost if it is a cell."""
    nodes, tails = window.nodes, problem.tails
    repeats = nodes.frame[tails] - nodes.frame[problem.heads]
    is_large = nodes.log_area[tails] > log(LEAST_CELL_AREA * window.motion.diameter_px ** len(window.drift_px))
    may_be_faint = is_large & (nodes.score[tails] != UNSCORED)
    return np.asarray(log(DROP_ODDS_PER_FRAME) * repeats + np.where(may_be_faint, log(FAINT_CELL_ODDS), 0))


def _too_soon(window: Window, joins: Joins) -> Bools:
    """Which joins are divisions of a cell that was only just born."""
    nodes, cycles = window.nodes, window.cycle_habits
    born = (joins.second != NONE) & (nodes.parent_id[joins.end] > 0) & (cycles.count >= KNOWN_CYCLES)
    log_age = np.log1p(nodes.frame[joins.end] - nodes.track_start[joins.end])
    return np.asarray(born & (log_age < cycles.mean[0] + log(TOO_SOON_CYCLES)))


def _likeliest(joins: Joins) -> Joins:
    """Those that are worth remembering."""
    kept = joins.belief > HOPELESS
    if np.bincount(joins.end[kept]).max(initial=0) > MOST_JOINS_PER_END:
        order, rank = ranks_in_groups(joins.end, joins.belief)
        kept[order[rank >= MOST_JOINS_PER_END]] = False
    return joins[kept]
