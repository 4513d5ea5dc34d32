"""Fits the link weights: logistic loss, so that their outputs are probabilities."""

import numpy as np
import torch
from torch.nn import functional

from streamtrack.columns import Bools, Floats, State
from streamtrack.linking.weights import LinkWeights
from streamtrack.training.lessons import Examples

HIDDEN = 48, 24
BATCH = 512
OWN_SHARE = 0.75
"""Weights fitted on simulations alone are blended with the prior's log odds, which guards against real cells
that are unlike any simulated one."""
LAYERS = ("w0", "b0", "w1", "b1", "w2", "b2", "trust")


def fit_weights(examples: Examples, steps: int, seed: int, start: LinkWeights | None = None) -> LinkWeights:
    """Afresh, or gently from `start`. A kind with too few right or wrong examples stays as it starts."""
    arrays = dict(start.arrays) if start else {}
    for kind, (features, right) in examples.items():
        if min(right.sum(), (~right).sum()) >= 20:
            old = {name[len(kind) + 1 :]: array for name, array in arrays.items() if name.startswith(f"{kind}.")}
            epochs = 8 if old else 40
            fitted = _fit(features, right, min(steps, 50 + epochs * len(right) // BATCH), seed, old)
            arrays |= {f"{kind}.{name}": np.asarray(array, np.float32, order="C") for name, array in fitted.items()}
    return LinkWeights(arrays)


def _fit(features: Floats, right: Bools, steps: int, seed: int, old: State) -> State:
    torch.manual_seed(seed)
    sample = features[:: len(features) // 200_000 + 1]
    low, high = (old["low"], old["high"]) if old else np.quantile(sample, [0.0005, 0.9995], axis=0).astype("f4")
    # Fitted on standardised features, which is folded into the first layer afterwards.
    mean = sample.clip(low, high).mean(axis=0)
    spread = np.maximum(sample.clip(low, high).std(axis=0), (high - low) / 12 + 1e-3)
    x, y = torch.from_numpy((features.clip(low, high) - mean) / spread), torch.from_numpy(right).float()
    prior = torch.from_numpy(features[:, 0].copy())
    if old:
        values = old | {"w0": old["w0"] * spread[:, None], "b0": old["b0"] + mean @ old["w0"]}
    else:
        rng, (a, b), count = np.random.default_rng(seed), HIDDEN, features.shape[1]
        values = {"w0": rng.normal(0, count**-0.5, (count, a)), "w1": rng.normal(0, a**-0.5, (a, b))}
        values |= {"w2": rng.normal(0, 0.1, b), "b0": np.zeros(a), "b1": np.zeros(b)}
        values |= {"b2": np.zeros(1), "trust": np.full(1, 0.8)}
    layers = [torch.tensor(values[name], dtype=torch.float32, requires_grad=True) for name in LAYERS]
    w0, b0, w1, b1, w2, b2, trust = layers

    rate, decay = (1e-3, 0.0) if old else (1e-2, 0.1)
    optimiser = torch.optim.AdamW(layers, weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps, pct_start=0.1)
    for _ in range(steps):
        rows = torch.randint(len(y), (BATCH,))
        # A little noise keeps it from leaning on details that only the simulator has.
        hidden = torch.relu((x[rows] + 0.15 * torch.randn(BATCH, x.shape[1])) @ w0 + b0)
        odds = torch.relu(hidden @ w1 + b1) @ w2 + b2 + trust * prior[rows]
        optimiser.zero_grad()
        functional.binary_cross_entropy_with_logits(odds, y[rows]).backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        schedule.step()

    fitted = {name: layer.detach().numpy() for name, layer in zip(LAYERS, layers, strict=True)}
    if not old:
        fitted |= {name: OWN_SHARE * fitted[name] for name in ("w2", "b2")}
        fitted["trust"] = OWN_SHARE * fitted["trust"] + 1 - OWN_SHARE
    first = fitted["w0"] / spread[:, None]
    return fitted | {"w0": first, "b0": fitted["b0"] - mean @ first, "low": low, "high": high}
