"""A run as an annotated sequence, and a sequence as the frames of a run."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from streamtrack.columns import Array, Ints
from streamtrack.detections import Detections
from streamtrack.errors import StreamtrackError
from streamtrack.footage import Footage
from streamtrack.runs.reader import Run
from streamtrack.runs.slices import FrameSlice
from streamtrack.truth.sequence import CLICK, ELLIPSE, Cells, Sequence, tracks_of
from streamtrack.updates import Rows


def read_run(run: Run, name: str) -> Sequence:
    """The position of this name, as it stands. One that is still being tracked is partial."""
    position = run.positions()[name]
    facts = position.facts()
    read = from_slices(f"{run.path.resolve().name}/{name}", position.slices())

    def outlines(frame: int) -> Array:
        (piece,) = position.slices(masks=True, start=frame, stop=frame + 1)
        return _painted(piece)

    masked = any(piece.detections.masks is not None for piece in position.slices(0, True, *_first_frame(read.cells)))
    if position.of_points():
        read = replace(read, cells=replace(read.cells, kind=np.full(len(read.cells), CLICK)))
    # The source is only opened once a picture is wanted.
    footage = functools.cache(lambda: Footage.of_run(run, name))
    read = replace(read, picture=lambda frame: footage().image(frame), outlines=outlines if masked else None)
    return replace(read, partial=not facts["finished"])


def from_slices(name: str, slices: Iterable[FrameSlice], outlined: bool = False) -> Sequence:
    """If `outlined`, the masks are kept."""
    parts, kept, shape, length = list[Rows](), dict[int, FrameSlice](), None, 0
    for piece in slices:
        if piece.rows.centre_px.shape[1] != 2:
            raise StreamtrackError(f"{name} is in 3D, and boxes are flat. Use annotations in the challenge's layout.")
        parts.append(piece.rows)
        shape, length = piece.shape or shape, piece.frame + 1
        if outlined:
            kept[piece.frame] = piece
    cells, parents = Cells.none(), {}
    if parts:
        rows = Rows.concat(parts)
        frame, ids = rows.frame.astype(np.int64), rows.track_id.astype(np.int64)
        cells = Cells(frame, ids, rows.centre_px, rows.covariance_px2, np.full(len(rows), ELLIPSE)).in_order()
        parents = dict(zip(ids.tolist(), rows.parent_id.tolist(), strict=True))
    masked = any(piece.detections.masks is not None for piece in kept.values())
    size, outlines = (shape[0], shape[1]) if shape else None, (lambda t: _painted(kept[t])) if masked else None
    return Sequence(name, length, size, cells, tracks_of(cells, parents), outlines=outlines)


def as_slices(sequence: Sequence, length: int, shape: tuple[int, ...] | None) -> Iterator[FrameSlice]:
    """Each cell is a row with a detection of its own."""
    for t in range(length):
        cells = sequence.cells.in_frame(t)
        found = Detections.from_ellipses(cells.centre_px, cells.covariance_px2, shape=shape)
        yield FrameSlice(t, True, rows_of(cells, sequence.parents_of(cells.track_id)), found)


def rows_of(cells: Cells, parent_id: Ints) -> Rows:
    own = np.arange(len(cells)) - cells.frame.searchsorted(cells.frame)
    detections, sure = np.column_stack([own, np.full(len(own), -1)]), np.ones(len(own))
    return Rows(
        cells.frame, cells.track_id, parent_id, cells.centre_px, cells.covariance_px2, detections, sure == 0, sure
    )


def _painted(piece: FrameSlice) -> Array:
    return piece.paint(piece.rows.track_id.astype(np.int32))


def _first_frame(cells: Cells) -> tuple[int, int]:
    return (int(cells.frame[0]), int(cells.frame[0]) + 1) if len(cells) else (0, 0)
