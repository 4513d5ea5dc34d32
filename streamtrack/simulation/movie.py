"""Endless simulated time-lapses, as pictures or as detections, each frame with its truth."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from streamtrack.columns import Array, Columns, Floats, Ints
from streamtrack.detections import Detections
from streamtrack.ellipses import ellipse_area, hellinger
from streamtrack.simulation.camera import Camera
from streamtrack.simulation.culture import Cells, Culture
from streamtrack.simulation.scene import Flaws, Optics, Scene

VISIBLE_SHARE = 0.2
"""How much of a nucleus must be in the picture for it to count."""


@dataclass(frozen=True, eq=False)
class Truth(Columns):
    """The cells in view. One that leaves and returns is a new track, as it is to any observer."""

    frame: Ints
    track_id: Ints
    parent_id: Ints
    centre_px: Floats


@dataclass(frozen=True, eq=False)
class Picture:
    image: Array
    labels: Ints
    """Holds true track ids."""
    truth: Truth


def pictures(scene: Scene, optics: Optics | None = None) -> Iterator[Picture]:
    culture, camera, register = Culture(scene), Camera(scene, optics or Optics()), _Register()
    for index in itertools.count():
        cells = culture.cells
        image, rows = camera.expose(cells, index, culture.stage_px)
        area = np.bincount(rows.ravel(), minlength=len(cells) + 1)[1:]
        visible = np.flatnonzero(area >= VISIBLE_SHARE * ellipse_area(cells.covariance_px2()))
        truth = register.enter(index, cells[visible])
        track_of_row = np.zeros(len(cells) + 1, np.int32)
        track_of_row[visible + 1] = truth.track_id
        yield Picture(image, track_of_row[rows], truth)
        culture.advance()


def observations(scene: Scene, flaws: Flaws | None = None) -> Iterator[tuple[Detections, Truth]]:
    """What a fallible detector would report. No pixel is drawn, so ten thousand cells are quick."""
    culture, register, rng = Culture(scene), _Register(), np.random.default_rng([scene.seed, 2])
    for index in itertools.count():
        cells = culture.cells
        cells = cells[((cells.centre_px >= 0) & (cells.centre_px < scene.shape)).all(axis=1)]
        yield _observe(cells, scene, flaws or Flaws(), rng), register.enter(index, cells)
        culture.advance()


class _Register:
    """Gives track ids to the cells in view."""

    def __init__(self) -> None:
        self._in_view: dict[int, tuple[int, int]] = {}
        self._ids = itertools.count(1)

    def enter(self, index: int, cells: Cells) -> Truth:
        before, names = self._in_view, cells.name.tolist()
        mothers, sisters = np.unique(cells.mother, return_counts=True)
        parents = {mother: before[mother][0] for mother in mothers[sisters == 2].tolist() if mother in before}
        self._in_view = {
            name: before.get(name) or (next(self._ids), parents.get(mother, 0))
            for name, mother in zip(names, cells.mother.tolist(), strict=True)
        }
        track, parent = np.array(list(self._in_view.values()), np.int64).reshape(-1, 2).T
        return Truth(np.full(len(cells), index), track, parent, cells.centre_px)


def _observe(cells: Cells, scene: Scene, flaws: Flaws, rng: np.random.Generator) -> Detections:
    centre, covariance = cells.centre_px.copy(), cells.covariance_px2()
    kept = rng.random(len(cells)) >= flaws.missed

    pairs = KDTree(centre).query_pairs(1.3 * scene.diameter_px, output_type="ndarray")
    i, j = pairs[np.lexsort(pairs.T)].T
    touching = hellinger(centre[i] - centre[j], covariance[i], covariance[j]) < 0.97
    alone = np.bincount(np.r_[i[touching], j[touching]], minlength=len(cells)) == 1
    merged = touching & alone[i] & alone[j] & kept[i] & kept[j] & (rng.random(len(i)) < flaws.merged)
    i, j = i[merged], j[merged]
    half = (centre[j] - centre[i]) / 2
    covariance[i] = (covariance[i] + covariance[j]) / 2 + half[:, :, None] * half[:, None, :]
    centre[i] += half
    kept[j] = False

    split = np.flatnonzero(kept & (rng.random(len(cells)) < flaws.split))
    variances, axes = np.linalg.eigh(covariance[split])
    half = 0.85 * np.sqrt(variances[:, 1:]) * axes[:, :, 1]
    covariance[split] -= half[:, :, None] * half[:, None, :]
    other_halves = centre[split] - half
    centre[split] += half

    models = rng.integers(0, max(len(cells), 1), rng.poisson(flaws.false * len(cells)))
    ghosts = covariance[models] * rng.uniform(0.3, 1, (len(models), 1, 1))
    centre = np.concatenate([centre[kept], other_halves, rng.uniform(0, scene.shape, (len(models), 2))])
    covariance = np.concatenate([covariance[kept], covariance[split], ghosts])
    centre += rng.normal(0, flaws.jitter_diameters * scene.diameter_px, centre.shape)
    covariance *= rng.lognormal(0, 3 * flaws.jitter_diameters, (len(centre), 1, 1))
    order = rng.permutation(len(centre))
    return Detections.from_ellipses(centre[order], covariance[order], shape=scene.shape)
