"""Volumes are linked with z in pixels, so that distances are the same in every direction. Users see planes."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from streamtrack.detections import Detections
from streamtrack.updates import Rows, Update

Shapes = TypeVar("Shapes", Detections, Rows)


def deepened(detections: Detections, depth: float) -> Detections:
    """`depth` is a voxel's, in pixels."""
    if depth == 1 or detections.centre_px.shape[1] == 2:
        return detections
    return replace(_scaled(detections, depth), area_px=detections.area_px * depth)


def in_voxels(update: Update, depth: float) -> Update:
    """Undo `deepened`."""
    if depth == 1 or len(update.drift_px) == 2:
        return update
    scale = np.array([1 / depth, 1, 1])
    return replace(
        update,
        committed=_scaled(update.committed, 1 / depth),
        provisional=_scaled(update.provisional, 1 / depth),
        started=replace(update.started, centre_px=update.started.centre_px * scale),
        ended=replace(update.ended, centre_px=update.ended.centre_px * scale),
        events=tuple(replace(event, centre_px=tuple((scale * event.centre_px).tolist())) for event in update.events),
        drift_px=tuple((scale * update.drift_px).tolist()),
    )


def _scaled(shapes: Shapes, z: float) -> Shapes:
    scale = np.array([z, 1, 1])
    covariance = shapes.covariance_px2 * np.outer(scale, scale)
    return replace(shapes, centre_px=shapes.centre_px * scale, covariance_px2=covariance)
