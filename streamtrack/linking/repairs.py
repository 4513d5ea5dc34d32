"""Proposes repairs of the detector's merges and splits.

Both show as two unions with a chain of matches between them. Two cells that fuse and part again were merged;
one cell that parts and fuses again was split.
"""

from typing import NamedTuple

import numpy as np

from streamtrack.columns import Bools, Floats, Ints, where
from streamtrack.ellipses import hellinger, squared_length
from streamtrack.linking.candidates import pairs_in_groups
from streamtrack.linking.features import Block
from streamtrack.linking.nodes import NONE
from streamtrack.linking.window import REPAIR_FRAMES, Repairs, Unions, Window, as_evidence

MAX_MISFIT = 0.5
CLEAR_MISFIT, MERGE_MEMORY_FRAMES = 0.05, 50
SMALLER = 0.1
"""By how much, in log area, a part must be smaller than its whole."""


class RepairMeasures(NamedTuple):
    """The evidence that a repair keeps from when it was proposed."""

    is_split: Bools
    frames: Ints
    opening_misfit: Floats
    closing_misfit: Floats
    miss: Floats
    area_change: Floats
    mass_change: Floats
    """These three compare the cells before the error with the cells after it."""
    lead: Floats
    """By how much the cells of a merge fit better this way round than swapped."""
    inner_size: Floats
    """The mean log area of the detections inside, against that of the cells before."""
    inner_score: Floats
    inner_elongation: Floats


def propose_repairs(window: Window, end: Ints, start: Ints) -> None:
    """Add the unions among these candidate pairs to the window, and the repairs that they close."""
    nodes = window.nodes
    new = _unions(window, end, start)
    if new is None:
        return
    fusing = new.whole > new.parts[:, 0]
    if len(k := where(fusing)):
        whole, misfit = new.whole[k], new.misfit[k]
        nodes.fused[whole] = 1 - misfit
        # Pieces of a split cell are young. If old tracks fuse and then part, however much later, that is no division.
        frame, start = int(nodes.frame[-1]), nodes.track_start[new.parts[k]]
        old = np.maximum(start[:, 0], start[:, 1]) <= frame - REPAIR_FRAMES
        nodes.two_until[whole[old & (misfit < CLEAR_MISFIT)]] = frame + MERGE_MEMORY_FRAMES
    if len(window.unions) and (found := _repairs(window, new, fusing)):
        window.repairs = Repairs.concat([window.repairs, found])
    window.unions = Unions.concat([window.unions, new])


def _unions(window: Window, end: Ints, start: Ints) -> Unions | None:
    nodes, motion = window.nodes, window.motion
    growth = nodes.log_area[start] - nodes.log_area[end]
    squared = squared_length(nodes.position_px.take(start, axis=0) - nodes.position_px.take(end, axis=0))
    likely = (np.abs(growth) > SMALLER) & (end >= nodes.first_of(int(nodes.frame[-1]) - 1))
    reach = (1.2 + 2 * motion.step) * motion.diameter_px * np.exp(nodes.elongation[end] / 2)
    near = where(likely & (squared < reach**2))
    if len(near) < 2:
        return None
    end, start = end[near], start[near]
    whole = np.where(growth[near] > 0, start, end)
    one, other = pairs_in_groups(whole, -squared[near], 3)
    if not len(one):
        return None
    part = end + start - whole
    whole, one, other = whole[one], part[one], part[other]
    centre, covariance = nodes.union(one, other)
    drift = nodes.centre_px.take(one, axis=0) - nodes.position_px.take(one, axis=0)
    blur = motion.blur_px2(1)
    flow = motion.coherence * nodes.flow_px.take(np.minimum(whole, one), axis=0) * np.sign(whole - one)[:, None]
    offset = centre - drift + flow - nodes.position_px.take(whole, axis=0)
    shape = hellinger(offset, covariance + blur, nodes.covariance_px2.take(whole, axis=0) + blur)
    size = np.logaddexp(nodes.log_area[one], nodes.log_area[other]) - nodes.log_area[whole]
    misfit = shape * shape + size * size
    # The best come last, so that they win wherever unions are looked up by node.
    order = (-misfit).argsort(kind="stable")
    order = order[misfit[order] < MAX_MISFIT]
    return Unions(whole, np.array([one, other]).T, misfit)[order] if len(order) else None


def _sides(unions: Unions) -> tuple[Ints, Ints]:
    """(N, 2) each: the nodes of the earlier frame, and of the later one. A whole stands twice."""
    whole = unions.whole[:, None]
    return np.minimum(whole, unions.parts), np.maximum(whole, unions.parts)


def _repairs(window: Window, closing: Unions, split: Bools) -> Repairs | None:
    """Those that these unions close. A fusing closes a `split`, and a parting a merge."""
    nodes, opening = window.nodes, window.unions
    (ends, opened), (closed, starts) = _sides(opening), _sides(closing)
    # For each node, the fusing that it comes out of, and the parting. NONE reads the spare last row.
    opened_by = np.full((len(nodes) + 1, 2), NONE)
    opened_by[opened, (opening.whole < opening.parts[:, 0]).view(np.int8)[:, None]] = np.arange(len(opening))[:, None]
    chains = [closed]
    for _ in range(REPAIR_FRAMES - 1):
        chains.append(nodes.matched.take(chains[-1], mode="clip"))  # NONE reads the first node, which has no match
    chain = np.array(chains)
    opener = opened_by[chain, split.view(np.int8)[:, None]]
    back, row = ((opener[..., 0] != NONE) & (opener[..., 0] == opener[..., 1])).nonzero()
    if not len(row):
        return None
    opener, split = opener[back, row, 0], split[row]
    ends, starts, depth = ends.take(opener, axis=0), starts.take(row, axis=0), np.arange(REPAIR_FRAMES)
    inside = np.where(depth <= back[:, None, None], chain.transpose(1, 2, 0)[row], NONE)
    inside[~split, 1] = NONE
    real = inside != NONE
    heads = real & (nodes.head[inside] == inside)
    # A chain that skips a blank frame would leave a hole in the gap.
    unbroken = nodes.frame[starts[:, 0]] - nodes.frame[ends[:, 0]] == back + 2
    taken = (heads & (nodes.before[inside] != NONE) | real & nodes.dropped[inside]).any(axis=(1, 2))

    kept = where(unbroken & ~taken)
    if not len(kept):
        return None
    ends, starts, inside, split = ends[kept], starts[kept], inside[kept].reshape(len(kept), -1), split[kept]

    # Which is which: each cell of a merge most likely leaves on the side it came from.
    straight = _differences(window, ends, starts)
    crossed = _differences(window, ends, starts[:, ::-1])
    lead = (crossed - straight).sum(axis=0)
    starts = np.where((lead < 0)[:, None], starts[:, ::-1], starts)
    miss, area_change, mass_change = np.where(lead < 0, crossed, straight)
    real = inside != NONE

    def inner_mean(values: Floats) -> Floats:
        means: Floats = np.where(real, values[inside], 0).sum(axis=1) / real.sum(axis=1)
        return means

    measures = RepairMeasures(
        is_split=split,
        frames=back[kept] + 1,
        opening_misfit=np.log(opening.misfit[opener[kept]] + 0.002),
        closing_misfit=np.log(closing.misfit[row[kept]] + 0.002),
        miss=miss,
        area_change=area_change,
        mass_change=mass_change,
        lead=np.abs(lead),
        inner_size=inner_mean(nodes.log_area) - nodes.log_area[ends].mean(axis=1),
        inner_score=inner_mean(nodes.score),
        inner_elongation=inner_mean(nodes.elongation),
    )
    ends[split, 1] = starts[split, 1] = NONE
    return Repairs(ends, starts, inside, np.ones(len(kept)), as_evidence(Block.of(**measures._asdict()).values))


def _differences(window: Window, ends: Ints, starts: Ints) -> Floats:
    """How far pairs of cells are from pairs of later ones, in place, area and mass: (3, N)."""
    nodes, motion = window.nodes, window.motion
    end, start = ends.ravel(), starts.ravel()
    miss_px = nodes.position_px.take(start, axis=0) - motion.predict(nodes, end, nodes.tick[start])
    differences = [
        np.log1p(motion.miss_squared(miss_px, nodes.tick[start] - nodes.tick[end])),
        2 * np.abs(nodes.log_area[start] - nodes.log_area[end]),
        2 * np.fmax(np.abs(nodes.log_mass[start] - nodes.log_mass[end]), 0),
    ]
    means: Floats = np.reshape(differences, (3, -1, 2)).mean(axis=2)
    return means
