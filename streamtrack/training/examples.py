"""An endless, seeded supply of labelled pictures: annotated stills in new guises, and simulated scenes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from streamtrack.columns import Array
from streamtrack.detection.contract import Light
from streamtrack.detection.normalise import normalise, rescale
from streamtrack.detections import Detections
from streamtrack.masks import Masks
from streamtrack.simulation.camera import smooth_noise
from streamtrack.simulation.movie import pictures
from streamtrack.simulation.scene import Optics, Scene
from streamtrack.training.stills import UNSEEN, Still
from streamtrack.training.targets import targets

DIAMETER_PX = 22.0
SIDE_PX = 192
MOTTLED_SHARE = 0.25
"""Of simulated scenes: nuclei whose label lies in patches, each of which could pass for a small cell."""
HAZY_SHARE = 0.4
WRONG_SCALE_SHARE = 0.06
"""Cells far too small or large are taught as nothing, so that the search for the diameter has one answer."""


@dataclass(frozen=True)
class Recipe:
    """The defaults make the bundled model."""

    light: Light = "fluorescence"
    diameter_px: float = DIAMETER_PX
    real_share: float = 0.4
    disguised_share: float = 0.7
    """Of the real pictures: how many are shown under other light, blur and noise."""
    min_score: float = 0.3
    """A model of one kind of movie has learned what is no cell there, and can be trusted further down."""
    faintest: float = 0.06
    """The least contrast at which a cell is taught, in the network's input, where the noise is up to 0.12."""


def examples(stills: Sequence[Still], recipe: Recipe, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """Network inputs of SIDE_PX squared, each with its targets."""
    while True:
        wrong_scale = rng.random() < WRONG_SCALE_SHARE
        seen_px = recipe.diameter_px * np.exp(np.clip(rng.normal(0, 0.22), -0.5, 0.5))
        if wrong_scale:
            seen_px = recipe.diameter_px * (rng.uniform(0.12, 0.25) if rng.random() < 0.45 else rng.uniform(4, 8))
        if rng.random() < recipe.real_share or (seen_px < recipe.diameter_px / 3 and rng.random() < 0.7):
            still = _disguise(stills[int(rng.integers(len(stills)))], seen_px, recipe, rng)
        else:
            still = _simulate(seen_px, rng)
        pixels = normalise(rescale(still.image, seen_px / still.diameter_px), recipe.light)
        labels, trust = (
            cv2.resize(array, pixels.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
            for array in (still.labels, np.zeros((1, 1), np.uint8) if still.trust is None else still.trust)
        )
        if recipe.light == "fluorescence":
            visible = _without_invisible(labels, pixels, recipe.faintest)
            if still.trust is not None:  # someone did see these, so they are not taught as background either
                trust[visible != labels] = UNSEEN
            labels = visible
        padding = [(0, max(0, SIDE_PX - side)) for side in pixels.shape]
        pixels, labels, trust = (np.pad(array, padding)[:SIDE_PX, :SIDE_PX] for array in (pixels, labels, trust))
        yield pixels, targets(labels * (not wrong_scale), trust, np.pi / 4 * recipe.diameter_px**2)


def _without_invisible(labels: Array, pixels: Array, faintest: float) -> Array:
    """To be taught cells that are lost in the noise is to learn to imagine them."""
    masks, names = Masks.encode(labels)
    cells = Detections.from_masks(masks, labels, pixels, np.ones(len(names)), names)
    contrast = (cells.intensity_sum - cells.background_sum) / cells.area_px
    return masks.paint(names * ~(contrast < faintest), labels.shape)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _disguise(still: Still, seen_px: float, recipe: Recipe, rng: np.random.Generator) -> Still:
    """A piece of a real picture, turned and stretched, and perhaps under other light and with more noise."""
    side = int(np.ceil(SIDE_PX * still.diameter_px / seen_px))
    # Pieces may overshoot and be pushed back, or the edges of a picture would hardly ever be shown.
    top, left = (
        np.clip(rng.integers(-side // 4, max(0, n - side) + side // 4), 0, max(0, n - side)) for n in still.image.shape
    )
    turns, mirror, stretch = int(rng.integers(4)), rng.choice([-1, 1]), rng.uniform(1, 1.25)

    def piece(array: Array, interpolation: int) -> Array:
        part = np.rot90(array[top : top + side, left : left + side], turns)[::mirror].astype(np.float32)
        return cv2.resize(part, (round(part.shape[1] * stretch), part.shape[0]), interpolation=interpolation)

    image, labels = piece(still.image, cv2.INTER_LINEAR), piece(still.labels, cv2.INTER_NEAREST_EXACT)
    trust = None if still.trust is None else piece(still.trust, cv2.INTER_NEAREST_EXACT).astype(np.uint8)
    image = np.nan_to_num(image - np.nanmin(image))
    image /= max(float(image.max()), 1e-30)
    if rng.random() < recipe.disguised_share:
        image **= log_uniform(rng, 0.8, 1.4)
        level = float(image.std())
        if recipe.light == "fluorescence":
            image *= np.exp(rng.uniform(0, 0.9) * smooth_noise(rng, image.shape, 4 * still.diameter_px))
            level = float(np.median(image[labels > 0])) if labels.any() else level
        image = cv2.GaussianBlur(
            image, (0, 0), log_uniform(rng, 0.01, 0.08) * still.diameter_px * DIAMETER_PX / recipe.diameter_px
        )
        noise = level * log_uniform(rng, 0.005, 0.25) * still.diameter_px / DIAMETER_PX
        image += noise * rng.standard_normal(image.shape, "f4")
    return Still(image + 1, labels.astype(np.uint16), still.diameter_px, trust)


def random_optics(rng: np.random.Generator, photons: float) -> Optics:
    return Optics(
        photons=photons,
        background_photons=photons * log_uniform(rng, 0.005, 1) * min(1, photons / 100),
        read_noise=min(log_uniform(rng, 0.05, 4), photons / 6),
        blur_diameters=log_uniform(rng, 0.012, 0.14),
        halo=log_uniform(rng, 0.01, 0.35) if rng.random() < 0.85 else -rng.uniform(0, 0.15),  # deconvolved
        shading=rng.uniform(0, 0.3),
        texture=log_uniform(rng, 0.02, 0.45),
        grain_diameters=log_uniform(rng, 0.04, 0.25),
        nucleoli=rng.uniform(-0.95, 0) if rng.random() < 0.7 else rng.uniform(0, 1.8),
        rim=rng.uniform(-0.6, 0.4),
        lobes=log_uniform(rng, 0.01, 0.13),
        cytoplasm=log_uniform(rng, 0.01, 0.15) * (rng.random() < 0.3),
        debris_per_cell=rng.uniform(0, 0.5),
    )


def _simulate(seen_px: float, rng: np.random.Generator) -> Still:
    """One picture of a scene and a microscope drawn at random, with far more mitoses than is natural."""
    diameter = max(6.0, seen_px * log_uniform(rng, 0.3, 2.0))
    side = int(np.ceil(SIDE_PX * diameter / seen_px))
    spacing = rng.uniform(0.78, 1.35)
    full = (SIDE_PX / seen_px / spacing) ** 2
    scene = Scene(
        seed=int(rng.integers(2**62)),
        shape=(side, side),
        cells=0 if rng.random() < 0.04 else round(min(250, full * rng.uniform(0.02, 0.85) ** 1.3)),
        diameter_px=diameter,
        interval_min=rng.uniform(3, 25),
        cycle_min=log_uniform(rng, 300, 1500),
        spacing_diameters=spacing,
        clustering=rng.random(),
        death_share=0.12,
        size_spread=rng.uniform(0.1, 0.4),
        brightness_spread=rng.uniform(0.1, 1.3),
        elongation=rng.uniform(0.12, 0.55),
    )
    photons = log_uniform(rng, 3, 6000)
    optics = random_optics(rng, photons)
    if rng.random() < MOTTLED_SHARE:
        optics = replace(optics, texture=rng.uniform(0.45, 1.0), grain_diameters=rng.uniform(0.12, 0.3), cytoplasm=0)
        scene = replace(scene, cells=-(-scene.cells // 2), size_spread=rng.uniform(0.08, 0.2), death_share=0.02)
    if rng.random() < HAZY_SHARE:
        optics = replace(optics, haze=log_uniform(rng, 0.005, 0.1), blur_diameters=min(optics.blur_diameters, 0.08))
        scene = replace(scene, cells=-(-scene.cells // 2))
    picture = next(pictures(scene, optics))
    image: Array = picture.image.astype(np.float32)
    if rng.random() < 0.15:  # a scanner's noise runs along its lines
        image = cv2.blur(image, (int(rng.integers(2, 4)), 1))
    if rng.random() < 0.15:  # hot pixels, or the speckle of a photomultiplier at high gain
        hits = rng.random(image.shape) < log_uniform(rng, 1e-4, 0.2)
        image[hits] += rng.exponential(photons * log_uniform(rng, 0.1, 0.7), hits.sum())
    if rng.random() < 0.15:
        image = np.minimum(image, optics.offset + optics.background_photons + photons * rng.uniform(1, 4))
    if rng.random() < 0.15:  # saved with few grey levels, and the background cut off
        black = optics.offset + optics.background_photons * rng.uniform(0.8, 1.1)
        image = np.floor(np.maximum(image - black, 0) / (photons / log_uniform(rng, 15, 100)))
    return Still(image, picture.labels.astype(np.uint16), diameter)
