"""The training loop."""

import itertools
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError
from streamtrack.training.network import Network, loss

BATCH = 6
POOL = 1500
"""Making an example costs about as much as learning from it, so each is used BATCH times, mirrored anew."""
SCHEDULE_STEPS = 2000


def torch_device(name: str) -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise StreamtrackError(f"There is no device {name!r}. Choose auto, cpu or cuda.")
    if name == "cuda" and not torch.cuda.is_available():
        raise StreamtrackError("CUDA was asked for, but this torch finds no GPU. Use --device cpu or --device auto.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


class Trainer:
    """The caller says how far along it is, so the schedule can follow a count of steps or a clock."""

    def __init__(
        self, network: Network, supply: Iterator[tuple[Array, Array]], rate: float, seed: int, device: torch.device
    ) -> None:
        self._supply, self._device, self._rng = supply, device, np.random.default_rng(seed)
        self._network = network.to(device=device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        # bfloat16 is several times faster where the hardware has it, and far slower where it is emulated.
        native = torch.cuda.is_bf16_supported(False) if device.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
        self._halve = bool(native)
        self._optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
        self._schedule = torch.optim.lr_scheduler.OneCycleLR(self._optimiser, rate, SCHEDULE_STEPS, pct_start=0.05)
        self._pool = deque(itertools.islice(supply, 4 * BATCH), POOL)

    def step(self, done: float) -> float:
        """Learn from one batch, with `done` (0 to 1) of the training behind. Returns the loss."""
        pool, rng, device = self._pool, self._rng, self._device
        pool.extend(itertools.islice(self._supply, 1 if len(pool) > POOL // 5 else 3))
        batch = [_mirrored(*pool[k], rng) for k in rng.integers(len(pool), size=BATCH)]
        images, wanted = (torch.from_numpy(np.stack(part)).to(device) for part in zip(*batch, strict=True))
        with torch.autocast(device.type, torch.bfloat16, enabled=self._halve):
            maps = self._network(images[:, None].contiguous(memory_format=torch.channels_last))
        error = loss(maps.float().contiguous(), wanted)
        self._optimiser.zero_grad()
        error.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), 1.0)
        self._optimiser.step()
        while self._schedule.last_epoch < min(done, 1) * (SCHEDULE_STEPS - 1):
            self._schedule.step()
        return error.item()

    def state(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def restore(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

    def finish(self) -> Network:
        network: Network = self._network.to(device="cpu", memory_format=torch.contiguous_format).eval()
        return network

    def _parts(self) -> dict[str, Any]:
        return {"network": self._network, "optimiser": self._optimiser, "schedule": self._schedule}


def _mirrored(image: Array, maps: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Flip along y, x, both or neither, at another contrast. Offsets and the shear change sign with it."""
    y, x = rng.choice([-1, 1], 2)
    signs = np.array([1, 1, y, x, 1, y * x, 1, 1, 1, 1], np.float32)
    return image[::y, ::x] * np.float32(rng.uniform(0.85, 1.15)), maps[:, ::y, ::x] * signs[:, None, None]
