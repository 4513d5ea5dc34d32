"""Follows each cell along its likely links, and learns the movie's habits from them.

Chains are only hints. They give a node its speed and its usual look at once, long before the ILP commits anything.
"""

import numpy as np

from streamtrack.columns import Floats, Ints, where
from streamtrack.linking import evidence
from streamtrack.linking.features import Block
from streamtrack.linking.nodes import NONE
from streamtrack.linking.window import DIVISION_HABITS, Joins, Window

USUAL_SHARE = 0.3
LASTING_SHARE = 0.08
"""The weight of the newest frame in a cell's usual look, and in its lasting one."""


def follow_links(window: Window, old: Ints, new: Ints) -> None:
    """Extend the chains by these links to the newest frame."""
    nodes, motion = window.nodes, window.motion
    ticks = window.clock.tick - nodes.tick[old]
    place_px = nodes.position_px.take(new, axis=0)
    miss_px = place_px - motion.predict(nodes, old, window.clock.tick)
    velocity_px = (place_px - nodes.position_px.take(old, axis=0)) / ticks[:, None]
    nodes.velocity_px[new] = velocity_px
    nodes.move_px[new] = velocity_px
    nodes.next_move_px[old] = velocity_px
    nodes.restlessness[new] = np.log1p(motion.miss_squared(miss_px, ticks))
    for running in (nodes.usual_log_area, nodes.usual_log_mass, nodes.usual_elongation, nodes.restlessness):
        _blend(running, old, new, USUAL_SHARE)
    _blend(nodes.lasting_log_area, old, new, LASTING_SHARE)
    nodes.fused[new] = 0.97 * nodes.fused[old]
    nodes.two_until[new] = nodes.two_until[old]
    nodes.mothers_cycle[new] = nodes.mothers_cycle[old]
    nodes.matched[new] = old
    nodes.latest[old] = new
    nodes.latest[:] = nodes.latest[nodes.latest]

    changed = Block.of(**evidence.change(nodes, old, new, miss_px, motion.diameter_px)._asdict())
    window.link_habits.learn(changed.values)
    motion.learn_moves(nodes.velocity_px.take(old, axis=0), velocity_px, nodes.flow_px.take(old, axis=0))


def follow_divisions(window: Window, divisions: Joins) -> None:
    """Start the chains of these divisions' daughters."""
    if not len(divisions):
        return
    nodes, mother = window.nodes, divisions.end
    origin_px = nodes.position_px.take(mother, axis=0)
    ticks = (window.clock.tick - nodes.tick[mother])[:, None]
    velocity_px = (nodes.centre_of_mass(divisions.first, divisions.second) - origin_px) / ticks
    born = nodes.parent_id[mother] > 0
    log_cycle = np.log1p(nodes.frame[mother] - nodes.track_start[mother])
    for daughter in (divisions.first, divisions.second):
        nodes.velocity_px[daughter] = velocity_px
        nodes.move_px[daughter] = (nodes.position_px.take(daughter, axis=0) - origin_px) / ticks
        nodes.mothers_cycle[daughter] = np.where(born, log_cycle, 0)
    window.division_habits.learn(divisions.evidence[:, 1 : 1 + DIVISION_HABITS].T)
    window.cycle_habits.learn(log_cycle[None, born])


def likely_joins(joins: Joins) -> tuple[Joins, Joins]:
    """The links that are more likely than not, and the divisions."""
    likely = joins.belief > 0.5
    return joins[where(likely & (joins.second == NONE))], joins[where(likely & (joins.second != NONE))]


def _blend(running: Floats, old: Ints, new: Ints, share: float) -> None:
    """Turn the new nodes' own values into running means along their chains."""
    running[new] = running[old] + share * (running[new] - running[old])
