"""The tracks of a TrackMate file as ground truth."""

from pathlib import Path

import numpy as np
import pandas as pd

from streamtrack.errors import StreamtrackError
from streamtrack.sources.tables.trackmate import read_trackmate
from streamtrack.truth.sequence import CLICK, ELLIPSE, Cells, Sequence, tracks_of


def read_trackmate_truth(file: Path) -> Sequence:
    """A TrackMate track is a whole lineage, so it is cut at its splits. After a merge, a new track begins."""
    session = read_trackmate(file)
    if session.centre_px.shape[1] != 2:
        raise StreamtrackError(f"{file} is in 3D, and only flat TrackMate files can be truth. Export it as CTC files.")
    links = pd.Index(session.spot_id).get_indexer(pd.Index(session.links.ravel())).reshape(-1, 2)
    # Spots are in the order of their frames, and an edge may point either way in time.
    earlier, later = np.unique(np.sort(links[(links >= 0).all(axis=1)], axis=1), axis=0).T
    count = len(session.frame)
    successors = np.bincount(earlier, minlength=count)
    before = np.full(count, -1)
    before[later] = earlier
    before[np.bincount(later, minlength=count) > 1] = -1

    track_id = np.zeros(count, np.int64)
    parents: dict[int, int] = {}
    for spot, previous in enumerate(before.tolist()):
        is_linked = previous >= 0 and session.frame[previous] < session.frame[spot]
        if is_linked and successors[previous] == 1:
            track_id[spot] = track_id[previous]
        else:
            track_id[spot] = new_id = len(parents) + 1
            parents[new_id] = int(track_id[previous]) if is_linked else 0

    kind = np.full(count, ELLIPSE if session.has_outlines else CLICK)
    cells = Cells(session.frame, track_id, session.centre_px, session.covariance_px2, kind)
    cells = cells[~np.isin(session.spot_id, session.hidden)].in_order()
    shape = (session.shape[0], session.shape[1]) if session.shape else None
    return Sequence(file.stem, session.length, shape, cells, tracks_of(cells, parents))
