"""From the network's maps to Gaussians with scores, and on to masks."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from streamtrack.columns import Array, Columns, Floats, Ints
from streamtrack.detection.engine import Engine
from streamtrack.detection.model_format import FOREGROUND, HEAT, OFFSET, OFFSET_UNIT_PX, SHAPE, STRIDE_PX
from streamtrack.detection.pixel_operations import HOST, Plane, Planes, Size
from streamtrack.ellipses import axes_from_covariance, hellinger
from streamtrack.masks import Masks

UNIT = OFFSET_UNIT_PX / STRIDE_PX
"""The network's unit of length, in map points."""
MAX_REACH = 32
"""In map points: how far from a peak an offset may lead, and still join it. A typical cell is 11 wide."""
OUTLINE_LOG_ODDS = -0.7
"""Below even odds, because the network is unsure of every pixel of a faint cell, and would leave it in tatters."""
CORE_LOG_ODDS = 2.5
"""For the same reason, the middle of a peak counts as foreground, by its heat raised this much."""


@dataclass(frozen=True, eq=False)
class Peaks(Columns):
    """Candidate cells, best first. Lengths are in map points, or in pixels for a model without maps."""

    centre: Floats
    covariance: Floats
    score: Floats


@dataclass(frozen=True, eq=False)
class MaskMaps:
    """What masks are drawn from, wherever its engine keeps it: foreground, and the offsets down and to the right."""

    engine: Engine
    shape: tuple[int, int]
    planes: list[Plane]


def read_maps(
    ops: Planes, maps: Plane, min_log_odds: Plane, extent: Size, start: Size, stop: Size
) -> tuple[Plane, ...]:
    """The step that follows the network. The frame ends at `extent`, and only the part from `start` to `stop` is kept.

    It gives the flat indices of that part's peaks, the maps' values there, and the planes of its MaskMaps.
    """
    kept = (slice(start[0], stop[0]), slice(start[1], stop[1]))
    highest = ops.dilate(maps[0, HEAT, : extent[0], : extent[1]], 3)[kept]
    maps = maps[0, :, *kept]
    heat = maps[HEAT]
    foreground = ops.clip(ops.maximum(maps[FOREGROUND], heat + CORE_LOG_ODDS), -5, 4)
    down, right = (maps[channel] * UNIT for channel in range(OFFSET.start, OFFSET.stop))
    indices, values = ops.pick(maps, (heat >= highest) & (heat > min_log_odds))
    return indices, values, foreground, down, right


def find_peaks(maps: Array, min_score: float) -> Peaks:
    """The candidate cells in a network's whole output (CHANNELS, height, width)."""
    shape = maps.shape[1:]
    indices, values, *_ = read_maps(HOST, maps[None], log_odds(min_score), shape, (0, 0), shape)
    return peaks_at(np.column_stack(np.divmod(indices, shape[1])), values)


def log_odds(score: float) -> float:
    """The logit of a probability."""
    return float(np.log(score / (1 - score)))


def peaks_at(points: Ints, values: Array) -> Peaks:
    """The peaks at some points (N, 2), from the values of the maps there (CHANNELS, N). Any with NaN is dropped."""
    values = values.astype(float)
    log_l11, l21, log_l22 = np.clip(values[SHAPE], -4, 4)
    factor = UNIT * np.array([[np.exp(log_l11), np.zeros_like(l21)], [l21, np.exp(log_l22)]])
    peaks = Peaks(
        centre=points + UNIT * values[OFFSET].T,
        covariance=np.einsum("ikn,jkn->nij", factor, factor),
        score=1 / (1 + np.exp(-values[HEAT])),
    )
    order = np.lexsort((*points.T[::-1], -peaks.score))
    is_finite = np.isfinite(values.sum(axis=0))
    return peaks[order[is_finite[order]]]


def suppress(peaks: Peaks, distance: float) -> Peaks:
    """Drop each peak that lies within this Hellinger distance of a better one that is kept."""
    if len(peaks) < 2:
        return peaks
    reach = 2 * np.median(axes_from_covariance(peaks.covariance)[0])
    pairs = KDTree(peaks.centre).query_pairs(reach, output_type="ndarray")
    better, worse = pairs.T
    offsets = peaks.centre[better] - peaks.centre[worse]
    gaps = hellinger(offsets, peaks.covariance[better], peaks.covariance[worse])
    kept = np.ones(len(peaks), bool)
    for winner, loser in sorted(pairs[gaps < distance].tolist()):
        if kept[winner]:
            kept[loser] = False
    return peaks[kept]


def draw_masks(maps: MaskMaps, peaks: Peaks, shape: tuple[int, ...]) -> tuple[Masks, Array]:
    """Masks in a frame of this shape, and for each its peak's row number plus 1. Uses the maps up.

    Each foreground point joins the peak nearest to where its offset leads, if that is inside the peak's cell.
    """
    engine = maps.engine
    (coarse,) = engine.run(_owners, _claims(peaks, maps.shape), *maps.planes)
    foreground = maps.planes[0]
    maps.planes.clear()
    start, value = engine.run(_outlines, coarse, foreground, shape)
    return Masks.from_runs(engine.fetch(start), engine.fetch(value), shape[0] * shape[1])


def _claims(peaks: Peaks, shape: tuple[int, int]) -> Array:
    """At each map point, the row number plus 1 of the nearest peak that reaches it. Of equals, the better wins."""
    major_axis = axes_from_covariance(peaks.covariance)[0]
    reach = np.minimum(0.4 * major_axis + 1, MAX_REACH)
    margin = int(reach.max(initial=0))
    claims = np.zeros(np.add(shape, 2 * margin), np.uint16 if len(peaks) < 2**16 else np.float32)
    # Places and steps are flat indices into `claims`.
    strides = np.array([shape[1] + 2 * margin, 1])
    centres = (np.clip(np.rint(peaks.centre), 0, np.subtract(shape, 1)).astype(int) + margin) @ strides
    steps_yx = np.indices((2 * margin + 1,) * 2).reshape(2, -1).T - margin
    step_length = np.hypot(*steps_yx.T)
    steps = steps_yx @ strides
    # Rings are painted from the outside in, and within a ring the best peak last, so the right one ends on top.
    for radius in np.unique(step_length[step_length <= reach.max(initial=0)])[::-1]:
        rows = np.flatnonzero(reach >= radius)[::-1, None]
        claims.reshape(-1)[centres[rows] + steps[step_length == radius]] = rows + 1
    return claims[margin : margin + shape[0], margin : margin + shape[1]]


def _owners(ops: Planes, claims: Plane, foreground: Plane, down: Plane, right: Plane) -> tuple[Plane]:
    """The labels of the map's points, grown by one so that the outline between two points has a label too.

    Here and in `_outlines`, multiplying by a mask clears the other points in place, on a CPU and on a GPU alike.
    """
    coarse = ops.follow(claims, down, right)
    coarse *= foreground > OUTLINE_LOG_ODDS - 2
    rim = ops.dilate(coarse, 3)
    rim *= coarse < 1
    coarse += rim
    return (coarse,)


def _outlines(ops: Planes, coarse: Plane, foreground: Plane, shape: Size) -> tuple[Plane, Plane]:
    """The step from the labels of the map's points to runs of pixels in a frame of this shape."""
    inside = ops.resize(foreground, shape, after=lambda odds: odds > OUTLINE_LOG_ODDS)
    labels = ops.resize_labels(coarse, shape)
    labels *= inside
    return ops.runs(labels)
