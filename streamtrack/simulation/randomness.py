"""Random numbers, directions and flows that the simulators share."""

import numpy as np

from streamtrack.columns import Floats

WAVES = 12
"""How many plane waves add up to a `Swirl`."""


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """A number between the two whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def direction(angle_rad: Floats) -> Floats:
    """Unit vectors (y, x), turning from +x towards +y."""
    return np.stack([np.sin(angle_rad), np.cos(angle_rad)], axis=-1)


def random_directions(rng: np.random.Generator, count: int, ndim: int) -> Floats:
    """Unit vectors that favour no direction."""
    vectors = rng.normal(size=(count, ndim))
    directions: Floats = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return directions


class Swirl:
    """A smooth, incompressible random flow that changes over time. Its speed along each axis is about 1."""

    def __init__(self, rng: np.random.Generator, wavelength_px: float, ndim: int = 2) -> None:
        self._rng = rng
        along = random_directions(rng, WAVES, ndim)
        self._waves = along * 2 * np.pi / wavelength_px * rng.uniform(0.5, 1.5, (WAVES, 1))
        across = random_directions(rng, WAVES, ndim)
        across -= along * (across * along).sum(axis=1, keepdims=True)
        self._across = across / np.linalg.norm(across, axis=1, keepdims=True) * np.sqrt(2 * ndim / WAVES)
        self._phases = rng.uniform(0, 2 * np.pi, WAVES)

    def advance(self, change_rad: float) -> None:
        """Shift each wave by about this much. At 2 or more, the new flow has nothing to do with the old."""
        self._phases = self._phases + self._rng.normal(0, change_rad, WAVES)

    def at(self, points_px: Floats) -> Floats:
        """The flow at each point."""
        flow: Floats = np.cos(points_px @ self._waves.T + self._phases) @ self._across
        return flow
