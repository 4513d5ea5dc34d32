"""Adapts the link weights to a user's own sequences, as their new detector sees them."""

import itertools
import time
from collections.abc import Iterator, Sequence

import numpy as np

from streamtrack.detection.detector import Detector
from streamtrack.detection.model import Model
from streamtrack.linking.weights import LinkWeights
from streamtrack.settings import Settings
from streamtrack.training.datasets import Lineage
from streamtrack.training.lessons import UNKNOWN, Lesson, collect, overlaps
from streamtrack.training.link_fit import fit_weights
from streamtrack.training.link_scenes import observed_lesson

SIMULATED_LESSONS = 6
"""Mixed in, so that what a short sequence never shows is not forgotten."""
MOST_FRAMES = 1000


def tune_links(sequences: Sequence[Lineage], model: Model, start: LinkWeights, seconds: float) -> LinkWeights:
    """Takes about this long, using as many frames as fit."""
    began = time.monotonic()
    ends = began + 0.6 * seconds * np.arange(1, len(sequences) + 1) / len(sequences)

    def simulated() -> Iterator[Lesson]:
        in_time = itertools.takewhile(lambda _: time.monotonic() < began + 0.8 * seconds, range(SIMULATED_LESSONS))
        return map(observed_lesson, in_time)

    own = (_lesson(sequence, model, end) for sequence, end in zip(sequences, ends, strict=True))
    examples = collect(itertools.chain(own, simulated()), start, seed=0, share=1.0)
    return fit_weights(examples, steps=max(20, min(800, round(40 * seconds))), seed=0, start=start)


def _lesson(lineage: Lineage, model: Model, until_s: float) -> Lesson:
    detector, frames, members = Detector(model, Settings()), [], []
    for image, markers in itertools.islice(lineage.frames(), MOST_FRAMES):
        frames.append(found := detector.detect(image))
        pairs = overlaps(found, markers)
        # The challenge does not annotate near the edge, so nothing is known of an unmarked cell there.
        edge = np.minimum(found.centre_px, np.array(found.shape) - found.centre_px).min(axis=1)
        blind = lineage.blind_border & (edge < max(25, detector.diameter_px or 0))
        unknown = np.setdiff1d(np.flatnonzero(blind), pairs[:, 0])
        members.append(np.vstack([pairs, np.column_stack([unknown, np.full(len(unknown), UNKNOWN)])]))
        if time.monotonic() > until_s:
            break
    return Lesson(frames, members, lineage.parents)
