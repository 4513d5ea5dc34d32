"""Sums up the beliefs in hypotheses for each node, and learns the movie's rates from them."""

from math import log

import numpy as np

from streamtrack.columns import Floats, Ints, where
from streamtrack.linking.hypotheses import Joins
from streamtrack.linking.ilp.problem import Problem, arriving, leaving
from streamtrack.linking.learned.evidence import LinkMeasures
from streamtrack.linking.learned.flow import Neighbourhood
from streamtrack.linking.nodes import DIVIDES, FALSE, MISSED, OPEN_END, OPEN_START, REPAIRED
from streamtrack.linking.window import Window

MID_FIELD_DIAMETERS = 1.5
SAME_SPOT_DIAMETERS = 0.2
MISS_COLUMN = LinkMeasures._fields.index("miss")


def record_first_opinion(window: Window, joins: Joins, old: Ints, neighbours: Neighbourhood) -> None:
    """Add the beliefs in the newest frame's joins to those of their nodes. `neighbours` are those of `old`."""
    nodes = window.nodes
    count = len(nodes)
    divisions = where(joins.is_division)
    division_belief = joins.belief[divisions]
    left = np.bincount(joins.end, joins.belief, count)
    reached = np.bincount(joins.first, joins.belief, count)
    reached += np.bincount(joins.second[divisions], division_belief, count)
    nodes.beliefs[:, OPEN_END] *= np.maximum(1 - left, 0)
    nodes.beliefs[:, OPEN_START] *= np.maximum(1 - reached, 0)
    nodes.beliefs[:, DIVIDES] += np.bincount(joins.end[divisions], division_belief, count)
    nodes.dividing_nearby[old] = neighbours.mean(nodes.beliefs[old, DIVIDES])
    nodes.ending_nearby[old] = neighbours.mean(nodes.beliefs[old, OPEN_END])

    # A speck is seen again where it lay, so a start on the spot of a false detection is suspect too.
    on_the_spot = where(joins.is_link & (joins.evidence[:, MISS_COLUMN] < log(SAME_SPOT_DIAMETERS)))
    end = joins.end[on_the_spot]
    inherited = (nodes.beliefs[end, FALSE] + nodes.debris[end]) / 2
    np.maximum.at(nodes.debris, joins.first[on_the_spot], inherited)


def record_second_opinion(window: Window, problem: Problem, belief: Floats) -> None:
    """Leave the beliefs in a problem's variables with the hypotheses and the nodes, for the next frame to build on."""
    nodes = window.nodes
    joins = problem.joins
    repairs = problem.repairs
    joins.belief[:] = belief[problem.join_variables]
    repairs.belief[:] = belief[problem.repair_variables]

    connects = problem.variable < problem.suspect_variables.start
    connected = np.bincount(problem.constraint, np.where(connects, belief[problem.variable], 0), 2 * len(nodes))
    nodes.beliefs[problem.starts, OPEN_START] = np.maximum(1 - connected[arriving(problem.starts)], 0)
    nodes.beliefs[problem.ends, OPEN_END] = np.maximum(1 - connected[leaving(problem.ends)], 0)

    has_gap = nodes.frame[joins.first] > nodes.frame[joins.end] + 1
    fates = {
        DIVIDES: (joins.end, np.where(joins.is_division, joins.belief, 0)),
        MISSED: (joins.end, np.where(has_gap, joins.belief, 0)),
        REPAIRED: (repairs.ends[:, 0], repairs.belief),
        FALSE: (problem.suspect_tails, belief[problem.suspect_variables]),
    }
    for column, (end, fate_belief) in fates.items():
        nodes.beliefs[problem.ends, column] = np.bincount(end, fate_belief, len(nodes))[problem.ends]


def learn_rates(window: Window, old: Ints) -> None:
    """Update the movie's rates from the nodes before `old`, whose next frame has been weighed.

    Cells at the edge come and go in any movie, and those of the first frame have to start, so neither counts.
    """
    nodes = window.nodes
    first = nodes.first_of(window.clock.frontier)
    is_mid_field = nodes.edge_px[first : old[0]] > MID_FIELD_DIAMETERS * window.motion.diameter_px
    weighed = first + where(is_mid_field)
    if len(weighed):
        beliefs = nodes.beliefs.take(weighed, axis=0)
        beliefs[nodes.frame[weighed] == window.clock.first, OPEN_START] = 0
        window.rates.learn(np.einsum("ij->j", beliefs) / len(weighed), len(old))
