"""The table rows of a solved window: one for each kept node, and one for each frame of each gap."""

import numpy as np

from streamtrack.columns import Floats, Ints, ranks_within, stable_order, where
from streamtrack.gaps import GapEnds, bridge
from streamtrack.linking.nodes import NONE, Nodes
from streamtrack.updates import Rows


def rows_after(nodes: Nodes, frontier: int) -> Rows:
    """Make the rows of all frames after `frontier`, ordered by frame and then by track."""
    first_open = nodes.first_of(frontier + 1)
    seen = first_open + where(~nodes.dropped[first_open:])
    rows = _rows_of_nodes(nodes, seen)
    predecessor = nodes.predecessor[seen]
    after_gap = seen[(rows.frame - nodes.frame[predecessor] > 1) & (predecessor != NONE)]
    if len(after_gap):
        rows = Rows.concat([rows, _rows_of_gaps(nodes, after_gap, frontier)])
    sort_key = (rows.frame - frontier) * (rows.track_id.max(initial=0) + 1) + rows.track_id
    return rows[stable_order(sort_key)]


def _rows_of_nodes(nodes: Nodes, index: Ints) -> Rows:
    detections = np.full((len(index), 2), NONE)
    detections[:, 0] = nodes.detection[index]
    return Rows(
        frame=nodes.frame[index],
        track_id=nodes.track_id[index],
        parent_id=nodes.parent_id[index],
        centre_px=nodes.centres(index),
        covariance_px2=nodes.covariances(index),
        detections=detections,
        estimated=np.zeros(len(index), bool),
        confidence=nodes.confidence[index],
    )


def _rows_of_gaps(nodes: Nodes, after_gap: Ints, frontier: int) -> Rows:
    """The estimated rows of the gaps before these nodes. A mother's track goes on until a daughter is seen."""
    missed_count = nodes.frame[after_gap] - nodes.frame[nodes.predecessor[after_gap]] - 1
    later = after_gap.repeat(missed_count)
    earlier = nodes.predecessor[later]
    frame = nodes.frame[earlier] + 1 + ranks_within(missed_count)
    tick, drift_px = _tick_and_drift(nodes, frame)

    sister = nodes.sister[later]
    holds_division = sister != NONE
    is_mother = holds_division & (frame < nodes.frame[sister])
    is_daughter = holds_division & ~is_mother
    owner = np.where(is_mother, earlier, later)  # the node whose track the row belongs to
    # Both daughters' gaps hold the mother's rows, which are wanted only once.
    is_wanted = (frame > frontier) & (~is_mother | (later < sister))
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
    first_open = nodes.first_of(frontier + 1)
    absorbed = first_open + where(nodes.absorbed_by[first_open:, 0] != NONE)
    if len(absorbed):
        hosts = nodes.absorbed_by[absorbed]
        frames_before_host = nodes.frame[hosts] - nodes.frame[absorbed][:, None]
        gap_rows = later.searchsorted(hosts, "right") - frames_before_host
        is_merge = hosts[:, 1] != NONE
        _place_merged_cells(rows, nodes, absorbed[is_merge], gap_rows[is_merge])
        _place_split_cells(rows, nodes, absorbed[~is_merge], gap_rows[~is_merge, 0])
    return rows[is_wanted]


def _gap_ends(nodes: Nodes, index: Ints) -> GapEnds:
    return GapEnds(nodes.tick[index], nodes.positions(index), nodes.covariances(index))


def _tick_and_drift(nodes: Nodes, frame: Ints) -> tuple[Floats, Floats]:
    """The time and the drift of these frames, read from one of their nodes."""
    last_node = nodes.frame.searchsorted(frame, "right") - 1
    tick = nodes.tick[last_node]
    if (nodes.frame[last_node] != frame).any():  # no node tells the time of a blank frame
        tick = np.interp(frame, nodes.frame, nodes.tick)
    return tick, nodes.centres(last_node) - nodes.positions(last_node)


def _place_merged_cells(rows: Rows, nodes: Nodes, wholes: Ints, row_pairs: Ints) -> None:
    """Two cells that were seen as one keep their interpolated offset, around the centre that was seen."""
    if not len(wholes):
        return
    both_rows = row_pairs.T
    centres_px = rows.centre_px[both_rows]
    midpoint_px = (centres_px[0] + centres_px[1]) * 0.5
    rows.centre_px[both_rows] = centres_px + (nodes.centres(wholes) - midpoint_px)
    rows.detections[both_rows, 0] = nodes.detection[wholes]


def _place_split_cells(rows: Rows, nodes: Nodes, pieces: Ints, row_of_piece: Ints) -> None:
    """A cell that was seen as two pieces is their union."""
    if not len(pieces):
        return
    order = row_of_piece.argsort(kind="stable")
    pairs = pieces[order].reshape(-1, 2)
    row = row_of_piece[order[::2]]
    rows.centre_px[row], rows.covariance_px2[row] = nodes.union(pairs[:, 0], pairs[:, 1])
    rows.detections[row] = nodes.detection[pairs]
    rows.estimated[row] = False
