"""Grades against TRA, on real and simulated runs, with right and wrong models.

Give a folder in which detections are kept, so that each movie is detected once. Empty it if a model changes.
"""

import itertools
import pickle
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import tifffile

from benchmarks.common import DIC, GOWT1, HELA, SIM, U373, Movie, as_slices, print_table
from benchmarks.images import MSC, PSC
from streamtrack import Detections, Frame, Settings, Tracker
from streamtrack.evaluation.evaluate import evaluate
from streamtrack.pipeline.measure import grade_step
from streamtrack.runs.grading.grader import GRADES, Grader
from streamtrack.simulation.demos import DEMOS
from streamtrack.simulation.kinds import KINDS
from streamtrack.simulation.movie import Population, label_images, observations, snapshots
from streamtrack.simulation.scene import Flaws
from streamtrack.sources.movies.tiff import read_tiff, tiff_files
from streamtrack.truth.ctc import read_ctc
from streamtrack.truth.ground_truth import GroundTruth
from streamtrack.updates import Rows

SHORT_FRAMES = 24
"""The length of every run but those of real movies with no option."""
FLAWS = {"few flaws": Flaws(), "many flaws": Flaws(0.2, 0.1, 0.4, 0.05, size_noise=0.15, lasting=0.7)}
WRONG_OPTIONS = {"nuclei": ("nuclei", 1), "cells": ("cells", 1), "too small": (None, 0.4), "too large": (None, 3)}
"""A model's name, and a factor on the diameter that is selected with no option."""
BANDS = {"over 0.97": 0.97, "0.8 to 0.97": 0.8, "under 0.8": -1}
MOVIES = {
    "first": [HELA[0], GOWT1[0], SIM[0], U373[0], DIC[0], PSC, MSC],
    "second": [HELA[1], GOWT1[1], SIM[1], U373[1], DIC[1]],
}
SEEDS = {"first": 0, "second": 1}
MOST_CELLS = 100


@dataclass(frozen=True)
class Case:
    """One run. Its frames are made only when they are needed."""

    name: str
    frames: Callable[[], Iterator[Frame]]
    truth: GroundTruth
    margin_px: int = 0
    model: str | None = None
    diameter_px: float | None = None


def shortened(truth: GroundTruth) -> GroundTruth:
    """The ground truth of the first SHORT_FRAMES frames."""
    tracks = truth.tracks[truth.tracks[:, 1] < SHORT_FRAMES].copy()
    tracks[:, 2] = np.minimum(tracks[:, 2], SHORT_FRAMES - 1)
    return replace(truth, tracks=tracks, markers=truth.markers[:SHORT_FRAMES])


def written(labelled: Iterator, folder: Path) -> GroundTruth:
    """The first frames of a simulation's label images and truth, in the challenge's layout."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    tracks = {}
    for t, (labels, truth) in enumerate(itertools.islice(labelled, SHORT_FRAMES)):
        tifffile.imwrite(folder / f"man_track{t:03}.tif", labels.astype(np.uint16))
        for track, parent in zip(truth.track_id.tolist(), truth.parent_id.tolist(), strict=True):
            first_frame = tracks[track][1] if track in tracks else t
            tracks[track] = [track, first_frame, t, parent]
    np.savetxt(folder / "man_track.txt", list(tracks.values()), "%d")
    return read_ctc(folder)


def frames_of(files: list[Path]) -> Iterator[Frame]:
    """The frames of a movie that has one TIFF file for each."""
    return (Frame(t, read_tiff(file)) for t, file in enumerate(files))


def true_masks(truth: GroundTruth) -> Iterator[Frame]:
    """Frames that bring the true cells with them."""
    return (Frame(t, detections=Detections.from_labels(image.pixels())) for t, image in enumerate(truth.markers))


def flawed_masks(population: Population, flaws: Flaws) -> Iterator[Frame]:
    """Frames that bring the masks of a simulated detector with these flaws."""
    return (Frame(t, detections=seen.detections) for t, seen in enumerate(observations(population, flaws, masks=True)))


def rendered(name: str, seed: int) -> Iterator[Frame]:
    """The frames of one of the demos."""
    return (Frame(t, picture.image) for t, picture in enumerate(DEMOS[name](seed)))


def with_wrong_options(case: Case, cache: Path) -> Iterator[Case]:
    """The case as it is, and its first frames with the other model and with wrong diameters."""
    yield case
    _, found = detected(case, cache)[SHORT_FRAMES - 1]
    areas_px = found.detections.area_px
    diameter_px = 2 * np.sqrt(np.median(areas_px) / np.pi) if len(areas_px) else 30
    for words, (model, factor) in WRONG_OPTIONS.items():
        if model != found.model_name:
            given_px = None if model else max(8, round(factor * diameter_px))
            name = f"{case.name}, {words}"
            yield replace(case, name=name, truth=shortened(case.truth), model=model, diameter_px=given_px)


def real_cases(movies: list[Movie], cache: Path) -> Iterator[Case]:
    """Each real movie, with no option and with wrong ones."""
    for movie in movies:
        frames = partial(frames_of, sorted(tiff_files(movie.images)))
        yield from with_wrong_options(Case(str(movie), frames, movie.truth, movie.margin_px), cache)


def small_population(kind: str, rng: np.random.Generator) -> Population:
    """The first one drawn that begins with few enough cells to be quick."""
    while True:
        population = KINDS[kind](rng)
        if len(next(snapshots(population)).bodies) <= MOST_CELLS:
            return population


def simulated_cases(seed: int, cache: Path, scratch: Path) -> Iterator[Case]:
    """Each demo with no option and with wrong ones, and each kind of cell from true and from flawed masks."""
    for name, demo in DEMOS.items():
        truth = written(((picture.labels, picture.truth) for picture in demo(seed)), scratch)
        yield from with_wrong_options(Case(f"demo {name} {seed}", partial(rendered, name, seed), truth), cache)
    for number, kind in enumerate(KINDS):
        population = small_population(kind, np.random.default_rng([seed, number]))
        truth = written(label_images(population), scratch)
        yield Case(f"{kind} {seed}, true masks", partial(true_masks, truth), truth)
        for words, flaws in FLAWS.items():
            yield Case(f"{kind} {seed}, {words}", partial(flawed_masks, population, flaws), truth)


def detected(case: Case, cache: Path) -> list:
    """Each frame's image and what was found in it."""
    file = cache / f"{case.name}.pickle"
    if not file.exists():
        tracker = Tracker(Settings(diameter_px=case.diameter_px), case.model, "cpu")
        frames = itertools.islice(case.frames(), len(case.truth.markers))
        file.write_bytes(pickle.dumps([(frame.image, tracker.detect(frame)) for frame in frames]))
    return pickle.loads(file.read_bytes())


def run(case: Case, cache: Path) -> tuple[float, Grader]:
    """The run's TRA, and its grader."""
    frames = detected(case, cache)
    tracker = Tracker(Settings(diameter_px=case.diameter_px), "nuclei", "cpu")
    grader = Grader(has_own_cells=frames[0][1].model_name is None)
    committed = []
    for image, found in [*frames, (None, None)]:
        update = tracker.link(found) if found else tracker.finish()
        grade_step(grader, update, found, image)
        if grader.is_ready():
            grader.judge(update.provisional)
        committed.append(update.committed)
    rows = Rows.concat(committed)
    slices = as_slices([found.detections for _, found in frames])
    slices = [replace(piece, rows=rows[rows.frame == piece.frame]) for piece in slices]
    return evaluate(slices, case.truth, case.margin_px, score_outlines=False).scores["TRA"] or 0.0, grader


def main(cache: Path) -> None:
    cache.mkdir(parents=True, exist_ok=True)
    tally = Counter()

    def rows(part: str, scratch: Path) -> Iterator[list[str]]:
        for case in itertools.chain(real_cases(MOVIES[part], cache), simulated_cases(SEEDS[part], cache, scratch)):
            tra, grader = run(case, cache)
            quality = grader.judge()
            tally[part, next(band for band, least in BANDS.items() if tra > least), quality.grade] += 1
            yield [case.name, f"{tra:.3f}", quality.grade, quality.reason.partition(". ")[0]]

    for part in MOVIES:
        with tempfile.TemporaryDirectory() as scratch:
            print_table(f"The {part} runs", ["Run", "TRA", "Grade", "First reason"], rows(part, Path(scratch)))
    counts = ([part, band, *(tally[part, band, grade] for grade in GRADES)] for part in MOVIES for band in BANDS)
    print_table("Grades by TRA", ["Runs", "TRA", *GRADES], counts)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
