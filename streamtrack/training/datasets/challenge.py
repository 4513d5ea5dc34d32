"""Reads a sequence in the layout of the Cell Tracking Challenge."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError
from streamtrack.sources.axes import Choice
from streamtrack.sources.folder.series import arrange
from streamtrack.sources.movies.tiff import tiff_files
from streamtrack.training.datasets.annotated import Annotated, DataSet, Lineage, planes_of, sampling_step
from streamtrack.training.datasets.reading import read_image, read_outlines
from streamtrack.truth.ground_truth import GroundTruth
from streamtrack.truth.pictures import read_picture


def read_challenge(truth: GroundTruth, folder: Path, choice: Choice, share: float) -> DataSet:
    """The frames in `folder`, with their markers as clicks. `share` is as for `sampling_step`."""
    frames = _frame_files(folder)
    if list(frames) != list(range(len(truth.markers))):
        raise StreamtrackError(f"{folder} has {len(frames)} frames, but its truth has {len(truth.markers)}.")
    mask_files = truth.gold | truth.silver
    shape = read_image(frames[0], choice).shape
    if len(shape) == 3:
        return _read_volumes(frames, mask_files, shape, choice, share)

    sampled = range(0, len(frames), sampling_step(len(frames), shape, share))
    pictures = []
    for frame in sorted({*sampled, *truth.gold} & frames.keys()):
        image = read_image(frames[frame], choice)
        markers = truth.markers[frame]
        if markers.shape != image.shape:
            raise StreamtrackError(
                f"{frames[frame]} has shape {image.shape}, but its markers have {markers.shape}. "
                "Give the images that were annotated."
            )
        if frame in mask_files:
            outlines = read_picture(mask_files[frame], image.shape)
        else:
            outlines = np.zeros(image.shape, np.uint16)
        pictures.append(Annotated(image, outlines, markers.centre_px, blind_border=True))

    def movie() -> Iterator[tuple[Array, Array]]:
        for frame, file in frames.items():
            yield read_image(file, choice), truth.markers[frame].pixels()

    return DataSet(pictures, Lineage(movie, truth.mothers()))


def _frame_files(folder: Path) -> dict[int, Path]:
    """The file of each frame, by the number in its name."""
    all_series = arrange(folder, [file.name for file in tiff_files(folder)], True)[0]
    frames = {}
    for series in all_series.values():
        for frame, names in series.files.items():
            frames[frame] = folder / min(names.values())
    return frames


def _read_volumes(
    frames: dict[int, Path], mask_files: dict[int, Path], shape: tuple[int, ...], choice: Choice, share: float
) -> DataSet:
    """Only volumes with whole masks are used, since a marker says nothing of the planes above and below it."""
    if not mask_files:
        raise StreamtrackError(f"{frames[0].parent} holds volumes, and none has a mask. Add 3D masks to its truth.")
    step = sampling_step(len(mask_files) * shape[0], shape[1:], share)
    pictures = []
    for frame in sorted(mask_files.keys() & frames.keys())[::step]:
        pictures += planes_of(read_image(frames[frame], choice), read_outlines(mask_files[frame], shape, choice))
    return DataSet(pictures)
