"""How each cell's neighbours move. Where cells push each other, that says where the cell itself has gone."""

import numpy as np

from streamtrack.columns import Floats
from streamtrack.linking.neighbours import nearest

NEIGHBOURS = 7
LONELY_DIAMETERS = 8.0
"""The spacing of a cell without neighbours."""


class Neighbourhood:
    """The nearest neighbours of each cell of one frame."""

    def __init__(self, positions_px: Floats, diameter_px: float) -> None:
        distance_px, index = nearest(positions_px, positions_px, NEIGHBOURS + 1)
        distance = distance_px[:, 1:] / diameter_px
        self._index = index[:, 1:]
        closeness = 1 / (distance * distance + 0.5)
        self._weight = closeness / (np.einsum("ij->i", closeness)[:, None] + 0.01)
        self.spacing = np.full(len(positions_px), LONELY_DIAMETERS)
        """The mean distance to the two nearest, in diameters."""
        if len(positions_px) >= 3:
            self.spacing = np.minimum((distance[:, 0] + distance[:, 1]) / 2, LONELY_DIAMETERS)

    def mean(self, values: Floats) -> Floats:
        """Give each cell the mean of its neighbours' values. The nearer ones count for more."""
        means: Floats = np.einsum("ij,ij->i", self._weight, values.take(self._index))
        return means

    def flow(self, weighted_moves_px: Floats, weights: Floats) -> Floats:
        """Give each cell the weighted mean of its neighbours' moves. It fades to 0 where few are known."""
        known = self.mean(weights) + 0.05
        return np.column_stack([self.mean(axis) / known for axis in weighted_moves_px.T])
