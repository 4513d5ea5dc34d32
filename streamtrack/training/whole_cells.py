"""Pictures of whole cells to train on: augmented copies of annotated ones, and rendered ones."""

from dataclasses import replace

import cv2
import numpy as np

from streamtrack.columns import Array
from streamtrack.simulation import clutter
from streamtrack.simulation.contrast import FLUORESCENT, Contrast, add_noise, render
from streamtrack.simulation.randomness import log_uniform
from streamtrack.simulation.specimen import Build, make_specimen, varied
from streamtrack.simulation.textures import blur, grain, smooth_noise
from streamtrack.training.arrangements import Arrangement
from streamtrack.training.label_images import UNSEEN, TrainingImage

CONTRASTS: dict[Build, dict[Contrast, float]] = {
    "animal": {
        "phase": 0.36,
        "low-power phase": 0.12,
        "dic": 0.2,
        "bright field": 0.13,
        "cytoplasm": 0.13,
        "membrane": 0.06,
    },
    "yeast": {"phase": 0.3, "dic": 0.15, "bright field": 0.4, "cytoplasm": 0.1, "membrane": 0.05},
    "rod": {"phase": 0.56, "dic": 0.05, "bright field": 0.17, "cytoplasm": 0.16, "membrane": 0.06},
}
"""How often each kind of cell is drawn in each way."""
THINNED_SHARE = 0.12
"""The chance that a rendered piece loses most or all of its cells, so that mainly clutter is left."""
HOLED_SHARE = 0.3
"""The chance that a rendered piece loses a few cells, so that there are holes in the shape of a cell."""


def rendered(arrangement: Arrangement, seen_px: float, side_px: int, rng: np.random.Generator) -> TrainingImage:
    """A piece of an arrangement, as a random microscope would show it.

    Once rescaled so that the cells are `seen_px` wide, the piece has sides of `side_px`.
    """
    build = arrangement.build
    contrast = rng.choice(list(CONTRASTS[build]), p=list(CONTRASTS[build].values()))
    zoom_range = (0.4, 0.9) if contrast == "low-power phase" else (0.45, 1.7)
    diameter_px = max(8.0, seen_px * log_uniform(rng, *zoom_range))
    side = int(np.ceil(side_px * diameter_px / seen_px))
    stretch = 1.4 if build == "animal" else 1.12
    matrix = _random_view(arrangement.labels, diameter_px / arrangement.diameter_px, side, stretch, rng)
    piece = _enlarged_labels(arrangement.labels, matrix, side)
    if rng.random() < THINNED_SHARE:
        piece = _thinned(piece, rng.uniform(-0.05, 0.2), rng)
    elif rng.random() < HOLED_SHARE and contrast != "membrane":
        piece = _thinned(piece, rng.uniform(0.7, 0.95), rng)
    specimen = varied(make_specimen(piece, build, diameter_px, rng), rng)
    if arrangement.walls is not None:
        specimen = replace(specimen, walls=_nearest(arrangement.walls, matrix, side))
    light = render(specimen, contrast, rng)
    if contrast not in FLUORESCENT:
        light += _dirt(light.shape, diameter_px, rng)
    if rng.random() < 0.06:  # some cameras have a brighter or darker band along one edge
        band = np.exp(-np.arange(side) / (diameter_px * rng.uniform(0.05, 0.5))) * rng.normal(0, 1)
        light += np.rot90(np.tile(band, (side, 1)), int(rng.integers(4)))
    noise = log_uniform(rng, 0.007, 0.33) * min(diameter_px / 22, 2)
    return TrainingImage(_positive(add_noise(light, noise, rng)), piece, diameter_px)


def augmented(annotated: TrainingImage, seen_px: float, side_px: int, rng: np.random.Generator) -> TrainingImage:
    """A turned piece of an annotated picture, perhaps with its contrast inverted or embossed as if by other optics."""
    diameter_px = min(annotated.diameter_px, seen_px * log_uniform(rng, 0.6, 2))
    side = int(np.ceil(side_px * diameter_px / seen_px))
    zoom = diameter_px / annotated.diameter_px
    matrix = _random_view(annotated.labels, zoom, side, 1.3, rng)
    source: Array = annotated.image.astype(np.float32)
    if zoom < 0.7:
        odd_side = int(1 / zoom) | 1
        source = cv2.blur(source, (odd_side, odd_side))
    # Beyond the picture's edge it is mirrored, and nothing is taught there.
    image: Array = cv2.warpAffine(source, matrix, (side, side), flags=cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    labels = _nearest(annotated.labels, matrix, side)
    source_trust = np.zeros(source.shape, np.uint8) if annotated.trust is None else annotated.trust
    trust = _nearest(source_trust, matrix, side, beyond=UNSEEN)
    image -= np.median(image[::3, ::3])
    image /= np.sqrt(np.mean(image[labels > 0] ** 2) if labels.any() else 25 * np.mean(image**2)) + 1e-6
    if rng.random() < 0.7:
        image = _other_optics(image, diameter_px, rng)
    return TrainingImage(_positive(image), labels, diameter_px, trust)


def empty_field(seen_px: float, side_px: int, rng: np.random.Generator) -> TrainingImage:
    """Nothing but noise, from single photons to the smooth mottle that denoising or compression leaves."""
    zoom = log_uniform(rng, 0.2, 1.3)
    shape = (round(zoom * side_px) + 1,) * 2
    counts = rng.poisson(log_uniform(rng, 0.01, 100), shape).astype(np.float32)
    if rng.random() < 0.5:
        counts = blur(counts, rng.uniform(0.5, 2))
    return TrainingImage(_positive(counts), np.zeros(shape, np.uint16), zoom * seen_px)


def _thinned(labels: Array, kept_share: float, rng: np.random.Generator) -> Array:
    """The labels with only about this share of their cells."""
    is_kept = rng.random(int(labels.max()) + 1) < kept_share
    return np.where(is_kept[labels], labels, 0).astype(labels.dtype)


def _dirt(shape: tuple[int, ...], diameter_px: float, rng: np.random.Generator) -> Array:
    """What floating debris, fibres and a rough substrate add to a picture whose cells have a contrast of 1."""
    dirt = np.zeros(shape, np.float32)
    if rng.random() < 0.45:
        dirt += log_uniform(rng, 0.12, 1.3) * clutter.floating_debris(shape, diameter_px, rng)
    if rng.random() < 0.15:
        dirt += log_uniform(rng, 0.1, 1) * clutter.fibres(shape, diameter_px, rng)
    if rng.random() < 0.15:
        dirt += log_uniform(rng, 0.02, 0.15) * grain(rng, shape, diameter_px * log_uniform(rng, 0.04, 0.25))
    return dirt


def _other_optics(image: Array, diameter_px: float, rng: np.random.Generator) -> Array:
    """A picture whose cells have a contrast of 1, as another microscope might show it."""
    bend = rng.uniform(-0.25, 0.25)
    image = image + bend * np.abs(image)
    choice = rng.random()
    if choice < 0.15:
        image = -image
    elif choice < 0.3:
        down, right = np.gradient(blur(image, 0.025 * diameter_px))
        angle = rng.uniform(0, 2 * np.pi)
        relief = np.cos(angle) * right + np.sin(angle) * down
        image = relief * image.std() / (relief.std() + 1e-6) + rng.uniform(-0.3, 0.3) * image
    elif choice < 0.5:
        image = image - rng.uniform(0.4, 1) * blur(image, diameter_px * rng.uniform(0.06, 0.3))
    image = blur(image.astype(np.float32), diameter_px * log_uniform(rng, 0.005, 0.05))
    image *= np.exp(rng.uniform(0, 0.4) * smooth_noise(rng, image.shape, 3 * diameter_px))
    if rng.random() < 0.4:
        image += rng.normal(0, 1.5) * clutter.debris(image.shape, diameter_px, rng)
        image += log_uniform(rng, 0.02, 0.4) * clutter.dust_shadows(image.shape, diameter_px, rng)
    image += _dirt(image.shape, diameter_px, rng)
    return add_noise(image, log_uniform(rng, 0.004, 0.3), rng)


def _random_view(labels: Array, zoom: float, side: int, most_stretch: float, rng: np.random.Generator) -> Array:
    """The affine matrix to a square near some cell, turned, stretched and perhaps mirrored."""
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.7 else rng.integers(4) * np.pi / 2
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    stretch = np.sqrt(log_uniform(rng, 1 / most_stretch, most_stretch))
    linear = zoom * np.diag([stretch * rng.choice([-1, 1]), 1 / stretch]) @ turn
    on_cells = np.argwhere(labels[::8, ::8])[:, ::-1] * 8
    size = np.array(labels.shape[::-1])
    centre = on_cells[rng.integers(len(on_cells))] if len(on_cells) else size / 2
    reach = np.minimum(side / zoom / 2, size / 2)
    centre = np.clip(centre + rng.uniform(-0.7, 0.7, 2) * reach, reach, size - reach)
    return np.column_stack([linear, side / 2 - linear @ centre])


def _nearest(array: Array, matrix: Array, side: int, beyond: int = 0) -> Array:
    """Cut a square view from an array without blending its values. Outside the array it holds `beyond`."""
    return cv2.warpAffine(array, matrix, (side, side), flags=cv2.INTER_NEAREST, borderValue=beyond)


def _enlarged_labels(labels: Array, matrix: Array, side: int) -> Array:
    """The labels in a view, without the steps that enlarging leaves in their outlines."""
    piece = _nearest(labels, matrix, side)
    zoom = np.sqrt(abs(np.linalg.det(matrix[:, :2])))
    for _ in range(min(int(zoom + 0.5), 4)):
        piece = cv2.medianBlur(piece, 3 if zoom < 1.5 else 5)
    return piece


def _positive(image: Array) -> Array:
    """The image raised above zero, since zeros would be taken for pixels without data."""
    return np.asarray(image - image.min() + 1, np.float32)
