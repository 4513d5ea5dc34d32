"""Annotated images as training takes them, whatever layout they came in."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from streamtrack.columns import Array, Floats
from streamtrack.ellipses import equivalent_diameter

MOST_FRAMES = 300
"""The most frames that are used of one sequence. All pictures are held in memory, so a longer one is sampled evenly."""
MOST_PIXELS = 2**29
"""The most pixels that are used of one sequence, over all its frames."""
FEWEST_FRAMES = 10
"""A sequence that has only a share of those limits still gets this many frames, if their pixels allow."""


@dataclass(frozen=True, eq=False)
class Annotated:
    """One plane, with what is known of its cells."""

    image: Array
    outlines: Array
    """A label image. Where there are clicks, it may lack any of the cells."""
    clicks: Floats | None = None
    """(N, 2): a point on every cell."""
    blind_border: bool = False
    """Whether cells near the edge may be unannotated."""
    diameter_px: float | None = None
    """The width of the cells, where this picture's outlines do not tell it."""


@dataclass(frozen=True, eq=False)
class Lineage:
    """An annotated movie, from which link weights can be learned."""

    frames: Callable[[], Iterator[tuple[Array, Array]]]
    """Consecutive pictures, each with a label image in which every cell has pixels of its track's number."""
    parents: dict[int, int]
    """The mother of each track that was born in a division."""


@dataclass(frozen=True, eq=False)
class DataSet:
    """The annotated pictures of one sequence or folder."""

    pictures: list[Annotated]
    lineage: Lineage | None = None
    note: str = ""
    """Which frames were left out, in words."""


def sampling_step(frames: int, shape: tuple[int, ...], share: float) -> int:
    """The step between the frames that are used of a sequence, if it gets this `share` of the limits."""
    by_count = max(share * MOST_FRAMES, FEWEST_FRAMES)
    by_pixels = max(share * MOST_PIXELS / math.prod(shape), 2)
    return max(1, math.ceil(frames / min(by_count, by_pixels)))


def planes_of(volume: Array, outlines: Array) -> list[Annotated]:
    """A volume is learned plane by plane. Its cells' width is that of their widest sections."""
    areas = np.array([np.bincount(plane.ravel(), minlength=outlines.max() + 1)[1:] for plane in outlines])
    widest = areas.max(axis=0, initial=0)
    diameter_px = float(np.median(equivalent_diameter(widest[widest > 0], 2))) if widest.any() else None
    return [Annotated(plane, labels, diameter_px=diameter_px) for plane, labels in zip(volume, outlines, strict=True)]
