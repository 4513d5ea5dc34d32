"""The table rows of a solved window: one for each kept node, and one for each frame of each gap."""

import numpy as np

from streamtrack.columns import Ints, ranks_within
from streamtrack.linking.nodes import NONE, Nodes
from streamtrack.updates import Rows


def rows_after(nodes: Nodes, frontier: int) -> Rows:
    fresh = nodes.first_of(frontier + 1)
    index = np.flatnonzero(~nodes.dropped[fresh:]) + fresh
    detections = np.full((len(nodes), 2), NONE)
    detections[:, 0] = nodes.detection
    rows = Rows(
        nodes.frame,
        nodes.track_id,
        nodes.parent_id,
        nodes.centre_px,
        nodes.covariance_px2,
        detections,
        np.zeros(len(nodes), bool),
        nodes.confidence,
    )
    before = nodes.before[index]
    after_gap = index[(before != NONE) & (nodes.frame[index] - nodes.frame[before] > 1)]
    if len(after_gap):
        bridging = _bridge(nodes, after_gap)
        index = np.concatenate([index, len(nodes) + np.flatnonzero(bridging.frame > frontier)])
        rows = Rows.concat([rows, bridging])
    return rows[index[np.argsort((rows.frame[index] - frontier << 32) + rows.track_id[index])]]


def _bridge(nodes: Nodes, after_gap: Ints) -> Rows:
    """Interpolate without the drift. Across a division, the mother stays put until a daughter is seen."""
    missed = nodes.frame[after_gap] - nodes.frame[nodes.before[after_gap]] - 1
    later = after_gap.repeat(missed)
    earlier, sister = nodes.before[later], nodes.sister[later]
    steps = 1 + ranks_within(missed)
    frame = nodes.frame[earlier] + steps
    mothers = (sister != NONE) & (frame < nodes.frame[sister])
    # Daughters part at once, so one that was missed was already most of the way to where she is next seen.
    passed = np.interp(frame, nodes.frame, nodes.tick) - nodes.tick[earlier]
    share = (np.where(sister == NONE, passed / (nodes.tick[later] - nodes.tick[earlier]), 0.9) * ~mothers)[:, None]
    same_frame = nodes.frame.searchsorted(frame, "right") - 1
    drift = nodes.centre_px.take(same_frame, axis=0) - nodes.position_px.take(same_frame, axis=0)
    owner = np.where(mothers, earlier, later)
    start = nodes.position_px.take(earlier, axis=0)
    # A daughter is not half her mother's shape, so only a link blends the two.
    shape = nodes.covariance_px2.take(np.where(sister == NONE, earlier, owner), axis=0)
    rows = Rows(
        frame=frame,
        track_id=nodes.track_id[owner],
        parent_id=nodes.parent_id[owner],
        centre_px=start + share * (nodes.position_px.take(later, axis=0) - start) + drift,
        covariance_px2=shape + share[:, None] * (nodes.covariance_px2.take(owner, axis=0) - shape),
        detections=np.full((len(frame), 2), NONE),
        estimated=np.ones(len(frame), bool),
        confidence=nodes.confidence[later],
    )
    absorbed = np.flatnonzero(nodes.absorbed_by[:, 0] != NONE)
    absorbed = absorbed[nodes.frame[nodes.absorbed_by[absorbed, 0]] >= nodes.frame[after_gap[0]]]
    if len(absorbed):
        row_offset = np.zeros(len(nodes), np.int64)
        row_offset[after_gap] = missed.cumsum() - nodes.frame[after_gap]
        _fill(rows, nodes, absorbed, row_offset[nodes.absorbed_by[absorbed]] + nodes.frame[absorbed, None])
    return rows[~mothers | (later < sister)] if mothers.any() else rows


def _fill(rows: Rows, nodes: Nodes, absorbed: Ints, row: Ints) -> None:
    """Put absorbed nodes into the gap rows that they belong to. `row` is (N, 2), as `absorbed_by` is."""
    merged = nodes.absorbed_by[absorbed, 1] != NONE
    # Two cells seen as one keep their interpolated offset, around the centre that was seen.
    whole, pair = absorbed[merged], row[merged]
    rows.centre_px[pair] += (nodes.centre_px[whole] - rows.centre_px[pair].mean(axis=1))[:, None]
    rows.detections[pair, 0] = nodes.detection[whole, None]

    # One cell seen as two is their union.
    order = np.argsort(row[~merged, 0], kind="stable")
    parts, joined = absorbed[~merged][order].reshape(-1, 2), row[~merged, 0][order][::2]
    rows.centre_px[joined], rows.covariance_px2[joined] = nodes.union(*parts.T)
    rows.detections[joined], rows.estimated[joined] = nodes.detection[parts], False
