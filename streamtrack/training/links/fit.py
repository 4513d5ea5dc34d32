"""Fits the link weights. The loss is on the beliefs after propagation, so that those are probabilities."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from types import SimpleNamespace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from streamtrack.columns import Ints, State, prefixed, section
from streamtrack.linking.learned import propagation
from streamtrack.linking.learned.propagation import Rivalry
from streamtrack.linking.weights import LinkWeights
from streamtrack.training.links.examples import Example, Examples, Inputs

WIDTHS = {"new link": (64, 32), "new division": (96, 32), "link": (64, 32), "division": (96, 32)}
OTHER_WIDTHS = (48, 16)
"""Of the two hidden layers, for each kind of question."""
FEWEST_OF_EACH_ANSWER = 20
BATCH_HYPOTHESES = 2000
FEWEST_BATCHES = 150
"""Few examples are cut into smaller batches."""
NOISE = 0.1
SCENE_NOISE = 0.25
"""Added to the standardised features, so that the networks do not lean on details that only a simulator has.
The scene gets more, since there are only as many different scenes as there are movies."""
WILD_SHARE = 0.02
WILD_NOISE = 1.5
"""A few features get far more. Real cells now and then do what no simulated one does, so no one feature may decide."""
NOISE_ROWS = 12_000
"""Drawing new noise for every batch would take longer than learning from it, so it is drawn from so many rows."""
GAIN_COST = 2e-6
"""On each squared gain. It keeps certainty within the range in which propagation is exact enough."""
STORED_NAMES = {f"{layer}.{part}": f"{part[0]}{layer}" for layer in range(3) for part in ("weight", "bias")}
"""For each of torch's names of a parameter, the name that `linking.network.Network` knows it by."""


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
    arrays = dict(start.arrays)
    names = dict(start.features)
    for stage, stage_examples in examples.stages.items():
        count = sum(len(example.is_right) for example in stage_examples)
        right_count = sum(int(example.is_right.sum()) for example in stage_examples)
        if min(right_count, count - right_count) < FEWEST_OF_EACH_ANSWER:
            continue
        networks = {}
        for kind, inputs in sorted(_inputs_by_kind(stage_examples).items()):
            has_same_features = names.get(kind) == examples.features[kind]
            networks[kind] = _Network(kind, inputs, section(kind, arrays) if has_same_features else {})
        loss = _fit(networks, stage_examples, epochs, rate, np.random.default_rng(seed))
        say(f"{stage}: {count:,} hypotheses, of which {right_count:,} are right; loss {loss:.4f}")
        for kind, network in networks.items():
            arrays |= prefixed(kind, network.arrays())
            names[kind] = examples.features[kind]
    return LinkWeights(arrays, dict(sorted(names.items())))


class _Network(nn.Module):
    """What `linking.network.Network` computes, on standardised features with noise. It may begin from stored arrays."""

    def __init__(self, kind: str, inputs: Sequence[Inputs], stored: State) -> None:
        super().__init__()
        sample = _as_tensor(inputs[:: len(inputs) // 2000 + 1]).numpy()
        sample = sample[:: len(sample) // 100_000 + 1]
        low, high = np.quantile(sample, [0.0002, 0.9998], axis=0).astype(np.float32)
        if stored:
            low = np.minimum(low, stored["low"])
            high = np.maximum(high, stored["high"])
        sample = sample.clip(low, high)
        self.low = torch.from_numpy(low)
        self.high = torch.from_numpy(high)
        self.mean = torch.from_numpy(sample.mean(axis=0))
        self.spread = torch.from_numpy(np.maximum(sample.std(axis=0), (high - low) / 12 + 1e-3))
        self._noise = _noise_rows(len(low), len(inputs[0].scene))

        first, second = WIDTHS.get(kind, OTHER_WIDTHS)
        if stored:
            second, first = stored["w1"].shape
        self.layers = nn.ModuleList([nn.Linear(len(low), first), nn.Linear(first, second), nn.Linear(second, 1)])
        for parameter in self.layers[2].parameters():  # so that a new network begins with the first feature's guess
            nn.init.zeros_(parameter)
        if stored:
            self._load(stored)

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = inputs.clamp(self.low, self.high).sub_(self.mean).div_(self.spread)
        hidden += self._noise[torch.randint(NOISE_ROWS, (len(inputs),))]
        hidden = self.layers[0](hidden).relu_()
        hidden = self.layers[1](hidden).relu_()
        log_odds: Tensor = inputs[:, 0] + self.layers[2](hidden)[:, 0]
        return log_odds

    def arrays(self) -> State:
        """The parameters as they are stored, with the standardising folded into the first layer."""
        tensors = {STORED_NAMES[name]: tensor for name, tensor in self.layers.state_dict().items()}
        tensors["w0"] = tensors["w0"] / self.spread
        tensors["b0"] = tensors["b0"] - tensors["w0"] @ self.mean
        tensors |= {"w2": tensors["w2"][0], "low": self.low, "high": self.high}
        return {name: np.ascontiguousarray(tensor.numpy()) for name, tensor in tensors.items()}

    def _load(self, stored: State) -> None:
        tensors = {name: torch.tensor(array) for name, array in stored.items()}
        # A feature that never varied was never learned. Its weight is arbitrary, and must not act on new values.
        was_constant = tensors["low"] == tensors["high"]
        tensors["b0"] += tensors["w0"][:, was_constant] @ tensors["low"][was_constant]
        tensors["w0"][:, was_constant] = 0
        tensors["b0"] += tensors["w0"] @ self.mean
        tensors["w0"] *= self.spread
        tensors["w2"] = tensors["w2"][None]
        self.layers.load_state_dict({name: tensors[stored_name] for name, stored_name in STORED_NAMES.items()})


def _noise_rows(feature_count: int, scene_feature_count: int) -> Tensor:
    usual = torch.full((feature_count,), NOISE)
    usual[-scene_feature_count:] = SCENE_NOISE
    is_wild = torch.rand(NOISE_ROWS, feature_count) < WILD_SHARE
    return torch.randn(NOISE_ROWS, feature_count) * torch.where(is_wild, WILD_NOISE, usual)


@dataclass(frozen=True, eq=False)
class _Batch:
    """Some examples as one."""

    inputs: dict[str, list[Inputs]]
    hypotheses: dict[str, Tensor]
    is_right: Tensor
    weight: Tensor
    rivalry: SimpleNamespace | None


def _fit(
    networks: dict[str, _Network], examples: list[Example], epochs: float, rate: float, rng: np.random.Generator
) -> float:
    """Train the networks of one stage together. Returns the mean loss towards the end."""
    sizes = np.array([len(example.is_right) for example in examples])
    batch_size = min(BATCH_HYPOTHESES, sizes.sum() / FEWEST_BATCHES)
    examples_per_batch = max(1, round(batch_size / sizes.mean()))
    steps = max(20, round(epochs * len(examples) / examples_per_batch))
    parameters = [parameter for network in networks.values() for parameter in network.parameters()]
    optimiser = torch.optim.AdamW(parameters, weight_decay=0.03, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps, pct_start=0.1)
    losses = []
    for _ in range(steps):
        batch = _batch([examples[index] for index in rng.integers(len(examples), size=examples_per_batch)])
        gain = torch.zeros(len(batch.is_right))
        for kind, inputs in batch.inputs.items():
            gain[batch.hypotheses[kind]] = networks[kind](_as_tensor(inputs))
        log_odds = gain
        if batch.rivalry is not None:
            log_odds = propagation.log_odds(gain.double(), batch.rivalry, torch, _add_up).float()
        loss = functional.binary_cross_entropy_with_logits(log_odds, batch.is_right, batch.weight, reduction="sum")
        optimiser.zero_grad()
        ((loss + GAIN_COST * gain.square().sum()) / batch_size).backward()  # type: ignore[no-untyped-call]
        if torch.nn.utils.clip_grad_norm_(parameters, 0.5).isfinite():
            optimiser.step()
        schedule.step()
        losses.append(loss.item() / batch_size)
    return float(np.mean(losses[-steps // 10 :]))


def _inputs_by_kind(examples: Sequence[Example]) -> dict[str, list[Inputs]]:
    by_kind = defaultdict(list)
    for example in examples:
        for kind, inputs in example.inputs.items():
            by_kind[kind].append(inputs)
    return by_kind


def _as_tensor(parts: Sequence[Inputs]) -> Tensor:
    """A row for each hypothesis, with its features and then those of its scene."""
    matrix = torch.from_numpy(np.concatenate([part.matrix for part in parts]))
    scenes = np.repeat([part.scene for part in parts], [len(part.matrix) for part in parts], axis=0)
    return torch.cat([matrix.float(), torch.from_numpy(scenes)], dim=1)


def _batch(examples: list[Example]) -> _Batch:
    hypotheses: dict[str, list[Ints]] = defaultdict(list)
    offset = 0
    for example in examples:
        for kind, inputs in example.inputs.items():
            hypotheses[kind].append(offset + inputs.hypotheses)
        offset += len(example.is_right)
    rivalries = [example.rivalry for example in examples if example.rivalry is not None]
    return _Batch(
        inputs=_inputs_by_kind(examples),
        hypotheses={kind: torch.from_numpy(np.concatenate(parts)) for kind, parts in hypotheses.items()},
        is_right=torch.from_numpy(np.concatenate([example.is_right for example in examples])).float(),
        weight=torch.from_numpy(np.concatenate([example.weight for example in examples])),
        rivalry=_side_by_side(rivalries) if rivalries else None,
    )


def _side_by_side(rivalries: list[Rivalry]) -> SimpleNamespace:
    """One rivalry of tensors. Groups are numbered on from the hypotheses, and constraints from the claims.

    That keeps them apart, since an example has no more groups than hypotheses, and no more constraints than claims.
    """
    hypothesis_offsets = np.cumsum([0, *(len(rivalry.group) for rivalry in rivalries[:-1])])
    claim_offsets = np.cumsum([0, *(len(rivalry.claim_group) for rivalry in rivalries[:-1])])
    joined = {}
    for column in fields(Rivalry):
        parts = [getattr(rivalry, column.name) for rivalry in rivalries]
        offsets = claim_offsets if column.name in ("claim", "claim_constraint") else hypothesis_offsets
        offset_of_entry = offsets.repeat([len(part) for part in parts])
        joined[column.name] = torch.from_numpy(np.concatenate(parts) + offset_of_entry)
    return SimpleNamespace(**joined)


def _add_up(index: Tensor, values: Tensor, count: int = 0) -> Tensor:
    """numpy's bincount, with gradients."""
    return values.new_zeros(max(count, int(index.max()) + 1)).index_add(0, index, values)
