"""The network, examples and loss of the scout, which tells the kind and size of a picture's cells."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from streamtrack.columns import Array
from streamtrack.detection import scout
from streamtrack.simulation.clutter import vignetting
from streamtrack.simulation.randomness import log_uniform
from streamtrack.training.examples import PictureSource, Recipe, network_view, with_random_contrast
from streamtrack.training.fit import Example, TrainingTask
from streamtrack.training.label_images import UNSEEN
from streamtrack.training.network import WIDTHS, block, encoder
from streamtrack.training.whole_cells import empty_field

TILE_PX = 128
EMPTY_SHARE = 0.04
"""The share of the pictures that hold nothing but noise."""
WHOLE_CELL_SHARE = 0.6
"""The share of the pictures that show whole cells, and not nuclei."""
SIZE_SPREAD_OCTAVES = 0.2
"""A size is taught as a Gaussian of this width, since the cells of a picture differ."""


class ScoutNetwork(nn.Module):
    """Takes normalised pictures (N, 1, height, width), and gives the maps that `detection.scout` describes."""

    def __init__(self) -> None:
        super().__init__()
        width = WIDTHS[-1]
        self.down = encoder(WIDTHS)
        self.head = nn.Sequential(
            block(width, width), block(width, 2 * width, size=1), nn.Conv2d(2 * width, scout.CHANNELS, 1)
        )

    def forward(self, image: Tensor) -> Tensor:
        """The maps of a batch of pictures."""
        for stage in self.down:
            image = stage(image)
        maps: Tensor = self.head(image)
        return maps


def examples(sources: Sequence[PictureSource], rng: np.random.Generator) -> Iterator[Example]:
    """Tiles at every magnification. `sources` has one source for each of the scout's kinds, in their order.

    The targets are four planes: the share that cells cover, whether that is known, the kind and the size in octaves.
    """
    recipe = Recipe("transmitted")
    while True:
        kind = scout.KINDS.index("cells" if rng.random() < WHOLE_CELL_SHARE else "nuclei")
        seen_px = log_uniform(rng, 6, 150)
        source = empty_field if rng.random() < EMPTY_SHARE else sources[kind]
        annotated = source(seen_px, 2 * TILE_PX, rng)
        if rng.random() < 0.3:  # a shrunken frame shows all of its uneven lighting at once
            shade = annotated.image.std() * log_uniform(rng, 1, 20) * vignetting(annotated.image.shape, rng)
            annotated = replace(annotated, image=annotated.image + shade - shade.min())
        for zoom, side_px in ((1, 2 * TILE_PX), (0.5, TILE_PX)):
            pixels, labels, trust = network_view(annotated, zoom * seen_px, side_px, recipe)
            pixels = with_random_contrast(pixels, rng)
            for top, left in itertools.product(range(0, side_px, TILE_PX), repeat=2):
                tile = np.s_[top : top + TILE_PX, left : left + TILE_PX]
                cover = _coarse(labels[tile] > 0)
                if pixels[tile].any() and (cover.any() or rng.random() < 0.4):
                    kinds = np.full_like(cover, kind)
                    octaves = np.full_like(cover, np.log2(zoom * seen_px))
                    yield pixels[tile], np.stack([cover, _coarse(trust[tile] < UNSEEN), kinds, octaves])


def loss(maps: Tensor, targets: Tensor) -> Tensor:
    """Kind and size are taught where there are cells, and a tile with few cells counts nearly as much as a full one."""
    cover, known, kind, octaves = targets.unbind(1)
    cover_error = functional.binary_cross_entropy_with_logits(maps[:, scout.COVER], cover, known)
    bins = torch.from_numpy(scout.SIZE_OCTAVES).to(maps)
    distance = octaves.clamp(bins[0] - 0.3, bins[-1] + 0.3)[:, None] - bins[:, None, None]
    size = (-0.5 * (distance / SIZE_SPREAD_OCTAVES) ** 2).softmax(dim=1)
    errors = functional.cross_entropy(maps[:, scout.SIZE], size, reduction="none")
    errors += functional.cross_entropy(maps[:, scout.KIND], kind.long(), reduction="none")
    weight = cover / (cover.mean(dim=(1, 2), keepdim=True) + 0.03)
    return 2 * cover_error + (errors * weight).mean()


def _coarse(mask: Array) -> Array:
    side = TILE_PX // scout.STRIDE_PX
    return cv2.resize(mask.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)


def _turned(image: Array, maps: Array, rng: np.random.Generator) -> Example:
    turns = int(rng.integers(4))
    mirror = rng.choice([-1, 1])
    contrast = np.float32(rng.uniform(0.85, 1.15))
    return np.rot90(image, turns)[::mirror] * contrast, np.rot90(maps, turns, (1, 2))[:, ::mirror]


SCOUTING = TrainingTask(loss, _turned, batch=24, new_per_step=5, pool=8000)
