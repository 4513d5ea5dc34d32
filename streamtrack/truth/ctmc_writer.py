"""Writes ground truth in CTMC's layout, which `truth.ctmc` describes."""

from io import BytesIO
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import tifffile

from streamtrack.atomic import replace_file
from streamtrack.columns import Array, Ints
from streamtrack.ellipses import half_extents
from streamtrack.sources.folder import seqinfo
from streamtrack.sources.folder.seqinfo import SeqInfo, is_sequence
from streamtrack.truth.cells import BOX, KINDS, Cells
from streamtrack.truth.ctmc import BOXES, FORMAT, LINEAGE, SHAPE_COLUMNS, SHAPES
from streamtrack.truth.ground_truth import GroundTruth
from streamtrack.truth.lineage import shift_frames

INI_SPELLING = {name.lower(): name for name in ("imDir", "frameRate", "seqLength", "imWidth", "imHeight", "imExt")}


def write_ctmc(truth: GroundTruth, folder: Path) -> None:
    """Write the text files, each of them atomically. What an existing seqinfo.ini says of the images is kept."""
    cells = truth.cells.in_order()
    tracks = shift_frames(truth.tracks.reshape(-1, 4), 1)
    # In this order, a folder that is left half written can still be read.
    _write(folder / SHAPES, _shapes_csv(cells))
    _write(folder / LINEAGE, _csv(list(tracks.T), separator=" "))
    _write(folder / BOXES, _boxes_csv(cells))
    _write(folder / seqinfo.NAME, _ini_text(truth, folder).encode())


def picture_file(folder: Path, frame: int) -> Path:
    """Return the file in which `write_picture` stores a frame."""
    return folder / "img1" / f"{frame + 1:06}.tif"


def write_picture(folder: Path, frame: int, image: Array) -> None:
    """Store the image of a frame without loss."""
    content = BytesIO()
    tifffile.imwrite(content, image, photometric="minisblack", compression="zlib", maxworkers=1)
    _write(picture_file(folder, frame), content.getvalue())


def _boxes_csv(cells: Cells) -> bytes:
    size_px = 2 * half_extents(cells.covariance_px2)
    # Pixels count from 1, and a box begins half a pixel before the centre of its first pixel.
    top, left = (cells.centre_px + 1.5 - size_px / 2).T.round(4)
    height, width = size_px.T.round(4)
    confidence = np.ones(len(cells), np.int64)
    unused = np.full(len(cells), -1)
    return _csv([cells.frame + 1, cells.track_id, left, top, width, height, confidence, unused, unused])


def _shapes_csv(cells: Cells) -> bytes:
    cells = cells[cells.kind != BOX]
    covariance = cells.covariance_px2
    correlation = covariance[:, 0, 1] / np.sqrt(covariance[:, 0, 0] * covariance[:, 1, 1])
    header = ",".join(SHAPE_COLUMNS) + "\n"
    kind_names = pa.array(KINDS).take(cells.kind)
    return header.encode() + _csv([cells.frame + 1, cells.track_id, kind_names, correlation.round(8)])


def _ini_text(truth: GroundTruth, folder: Path) -> str:
    sequence = {"name": "", "imdir": "img1", "imext": ".tif"}
    if is_sequence(folder):
        sequence |= SeqInfo.of(folder).sections.get("sequence", {})
    if truth.frame_rate:
        sequence["framerate"] = f"{truth.frame_rate:g}"
    sequence["name"] = " ".join(truth.name.split())
    sequence["seqlength"] = str(truth.length)
    if truth.shape:
        sequence["imwidth"] = str(truth.shape[1])
        sequence["imheight"] = str(truth.shape[0])

    additions = {"format": str(FORMAT), "partial": str(truth.partial).lower()}
    if len(truth.unfinished):
        additions["unfinished"] = _as_spans(np.unique(truth.unfinished) + 1)
    return _ini_section("Sequence", sequence) + "\n" + _ini_section("streamtrack", additions)


def _ini_section(name: str, values: dict[str, str]) -> str:
    lines = [f"{INI_SPELLING.get(key, key)}={value}\n" for key, value in values.items()]
    return f"[{name}]\n" + "".join(lines)


def _as_spans(frames: Ints) -> str:
    """Write the frames 1, 2 and 5 as "1-2 5-5"."""
    spans = np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1)
    return " ".join(f"{span[0]}-{span[-1]}" for span in spans)


def _csv(columns: list[Array], separator: str = ",") -> bytes:
    table = pa.table(columns, names=[str(number) for number in range(len(columns))])
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style="none")
    content = BytesIO()
    pyarrow.csv.write_csv(table, content, options)
    return content.getvalue()


def _write(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    replace_file(file, content, durable=True)
