"""Turns sources of labelled pictures into an endless, seeded supply of network inputs and their targets."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np

from streamtrack.columns import Array
from streamtrack.detection.model_format import Light
from streamtrack.detection.normalise import normalise, rescale
from streamtrack.detections import Detections
from streamtrack.masks import Masks
from streamtrack.simulation.randomness import log_uniform
from streamtrack.simulation.scene import Optics
from streamtrack.training.label_images import SURE, UNSEEN, TrainingImage
from streamtrack.training.targets import targets

DIAMETER_PX = 22.0
"""How wide a typical cell is in the input of a network, unless its recipe says otherwise."""
SIDE_PX = 192
"""The side of a training example."""
SPARSE_SHARE = 0.4
"""The share of transmitted-light examples that get the contrast of a nearly empty field."""
MOST_GAIN = 10
"""The most by which that raises their contrast."""
Item = TypeVar("Item")

PictureSource = Callable[[float, int, np.random.Generator], TrainingImage]
"""Takes `seen_px`, `side_px` and a random generator, and gives a random picture with its labels.

`seen_px` is how wide the cells will look to the network. Once the picture is rescaled for that, its sides are about
`side_px` long.
"""


@dataclass(frozen=True)
class Recipe:
    """How pictures are shown to a network."""

    light: Light = "fluorescence"
    diameter_px: float = DIAMETER_PX
    size_spread: float = 0.22
    """The standard deviation of the logarithm of the magnification."""
    wrong_scale_share: float = 0.04
    """Cells that are far too small or too large are taught as background, so that debris and colonies are ignored."""
    min_score: float = 0.3
    suppression_distance: float = 0.65
    min_area_share: float = 0
    compares_objects: bool = False
    """These four are only copied into the model's `ModelCard`, which describes them."""
    faintest: float = 0.06
    """In fluorescence, the least contrast at which a cell is taught. The noise of the input is up to 0.12."""


def mixed(*shares: tuple[float, PictureSource]) -> PictureSource:
    """A source that draws on each of these in proportion to its share."""
    weights = np.array([share for share, _ in shares])

    def draw(seen_px: float, side_px: int, rng: np.random.Generator) -> TrainingImage:
        _, source = shares[rng.choice(len(shares), p=weights / weights.sum())]
        return source(seen_px, side_px, rng)

    return draw


def each_of(
    items: Sequence[Item], show: Callable[[Item, float, int, np.random.Generator], TrainingImage]
) -> PictureSource:
    """A source that picks one of the items at random, and has `show` make a picture of it."""
    return lambda seen_px, side_px, rng: show(items[int(rng.integers(len(items)))], seen_px, side_px, rng)


def examples(source: PictureSource, recipe: Recipe, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
    """Network inputs of SIDE_PX squared, each with its targets."""
    while True:
        wrong_scale = rng.random() < recipe.wrong_scale_share
        magnification = np.exp(recipe.size_spread * np.clip(rng.normal(), -2.3, 2.3))
        if wrong_scale:
            magnification = rng.uniform(0.15, 0.25) if rng.random() < 0.3 else rng.uniform(4, 8)
        seen_px = recipe.diameter_px * magnification
        pixels, labels, trust = network_view(source(seen_px, SIDE_PX, rng), seen_px, SIDE_PX, recipe)
        if wrong_scale:
            labels[:] = 0
        if recipe.light == "transmitted":
            pixels = with_random_contrast(pixels, rng)
        yield pixels, targets(labels, trust, np.pi / 4 * recipe.diameter_px**2)


def network_view(annotated: TrainingImage, seen_px: float, side_px: int, recipe: Recipe) -> tuple[Array, Array, Array]:
    """Rescale a picture so that its cells are `seen_px` wide, normalise it, and cut or pad it to a square.

    Returns the pixels, the labels, and how far the label of each pixel can be trusted.
    """
    pixels = normalise(rescale(annotated.image, seen_px / annotated.diameter_px), recipe.light)
    trust = np.full((1, 1), SURE, np.uint8) if annotated.trust is None else annotated.trust
    trust = cv2.resize(trust, pixels.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    labels = cv2.resize(annotated.labels, pixels.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    if recipe.light == "fluorescence":
        visible = _without_invisible(labels, pixels, recipe.faintest)
        if annotated.trust is not None:  # someone did see these, so they are not taught as background either
            trust[visible != labels] = UNSEEN
        labels = visible
    return _square(pixels, side_px), _square(labels, side_px), _square(trust, side_px)


def with_random_contrast(pixels: Array, rng: np.random.Generator) -> Array:
    """Change the contrast of a normalised piece of a transmitted-light picture at random.

    In use, a piece is normalised together with its whole field, which may be full of cells or nearly empty.
    """
    linear = np.sinh(2 * pixels)
    gain = np.exp(rng.normal(0, 0.3))
    if rng.random() < SPARSE_SHARE:  # in the emptiest field, the unit is four times the noise
        noise = np.quantile(np.abs(linear[::4, 3:] - linear[::4, :-3]), 0.25) / 0.45
        gain = np.clip(0.25 / (noise + 1e-6), 1, MOST_GAIN) ** rng.uniform(0.5, 1)
    return np.asarray(np.arcsinh(np.float32(gain) * linear) / 2)


def random_optics(rng: np.random.Generator, photons: float) -> Optics:
    """A fluorescent label and a microscope, drawn from the whole range."""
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
        cytoplasm=log_uniform(rng, 0.01, 0.15) if rng.random() < 0.3 else 0,
        debris_per_cell=rng.uniform(0, 0.5),
    )


def _square(array: Array, side_px: int) -> Array:
    padding = [(0, max(0, side_px - side)) for side in array.shape]
    return np.pad(array, padding)[:side_px, :side_px]


def _without_invisible(labels: Array, pixels: Array, faintest: float) -> Array:
    """The labels without the cells that are lost in the noise. Taught those, a network would imagine cells."""
    masks, label_values = Masks.encode(labels)
    cells = Detections.from_masks(masks, labels, pixels, np.ones(len(label_values)), label_values)
    contrast = (cells.intensity_sum - cells.background_sum) / cells.area_px
    return masks.paint(np.where(contrast < faintest, 0, label_values).astype(label_values.dtype), labels.shape)
