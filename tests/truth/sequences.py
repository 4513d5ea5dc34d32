"""Annotated sequences for the tests."""

import numpy as np

from streamtrack import Detections
from streamtrack.simulation.movie import Truth
from streamtrack.truth.cells import BOX, CLICK, Cells
from streamtrack.truth.ctmc_writer import write_ctmc, write_picture
from streamtrack.truth.ground_truth import GroundTruth
from streamtrack.truth.lineage import tracks_of


def boxes(rows, parents=None, length=None, **fields):
    """From rows of frame, id, left and optionally width. Boxes are 10 px high, and by default as wide."""
    frame, ids, left, width = np.array([(*row, 10)[:4] for row in rows], float).reshape(-1, 4).T
    covariance = np.column_stack([0 * width + 10, width])[:, :, None] ** 2 * np.eye(2) / 16
    centre, kind = np.column_stack([0 * left + 20, left + width / 2]), np.full(len(ids), fields.pop("kind", BOX))
    cells = Cells(frame.astype(int), ids.astype(int), centre, covariance, kind).in_order()
    length = int(frame.max(initial=-1)) + 1 if length is None else length
    return GroundTruth("boxes", length, (40, 200), cells, tracks_of(cells, parents or {}), **fields)


def save_ctmc(folder, shots, kind=BOX, only=None):
    """The simulator's pictures and truth. With `only`, just those frames are annotated."""
    parts = []
    for t in only or range(len(shots)):
        found = Detections.from_labels(shots[t].labels)
        covariance = found.covariance_px2 * (np.eye(2) if kind == BOX else 1)
        covariance = 0 * covariance + 4 * np.eye(2) if kind == CLICK else covariance
        parts.append(Cells(np.full(len(found), t), found.label, found.centre_px, covariance, np.full(len(found), kind)))
        write_picture(folder, t, shots[t].image)
    cells, truth = Cells.concat(parts), Truth.concat([shot.truth for shot in shots])
    tracks = tracks_of(cells, dict(zip(truth.track_id.tolist(), truth.parent_id.tolist(), strict=True)))
    write_ctmc(GroundTruth(folder.name, len(shots), shots[0].image.shape, cells, tracks, partial=bool(only)), folder)
    return folder
