"""The learned part of the linker: a small network for each kind of hypothesis, held as plain arrays."""

import functools
import hashlib
import json
from dataclasses import dataclass
from importlib import resources
from typing import Self

import numpy as np
import safetensors.numpy

from streamtrack.columns import Floats, State, section
from streamtrack.errors import StreamtrackError
from streamtrack.linking.features import Features

SHIPPED = "weights.safetensors"
NAMES_KEY = "feature_names"
DAMAGED = "The model's link weights are damaged. Train the model again."
GRAIN = 2.0**-14
BLOCK = 512
"""So many hypotheses pass through the network at a time, which keeps its layers in the cache."""


@dataclass(frozen=True, eq=False)
class LinkWeights:
    """A network of two hidden layers for each kind of question. Its output is added to the first feature.

    The arrays of a kind are `low` and `high`, the range of the features seen in fitting, and the layers `w0` and `b0`
    to `w2` and `b2`. A kind without arrays is answered by its first feature alone.
    """

    arrays: State
    features: dict[str, list[str]]
    """The names of the features that they were fitted on, by kind. Empty if they were stored without names."""

    def log_odds(self, kind: str, features: Features) -> Floats:
        """For each hypothesis."""
        odds = features.guess
        if kind not in self._networks:
            return odds
        network = self._networks[kind]
        low, high, w0 = network["low"], network["high"], network["w0"]
        count = len(low) - len(features.scene.values)
        # The scene is the same for every hypothesis, so its part of the first layer is worked out once.
        scene = np.minimum(np.maximum(features.scene.values, low[count:]), high[count:])
        bias = (w0[:, count:] @ scene + network["b0"])[:, None]
        odds += network["b2"]
        for first in range(0, len(odds), BLOCK):
            hidden = np.maximum(features.matrix(slice(first, first + BLOCK)), low[:count, None])
            hidden = w0[:, :count] @ np.minimum(hidden, high[:count, None], out=hidden)
            hidden += bias
            hidden = network["w1"] @ np.maximum(hidden, 0, out=hidden)
            hidden += network["b1"][:, None]
            odds[first : first + BLOCK] += network["w2"] @ np.maximum(hidden, 0, out=hidden)
        # A matrix product's last digits depend on how many threads work on it. Rounding those away keeps replays exact.
        return np.asarray(np.rint(odds / GRAIN) * GRAIN)

    @functools.cached_property
    def _networks(self) -> dict[str, State]:
        doubles = {name: array.astype(float) for name, array in self.arrays.items()}
        return {kind: section(kind, doubles) for kind in self.features}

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
    return content is not None and LinkWeights.from_bytes(content).features != shipped_weights().features


@functools.cache
def shipped_weights() -> LinkWeights:
    return LinkWeights.from_bytes(resources.files(__package__).joinpath(SHIPPED).read_bytes())
