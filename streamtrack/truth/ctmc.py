"""CTMC's layout, which is MOTChallenge's with a lineage. Frames and pixels count from 1.

seqinfo.ini           the length and size; under [streamtrack], the additions' format, `partial` and `unfinished`
img1/000001.jpg ...   the frames
gt/gt.txt             frame, id, left, top, width, height
TRA/man_track.txt     id, first frame, last frame, parent
gt/shapes.csv         an addition: the boxes that stand for an ellipse or a click

An ellipse is its box and one more number, the correlation of x and y over its pixels. So gt.txt alone says where
cells are, and a change to it cannot contradict shapes.csv.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import tifffile

from streamtrack.atomic import replace_file
from streamtrack.columns import Array, Ints
from streamtrack.ellipses import half_extents
from streamtrack.errors import StreamtrackError
from streamtrack.footage import Footage
from streamtrack.linking.motion import median
from streamtrack.linking.neighbours import MOST_ON_A_SPOT, piled
from streamtrack.runs.corrections.journal import Journal
from streamtrack.sources.axes import Choice
from streamtrack.sources.challenge import read_tracks
from streamtrack.sources.folder import listing, seqinfo
from streamtrack.sources.folder.seqinfo import SeqInfo, is_sequence
from streamtrack.sources.folder.sequence_listing import SequenceListing
from streamtrack.sources.folder.source import FolderSource
from streamtrack.sources.tables.columns import MOT, Table
from streamtrack.sources.tables.spreadsheet import Sheet
from streamtrack.truth.completeness import unfinished_frames
from streamtrack.truth.keyframes import JOURNAL, Drawn
from streamtrack.truth.sequence import BOX, KINDS, Cells, Sequence, tracks_of
from streamtrack.units import Calibration

FORMAT = 1
MAX_BYTES = 2**29
BOXES, LINEAGE, SHAPES = "gt/gt.txt", "TRA/man_track.txt", "gt/shapes.csv"
SHAPE_COLUMNS = ("frame", "id", "kind", "correlation")
SPELLED = {name.lower(): name for name in ("imDir", "frameRate", "seqLength", "imWidth", "imHeight", "imExt")}


def read_ctmc(folder: Path) -> Sequence:
    if not is_sequence(folder):
        raise StreamtrackError(f"There is no {seqinfo.NAME} in {folder}. Give a sequence's folder, such as 3T3-run01.")
    info = SeqInfo.of(folder)
    ours = info.sections.get("streamtrack", {})
    if ours.get("format", str(FORMAT)) != str(FORMAT):
        raise StreamtrackError(
            f"{folder} is in format {ours['format']}, and this version reads format {FORMAT}. Update streamtrack."
        )
    name, boxes, lineage = folder.resolve().name, folder / BOXES, folder / LINEAGE
    if boxes.is_file():
        read = read_mot(boxes, lineage, info.length)
        # The annotation tool's files are one edit apart if it was stopped between them.
        if not ours and lineage.is_file() and bool(len(read.cells)) != bool(len(_listed(lineage))):
            raise StreamtrackError(f"Of {BOXES} and {LINEAGE} in {folder}, one is empty. Copy it again.")
        if (folder / SHAPES).is_file():
            read = replace(read, cells=_with_shapes(read.cells, folder / SHAPES))
    elif lineage.is_file():
        read = Sequence(name, info.length, None, Cells.none(), _listed(lineage), boxless=True)
    else:
        raise StreamtrackError(f"{folder} has no {BOXES}. Give a sequence that is annotated.")
    partial = ours.get("partial", "").lower() == "true"
    read = replace(read, name=name, length=info.length, shape=info.shape, frame_rate=info.frame_rate)
    return replace(
        read, picture=_pictures(folder, info), partial=partial, unfinished=_unfinished(ours, folder, info.length)
    )


def read_mot(boxes: Path, lineage: Path, length: int | None = None) -> Sequence:
    """Rows of tracked boxes. The lineage, which may be absent, gives only parents: the boxes give the spans."""
    cells, listed = _read_boxes(boxes, length), _listed(lineage) if lineage.is_file() else np.zeros((0, 4), np.int64)
    tracks = tracks_of(cells, dict(listed[:, [0, 3]].tolist()))
    born = tracks[tracks[:, 3] > 0]
    if (early := born[:, 1] <= tracks[tracks[:, 0].searchsorted(born[:, 3]), 2]).any():
        child, _, _, parent = born[early][0]
        raise StreamtrackError(
            f"{lineage} makes {parent} the parent of {child}, but in {boxes.name} it has not ended when {child} "
            "begins. Correct either."
        )
    unlisted = int((~np.isin(tracks[:, 0], listed[:, 0])).sum()) * lineage.is_file()
    return Sequence(boxes.stem, int(cells.frame.max(initial=-1)) + 1, None, cells, tracks, unlisted=unlisted)


def write_ctmc(sequence: Sequence, folder: Path) -> None:
    """Each file is replaced whole. What an existing seqinfo.ini says of the images is kept."""
    cells = sequence.cells.in_order()
    sizes = 2 * half_extents(cells.covariance_px2)
    (top, left), (height, width) = (cells.centre_px + 1.5 - sizes / 2).T.round(4), sizes.T.round(4)
    one = np.ones(len(cells), np.int64)
    other = cells[cells.kind != BOX]
    spread = other.covariance_px2
    correlation = (spread[:, 0, 1] / np.sqrt(spread[:, 0, 0] * spread[:, 1, 1])).round(8)
    shapes = _csv([other.frame + 1, other.track_id, pa.array(KINDS).take(other.kind), correlation])
    # In this order, a folder that is left half written still reads.
    _replace(folder / SHAPES, f"{','.join(SHAPE_COLUMNS)}\n".encode() + shapes)
    _replace(folder / LINEAGE, _csv(list((sequence.tracks.reshape(-1, 4) + np.array([0, 1, 1, 0])).T), " "))
    _replace(folder / BOXES, _csv([cells.frame + 1, cells.track_id, left, top, width, height, one, -one, -one]))
    _replace(folder / seqinfo.NAME, _ini(sequence, folder).encode())


def picture_file(folder: Path, frame: int) -> Path:
    """Where `write_picture` puts it."""
    return folder / "img1" / f"{frame + 1:06}.tif"


def write_picture(folder: Path, frame: int, image: Array) -> None:
    tifffile.imwrite(content := BytesIO(), image, photometric="minisblack", compression="zlib", maxworkers=1)
    _replace(picture_file(folder, frame), content.getvalue())


def _listed(lineage: Path) -> Ints:
    return read_tracks(lineage) - np.array([0, 1, 1, 0], np.int64)


def _read_boxes(file: Path, length: int | None) -> Cells:
    if file.stat().st_size > MAX_BYTES:
        raise StreamtrackError(f"{file} is over {MAX_BYTES >> 20} MB, which is ten million boxes. Score it in parts.")
    if file.stat().st_size < 1000 and not file.read_bytes().strip():
        return Cells.none()
    table = Table(file, Calibration(), MOT[:6])
    if table.sheet.has_header and not ("label" in table and "left" in table and "frame" in table):
        raise StreamtrackError(f"{file} must have MOTChallenge's columns: frame, id, left, top, width, height.")
    frame, ids = table.frames(length), table.numbers("label")
    if (bad := (ids % 1 != 0) | (ids < 1) | (ids >= 10**9)).any():
        table.sheet.refuse(int(bad.argmax()), "has an id that is no whole number from 1. Give tracks, not detections.")
    if (twice := pd.DataFrame({"frame": frame, "id": ids}).duplicated().to_numpy()).any():
        table.sheet.refuse(int(twice.argmax()), "gives a track a second box in one frame. Keep one.")
    for role in filter(table.__contains__, ("left", "top", "width", "height")):
        if (far := np.abs(table.numbers(role)) > seqinfo.MAX_SIDE_PX).any():
            table.sheet.refuse(int(far.argmax()), f"has a {role} of over {seqinfo.MAX_SIDE_PX:,} pixels. Correct it.")
    covariance = table.covariances(2, 1)
    assert covariance is not None
    centre = table.centres()[:, -2:]
    if (one := piled(np.column_stack([frame, centre / median(2 * half_extents(covariance).min(axis=1))]))) is not None:
        table.sheet.refuse(one, f"is one of over {MOST_ON_A_SPOT:,} boxes on one spot. Give each cell once.")
    return Cells(frame, ids.astype(np.int64), centre, covariance, np.full(len(ids), BOX)).in_order()


def _with_shapes(cells: Cells, file: Path) -> Cells:
    sheet = Sheet(file, lambda names: set(SHAPE_COLUMNS) <= set(names), f"the columns {', '.join(SHAPE_COLUMNS)}")
    kind, correlation = pd.Index(KINDS).get_indexer(pd.Index(sheet.text("kind"))), sheet.numbers("correlation")
    if (bad := (kind < 0) | ~(np.abs(correlation) < 1)).any():
        sheet.refuse(int(bad.argmax()), f"needs a kind ({', '.join(KINDS)}) and a correlation between -1 and 1.")
    keys = pd.MultiIndex.from_arrays([sheet.numbers("frame") - 1, sheet.numbers("id")])
    row = pd.MultiIndex.from_arrays([cells.frame, cells.track_id]).get_indexer(keys)
    row, kind, correlation = row[row >= 0], kind[row >= 0], correlation[row >= 0]
    kinds, spread = cells.kind.copy(), cells.covariance_px2.copy()
    kinds[row] = kind
    spread[row, 0, 1] = spread[row, 1, 0] = correlation * np.sqrt(spread[row, 0, 0] * spread[row, 1, 1])
    return replace(cells, covariance_px2=spread, kind=kinds)


def _unfinished(ours: dict[str, str], folder: Path, length: int) -> Ints:
    flagged = np.zeros(length, bool)
    for span in ours.get("unfinished", "").split():
        if not (ends := re.fullmatch(r"([1-9]\d{0,8})-(\d{1,9})", span)):
            raise StreamtrackError(f"{folder / seqinfo.NAME} gives {span[:40]!r} as unfinished. Give frames as 5-9.")
        flagged[int(ends[1]) - 1 : int(ends[2])] = True
    # The journal has the last word, since an earlier version may have listed too few.
    drawn = Journal(folder / JOURNAL, Drawn).read().tracks
    return np.union1d(np.flatnonzero(flagged), unfinished_frames({k: track for k, track in drawn.items() if track}))


def _pictures(folder: Path, info: SeqInfo) -> Callable[[int], Array | None] | None:
    """Read as `track` reads them, so that a model learns from what it will be shown."""
    if not (info.images.is_dir() and listing.files_in(info.images, "*", listing.SUFFIXES)):
        return None
    footage = Footage(lambda: FolderSource(SequenceListing(info.images, "*", None, []), "", Choice(), None))

    def picture(frame: int) -> Array | None:
        image = footage.image(frame)
        if image is not None and image.shape != (info.shape or image.shape):
            raise StreamtrackError(
                f"Frame {frame + 1} of {folder} has shape {image.shape}, but {seqinfo.NAME} says {info.shape}. "
                "Give the images that were annotated."
            )
        return image

    return picture


def _ini(sequence: Sequence, folder: Path) -> str:
    sections = SeqInfo.of(folder).sections if is_sequence(folder) else {}
    stated = {"name": "", "imdir": "img1", "imext": ".tif"} | sections.get("sequence", {})
    if sequence.frame_rate:
        stated["framerate"] = f"{sequence.frame_rate:g}"
    stated |= {"name": " ".join(sequence.name.split()), "seqlength": str(sequence.length)}
    if sequence.shape:
        stated |= {"imwidth": str(sequence.shape[1]), "imheight": str(sequence.shape[0])}
    ours = {"format": str(FORMAT), "partial": str(sequence.partial).lower()}
    if len(frames := np.unique(sequence.unfinished) + 1):
        spans = np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1)
        ours["unfinished"] = " ".join(f"{span[0]}-{span[-1]}" for span in spans)
    return "\n".join(
        f"[{name}]\n" + "".join(f"{SPELLED.get(key, key)}={value}\n" for key, value in own.items())
        for name, own in {"Sequence": stated, "streamtrack": ours}.items()
    )


def _csv(columns: list[Array], separator: str = ",") -> bytes:
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style="none")
    pyarrow.csv.write_csv(pa.table(columns, names=list(map(str, range(len(columns))))), text := BytesIO(), options)
    return text.getvalue()


def _replace(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    replace_file(file, content, durable=True)
