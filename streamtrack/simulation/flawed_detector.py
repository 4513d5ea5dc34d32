"""A simulated detector, which misses, invents, merges and splits cells, often for several frames running."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit

from streamtrack.columns import Bools, Columns, Floats, Ints
from streamtrack.detections import UNSCORED, Detections
from streamtrack.ellipses import ellipse_area, equivalent_diameter, hellinger, round_covariance, union
from streamtrack.simulation.bodies import Bodies
from streamtrack.simulation.scene import Flaws

MAX_FALSE_LASTING_CHANCE = 0.4
"""The highest chance that a false detection stays for another frame. One that stayed could not be told from a cell."""

# The columns of a cell's `pattern` that decide how it is detected.
SPLIT_PLACE = 10
HARDNESS = 11
FAINTNESS = 12
FAINT_MISS_RATE = 13


@dataclass(frozen=True, eq=False)
class _Blobs(Columns):
    """What the detector sees, before it measures them with noise."""

    centre: Floats
    covariance: Floats
    mass: Floats
    """The total light of the blob."""
    size_noise: Floats
    quality: Floats
    """The log odds around which its score lies."""
    cells: Ints
    """(N, 2): the rows of the cells that it shows, padded with -1."""


def share_in_view(cells: Bodies, shape: tuple[int, ...]) -> Floats:
    """Estimate the share of each cell that lies inside the frame."""
    low, high, reach = _visible_box(cells, shape)
    share: Floats = (np.maximum(high - low, 0) / (2 * reach)).prod(axis=1)
    return share


def _visible_box(cells: Bodies, shape: tuple[int, ...]) -> tuple[Floats, Floats, Floats]:
    """The corners of each cell's box where the frame cuts it, and half the sides of the uncut box."""
    reach = np.sqrt(3 * cells.covariance_px2.diagonal(axis1=1, axis2=2))
    return np.maximum(cells.centre_px - reach, 0), np.minimum(cells.centre_px + reach, shape), reach


class FlawedDetector:
    """Reports the cells of one movie, frame after frame, with the mistakes that `flaws` describes."""

    def __init__(self, shape: tuple[int, ...], diameter_px: float, flaws: Flaws, seed: int) -> None:
        self._shape = shape
        self._diameter_px = diameter_px
        self._flaws = flaws
        self._rng = np.random.default_rng([seed, 2])
        self._specks: _Blobs | None = None
        self._last_mistakes: dict[str, Ints] = {}
        """For each kind of mistake, the ids that it befell in the last frame."""
        self._false: _Blobs | None = None

    def observe(self, cells: Bodies) -> tuple[Detections, Ints]:
        """Return the detections of one frame, and pairs of a detection and the row of a cell that it shows."""
        true, miss_rate = self._as_blobs(cells)
        seen = true[~self._draw_mistakes("missed", cells.cell_id, miss_rate)]
        seen = self._split(self._merge(seen, cells), cells)
        blobs = _Blobs.concat([seen, self._false_detections(true), self._specks_found(true)])
        blobs = blobs[self._rng.permutation(len(blobs))]
        detection, column = np.nonzero(blobs.cells >= 0)
        return self._measure(blobs), np.column_stack([detection, blobs.cells[detection, column]])

    def _as_blobs(self, cells: Bodies) -> tuple[_Blobs, Floats]:
        """The part of each cell that is in view, and the chance that it is missed."""
        flaws = self._flaws
        low, high, reach = _visible_box(cells, self._shape)
        side_share = (high - low) / (2 * reach)
        area_share = side_share.prod(axis=1)
        covariance: Floats = cells.covariance_px2 * side_share[:, :, None] * side_share[:, None, :]
        hardness = cells.pattern[:, HARDNESS]
        error_factor = 1 + flaws.uneven * (16 * hardness**15 - 1)  # its mean is 1
        condensed = np.maximum(cells.mitotic, cells.newborn)
        blobs = _Blobs(
            centre=(low + high) / 2,
            covariance=covariance,
            mass=cells.brightness * ellipse_area(covariance),
            size_noise=flaws.size_noise * np.sqrt(np.maximum(error_factor, 0.5)) + flaws.mitotic_noise * condensed,
            quality=2 * area_share + 0.2 - 2 * hardness**8 - cells.mitotic - cells.dying,
            cells=np.column_stack([np.arange(len(cells)), np.full(len(cells), -1)]),
        )
        edge_factor = np.where(area_share < 0.5, 8, 0)
        miss_rate = np.minimum(flaws.missed * (error_factor + edge_factor) + flaws.mitotic_missed * condensed, 0.8)
        if flaws.faint:
            is_faint = cells.pattern[:, FAINTNESS] < flaws.faint
            blobs = self._faded(blobs, is_faint)
            miss_rate = np.where(is_faint, np.maximum(miss_rate, 0.5 * cells.pattern[:, FAINT_MISS_RATE]), miss_rate)
        return blobs, miss_rate

    def _measure(self, blobs: _Blobs) -> Detections:
        """Add noise to the place, size, score and brightness of each blob."""
        flaws = self._flaws
        rng = self._rng
        count, ndim = blobs.centre.shape
        centre = blobs.centre + rng.standard_t(5, (count, ndim)) * flaws.jitter_diameters * self._diameter_px
        log_size_error = np.clip(rng.standard_t(3, count) * blobs.size_noise, -1.2, 1.2)
        shape_error = rng.normal(0, blobs.size_noise[:, None] / 3, (count, ndim))
        stretch = np.exp(log_size_error[:, None] / ndim + shape_error)
        score = expit(blobs.quality + rng.normal(0, 0.4, count)) if flaws.scores else UNSCORED
        covariance = blobs.covariance * stretch[:, :, None] * stretch[:, None, :]
        detections = Detections.from_ellipses(centre, covariance, score, self._shape)
        if not flaws.brightness:
            return detections
        light = blobs.mass * np.exp(0.35 * log_size_error + rng.standard_t(4, count) * blobs.size_noise * 0.4)
        return replace(detections, intensity_sum=light, background_sum=np.zeros(count))

    def _faded(self, blobs: _Blobs, faint: Bools) -> _Blobs:
        """The blobs, with the faint ones smaller, dimmer and of a lower score."""
        area_share = np.where(faint, self._rng.uniform(0.35, 1, len(blobs)), 1)
        return replace(
            blobs,
            covariance=blobs.covariance * area_share[:, None, None] ** (2 / len(self._shape)),
            mass=blobs.mass * np.where(faint, 0.15 * area_share, 1),
            quality=np.where(faint, self._rng.normal(-0.1, 0.7, len(blobs)), blobs.quality),
        )

    def _draw_mistakes(self, kind: str, ids: Ints, rate: Floats | float) -> Bools:
        """Draw which of these ids suffer this kind of mistake in this frame. On average, a share `rate` does."""
        was_mistaken = np.isin(ids, self._last_mistakes.get(kind, []))
        lasting = self._flaws.merge_lasting if kind == "merged" else self._flaws.lasting
        new_rate = rate * (1 - lasting) if kind in self._last_mistakes else rate
        is_mistaken: Bools = self._rng.random(len(ids)) < new_rate + np.where(was_mistaken, lasting, 0)
        self._last_mistakes[kind] = ids[is_mistaken]
        return is_mistaken

    def _merge(self, blobs: _Blobs, cells: Bodies) -> _Blobs:
        """Take some pairs of touching cells for one."""
        pairs = KDTree(blobs.centre).query_pairs(1.3 * self._diameter_px, output_type="ndarray")
        pairs = pairs[np.lexsort(pairs.T)]
        first = blobs[pairs[:, 0]]
        second = blobs[pairs[:, 1]]
        pairs = pairs[hellinger(first.centre - second.centre, first.covariance, second.covariance) < 0.97]
        cell_ids = cells.cell_id[blobs.cells[pairs, 0]]
        pair_ids = cell_ids[:, 0] << 32 | cell_ids[:, 1]
        pairs = pairs[self._draw_mistakes("merged", pair_ids, self._flaws.merged)]
        is_in_one_pair = np.bincount(pairs.ravel(), minlength=len(blobs)) == 1
        pairs = pairs[is_in_one_pair[pairs].all(axis=1)]
        is_merged = np.isin(np.arange(len(blobs)), pairs)
        return _Blobs.concat([blobs[~is_merged], self._as_one(blobs[pairs[:, 0]], blobs[pairs[:, 1]])])

    def _as_one(self, first: _Blobs, second: _Blobs) -> _Blobs:
        """Merge each blob of `first` with the one in the same row of `second`."""
        ndim = len(self._shape)
        second_area = ellipse_area(second.covariance)
        area = ellipse_area(first.covariance) + second_area
        centre, covariance = union(first.centre, first.covariance, second.centre, second.covariance, second_area / area)
        rounded = round_covariance(equivalent_diameter(area, ndim), ndim)
        return _Blobs(
            centre=centre,
            covariance=covariance + self._flaws.merge_rounding * (rounded - covariance),
            mass=first.mass + second.mass,
            size_noise=first.size_noise,
            quality=first.quality - 0.7,
            cells=np.column_stack([first.cells[:, 0], second.cells[:, 0]]),
        )

    def _split(self, blobs: _Blobs, cells: Bodies) -> _Blobs:
        """Cut some cells across their long axis, at a place that each cell keeps."""
        shown = cells[blobs.cells[:, 0]]
        is_split = self._draw_mistakes("split", shown.cell_id, self._flaws.split * (1 + 6 * shown.dying))
        is_split &= blobs.cells[:, 1] < 0
        whole = blobs[is_split]
        smaller_share = 0.15 + 0.35 * np.sqrt(shown.pattern[is_split, SPLIT_PLACE, None])
        variances, axes = np.linalg.eigh(whole.covariance)
        along = np.sqrt(variances[:, -1:]) * axes[:, :, -1]
        pieces = [
            replace(
                whole,
                centre=whole.centre + side * 1.7 * (1 - share) * along,
                covariance=whole.covariance - (1 - share**2)[:, None] * along[:, :, None] * along[:, None, :],
                mass=whole.mass * share[:, 0],
                quality=whole.quality - 1,
            )
            for side, share in ((1, smaller_share), (-1, 1 - smaller_share))
        ]
        return _Blobs.concat([blobs[~is_split], *pieces])

    def _false_detections(self, true: _Blobs) -> _Blobs:
        """Invent detections. Some are like cells and lie anywhere, and some are small and lie beside a cell."""
        rng = self._rng
        lasting = min(self._flaws.lasting, MAX_FALSE_LASTING_CHANCE)
        expected_count = self._flaws.false * len(true)
        staying = true[:0]
        if self._false is not None:
            staying = self._false[rng.random(len(self._false)) < lasting]
            expected_count *= 1 - lasting
        count = rng.poisson(expected_count)
        template = true[rng.integers(0, max(len(true), 1), count)]
        is_small = rng.random(count) < 0.5
        size = np.where(is_small, rng.uniform(0.03, 0.5, count), 1)
        beside = np.clip(
            template.centre + rng.normal(0, 0.8 * self._diameter_px, template.centre.shape), 0, self._shape
        )
        anywhere = rng.uniform(0, self._shape, template.centre.shape)
        is_beside = is_small & (rng.random(count) < 0.6)
        new = _Blobs(
            centre=np.where(is_beside[:, None], beside, anywhere),
            covariance=template.covariance * size[:, None, None],
            mass=template.mass * size * rng.lognormal(-0.7, 0.8, count),
            size_noise=template.size_noise + np.where(is_small, 0.15, 0),
            quality=rng.normal(0, 0.8, count),
            cells=np.full((count, 2), -1),
        )
        self._false = _Blobs.concat([staying, new])
        return self._false

    def _specks_found(self, true: _Blobs) -> _Blobs:
        """Those of the lasting specks that are found in this frame. A detector with scores finds larger ones."""
        flaws = self._flaws
        rng = self._rng
        ndim = len(self._shape)
        if not flaws.specks or not len(true):
            return true[:0]
        if self._specks is None:
            count = rng.poisson(flaws.specks * len(true))
            area_share = np.exp(rng.uniform(np.log(0.004), np.log(0.12 if flaws.scores else 0.02), count))
            variance = self._diameter_px**2 * area_share ** (2 / ndim) / (4 * (ndim + 2))
            self._specks = _Blobs(
                centre=rng.uniform(0, self._shape, (count, ndim)),
                covariance=variance[:, None, None] * np.eye(ndim),
                mass=np.median(true.mass) * area_share * rng.lognormal(-0.7, 0.8, count),
                size_noise=np.full(count, 3 * flaws.size_noise),
                quality=rng.normal(0.2, 0.8, count),
                cells=np.full((count, 2), -1),
            )
        found_share = np.linspace(1.3, 0.3, len(self._specks))
        return self._specks[rng.random(len(self._specks)) < found_share]
