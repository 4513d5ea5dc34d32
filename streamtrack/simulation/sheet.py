"""A confluent sheet of cells, such as an epithelium, in which divisions balance losses.

Each pixel belongs to the seed that is nearest once the seeds' weights are allowed for (a power diagram). The weights
steer each cell towards its wanted area, and the seeds drift towards their cells' centres.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from scipy.spatial import cKDTree

from streamtrack.columns import Bools, Columns, Floats, Ints
from streamtrack.simulation.bodies import IdCounter, Snapshot
from streamtrack.simulation.randomness import Swirl, direction, log_uniform

MARGIN_DIAMETERS = 1.5
SAMPLES_PER_DIAMETER = 6
"""Areas and centres are measured on a grid with so many points to a diameter."""
RESTING_LOSS_FACTOR = 4
"""A resting cell is so many times as likely to be lost as a cycling one."""


@dataclass(frozen=True)
class Sheet:
    """The settings of a sheet. Lengths without a unit are in cell diameters."""

    seed: int = 0
    cells: int = 120
    diameter_px: float = 20.0
    cycle_frames: float = 12.0
    cycle_spread: float = 0.3
    """The standard deviation of the logarithm of a cycle's length."""
    size_spread: float = 0.15
    area_flicker: float = 0.08
    """How much the logarithm of a cell's wanted area changes at random from frame to frame."""
    burst_spread: float = 0.3
    """How much the pace of the cycle differs from frame to frame."""
    size_control: float = 0.0
    """The pace of a cell's cycle goes with this power of its area, so that large cells divide sooner."""
    resting_share: float = 0.0
    """The share of the newborn cells that neither grow nor divide, and are the first to be lost."""
    asymmetry: float = 0.15
    off_centre: float = 0.0
    """How far the midpoint of two daughters strays from their mother, along the line through them."""
    step: float = 0.06
    streaming: float = 0.08
    """The move from frame to frame that neighbours share."""
    streaming_change_rad: float = 1.0
    relaxation: float = 0.5
    """The share of the way to its cell's centre that a seed goes in each frame."""
    shrinking_frames: float = 2.0
    """For how long a cell shrinks before it is lost."""
    last_area: float = 0.6
    """The share of its area that it still has then."""
    birth_growth: float = 0.1
    """By how much the logarithm of the area grows in the frame of a division."""
    raggedness: float = 0.06
    walls: bool = True
    """Whether a line of background separates the cells."""
    whole_cells_only: bool = False
    """Whether cells that the frame's edge cuts are left out."""

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        """A sheet from the whole range of tissues and frame rates."""
        cycle_frames = log_uniform(rng, 3, 16) if rng.random() < 0.7 else log_uniform(rng, 16, 200)
        pace = min(1.0, (10 / cycle_frames) ** 0.5)
        return cls(
            seed=int(rng.integers(2**31)),
            cells=round(log_uniform(rng, 60, 200)),
            diameter_px=rng.uniform(13, 18),
            cycle_frames=cycle_frames,
            cycle_spread=rng.uniform(0.1, 0.6),
            size_spread=log_uniform(rng, 0.03, 0.22),
            area_flicker=pace * rng.uniform(0.04, 0.28),
            burst_spread=rng.uniform(0, 0.8),
            size_control=max(0, rng.uniform(-0.5, 2)),
            resting_share=max(0, rng.uniform(-0.3, 0.45)),
            asymmetry=rng.uniform(0.02, 0.18),
            off_centre=rng.uniform(0, 0.2),
            step=pace * log_uniform(rng, 0.015, 0.12),
            streaming=log_uniform(rng, 0.02, 0.2),
            streaming_change_rad=log_uniform(rng, 0.3, 4),
            relaxation=pace * log_uniform(rng, 0.1, 0.9),
            shrinking_frames=log_uniform(rng, 0.5, 4) / pace,
            last_area=min(1, rng.uniform(0.3, 1.3)),
            birth_growth=pace * rng.uniform(0, 0.25),
            raggedness=rng.uniform(0.01, 0.1),
            walls=rng.random() < 0.5,
            whole_cells_only=rng.random() < 0.5,
        )

    def snapshots(self) -> Iterator[Snapshot]:
        """Yield the frames of an endless movie."""
        tissue = _Tissue(self)
        while True:
            yield tissue.snapshot()
            tissue.advance()


@dataclass(frozen=True, eq=False)
class _Cells(Columns):
    cell_id: Ints
    mother_id: Ints
    seed: Floats
    """The cell's point in the power diagram. It has nothing to do with the seed of the random numbers."""
    weight: Floats
    log_size: Floats
    """The logarithm of the cell's target area at birth."""
    flicker: Floats
    is_resting: Bools
    age_frames: Floats
    life_frames: Floats
    frames_left: Floats
    """Until it is lost. Infinite unless it is on its way out."""


class _Tissue:
    """The cells of a sheet on a square that wraps around out of sight. Lengths are in diameters."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        rng = np.random.default_rng([sheet.seed, 3])
        self._rng = rng
        self._ids = IdCounter()
        self._field = np.sqrt(sheet.cells * np.pi / 4)
        self._side = self._field + 2 * MARGIN_DIAMETERS
        count = round(self._side**2 * 4 / np.pi)
        self._capacity = count
        self._streaming = Swirl(rng, rng.uniform(5, 20))
        self._raggedness = Swirl(rng, 1.6)
        samples = round(self._side * SAMPLES_PER_DIAMETER)
        self._samples = np.indices((samples, samples)).reshape(2, -1).T * self._side / samples
        cells = self._new_cells(rng.uniform(0, self._side, (count, 2)))
        self._cells = replace(cells, age_frames=cells.life_frames * rng.random(count))
        self._long_axis_rad = np.zeros(count)
        self._area_share = np.ones(count)
        """Each cell's area against the mean one."""
        self._relax(rounds=8, share=0.9)

    def advance(self) -> None:
        """Move on by one frame."""
        sheet = self._sheet
        rng = self._rng
        cells = self._cells
        self._streaming.advance(sheet.streaming_change_rad)
        self._raggedness.advance(1.5 * sheet.relaxation)
        move = sheet.streaming * self._streaming.at(cells.seed) + rng.normal(0, sheet.step, cells.seed.shape)
        frames_left = cells.frames_left - 1
        staying = np.count_nonzero(np.isinf(frames_left))
        loss_rate = min(0.4, 0.7 / sheet.cycle_frames * (staying / self._capacity) ** 6)
        loss_factor = np.where(cells.is_resting, RESTING_LOSS_FACTOR, 1)
        starts_to_shrink = np.isinf(frames_left) & (
            rng.random(len(cells)) < loss_rate * loss_factor / loss_factor.mean()
        )
        burst = rng.lognormal(-(sheet.burst_spread**2) / 2, sheet.burst_spread)
        pace = np.where(cells.is_resting, 0, burst * self._area_share**sheet.size_control)
        frames_left[starts_to_shrink] = sheet.shrinking_frames * rng.uniform(0, 2, starts_to_shrink.sum())
        cells = replace(
            cells,
            seed=cells.seed + move,
            flicker=0.45 * cells.flicker + rng.normal(0, sheet.area_flicker, len(cells)),
            age_frames=cells.age_frames + pace,
            frames_left=frames_left,
        )
        divides = (cells.age_frames > cells.life_frames) & np.isinf(frames_left)
        daughters = self._divide(cells[divides], self._long_axis_rad[divides])
        self._cells = _Cells.concat([cells[~divides & (frames_left > 0)], daughters])
        self._relax(rounds=5, share=sheet.relaxation / 3)

    def snapshot(self) -> Snapshot:
        """Draw the cells as they are now into a label image."""
        sheet = self._sheet
        cells = self._cells
        side_px = round(self._field * sheet.diameter_px)
        points = np.indices((side_px, side_px)).reshape(2, -1).T / sheet.diameter_px + MARGIN_DIAMETERS
        points += sheet.raggedness * self._raggedness.at(points)
        labels = (self._owners(points) + 1).reshape(side_px, side_px).astype(np.uint16)
        if sheet.whole_cells_only:
            at_edge = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
            labels[np.isin(labels, at_edge)] = 0
        if sheet.walls:
            square = np.ones((2, 2), np.uint8)
            is_boundary = cv2.dilate(labels, square) != cv2.erode(labels, square)
            labels[is_boundary] = 0
        too_small = np.bincount(labels.ravel()) < 0.06 * sheet.diameter_px**2
        labels[too_small[labels]] = 0
        return Snapshot.of_labels(labels.astype(np.int32), cells.cell_id, cells.mother_id)

    def _new_cells(self, seed: Floats) -> _Cells:
        sheet = self._sheet
        rng = self._rng
        count = len(seed)
        return _Cells(
            cell_id=self._ids.take(count),
            mother_id=np.zeros(count, np.int64),
            seed=seed,
            weight=np.zeros(count),
            log_size=rng.normal(0, sheet.size_spread, count),
            flicker=np.zeros(count),
            is_resting=rng.random(count) < sheet.resting_share,
            age_frames=np.zeros(count),
            life_frames=sheet.cycle_frames * rng.lognormal(0, sheet.cycle_spread, count),
            frames_left=np.full(count, np.inf),
        )

    def _divide(self, mothers: _Cells, long_axis_rad: Floats) -> _Cells:
        """Cells tend to divide along their long axis."""
        rng = self._rng
        count = len(mothers)
        axis = direction(long_axis_rad + rng.normal(0, 0.6, count))
        midpoint = mothers.seed + axis * rng.normal(0, self._sheet.off_centre, (count, 1))
        unequal = rng.normal(0, self._sheet.asymmetry, count)
        both = _Cells.concat([mothers, mothers])
        daughters = self._new_cells(np.concatenate([midpoint + 0.3 * axis, midpoint - 0.3 * axis]))
        log_size = 0.5 * both.log_size + 0.5 * daughters.log_size + np.concatenate([unequal, -unequal])
        flicker = both.flicker + self._sheet.birth_growth
        return replace(daughters, mother_id=both.cell_id, weight=both.weight - 0.08, log_size=log_size, flicker=flicker)

    def _owners(self, points: Floats) -> Ints:
        """The row of the cell that each point lies in.

        A seed's weight becomes its height above the plane, so that the nearest seed is the owner.
        """
        cells = self._cells
        lifted = np.column_stack([cells.seed % self._side, np.sqrt(cells.weight.max() - cells.weight)])
        tree = cKDTree(lifted, boxsize=np.array([self._side, self._side, 1000]))
        return np.asarray(tree.query(np.column_stack([points % self._side, np.zeros(len(points))]))[1])

    def _relax(self, rounds: int, share: float) -> None:
        """Steer the cells towards their wanted areas, and move each seed this `share` of the way to its centre."""
        sheet = self._sheet
        cells = self._cells
        count = len(self._cells)
        wanted = np.exp(cells.log_size + cells.flicker) * 2 ** np.minimum(cells.age_frames / cells.life_frames, 1)
        wanted *= np.interp(cells.frames_left, [0, 2 * sheet.shrinking_frames], [sheet.last_area, 1])
        wanted *= self._side**2 / wanted.sum()
        for _ in range(rounds):
            cells = self._cells
            owner = self._owners(self._samples)
            offset = (self._samples - cells.seed[owner] + self._side / 2) % self._side - self._side / 2
            samples = np.bincount(owner, minlength=count)
            to_centre: Floats = np.column_stack([np.bincount(owner, axis, count) for axis in offset.T])
            to_centre = to_centre / np.maximum(samples, 1)[:, None]
            area = samples * self._side**2 / len(self._samples)
            weight = cells.weight + 0.25 * (wanted - area)
            self._cells = replace(cells, seed=cells.seed + share * to_centre, weight=weight - weight.mean())
        self._area_share = area / area.mean()
        y, x = (offset - to_centre[owner]).T
        diagonal_moment = np.bincount(owner, 2 * x * y, count)
        upright_moment = np.bincount(owner, x * x - y * y, count)
        self._long_axis_rad = np.arctan2(diagonal_moment, upright_moment) / 2
