"""Outlines that a person has split or merged: how they are cut, measured, stored, and laid over a frame."""

import base64
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamtrack.columns import Array, Bools, Floats, Ints, prefixed, section
from streamtrack.detections import Detections
from streamtrack.masks import Masks
from streamtrack.measures import Measures
from streamtrack.runs.format import pack, unpack

NECK_SEARCH = 0.5
"""A neck is looked for this far to each side of the middle, as a share of the distance between the two centres."""
NECK_WIDTH = 0.9
"""A neck is at most this wide, as a share of the narrower of the two bulges beside it."""
CLUSTERING_ROUNDS = 8


def cut_in_two(points: Floats, seeds: Floats | None) -> Bools:
    """Which points of an outline belong to the second of the two cells in it.

    The points are clustered around the two `seeds`, or without them around the ends of the long axis. The cut runs
    across the line between the clusters: through the neck if there is one, and else midway.
    """
    centres = _ends_of_long_axis(points) if seeds is None else seeds
    is_second = _is_nearer_to_second(points, centres)
    if is_second.all() or not is_second.any():
        is_second = _is_nearer_to_second(points, centres - centres.mean(axis=0) + points.mean(axis=0))
    for _ in range(CLUSTERING_ROUNDS):
        if is_second.all() or not is_second.any():
            return is_second
        centres = np.array([points[~is_second].mean(axis=0), points[is_second].mean(axis=0)])
        is_second = _is_nearer_to_second(points, centres)
    is_past_neck = _cut_at_neck(points, centres)
    return is_second if is_past_neck is None else is_past_neck


def _cut_at_neck(points: Floats, centres: Floats) -> Bools | None:
    """Which points lie past the narrowest place between two centres, or None if the outline has no neck there."""
    distance = np.linalg.norm(centres[1] - centres[0])
    along = (points - centres.mean(axis=0)) @ (centres[1] - centres[0]) / distance
    cuts = np.linspace(-NECK_SEARCH, NECK_SEARCH, 41) * distance
    widths = np.exp(-0.5 * (along[:, None] - cuts) ** 2).sum(axis=0)
    widest_before = np.maximum.accumulate(widths)
    widest_after = np.maximum.accumulate(widths[::-1])[::-1]
    bulges = np.minimum(widest_before, widest_after)
    narrowing = widths / np.maximum(bulges, 1e-9)
    return np.asarray(along > cuts[narrowing.argmin()]) if narrowing.min() < NECK_WIDTH else None


def points_of_ellipse(centre_px: Floats, covariance_px2: Floats) -> Floats:
    """Points that fill an ellipse or an ellipsoid evenly. They stand in for the pixels of a cell without a mask."""
    ndim = len(centre_px)
    grid = np.mgrid[(slice(-1, 1, 16j),) * ndim].reshape(ndim, -1).T
    ball = grid[np.linalg.norm(grid, axis=1) <= 1]
    return np.asarray(centre_px + ball / ball.std(axis=0) @ np.linalg.cholesky(covariance_px2).T)


def measured_cells(
    detections: Detections,
    cells: Sequence[Ints],
    score: float,
    channels: Sequence[Array | None],
    tracked_image: Array | None,
) -> list[Detections]:
    """One measured detection for each array of flat pixel indices, with the frame's `detections` as its neighbours."""
    assert detections.masks is not None and detections.shape is not None
    labels = detections.masks.paint(np.arange(1, len(detections) + 1, dtype=np.int32), detections.shape)
    for number, pixels in enumerate(cells, len(detections) + 1):
        labels.reshape(-1)[pixels] = number
    masks, numbers = Masks.encode(labels)
    measured = Detections.from_masks(
        masks, labels, tracked_image, np.full(len(numbers), score), np.zeros(len(numbers), np.int64)
    )
    if detections.measures is not None:
        measured = replace(
            measured, measures=Measures.of(masks, measured.centre_px, measured.area_px, detections.shape, channels)
        )
    return [measured.subset(np.array([index])) for index in range(len(measured) - len(cells), len(measured))]


def encode(cell: Detections) -> str:
    """A single detection with its mask and measurements, as text that an edit can hold."""
    assert cell.masks is not None
    arrays = prefixed("detection", cell.arrays()) | prefixed("mask", vars(cell.masks))
    if cell.measures is not None:
        arrays |= prefixed("measures", vars(cell.measures))
    return base64.b64encode(pack(arrays)).decode()


def with_outlines(detections: Detections, outlines: Sequence[str]) -> Detections:
    """The detections, followed by the encoded ones. Those take their pixels from any mask that had them."""
    added = [unpack(base64.b64decode(outline)) for outline in outlines]
    arrays = {
        name: np.concatenate([column, *(cell[f"detection.{name}"] for cell in added)])
        for name, column in detections.arrays().items()
    }
    measures = detections.measures
    if measures is not None:
        measures = Measures.concat([measures, *(Measures(**section("measures", cell)) for cell in added)])
    masks = detections.masks
    if masks is not None and detections.shape is not None:
        labels = masks.paint(np.arange(1, len(detections) + 1, dtype=np.int32), detections.shape)
        for number, cell in enumerate(added, len(detections) + 1):
            labels.reshape(-1)[Masks(**section("mask", cell)).pixels()] = number
        masks, numbers = Masks.encode(labels)
        masks = masks.with_columns(owner=numbers[masks.owner] - 1)
    carried = detections.carried
    if carried is not None:  # a user's own columns say nothing of a new outline
        carried = carried.take([*range(len(detections)), *[None] * len(added)])
    return Detections(**arrays, shape=detections.shape, masks=masks, measures=measures, carried=carried)


def _ends_of_long_axis(points: Floats) -> Floats:
    variances, axes = np.linalg.eigh(np.cov(points.T))
    reach = np.sqrt(variances[-1]) * axes[:, -1]
    return np.asarray(points.mean(axis=0) + np.array([-reach, reach]))


def _is_nearer_to_second(points: Floats, centres: Floats) -> Bools:
    return np.asarray((points - centres.mean(axis=0)) @ (centres[1] - centres[0]) > 0)
