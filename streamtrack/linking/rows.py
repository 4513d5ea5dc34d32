"""The table rows of a solved window: one for each kept node, and one for each frame of each gap."""

import numpy as np

from streamtrack.columns import Bools, Ints, ranks_within, stable_order, where
from streamtrack.gaps import GapEnds, bridge
from streamtrack.linking.nodes import NONE, Nodes
from streamtrack.updates import Rows


def rows_after(nodes: Nodes, frontier: int) -> Rows:
    fresh = nodes.first_of(frontier + 1)
    seen = where(~nodes.dropped[fresh:]) + fresh
    before, frame = nodes.before[seen], nodes.frame[seen]
    after_gap = seen[where((frame - nodes.frame[before] > 1) & (before != NONE))]
    # A row in a gap begins as a copy of any node's, so that each column is gathered only once.
    source, track_id = seen, nodes.track_id[seen]
    if len(after_gap):
        bridging = _bridge(nodes, after_gap, frontier)
        source = np.concatenate([seen, np.zeros(len(bridging), np.int64)])
        frame, track_id = np.concatenate([frame, bridging.frame]), np.concatenate([track_id, bridging.track_id])
    order = stable_order((frame - frontier) * (track_id.max(initial=0) + 1) + track_id)
    source, estimated = source[order], order >= len(seen)
    detections = np.full((len(order), 2), NONE)
    detections[:, 0] = nodes.detection[source]
    rows = Rows(
        frame[order],
        track_id[order],
        nodes.parent_id[source],
        nodes.centre_px.take(source, axis=0),
        nodes.covariance_px2.take(source, axis=0),
        detections,
        estimated,
        nodes.confidence[source],
    )
    if len(after_gap):
        place = where(estimated)
        in_bridging = order[place] - len(seen)
        for name in ("parent_id", "centre_px", "covariance_px2", "detections", "estimated", "confidence"):
            getattr(rows, name)[place] = getattr(bridging, name).take(in_bridging, axis=0)
    return rows


def _bridge(nodes: Nodes, after_gap: Ints, frontier: int) -> Rows:
    """The estimated rows of the gaps before these nodes. A mother's track goes on until a daughter is seen."""
    missed = nodes.frame[after_gap] - nodes.frame[nodes.before[after_gap]] - 1
    later = after_gap.repeat(missed)
    earlier = nodes.before[later]
    frame = nodes.frame[earlier] + 1 + ranks_within(missed)
    last_in_frame = nodes.frame.searchsorted(frame, "right") - 1
    tick = nodes.tick[last_in_frame]
    if np.count_nonzero(nodes.frame[last_in_frame] != frame):  # no node tells the time of a blank frame
        tick = np.interp(frame, nodes.frame, nodes.tick)
    drift_px = nodes.centre_px.take(last_in_frame, axis=0) - nodes.position_px.take(last_in_frame, axis=0)

    sister = nodes.sister[later]
    holds_division = sister != NONE
    is_mother = holds_division & (frame < nodes.frame[sister])
    is_daughter = holds_division & ~is_mother
    owner = np.where(is_mother, earlier, later)
    # Both daughters' gaps hold the mother's rows, which are wanted only once.
    wanted = (frame > frontier) & (~is_mother | (later < sister))
    centre_px, covariance_px2 = bridge(
        _gap_ends(nodes, earlier), _gap_ends(nodes, later), tick, drift_px, is_mother, is_daughter
    )
    rows = Rows(
        frame=frame,
        track_id=nodes.track_id[owner],
        parent_id=nodes.parent_id[owner],
        centre_px=centre_px,
        covariance_px2=covariance_px2,
        detections=np.full((len(frame), 2), NONE),
        estimated=np.ones(len(frame), bool),
        confidence=nodes.confidence[later],
    )
    fresh = nodes.first_of(frontier + 1)
    if len(absorbed := where(nodes.absorbed_by[fresh:, 0] != NONE) + fresh):
        hosts = nodes.absorbed_by.take(absorbed, axis=0)
        row = later.searchsorted(hosts, "right") - nodes.frame[hosts] + nodes.frame[absorbed][:, None]
        _fill(rows, nodes, absorbed, row, hosts[:, 1] != NONE)
    return rows[wanted]


def _gap_ends(nodes: Nodes, index: Ints) -> GapEnds:
    return GapEnds(nodes.tick[index], nodes.position_px.take(index, axis=0), nodes.covariance_px2.take(index, axis=0))


def _fill(rows: Rows, nodes: Nodes, absorbed: Ints, row: Ints, merged: Bools) -> None:
    """Put absorbed nodes into the gap rows that they belong to. `row` is (N, 2), as `absorbed_by` is."""
    # Two cells seen as one keep their interpolated offset, around the centre that was seen.
    if len(k := where(merged)):
        whole, pair = absorbed[k], row.take(k, axis=0).T
        centres = rows.centre_px.take(pair, axis=0)
        rows.centre_px[pair] = centres + (nodes.centre_px.take(whole, axis=0) - (centres[0] + centres[1]) * 0.5)
        rows.detections[pair, 0] = nodes.detection[whole]

    # One cell seen as two is their union.
    if len(k := where(~merged)):
        k = k[row[k, 0].argsort(kind="stable")]
        parts, joined = absorbed[k].reshape(-1, 2), row[k[::2], 0]
        rows.centre_px[joined], rows.covariance_px2[joined] = nodes.union(parts[:, 0], parts[:, 1])
        rows.detections[joined], rows.estimated[joined] = nodes.detection[parts], False
