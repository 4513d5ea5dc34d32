"""The benchmark movies, and what every benchmark does with them."""

import functools
import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamtrack import Detections, Linker, Settings
from streamtrack.detection.detector import Detector
from streamtrack.detection.loading import load_model
from streamtrack.evaluation.evaluate import evaluate
from streamtrack.evaluation.tuning import relink
from streamtrack.runs.slices import FrameSlice
from streamtrack.sources.movies.tiff import read_tiff, tiff_files
from streamtrack.truth.ctc import read_ctc
from streamtrack.truth.ground_truth import GroundTruth


def folder_from(variable: str, holding: str) -> Path:
    if not os.environ.get(variable):
        sys.exit(f"Set {variable} to {holding}. See docs/accuracy.md.")
    return Path(os.environ[variable])


@dataclass(frozen=True)
class Movie:
    name: str
    folder: str
    margin_px: int
    frames_per_hour: float
    sequence: str = "01"

    def __str__(self) -> str:
        return f"{self.name}-{self.sequence}"

    @property
    def images(self) -> Path:
        return folder_from("STREAMTRACK_DATA", "the folder of the challenge's data sets") / self.folder / self.sequence

    @functools.cached_property
    def truth(self) -> GroundTruth:
        return read_ctc(self.images)

    def score_linked(self, slices: Iterable[FrameSlice], shapes: bool = False) -> dict:
        return evaluate(slices, self.truth, self.margin_px, score_outlines=shapes).scores

    def detect(self, model: Path | None = None, settings: Settings | None = None) -> list[Detections]:
        detector = Detector(load_model(model), settings or Settings())
        return [detector.detect(read_tiff(file)) for file in sorted(tiff_files(self.images))]

    def masks(self, degraded: bool = False) -> list[Detections]:
        """The silver masks, or the true ones of a simulated set, without the images."""
        rng, files = np.random.default_rng(0), (self.truth.silver or self.truth.gold).values()
        return [Detections.from_labels(degrade(m, rng) if degraded else m) for m in map(read_tiff, files)]

    def score(self, frames: Sequence[Detections], settings=None, weights=None, shapes=False) -> dict:
        return self.score_linked(relink(as_slices(frames), settings or Settings(), weights)[0], shapes)


def both(name: str, folder: str, margin_px: int, frames_per_hour: float) -> tuple[Movie, Movie]:
    return tuple(Movie(name, folder, margin_px, frames_per_hour, sequence) for sequence in ("01", "02"))


HELA = both("HeLa", "Fluo-N2DL-HeLa", 25, 2)
GOWT1 = both("GOWT1", "Fluo-N2DH-GOWT1", 50, 12)
SIM = both("SIM+", "Fluo-N2DH-SIM+", 0, 2)
DIC = both("DIC", "DIC-C2DH-HeLa", 50, 6)
U373 = both("U373", "PhC-C2DH-U373", 50, 4)


def degrade(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Drop 5% of the cells, and stamp copies of 3% onto free background."""
    found = Detections.from_labels(labels)
    result = found.masks.paint(np.arange(1, len(found) + 1) * (rng.random(len(found)) >= 0.05), labels.shape)
    for k, source in enumerate(rng.choice(found.label, rng.binomial(len(found), 0.03))):
        pixels = np.argwhere(labels == source)
        pixels -= pixels.min(axis=0)
        for corner in rng.integers(0, labels.shape - pixels.max(axis=0), (50, 2)):
            stamp = tuple((pixels + corner).T)
            if not labels[stamp].any() and not result[stamp].any():
                result[stamp] = len(found) + 1 + k
                break
    return result


def as_slices(frames: Sequence[Detections]) -> list[FrameSlice]:
    no_rows = Linker().finish().committed
    return [FrameSlice(t, True, no_rows, found) for t, found in enumerate(frames)]


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def cells(scores: dict, *names: str) -> list[str]:
    """Four decimals for the measures that lie close to 1, and three for the rest."""
    digits = {"TRA": 4, "DET": 4}
    return ["-" if scores[name] is None else f"{scores[name]:.{digits.get(name, 3)}f}" for name in names]
