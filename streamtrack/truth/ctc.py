"""Reads ground truth in the layout of the Cell Tracking Challenge (CTC).

01/t000.tif ...                         the images
01_GT/TRA/man_track000.tif ...          a marker on every cell, holding its track's label
01_GT/TRA/man_track.txt                 label, first frame, last frame, parent
01_GT/SEG/, 01_ST/SEG/ man_seg000.tif   outlines: gold ones for a few cells, silver ones for most
"""

from pathlib import Path

import numpy as np

from streamtrack.errors import StreamtrackError
from streamtrack.sources.folder.numbering import files_by_number
from streamtrack.sources.movies.tiff import read_tiff, tiff_files
from streamtrack.truth.cells import CLICK, Cells
from streamtrack.truth.ground_truth import GroundTruth
from streamtrack.truth.label_image import LabelImage
from streamtrack.truth.lineage import read_tracks, shift_frames

LINEAGE = "man_track.txt"


def marker_folder(path: Path) -> Path | None:
    """Find the folder of the markers, given the 01_GT folder, its TRA folder or a file there, or the image folder."""
    if not path.exists():
        return None
    places = [path / "TRA", path, path.parent]
    if path.name:
        places.append(path.with_name(f"{path.name}_GT") / "TRA")
    return next((place.resolve() for place in places if (place / LINEAGE).is_file()), None)


def sequence_name(markers: Path) -> str:
    """Name the sequence that has this folder of markers, as in Fluo-N2DL-HeLa/01."""
    folder = markers.parent if markers.name == "TRA" else markers
    return f"{folder.parent.name}/{folder.name.removesuffix('_GT')}"


def read_ctc(path: Path) -> GroundTruth:
    """Read the sequence at any path that `marker_folder` accepts.

    Frames count from 0 at the first marker file, whatever number that has. In `cells`, each marker is a click, and
    those of a volume are seen from above.
    """
    folder = marker_folder(path)
    if folder is None:
        raise StreamtrackError(f"There is no TRA/man_track.txt at {path}. Give a folder such as 01_GT.")
    files = files_by_number(tiff_files(folder))
    first_number = min(files, default=0)
    if not files or max(files) - first_number + 1 != len(files):
        raise StreamtrackError(f"{folder} must hold a man_trackNNN.tif for every frame, with none left out.")

    tracks = shift_frames(read_tracks(folder / LINEAGE), -first_number)
    markers = [_read_markers(file) for file in files.values()]
    if not len(tracks) and len(markers[0].labels):
        raise StreamtrackError(f"{folder / LINEAGE} is empty, though cells are marked. Copy it again.")

    gold_folder = folder.parent
    number = gold_folder.name.removesuffix("_GT")
    height, width = markers[-1].shape[-2:]
    return GroundTruth(
        name=sequence_name(folder),
        length=len(markers),
        shape=(height, width),
        cells=Cells.concat([_as_clicks(frame, image) for frame, image in enumerate(markers)]),
        tracks=tracks,
        markers=markers,
        gold=_outline_files(gold_folder, first_number),
        silver=_outline_files(gold_folder.parent / f"{number}_ST", first_number),
        image_folder=gold_folder.parent / number,
    )


def _read_markers(file: Path) -> LabelImage:
    pixels = read_tiff(file)
    if pixels.ndim not in (2, 3):
        raise StreamtrackError(f"{file} has shape {pixels.shape}. Markers must be one plane or one volume of labels.")
    return LabelImage.of(pixels)


def _as_clicks(frame: int, markers: LabelImage) -> Cells:
    count = len(markers.labels)
    return Cells(
        frame=np.full(count, frame),
        track_id=markers.labels,
        centre_px=markers.centre_px[:, -2:],
        covariance_px2=markers.covariance_px2[:, -2:, -2:],
        kind=np.full(count, CLICK),
    )


def _outline_files(folder: Path, first_number: int) -> dict[int, Path]:
    files = files_by_number(tiff_files(folder / "SEG"))
    return {number - first_number: file for number, file in files.items()}
