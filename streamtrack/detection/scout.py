"""The scout: a small network that tells what kind of cells a picture shows, and how wide they are.

The network sees the picture at a series of magnifications. At each, it says where cells lie, of which kind they are,
and how wide they look there. The answers are added up, so no single magnification decides.

Widths are given in octaves, which are their base 2 logarithms: 4 octaves are 16 pixels.
"""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
from scipy import special

from streamtrack.columns import Array, Floats
from streamtrack.detection.normalise import normalise
from streamtrack.detection.pyramid import Pyramid, busiest
from streamtrack.detection.sessions import CPU, open_session

FILE = Path(__file__).with_name("scout.onnx")
KINDS = ("nuclei", "cells")
"""The names of the bundled detectors."""
KIND_PRIOR = np.array([0.65, 0.35])
"""A picture that might be of either kind more likely shows nuclei."""
SIZE_OCTAVES = np.linspace(2, 6, 17)
"""The base 2 logarithms of the widths that the network tells apart. The first and last stand for all beyond them."""
STRIDE_PX = 16

# The channels of the network's output, all of them logits.
COVER = 0
"""The share of a square of STRIDE_PX that cells cover."""
KIND = slice(1, 1 + len(KINDS))
SIZE = slice(KIND.stop, KIND.stop + len(SIZE_OCTAVES))
CHANNELS = SIZE.stop

DIAMETER_OCTAVES = np.arange(2.25, 8.6, 0.125)
"""The widths in the picture that are considered: from about 5 to 360 pixels."""
IDEAL_OCTAVE = 4.0
"""The network judges cells best when they look this wide."""
COVER_POWER = 0.35
"""The share of a view that cells cover counts to this power, so that a sparse field still counts."""
LEAST_SUPPORT = 0.005
"""A width with less support than this is not guessed."""
MOST_GUESSES = 2
SAMPLE_PX = 512
"""At each magnification the network sees at most a square of this side, so its cost does not grow with the frame."""


@dataclass(frozen=True)
class Guess:
    """A kind of cell and a width that a picture may show."""

    kind: str
    diameter_px: float
    belief: float
    """From 0 to 1: how firmly the network holds to this kind and width, where it sees such cells best."""
    support: float
    """That belief, weighed by how much of the picture such cells cover."""


@dataclass(frozen=True, eq=False)
class _View:
    """What the network says at one magnification, averaged over the cells that it sees."""

    octave: int
    """The picture was shrunk by 2 to this power."""
    cover: float
    """The share of the picture that it is sure is covered by cells."""
    kind: Floats
    """The probability of each of KINDS."""
    size: Floats
    """The probability of each of SIZE_OCTAVES."""


def guess(pyramid: Pyramid, given_px: float | None = None) -> list[Guess]:
    """The likeliest kinds and widths, best first. If the cells' width is given, only their kind is sought."""
    return _best_guesses([_view(pixels, octave) for octave, pixels in enumerate(pyramid)], given_px)


def _best_guesses(views: list[_View], given_px: float | None) -> list[Guess]:
    """Each width is supported by the views that see cells of that width, in proportion to how much of them they see."""
    widest = views[-1].octave + IDEAL_OCTAVE + 1
    octaves = DIAMETER_OCTAVES[widest >= DIAMETER_OCTAVES] if given_px is None else np.log2([given_px])
    # From here on, there is a row for each view and a column for each width.
    seen = octaves - np.array([[view.octave] for view in views])
    probability = np.array([_probability_of(view, seen_there) for view, seen_there in zip(views, seen, strict=True)])
    cover = np.array([[view.cover] for view in views])
    # A view that sees cells of about its ideal size says most about them.
    ideal = np.exp(-0.5 * ((seen - IDEAL_OCTAVE) / 0.8) ** 2)
    ideal /= ideal.sum(axis=0)
    support = (ideal * probability**2 * cover**COVER_POWER).sum(axis=0)
    guesses: list[Guess] = []
    while support.max() > LEAST_SUPPORT and len(guesses) < MOST_GUESSES:
        best = support.argmax()
        kind = np.average([view.kind for view in views], axis=0, weights=(ideal * cover)[:, best])
        belief = (ideal * probability)[:, best].sum() * kind.max()
        likeliest_kind = KINDS[(kind * KIND_PRIOR).argmax()]
        guesses.append(Guess(likeliest_kind, float(2 ** octaves[best]), float(belief), float(support[best])))
        support[np.abs(octaves - octaves[best]) < 1] = 0  # the next guess must be half or twice as wide
    return guesses


def _probability_of(view: _View, octaves: Floats) -> Floats:
    """For each of these widths, the probability that the cells in the view have about that width."""
    distance = np.clip(octaves, SIZE_OCTAVES[0], SIZE_OCTAVES[-1])[:, None] - SIZE_OCTAVES
    return np.asarray(np.exp(-0.5 * (distance / 0.45) ** 2) @ view.size)


def _view(pixels: Array, octave: int) -> _View:
    """Run the network on one level of the pyramid."""
    sample = normalise(busiest(pixels, SAMPLE_PX)[0].copy(), "transmitted")
    padded = np.pad(sample, [(0, -side % STRIDE_PX) for side in sample.shape])
    maps = _session().run(["maps"], {"image": padded[None, None]})[0].reshape(CHANNELS, -1)
    weight = special.expit(maps[COVER].astype(float)) ** 2 + 1e-12
    kind = special.softmax(maps[KIND], axis=0) @ weight / weight.sum()
    size = special.softmax(maps[SIZE], axis=0) @ weight / weight.sum()
    return _View(octave, float(weight.mean()), kind, size)


@functools.cache
def _session() -> onnxruntime.InferenceSession:
    """Always on the CPU, so that the choice of model does not depend on the device."""
    return open_session(FILE.read_bytes(), [(CPU, {})], threads=1)
