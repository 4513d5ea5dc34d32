"""The learned part of the linker: a small network for each kind of hypothesis, held as plain arrays."""

import functools
import hashlib
import json
from dataclasses import dataclass, field
from importlib import resources
from typing import Self

import numpy as np
import safetensors.numpy

from streamtrack.columns import Floats, State, section
from streamtrack.errors import StreamtrackError
from streamtrack.linking.feature_names import FEATURES

KINDS = ("link", "division", "repair", "false")
SHIPPED = "weights.safetensors"
NAMES_KEY = "feature_names"
DAMAGED = "The model's link weights are damaged. Train the model again."
BLOCK = 1024
"""So many hypotheses pass through the network at a time, which keeps its layers in the cache."""


@dataclass(frozen=True, eq=False)
class LinkWeights:
    """For each kind: `low` and `high`, the range of the features seen in fitting; layers `w0`, `b0` to `w2`,
    `b2`; and `trust`, the share of the prior's log odds that is kept. A kind without arrays keeps the prior's.
    """

    arrays: State
    features: dict[str, list[str]] = field(default_factory=FEATURES.copy)
    """The names of the features that they were fitted on, by kind. Empty if they were stored without names."""

    def log_odds(self, kind: str, features: Floats) -> Floats:
        if kind not in self._layers:
            return features[:, 0]
        if len(features) > BLOCK:
            blocks = (features[first : first + BLOCK] for first in range(0, len(features), BLOCK))
            return np.concatenate([self.log_odds(kind, block) for block in blocks])
        low, high, w0, floor0, w1, floor1, w2, offset, trust = self._layers[kind]
        hidden = np.maximum(features, low)
        hidden = np.minimum(hidden, high, out=hidden).dot(w0)
        hidden = np.maximum(hidden, floor0, out=hidden).dot(w1)
        odds: Floats = np.maximum(hidden, floor1, out=hidden).dot(w2) + offset + trust * features[:, 0]
        return odds

    @functools.cached_property
    def _layers(self) -> dict[str, tuple[Floats, ...]]:
        """As relu(x + b) = max(x, -b) + b, each bias can be left to the next layer, which saves a pass."""
        layers: dict[str, tuple[Floats, ...]] = {}
        for kind in KINDS:
            if own := section(kind, self.arrays):
                b1 = own["b1"] + own["b0"] @ own["w1"]
                last = own["w2"], own["b2"] + b1 @ own["w2"], own["trust"]
                layers[kind] = own["low"], own["high"], own["w0"], -own["b0"], own["w1"], -b1, *last
        return layers

    def to_bytes(self) -> bytes:
        """As safetensors. The features' names are one more array, which holds JSON."""
        names = np.frombuffer(json.dumps(self.features).encode(), np.uint8)
        return safetensors.numpy.save(self.arrays | {NAMES_KEY: names})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Undo `to_bytes`."""
        try:
            arrays = safetensors.numpy.load(content)
            features = json.loads(arrays.pop(NAMES_KEY).tobytes()) if NAMES_KEY in arrays else {}
        except (safetensors.SafetensorError, ValueError) as error:
            raise StreamtrackError(DAMAGED) from error
        return cls(arrays, features)

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()


def weights_of(content: bytes | None) -> LinkWeights:
    """Those that a model file carries. The shipped ones stand in if it has none, or outdated ones."""
    if content is None or are_outdated(content):
        return shipped_weights()
    weights = LinkWeights.from_bytes(content)
    if any(np.shape(weights.arrays.get(name, ())) != array.shape for name, array in shipped_weights().arrays.items()):
        raise StreamtrackError(DAMAGED)
    return weights


def are_outdated(content: bytes | None) -> bool:
    """Whether a model file carries link weights that were fitted on other features than this linker has."""
    return content is not None and LinkWeights.from_bytes(content).features != FEATURES


@functools.cache
def shipped_weights() -> LinkWeights:
    return LinkWeights.from_bytes(resources.files(__package__).joinpath(SHIPPED).read_bytes())
