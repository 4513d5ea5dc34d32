"""Proposes repairs of the detector's merges and splits.

Both show as two unions with a chain of matches between them. Two cells that fuse and part again were merged;
one cell that parts and fuses again was split.
"""

from math import log

import numpy as np

from streamtrack.columns import Floats, Ints
from streamtrack.ellipses import hellinger
from streamtrack.linking import prior
from streamtrack.linking.nodes import NONE, Nodes
from streamtrack.linking.proposals import pairs_in_groups
from streamtrack.linking.window import REPAIR_FRAMES, Repairs, Unions, Window, evidence_of

MAX_MISFIT = 0.5
CLEAR_MISFIT, MERGE_MEMORY_FRAMES = 0.05, 50
SMALLER = 0.1
"""By how much, in log area, a part must be smaller than its whole."""
UNION_WEIGHT, MISFIT_COST, STAYS = 5.0, 10.0, 0.6
"""The prior's log density of a perfect union, what misfit takes from it, and P(the error lasts another frame)."""


def propose_repairs(window: Window, end: Ints, start: Ints) -> None:
    """Add the unions among these candidate pairs to the window, and the repairs that they close."""
    nodes = window.nodes
    new = _unions(window, end, start)
    if new is None:
        return
    fusing = new.whole > new.parts[:, 0]
    nodes.fused[new.whole[fusing]] = 1 - new.misfit[fusing]
    # Pieces of a split cell are young. If old tracks fuse and then part, however much later, that is no division.
    whole, parts = new.whole[fusing], new.parts[fusing]
    old = (nodes.frame[parts] - nodes.track_start[parts] >= REPAIR_FRAMES - 1).all(axis=1)
    clear = whole[old & (new.misfit[fusing] < CLEAR_MISFIT)]
    nodes.two_until[clear] = nodes.frame[clear] + MERGE_MEMORY_FRAMES
    if len(window.unions):
        found = [_merges(window, new[~fusing]), _splits(window, new[fusing])]
        window.repairs = Repairs.concat([window.repairs, *filter(None, found)])
    window.unions = Unions.concat([window.unions, new])


def _unions(window: Window, end: Ints, start: Ints) -> Unions | None:
    nodes, motion = window.nodes, window.motion
    growth = nodes.log_area[start] - nodes.log_area[end]
    offset = nodes.position_px.take(start, axis=0) - nodes.position_px.take(end, axis=0)
    distance = np.sqrt(np.einsum("ij,ij->i", offset, offset)) / motion.diameter_px
    likely = (np.abs(growth) > SMALLER) & (nodes.frame[start] - nodes.frame[end] == 1)
    likely = np.flatnonzero(likely & (distance < 1.2 + 2 * motion.step))
    grows = growth[likely] > 0
    whole, part = np.where(grows, start[likely], end[likely]), np.where(grows, end[likely], start[likely])
    one, other = pairs_in_groups(whole, -distance[likely], 3)
    if not len(one):
        return None
    whole, one, other = whole[one], part[one], part[other]
    centre, covariance = nodes.union(one, other)
    drift = nodes.centre_px.take(one, axis=0) - nodes.position_px.take(one, axis=0)
    blur = (motion.step * motion.diameter_px) ** 2 * np.eye(centre.shape[1])
    offset = centre - drift - nodes.position_px.take(whole, axis=0)
    shape = hellinger(offset, covariance + blur, nodes.covariance_px2.take(whole, axis=0) + blur)
    size = np.logaddexp(nodes.log_area[one], nodes.log_area[other]) - nodes.log_area[whole]
    unions = Unions(whole, np.column_stack([one, other]), shape**2 + size**2)
    # The best come last, so that they win wherever unions are looked up by node.
    order = np.argsort(-unions.misfit, kind="stable")
    return unions[order[unions.misfit[order] < MAX_MISFIT]]


def _ancestors(nodes: Nodes, index: Ints) -> Ints:
    """(N, REPAIR_FRAMES): each node and those before it in its chain, padded with NONE."""
    chain = [index]
    for _ in range(REPAIR_FRAMES - 1):
        chain.append(np.where(chain[-1] == NONE, NONE, nodes.matched[chain[-1]]))
    return np.column_stack(chain)


def _merges(window: Window, partings: Unions) -> Repairs | None:
    nodes, unions = window.nodes, window.unions
    fusings = np.flatnonzero(unions.whole > unions.parts[:, 0])
    fusing_of = np.full(len(nodes) + 1, NONE)
    fusing_of[unions.whole[fusings]] = fusings
    chain = _ancestors(nodes, partings.whole)
    row, back = np.nonzero(fusing_of[chain] != NONE)
    if not len(row):
        return None
    opening, closing = unions[fusing_of[chain[row, back]]], partings[row]
    inside = np.hstack([chain[row], np.full_like(chain[row], NONE)])

    # Which is which: each cell most likely leaves on the side it came from.
    a, b, c, d = *opening.parts.T, *closing.parts.T
    ends, starts = np.concatenate([a, b, a, b]), np.concatenate([c, d, d, c])
    links = prior.link(nodes, ends, starts, window.motion, np.zeros(len(ends)))[0].reshape(2, 2, -1).sum(axis=1)
    crossed = (links[1] > links[0])[:, None]
    starts = np.where(crossed, closing.parts[:, ::-1], closing.parts)
    weight, lead = links.max(axis=0) + log(prior.MERGE_RATE), np.abs(links[1] - links[0])
    return _repairs(window, opening.parts, starts, inside, back, weight, opening.misfit, closing.misfit, lead)


def _splits(window: Window, fusings: Unions) -> Repairs | None:
    nodes, unions = window.nodes, window.unions
    partings = np.flatnonzero(unions.whole < unions.parts[:, 0])
    parting_of = np.full(len(nodes) + 1, NONE)
    parting_of[unions.parts[partings]] = partings[:, None]
    one, other = (_ancestors(nodes, part) for part in fusings.parts.T)
    row, back = np.nonzero((parting_of[one] != NONE) & (parting_of[one] == parting_of[other]))
    if not len(row):
        return None
    opening, closing, none = unions[parting_of[one[row, back]]], fusings[row], np.full(len(row), NONE)
    link = prior.link(nodes, opening.whole, closing.whole, window.motion, np.zeros(len(row)))[0]
    ends, starts = np.column_stack([opening.whole, none]), np.column_stack([closing.whole, none])
    inside, weight = np.hstack([one[row], other[row]]), link + log(prior.SPLIT_RATE)
    return _repairs(window, ends, starts, inside, back, weight, opening.misfit, closing.misfit, 0 * link)


def _repairs(
    window: Window,
    ends: Ints,
    starts: Ints,
    chains: Ints,
    back: Ints,
    weight: Floats,
    opening: Floats,
    closing: Floats,
    lead: Floats,
) -> Repairs:
    """`chains` holds two rows of ancestors side by side, of which the first `back` + 1 are inside."""
    nodes = window.nodes
    depth = np.tile(np.arange(REPAIR_FRAMES), 2)
    inside = np.where(depth <= back[:, None], chains, NONE)
    # The repair takes the place of any links within its chains, so it is credited with their weight.
    row, column = np.nonzero((inside != NONE) & (depth < back[:, None]) & (nodes.head[inside] == inside))
    inner = np.zeros(len(back))
    if len(row):
        later = inside[row, column]
        np.add.at(inner, row, prior.link(nodes, nodes.matched[later], later, window.motion, np.zeros(len(row)))[0])
    total = weight + inner + back * log(STAYS) + UNION_WEIGHT - MISFIT_COST * (opening + closing)
    evidence = evidence_of(total, ends[:, 1] == NONE, back, weight, inner, opening, closing, np.log1p(lead))
    # A chain that skips a blank frame would leave a hole in the gap.
    unbroken = nodes.frame[starts[:, 0]] - nodes.frame[ends[:, 0]] == back + 2
    free = ((inside == NONE) | (nodes.before[inside] == NONE) | (nodes.head[inside] != inside)).all(axis=1)
    free &= ((inside == NONE) | ~nodes.dropped[inside]).all(axis=1)
    return Repairs(ends, starts, inside, total, evidence)[unbroken & free]
