"""Rod-shaped bacteria that grow, divide and push each other, on a pad or in the channels of a mother machine."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from scipy.spatial import cKDTree

from streamtrack.columns import Columns, Floats, Ints, ranks_within
from streamtrack.simulation.bodies import SUBPIXEL_BITS, IdCounter, Snapshot
from streamtrack.simulation.crowding import pushed_apart
from streamtrack.simulation.randomness import direction, log_uniform

GROWTH_PER_STEP = 0.12
"""How many widths a rod grows in one step of the simulation. With more, rods would pass through each other."""
PUSHING_ROUNDS = 45
BEAD_SPACING = 0.6
"""A rod pushes through beads on its axis, which lie so many widths apart."""


@dataclass(frozen=True)
class Rods:
    """The settings of a population of rods. Lengths without a unit are in widths."""

    seed: int = 0
    width_px: float = 8.0
    birth_length: float = 3.0
    cycle_frames: float = 8.0
    growth_spread: float = 0.1
    """The standard deviation of the logarithm of a cell's growth rate."""
    length_spread: float = 0.12
    """The standard deviation of the logarithm of the length that a cell adds before it divides."""
    asymmetry: float = 0.03
    filament_share: float = 0.02
    """The share of cells that grow twice as long, and divide off centre."""
    bend: float = 0.02
    """The typical curvature."""
    gap: float = 0.15
    """The background that lies between the outlines of cells that touch."""
    jiggle: float = 0.05
    """Each cell's random move from frame to frame."""
    drift: float = 0.05
    """The stage's random move from frame to frame."""
    founders: int = 4
    field: float = 45.0
    """The side of the field on a pad, and the length of the channels in a mother machine."""
    channels: int = 0
    """The number of channels of a mother machine, or 0 for a pad."""
    channel_spacing: float = 3.0
    outlet: float = 0.0
    """How much of the field lies beyond the channels' open ends. A cell is washed away once its centre is there."""

    @classmethod
    def random(cls, rng: np.random.Generator, mother_machine: bool = False) -> Self:
        """A population from the whole range of species and frame rates, down to cocci."""
        birth_length = log_uniform(rng, 1.6, 7) if rng.random() < 0.9 else 1.1
        rods = cls(
            seed=int(rng.integers(2**31)),
            width_px=rng.uniform(6, 10),
            birth_length=birth_length,
            cycle_frames=log_uniform(rng, 3.5, 12) if rng.random() < 0.7 else log_uniform(rng, 12, 60),
            growth_spread=rng.uniform(0.03, 0.25),
            length_spread=rng.uniform(0.05, 0.3),
            asymmetry=log_uniform(rng, 0.01, 0.08),
            filament_share=max(0, rng.uniform(-0.04, 0.08)),
            bend=rng.uniform(0, 0.06),
            gap=rng.uniform(0, 0.35),
            jiggle=log_uniform(rng, 0.01, 0.2),
            drift=log_uniform(rng, 0.01, 0.5),
            founders=int(rng.integers(1, 14)),
            field=rng.uniform(22, 34) * birth_length**0.5,
        )
        if not mother_machine:
            return rods
        return replace(
            rods,
            field=rng.uniform(5, 13) * birth_length,
            channels=round(log_uniform(rng, 1, 14)),
            channel_spacing=rng.uniform(2, 7),
            outlet=max(0, rng.uniform(-6, 8)),
        )

    @property
    def diameter_px(self) -> float:
        """The diameter of the disc with a typical cell's area."""
        return float(self.width_px * np.sqrt(1.4 * self.birth_length * 4 / np.pi))

    def snapshots(self) -> Iterator[Snapshot]:
        """Yield the frames of an endless movie."""
        colony = _Colony(self)
        while True:
            yield colony.snapshot()
            colony.advance()


@dataclass(frozen=True, eq=False)
class _Cells(Columns):
    cell_id: Ints
    mother_id: Ints
    centre: Floats
    angle_rad: Floats
    length: Floats
    final_length: Floats
    """The length at which it divides."""
    growth: Floats
    """The rate of growth, as a share of the usual rate."""
    curvature: Floats


class _Colony:
    """The cells of a population of rods. Lengths are in widths. Channels run along y, and are closed at the top."""

    def __init__(self, rods: Rods) -> None:
        self._rods = rods
        rng = np.random.default_rng([rods.seed, 4])
        self._rng = rng
        self._ids = IdCounter()
        self._stage = np.zeros(2)
        if rods.channels:
            self._size = np.array([rods.field + rods.outlet, (rods.channels + 1) * rods.channel_spacing])
            channel = np.arange(rods.channels).repeat(round(rods.field / rods.birth_length) + 1)
            centre = np.column_stack([rng.random(len(channel)), (channel + 1) * rods.channel_spacing])
        else:
            self._size = np.full(2, rods.field)
            centre = rng.uniform(0.2, 0.8, (rods.founders, 2)) * rods.field
            centre = pushed_apart(centre, np.full(rods.founders, rods.birth_length), rounds=20)
        count = len(centre)
        length = rods.birth_length * 2 ** rng.random(count)
        self._cells = self._new_cells(centre, rng.uniform(0, np.pi, count), length)
        self._make_room()

    def advance(self) -> None:
        """Move on by one frame."""
        rods = self._rods
        rng = self._rng
        steps = int(np.ceil(rods.birth_length / GROWTH_PER_STEP / rods.cycle_frames))
        ids_at_start = self._cells.cell_id  # a cell that no frame has shown yet may not divide
        for _ in range(steps):
            cells = self._cells
            cells = replace(
                cells,
                length=cells.length * 2 ** (cells.growth / rods.cycle_frames / steps),
                centre=cells.centre + rng.normal(0, rods.jiggle / np.sqrt(steps), cells.centre.shape),
                angle_rad=cells.angle_rad + rng.normal(0, rods.jiggle / np.sqrt(steps) / cells.length),
            )
            divides = (cells.length > cells.final_length) & np.isin(cells.cell_id, ids_at_start)
            self._cells = _Cells.concat([cells[~divides], self._divide(cells[divides])])
            self._make_room()
        self._stage = 0.8 * self._stage + rng.normal(0, rods.drift, 2)

    def snapshot(self) -> Snapshot:
        """Draw the cells as they are now into a label image."""
        rods = self._rods
        cells = self._cells
        labels = np.zeros(np.rint(self._size * rods.width_px).astype(int), np.int32)
        along = np.maximum(cells.length - 1, 0.01)[:, None, None] * np.linspace(-0.5, 0.5, 7)[:, None]
        sideways = cells.curvature[:, None, None] * (along**2 - (along**2).mean(axis=1, keepdims=True))
        forwards = direction(cells.angle_rad)[:, None]
        across = direction(cells.angle_rad + np.pi / 2)[:, None]
        axis = along * forwards + sideways * across
        points_px = (cells.centre[:, None] + self._stage + axis) * rods.width_px
        lines = np.rint(points_px[..., ::-1] * 2**SUBPIXEL_BITS).astype(np.int32)
        thickness = max(2, round(rods.width_px * (1 - rods.gap) - 1.3))  # OpenCV draws over a pixel wider
        for share in (1.0, 0.5):  # the cores last, so that no cell hides another
            for row, line in enumerate(lines):
                cv2.polylines(labels, [line], False, row + 1, max(1, round(share * thickness)), shift=SUBPIXEL_BITS)
        too_small = np.bincount(labels.ravel()) < 0.6 * thickness**2
        labels[too_small[labels]] = 0
        return Snapshot.of_labels(labels, cells.cell_id, cells.mother_id)

    def _new_cells(self, centre: Floats, angle_rad: Floats, length: Floats) -> _Cells:
        """A cell divides once it has added about one birth length."""
        rods = self._rods
        rng = self._rng
        count = len(centre)
        added = rods.birth_length * rng.lognormal(0, rods.length_spread, count)
        added[rng.random(count) < rods.filament_share] *= 2.5
        return _Cells(
            cell_id=self._ids.take(count),
            mother_id=np.zeros(count, np.int64),
            centre=centre,
            angle_rad=angle_rad,
            length=length,
            final_length=length + added,
            growth=rng.lognormal(0, rods.growth_spread, count),
            curvature=rng.normal(0, 0 if rods.channels else rods.bend / 4, count),
        )

    def _divide(self, mothers: _Cells) -> _Cells:
        rods = self._rods
        rng = self._rng
        count = len(mothers)
        is_filament = mothers.length > 3 * rods.birth_length
        share = np.clip(rng.normal(0.5, np.where(is_filament, 0.2, rods.asymmetry)), 0.15, 0.85)
        both = _Cells.concat([mothers, mothers])
        length = both.length * np.concatenate([share, 1 - share])
        offset = (both.length - length) / 2 * np.repeat([1, -1], count)
        centre = both.centre + offset[:, None] * direction(both.angle_rad)
        daughters = self._new_cells(centre, both.angle_rad + rng.normal(0, 0.15 / length), length)
        return replace(daughters, mother_id=both.cell_id, growth=np.sqrt(both.growth * daughters.growth))

    def _make_room(self) -> None:
        if self._rods.channels:
            self._stack()
        else:
            self._push()

    def _stack(self) -> None:
        """Line the cells of each channel up, end to end, and wash away those that stick out."""
        rods = self._rods
        cells = self._cells
        channel = np.rint(cells.centre[:, 1] / rods.channel_spacing)
        order = np.lexsort((cells.centre[:, 0], channel))
        cells = cells[order]
        channel = channel[order]
        tops = cells.length.cumsum() - cells.length
        y = 1.5 + tops - tops[channel.searchsorted(channel)] + cells.length / 2
        x = channel * rods.channel_spacing + self._rng.normal(0, 0.04, len(cells))
        angle_rad = np.pi / 2 + self._rng.normal(0, 0.1 / cells.length)
        cells = replace(cells, centre=np.column_stack([y, x]), angle_rad=angle_rad)
        self._cells = cells[y < rods.field + (0 if rods.outlet else rods.birth_length)]

    def _push(self) -> None:
        """Move and turn overlapping cells apart, and forget those that are far out of the field."""
        cells = self._cells
        from_middle = np.abs(cells.centre - self._size / 2)
        cells = cells[(from_middle < self._size / 2 + self._rods.birth_length).all(axis=1)]
        count = len(cells)
        spine = np.maximum(cells.length - 1, 0)
        beads = (spine / BEAD_SPACING).astype(int) + 2
        cell = np.arange(count).repeat(beads)
        along = (ranks_within(beads) / (beads[cell] - 1) - 0.5) * spine[cell]
        # Places are complex numbers, x + iy.
        centre = cells.centre @ [1j, 1]
        angle_rad = cells.angle_rad.copy()
        place = centre[cell] + along * np.exp(1j * angle_rad[cell])
        pairs = cKDTree(np.column_stack([place.real, place.imag])).query_pairs(1.8, output_type="ndarray")
        joins_two_cells = cell[pairs[:, 0]] != cell[pairs[:, 1]]
        first, second = pairs[joins_two_cells].T
        bead = np.concatenate([first, second])
        other_bead = np.concatenate([second, first])
        speed = np.zeros(count, complex)
        spin = np.zeros(count)
        for _ in range(PUSHING_ROUNDS):
            arm = along * np.exp(1j * angle_rad)[cell]
            place = centre[cell] + arm
            apart = place[bead] - place[other_bead] + 1e-9
            overlap = np.maximum(1.05 - np.abs(apart), 0)
            force = apart / np.abs(apart) * overlap
            contacts = np.bincount(cell[bead], overlap > 0, count) + 2
            push = np.bincount(cell[bead], force.real, count) + 1j * np.bincount(cell[bead], force.imag, count)
            torque = np.bincount(cell[bead], (arm[bead].conj() * force).imag, count)
            # With some momentum, a push crosses the colony in a few rounds.
            speed = 0.9 * speed + 0.7 * push / contacts
            spin = 0.9 * spin + 0.7 * torque / contacts / (spine**2 / 5 + 1)
            centre += speed
            angle_rad += spin
        self._cells = replace(cells, centre=np.column_stack([centre.imag, centre.real]), angle_rad=angle_rad)
