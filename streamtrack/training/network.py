"""A small U-Net that works at half resolution, and its loss."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from streamtrack.detection.model_format import CHANNELS, FOREGROUND, HEAT, OFFSET, SHAPE, ModelCard
from streamtrack.training.examples import Recipe

WIDTHS = (16, 32, 48, 80)
"""The number of channels at each of the four levels."""
MULTIPLE_PX = 16
"""The input's sides must be multiples of this, since it is halved four times."""
CONTEXT_PX = 112
"""No output depends on input further away than this."""


def new_card(name: str, recipe: Recipe, training: dict[str, Any], usual_diameter_px: float | None = None) -> ModelCard:
    """The card of a network of this architecture that was trained by this recipe."""
    return ModelCard(
        name=name,
        diameter_px=recipe.diameter_px,
        usual_diameter_px=usual_diameter_px,
        light=recipe.light,
        min_score=recipe.min_score,
        suppression_distance=recipe.suppression_distance,
        min_area_share=recipe.min_area_share,
        compares_objects=recipe.compares_objects,
        multiple_px=MULTIPLE_PX,
        context_px=CONTEXT_PX,
        training=training,
    )


def block(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    """A convolution, a batch norm and a ReLU."""
    convolution = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def encoder(widths: Sequence[int]) -> nn.ModuleList:
    """Four stages, each of which halves the picture."""
    first, second, third, fourth = widths
    return nn.ModuleList(
        [
            block(1, first, size=6, stride=2),
            nn.Sequential(block(first, second, stride=2), block(second, second)),
            nn.Sequential(block(second, third, stride=2), block(third, third)),
            nn.Sequential(block(third, fourth, stride=2), block(fourth, fourth), block(fourth, fourth)),
        ]
    )


class Network(nn.Module):
    """Takes normalised pictures (N, 1, height, width), and gives the maps of `detection.model_format`."""

    def __init__(self, widths: Sequence[int] = WIDTHS) -> None:
        super().__init__()
        self.widths = tuple(widths)
        first, second, third, fourth = widths
        self.down = encoder(widths)
        self.narrow = nn.ModuleList(
            [block(fourth, third, size=1), block(third, second, size=1), nn.Conv2d(second, first, 1)]
        )
        self.up = nn.ModuleList(
            [nn.Sequential(block(third, third), block(third, third)), block(second, second), block(first, first)]
        )
        self.head = nn.Conv2d(first, CHANNELS, 1)

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> Self:
        """The network whose `state_dict` this is."""
        first_filters = ("down.0.0.weight", "down.1.0.0.weight", "down.2.0.0.weight", "down.3.0.0.weight")
        network = cls([len(state[name]) for name in first_filters])
        network.load_state_dict(state)
        return network

    def forward(self, image: Tensor) -> Tensor:
        """The maps of a batch of pictures."""
        skips = []
        for stage in self.down:
            image = stage(image)
            skips.append(image)
        features = skips.pop()
        for narrow, stage in zip(self.narrow, self.up, strict=True):
            features = stage(functional.interpolate(narrow(features), scale_factor=2.0) + skips.pop())
        maps: Tensor = self.head(features)
        return maps


def widened(network: Network, widths: Sequence[int]) -> Network:
    """Add channels to a network without changing what it computes. No old channel reads a new one yet."""
    wide = Network([max(pair) for pair in zip(network.widths, widths, strict=True)])
    state = wide.state_dict()
    for name, old in network.state_dict().items():
        if old.ndim == 4:
            state[name][: len(old)] = 0
        state[name][tuple(slice(side) for side in old.shape)] = old
    return wide


def loss(maps: Tensor, targets: Tensor) -> Tensor:
    """The loss of a batch. `targets` holds what `targets.targets` made of each picture."""
    weight, heat_known, outline_known = targets[:, CHANNELS:].unbind(1)
    cross_entropy = functional.binary_cross_entropy_with_logits
    heat = cross_entropy(maps[:, HEAT], targets[:, HEAT], (1 + 2 * weight) * heat_known)
    foreground = cross_entropy(maps[:, FOREGROUND], targets[:, FOREGROUND], (1 + weight) * outline_known)
    on_cell = weight > 0
    predicted = maps.movedim(1, -1)[on_cell]
    wanted = targets.movedim(1, -1)[on_cell]
    offset = predicted[:, OFFSET] - wanted[:, OFFSET]
    geometry = _hellinger(offset, predicted[:, SHAPE], wanted[:, SHAPE]) + 0.5 * offset.abs().sum(dim=1)
    return 4 * heat + foreground + (geometry * weight[on_cell]).sum() / weight.numel()


def _hellinger(d: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """The Hellinger distance of `streamtrack.ellipses`, from Cholesky factors and with gradients."""
    factors = torch.stack([first, second]).clamp(-4, 4)
    l11 = factors[..., 0].exp()
    l21 = factors[..., 1]
    l22 = factors[..., 2].exp()
    # The entries of the mean of the two covariances.
    yy = (l11**2).mean(0)
    yx = (l11 * l21).mean(0)
    xx = (l21**2 + l22**2).mean(0)
    determinant = (yy * xx - yx**2).clamp(min=1e-8)
    distance = (xx * d[:, 0] ** 2 - 2 * yx * d[:, 0] * d[:, 1] + yy * d[:, 1] ** 2) / determinant
    overlap = ((l11 * l22).prod(0) / determinant).sqrt() * (-distance / 8).exp()
    return (1 - overlap).clamp(min=1e-4).sqrt()
