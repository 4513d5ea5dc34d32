"""Adapts the link weights to a user's own movies."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from streamtrack.detection.detector import Detector
from streamtrack.detection.model import Model
from streamtrack.linking.weights import LinkWeights
from streamtrack.settings import Settings
from streamtrack.training.datasets import Lineage
from streamtrack.training.links.examples import FIRST_OPINION, REVIEW, collect
from streamtrack.training.links.fit import fit_weights
from streamtrack.training.links.known_lineage import Lesson, overlaps, with_blind_border
from streamtrack.training.links.reading import MOST_FRAMES
from streamtrack.training.links.scenes import observed_lesson
from streamtrack.training.links.score import score_lesson

SIMULATED_LESSONS = 9
"""Mixed in, one of each kind of cell, so that what a short movie never shows is not forgotten."""
HELD_OUT_SHARE = 0.25
"""The last part of each movie is not fitted on, and decides whether the new weights are better."""
FEWEST_FRAMES = 12
"""A shorter movie is fitted on whole."""
DENSITY = 6.0
EPOCHS = 6.0
RATE = 1.5e-3
HYPOTHESES_PER_S = 100_000
"""About so many are learned from in a second."""


def tune_links(sequences: Sequence[Lineage], model: Model, start: LinkWeights, seconds: float) -> LinkWeights:
    """To annotated sequences, as this detector sees them. It takes about this long, using as many frames as fit."""
    began = time.monotonic()
    ends = began + 0.4 * seconds * np.arange(1, len(sequences) + 1) / len(sequences)
    lessons = [_lesson(sequence, model, end) for sequence, end in zip(sequences, ends, strict=True)]
    return adapt(lessons, start, began + seconds - time.monotonic())


def adapt(
    lessons: Sequence[Lesson], start: LinkWeights, seconds: float, say: Callable[[str], None] = lambda _: None
) -> LinkWeights:
    """Weights for movies like these, in about this time or less. If they link worse, `start` is returned."""
    began = time.monotonic()
    fitted_on, held_out = [], []
    for lesson in lessons:
        count = len(lesson.frames)
        cut = count if count < FEWEST_FRAMES else round(count * (1 - HELD_OUT_SHARE))
        fitted_on.append(lesson.part(slice(cut)))
        if cut < count:
            held_out.append(lesson.part(slice(cut, None)))

    def in_time(_: object) -> bool:
        return time.monotonic() < began + 0.1 * seconds

    simulated = list(map(observed_lesson, itertools.takewhile(in_time, range(SIMULATED_LESSONS))))
    weights = start
    for stages in (FIRST_OPINION, REVIEW):
        some = _until(time.monotonic() + 0.2 * seconds, [*fitted_on, *simulated])
        examples = collect(some, weights, stages, seed=0, density=DENSITY)
        hypotheses = sum(len(example.right) for stage in examples.stages.values() for example in stage)
        epochs = min(EPOCHS, 0.15 * seconds * HYPOTHESES_PER_S / (hypotheses + 1))
        weights = fit_weights(examples, weights, epochs, RATE)

    before, after = (sum(score_lesson(lesson, one).errors for lesson in held_out) for one in (start, weights))
    if held_out:
        say(f"Wrong links and divisions in the last quarter of the frames: {before} before, and {after} after.")
    if after > before:
        say("The new link weights are worse, so the old ones are kept. Give more movies, or correct more of them.")
        return start
    return weights


def _until(deadline_s: float, lessons: Sequence[Lesson]) -> Iterator[Lesson]:
    """The first lesson, and the others for as long as there is time."""
    for lesson in lessons:
        yield lesson
        if time.monotonic() > deadline_s:
            return


def _lesson(lineage: Lineage, model: Model, until_s: float) -> Lesson:
    detector, frames, members = Detector(model, Settings()), [], []
    for image, markers in itertools.islice(lineage.frames(), MOST_FRAMES):
        frames.append(found := detector.detect(image))
        pairs = overlaps(found, markers)
        if lineage.blind_border:  # the challenge does not annotate near the edge
            pairs = with_blind_border(pairs, found, max(25, detector.diameter_px or 0))
        members.append(pairs)
        if time.monotonic() > until_s:
            break
    return Lesson(frames, members, lineage.parents)
