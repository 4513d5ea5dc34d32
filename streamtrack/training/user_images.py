"""Prepares a user's annotated pictures for training: the model to start from, what to hold out, how to vary them."""

import math
from collections.abc import Sequence

import numpy as np

from streamtrack.detection import scout
from streamtrack.detection.detector import Detector
from streamtrack.detection.model import Model
from streamtrack.detection.model_format import Light
from streamtrack.detection.pyramid import pyramid_of
from streamtrack.errors import StreamtrackError
from streamtrack.settings import Settings
from streamtrack.training import arrangements, nuclei, whole_cells
from streamtrack.training.datasets import Annotated, DataSet
from streamtrack.training.examples import PictureSource, each_of, mixed
from streamtrack.training.label_images import TrainingImage, complete, outlined_diameter

MOST_HELD_OUT = 12
"""The most pictures that are held out of one data set."""


def bundled_model_for(pictures: Sequence[Annotated], light: Light, given_px: float | None) -> str:
    """The name of the bundled model to start from."""
    if light == "transmitted":
        return "cells"
    sample = pictures[:: len(pictures) // 5 + 1]
    diameter_px = given_px or outlined_diameter(sample)
    all_guesses = [scout.guess(pyramid_of(picture.image), diameter_px) for picture in sample]
    kinds = [guesses[0].kind for guesses in all_guesses if guesses]
    return "cells" if kinds.count("cells") > kinds.count("nuclei") else "nuclei"


def training_images(data: DataSet, given_px: float | None, guide: Model | None) -> list[TrainingImage]:
    """The pictures of a set with their annotations completed. `guide` is a model that can see such cells."""
    diameter_px = given_px or outlined_diameter(data.pictures)
    if diameter_px is None and guide:
        estimating = Detector(guide, Settings())
        estimating.detect(data.pictures[0].image)
        diameter_px = estimating.diameter_px
    if diameter_px is None:
        raise StreamtrackError("There is no outline to measure the cells by. Add a few masks, or give --diameter.")
    detector = Detector(guide, Settings(diameter_px=max(diameter_px, 4))) if guide else None
    images = []
    for picture in data.pictures:
        # Single pictures may differ in magnification, so one that has all of its outlines is measured by them.
        measured_px = None
        if picture.clicks is None and given_px is None:
            measured_px = picture.diameter_px or outlined_diameter([picture])
        images.append(complete(picture, measured_px or diameter_px, detector))
    return images


def held_out_indices(data_sets: Sequence[DataSet]) -> list[int]:
    """Choose a tenth of each set to score the model on. The indices count through the pictures of all sets.

    From a movie one stretch of frames is taken, since neighbouring frames are alike.
    """
    held_out: list[int] = []
    first = 0
    for data in data_sets:
        size = len(data.pictures)
        if size > 1:
            count = min(MOST_HELD_OUT, math.ceil(size / 10))
            ranks = np.arange(count)
            indices = size // 2 + ranks if data.lineage else size // 20 + ranks * size // count
            held_out += (first + indices).tolist()
        first += size
    return held_out


def smallest_area_share(images: Sequence[TrainingImage]) -> float:
    """The area of the smallest annotated cells, as a share of the median one's."""
    sample = images[:: len(images) // 50 + 1]
    areas = np.concatenate([np.bincount(image.labels.ravel())[1:] for image in sample])
    areas = areas[areas > 0]
    return float(np.percentile(areas, 2) / np.median(areas)) if len(areas) else 0.0


def source_of(images: Sequence[TrainingImage], light: Light, rng: np.random.Generator) -> PictureSource:
    """The user's pictures, with simulated ones that keep the model from forgetting what those happen to lack."""
    unchanged = each_of(images, nuclei.piece_of)
    if light == "fluorescence":
        return mixed((0.4, unchanged), (0.35, each_of(images, nuclei.augmented)), (0.25, nuclei.simulated))
    fields = [arrangements.animal_cells(rng) for _ in range(20)]
    return mixed(
        (0.5, unchanged), (0.4, each_of(images, whole_cells.augmented)), (0.1, each_of(fields, whole_cells.rendered))
    )
