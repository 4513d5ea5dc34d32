"""What the bundled models learn from: the openly licensed sets of the model card, and simulations."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from streamtrack.simulation.specimen import Build
from streamtrack.training import arrangements, nuclei, whole_cells
from streamtrack.training.arrangements import Arrangement
from streamtrack.training.datasets import Annotated, read_data
from streamtrack.training.examples import PictureSource, each_of, mixed
from streamtrack.training.label_images import TrainingImage, complete, typical_diameter

HOLD_OUT_EVERY = 12
"""One picture in so many is kept out of training."""
SIMULATED_FIELDS = 900
"""Each source makes its share of so many fields once, and then shows them in ever new ways."""


def held_out(folder: Path) -> list[Annotated]:
    """The pictures of a set that no bundled model learns from."""
    return _pictures(folder)[HOLD_OUT_EVERY - 1 :: HOLD_OUT_EVERY]


def training_images_in(folder: Path) -> list[TrainingImage]:
    """The pictures of a set that are learned from."""
    used = [picture for number, picture in enumerate(_pictures(folder), start=1) if number % HOLD_OUT_EVERY]
    with_cells = [picture for picture in used if picture.outlines.any()]
    return [
        complete(picture, picture.diameter_px or typical_diameter([picture.outlines]), None) for picture in with_cells
    ]


def nucleus_pictures(data: Path, rng: np.random.Generator) -> PictureSource:
    """Fluorescent nuclei. `data` holds a folder for each set."""
    images = training_images_in(data / "nuclei-bbbc038" / "fluorescence") + training_images_in(data / "nuclei-bbbc039")
    return mixed(
        (0.12, each_of(images, nuclei.piece_of)),
        (0.31, each_of(images, nuclei.augmented)),
        (0.02, each_of(training_images_in(data / "nuclei3d-bbbc050" / "train"), nuclei.piece_of)),
        (0.47, nuclei.simulated),
        (0.08, nuclei.faded),
    )


def cell_pictures(data: Path, rng: np.random.Generator) -> PictureSource:
    """Whole cells in transmitted light and in fluorescence. `data` holds a folder for each set."""
    fibroblasts = training_images_in(data / "phase-usiigaci")
    round_cells = training_images_in(data / "dic-bbbc030")
    yeast = training_images_in(data / "phase-yeast")
    rods = training_images_in(data / "bacteria-fluorescent")

    def simulated(make: Callable[[np.random.Generator], Arrangement], share: float) -> tuple[float, PictureSource]:
        fields = [make(rng) for _ in range(math.ceil(share * SIMULATED_FIELDS))]
        return share, each_of(fields, whole_cells.rendered)

    def redrawn(images: list[TrainingImage], build: Build) -> PictureSource:
        return each_of([Arrangement.of(annotated.labels, build) for annotated in images], whole_cells.rendered)

    return mixed(
        (0.19, each_of(fibroblasts, whole_cells.augmented)),
        (0.04, each_of(round_cells, whole_cells.augmented)),
        (0.02, each_of(training_images_in(data / "dic-bbbc009"), whole_cells.augmented)),
        (0.035, each_of(yeast, whole_cells.augmented)),
        (0.015, each_of(rods, whole_cells.augmented)),
        (0.07, redrawn(fibroblasts, "animal")),
        (0.02, redrawn(yeast[::3], "yeast")),
        (0.03, redrawn(rods, "rod")),
        (0.015, whole_cells.empty_field),
        simulated(arrangements.animal_cells, 0.35),
        simulated(arrangements.epithelium, 0.04),
        simulated(arrangements.budding_yeast, 0.07),
        simulated(arrangements.rods_on_a_pad, 0.10),
        simulated(arrangements.rods_in_channels, 0.02),
    )


def _pictures(folder: Path) -> list[Annotated]:
    return [picture for data in read_data(folder) for picture in data.pictures]
