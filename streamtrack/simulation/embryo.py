"""An embryo in its shell: the cells halve in waves without growing, and only their nuclei are seen."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streamtrack.columns import Columns, Floats, Ints
from streamtrack.ellipses import round_covariance
from streamtrack.simulation.bodies import Bodies, IdCounter, Snapshot
from streamtrack.simulation.crowding import pushed_apart
from streamtrack.simulation.randomness import Swirl, log_uniform, random_directions

STEPS_PER_CYCLE = 20
"""A cell cycle is simulated in at least so many steps, however few frames it has."""
MOST_CELLS = 512


@dataclass(frozen=True)
class Embryo:
    """The settings of an embryo. Lengths without a unit are in the diameters of a cell, which shrink as it cleaves."""

    seed: int = 0
    shape: tuple[int, ...] = (64, 96, 144)
    """The shape of the volume, which the shell nearly fills. With two sides, the embryo is flat."""
    founders: int = 4
    cycle_frames: float = 10.0
    """The cycle time of the founders."""
    slowing: float = 1.2
    """Each generation's cycle is so many times its mother's."""
    cycle_spread: float = 0.08
    """The standard deviation of a cycle's logarithm, given the mother's."""
    asymmetry: float = 0.1
    nucleus_share: float = 0.65
    """A nucleus's diameter as a share of its cell's, in an embryo of 100 cells."""
    nucleus_scaling: float = 0.6
    """At 1 a nucleus's volume is in proportion to its cell's, and at 0 it stays the same."""
    size_by_stage: float = 0.0
    """From 0 to 1: how far a nucleus's size follows the number of cells in the embryo, and not its own cell."""
    nucleus_growth: float = 0.3
    """By how much the logarithm of its volume grows in a cycle."""
    wander: float = 0.4
    """How far a cell moves on its own in one cycle."""
    streaming: float = 0.8
    """How far it moves together with its neighbours in one cycle."""
    wobble: float = 0.04
    """How much the nucleus moves within its cell."""
    spindle: float = 0.6
    """How far apart the daughters are at once, in their mother's diameters."""
    plane_step_px: float = 0.0
    """If not 0, depths are rounded to this step, as some programs report them."""
    size_step: float = 0.0
    """If not 0, the logarithms of volumes are rounded to this step."""
    size_flicker: float = 0.4
    """The noise before sizes are rounded, in units of `size_step`."""

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        """An embryo from the whole range of species and frame rates."""
        sides = (rng.uniform(36, 80), 80, rng.uniform(80, 140))
        founders = 2 ** int(rng.integers(1, 7))
        return cls(
            seed=int(rng.integers(2**31)),
            shape=tuple(map(round, sides if rng.random() < 0.9 else np.multiply(sides[1:], 2.5))),
            founders=founders,
            cycle_frames=log_uniform(rng, 2.2, 14) * founders**0.18,
            slowing=rng.uniform(1, 1.35),
            cycle_spread=log_uniform(rng, 0.04, 0.28),
            asymmetry=log_uniform(rng, 0.02, 0.25),
            nucleus_share=rng.uniform(0.45, 0.9),
            nucleus_scaling=rng.uniform(0.3, 1),
            size_by_stage=min(1, max(0, rng.uniform(-0.3, 1.3))),
            nucleus_growth=max(0, rng.uniform(-0.3, 0.6)),
            wander=log_uniform(rng, 0.12, 0.9),
            streaming=log_uniform(rng, 0.3, 2.2),
            wobble=log_uniform(rng, 0.015, 0.11),
            spindle=rng.uniform(0.5, 1.15),
            plane_step_px=max(0, rng.uniform(-1.5, 2.5)),
            size_step=rng.uniform(0.1, 0.35) if rng.random() < 0.6 else 0,
            size_flicker=rng.uniform(0.15, 0.8),
        )

    @property
    def diameter_px(self) -> float:
        """The diameter of a nucleus, in an embryo of 100 cells."""
        return float(self.nucleus_share * 0.9 * (np.prod(self.shape) / 100) ** (1 / len(self.shape)))

    def snapshots(self) -> Iterator[Snapshot]:
        """Yield the frames of an endless movie. Cleavage stops at about MOST_CELLS."""
        egg = _Egg(self)
        while True:
            yield egg.snapshot()
            egg.advance()


@dataclass(frozen=True, eq=False)
class _Cells(Columns):
    cell_id: Ints
    mother_id: Ints
    centre_px: Floats
    """The centre, measured from the middle of the shell."""
    volume: Floats
    """The cell's volume, as a share of the whole embryo's."""
    age_frames: Floats
    life_frames: Floats


class _Egg:
    """The cells of an embryo."""

    def __init__(self, embryo: Embryo) -> None:
        self._embryo = embryo
        rng = np.random.default_rng([embryo.seed, 6])
        self._rng = rng
        self._ids = IdCounter()
        self._ndim = len(embryo.shape)
        self._shell_px = 0.45 * np.array(embryo.shape)
        self._streaming = Swirl(rng, rng.uniform(1.5, 4) * self._shell_px.mean(), self._ndim)
        count = embryo.founders
        life = embryo.cycle_frames * rng.lognormal(0, embryo.cycle_spread * np.log2(count) ** 0.5, count)
        self._cells = _Cells(
            cell_id=self._ids.take(count),
            mother_id=np.zeros(count, np.int64),
            centre_px=rng.uniform(-0.6, 0.6, (count, self._ndim)) * self._shell_px,
            volume=rng.dirichlet(np.full(count, 20)),
            age_frames=np.full(count, rng.uniform(0, 0.8) * life.min()),
            life_frames=life,
        )
        for _ in range(12):
            self._make_room()

    def advance(self) -> None:
        """Move on by one frame."""
        embryo = self._embryo
        rng = self._rng
        cycle_frames = float(np.median(self._cells.life_frames))
        steps = int(np.ceil(STEPS_PER_CYCLE / cycle_frames))
        cycles = 1 / cycle_frames / steps
        ids_at_start = self._cells.cell_id  # a cell that no frame has shown yet may not divide
        for _ in range(steps):
            cells = self._cells
            self._streaming.advance(2 * np.sqrt(cycles))
            move = embryo.streaming * cycles * self._streaming.at(cells.centre_px)
            move += rng.normal(0, embryo.wander * np.sqrt(cycles), move.shape)
            centre_px = cells.centre_px + move * np.median(self._diameters_px(cells.volume))
            cells = replace(cells, centre_px=centre_px, age_frames=cells.age_frames + 1 / steps)
            divides = (
                (cells.age_frames > cells.life_frames)
                & np.isin(cells.cell_id, ids_at_start)
                & (len(cells) < MOST_CELLS)
            )
            self._cells = _Cells.concat([cells[~divides], self._divide(cells[divides])])
            self._make_room()

    def snapshot(self) -> Snapshot:
        """The nuclei as they are now, as discs or balls."""
        embryo = self._embryo
        cells = self._cells
        ndim = self._ndim
        wobble = self._rng.normal(0, embryo.wobble, cells.centre_px.shape) * self._diameters_px(cells.volume)[:, None]
        centre_px = cells.centre_px + wobble + np.array(embryo.shape) / 2
        if embryo.plane_step_px:
            centre_px[:, 0] = np.rint(centre_px[:, 0] / embryo.plane_step_px) * embryo.plane_step_px
        progress = np.sqrt(np.minimum(cells.age_frames / cells.life_frames, 1))
        log_share = np.log(cells.volume) - embryo.size_by_stage * np.log(cells.volume * len(cells))
        log_volume = embryo.nucleus_scaling * (log_share + np.log(100)) + embryo.nucleus_growth * (progress - 0.7)
        if embryo.size_step:
            noisy = log_volume / embryo.size_step + self._rng.normal(0, embryo.size_flicker, len(cells))
            log_volume = np.rint(noisy) * embryo.size_step
        diameter_px = embryo.diameter_px * np.exp(log_volume / ndim)
        covariance = round_covariance(diameter_px, ndim)
        return Snapshot(Bodies.plain(cells.cell_id, cells.mother_id, centre_px, covariance), embryo.shape)

    def _diameters_px(self, volume: Floats) -> Floats:
        diameters: Floats = 2 * (volume * self._shell_px.prod()) ** (1 / self._ndim)
        return diameters

    def _divide(self, mothers: _Cells) -> _Cells:
        """Spindles lean towards the shell's long axis, and the smaller daughter has the longer cycle."""
        embryo = self._embryo
        rng = self._rng
        count = len(mothers)
        axis = random_directions(rng, count, self._ndim) * self._shell_px
        axis /= np.linalg.norm(axis, axis=1, keepdims=True)
        length_px = embryo.spindle * self._diameters_px(mothers.volume) * rng.lognormal(0, 0.15, count)
        apart = axis * length_px[:, None] / 2
        share = np.clip(rng.normal(0.5, embryo.asymmetry / 2, count), 0.25, 0.75)
        share = np.concatenate([share, 1 - share])
        both = _Cells.concat([mothers, mothers])
        cycle_noise = np.tile(rng.normal(0, 0.7, count), 2) + rng.normal(0, 0.7, 2 * count)
        return _Cells(
            cell_id=self._ids.take(2 * count),
            mother_id=both.cell_id,
            centre_px=both.centre_px + np.concatenate([apart, -apart]),
            volume=both.volume * share,
            age_frames=np.zeros(2 * count),
            life_frames=both.life_frames
            * embryo.slowing
            * np.exp(embryo.cycle_spread * cycle_noise)
            * (2 * share) ** -0.3,
        )

    def _make_room(self) -> None:
        """Push the cells apart, and keep them inside the shell."""
        cells = self._cells
        radius_px = 0.46 * self._diameters_px(cells.volume)
        centre_px = pushed_apart(cells.centre_px, radius_px, rounds=1)
        room_px = np.maximum(self._shell_px - 0.8 * radius_px[:, None], 0.2 * self._shell_px)
        outside = np.maximum(np.linalg.norm(centre_px / room_px, axis=1, keepdims=True), 1)
        self._cells = replace(cells, centre_px=centre_px / outside)
