"""Poses the window's hypotheses as set packing, and reads the answer.

Node k has two slots: 2k for what leads to it and 2k + 1 for what follows it. A link or a division takes an
end's second slot and the first of each start. A false tracklet takes its head's first and its tail's second.
"""

from dataclasses import dataclass

import numpy as np

from streamtrack.columns import Bools, Floats, Ints
from streamtrack.linking.hypotheses import Joins
from streamtrack.linking.motion import Motion
from streamtrack.linking.nodes import NONE, Nodes
from streamtrack.linking.solver import confidences, solve
from streamtrack.linking.weights import Weights

FIRST_FRAME_WEIGHT = 0.0
"""Every cell of the first frame has to start there, so that costs nothing."""


@dataclass(frozen=True, eq=False)
class Problem:
    """The joins come first, in their own order, and then one hypothesis for each tracklet in `heads`."""

    gain: Floats
    slots: Ints
    heads: Ints
    lasting: Bools
    """Whether that tracklet reaches the newest frame."""


@dataclass(frozen=True, eq=False)
class Choice:
    joined: Bools
    confidence: Floats
    """Both have one entry per join."""
    false_heads: Ints
    start_confidence: Floats
    """For each node, that no hypothesis explains its start."""
    fallback: str


@dataclass(frozen=True)
class Clock:
    """Where the window stands."""

    first: int = -1
    newest: int = -1
    frontier: int = -1
    log_unseen: float = 0.0


def pose(nodes: Nodes, joins: Joins, clock: Clock, motion: Motion, weights: Weights, max_gap: int) -> Problem:
    ends = np.flatnonzero(~nodes.continued & ~nodes.dropped & (nodes.frame >= clock.frontier))
    starts = np.flatnonzero((nodes.before == NONE) & (nodes.frame > clock.frontier))
    # A cell that is gone may only have been missed so far. So an end is free at first, and grows dearer.
    may_return = nodes.frame[ends] >= clock.newest - max_gap
    unseen = np.exp(clock.log_unseen - nodes.log_unseen[ends]) * may_return
    end_weight, start_weight = np.zeros(len(nodes)), np.zeros(len(nodes) + 1)  # NONE reads the spare 0
    end_weight[ends] = np.log(unseen + (1 - unseen) * np.exp(weights.end(nodes, ends, motion)))
    later = nodes.frame[starts] > clock.first
    start_weight[starts] = np.where(later, weights.start(nodes, starts, motion), FIRST_FRAME_WEIGHT)

    loose = np.zeros(len(nodes) + 1, bool)
    loose[starts] = True
    tails = ends[loose[nodes.head[ends]]]
    heads = nodes.head[tails]
    end, first = np.concatenate([joins.end, tails]), np.concatenate([joins.first, heads])
    second = np.concatenate([joins.second, np.full(len(tails), NONE)])
    weight = np.concatenate([joins.weight, weights.false(nodes, heads, tails, motion)])
    gain = weight - end_weight[end] - start_weight[first] - start_weight[second]
    slots = np.stack([2 * end + 1, 2 * first, np.maximum(2 * second, NONE)], axis=1)
    return Problem(gain, slots, heads, nodes.frame[tails] == clock.newest)


def choose(problem: Problem, node_count: int, work: float) -> Choice:
    chosen, fallback = solve(problem.gain, problem.slots, work)
    plausible = np.flatnonzero(problem.gain > -3)
    slots = problem.slots.take(plausible, axis=0)
    confidence = np.zeros(len(chosen))
    confidence[plausible] = confidences(problem.gain[plausible], slots)
    starts = slots[:, 1:].ravel() // 2 + 1
    explained = np.bincount(starts, confidence[plausible].repeat(2), node_count + 1)[1:]
    joins = len(chosen) - len(problem.heads)
    # A tracklet that is still there may yet prove itself. It explains nothing else, but it is shown.
    false_heads = problem.heads[chosen[joins:] & ~problem.lasting]
    return Choice(chosen[:joins], confidence[:joins], false_heads, np.maximum(1 - explained, 0), fallback)
