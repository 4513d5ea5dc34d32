"""The table as a graph with a node for each row, for the formats that want one."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from streamtrack.exporting import Ints, Position

NO_NODE = -1


def spots(position: Position, margin_px: int) -> Iterator[pd.DataFrame]:
    """Yield the table's parts, with the covariance in columns such as `covariance_yx`, and three columns more.

    `node` counts the rows from 0. `before` is the node that a row is linked from, or -1. `lineage` is the id of the
    first track in the tree that the row is joined to.
    """
    node_count = 0
    last_node: Ints = np.full(1, NO_NODE)
    lineage: Ints = np.zeros(1, np.int64)  # both are indexed by track id
    for part in position.table_parts(margin_px, covariance=True):
        track_ids = part["track_id"].to_numpy()
        parent_ids = part["parent_id"].to_numpy()
        highest_id = max(track_ids.max(initial=0), parent_ids.max(initial=0))
        last_node = _long_enough(last_node, highest_id, NO_NODE)
        lineage = _long_enough(lineage, highest_id, 0)

        node = node_count + np.arange(len(part))
        node_count += len(part)
        before = last_node[track_ids]
        by_track = np.argsort(track_ids, kind="stable")
        continues = track_ids[by_track[1:]] == track_ids[by_track[:-1]]
        before[by_track[1:][continues]] = node[by_track[:-1][continues]]
        np.maximum.at(last_node, track_ids, node)

        first_rows = np.flatnonzero(before == NO_NODE)
        before[first_rows] = last_node[parent_ids[first_rows]]
        for track_id, parent_id in zip(track_ids[first_rows].tolist(), parent_ids[first_rows].tolist(), strict=True):
            lineage[track_id] = lineage[parent_id] or track_id  # a mother that the margin left out has none
        yield part.assign(node=node, before=before, lineage=lineage[track_ids])


def _long_enough(by_id: Ints, highest_id: int, fill: int) -> Ints:
    """The array, made longer if it has no entry for this id yet."""
    if highest_id < len(by_id):
        return by_id
    return np.pad(by_id, (0, 2 * highest_id - len(by_id) + 1), constant_values=fill)
