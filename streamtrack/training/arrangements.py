"""Arranges cells in a field, as label images that `whole_cells.rendered` turns into pictures."""

import itertools
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy import ndimage

from streamtrack.columns import Array
from streamtrack.simulation.movie import Population, snapshots
from streamtrack.simulation.randomness import log_uniform
from streamtrack.simulation.rods import Rods
from streamtrack.simulation.sheet import Sheet
from streamtrack.simulation.specimen import Build
from streamtrack.simulation.textures import smooth_noise
from streamtrack.simulation.yeast import Yeast
from streamtrack.training.label_images import typical_diameter

SIDE_PX = 560
"""The side of a field of animal cells."""
CELL_PX = 28
"""The width of a typical animal cell."""
WALLED_PX = 40
"""The width to which yeast and bacteria are rescaled."""
TURN = np.linspace(0, 2 * np.pi, 72, endpoint=False)
"""The directions from a cell's centre to the corners of its outline, in radians."""


@dataclass(frozen=True, eq=False)
class Arrangement:
    """Where the cells of a field lie, and what kind of cell they are."""

    labels: Array
    build: Build
    diameter_px: float
    walls: Array | None = None
    """1 between the channels of a mother machine."""

    @classmethod
    def of(cls, labels: Array, build: Build) -> "Arrangement":
        """Take the cells of a label image that has at least one. Yeast and rods are enlarged and smoothed."""
        if build != "animal":
            labels = _smoothed(labels, WALLED_PX / typical_diameter([labels]))
        return cls(labels.astype(np.uint16), build, typical_diameter([labels]))


def animal_cells(rng: np.random.Generator) -> Arrangement:
    """A field of round, spread, branched or spindle-shaped cells, from sparse to confluent."""
    labels = np.zeros((SIDE_PX, SIDE_PX), np.uint16)
    form = rng.choice(["round", "spread", "branched", "spindle"], p=[0.12, 0.38, 0.22, 0.28])
    elongation = {"round": (0, 0.1), "spread": (0.1, 0.7), "branched": (0.1, 0.8), "spindle": (0.5, 1.7)}[form]
    typical_elongation = rng.uniform(*elongation)
    size_spread = rng.uniform(0.08, 0.28)
    rounded_share = rng.uniform(0, 0.25)
    sister_share = rng.uniform(0, 0.4)
    allowed_overlap = rng.uniform(0.03, 0.45)
    colonies = smooth_noise(rng, labels.shape, CELL_PX * rng.uniform(2, 7)) > rng.uniform(-2.5, 0.6)
    alignment = smooth_noise(rng, labels.shape, CELL_PX * 6)
    disorder = rng.uniform(0.2, 2)
    count = 0
    tries = round((SIDE_PX / CELL_PX) ** 2 * log_uniform(rng, 0.12, 3.5))
    for y, x in rng.integers(SIDE_PX, size=(tries, 2)):
        if labels[y, x] or not (colonies[y, x] or rng.random() < 0.04):
            continue
        radius_px = CELL_PX / 2 * rng.lognormal(0, size_spread)
        heading = np.exp(1j * rng.normal(alignment[y, x], disorder))
        outlines: list[Array]
        if form == "spindle" and rng.random() < sister_share:  # two that lie side by side, or nose to tail
            shift = complex(rng.uniform(0, 1.3), rng.uniform(0.15, 0.5))
            outlines = [(_outline(form, typical_elongation, rng) + side * shift) * radius_px * 0.85 for side in (-1, 1)]
        elif rng.random() >= rounded_share:
            outlines = [_outline(form, typical_elongation * rng.uniform(0.5, 1.3), rng) * radius_px]
        elif rng.random() < 0.5:
            outlines = [_outline("round", rng.uniform(0, 0.15), rng) * radius_px * rng.uniform(0.5, 0.8)]
        else:  # two daughters that have not parted yet
            radius_px *= rng.uniform(0.42, 0.65)
            apart = rng.uniform(0.8, 1.1)
            outlines = [(_outline("round", rng.uniform(0, 0.3), rng) + side) * radius_px for side in (-apart, apart)]
        for outline in outlines:
            if _place(labels, outline * heading + complex(x, y), count + 1, allowed_overlap):
                count += 1
    if form != "round" and rng.random() < 0.4:
        labels = _grown(labels, CELL_PX * log_uniform(rng, 0.05, 0.5))
    return Arrangement.of(_warped(labels, rng.uniform(0, 0.4 if form == "round" else 1.5), CELL_PX / 3, rng), "animal")


def rods_on_a_pad(rng: np.random.Generator) -> Arrangement:
    """Simulated bacteria, from a few single cells to a field full of colonies."""
    rods = replace(Rods.random(rng), width_px=10, cycle_frames=3.5, founders=round(log_uniform(rng, 2, 40)))
    labels = _labels_after(rods, frames=int(rng.integers(4, 20)))
    if rng.random() < 0.4:  # some species are curved, or of uneven width
        scale_px = rng.uniform(15, 45)
        labels = _warped(labels, scale_px * rng.uniform(0.04, 0.13), scale_px, rng)
    if rng.random() < 0.5:  # in a tight colony there is no room between cells
        is_in_colony = cv2.morphologyEx((labels > 0).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
        labels = np.where(is_in_colony, _grown(labels, 3), 0)
    return Arrangement.of(labels, "rod")


def rods_in_channels(rng: np.random.Generator) -> Arrangement:
    """Simulated bacteria in a mother machine."""
    rods = replace(Rods.random(rng, mother_machine=True), width_px=10, cycle_frames=3.5, channels=8, outlet=0)
    arrangement = Arrangement.of(_labels_after(rods, frames=8), "rod")
    channels = ndimage.maximum_filter1d(arrangement.labels.any(axis=0), int(rng.integers(1, 9)))
    return replace(arrangement, walls=np.tile(~channels, (len(arrangement.labels), 1)).astype(np.uint8))


def budding_yeast(rng: np.random.Generator) -> Arrangement:
    """Simulated yeast, from single cells with buds to colonies."""
    yeast = replace(Yeast.random(rng), diameter_px=30, cycle_frames=5)
    return Arrangement.of(_labels_after(yeast, frames=int(rng.integers(1, 13))), "yeast")


def epithelium(rng: np.random.Generator) -> Arrangement:
    """A simulated confluent sheet."""
    sheet = replace(Sheet.random(rng), diameter_px=CELL_PX, cells=160, walls=False, whole_cells_only=False)
    return Arrangement.of(_labels_after(sheet, frames=2), "animal")


def _labels_after(population: Population, frames: int) -> Array:
    return next(itertools.islice(snapshots(population), frames, None)).outlines()


def _grown(labels: Array, distance_px: float) -> Array:
    """Each cell spreads by this distance, or until it meets a neighbour."""
    distance, nearest = ndimage.distance_transform_edt(labels == 0, return_indices=True)
    return np.where(distance <= distance_px, labels[tuple(nearest)], 0).astype(labels.dtype)


def _smoothed(labels: Array, zoom: float) -> Array:
    """Rescale a label image, and round off the outline of each cell."""
    large: Array = cv2.resize(labels.astype(np.uint16), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST_EXACT)
    margin = WALLED_PX // 4
    large = np.pad(large, margin, mode="edge")
    smooth = np.zeros_like(large)
    for label, box in enumerate(ndimage.find_objects(large), start=1):
        if box is not None:
            around = tuple(slice(max(0, span.start - margin), span.stop + margin) for span in box)
            cell = (large[around] == label).astype(np.float32)
            sigma_px = 0.35 * cv2.distanceTransform(cell.astype(np.uint8), cv2.DIST_L2, 3).max()
            smooth[around][cv2.GaussianBlur(cell, (0, 0), min(float(sigma_px), margin / 2)) > 0.47] = label
    return smooth[margin:-margin, margin:-margin]


def _outline(form: str, elongation: float, rng: np.random.Generator) -> Array:
    """A polygon of about the unit circle's area, as complex numbers. `elongation` is the log of its axis ratio."""
    harmonics = np.arange(2, 10)
    roughness = 0.03 if form == "round" else rng.uniform(0.08, 0.3)
    waves = np.cos(harmonics * TURN[:, None] + rng.uniform(0, 2 * np.pi, len(harmonics)))
    radius = np.exp(waves @ (roughness * rng.normal(0, 1.5, len(harmonics)) / harmonics))
    arms = {"spindle": rng.normal([0, np.pi], 0.15), "branched": rng.uniform(0, 2 * np.pi, rng.integers(2, 6))}
    for direction in arms.get(form, ()):
        away = np.abs(np.angle(np.exp(1j * (TURN - direction))))
        radius += rng.uniform(0.2, 1.5) * np.exp(-away / rng.uniform(0.12, 0.35))
    radius /= np.sqrt(np.mean(radius**2))
    along = radius * np.cos(TURN) * np.exp(elongation / 2)
    across = radius * np.sin(TURN) * np.exp(-elongation / 2) + rng.normal(0, 0.04) * along**2
    return np.asarray(along + 1j * across)


def _place(labels: Array, outline: Array, label: int, allowed_overlap: float) -> bool:
    """Paints the largest free part of a polygon, unless too much of it is taken. Returns whether it did."""
    corners = np.rint(np.column_stack([outline.real, outline.imag])).astype(np.int32)
    left, top = np.maximum(corners.min(axis=0), 0)
    right, bottom = np.maximum(corners.max(axis=0) + 1, 0)
    box = labels[top:bottom, left:right]
    if not box.size:
        return False
    shape = cv2.fillPoly(np.zeros(box.shape, np.uint8), [corners], 1, offset=(-int(left), -int(top)))
    count, parts = cv2.connectedComponents(np.where(box == 0, shape, 0).astype(np.uint8), connectivity=4)
    if count < 2:
        return False
    free = parts == 1 + np.bincount(parts.ravel())[1:].argmax()
    if free.sum() < (1 - allowed_overlap) * shape.sum():
        return False
    box[free] = label
    return True


def _warped(labels: Array, strength_px: float, scale_px: float, rng: np.random.Generator) -> Array:
    """Bend a label image by about `strength_px`, in a direction that changes over `scale_px`."""
    grid: Array = np.indices(labels.shape, np.float32)
    y, x = (along + strength_px * smooth_noise(rng, labels.shape, scale_px) for along in grid)
    return np.asarray(cv2.remap(labels.astype(np.uint16), x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE))
