"""Reads the tracks of a TrackMate file as ground truth."""

from pathlib import Path

import numpy as np
import pandas as pd

from streamtrack.columns import Ints
from streamtrack.errors import StreamtrackError
from streamtrack.sources.tables.trackmate import read_trackmate
from streamtrack.truth.cells import CLICK, ELLIPSE, Cells
from streamtrack.truth.ground_truth import GroundTruth
from streamtrack.truth.lineage import tracks_of


def read_trackmate_truth(file: Path) -> GroundTruth:
    """Read a TrackMate XML file in 2D, without the tracks that its filters hide."""
    session = read_trackmate(file)
    if session.centre_px.shape[1] != 2:
        raise StreamtrackError(f"{file} is in 3D, and only flat TrackMate files can be truth. Export it as CTC files.")
    links = pd.Index(session.spot_id).get_indexer(pd.Index(session.links.ravel())).reshape(-1, 2)
    track_id, parents = _cut_into_tracks(session.frame, links[(links >= 0).all(axis=1)])

    kind = np.full(len(track_id), ELLIPSE if session.has_outlines else CLICK)
    cells = Cells(session.frame, track_id, session.centre_px, session.covariance_px2, kind)
    cells = cells[~np.isin(session.spot_id, session.hidden)].in_order()
    shape = (session.shape[0], session.shape[1]) if session.shape else None
    return GroundTruth(file.stem, session.length, shape, cells, tracks_of(cells, parents))


def _cut_into_tracks(frame: Ints, links: Ints) -> tuple[Ints, dict[int, int]]:
    """Return the track of each spot and the parent of each track, given the pairs of linked spots.

    What TrackMate calls a track is a whole lineage, so it is cut at its splits. After a merge, a new track begins.
    """
    spot_count = len(frame)
    # Spots are in the order of their frames, and a link may point either way in time.
    earlier, later = np.unique(np.sort(links, axis=1), axis=0).T
    successor_count = np.bincount(earlier, minlength=spot_count)
    is_merged = np.bincount(later, minlength=spot_count) > 1
    predecessor = np.full(spot_count, -1)
    predecessor[later] = earlier
    predecessor[is_merged] = -1

    track_id = np.zeros(spot_count, np.int64)
    parents: dict[int, int] = {}
    for spot, previous in enumerate(predecessor.tolist()):
        is_linked = previous >= 0 and frame[previous] < frame[spot]
        if is_linked and successor_count[previous] == 1:
            track_id[spot] = track_id[previous]
        else:
            new_id = len(parents) + 1
            track_id[spot] = new_id
            parents[new_id] = int(track_id[previous]) if is_linked else 0
    return track_id, parents
