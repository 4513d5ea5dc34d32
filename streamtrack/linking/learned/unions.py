"""Finds nodes that look like the union of two nodes of the frame before or after. Repairs and fusions build on them."""

import numpy as np

from streamtrack.columns import Ints, where
from streamtrack.ellipses import hellinger, squared_length
from streamtrack.linking.groups import pairs_in_groups
from streamtrack.linking.hypotheses import REPAIR_FRAMES, Unions
from streamtrack.linking.window import Window

LEAST_LOG_AREA_STEP = 0.1
"""By how much a part must be smaller than its whole."""
PARTS_PER_WHOLE = 3
MOST_MISFIT = 0.5
CLEAR_MISFIT = 0.05
MERGE_MEMORY_FRAMES = 50
"""For so long after two established tracks have clearly fused, the whole counts as two cells."""


def find_unions(window: Window, end: Ints, start: Ints) -> Unions:
    """Find the unions among these candidate links. The best come last, so they win wherever one is stored by node."""
    nodes = window.nodes
    motion = window.motion
    growth = nodes.log_area[start] - nodes.log_area[end]
    distance_px2 = squared_length(nodes.positions(start) - nodes.positions(end))
    reach_px = (1.2 + 2 * motion.step) * motion.diameter_px * np.exp(nodes.elongation[end] / 2)
    has_no_gap = end >= nodes.first_of(window.clock.newest - 1)
    links = where(has_no_gap & (np.abs(growth) > LEAST_LOG_AREA_STEP) & (distance_px2 < reach_px**2))
    if len(links) < 2:
        return Unions.none()
    grows = growth[links] > 0
    whole = np.where(grows, start[links], end[links])
    part = np.where(grows, end[links], start[links])
    first_link, second_link = pairs_in_groups(whole, -distance_px2[links], PARTS_PER_WHOLE)
    if not len(first_link):
        return Unions.none()
    whole = whole[first_link]
    first = part[first_link]
    second = part[second_link]

    centre_px, covariance_px2 = nodes.union(first, second)
    drift_px = nodes.centres(first) - nodes.positions(first)
    forwards = np.sign(whole - first)[:, None]  # 1 if the parts come first, and -1 if the whole does
    flow_px = motion.coherence * nodes.flow_px.take(np.minimum(whole, first), axis=0)
    offset_px = centre_px - drift_px + forwards * flow_px - nodes.positions(whole)
    blur_px2 = motion.blur_px2(1)
    shape_misfit = hellinger(offset_px, covariance_px2 + blur_px2, nodes.covariances(whole) + blur_px2)
    size_misfit = np.logaddexp(nodes.log_area[first], nodes.log_area[second]) - nodes.log_area[whole]
    misfit = shape_misfit**2 + size_misfit**2
    order = (-misfit).argsort(kind="stable")
    return Unions(whole, np.array([first, second]).T, misfit)[order[misfit[order] < MOST_MISFIT]]


def record_fusings(window: Window, unions: Unions) -> None:
    """Mark the nodes that two others seem to have become.

    Pieces of a split cell are young. If old tracks fuse and then part, however much later, that is no division.
    """
    nodes = window.nodes
    frame = window.clock.newest
    fusings = unions[unions.is_fusing]
    nodes.fused[fusings.whole] = 1 - fusings.misfit
    are_established = nodes.track_start[fusings.parts].max(axis=1) <= frame - REPAIR_FRAMES
    is_clear = are_established & (fusings.misfit < CLEAR_MISFIT)
    nodes.merged_until[fusings.whole[is_clear]] = frame + MERGE_MEMORY_FRAMES
