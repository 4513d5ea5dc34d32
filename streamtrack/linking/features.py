"""What the learned weights see of each hypothesis. No feature has a unit, so they carry over between movies."""

from dataclasses import dataclass
from math import log

import numpy as np

from streamtrack.columns import Floats, Ints
from streamtrack.ellipses import determinant
from streamtrack.linking import belief, prior
from streamtrack.linking.nodes import NONE
from streamtrack.linking.problem import Problem
from streamtrack.linking.window import Window

HOPELESS = -11.0
"""A hypothesis with lower log odds by the prior is not looked at again in this step."""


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
    standing = np.empty((len(gain), 3 + len(scene)), np.float32)
    standing[:, 0], standing[:, 1], standing[:, 2] = np.minimum(odds, 12), np.minimum(gain, 40), rivals
    standing[:, 3:] = scene

    in_use = slot_chance[::2] + slot_chance[1::2] > 0
    traits, row = _traits(window, np.flatnonzero(in_use)), in_use.cumsum() - 1

    def of(index: Ints) -> Floats:
        return np.asarray(traits.take(row[index], axis=0))

    def of_both(one: Ints, other: Ints) -> list[Floats]:
        a, b = of(one), of(np.where(other == NONE, one, other))
        return [np.minimum(a, b), np.maximum(a, b)]

    described = {}

    def add(kind: str, hypotheses: Ints, *parts: Floats) -> None:
        features = np.concatenate([standing.take(hypotheses, axis=0), *parts], axis=1, dtype=np.float32)
        described[kind] = Described(hypotheses, features)

    plausible, first_false = odds > HOPELESS, len(joins) + len(repairs)
    is_link = joins.second == NONE
    if len(k := np.flatnonzero(plausible[: len(joins)] & is_link)):
        add("link", k, joins.evidence.take(k, axis=0), of(joins.end[k]), of(joins.first[k]))
    if len(k := np.flatnonzero(plausible[: len(joins)] & ~is_link)):
        first, second = joins.first[k], joins.second[k]
        # True daughters move apart and stay alike.
        a, b = nodes.latest[first], nodes.latest[second]
        apart = np.sqrt(((nodes.position_px[a] - nodes.position_px[b]) ** 2).sum(axis=1)) / motion.diameter_px
        since = np.column_stack([np.minimum(apart, 4), np.abs(nodes.log_area[a] - nodes.log_area[b])])
        add("division", k, joins.evidence.take(k, axis=0), of(joins.end[k]), *of_both(first, second), since)
    if len(k := np.flatnonzero(plausible[len(joins) : first_false])):
        add("repair", k + len(joins), repairs.evidence[k], *of_both(*repairs.ends[k].T), *of_both(*repairs.starts[k].T))
    if len(k := np.flatnonzero(plausible[first_false:])):
        heads, tails = problem.heads[k], problem.tails[k]
        extent = np.column_stack([np.minimum(nodes.frame[tails] - nodes.frame[heads], 6), nodes.doubt[tails]])
        add("false", k + first_false, of(heads), of(tails), extent)
    return described


def _traits(window: Window, index: Ints) -> Floats:
    """A node's look, its past and its future."""
    nodes, motion, clock = window.nodes, window.motion, window.clock
    frame, log_area, latest = nodes.frame[index], nodes.log_area[index], nodes.latest[index]
    shape = nodes.covariance_px2.take(index, axis=0)
    ndim = shape.shape[1]
    track_start = nodes.track_start[index]
    youth = 1 / (1 + (frame - track_start) / 3)
    born = nodes.parent_id[index] > 0
    columns = [
        log_area - ndim * log(motion.diameter_px),
        nodes.usual_log_area[index] - log_area,
        np.sqrt(np.log(np.einsum("nii->n", shape) / ndim / determinant(shape) ** (1 / ndim) + 1e-6)),
        nodes.score[index],
        np.isnan(nodes.log_mass[index]),
        prior.at_edge(nodes.edge_px[index], motion),
        nodes.fused[index],
        youth * born * (frame > track_start),
        youth * ~born * (frame > track_start) * (track_start > clock.first),
        frame == clock.first,
        np.minimum(clock.newest - frame, 6),
        np.minimum(nodes.frame[latest] - frame, 5),
        nodes.frame[latest] == clock.newest,
        nodes.log_area[latest] - log_area,
        nodes.matched[index] == NONE,
    ]
    return np.array(columns, np.float32).T
