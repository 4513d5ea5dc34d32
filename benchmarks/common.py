"""The benchmark movies, and what every benchmark does with them."""

import functools
import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import tifffile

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
    """The path in an environment variable. If that is not set, exit and say what it should be `holding`."""
    if not os.environ.get(variable):
        sys.exit(f"Set {variable} to {holding}. See docs/accuracy.md.")
    return Path(os.environ[variable])


@dataclass(frozen=True)
class Movie:
    """One sequence of a data set of the Cell Tracking Challenge."""

    name: str
    folder: str
    margin_px: int
    """The challenge does not score cells that lie wholly this near to the edge."""
    frames_per_hour: float
    sequence: str = "01"

    def __str__(self) -> str:
        return f"{self.name}-{self.sequence}"

    @property
    def images(self) -> Path:
        """The folder of its frames."""
        return folder_from("STREAMTRACK_DATA", "the folder of the challenge's data sets") / self.folder / self.sequence

    @functools.cached_property
    def truth(self) -> GroundTruth:
        """Its ground truth, which is read once."""
        return read_ctc(self.images)

    def score_linked(self, slices: Iterable[FrameSlice], shapes: bool = False) -> dict:
        """Score a finished lineage. With `shapes`, the outlines are scored too."""
        return evaluate(slices, self.truth, self.margin_px, score_outlines=shapes).scores

    def detect(self, model: Path | None = None, settings: Settings | None = None) -> list[Detections]:
        """Detect the cells of every frame."""
        detector = Detector(load_model(model), settings or Settings())
        return [detector.detect(read_tiff(file)) for file in sorted(tiff_files(self.images))]

    def masks(self, degraded: bool = False) -> list[Detections]:
        """The silver masks, or the true ones of a simulated set, without the images."""
        rng = np.random.default_rng(0)
        frames = []
        for file in (self.truth.silver or self.truth.gold).values():
            labels = read_tiff(file)
            if degraded:
                labels = degrade(labels, rng)
            frames.append(Detections.from_labels(labels))
        return frames

    def score(self, frames: Sequence[Detections], settings=None, weights=None, shapes=False) -> dict:
        """Link the detections of each frame, and score the lineage."""
        linked, _ = relink(as_slices(frames), settings or Settings(), weights)
        return self.score_linked(linked, shapes)


def both(name: str, folder: str, margin_px: int, frames_per_hour: float) -> tuple[Movie, Movie]:
    """The sequences 01 and 02 of a data set."""
    return tuple(Movie(name, folder, margin_px, frames_per_hour, sequence) for sequence in ("01", "02"))


HELA = both("HeLa", "Fluo-N2DL-HeLa", 25, 2)
GOWT1 = both("GOWT1", "Fluo-N2DH-GOWT1", 50, 12)
SIM = both("SIM+", "Fluo-N2DH-SIM+", 0, 2)
DIC = both("DIC", "DIC-C2DH-HeLa", 50, 6)
U373 = both("U373", "PhC-C2DH-U373", 50, 4)


def degrade(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Drop 5% of the cells, and stamp copies of 3% onto free background."""
    detections = Detections.from_labels(labels)
    cell_count = len(detections)
    is_kept = rng.random(cell_count) >= 0.05
    degraded = detections.masks.paint(np.where(is_kept, np.arange(1, cell_count + 1), 0), labels.shape)
    copied_labels = rng.choice(detections.label, rng.binomial(cell_count, 0.03))
    for new_label, copied_label in enumerate(copied_labels, cell_count + 1):
        pixels = np.argwhere(labels == copied_label)
        pixels -= pixels.min(axis=0)
        for corner in rng.integers(0, labels.shape - pixels.max(axis=0), (50, 2)):
            stamp = tuple((pixels + corner).T)
            if not labels[stamp].any() and not degraded[stamp].any():
                degraded[stamp] = new_label
                break
    return degraded


def as_slices(frames: Sequence[Detections]) -> list[FrameSlice]:
    """Wrap each frame's detections as a run stores them, but with no tracks yet."""
    no_rows = Linker().finish().committed
    return [FrameSlice(frame, True, no_rows, detections) for frame, detections in enumerate(frames)]


def as_folder(path: Path, movie: Iterable[np.ndarray], suffix: str) -> Path:
    """Save a movie as a folder with one file for each frame."""
    path.mkdir()
    for t, image in enumerate(movie):
        (tifffile.imwrite if suffix == "tif" else cv2.imwrite)(str(path / f"t{t:04d}.{suffix}"), image)
    return path


def seconds(work, *arguments, clock=time.perf_counter, **options) -> float:
    """Call a function, and return how long it took by this clock."""
    began = clock()
    work(*arguments, **options)
    return clock() - began


def least_cpu_ms(work: Callable[[], object], repeats: int) -> float:
    """Call a function several times, and return the least CPU time that a call took."""
    return 1000 * min(seconds(work, clock=time.process_time) for _ in range(repeats))


def forth_and_back(frames: list, count: int) -> list:
    """Make a movie of `count` frames by playing a shorter one forwards and backwards."""
    one_round = frames + frames[-2:0:-1]
    return [one_round[index % len(one_round)] for index in range(count)]


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is computed."""
    print(f"\n### {title}\n")
    print(f"| {' | '.join(header)} |")
    print("|" + "---|" * len(header))
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def cells(scores: dict, *names: str) -> list[str]:
    """Format scores as the cells of a table: four decimals for those that lie close to 1, and three for the rest."""
    texts = []
    for name in names:
        decimals = 4 if name in ("TRA", "DET") else 3
        texts.append("-" if scores[name] is None else f"{scores[name]:.{decimals}f}")
    return texts
