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
from streamtrack.linking.network import Network

SHIPPED = "weights.safetensors"
NAMES_KEY = "feature_names"
DAMAGED = "The model's link weights are damaged. Train the model again."


@dataclass(frozen=True, eq=False)
class LinkWeights:
    """The arrays of a `Network` for each kind of question. A kind without any is answered by its guess alone."""

    arrays: State
    features: dict[str, list[str]]
    """The names of the features that they were fitted on, by kind. Empty if they were stored without names."""

    def log_odds(self, kind: str, features: Features) -> Floats:
        """Answer one kind of question for each of some hypotheses."""
        if kind not in self._networks:
            return np.array(features.matrix[0], float)
        return self._networks[kind].log_odds(features)

    @functools.cached_property
    def _networks(self) -> dict[str, Network]:
        # Stored by columns, a layer's transpose is contiguous, and that is what the network multiplies by.
        by_columns = {name: np.asfortranarray(array) for name, array in self.arrays.items()}
        return {kind: Network(section(kind, by_columns)) for kind in self.features}

    def to_bytes(self) -> bytes:
        """Write the weights as safetensors. The features' names are one more array, which holds JSON."""
        names = np.frombuffer(json.dumps(self.features).encode(), np.uint8)
        return safetensors.numpy.save(self.arrays | {NAMES_KEY: names})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Read what `to_bytes` wrote."""
        try:
            arrays = safetensors.numpy.load(content)
            features = json.loads(arrays.pop(NAMES_KEY).tobytes()) if NAMES_KEY in arrays else {}
        except (safetensors.SafetensorError, ValueError) as error:
            raise StreamtrackError(DAMAGED) from error
        return cls(arrays, features)

    @property
    def sha256(self) -> str:
        """The checksum by which a run knows these weights."""
        return hashlib.sha256(self.to_bytes()).hexdigest()


def weights_of(content: bytes | None) -> LinkWeights:
    """Read the link weights that a model file carries. The shipped ones stand in if it has none, or outdated ones."""
    if content is None or are_outdated(content):
        return shipped_weights()
    weights = LinkWeights.from_bytes(content)
    for name, shipped in shipped_weights().arrays.items():
        if name not in weights.arrays or weights.arrays[name].shape != shipped.shape:
            raise StreamtrackError(DAMAGED)
    return weights


def are_outdated(content: bytes | None) -> bool:
    """Whether a model file carries link weights that were fitted on other features than this linker has."""
    return content is not None and LinkWeights.from_bytes(content).features != shipped_weights().features


@functools.cache
def shipped_weights() -> LinkWeights:
    """Read the link weights that come with the package."""
    return LinkWeights.from_bytes(resources.files(__package__).joinpath(SHIPPED).read_bytes())
