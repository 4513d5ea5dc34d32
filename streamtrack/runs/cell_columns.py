"""The columns of the table of cells: lineage rows, joined to their detections and measurements."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from streamtrack.columns import Array, Bools, Columns, Floats, Ints
from streamtrack.detections import Detections
from streamtrack.ellipses import axes_from_covariance, half_extents
from streamtrack.measures import Measures
from streamtrack.runs.field_moves import FieldMoves
from streamtrack.runs.slices import FrameSlice, unshared
from streamtrack.units import Calibration
from streamtrack.updates import Rows


@dataclass(frozen=True)
class CellColumns:
    """Works out the columns of one position's table, many frames at a time."""

    calibration: Calibration
    channels: Sequence[str]
    covariance: bool = False
    """Add its entries, as columns such as `covariance_yx`."""
    bare_points: bool = False
    """The cells have no size. Their ellipses are given only with the covariance, for formats that need a shape."""

    def of(self, slices: Sequence[FrameSlice], previous: FrameSlice | None, field: FieldMoves) -> dict[str, Array]:
        """The columns of consecutive frames. Speeds also need the `previous` frame. What was not measured is NaN."""
        joined = _JoinedFrames(slices)
        rows = joined.rows
        axes = "zyx"[-rows.centre_px.shape[1] :]
        voxel_um = np.array([self.calibration.step_um(axis) for axis in axes], float)
        major_px, minor_px, angle_rad = self._ellipses(rows)
        area_px = np.full(len(rows), np.nan) if self.bare_points else joined.area_px()
        moves = self._moves(slices, previous, field)

        def by_axis(name: str, places: Floats) -> dict[str, Array]:
            return {name.format(axis): values for axis, values in zip(axes, places.T, strict=True)}

        def speed_um_per_min(step_px: Floats) -> Array:
            return np.asarray(np.linalg.norm(step_px * voxel_um, axis=1) / moves.passed_min)

        columns = {
            "frame": rows.frame,
            "track_id": rows.track_id,
            "parent_id": rows.parent_id,
            **by_axis("{}_px", rows.centre_px),
            "major_px": major_px,
            "minor_px": minor_px,
            "angle_deg": np.degrees(angle_rad),
            "area_px": area_px,
            "speed_px_per_frame": np.linalg.norm(moves.step_px, axis=1),
            "label": joined.column("label", 0)[joined.members[:, 0]],
            "score": joined.column("score", np.nan)[joined.members[:, 0]],
            "confidence": rows.confidence,
            "estimated": rows.estimated,
            "committed": _for_each_row(slices, [frame_slice.committed for frame_slice in slices]),
            "border": joined.on_border(),
            "time_s": self._times_s(slices),
            **by_axis("{}_um", rows.centre_px * voxel_um),
            "major_um": major_px * voxel_um[-1],
            "minor_um": minor_px * voxel_um[-1],
            "area_um2" if len(axes) == 2 else "volume_um3": area_px * np.prod(voxel_um),
            "speed_um_per_min": speed_um_per_min(moves.step_px),
            **joined.intensities(self.channels),
            **by_axis("drift_free_{}_px", moves.drift_free_px),
            **by_axis("drift_free_{}_um", moves.drift_free_px * voxel_um),
            "drift_free_speed_px_per_frame": np.linalg.norm(moves.drift_free_step_px, axis=1),
            "drift_free_speed_um_per_min": speed_um_per_min(moves.drift_free_step_px),
        }
        if self.covariance:
            for i, j in combinations_with_replacement(range(len(axes)), 2):
                columns[f"covariance_{axes[i]}{axes[j]}"] = rows.covariance_px2[:, i, j]
        return columns

    def _ellipses(self, rows: Rows) -> tuple[Floats, Floats, Floats]:
        """The major axis, the minor axis and the angle of each row."""
        if self.bare_points and not self.covariance:
            return np.full(len(rows), np.nan), np.full(len(rows), np.nan), np.full(len(rows), np.nan)
        return axes_from_covariance(rows.covariance_px2)

    def _times_s(self, slices: Sequence[FrameSlice]) -> Floats:
        """The time of each row."""
        times_s = [self.calibration.time_s(frame_slice.frame, frame_slice.time_s) for frame_slice in slices]
        return _for_each_row(slices, np.array(times_s, float))

    def _moves(self, slices: Sequence[FrameSlice], previous: FrameSlice | None, field: FieldMoves) -> "_CellMoves":
        if previous is not None:
            return self._moves([previous, *slices], None, field)[len(previous.rows) :]
        rows = Rows.concat([frame_slice.rows for frame_slice in slices])
        unknown = (np.nan,) * rows.centre_px.shape[1]
        drift_px = _for_each_row(slices, [frame_slice.drift_px or unknown for frame_slice in slices])
        drift_free_px = rows.centre_px - drift_px
        earlier = _earlier_rows(rows)
        passed_s = _changes(self._times_s(slices), earlier)
        return _CellMoves(
            step_px=_changes(rows.centre_px - field.known_at(rows.frame), earlier),
            drift_free_px=drift_free_px,
            drift_free_step_px=_changes(drift_free_px, earlier),
            passed_min=np.where(passed_s > 0, passed_s / 60, np.nan),
        )


@dataclass(frozen=True, eq=False)
class _CellMoves(Columns):
    """Each row's move since the frame before. A step is NaN unless the cell was seen in both frames."""

    step_px: Floats
    drift_free_px: Floats
    drift_free_step_px: Floats
    passed_min: Floats


class _JoinedFrames:
    """The rows of several frames as one table, and their detections as another.

    The index -1 stands for no detection. It reads a spare entry at the end of each column of the detections.
    """

    def __init__(self, slices: Sequence[FrameSlice]) -> None:
        self.rows = Rows.concat([frame_slice.rows for frame_slice in slices])
        self._detections = [frame_slice.detections for frame_slice in slices]
        counts = np.array([len(detections) for detections in self._detections])
        offsets = _for_each_row(slices, counts.cumsum() - counts)
        self.members = np.where(self.rows.detections < 0, -1, self.rows.detections + offsets[:, None])
        """The indices of the one or two detections that each row stands for."""
        self._unshared = unshared(self.members, counts.sum())

    def column(self, name: str, spare: float) -> Array:
        """A field of all the detections, with the spare entry at its end."""
        return np.concatenate([*(getattr(detections, name) for detections in self._detections), np.array([spare])])

    def area_px(self) -> Floats:
        """Each row's area, or NaN if it has no detection to itself."""
        area_px = self.column("area_px", 0)[self._unshared].sum(axis=1)
        return np.where(self._unshared[:, 0] < 0, np.nan, area_px)

    def on_border(self) -> Bools:
        """Whether each row touches the frame's edge: by its mask where it has one, and else by its ellipse."""
        shape = self._detections[0].shape
        if not shape:
            return np.zeros(len(self.rows), bool)
        reach = half_extents(self.rows.covariance_px2)[:, -2:]
        centre = self.rows.centre_px[:, -2:]
        last_pixel = np.array(shape[-2:]) - 1
        by_ellipse = ((centre - reach < 0) | (centre + reach > last_pixel)).any(axis=1)
        unknown = -1
        borders = [
            np.full(len(detections), unknown) if detections.measures is None else detections.measures.border
            for detections in self._detections
        ]
        by_mask = np.concatenate([*borders, [unknown]])[self._unshared].max(axis=1, initial=unknown)
        return np.asarray(np.where(by_mask == unknown, by_ellipse, by_mask > 0))

    def intensities(self, channels: Sequence[str]) -> dict[str, Array]:
        """The columns such as `mean_GFP`, for each channel."""
        if not channels:
            return {}
        by_frame = [_measures(detections, len(channels)) for detections in self._detections]
        measures = Measures.concat([*by_frame, Measures.none(1, len(channels))])
        first = measures[self._unshared[:, 0]]
        second = measures[self._unshared[:, 1]]
        pixels = first.pixels + second.pixels
        ring_pixels = first.ring_pixels + second.ring_pixels
        total = np.where(pixels > 0, first.total + second.total, np.nan)
        ring_total = np.where(ring_pixels > 0, first.ring_total + second.ring_total, np.nan)
        by_kind = {
            "mean": total / pixels,
            "sum": total,
            "background": first.background,
            "ring": ring_total / ring_pixels,
            "saturated": first.saturated | second.saturated,
            "invalid": first.invalid | second.invalid,
        }
        columns = {}
        for number, channel in enumerate(channels):
            for kind, values in by_kind.items():
                columns[f"{kind}_{channel}"] = values[:, number]
        return columns


def _for_each_row(slices: Sequence[FrameSlice], by_frame: Sequence[object] | Array) -> Array:
    """Repeat each frame's value for each of its rows."""
    return np.asarray(by_frame).repeat([len(frame_slice.rows) for frame_slice in slices], axis=0)


def _earlier_rows(rows: Rows) -> Ints:
    """For each row, that of the same track in the frame before. It is -1 unless the cell was seen in both."""
    key = (rows.frame << 32) + rows.track_id
    wanted = key - (1 << 32)
    earlier = key.searchsorted(wanted)
    is_seen_twice = (key[earlier] == wanted) & ~rows.estimated & ~rows.estimated[earlier]
    return np.where(is_seen_twice, earlier, -1)


def _changes(values: Floats, earlier: Ints) -> Floats:
    """Each row's value less that of its earlier row, or NaN if it has none."""
    changes = values - values[earlier]
    changes[earlier < 0] = np.nan
    return changes


def _measures(detections: Detections, channel_count: int) -> Measures:
    """The measures of one frame, with empty columns for the channels that came later."""
    measures = detections.measures
    if measures is not None and measures.total.shape[1] == channel_count:
        return measures
    padded = Measures.none(len(detections), channel_count)
    if measures is not None:
        for name, column in vars(measures).items():
            if column.ndim == 2:
                getattr(padded, name)[:, : column.shape[1]] = column[:, :channel_count]
    return padded
