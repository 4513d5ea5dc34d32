"""Reads annotated images, in each of the layouts that `streamtrack train` takes."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from streamtrack.columns import Array, Floats
from streamtrack.detection.decode import Peaks
from streamtrack.detection.outlines import paint_ellipses
from streamtrack.detections import Detections
from streamtrack.ellipses import covariance_from_axes
from streamtrack.errors import StreamtrackError
from streamtrack.masks import Masks
from streamtrack.sources.challenge import Annotations
from streamtrack.sources.series import arrange
from streamtrack.sources.tiff import SUFFIXES, tiff_files
from streamtrack.training.tables import read_table
from streamtrack.truth.pictures import read_picture

MOST_FRAMES = 300
"""Of one sequence. All pictures are held in memory, so a longer one is sampled evenly."""
LAYOUTS = "a challenge sequence such as 01 (beside 01_GT), or a folder with images/ and masks/, boxes.csv or clicks.csv"


@dataclass(frozen=True, eq=False)
class Annotated:
    image: Array
    outlines: Array
    """A label image. Where there are clicks, it may lack any of the cells."""
    clicks: Floats | None = None
    """(N, 2): a point on every cell."""
    blind_border: bool = False
    """Cells near the edge may be unannotated."""


@dataclass(frozen=True, eq=False)
class DataSet:
    pictures: list[Annotated]
    lineage: Annotations | None = None
    frames: dict[int, Path] = field(default_factory=dict)
    """Every frame of a sequence with lineage."""


def read_data(folder: Path) -> DataSet:
    if (folder / "images").is_dir():
        return DataSet(_read_stills(folder))
    if folder.is_dir() and folder.resolve().with_name(f"{folder.resolve().name}_GT").is_dir():
        return _read_sequence(folder.resolve())
    raise StreamtrackError(f"{folder} holds nothing to train on. Give {LAYOUTS}.")


def _read_sequence(folder: Path) -> DataSet:
    truth, found = Annotations.at(folder), arrange(folder, [file.name for file in tiff_files(folder)], True)[0]
    frames = {t: folder / min(own.values()) for series in found.values() for t, own in series.files.items()}
    if list(frames) != list(range(len(truth.markers))):
        raise StreamtrackError(f"{folder} has {len(frames)} frames, but its truth has {len(truth.markers)}.")
    pictures, outlined = [], truth.gold | truth.silver
    for t in sorted({*range(0, len(frames), -(-len(frames) // MOST_FRAMES)), *truth.gold} & frames.keys()):
        image = read_picture(frames[t])
        outlines = read_picture(outlined[t], image.shape) if t in outlined else np.zeros(image.shape, np.uint16)
        clicks = Masks.encode(read_picture(truth.markers[t], image.shape))[0].moments(image.shape)[1]
        pictures.append(Annotated(image, outlines, clicks, blind_border=True))
    return DataSet(pictures, truth, frames)


def _read_stills(folder: Path) -> list[Annotated]:
    images, masks = _by_stem(folder / "images"), _by_stem(folder / "masks")
    boxes, clicks = (
        read_table(folder / name, columns, set(images)) if (folder / name).exists() else None
        for name, columns in (("boxes.csv", ("x", "y", "width", "height", "angle")), ("clicks.csv", ("x", "y")))
    )
    if strays := sorted(masks.keys() - images.keys()):
        raise StreamtrackError(f"{masks[strays[0]]} has no picture of the same name in images/. Rename it.")
    pictures = []
    # A picture that no annotation mentions may simply not have been done yet, so it is left out.
    for name in sorted(masks.keys() | (boxes or {}).keys() if clicks is None else clicks.keys()):
        image = read_picture(images[name])
        for table in (boxes, clicks):
            if table and name in table and ((table[name][:, :2] < -1) | (table[name][:, :2] > image.shape[::-1])).any():
                raise StreamtrackError(
                    f"A point lies outside {images[name]}. Give x and y in pixels, from the top left."
                )
        outlines: Array = np.zeros(image.shape, np.int32)
        if name in masks:
            outlines = _read_outlines(masks[name], image.shape)
        elif boxes and name in boxes:
            x, y, width, height, angle = boxes[name].T
            if (np.minimum(width, height) < 1).any():
                raise StreamtrackError(f"A box on {images[name]} is under a pixel wide. Give sizes in pixels.")
            covariance = covariance_from_axes(width, height, np.radians(angle))
            outlines = paint_ellipses(Peaks(np.column_stack([y, x]), covariance, np.ones(len(x))), image.shape)
        pictures.append(Annotated(image, outlines, None if clicks is None else clicks[name][:, ::-1]))
    if not pictures:
        raise StreamtrackError(f"No picture in {folder / 'images'} is annotated. Add masks/, boxes.csv or clicks.csv.")
    return pictures


def _by_stem(folder: Path) -> dict[str, Path]:
    files = sorted(folder.glob("[!.]*"))
    return {file.stem.casefold(): file for file in files if file.suffix.lower() in (*SUFFIXES, ".png", ".jpg", ".jpeg")}


def _read_outlines(file: Path, shape: tuple[int, ...]) -> Array:
    labels = read_picture(file, shape)
    try:
        found = Detections.from_labels(labels)
    except StreamtrackError as error:
        raise StreamtrackError(f"{file}: {error}") from error
    if len(found) > 2 and len(set(found.label)) == 1:
        raise StreamtrackError(
            f"{file} is a binary mask, so cells that touch would be learned as one. Give each cell its own number."
        )
    return labels.astype(np.int32)
