"""Budding yeast: a bud swells on its mother's wall, comes loose, and in time buds itself."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streamtrack.columns import Columns, Floats, Ints
from streamtrack.ellipses import covariance_from_axes
from streamtrack.simulation.bodies import Bodies, IdCounter, Snapshot, paint_bodies
from streamtrack.simulation.crowding import pushed_apart
from streamtrack.simulation.randomness import direction, log_uniform

BUDDED_SHARE = 0.7
"""The share of a mother's cycle in which she has a bud."""
LOOSE_BUD_AREA = 0.65
"""The area of a bud as it comes loose, as a share of a grown cell's."""


@dataclass(frozen=True)
class Yeast:
    """The settings of a yeast population. Lengths without a unit are in the diameters of a grown cell."""

    seed: int = 0
    diameter_px: float = 22.0
    field: float = 12.0
    founders: int = 12
    cycle_frames: float = 18.0
    first_seen_area: float = 0.08
    """The share of a grown cell's area at which a bud is outlined."""
    elongation: float = 0.2
    """The typical logarithm of the axis ratio."""
    size_spread: float = 0.15
    jiggle: float = 0.02
    buds_have_mothers: bool = True
    """If so, a new bud ends its mother's track, and both start anew as its daughters. If not, it just appears."""

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        """A population from the whole range of strains and frame rates."""
        return cls(
            seed=int(rng.integers(2**31)),
            diameter_px=rng.uniform(15, 24),
            field=rng.uniform(9, 14),
            founders=int(rng.integers(3, 36)),
            cycle_frames=log_uniform(rng, 5, 45),
            first_seen_area=log_uniform(rng, 0.03, 0.3),
            elongation=rng.uniform(0.05, 0.35),
            size_spread=rng.uniform(0.08, 0.25),
            jiggle=log_uniform(rng, 0.004, 0.08),
        )

    def snapshots(self) -> Iterator[Snapshot]:
        """Yield the frames of an endless movie."""
        colony = _Colony(self)
        for _ in range(round(self.cycle_frames)):
            colony.advance()
        while True:
            yield colony.snapshot()
            colony.advance()


@dataclass(frozen=True, eq=False)
class _Cells(Columns):
    body: Ints
    """A number for life, in ascending order, whereas a mother's `cell_id` changes with each bud."""
    cell_id: Ints
    """0 for a bud that is still too small to be seen."""
    mother_id: Ints
    attached_to: Ints
    """The body on which it is a bud, or 0."""
    centre: Floats
    angle_rad: Floats
    area: Floats
    grown_area: Floats
    elongation: Floats
    frames_to_bud: Floats


class _Colony:
    """The cells of a yeast population. Lengths are in diameters, and areas in those of a grown cell."""

    def __init__(self, yeast: Yeast) -> None:
        self._yeast = yeast
        rng = np.random.default_rng([yeast.seed, 5])
        self._rng = rng
        self._ids = IdCounter()
        count = yeast.founders
        colonies = rng.uniform(0.25, 0.75, (count // 6 + 1, 2)) * yeast.field
        centre = rng.choice(colonies, count) + rng.normal(0, 0.8, (count, 2))
        cells = self._new_cells(centre, rng.uniform(0, 2 * np.pi, count))
        waits = yeast.cycle_frames * rng.random(count)
        self._cells = replace(cells, cell_id=cells.body.copy(), area=cells.grown_area.copy(), frames_to_bud=waits)
        self._make_room()

    def advance(self) -> None:
        """Move on by one frame."""
        yeast = self._yeast
        rng = self._rng
        cells = self._cells
        is_bud = cells.attached_to > 0
        bud_growth = LOOSE_BUD_AREA / BUDDED_SHARE / yeast.cycle_frames * cells.grown_area
        loose_growth = (1.15 * cells.grown_area - cells.area) * min(1, 1 / yeast.cycle_frames)
        area = cells.area + np.where(is_bud, bud_growth, loose_growth)
        cells = replace(
            cells,
            area=area,
            attached_to=np.where(area < LOOSE_BUD_AREA * cells.grown_area, cells.attached_to, 0),
            centre=cells.centre + rng.normal(0, yeast.jiggle, cells.centre.shape),
            angle_rad=cells.angle_rad + rng.normal(0, 2 * yeast.jiggle, len(cells)),
            frames_to_bud=cells.frames_to_bud - 1,
        )
        budding = (cells.frames_to_bud < 0) & (cells.attached_to == 0)
        cells.frames_to_bud[budding] = yeast.cycle_frames * rng.lognormal(0, 0.15, budding.sum())
        self._cells = _Cells.concat([cells, self._buds_of(cells[budding])])
        self._number_visible_buds()
        self._make_room()

    def snapshot(self) -> Snapshot:
        """Draw the cells as they are now into a label image."""
        yeast = self._yeast
        cells = self._cells[self._cells.cell_id > 0]
        side_px = round(yeast.field * yeast.diameter_px)
        diameter_px = np.sqrt(cells.area) * yeast.diameter_px
        stretch = np.exp(cells.elongation * np.minimum(cells.area + 0.3, 1) / 2)
        covariance = covariance_from_axes(diameter_px * stretch, diameter_px / stretch, cells.angle_rad)
        bodies = Bodies.plain(cells.cell_id, cells.mother_id, cells.centre * yeast.diameter_px, covariance)
        bodies = bodies[np.abs(bodies.centre_px - side_px / 2).max(axis=1) < side_px / 2]
        labels = paint_bodies(bodies.centre_px, bodies.covariance_px2, (side_px, side_px))
        return Snapshot.of_labels(labels, bodies.cell_id, bodies.mother_id)

    def _new_cells(self, centre: Floats, angle_rad: Floats) -> _Cells:
        yeast = self._yeast
        rng = self._rng
        count = len(centre)
        return _Cells(
            body=self._ids.take(count),
            cell_id=np.zeros(count, np.int64),
            mother_id=np.zeros(count, np.int64),
            attached_to=np.zeros(count, np.int64),
            centre=centre,
            angle_rad=angle_rad,
            area=LOOSE_BUD_AREA / BUDDED_SHARE / yeast.cycle_frames * rng.uniform(0.05, 1, count),
            grown_area=rng.lognormal(0, yeast.size_spread, count),
            elongation=yeast.elongation * rng.gamma(6, 1 / 6, count),
            frames_to_bud=yeast.cycle_frames * rng.lognormal(0.25, 0.15, count),
        )

    def _buds_of(self, mothers: _Cells) -> _Cells:
        """Buds come near one of the poles."""
        rng = self._rng
        count = len(mothers)
        angle_rad = mothers.angle_rad + np.pi * rng.integers(0, 2, count) + rng.normal(0, 0.6, count)
        centre = mothers.centre + direction(angle_rad) * np.sqrt(mothers.area)[:, None] * 0.55
        return replace(self._new_cells(centre, angle_rad), attached_to=mothers.body)

    def _number_visible_buds(self) -> None:
        """Give an id to each bud that has just become visible. Its mother gets a new one too, as its sister."""
        cells = self._cells
        buds = np.flatnonzero((cells.cell_id == 0) & (cells.area > self._yeast.first_seen_area))
        cells.cell_id[buds] = self._ids.take(len(buds))
        if self._yeast.buds_have_mothers:
            buds = buds[cells.attached_to[buds] > 0]
            mothers = cells.body.searchsorted(cells.attached_to[buds])
            cells.mother_id[buds] = cells.cell_id[mothers]
            cells.mother_id[mothers] = cells.cell_id[mothers]
            cells.cell_id[mothers] = self._ids.take(len(buds))

    def _make_room(self) -> None:
        """Push the cells apart with each bud held on its mother, and forget those far out of the field."""
        cells = self._cells
        field = self._yeast.field
        cells = cells[(np.abs(cells.centre - field / 2) < field / 2 + 1).all(axis=1)]
        cells.attached_to[~np.isin(cells.attached_to, cells.body)] = 0
        buds = np.flatnonzero(cells.attached_to)
        mothers = cells.body.searchsorted(cells.attached_to[buds])
        centre = cells.centre
        radius = np.sqrt(cells.area) / 2
        for _ in range(5):
            centre = pushed_apart(centre, radius, rounds=4)
            outwards = centre[buds] - centre[mothers]
            cells.angle_rad[buds] = np.arctan2(*outwards.T)
            neck = (radius[mothers] + radius[buds])[:, None] * direction(cells.angle_rad[buds])
            centre[buds] = centre[mothers] + neck
        self._cells = replace(cells, centre=centre)
