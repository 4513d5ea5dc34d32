"""A make-believe detector, which misses, invents, merges and splits cells, often for several frames running."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from streamtrack.columns import Bools, Columns, Floats, Ints
from streamtrack.detections import UNSCORED, Detections
from streamtrack.ellipses import ellipse_area, equivalent_diameter, hellinger
from streamtrack.simulation.bodies import Bodies
from streamtrack.simulation.scene import Flaws

MOST_GHOST_LASTING = 0.4
"""A false detection that looks like a cell and stays could not be told from one."""


@dataclass(frozen=True, eq=False)
class _Blobs(Columns):
    centre: Floats
    covariance: Floats
    mass: Floats
    size_noise: Floats
    quality: Floats
    """The log odds around which its score lies."""
    cells: Ints
    """(N, 2): the rows of the cells that it shows, padded with -1."""


def share_in_view(cells: Bodies, shape: tuple[int, ...]) -> Floats:
    """Of each cell, roughly."""
    low, high, reach = _visible_box(cells, shape)
    share: Floats = (np.maximum(high - low, 0) / (2 * reach)).prod(axis=1)
    return share


def _visible_box(cells: Bodies, shape: tuple[int, ...]) -> tuple[Floats, Floats, Floats]:
    reach = np.sqrt(3 * cells.covariance_px2.diagonal(axis1=1, axis2=2))
    return np.maximum(cells.centre_px - reach, 0), np.minimum(cells.centre_px + reach, shape), reach


class Observer:
    """Reports the cells of one movie, frame after frame, with the mistakes that `flaws` describes."""

    def __init__(self, shape: tuple[int, ...], diameter_px: float, flaws: Flaws, seed: int) -> None:
        self._shape = shape
        self._diameter_px = diameter_px
        self._flaws = flaws
        self._rng = np.random.default_rng([seed, 2])
        self._specks: _Blobs | None = None
        self._last: dict[str, Ints] = {}
        self._ghosts: _Blobs | None = None

    def observe(self, cells: Bodies) -> tuple[Detections, Ints]:
        """The detections, and (detection, row of a cell that it shows) pairs."""
        flaws, rng = self._flaws, self._rng
        low, high, reach = _visible_box(cells, self._shape)
        cut, whole = (high - low) / (2 * reach), cells.covariance_px2
        covariance: Floats = whole * cut[:, :, None] * cut[:, None, :]
        rows = np.column_stack([np.arange(len(cells)), np.full(len(cells), -1)])
        quality = 2 * cut.prod(axis=1) + 0.2 - 2 * cells.pattern[:, 11] ** 8 - cells.mitotic - cells.dying
        mass, condensed = cells.brightness * ellipse_area(covariance), np.maximum(cells.mitotic, cells.newborn)
        hard = 1 + flaws.uneven * (16 * cells.pattern[:, 11] ** 15 - 1)
        noise = flaws.size_noise * np.sqrt(np.maximum(hard, 0.5)) + flaws.mitotic_noise * condensed
        true = _Blobs((low + high) / 2, covariance, mass, noise, quality, rows)

        rate: Floats = np.minimum(
            flaws.missed * (hard + 8 * (cut.prod(axis=1) < 0.5)) + flaws.mitotic_missed * condensed, 0.8
        )
        if flaws.faint:
            faint = cells.pattern[:, 12] < flaws.faint
            true = self._faded(true, faint)
            rate = np.where(faint, np.maximum(rate, 0.5 * cells.pattern[:, 13]), rate)
        seen = true[~self._errs("missed", cells.name, rate)]
        blobs = _Blobs.concat([self._split(self._merge(seen, cells), cells), self._haunt(true), self._litter(true)])
        blobs = blobs[rng.permutation(len(blobs))]

        count, ndim = blobs.centre.shape
        centre = blobs.centre + rng.standard_t(5, (count, ndim)) * flaws.jitter_diameters * self._diameter_px
        size = np.clip(rng.standard_t(3, count) * blobs.size_noise, -1.2, 1.2)
        stretch = np.exp(size[:, None] / ndim + rng.normal(0, blobs.size_noise[:, None] / 3, (count, ndim)))
        score = 1 / (1 + np.exp(-blobs.quality - rng.normal(0, 0.4, count))) if flaws.scores else UNSCORED
        covariance = blobs.covariance * stretch[:, :, None] * stretch[:, None, :]
        found = Detections.from_ellipses(centre, covariance, score, self._shape)
        if flaws.brightness:
            light = blobs.mass * np.exp(0.35 * size + rng.standard_t(4, count) * blobs.size_noise * 0.4)
            found = replace(found, intensity_sum=light, background_sum=np.zeros(count))
        detection, column = np.nonzero(blobs.cells >= 0)
        return found, np.column_stack([detection, blobs.cells[detection, column]])

    def _faded(self, blobs: _Blobs, faint: Bools) -> _Blobs:
        area_share = np.where(faint, self._rng.uniform(0.35, 1, len(blobs)), 1)
        return replace(
            blobs,
            covariance=blobs.covariance * area_share[:, None, None] ** (2 / len(self._shape)),
            mass=blobs.mass * np.where(faint, 0.15 * area_share, 1),
            quality=np.where(faint, self._rng.normal(-0.1, 0.7, len(blobs)), blobs.quality),
        )

    def _errs(self, kind: str, names: Ints, rate: Floats | float) -> Bools:
        """Which of these fall to this kind of mistake now. Over time, a share `rate` of them do."""
        again = np.isin(names, self._last.get(kind, []))
        lasting = self._flaws.merge_lasting if kind == "merged" else self._flaws.lasting
        afresh = rate * (1 - lasting) if kind in self._last else rate
        errs: Bools = self._rng.random(len(names)) < afresh + lasting * again
        self._last[kind] = names[errs]
        return errs

    def _merge(self, blobs: _Blobs, cells: Bodies) -> _Blobs:
        pairs = KDTree(blobs.centre).query_pairs(1.3 * self._diameter_px, output_type="ndarray")
        i, j = pairs[np.lexsort(pairs.T)].T
        gap = hellinger(blobs.centre[i] - blobs.centre[j], blobs.covariance[i], blobs.covariance[j])
        i, j, name = i[gap < 0.97], j[gap < 0.97], cells.name[blobs.cells[:, 0]]
        merged = self._errs("merged", name[i] << 32 | name[j], self._flaws.merged)
        i, j = i[merged], j[merged]
        alone = np.bincount(np.r_[i, j], minlength=len(blobs)) == 1
        i, j = i[alone[i] & alone[j]], j[alone[i] & alone[j]]
        a, b = blobs[i], blobs[j]
        share = 1 / (1 + ellipse_area(a.covariance) / ellipse_area(b.covariance))[:, None]
        apart = (b.centre - a.centre) * np.sqrt(share * (1 - share))
        covariance = a.covariance + share[:, None] * (b.covariance - a.covariance) + apart[:, :, None] * apart[:, None]
        ndim = len(self._shape)
        area = ellipse_area(a.covariance) + ellipse_area(b.covariance)
        variance = equivalent_diameter(area, ndim) ** 2 / (4 * (ndim + 2))
        covariance = covariance + self._flaws.merge_rounding * (variance[:, None, None] * np.eye(ndim) - covariance)
        members = np.column_stack([a.cells[:, 0], b.cells[:, 0]])
        centre = a.centre + share * (b.centre - a.centre)
        both = _Blobs(centre, covariance, a.mass + b.mass, a.size_noise, a.quality - 0.7, members)
        return _Blobs.concat([blobs[~np.isin(np.arange(len(blobs)), np.r_[i, j])], both])

    def _split(self, blobs: _Blobs, cells: Bodies) -> _Blobs:
        """Across the long axis, at a place that each cell keeps."""
        own = cells[blobs.cells[:, 0]]
        split = self._errs("split", own.name, self._flaws.split * (1 + 6 * own.dying)) & (blobs.cells[:, 1] < 0)
        whole, share = blobs[split], 0.15 + 0.35 * np.sqrt(own.pattern[split, 10:11])
        variances, axes = np.linalg.eigh(whole.covariance)
        along = np.sqrt(variances[:, -1:]) * axes[:, :, -1]
        parts = [
            replace(
                whole,
                centre=whole.centre + side * 1.7 * (1 - part) * along,
                covariance=whole.covariance - (1 - part**2)[:, None] * along[:, :, None] * along[:, None, :],
                mass=whole.mass * part[:, 0],
                quality=whole.quality - 1,
            )
            for side, part in ((1, share), (-1, 1 - share))
        ]
        return _Blobs.concat([blobs[~split], *parts])

    def _haunt(self, true: _Blobs) -> _Blobs:
        """False detections: some like cells and anywhere, some small and beside a cell."""
        flaws, rng, diameter = self._flaws, self._rng, self._diameter_px
        lasting = min(flaws.lasting, MOST_GHOST_LASTING)
        old = true[:0] if self._ghosts is None else self._ghosts[rng.random(len(self._ghosts)) < lasting]
        count = rng.poisson(flaws.false * len(true) * (1 if self._ghosts is None else 1 - lasting))
        like, small = true[rng.integers(0, max(len(true), 1), count)], rng.random(count) < 0.5
        size = np.where(small, rng.uniform(0.03, 0.5, count), 1)
        beside = np.clip(like.centre + rng.normal(0, 0.8 * diameter, like.centre.shape), 0, self._shape)
        anywhere = rng.uniform(0, self._shape, like.centre.shape)
        new = _Blobs(
            np.where((small & (rng.random(count) < 0.6))[:, None], beside, anywhere),
            like.covariance * size[:, None, None],
            like.mass * size * rng.lognormal(-0.7, 0.8, count),
            like.size_noise + 0.15 * small,
            rng.normal(0, 0.8, count),
            np.full((count, 2), -1),
        )
        self._ghosts = _Blobs.concat([old, new])
        return self._ghosts

    def _litter(self, true: _Blobs) -> _Blobs:
        """Those of the lasting specks that are found in this frame. A detector with scores finds larger ones."""
        flaws, rng, ndim = self._flaws, self._rng, len(self._shape)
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
