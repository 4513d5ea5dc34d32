"""The small network that answers one kind of question about hypotheses."""

import numpy as np

from streamtrack.columns import Floats, State
from streamtrack.linking.features import Features

CHUNK = 512
"""So many hypotheses pass through the network at a time, which keeps its layers in the cache."""
BATCH = 16
"""Each matrix product takes so many. BLAS gives a product this small to one thread, so its last digits do not depend
on the number of threads, and a replay is exact. That is also several times as fast as waking the other threads."""


class Network:
    """Two hidden layers, whose output corrects a guess.

        log odds = guess + w2 · relu(w1 · relu(w0 · clip(features, low, high) + b0) + b1) + b2

    `low` and `high` bound the range of the features that it was fitted on. The scene's features come last.
    """

    def __init__(self, arrays: State) -> None:
        self._arrays = arrays

    def log_odds(self, features: Features) -> Floats:
        """Answer for each hypothesis."""
        arrays = self._arrays
        matrix = features.matrix
        feature_count, hypothesis_count = matrix.shape
        # The scene is the same for every hypothesis, so its part of the first layer is worked out once.
        scene = np.maximum(features.scene.values, arrays["low"][feature_count:])
        scene = np.minimum(scene, arrays["high"][feature_count:])
        first_bias = arrays["w0"][:, feature_count:] @ scene + arrays["b0"]

        log_odds: Floats = matrix[0].astype(float) + arrays["b2"]
        for first in range(0, hypothesis_count, CHUNK):
            chunk = slice(first, first + CHUNK)
            log_odds[chunk] += self._correction(matrix[:, chunk], first_bias)
        return log_odds

    def _correction(self, matrix: Floats, first_bias: Floats) -> Floats:
        arrays = self._arrays
        feature_count, hypothesis_count = matrix.shape
        batch_count = -(-hypothesis_count // BATCH)
        padded = np.zeros((feature_count, batch_count * BATCH), np.float32)
        clipped = padded[:, :hypothesis_count]
        np.maximum(matrix, arrays["low"][:feature_count, None], out=clipped)
        np.minimum(clipped, arrays["high"][:feature_count, None], out=clipped)
        batches = padded.reshape(feature_count, batch_count, BATCH).transpose(1, 2, 0)

        hidden = batches @ arrays["w0"][:, :feature_count].T
        hidden += first_bias
        hidden = np.maximum(hidden, 0, out=hidden) @ arrays["w1"].T
        hidden += arrays["b1"]
        output: Floats = np.maximum(hidden, 0, out=hidden) @ arrays["w2"]
        return output.ravel()[:hypothesis_count]
