"""Volumes are linked with z in pixels, so that distances are the same in every direction. Users see planes."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from streamtrack.columns import Floats
from streamtrack.detections import Detections
from streamtrack.updates import Rows, Update

Shapes = TypeVar("Shapes", Detections, Rows)


def isotropic_detections(detections: Detections, depth: float) -> Detections:
    """Stretch detections along z, from planes to pixels. `depth` is a voxel's, in pixels."""
    if depth == 1 or detections.centre_px.shape[1] == 2:
        return detections
    return replace(_scaled(detections, depth), area_px=detections.area_px * depth)


def isotropic_rows(rows: Rows, depth: float) -> Rows:
    """Stretch rows along z, from planes to pixels."""
    return rows if rows.centre_px.shape[1] == 2 else _scaled(rows, depth)


def voxel_scale(ndim: int, depth: float) -> Floats:
    """Return what a place or a move is multiplied by to turn its z from planes into pixels."""
    return np.array([depth, 1, 1][-ndim:], float)


def in_voxels(update: Update, depth: float) -> Update:
    """Turn the z of everything in an update back from pixels into planes."""
    if depth == 1 or len(update.drift_px) == 2:
        return update
    scale = voxel_scale(3, 1 / depth)
    return replace(
        update,
        committed=_scaled(update.committed, 1 / depth),
        provisional=_scaled(update.provisional, 1 / depth),
        started=replace(update.started, centre_px=update.started.centre_px * scale),
        ended=replace(update.ended, centre_px=update.ended.centre_px * scale),
        events=tuple(replace(event, centre_px=tuple((scale * event.centre_px).tolist())) for event in update.events),
        drift_px=tuple((scale * update.drift_px).tolist()),
        jumps_px=tuple((scale * update.jumps_px).tolist()),
    )


def _scaled(shapes: Shapes, z: float) -> Shapes:
    scale = np.array([z, 1, 1])
    covariance = shapes.covariance_px2 * np.outer(scale, scale)
    return replace(shapes, centre_px=shapes.centre_px * scale, covariance_px2=covariance)
