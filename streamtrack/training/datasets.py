"""Reads annotated images, in each of the layouts that `streamtrack train` takes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamtrack.columns import Array, Floats
from streamtrack.ellipses import covariance_from_axes, equivalent_diameter
from streamtrack.errors import StreamtrackError
from streamtrack.masks import Masks
from streamtrack.runs.format import is_run, read_run_file
from streamtrack.sources.axes import Choice
from streamtrack.sources.folder.series import arrange
from streamtrack.sources.movies.tiff import SUFFIXES, tiff_files
from streamtrack.training.reading import read_image, read_outlines
from streamtrack.training.tables import read_table
from streamtrack.truth import finding
from streamtrack.truth.cells import CLICK, Cells
from streamtrack.truth.ctc import read_ctc
from streamtrack.truth.ground_truth import GroundTruth
from streamtrack.truth.lineage import born_in_division
from streamtrack.truth.pictures import nearest_pixels, paint_overlapping, read_picture

MOST_FRAMES, MOST_PIXELS = 300, 2**29
"""Of one sequence. All pictures are held in memory, so a longer one is sampled evenly."""
FEWEST_FRAMES = 10
"""The sequences of one folder share twice these limits, but each has this many frames if their pixels allow."""
LEAD_FRAMES = 15
LAYOUTS = (
    "a challenge sequence such as 01 (beside 01_GT), a CTMC sequence, the annotation tool's folder, a run, "
    "or a folder with images/ and masks/, boxes.csv or clicks.csv"
)


@dataclass(frozen=True, eq=False)
class Annotated:
    image: Array
    outlines: Array
    """A label image. Where there are clicks, it may lack any of the cells."""
    clicks: Floats | None = None
    """(N, 2): a point on every cell."""
    blind_border: bool = False
    """Cells near the edge may be unannotated."""
    diameter_px: float | None = None
    """Of the cells, where this picture's outlines do not tell it."""


@dataclass(frozen=True, eq=False)
class Lineage:
    frames: Callable[[], Iterator[tuple[Array, Array]]]
    """Consecutive pictures, each with a label image in which every cell has pixels of its track's number."""
    parents: dict[int, int]
    """Of the tracks that were born in a division."""
    blind_border: bool = False


@dataclass(frozen=True, eq=False)
class DataSet:
    pictures: list[Annotated]
    lineage: Lineage | None = None
    note: str = ""
    """Which frames were left out, in words."""


def read_data(folder: Path, choice: Choice | None = None) -> list[DataSet]:
    """The annotated sets in a folder. `choice` picks the channel and the plane of its picture files."""
    choice = choice or Choice()
    if folder.is_dir() and (whole := folder.resolve()).with_name(f"{whole.name}_GT").is_dir():
        return [_from_challenge(read_ctc(whole), 1, choice, whole)]
    if (folder / "images").is_dir() and not finding.sequences_at(folder):
        return [DataSet(_read_stills(folder, choice))]
    if not (found := finding.sequences_at(folder) or finding.sequences_below(folder)):
        raise StreamtrackError(f"{folder} holds nothing to train on. Give {LAYOUTS}.")
    sets, share = [], min(1, 2 / len(found))
    for read in found.values():
        truth = read()
        sets.append(_from_challenge(truth, share, choice) if truth.markers else _from_sequence(truth, share))
    if not (sets := [one for one in sets if one.pictures]):
        raise StreamtrackError(
            f"{folder} has no annotated frame with its picture. A sequence needs gt/gt.txt and img1/, and a run "
            f"needs its source where it was{_where(folder)}. An unfinished frame does not count."
        )
    return sets


def _where(run: Path) -> str:
    source = is_run(run) and read_run_file(run)["origin"]["source"]
    return f", at {source['path']}" if source else ""


def _step(frames: int, shape: tuple[int, ...], share: float) -> int:
    most = min(max(share * MOST_FRAMES, FEWEST_FRAMES), max(share * MOST_PIXELS / math.prod(shape), 2))
    return max(1, math.ceil(frames / most))


def _from_challenge(truth: GroundTruth, share: float, choice: Choice, folder: Path | None = None) -> DataSet:
    folder = folder or truth.image_folder
    assert folder is not None
    found = arrange(folder, [file.name for file in tiff_files(folder)], True)[0]
    frames = {t: folder / min(own.values()) for series in found.values() for t, own in series.files.items()}
    if list(frames) != list(range(len(truth.markers))):
        raise StreamtrackError(f"{folder} has {len(frames)} frames, but its truth has {len(truth.markers)}.")
    pictures, outlined = [], truth.gold | truth.silver
    shape = read_image(frames[0], choice).shape
    if len(shape) == 3:
        return _from_challenge_volumes(frames, outlined, share, choice)
    step = _step(len(frames), shape, share)
    for t in sorted({*range(0, len(frames), step), *truth.gold} & frames.keys()):
        image = read_image(frames[t], choice)
        outlines = read_picture(outlined[t], image.shape) if t in outlined else np.zeros(image.shape, np.uint16)
        markers = truth.markers[t]
        if markers.shape != image.shape:
            raise StreamtrackError(
                f"{frames[t]} has shape {image.shape}, but its markers have {markers.shape}. "
                "Give the images that were annotated."
            )
        pictures.append(Annotated(image, outlines, markers.centre_px, blind_border=True))

    def movie() -> Iterator[tuple[Array, Array]]:
        return ((read_image(file, choice), truth.markers[t].pixels()) for t, file in frames.items())

    return DataSet(pictures, Lineage(movie, truth.mothers(), blind_border=True))


def _from_challenge_volumes(
    frames: dict[int, Path], outlined: dict[int, Path], share: float, choice: Choice
) -> DataSet:
    """Only volumes with whole masks are used, since a marker says nothing of the planes above and below it."""
    if not outlined:
        raise StreamtrackError(f"{frames[0].parent} holds volumes, and none has a mask. Add 3D masks to its truth.")
    shape = read_image(frames[0], choice).shape
    step = _step(len(outlined) * shape[0], shape[1:], share)
    pictures = []
    for t in sorted(outlined.keys() & frames.keys())[::step]:
        pictures += _planes_of(read_image(frames[t], choice), read_outlines(outlined[t], shape, choice))
    return DataSet(pictures)


def _from_sequence(sequence: GroundTruth, share: float) -> DataSet:
    if (picture := sequence.picture) is None or sequence.lineage_only:
        return DataSet([])
    frames, pictures = sequence.annotated_frames(), []
    for t in frames[:: _step(len(frames), sequence.shape or (1,), share)].tolist():
        if (image := picture(t)) is not None:
            cells = sequence.cells.in_frame(t)
            clicked = cells.kind == CLICK
            outlines = _outlines(sequence, t, cells[~clicked], image.shape)
            pictures.append(Annotated(image, outlines, _points(cells, outlines) if clicked.any() else None))
    return DataSet(pictures, _lineage(sequence, picture), sequence.coverage())


def _outlines(sequence: GroundTruth, frame: int, cells: Cells, shape: tuple[int, ...]) -> Array:
    """Holds each cell's row number plus 1."""
    if sequence.outlines is None:
        return paint_overlapping(cells.centre_px, cells.covariance_px2, shape)
    labels = sequence.outlines(frame)
    return np.where(labels > 0, cells.track_id.searchsorted(labels) + 1, 0).astype(np.int32)


def _points(cells: Cells, outlines: Array) -> Floats:
    """A point on every cell."""
    return np.vstack([cells.centre_px[cells.kind == CLICK], Masks.encode(outlines)[0].moments(outlines.shape)[1]])


def _lineage(sequence: GroundTruth, picture: Callable[[int], Array | None]) -> Lineage | None:
    """From the longest stretch of annotated frames. Cells that are not followed from frame to frame give none."""
    frames, tracks = sequence.annotated_frames(), sequence.tracks
    stretch = max(np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1), key=len)
    if len(stretch) < 3 or 2 * len(tracks) > len(sequence.cells):
        return None
    # Time may run out long before the end, and divisions are what there is least of.
    born = born_in_division(tracks)
    births = born[np.isin(born[:, 1], stretch), 1]
    stretch = stretch[stretch >= (births.min() if len(births) else 0) - LEAD_FRAMES]
    number = np.sort(tracks[:, 0]).searchsorted

    def movie() -> Iterator[tuple[Array, Array]]:
        for t in stretch.tolist():
            if (image := picture(t)) is None:
                return
            cells = sequence.cells.in_frame(t)
            clicked = cells.kind == CLICK
            markers = np.append(0, number(cells.track_id[~clicked]) + 1)
            markers = markers[_outlines(sequence, t, cells[~clicked], image.shape)]
            markers[nearest_pixels(cells.centre_px[clicked], image.shape)] = number(cells.track_id[clicked]) + 1
            yield image, markers

    return Lineage(movie, dict((number(born[:, [0, 3]]) + 1).tolist()))


def _read_stills(folder: Path, choice: Choice) -> list[Annotated]:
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
        image = read_image(images[name], choice)
        if image.ndim == 3:
            if name not in masks or clicks is not None:
                raise StreamtrackError(f"{images[name]} is a stack. Give it a 3D mask, or choose its plane with --z.")
            pictures += _planes_of(image, read_outlines(masks[name], image.shape, choice))
            continue
        for table in (boxes, clicks):
            if table and name in table and ((table[name][:, :2] < -1) | (table[name][:, :2] > image.shape[::-1])).any():
                raise StreamtrackError(
                    f"A point lies outside {images[name]}. Give x and y in pixels, from the top left."
                )
        outlines: Array = np.zeros(image.shape, np.int32)
        if name in masks:
            outlines = read_outlines(masks[name], image.shape, choice)
        elif boxes and name in boxes:
            x, y, width, height, angle = boxes[name].T
            if (np.minimum(width, height) < 1).any():
                raise StreamtrackError(f"A box on {images[name]} is under a pixel wide. Give sizes in pixels.")
            covariance = covariance_from_axes(width, height, np.radians(angle))
            outlines = paint_overlapping(np.column_stack([y, x]), covariance, image.shape)
        pictures.append(Annotated(image, outlines, None if clicks is None else clicks[name][:, ::-1]))
    if not pictures:
        raise StreamtrackError(f"No picture in {folder / 'images'} is annotated. Add masks/, boxes.csv or clicks.csv.")
    return pictures


def _by_stem(folder: Path) -> dict[str, Path]:
    files = sorted(folder.glob("[!.]*"))
    return {file.stem.casefold(): file for file in files if file.suffix.lower() in (*SUFFIXES, ".png", ".jpg", ".jpeg")}


def _planes_of(volume: Array, outlines: Array) -> list[Annotated]:
    """A volume is learned plane by plane. Its cells' width is that of their widest sections."""
    areas = np.array([np.bincount(plane.ravel(), minlength=outlines.max() + 1)[1:] for plane in outlines])
    widest = areas.max(axis=0, initial=0)
    diameter_px = float(np.median(equivalent_diameter(widest[widest > 0], 2))) if widest.any() else None
    return [Annotated(plane, labels, diameter_px=diameter_px) for plane, labels in zip(volume, outlines, strict=True)]
