"""An endless, seeded supply of labelled pictures: annotated stills in new guises, and simulated scenes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from streamtrack.columns import Array
from streamtrack.detection.normalise import normalise, rescale
from streamtrack.detections import Detections
from streamtrack.ellipses import equivalent_diameter
from streamtrack.errors import StreamtrackError
from streamtrack.masks import Masks
from streamtrack.simulation.camera import smooth_noise
from streamtrack.simulation.movie import pictures
from streamtrack.simulation.scene import Optics, Scene
from streamtrack.training.targets import targets

DIAMETER_PX = 22.0
SIDE_PX = 192
REAL_SHARE = 0.4
FAINTEST = 0.06
"""In the network's input, where the noise is about 0.12."""
WRONG_SCALE_SHARE = 0.06
"""Cells far too small or large are taught as nothing, so that the search for the diameter has one answer."""


@dataclass(frozen=True, eq=False)
class Still:
    image: Array
    labels: Array
    diameter_px: float


def read_stills(folder: Path) -> list[Still]:
    """Grey pictures in `images/`, each with a label image of the same name in `masks/`."""
    stills = []
    for path in sorted((folder / "images").glob("[!.]*")):
        mask_path = folder / "masks" / path.name
        image, labels = (cv2.imread(str(path), cv2.IMREAD_ANYDEPTH), cv2.imread(str(mask_path), cv2.IMREAD_UNCHANGED))
        if image is None or labels is None or image.shape != labels.shape:
            raise StreamtrackError(f"{path} and {mask_path} must be a picture and a label image of one size.")
        area = Detections.from_labels(labels).area_px
        diameter = float(np.median(equivalent_diameter(area, 2))) if len(area) else DIAMETER_PX
        stills.append(Still(image, labels, diameter))
    if not stills:
        raise StreamtrackError(f"{folder} has no pictures. Give a folder that holds images/ and masks/.")
    return stills


def examples(stills: Sequence[Still], rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """Network inputs of SIDE_PX squared, each with its targets."""
    while True:
        wrong_scale = rng.random() < WRONG_SCALE_SHARE
        zoom = np.exp(np.clip(rng.normal(0, 0.22), -0.5, 0.5))
        if wrong_scale:
            zoom = rng.uniform(0.12, 0.25) if rng.random() < 0.45 else rng.uniform(4, 8)
        if rng.random() < REAL_SHARE or (wrong_scale and zoom < 1 and rng.random() < 0.7):
            still = _disguise(stills[rng.integers(len(stills))], zoom, rng)
        else:
            still = _simulate(zoom, rng)
        pixels = normalise(rescale(still.image, zoom * DIAMETER_PX / still.diameter_px))
        labels = cv2.resize(still.labels, pixels.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        labels = _without_invisible(labels, pixels)
        padding = [(0, max(0, SIDE_PX - side)) for side in pixels.shape]
        pixels, labels = (np.pad(array, padding)[:SIDE_PX, :SIDE_PX] for array in (pixels, labels))
        yield pixels, targets(labels * (not wrong_scale), np.pi / 4 * DIAMETER_PX**2)


def _without_invisible(labels: Array, pixels: Array) -> Array:
    """To be taught cells that are lost in the noise is to learn to imagine them."""
    masks, names = Masks.encode(labels)
    cells = Detections.from_masks(masks, labels, pixels, np.ones(len(names)), names)
    contrast = (cells.intensity_sum - cells.background_sum) / cells.area_px
    return masks.paint(names * ~(contrast < FAINTEST), labels.shape)


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _disguise(still: Still, zoom: float, rng: np.random.Generator) -> Still:
    """A piece of a real picture, turned and stretched, under other light and with more noise."""
    side = int(np.ceil(SIDE_PX * still.diameter_px / (zoom * DIAMETER_PX)))
    top, left = (rng.integers(0, max(1, length - side)) for length in still.image.shape)
    turns, mirror = rng.integers(4), rng.choice([-1, 1])
    image, labels = (
        np.rot90(array[top : top + side, left : left + side], turns)[::mirror].astype(np.float32)
        for array in (still.image, still.labels)
    )
    size = (round(image.shape[1] * rng.uniform(1, 1.25)), image.shape[0])
    image, labels = cv2.resize(image, size), cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT)
    image = np.maximum(image - image.min(), 0) / max(np.ptp(still.image), 1)
    if rng.random() < 0.7:
        image **= _log_uniform(rng, 0.8, 1.4)
        image *= np.exp(rng.uniform(0, 0.9) * smooth_noise(rng, image.shape, 4 * still.diameter_px))
        image = cv2.GaussianBlur(image, (0, 0), _log_uniform(rng, 0.01, 0.08) * still.diameter_px)
        level = float(np.median(image[labels > 0])) if labels.any() else 0.3
        noise = level * _log_uniform(rng, 0.005, 0.25) * still.diameter_px / DIAMETER_PX
        image += noise * rng.standard_normal(image.shape, "f4")
    return Still(image + 1, labels.astype(np.uint16), still.diameter_px)


def _simulate(zoom: float, rng: np.random.Generator) -> Still:
    """One picture of a scene and a microscope drawn at random, with far more mitoses than is natural."""
    seen_px = zoom * DIAMETER_PX
    diameter = max(6.0, seen_px * _log_uniform(rng, 0.3, 2.0))
    side = int(np.ceil(SIDE_PX * diameter / seen_px))
    spacing = rng.uniform(0.78, 1.35)
    full = (SIDE_PX / seen_px / spacing) ** 2
    scene = Scene(
        seed=int(rng.integers(2**62)),
        shape=(side, side),
        cells=0 if rng.random() < 0.04 else round(min(250, full * rng.uniform(0.02, 0.85) ** 1.3)),
        diameter_px=diameter,
        interval_min=rng.uniform(3, 25),
        cycle_min=_log_uniform(rng, 300, 1500),
        spacing_diameters=spacing,
        clustering=rng.random(),
        death_share=0.12,
        size_spread=rng.uniform(0.1, 0.4),
        brightness_spread=rng.uniform(0.1, 1.3),
        elongation=rng.uniform(0.12, 0.55),
    )
    photons = _log_uniform(rng, 3, 6000)
    optics = Optics(
        photons=photons,
        background_photons=photons * _log_uniform(rng, 0.005, 1) * min(1, photons / 100),
        read_noise=min(_log_uniform(rng, 0.05, 4), photons / 6),
        blur_diameters=_log_uniform(rng, 0.012, 0.14),
        halo=_log_uniform(rng, 0.01, 0.35) if rng.random() < 0.85 else -rng.uniform(0, 0.15),  # deconvolved
        shading=rng.uniform(0, 0.3),
        texture=_log_uniform(rng, 0.02, 0.45),
        grain_diameters=_log_uniform(rng, 0.04, 0.25),
        nucleoli=rng.uniform(-0.95, 0) if rng.random() < 0.7 else rng.uniform(0, 1.8),
        rim=rng.uniform(-0.6, 0.4),
        lobes=_log_uniform(rng, 0.01, 0.13),
        cytoplasm=_log_uniform(rng, 0.01, 0.15) * (rng.random() < 0.3),
        debris_per_cell=rng.uniform(0, 0.5),
    )
    picture = next(pictures(scene, optics))
    image = picture.image.astype(np.float32)
    if rng.random() < 0.15:  # a scanner's noise runs along its lines
        image = cv2.blur(image, (int(rng.integers(2, 4)), 1))
    if rng.random() < 0.15:  # hot pixels, or the speckle of a photomultiplier at high gain
        hits = rng.random(image.shape) < _log_uniform(rng, 1e-4, 0.2)
        image[hits] += rng.exponential(photons * _log_uniform(rng, 0.1, 0.7), hits.sum())
    if rng.random() < 0.15:
        image = np.minimum(image, optics.offset + optics.background_photons + photons * rng.uniform(1, 4))
    if rng.random() < 0.15:  # saved with few grey levels, and the background cut off
        black = optics.offset + optics.background_photons * rng.uniform(0.8, 1.1)
        image = np.floor(np.maximum(image - black, 0) / (photons / _log_uniform(rng, 15, 100)))
    return Still(image, picture.labels.astype(np.uint16), diameter)
