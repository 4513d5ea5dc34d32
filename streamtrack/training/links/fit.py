"""Fits the link weights. The loss is on the beliefs after propagation, so that those are probabilities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from types import SimpleNamespace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from streamtrack.columns import State, prefixed, section
from streamtrack.linking import belief
from streamtrack.linking.belief import Rivalry
from streamtrack.linking.weights import LinkWeights
from streamtrack.training.links.examples import Asked, Example, Examples

HIDDEN = {"new link": (64, 32), "new division": (96, 32), "link": (64, 32), "division": (96, 32)}
OTHER_HIDDEN = (40, 16)
BATCH_HYPOTHESES = 3000
LEAST_BATCHES = 150
"""Few examples are cut into smaller batches."""
NOISE = 0.1
SCENE_NOISE = 0.25
"""Added to the standardised features, so that the networks do not lean on details that only a simulator has.
The scene gets more, since there are only as many different scenes as there are movies."""
WILD_SHARE = 0.02
WILD_NOISE = 1.5
"""A few features get far more. Real cells now and then do what no simulated one does, so no one feature may decide."""
GAIN_COST = 2e-6
"""On each squared gain. It keeps certainty within the range in which propagation is exact enough."""


def fit_weights(
    examples: Examples,
    start: LinkWeights,
    epochs: float,
    rate: float,
    seed: int = 0,
    say: Callable[[str], None] = lambda _: None,
) -> LinkWeights:
    """Go on from `start`, or afresh for a kind that it lacks. A stage with too few examples stays as it starts."""
    torch.manual_seed(seed)
    arrays, names = dict(start.arrays), dict(start.features)
    for stage, some in examples.stages.items():
        right = np.concatenate([np.zeros(0, bool), *(example.right for example in some)])
        if min(right.sum(), (~right).sum()) < 20:
            continue
        networks = {}
        for kind in sorted({kind for example in some for kind in example.asked}):
            known = section(kind, arrays) if names.get(kind) == examples.features[kind] else {}
            networks[kind] = _Network([example.asked[kind] for example in some if kind in example.asked], kind, known)
        loss = _fit(networks, some, epochs, rate, np.random.default_rng(seed))
        say(f"{stage}: {len(right):,} hypotheses, of which {right.sum():,} are right; loss {loss:.4f}")
        for kind, network in networks.items():
            arrays |= prefixed(kind, network.arrays())
            names[kind] = examples.features[kind]
    return LinkWeights(arrays, dict(sorted(names.items())))


class _Network(nn.Module):
    """What `LinkWeights` computes, on standardised features."""

    def __init__(self, asked: Sequence[Asked], kind: str, known: State) -> None:
        super().__init__()
        sample = _inputs(asked[:: len(asked) // 2000 + 1]).numpy()
        sample = sample[:: len(sample) // 100_000 + 1]
        low, high = np.quantile(sample, [0.0002, 0.9998], axis=0).astype(np.float32)
        if known:
            low, high = np.minimum(low, known["low"]), np.maximum(high, known["high"])
        sample = sample.clip(low, high)
        self.low, self.high = torch.from_numpy(low), torch.from_numpy(high)
        self.mean = torch.from_numpy(sample.mean(axis=0))
        self.spread = torch.from_numpy(np.maximum(sample.std(axis=0), (high - low) / 12 + 1e-3))
        noise = torch.full((len(low),), NOISE)
        noise[-len(asked[0].scene) :] = SCENE_NOISE
        size = 4 * BATCH_HYPOTHESES, len(low)
        self._noise_pool = torch.randn(size) * torch.where(torch.rand(size) < WILD_SHARE, WILD_NOISE, noise)
        first, second = HIDDEN.get(kind, OTHER_HIDDEN)
        self.layers = nn.ModuleList([nn.Linear(len(low), first), nn.Linear(first, second), nn.Linear(second, 1)])
        for parameter in self.layers[2].parameters():  # so that a new network begins with the first feature's guess
            nn.init.zeros_(parameter)
        if known:
            stored = {name: torch.tensor(array) for name, array in known.items()}
            stored["b0"] += stored["w0"] @ self.mean
            stored["w0"] *= self.spread
            stored["w2"] = stored["w2"][None]
            state = {f"{k}.{part}": stored[f"{part[0]}{k}"] for k in range(3) for part in ("weight", "bias")}
            self.layers.load_state_dict(state)

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = inputs.clamp(self.low, self.high).sub_(self.mean).div_(self.spread)
        hidden += self._noise_pool[torch.randint(len(self._noise_pool), (len(inputs),))]
        hidden = self.layers[1](self.layers[0](hidden).relu_()).relu_()
        odds: Tensor = self.layers[2](hidden)[:, 0] + inputs[:, 0]
        return odds

    def arrays(self) -> State:
        """With the standardising folded into the first layer."""
        state = self.layers.state_dict()
        stored = {f"{part[0]}{k}": state[f"{k}.{part}"] for k in range(3) for part in ("weight", "bias")}
        stored["w0"] = stored["w0"] / self.spread
        stored["b0"] = stored["b0"] - stored["w0"] @ self.mean
        stored |= {"w2": stored["w2"][0], "low": self.low, "high": self.high}
        return {name: np.ascontiguousarray(tensor.numpy()) for name, tensor in stored.items()}


@dataclass(frozen=True, eq=False)
class _Batch:
    """Some examples as one."""

    asked: dict[str, list[Asked]]
    hypotheses: dict[str, Tensor]
    right: Tensor
    weight: Tensor
    rivalry: SimpleNamespace | None


def _fit(
    networks: dict[str, _Network], examples: list[Example], epochs: float, rate: float, rng: np.random.Generator
) -> float:
    """Returns the mean loss towards the end."""
    sizes = np.array([len(example.right) for example in examples])
    batch_size = min(BATCH_HYPOTHESES, sizes.sum() / LEAST_BATCHES)
    per_batch = max(1, round(batch_size / sizes.mean()))
    steps = max(20, round(epochs * len(examples) / per_batch))
    parameters = [parameter for network in networks.values() for parameter in network.parameters()]
    optimiser = torch.optim.AdamW(parameters, weight_decay=0.03, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps, pct_start=0.1)
    losses = []
    for _ in range(steps):
        batch = _batch([examples[k] for k in rng.integers(len(examples), size=per_batch)])
        gain = torch.zeros(len(batch.right))
        for kind, asked in batch.asked.items():
            gain[batch.hypotheses[kind]] = networks[kind](_inputs(asked))
        odds = gain if batch.rivalry is None else belief.log_odds(gain.double(), batch.rivalry, torch, _add_up).float()
        loss = functional.binary_cross_entropy_with_logits(odds, batch.right, batch.weight, reduction="sum")
        optimiser.zero_grad()
        ((loss + GAIN_COST * gain.square().sum()) / batch_size).backward()  # type: ignore[no-untyped-call]
        if torch.nn.utils.clip_grad_norm_(parameters, 0.5).isfinite():
            optimiser.step()
        schedule.step()
        losses.append(loss.item() / batch_size)
    return float(np.mean(losses[-steps // 10 :]))


def _inputs(asked: Sequence[Asked]) -> Tensor:
    """Each hypothesis's features, and then those of its scene."""
    matrix = torch.from_numpy(np.concatenate([one.matrix for one in asked]))
    scenes = np.repeat([one.scene for one in asked], [len(one.matrix) for one in asked], axis=0)
    return torch.cat([matrix.float(), torch.from_numpy(scenes)], dim=1)


def _batch(examples: list[Example]) -> _Batch:
    offsets = np.cumsum([0, *(len(example.right) for example in examples)])
    asked: dict[str, list[Asked]] = {}
    hypotheses: dict[str, list[np.ndarray]] = {}
    for example, offset in zip(examples, offsets, strict=False):
        for kind, some in example.asked.items():
            asked.setdefault(kind, []).append(some)
            hypotheses.setdefault(kind, []).append(some.hypotheses + offset)
    rivalries = [example.rivalry for example in examples if example.rivalry is not None]
    return _Batch(
        asked=asked,
        hypotheses={kind: torch.from_numpy(np.concatenate(parts)) for kind, parts in hypotheses.items()},
        right=torch.from_numpy(np.concatenate([example.right for example in examples])).float(),
        weight=torch.from_numpy(np.concatenate([example.weight for example in examples])),
        rivalry=_side_by_side(rivalries) if rivalries else None,
    )


def _side_by_side(rivalries: list[Rivalry]) -> SimpleNamespace:
    """One rivalry of tensors. An example has no more groups than hypotheses, and no more slots than claims plus one."""
    hypotheses = np.cumsum([0, *(len(one.group) for one in rivalries[:-1])])
    claims = np.cumsum([0, *(len(one.claim_group) for one in rivalries[:-1])])
    joined = {}
    for name in (field.name for field in fields(Rivalry)):
        parts = [getattr(one, name) for one in rivalries]
        offsets = claims if name in ("claim", "claim_slot") else hypotheses
        joined[name] = torch.from_numpy(np.concatenate(parts) + offsets.repeat([len(part) for part in parts]))
    return SimpleNamespace(**joined)


def _add_up(index: Tensor, values: Tensor, count: int = 0) -> Tensor:
    """numpy's bincount, with gradients."""
    return values.new_zeros(max(count, int(index.max()) + 1)).index_add(0, index, values)
