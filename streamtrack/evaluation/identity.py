"""MOTA and IDF1, as py-motmetrics counts them."""

from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from streamtrack.evaluation.overlaps import Pairs, by_frame, contested, one_to_one
from streamtrack.truth.sequence import Cells


def identity_scores(pairs: Pairs, true: Cells, found: Cells) -> dict[str, Any]:
    """MOTA = 1 - (FN + FP + IDSW) / GT,  IDF1 = 2 IDTP / (2 IDTP + IDFP + IDFN)"""
    matched, switches = _clear(pairs, true, found)
    missed, false, kept = len(true) - matched, len(found) - matched, _identity_hits(pairs, true, found)
    return {
        "MOTA": 1 - (missed + false + switches) / len(true) if len(true) else None,
        "IDF1": 2 * kept / (len(true) + len(found)) if len(true) else None,
        "IDP": kept / len(found) if len(found) else None,
        "IDR": kept / len(true) if len(true) else None,
        "IDSW": switches,
        "FN": missed,
        "FP": false,
    }


def _clear(pairs: Pairs, true: Cells, found: Cells) -> tuple[int, int]:
    """Matches and switches. A cell keeps the track that it last had while that fits, and the rest are assigned."""
    tracks = np.column_stack([true.track_id[pairs.true], found.track_id[pairs.found]])
    open_, last = contested(pairs), dict[int, int]()
    matched = switches = 0
    for own in by_frame(pairs, true, np.ones(len(pairs), bool)):
        chosen, rivals = tracks[own[~open_[own]]].tolist(), own[open_[own]]
        if len(rivals):
            staying = {b: a for a, b in reversed(tracks[rivals].tolist()) if last.get(a) == b}
            free = rivals[[b not in staying and staying.get(last.get(a, 0)) != a for a, b in tracks[rivals].tolist()]]
            chosen += [[a, b] for b, a in staying.items()] + tracks[free[one_to_one(pairs[free])]].tolist()
        matched, switches = matched + len(chosen), switches + sum(last.get(a, b) != b for a, b in chosen)
        last.update(chosen)
    return matched, switches


def _identity_hits(pairs: Pairs, true: Cells, found: Cells) -> int:
    """IDTP: the most frames in which tracks agree, if each true track has one found track for good."""
    if not len(pairs):
        return 0
    row, column = (np.unique(ids, return_inverse=True)[1] for ids in (true.track_id, found.track_id))
    rows, columns = np.arange(row.max() + 1), column.max() + 1
    # Every true track has a further column of its own, which stands for no track. Together they are worth half a frame.
    at = np.append(row[pairs.true], rows), np.append(column[pairs.found], rows + columns)
    together = coo_array((np.append(np.ones(len(pairs)), np.full(len(rows), 0.5 / len(rows))), at)).tocsr()
    return int(together[min_weight_full_bipartite_matching(together, maximize=True)].sum())
