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
    distance = np.linalg.norm(centres[1] - centres[0])
    along = (points - centres.mean(axis=0)) @ (centres[1] - centres[0]) / distance
    cuts = np.linspace(-NECK_SEARCH, NECK_SEARCH, 41) * distance
    widths = np.exp(-0.5 * (along[:, None] - cuts) ** 2).sum(axis=0)
    bulges = np.minimum(np.maximum.accumulate(widths), np.maximum.accumulate(widths[::-1])[::-1])
    narrowing = widths / np.maximum(bulges, 1e-9)
    return np.asarray(along > cuts[narrowing.argmin()]) if narrowing.min() < NECK_WIDTH else is_second


def points_of_ellipse(centre_px: Floats, covariance_px2: Floats) -> Floats:
    """Points that fill an ellipse or an ellipsoid evenly. They stand in for the pixels of a cell without a mask."""
    ndim = len(centre_px)
    grid = np.mgrid[(slice(-1, 1, 16j),) * ndim].reshape(ndim, -1).T
    ball = grid[np.linalg.norm(grid, axis=1) <= 1]
    return np.asarray(centre_px + ball / ball.std(axis=0) @ np.linalg.cholesky(covariance_px2).T)


def measured_cells(
    found: Detections, cells: Sequence[Ints], score: float, channels: Sequence[Array | None], tracked: Array | None
) -> list[Detections]:
    """One measured detection for each array of flat pixel indices, with the rest of `found` as its neighbours."""
    assert found.masks is not None and found.shape is not None
    labels = found.masks.paint(np.arange(1, len(found) + 1, dtype=np.int32), found.shape)
    for number, pixels in enumerate(cells, len(found) + 1):
        labels.reshape(-1)[pixels] = number
    masks, names = Masks.encode(labels)
    every = Detections.from_masks(masks, labels, tracked, np.full(len(names), score), np.zeros(len(names), np.int64))
    if found.measures is not None:
        every = replace(every, measures=Measures.of(masks, every.centre_px, every.area_px, found.shape, channels))
    return [every.subset(np.array([index])) for index in range(len(every) - len(cells), len(every))]


def encode(cell: Detections) -> str:
    """A single detection with its mask and measurements, as text that an edit can hold."""
    assert cell.masks is not None
    arrays = prefixed("detection", cell.arrays()) | prefixed("mask", vars(cell.masks))
    if cell.measures is not None:
        arrays |= prefixed("measures", vars(cell.measures))
    return base64.b64encode(pack(arrays)).decode()


def with_outlines(found: Detections, outlines: Sequence[str]) -> Detections:
    """The detections, followed by the encoded ones. Those take their pixels from any mask that had them."""
    added = [unpack(base64.b64decode(outline)) for outline in outlines]
    arrays = {
        name: np.concatenate([column, *(cell[f"detection.{name}"] for cell in added)])
        for name, column in found.arrays().items()
    }
    measures = found.measures
    if measures is not None:
        measures = Measures.concat([measures, *(Measures(**section("measures", cell)) for cell in added)])
    masks = found.masks
    if masks is not None and found.shape is not None:
        labels = masks.paint(np.arange(1, len(found) + 1, dtype=np.int32), found.shape)
        for number, cell in enumerate(added, len(found) + 1):
            labels.reshape(-1)[Masks(**section("mask", cell)).pixels()] = number
        masks, names = Masks.encode(labels)
        masks = masks.with_columns(owner=names[masks.owner] - 1)
    carried = found.carried
    if carried is not None:  # a user's own columns say nothing of a new outline
        carried = carried.take([*range(len(found)), *[None] * len(added)])
    return Detections(**arrays, shape=found.shape, masks=masks, measures=measures, carried=carried)


def _ends_of_long_axis(points: Floats) -> Floats:
    variances, axes = np.linalg.eigh(np.cov(points.T))
    reach = np.sqrt(variances[-1]) * axes[:, -1]
    return np.asarray(points.mean(axis=0) + np.array([-reach, reach]))


def _is_nearer_to_second(points: Floats, centres: Floats) -> Bools:
    return np.asarray((points - centres.mean(axis=0)) @ (centres[1] - centres[0]) > 0)
