"""The Muon optimiser (Jordan and others, 2024) for convolutions. torch's own takes only matrices."""

from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.95
WEIGHT_DECAY = 0.03
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
"""The published coefficients of a polynomial that drives every singular value towards 1."""


class Muon(torch.optim.Optimizer):
    """Momentum whose step is made orthogonal, so that a layer learns its rare patterns as fast as its common ones."""

    def __init__(self, filters: Iterable[Tensor], precision: torch.dtype) -> None:
        """The step is made orthogonal in this `precision`. bfloat16 is exact enough."""
        super().__init__(filters, {"lr": 0.0})
        self._precision = precision

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Move each filter by a step of the size that AdamW would take at the same rate."""
        (group,) = self.param_groups
        for weights in group["params"]:
            velocity = self.state[weights].setdefault("velocity", torch.zeros_like(weights))
            velocity.lerp_(weights.grad, 1 - MOMENTUM)
            direction = _orthogonal(weights.grad.lerp(velocity, MOMENTUM).flatten(1).to(self._precision))
            weights.mul_(1 - group["lr"] * WEIGHT_DECAY)
            weights.sub_(direction.view(weights.shape), alpha=group["lr"] * 0.2 * max(direction.shape) ** 0.5)


def _orthogonal(matrix: Tensor) -> Tensor:
    a, b, c = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
