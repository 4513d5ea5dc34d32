"""The training loop."""

import io
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from streamtrack.atomic import replace_file
from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError
from streamtrack.training.muon import Muon
from streamtrack.training.network import loss

WARM_UP = 0.02
"""The share of the training, at its start, in which the learning rate rises."""
COOL_DOWN = 0.7
"""The share of the training, at its end, in which the learning rate falls."""


Example = tuple[Array, Array]
"""A network's input, and its targets."""


@dataclass(frozen=True)
class TrainingTask:
    """What a network is to learn, and how its examples are used."""

    loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
    augment: Callable[[Array, Array, np.random.Generator], Example]
    """Varies an example at random. Making one costs about as much as learning from it, so each is used often."""
    batch: int
    """How many examples one step learns from."""
    new_per_step: int
    """How many new examples are made for each step."""
    pool: int
    """How many of the latest examples a batch is drawn from."""


def torch_device(name: str) -> torch.device:
    """The device that `--device` names for training."""
    if name not in ("auto", "cpu", "cuda"):
        raise StreamtrackError(f"There is no device {name!r}. Choose auto, cpu or cuda.")
    if name == "cuda" and not torch.cuda.is_available():
        raise StreamtrackError("CUDA was asked for, but this torch finds no GPU. Use --device cpu or --device auto.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


class Trainer:
    """Trains a network step by step. The caller says how far along it is, so the schedule can follow a clock."""

    def __init__(
        self,
        network: nn.Module,
        task: TrainingTask,
        supply: Iterator[Example],
        rate: float,
        seed: int,
        device: torch.device,
    ) -> None:
        self._task = task
        self._supply = supply
        self._device = device
        self._rng = np.random.default_rng(seed)
        self._network = network.to(device=device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        # bfloat16 is several times faster where the hardware has it, and far slower where it is emulated.
        if device.type == "cuda":
            self._has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            self._has_bfloat16 = torch.cpu._is_avx512_bf16_supported()
        self._rate = rate
        filters = [weights for weights in network.parameters() if _is_hidden_filter(weights)]
        others = [weights for weights in network.parameters() if not _is_hidden_filter(weights)]
        self._optimisers = {
            "muon": Muon(filters, torch.bfloat16 if self._has_bfloat16 else torch.float32),
            "adam": torch.optim.AdamW(others, weight_decay=0, fused=True),
        }
        self._pool = deque(itertools.islice(supply, 4 * task.batch), task.pool)

    def step(self, done: float) -> float:
        """Learn from one batch, with `done` (0 to 1) of the training behind. Returns the loss."""
        task = self._task
        pool = self._pool
        device = self._device
        is_filling = len(pool) < task.pool // 5
        pool.extend(itertools.islice(self._supply, task.new_per_step * (3 if is_filling else 1)))
        batch = [task.augment(*pool[index], self._rng) for index in self._rng.integers(len(pool), size=task.batch)]
        images, wanted = (torch.from_numpy(np.stack(part)).to(device) for part in zip(*batch, strict=True))
        with torch.autocast(device.type, torch.bfloat16, enabled=self._has_bfloat16):
            maps = self._network(images[:, None].contiguous(memory_format=torch.channels_last))
        error = task.loss(maps.float().contiguous(), wanted)
        self._network.zero_grad()
        error.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), 1.0)
        for optimiser in self._optimisers.values():
            optimiser.param_groups[0]["lr"] = self._rate * _share_of_rate(done)
            optimiser.step()
        return error.item()

    def save(self, checkpoint: Path, **progress: float | str) -> None:
        """Replace the file with a dictionary of `progress`, and of the state under the key "trainer"."""
        content = io.BytesIO()
        torch.save({"trainer": {name: part.state_dict() for name, part in self._parts().items()}, **progress}, content)
        replace_file(checkpoint, content.getvalue())

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from the state in a checkpoint."""
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

    def finish(self) -> None:
        """Leave the network on the CPU, ready to be exported."""
        self._network.to(device="cpu", memory_format=torch.contiguous_format).eval()

    def _parts(self) -> dict[str, Any]:
        return {"network": self._network, **self._optimisers}


def _is_hidden_filter(weights: torch.Tensor) -> bool:
    """Whether they belong to a convolution that neither reads the image nor writes the maps."""
    return weights.ndim == 4 and min(weights.shape[:2]) >= 16


def _share_of_rate(done: float) -> float:
    """The learning rate rises quickly, stays, and falls in a straight line to almost nothing."""
    return max(min(done / WARM_UP, 1, (1 - done) / COOL_DOWN), 0.01)


def _mirrored(image: Array, maps: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Flip along y, x, both or neither, at another contrast."""
    y, x = rng.choice([-1, 1], 2)  # the direction along each axis
    # Of the channels that `targets` makes, the two offsets and the shear l21 depend on the direction.
    signs = np.array([1, 1, y, x, 1, y * x, 1, 1, 1, 1], np.float32)
    return image[::y, ::x] * np.float32(rng.uniform(0.85, 1.15)), maps[:, ::y, ::x] * signs[:, None, None]


DETECTING = TrainingTask(loss, _mirrored, batch=6, new_per_step=1, pool=1500)
