"""A table of points, boxes or ellipses as an acquisition."""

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
from streamtrack.sources.tables.positions import positions_of
from streamtrack.sources.tables.trackmate import read_trackmate
from streamtrack.units import Calibration

SAMPLE_FRAMES = 50
MAX_EMPTY_FRAMES = 10_000
"""In a row. Each is tracked, so one mistyped frame number would cost hours."""


@dataclass(frozen=True)
class DetectionTable:
    """A CSV or Parquet file with one row for each cell in each frame."""

    file: Path
    settings: Settings
    label_rows: bool = False
    """Label each detection with its row of the sheet, from 1, whatever ids the table has."""

    def positions(self) -> Search:
        """Each field of view in the table, by name."""
        calibration = self.settings.calibration
        table = Table(self.file, calibration)
        warnings: list[str] = []
        if table.strays:
            warnings.append(f"Left out, as lying before the table's first frame: {table.strays} of its rows.")
        if not len(table.sheet):
            raise StreamtrackError(f"{self.file} holds no detections. Check that it was saved whole.")
        names, position = positions_of(table.sheet, table.moments())
        info = SeqInfo.beside(self.file) if table.from_one else None
        if info:
            frame = table.frames(info.length)
            times_s = np.full(len(frame), np.nan)
        else:
            frame, times_s = frames_and_times(table, position, calibration.interval_s, warnings)
        order = np.lexsort((frame, position))
        _require_no_leap(table, frame, position, order)

        centre = table.centres()
        ndim = centre.shape[1]
        covariance = table.covariances(ndim, calibration.voxel_depth or 1)
        bare_points = covariance is None
        if covariance is None:
            covariance = self._points(centre, frame + 2 * MAX_FRAME * position, warnings)
        shape = info.shape if info else None
        found = Detections.from_ellipses(centre, covariance, _scores(table, warnings), shape)
        found = replace(found, label=_row_numbers(table) if self.label_rows else _labels(table))
        found = replace(found, carried=_carried(table.further_columns()))
        words = "a table of points" if bare_points else "a table of shapes"
        layout = Layout(shape or (), "", "t" + "zyx"[-ndim:], cells=words, bare_points=bare_points)
        yield from map(Notice, warnings)
        length = info.length if info else None
        rows_of = np.split(order, position[order].searchsorted(range(1, len(names))))
        for name, rows in natsorted(zip(names, rows_of, strict=True), key=lambda pair: pair[0]):
            yield FoundPosition(
                name or SOLE_POSITION, _Rows(found.subset(rows), frame[rows], times_s[rows], layout, length)
            )

    def _points(self, centre: Floats, frame: Ints, warnings: list[str]) -> Floats:
        """Covariances for cells whose size the table does not give. No two positions share a number in `frame`."""
        settings = self.settings
        ndim = centre.shape[1]
        depth = settings.calibration.voxel_depth or 1
        diameter = settings.diameter_px or (settings.diameter_um and settings.in_pixels().diameter_px)
        if not diameter:
            diameter = _guess_diameter(centre * [depth, 1, 1][-ndim:], frame)
            warnings.append(f"The table gives no sizes. From the spacing, cells are {diameter:.3g} px wide.")
        return balls(np.full(len(frame), diameter), ndim, depth)


@dataclass(frozen=True)
class TrackMateSpots:
    """The spots of a TrackMate file, without its links. It also gives the size of the frames and the units."""

    file: Path

    def positions(self) -> Search:
        """Its only one."""
        session = read_trackmate(self.file)
        found = Detections.from_ellipses(session.centre_px, session.covariance_px2, shape=session.shape)
        found = replace(found, label=session.spot_id, carried=_carried(session.features))
        # A file that streamtrack wrote also has the cells that were not seen.
        seen = np.flatnonzero(session.features.get("ESTIMATED", np.zeros(len(found))) != 1)
        axes = "t" + "zyx"[-session.centre_px.shape[1] :]
        layout = Layout(session.shape or (), "", axes, calibration=session.calibration, cells="TrackMate's spots")
        times_s = np.full(len(seen), np.nan)
        yield FoundPosition(
            SOLE_POSITION, _Rows(found.subset(seen), session.frame[seen], times_s, layout, session.length)
        )


def _carried(columns: pd.DataFrame) -> pa.Table | None:
    if columns.empty:
        return None
    kinds = {name: pa.float64() if column.dtype.kind == "f" else pa.string() for name, column in columns.items()}
    return pa.table({name: pa.array(columns[name], kind, from_pandas=True) for name, kind in kinds.items()})


def _require_no_leap(table: Table, frame: Ints, position: Ints, order: Ints) -> None:
    leaps = (np.diff(frame[order]) > MAX_EMPTY_FRAMES + 1) & (np.diff(position[order]) == 0)
    if leaps.any():
        table.sheet.refuse(
            int(order[leaps.argmax() + 1]),
            f"comes after more than {MAX_EMPTY_FRAMES:,} frames without a row. Correct its frame. "
            "If that column holds times, name it time_s, time_ms or time_min.",
        )


@dataclass(frozen=True, eq=False)
class _Rows:
    """One position. A frame between its first and last that has no row has no cells."""

    found: Detections
    frame: Ints
    time_s: Floats
    layout: Layout
    length: int | None
    """If it is known, frames before the first row and after the last have no cells either."""

    def read(self, start: int, past: Past) -> Reading:
        is_timed = ~np.isnan(self.time_s)
        frames, first = np.unique(self.frame[is_timed], return_index=True)
        times_s = self.time_s[is_timed][first]
        time_of = dict(zip(frames.tolist(), times_s.tolist(), strict=True))
        intervals = np.diff(times_s) / np.diff(frames)
        usual_s = float(np.median(intervals[intervals > 0])) if (intervals > 0).any() else None
        layout = replace(self.layout, calibration=Calibration(interval_s=usual_s).over(self.layout.calibration))
        length = self.length or int(self.frame[-1]) + 1
        yield Description(layout, available=length, planned=length)
        for t in range(max(start, 0 if self.length else int(self.frame[0])), length):
            rows = np.arange(*self.frame.searchsorted([t, t + 1]))
            yield ReadFrame(Frame(t, time_s=time_of.get(t), detections=self.found.subset(rows)))


def _scores(table: Table, warnings: list[str]) -> Floats | float:
    if "score" not in table:
        return UNSCORED
    scores = np.nan_to_num(table.numbers("score", required=False), nan=UNSCORED)
    if np.ptp(scores) and ((scores < 0) | (scores > 1)).any():
        warnings.append("The table's scores do not all lie between 0 and 1, so they are not used.")
    # One value throughout, such as MOTChallenge's 1 or -1, is a placeholder.
    return scores if np.ptp(scores) and ((scores >= 0) & (scores <= 1)).all() else UNSCORED


def _row_numbers(table: Table) -> Ints:
    return np.arange(len(table.sheet)) + 1


def _labels(table: Table) -> Ints:
    """The table's own, if they are whole numbers, and else each row's number from 1."""
    rows = _row_numbers(table)
    try:
        stated = table.numbers("label") if "label" in table else rows
    except StreamtrackError:  # they are names
        return rows
    return stated.astype(np.int64) if ((stated % 1 == 0) & (stated >= 0) & (stated < 2**53)).all() else rows


def _guess_diameter(centre: Floats, frame: Ints) -> float:
    """The closest cells touch. Where none do, what matters is that a cell moves well under its width in a frame."""
    order = np.argsort(frame, kind="stable")
    centre, frame = centre[order], frame[order]
    seen, gaps, steps = np.unique(frame), [np.zeros(0)], [np.zeros(0)]
    for t in seen[:: len(seen) // SAMPLE_FRAMES + 1]:
        now, later = (centre[slice(*frame.searchsorted([k, k + 1]))] for k in (t, t + 1))
        tree = cKDTree(now := np.unique(now, axis=0))  # it would search points that coincide one by one
        gaps += [np.asarray(tree.query(now, [2])[0]).ravel()] * (len(now) > 1)
        steps += [np.asarray(tree.query(later)[0])] * (len(later) > 0)
    gap, step = np.concatenate(gaps), np.concatenate(steps)
    typical = float(np.median(step)) if len(step) else 0.0
    touching = float(np.percentile(gap, 10)) if len(gap) else np.inf
    return max(min(touching, max(20 * typical, 30)), 2 * typical, 1e-6)
