"""What the bundled models learn from: the openly licensed sets of the model card, and simulations."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from streamtrack.detection.detector import Detector
from streamtrack.detection.loading import load_network
from streamtrack.settings import Settings
from streamtrack.simulation.specimen import Build
from streamtrack.sources.axes import Choice
from streamtrack.training import arrangements, nuclei, whole_cells
from streamtrack.training.arrangements import Arrangement
from streamtrack.training.collages import collage
from streamtrack.training.datasets import Annotated, read_data
from streamtrack.training.datasets.reading import read_image
from streamtrack.training.examples import PictureSource, each_of, mixed
from streamtrack.training.label_images import TrainingImage, complete, typical_diameter

HOLD_OUT_EVERY = 12
"""One picture in so many is kept out of training."""
SIMULATED_FIELDS = 900
COLLAGES = 700
"""Each source makes its share of so many simulated fields or collages once, and then shows them in ever new ways."""
MYOBLAST_PX = 36.0
"""The width of the cells in the C2C12 set, which has no outlines to measure."""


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
    myoblasts = _myoblasts(data / "phase-c2c12")
    round_cells = training_images_in(data / "dic-bbbc030")
    yeast = training_images_in(data / "phase-yeast")
    rods = training_images_in(data / "bacteria-fluorescent")

    def simulated(make: Callable[[np.random.Generator], Arrangement], share: float) -> tuple[float, PictureSource]:
        fields = [make(rng) for _ in range(math.ceil(share * SIMULATED_FIELDS))]
        return share, each_of(fields, whole_cells.rendered)

    def redrawn(images: list[TrainingImage], build: Build) -> PictureSource:
        return each_of([Arrangement.of(annotated.labels, build) for annotated in images], whole_cells.rendered)

    def crowded(images: list[TrainingImage], share: float, may_turn: bool) -> tuple[float, PictureSource]:
        count = math.ceil(share * COLLAGES)
        fields = [collage(images[index], may_turn, rng) for index in rng.integers(len(images), size=count)]
        return share, each_of(fields, whole_cells.augmented)

    return mixed(
        (0.12, each_of(fibroblasts, whole_cells.augmented)),
        (0.05, each_of(myoblasts, whole_cells.augmented)),
        (0.03, each_of(round_cells, whole_cells.augmented)),
        (0.015, each_of(training_images_in(data / "dic-bbbc009"), whole_cells.augmented)),
        (0.035, each_of(yeast, whole_cells.augmented)),
        (0.025, each_of(rods, whole_cells.augmented)),
        crowded(fibroblasts, 0.08, may_turn=True),
        crowded(round_cells, 0.015, may_turn=False),
        (0.04, redrawn(fibroblasts, "animal")),
        (0.015, redrawn(yeast[::3], "yeast")),
        (0.03, redrawn(rods, "rod")),
        (0.01, whole_cells.empty_field),
        simulated(arrangements.animal_cells, 0.3),
        simulated(arrangements.epithelium, 0.05),
        simulated(arrangements.budding_yeast, 0.06),
        simulated(arrangements.rods_on_a_pad, 0.11),
        simulated(arrangements.rods_in_channels, 0.03),
    )


def _myoblasts(folder: Path) -> list[TrainingImage]:
    """This set marks only the centres of its cells. Their outlines are model-labelled, by the shipped `cells`."""
    guide = Detector(load_network("cells", "cpu", threads=1), Settings(diameter_px=MYOBLAST_PX, min_score=0.25))
    points = pd.read_csv(folder / "points.csv")
    images = []
    for frame, file in list(enumerate(sorted((folder / "images").iterdir())))[::3]:
        image = read_image(file, Choice())
        centres = points.loc[points.frame == frame, ["y", "x"]].to_numpy()
        images.append(complete(Annotated(image, np.zeros(image.shape, np.uint16), centres), MYOBLAST_PX, guide))
    return images


def _pictures(folder: Path) -> list[Annotated]:
    return [picture for data in read_data(folder) for picture in data.pictures]
