"""Follows each cell along its likely links, and learns the movie's habits from them.

Chains are only hints. They give a node its speed and its usual look at once, long before the ILP commits anything.
"""

import numpy as np

from streamtrack.columns import Floats, Ints, where
from streamtrack.linking.features import Block
from streamtrack.linking.habits import DIVISION_HABITS
from streamtrack.linking.hypotheses import Joins
from streamtrack.linking.learned import evidence
from streamtrack.linking.window import Window

USUAL_SHARE = 0.3
LASTING_SHARE = 0.08
"""The weight of the newest frame in a cell's usual look, and in its lasting one."""
FUSED_DECAY = 0.97


def follow(window: Window, safe_old: Ints, safe_new: Ints, joins: Joins) -> None:
    """Extend the chains into the newest frame, by the safe links and by the joins that are more likely than not."""
    is_likely = joins.belief > 0.5
    links = where(is_likely & joins.is_link)
    _follow_links(window, np.concatenate([safe_old, joins.end[links]]), np.concatenate([safe_new, joins.first[links]]))
    divisions = where(is_likely & joins.is_division)
    if len(divisions):
        _follow_divisions(window, joins[divisions])


def _follow_links(window: Window, old: Ints, new: Ints) -> None:
    nodes = window.nodes
    motion = window.motion
    ticks = window.clock.tick - nodes.tick[old]
    arrival_px = nodes.positions(new)
    miss_px = arrival_px - motion.predict(nodes, old, window.clock.tick)
    velocity_px = (arrival_px - nodes.positions(old)) / ticks[:, None]
    nodes.velocity_px[new] = velocity_px
    nodes.move_px[new] = velocity_px
    nodes.next_move_px[old] = velocity_px
    nodes.restlessness[new] = motion.miss_in_steps(miss_px, ticks)
    for running_mean in (nodes.usual_log_area, nodes.usual_log_mass, nodes.usual_elongation, nodes.restlessness):
        _blend(running_mean, old, new, USUAL_SHARE)
    _blend(nodes.lasting_log_area, old, new, LASTING_SHARE)
    nodes.fused[new] = FUSED_DECAY * nodes.fused[old]
    nodes.merged_until[new] = nodes.merged_until[old]
    nodes.mothers_cycle[new] = nodes.mothers_cycle[old]
    nodes.likely_predecessor[new] = old
    nodes.chain_tip[old] = new
    nodes.chain_tip[:] = nodes.chain_tip[nodes.chain_tip]

    change = evidence.change(nodes, old, new, miss_px, motion.diameter_px)
    window.link_habits.learn(Block.of(**change._asdict()).values)
    motion.learn_moves(nodes.velocity_px.take(old, axis=0), velocity_px, nodes.flow_px.take(old, axis=0))


def _follow_divisions(window: Window, divisions: Joins) -> None:
    nodes = window.nodes
    mother = divisions.end
    origin_px = nodes.positions(mother)
    ticks = (window.clock.tick - nodes.tick[mother])[:, None]
    velocity_px = (nodes.centre_of_mass(divisions.first, divisions.second) - origin_px) / ticks
    birth_was_seen = nodes.parent_id[mother] > 0
    log_cycle = np.log1p(nodes.frame[mother] - nodes.track_start[mother])
    for daughter in (divisions.first, divisions.second):
        nodes.velocity_px[daughter] = velocity_px
        nodes.move_px[daughter] = (nodes.positions(daughter) - origin_px) / ticks
        nodes.mothers_cycle[daughter] = np.where(birth_was_seen, log_cycle, 0)
    window.division_habits.learn(divisions.evidence[:, 1 : 1 + DIVISION_HABITS].T)
    window.cycle_habits.learn(log_cycle[None, birth_was_seen])


def _blend(running_mean: Floats, old: Ints, new: Ints, share: float) -> None:
    """Turn the new nodes' own values into running means along their chains."""
    before = running_mean[old]
    running_mean[new] = before + share * (running_mean[new] - before)
