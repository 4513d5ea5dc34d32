"""Adapts the link weights to a user's own movies."""

import itertools
import time
from collections.abc import Iterator, Sequence

import numpy as np

from streamtrack.detection.detector import Detector
from streamtrack.detection.model import Model
from streamtrack.linking.weights import LinkWeights
from streamtrack.settings import Settings
from streamtrack.training.datasets import Lineage
from streamtrack.training.links.examples import CONFIDENCE, FIRST_OPINION, SECOND_OPINION, collect
from streamtrack.training.links.fit import fit_weights
from streamtrack.training.links.known_movie import KnownMovie, members_by_overlap, with_unknown
from streamtrack.training.links.reading import MOST_FRAMES
from streamtrack.training.links.score import score_movie
from streamtrack.training.links.simulated import random_movie
from streamtrack.training.plan import Say

SIMULATED_MOVIES = 9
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
DETECTING_SHARE = 0.4
"""Of the whole time."""
SIMULATING_SHARE = 0.1
COLLECTING_SHARE = 0.15
FITTING_SHARE = 0.1
"""Of the time that is left after detecting. Collecting and fitting each come three times."""


def tune_links(sequences: Sequence[Lineage], model: Model, start: LinkWeights, seconds: float, say: Say) -> LinkWeights:
    """Adapt the weights to annotated sequences, as this detector sees them. It uses as many frames as fit the time."""
    began_s = time.monotonic()
    detecting_s = DETECTING_SHARE * seconds / max(len(sequences), 1)
    movies = []
    for number, sequence in enumerate(sequences, 1):
        movies.append(_detected(sequence, model, deadline_s=began_s + number * detecting_s))
    return adapt(movies, start, began_s + seconds - time.monotonic(), say)


def adapt(movies: Sequence[KnownMovie], start: LinkWeights, seconds: float, say: Say = lambda _: None) -> LinkWeights:
    """Fit weights for movies like these, in about this time or less. Unless they link better, it returns `start`."""
    fitted_on, held_out = _split(movies)
    deadline_s = time.monotonic() + SIMULATING_SHARE * seconds
    for seed in range(SIMULATED_MOVIES):
        if time.monotonic() < deadline_s:
            fitted_on.append(random_movie(seed))

    weights = start
    for stages in (FIRST_OPINION, SECOND_OPINION, CONFIDENCE):
        in_time = _until(time.monotonic() + COLLECTING_SHARE * seconds, fitted_on)
        examples = collect(in_time, weights, stages, seed=0, density=DENSITY)
        hypothesis_count = sum(len(example.is_right) for stage in examples.stages.values() for example in stage)
        affordable_epochs = FITTING_SHARE * seconds * HYPOTHESES_PER_S / (hypothesis_count + 1)
        weights = fit_weights(examples, weights, min(EPOCHS, affordable_epochs), RATE)

    errors_before = sum(score_movie(movie, start).errors for movie in held_out)
    errors_after = sum(score_movie(movie, weights).errors for movie in held_out)
    if held_out:
        say(
            "Wrong links and divisions in the last quarter of the frames: "
            f"{errors_before} before, and {errors_after} after."
        )
    if held_out and errors_after >= errors_before:
        say("The new link weights are no better, so the old ones are kept.")
        return start
    return weights


def _split(movies: Sequence[KnownMovie]) -> tuple[list[KnownMovie], list[KnownMovie]]:
    """The parts to fit on, and the parts to hold out."""
    fitted_on = []
    held_out = []
    for movie in movies:
        if len(movie.frames) < FEWEST_FRAMES:
            fitted_on.append(movie)
            continue
        cut = round(len(movie.frames) * (1 - HELD_OUT_SHARE))
        fitted_on.append(movie.part(slice(cut)))
        held_out.append(movie.part(slice(cut, None)))
    return fitted_on, held_out


def _until(deadline_s: float, movies: Sequence[KnownMovie]) -> Iterator[KnownMovie]:
    """The first movie, and the others for as long as there is time."""
    for movie in movies:
        yield movie
        if time.monotonic() > deadline_s:
            return


def _detected(lineage: Lineage, model: Model, deadline_s: float) -> KnownMovie:
    detector = Detector(model, Settings())
    frames = []
    all_members = []
    for image, markers in itertools.islice(lineage.frames(), MOST_FRAMES):
        detections = detector.detect(image)
        # People leave out faint cells and those at the edge. Taught that these are false, the linker would drop whole
        # tracks of real cells in the next movie.
        members = with_unknown(members_by_overlap(detections, markers), np.arange(len(detections)))
        frames.append(detections)
        all_members.append(members)
        if time.monotonic() > deadline_s:
            break
    return KnownMovie(frames, all_members, lineage.parents)
