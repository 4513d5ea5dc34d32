"""Reads a folder with images/, and with masks/, boxes.csv or clicks.csv."""

from pathlib import Path

import numpy as np

from streamtrack.columns import Array, Floats
from streamtrack.ellipses import covariance_from_axes
from streamtrack.errors import StreamtrackError
from streamtrack.painting import paint_ellipses
from streamtrack.sources.axes import Choice
from streamtrack.sources.movies.tiff import SUFFIXES
from streamtrack.training.datasets.annotated import Annotated, DataSet, planes_of
from streamtrack.training.datasets.reading import read_image, read_outlines
from streamtrack.training.datasets.tables import read_table

PICTURE_SUFFIXES = (*SUFFIXES, ".png", ".jpg", ".jpeg")


def read_image_folder(folder: Path, choice: Choice) -> DataSet:
    """The annotated pictures. One that no annotation mentions may simply not have been done yet, and is left out."""
    images = _files_by_stem(folder / "images")
    masks = _files_by_stem(folder / "masks")
    boxes = _optional_table(folder / "boxes.csv", ("x", "y", "width", "height", "angle"), images)
    clicks = _optional_table(folder / "clicks.csv", ("x", "y"), images)
    strays = sorted(masks.keys() - images.keys())
    if strays:
        raise StreamtrackError(f"{masks[strays[0]]} has no picture of the same name in images/. Rename it.")
    # With clicks, the masks may hold only a few of the cells, and so do not make a picture annotated.
    names = clicks.keys() if (folder / "clicks.csv").exists() else masks.keys() | boxes.keys()
    pictures = []
    for name in sorted(names):
        pictures += _read_annotated(images[name], masks.get(name), boxes.get(name), clicks.get(name), choice)
    if not pictures:
        raise StreamtrackError(f"No picture in {folder / 'images'} is annotated. Add masks/, boxes.csv or clicks.csv.")
    return DataSet(pictures)


def _read_annotated(
    file: Path, mask_file: Path | None, boxes: Floats | None, clicks_xy: Floats | None, choice: Choice
) -> list[Annotated]:
    """The one plane of a picture, or the planes of a stack."""
    image = read_image(file, choice)
    if image.ndim == 3:
        if mask_file is None or clicks_xy is not None:
            raise StreamtrackError(f"{file} is a stack. Give it a 3D mask, or choose its plane with --z.")
        return planes_of(image, read_outlines(mask_file, image.shape, choice))
    for rows in (boxes, clicks_xy):
        if rows is not None and ((rows[:, :2] < -1) | (rows[:, :2] > image.shape[::-1])).any():
            raise StreamtrackError(f"A point lies outside {file}. Give x and y in pixels, from the top left.")
    if mask_file is not None:
        outlines = read_outlines(mask_file, image.shape, choice)
    elif boxes is not None:
        outlines = _paint_boxes(boxes, image.shape, file)
    else:
        outlines = np.zeros(image.shape, np.int32)
    return [Annotated(image, outlines, None if clicks_xy is None else clicks_xy[:, ::-1])]


def _paint_boxes(boxes: Floats, shape: tuple[int, ...], file: Path) -> Array:
    """A label image of the ellipses that are inscribed in the boxes."""
    x, y, width, height, angle_deg = boxes.T
    if (np.minimum(width, height) < 1).any():
        raise StreamtrackError(f"A box on {file} is under a pixel wide. Give sizes in pixels.")
    return paint_ellipses(np.column_stack([y, x]), covariance_from_axes(width, height, np.radians(angle_deg)), shape)


def _optional_table(file: Path, columns: tuple[str, ...], images: dict[str, Path]) -> dict[str, Floats]:
    return read_table(file, columns, set(images)) if file.exists() else {}


def _files_by_stem(folder: Path) -> dict[str, Path]:
    files = sorted(folder.glob("[!.]*"))
    return {file.stem.casefold(): file for file in files if file.suffix.lower() in PICTURE_SUFFIXES}
