"""What the learned weights see of each hypothesis. No feature has a unit, so they carry over between movies."""

from dataclasses import dataclass
from math import log

import numpy as np

from streamtrack.columns import Floats, Ints, renumber, where
from streamtrack.ellipses import determinant, squared_length
from streamtrack.linking import belief, prior
from streamtrack.linking.motion import IDENTITY
from streamtrack.linking.nodes import NONE
from streamtrack.linking.problem import Problem
from streamtrack.linking.window import Window

HOPELESS = -11.0
"""A hypothesis with lower log odds by the prior is not looked at again in this step."""
SMALLEST = -1.2
"""Of the log size against the usual one. The weights met few smaller cells, and would not link one across a gap."""


@dataclass(frozen=True, eq=False)
class Described:
    """The plausible hypotheses of one kind. The first feature is the prior's log odds."""

    hypotheses: Ints
    features: Floats


def prior_gains(window: Window, problem: Problem, max_gap_frames: int) -> Floats:
    """Each hypothesis's weight, less those of the ends and starts that it explains."""
    nodes, clock, motion, ends, starts = window.nodes, window.clock, window.motion, problem.ends, problem.starts
    unexplained = np.zeros(2 * len(nodes))
    # A cell that is gone may only have been missed so far. So an end is free at first, and grows dearer.
    unseen = np.exp(clock.log_unseen - nodes.log_unseen[ends]) * (nodes.frame[ends] >= clock.newest - max_gap_frames)
    unexplained[2 * ends + 1] = np.log(unseen + (1 - unseen) * np.exp(prior.end(nodes, ends, motion)))
    # Every cell of the first frame has to start there, so that is free too.
    unexplained[2 * starts] = prior.start(nodes, starts, motion) * (nodes.frame[starts] > clock.first)
    false = prior.false(nodes, problem.heads, problem.tails)
    weight = np.concatenate([window.joins.weight, window.repairs.weight, false])
    gain: Floats = weight - np.bincount(problem.user, unexplained[problem.slot], len(weight))
    return gain


def describe(window: Window, problem: Problem, max_gap_frames: int) -> dict[str, Described]:
    nodes, joins, repairs, motion = window.nodes, window.joins, window.repairs, window.motion
    if not len(problem.user):
        return {}
    gain = prior_gains(window, problem, max_gap_frames)
    leaves_from = np.concatenate([joins.end, repairs.ends[:, 0], problem.tails])
    odds = belief.log_odds(gain, leaves_from, problem.user, problem.slot)
    chance = belief.probability(odds)
    slot_chance = np.bincount(problem.slot, chance[problem.user], 2 * len(nodes))
    rivals = np.bincount(problem.user, slot_chance[problem.slot] - chance[problem.user], len(gain))
    scene = [log(motion.step), motion.area_change, motion.mass_change, motion.persistence, motion.unmatched]
    plausible = where(odds > HOPELESS)
    standing = np.empty((len(plausible), 3 + len(scene)), np.float32)
    standing[:, 0], standing[:, 1] = np.minimum(odds[plausible], 12.0), np.minimum(gain[plausible], 40.0)
    standing[:, 2], standing[:, 3:] = rivals[plausible], scene

    in_use = renumber(problem.slot >> 1)[0]
    traits, row = _traits(window, in_use), np.empty(len(nodes), np.int64)
    row[in_use] = np.arange(len(in_use))

    def of(index: Ints) -> Floats:
        return traits.take(row[index], axis=0)

    def of_both(one: Ints, other: Ints) -> list[Floats]:
        a, b = of(one), of(other)
        return [np.minimum(a, b), np.maximum(a, b)]

    described = {}

    def add(kind: str, places: Ints, *parts: Floats) -> None:
        features = np.concatenate([standing.take(places, axis=0), *parts], axis=1, dtype=np.float32)
        described[kind] = Described(plausible[places], features)

    first_repair, first_false = len(joins), len(joins) + len(repairs)
    repair_place, false_place = plausible.searchsorted((first_repair, first_false)).tolist()
    is_link = joins.second[plausible[:repair_place]] == NONE
    if len(places := where(is_link)):
        k = plausible[places]
        add("link", places, joins.evidence.take(k, axis=0), of(joins.end[k]), of(joins.first[k]))
    if len(places := where(~is_link)):
        k = plausible[places]
        first, second = joins.first[k], joins.second[k]
        # True daughters move apart and stay alike.
        a, b = nodes.latest[first], nodes.latest[second]
        apart = np.sqrt(squared_length(nodes.position_px.take(a, axis=0) - nodes.position_px.take(b, axis=0)))
        since = np.array([np.minimum(apart / motion.diameter_px, 4.0), np.abs(nodes.log_area[a] - nodes.log_area[b])])
        add("division", places, joins.evidence.take(k, axis=0), of(joins.end[k]), *of_both(first, second), since.T)
    if len(places := np.arange(repair_place, false_place)):
        k = plausible[places] - first_repair
        sides = np.concatenate([repairs.ends, repairs.starts], axis=1).take(k, axis=0).reshape(-1, 2)
        both = of_both(sides[:, 0], np.where(sides[:, 1] == NONE, sides[:, 0], sides[:, 1]))
        add("repair", places, repairs.evidence.take(k, axis=0), np.concatenate(both, axis=1).reshape(len(k), -1))
    if len(places := np.arange(false_place, len(plausible))):
        k = plausible[places] - first_false
        heads, tails = problem.heads[k], problem.tails[k]
        extent = np.array([np.minimum(nodes.frame[tails] - nodes.frame[heads], 6), nodes.doubt[tails]])
        add("false", places, of(heads), of(tails), extent.T)
    return described


def _traits(window: Window, index: Ints) -> Floats:
    """A node's look, its past and its future."""
    nodes, motion, clock = window.nodes, window.motion, window.clock
    frame, log_area, latest = nodes.frame[index], nodes.log_area[index], nodes.latest[index]
    shape, track_start, last = nodes.covariance_px2.take(index, axis=0), nodes.track_start[index], nodes.frame[latest]
    ndim, age, born = shape.shape[1], frame - track_start, nodes.parent_id[index] > 0
    youth = 3 / (3 + age) * (age > 0)
    trace = shape.reshape(len(index), -1).dot(IDENTITY[ndim].ravel())
    columns = [
        np.maximum(log_area - ndim * log(motion.diameter_px), SMALLEST),
        nodes.usual_log_area[index] - log_area,
        np.sqrt(np.log(trace / ndim / determinant(shape) ** (1 / ndim) + 1e-6)),
        nodes.score[index],
        np.isnan(nodes.log_mass[index]),
        prior.at_edge(nodes.edge_px[index], motion),
        nodes.fused[index],
        youth * born,
        youth * (~born & (track_start > clock.first)),
        frame == clock.first,
        np.minimum(clock.newest - frame, 6),
        np.minimum(last - frame, 5),
        last == clock.newest,
        nodes.log_area[latest] - log_area,
        nodes.matched[index] == NONE,
    ]
    return np.array(columns, np.float32).T.copy()
