"""The table as a graph with a node for each row, for the formats that want one."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from streamtrack.runs.position import Position


def spots(position: Position, margin_px: int) -> Iterator[pd.DataFrame]:
    """The table's parts, with `node` from 0, the node `before` each or -1, and the `lineage` that it is joined to.

    They also have the covariance, in columns such as `covariance_yx`.
    """
    count, last_node, lineage = 0, np.full(1, -1), np.zeros(1, np.int64)
    for part in position.table_parts(margin_px, covariance=True):
        track, parent = part["track_id"].to_numpy(), part["parent_id"].to_numpy()
        if (more := max(track.max(initial=0), parent.max(initial=0)) + 1 - len(last_node)) > 0:
            last_node, lineage = np.pad(last_node, (0, 2 * more), constant_values=-1), np.pad(lineage, (0, 2 * more))
        node, order = count + np.arange(len(part)), np.argsort(track, kind="stable")
        before, same = last_node[track], track[order[1:]] == track[order[:-1]]
        before[order[1:][same]] = node[order[:-1][same]]
        np.maximum.at(last_node, track, node)
        first = np.flatnonzero(before < 0)
        before[first] = last_node[parent[first]]
        for own, mother in zip(track[first].tolist(), parent[first].tolist(), strict=True):
            lineage[own] = lineage[mother] or own  # a mother that the margin left out has none
        count += len(part)
        yield part.assign(node=node, before=before, lineage=lineage[track])
