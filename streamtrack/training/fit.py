"""The training loop."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator

import numpy as np
import torch

from streamtrack.columns import Array
from streamtrack.training.network import Network, loss

BATCH = 6
POOL = 1500
"""Making an example costs more than learning from it, so each is used about BATCH times, turned anew."""


def fit(supply: Iterator[tuple[Array, Array]], steps: int, seed: int, report: Callable[[int, float], None]) -> Network:
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    # bfloat16 is several times faster where the hardware has it, and far slower where it is emulated.
    halve = device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()
    network = Network().to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=max(steps, 50), pct_start=0.05)
    pool = deque(itertools.islice(supply, min(steps + BATCH, POOL // 5)), POOL)
    for step in range(steps):
        pool.append(next(supply))
        batch = [_mirrored(*pool[k], rng) for k in rng.integers(len(pool), size=BATCH)]
        images, wanted = (torch.from_numpy(np.stack(part)).to(device) for part in zip(*batch, strict=True))
        with torch.autocast(device.type, torch.bfloat16, enabled=halve):
            maps = network(images[:, None].contiguous(memory_format=torch.channels_last))
        error = loss(maps.float().contiguous(), wanted)
        optimiser.zero_grad()
        error.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        report(step + 1, error.item())
    trained: Network = network.to(device="cpu", memory_format=torch.contiguous_format).eval()
    return trained


def _mirrored(image: Array, maps: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Flip along y, x, both or neither, at another contrast. Offsets and the shear change sign with it."""
    y, x = rng.choice([-1, 1], 2)
    signs = np.array([1, 1, y, x, 1, y * x, 1, 1], np.float32)
    return image[::y, ::x] * np.float32(rng.uniform(0.85, 1.15)), maps[:, ::y, ::x] * signs[:, None, None]
