"""A table of points, boxes or ellipses as an acquisition."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from natsort import natsorted
from scipy.spatial import cKDTree

from streamtrack.columns import Floats, Ints
from streamtrack.detections import UNSCORED, Detections
from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.settings import Settings
from streamtrack.sources.axes import Layout
from streamtrack.sources.folder.seqinfo import SeqInfo
from streamtrack.sources.given import GivenTable
from streamtrack.sources.limits import MAX_FRAME
from streamtrack.sources.protocol import (
    SOLE_POSITION,
    Description,
    FoundPosition,
    Notice,
    Past,
    ReadFrame,
    Reading,
    Search,
)
from streamtrack.sources.tables.columns import Table, balls
from streamtrack.sources.tables.frames import frames_and_times
from streamtrack.sources.tables.other_columns import Cells
from streamtrack.sources.tables.positions import positions_of
from streamtrack.sources.tables.trackmate import read_trackmate
from streamtrack.units import Calibration

SAMPLE_FRAMES = 50
"""From how many frames the diameter of bare points is estimated."""
MAX_EMPTY_FRAMES = 10_000
"""In a row. Each is tracked, so one mistyped frame number would cost hours."""


@dataclass(frozen=True)
class DetectionTable:
    """A CSV file, a Parquet file or a DataFrame with one row for each cell in each frame."""

    table: Path | GivenTable
    settings: Settings
    label_rows: bool = False
    """Label each detection with its row of the sheet, from 1, whatever ids the table has."""

    def positions(self) -> Search:
        """Yield each field of view in the table."""
        calibration = self.settings.calibration
        table = Table(self.table.rows if isinstance(self.table, GivenTable) else self.table, calibration)
        if table.strays:
            yield Notice(f"Left out, as lying before the table's first frame: {table.strays} of its rows.")
        if not len(table.sheet):
            raise StreamtrackError(f"{table.sheet.file} holds no detections. Check that it was saved whole.")
        centre = table.centres()
        ndim = centre.shape[1]
        covariance = table.covariances(ndim, calibration.voxel_depth or 1)
        bare_points = covariance is None
        if bare_points and (diameter_px := self._given_diameter_px()):
            covariance = balls(np.full(len(centre), diameter_px), ndim, calibration.voxel_depth or 1)
        further = table.further_columns()
        own_labels = table.text("label") if "label" in table else None
        are_times = "frame" not in table or table.frame_word in ("time", "timestamp")
        cells = Cells(str(table.sheet.file), table.moments(), are_times, centre, covariance, own_labels)
        names, position = positions_of(table.sheet, cells, further)
        sequence = SeqInfo.beside(self.table) if table.from_one and isinstance(self.table, Path) else None
        if sequence:
            frame = table.frames(sequence.length)
            times_s = np.full(len(frame), np.nan)
        else:
            frame, times_s = yield from frames_and_times(table, centre, position, calibration.interval_s)
        order = np.lexsort((frame, position))
        _require_no_leap(table, frame, position, order)

        if covariance is None:
            covariance = yield from self._covariances_of_points(centre, frame, position)
        shape = sequence.shape if sequence else None
        scores = yield from _scores(table)
        detections = replace(
            Detections.from_ellipses(centre, covariance, scores, shape),
            label=_row_numbers(table) if self.label_rows else _labels(table),
            carried=_carried(further),
        )
        words = "a table of points" if bare_points else "a table of shapes"
        layout = Layout(shape or (), "", "t" + "zyx"[-ndim:], cells=words, bare_points=bare_points)
        length = sequence.length if sequence else None
        is_renumbered = not table.from_one and not np.array_equal(frame, cells.moment)
        rows_of_positions = np.split(order, position[order].searchsorted(range(1, len(names))))
        for name, rows in natsorted(zip(names, rows_of_positions, strict=True), key=lambda pair: pair[0]):
            source = _Rows(detections.subset(rows), frame[rows], times_s[rows], layout, length, is_renumbered)
            yield FoundPosition(name or SOLE_POSITION, source)

    def _given_diameter_px(self) -> float | None:
        return self.settings.in_pixels().diameter_px if self.settings.diameter_um else self.settings.diameter_px

    def _covariances_of_points(self, centre: Floats, frame: Ints, position: Ints) -> Generator[Notice, None, Floats]:
        """Give all cells one diameter, which their spacing suggests."""
        ndim = centre.shape[1]
        depth = self.settings.calibration.voxel_depth or 1
        distinct_frame = frame + 2 * MAX_FRAME * position  # so that no two positions have neighbouring frames
        diameter_px = _estimate_diameter(centre * [depth, 1, 1][-ndim:], distinct_frame)
        yield Notice(f"The table gives no sizes. From the spacing, cells are {diameter_px:.3g} px wide.")
        return balls(np.full(len(frame), diameter_px), ndim, depth)


@dataclass(frozen=True)
class TrackMateSpots:
    """The spots of a TrackMate file, without its links. It also gives the size of the frames and the units."""

    file: Path

    def positions(self) -> Search:
        """Yield its only position."""
        session = read_trackmate(self.file)
        detections = Detections.from_ellipses(session.centre_px, session.covariance_px2, shape=session.shape)
        detections = replace(detections, label=session.spot_id, carried=_carried(session.features))
        # A file that streamtrack wrote also has the cells that were not seen.
        seen = np.flatnonzero(session.features.get("ESTIMATED", np.zeros(len(detections))) != 1)
        axes = "t" + "zyx"[-session.centre_px.shape[1] :]
        layout = Layout(session.shape or (), "", axes, calibration=session.calibration, cells="TrackMate's spots")
        times_s = np.full(len(seen), np.nan)
        source = _Rows(detections.subset(seen), session.frame[seen], times_s, layout, session.length)
        yield FoundPosition(SOLE_POSITION, source)


@dataclass(frozen=True, eq=False)
class _Rows:
    """One position, in the order of its frames. A frame between its first and last that has no row has no cells."""

    detections: Detections
    frame: Ints
    time_s: Floats
    layout: Layout
    length: int | None
    """If it is known, frames before the first row and after the last have no cells either."""
    is_renumbered: bool = False

    def read(self, start: int, past: Past) -> Reading:
        is_timed = ~np.isnan(self.time_s)
        timed_frames, first_rows = np.unique(self.frame[is_timed], return_index=True)
        times_s = self.time_s[is_timed][first_rows]
        intervals_s = np.diff(times_s) / np.diff(timed_frames)
        intervals_s = intervals_s[intervals_s > 0]
        usual_s = float(np.median(intervals_s)) if len(intervals_s) else None
        layout = replace(self.layout, calibration=Calibration(interval_s=usual_s).over(self.layout.calibration))
        length = self.length or int(self.frame[-1]) + 1
        yield Description(layout, available=length, planned=length, is_renumbered=self.is_renumbered)

        time_of = dict(zip(timed_frames.tolist(), times_s.tolist(), strict=True))
        first = 0 if self.length else int(self.frame[0])
        for t in range(max(start, first), length):
            rows = np.arange(*self.frame.searchsorted([t, t + 1]))
            yield ReadFrame(Frame(t, time_s=time_of.get(t), detections=self.detections.subset(rows)))


def _carried(columns: pd.DataFrame) -> pa.Table | None:
    """Return the columns that the run carries through to its own table, as numbers or text."""
    if columns.empty:
        return None
    types = {name: pa.float64() if column.dtype.kind == "f" else pa.string() for name, column in columns.items()}
    return pa.table({name: pa.array(columns[name], kind, from_pandas=True) for name, kind in types.items()})


def _require_no_leap(table: Table, frame: Ints, position: Ints, order: Ints) -> None:
    leaps = (np.diff(frame[order]) > MAX_EMPTY_FRAMES + 1) & (np.diff(position[order]) == 0)
    if leaps.any():
        table.sheet.refuse(
            int(order[leaps.argmax() + 1]),
            f"comes after more than {MAX_EMPTY_FRAMES:,} frames without a row. Correct its frame. "
            "If that column holds times, name it time_s, time_ms or time_min.",
        )


def _scores(table: Table) -> Generator[Notice, None, Floats | float]:
    if "score" not in table:
        return UNSCORED
    scores = np.nan_to_num(table.numbers("score", required=False), nan=UNSCORED)
    if not np.ptp(scores):  # one value throughout, such as MOTChallenge's 1 or -1, is a placeholder
        return UNSCORED
    if ((scores < 0) | (scores > 1)).any():
        yield Notice("The table's scores do not all lie between 0 and 1, so they are not used.")
        return UNSCORED
    return scores


def _row_numbers(table: Table) -> Ints:
    return np.arange(len(table.sheet)) + 1


def _labels(table: Table) -> Ints:
    """Return the table's own labels if they are whole numbers, and else each row's number from 1."""
    if "label" not in table:
        return _row_numbers(table)
    try:
        stated = table.numbers("label")
    except StreamtrackError:  # they are names
        return _row_numbers(table)
    are_whole = ((stated % 1 == 0) & (stated >= 0) & (stated < 2**53)).all()
    return stated.astype(np.int64) if are_whole else _row_numbers(table)


def _estimate_diameter(centre: Floats, frame: Ints) -> float:
    """The closest cells touch. Where none do, what matters is that a cell moves well under its width in a frame."""
    order = np.argsort(frame, kind="stable")
    centre = centre[order]
    frame = frame[order]
    frames = np.unique(frame)
    gaps: list[float] = []
    steps: list[float] = []
    for t in frames[:: len(frames) // SAMPLE_FRAMES + 1]:
        start, middle, stop = frame.searchsorted([t, t + 1, t + 2])
        points = np.unique(centre[start:middle], axis=0)  # the tree would search points that coincide one by one
        tree = cKDTree(points)
        if len(points) > 1:
            gaps.extend(np.ravel(tree.query(points, [2])[0]))
        if stop > middle:
            steps.extend(np.ravel(tree.query(centre[middle:stop])[0]))
    typical_step = float(np.median(steps)) if steps else 0.0
    touching = float(np.percentile(gaps, 10)) if gaps else np.inf
    return max(min(touching, max(20 * typical_step, 30)), 2 * typical_step, 1e-6)
