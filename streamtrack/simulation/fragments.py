"""Breaks dead cells into pieces that linger."""

from dataclasses import replace

import numpy as np

from streamtrack.ellipses import ellipse_area, equivalent_diameter
from streamtrack.simulation.bodies import Bodies
from streamtrack.simulation.crowding import pushed_apart
from streamtrack.simulation.randomness import direction

FIRST_ID = 2**30
"""The id of the first fragment, far beyond those of cells."""
SURVIVAL_CHANCE = 0.96
"""The chance that a fragment is still there in the next frame."""


class Fragments:
    """The remains of the dead cells of a flat culture."""

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng([seed, 7])
        self._next_id = FIRST_ID
        self._pieces: list[Bodies] = []

    def add(self, dead: Bodies) -> None:
        """Break each of these cells into two to five pieces of unequal size, which lie where it lay."""
        rng = self._rng
        for row in range(len(dead)):
            count = int(rng.choice([2, 2, 3, 3, 4, 5]))
            whole = dead[np.full(count, row)]
            share = rng.dirichlet(np.full(count, 5)) * rng.uniform(0.35, 0.95)
            radius_px = equivalent_diameter(ellipse_area(whole.covariance_px2) * share, 2) / 2
            angle_rad = rng.uniform(0, 7) + np.arange(count) * 2 * np.pi / count
            centre_px = whole.centre_px + direction(angle_rad) * radius_px[:, None]
            pieces = replace(
                whole,
                cell_id=self._next_id + np.arange(count),
                mother_id=np.zeros(count, np.int64),
                centre_px=pushed_apart(centre_px, radius_px * rng.uniform(1, 1.6), rounds=6),
                covariance_px2=(radius_px**2 / 4)[:, None, None] * np.eye(2),
                dying=np.zeros(count),
                fragment_of=whole.cell_id,
            )
            self._pieces.append(pieces)
            self._next_id += count

    def advance(self, drift_px: np.ndarray, step_px: float) -> None:
        """Let the pieces tremble, shrink a little, and now and then vanish."""
        moved = []
        for pieces in self._pieces:
            pieces = pieces[self._rng.random(len(pieces)) < SURVIVAL_CHANCE]
            centre_px = pieces.centre_px + drift_px + self._rng.normal(0, step_px, pieces.centre_px.shape)
            moved.append(replace(pieces, centre_px=centre_px, covariance_px2=0.99 * pieces.covariance_px2))
        self._pieces = [pieces for pieces in moved if len(pieces)]

    def appended_to(self, cells: Bodies) -> Bodies:
        """A table of these cells, followed by the pieces."""
        return Bodies.concat([cells, *self._pieces])
