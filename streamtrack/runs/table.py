"""The table of cells: lineage rows, joined to their detections and measurements, many frames at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from streamtrack.columns import Array, Columns, Floats, Ints
from streamtrack.detections import Detections
from streamtrack.ellipses import axes_from_covariance, half_extents
from streamtrack.measures import Measures
from streamtrack.runs.field_moves import FieldMoves
from streamtrack.runs.slices import FrameSlice, unshared
from streamtrack.units import Calibration
from streamtrack.updates import Rows


@dataclass(frozen=True, eq=False)
class _CellMoves(Columns):
    """Of each row, since the frame before. A step is NaN unless the cell was seen in both frames."""

    step_px: Floats
    drift_free_px: Floats
    drift_free_step_px: Floats
    passed_min: Floats


@dataclass(frozen=True)
class Tabulator:
    calibration: Calibration
    channels: Sequence[str]
    covariance: bool = False
    """Adds its entries, as columns such as covariance_yx."""
    sized: bool = True
    """False for bare points, whose ellipses only serve the linking and the formats that need a shape."""

    def columns(self, pieces: Sequence[FrameSlice], before: FrameSlice | None, moves: FieldMoves) -> dict[str, Array]:
        """Of consecutive frames. Speeds also need the frame `before` them. What was not measured is NaN."""
        rows, counts = Rows.concat([piece.rows for piece in pieces]), [len(piece.rows) for piece in pieces]
        found = [piece.detections for piece in pieces]
        offsets = np.cumsum([0, *map(len, found)])
        members = np.where(rows.detections < 0, -1, rows.detections + offsets[:-1].repeat(counts)[:, None])
        own = unshared(members, offsets[-1])  # the index -1 reads a spare last entry

        def joined(name: str, spare: float) -> Array:
            return np.concatenate([*(getattr(one, name) for one in found), np.array([spare])])

        major, minor, angle = axes_from_covariance(rows.covariance_px2)
        area = np.where(own[:, 0] < 0, np.nan, joined("area_px", 0)[own].sum(axis=1))
        if not self.sized:
            area, (major, minor, angle) = area * np.nan, np.array([major, minor, angle]) * (self.covariance or np.nan)
        axes = dict(zip("zyx"[-rows.centre_px.shape[1] :], rows.centre_px.T, strict=True))
        um = {axis: self.calibration.step_um(axis) or np.nan for axis in axes}
        times = self._times_s(pieces)
        moved = self._moves(pieces, before, moves)
        drift_free = dict(zip(axes, moved.drift_free_px.T, strict=True))
        voxel_um = list(um.values())
        return {
            "frame": rows.frame,
            "track_id": rows.track_id,
            "parent_id": rows.parent_id,
            **{f"{axis}_px": centre for axis, centre in axes.items()},
            "major_px": major,
            "minor_px": minor,
            "angle_deg": np.degrees(angle),
            "area_px": area,
            "speed_px_per_frame": np.linalg.norm(moved.step_px, axis=1),
            "label": joined("label", 0)[members[:, 0]],
            "score": joined("score", np.nan)[members[:, 0]],
            "confidence": rows.confidence,
            "estimated": rows.estimated,
            "committed": np.repeat([piece.committed for piece in pieces], counts),
            "border": _on_border(rows, found, own),
            "time_s": times.repeat(counts),
            **{f"{axis}_um": centre * um[axis] for axis, centre in axes.items()},
            "major_um": major * um["x"],
            "minor_um": minor * um["x"],
            "area_um2" if len(axes) == 2 else "volume_um3": area * np.prod(voxel_um),
            "speed_um_per_min": np.linalg.norm(moved.step_px * voxel_um, axis=1) / moved.passed_min,
            **self._intensities(found, own),
            **{f"drift_free_{axis}_px": place for axis, place in drift_free.items()},
            **{f"drift_free_{axis}_um": place * um[axis] for axis, place in drift_free.items()},
            "drift_free_speed_px_per_frame": np.linalg.norm(moved.drift_free_step_px, axis=1),
            "drift_free_speed_um_per_min": np.linalg.norm(moved.drift_free_step_px * voxel_um, axis=1)
            / moved.passed_min,
            **{
                f"covariance_{a}{b}": rows.covariance_px2[:, i, j]
                for (i, a), (j, b) in combinations_with_replacement(enumerate(axes if self.covariance else ()), 2)
            },
        }

    def _times_s(self, pieces: Sequence[FrameSlice]) -> Floats:
        return np.array([self.calibration.time_s(piece.frame, piece.time_s) for piece in pieces], float)

    def _moves(self, pieces: Sequence[FrameSlice], before: FrameSlice | None, field: FieldMoves) -> _CellMoves:
        every = [*filter(None, [before]), *pieces]
        rows = Rows.concat([piece.rows for piece in every])
        counts = [len(piece.rows) for piece in every]
        unknown = (np.nan,) * rows.centre_px.shape[1]
        drift_px = np.array([piece.drift_px or unknown for piece in every]).repeat(counts, axis=0)
        earlier = _earlier_rows(rows)
        passed_s = _changes(self._times_s(every).repeat(counts), earlier)
        moves = _CellMoves(
            step_px=_changes(rows.centre_px - field.known_at(rows.frame), earlier),
            drift_free_px=rows.centre_px - drift_px,
            drift_free_step_px=_changes(rows.centre_px - drift_px, earlier),
            passed_min=np.where(passed_s > 0, passed_s / 60, np.nan),
        )
        return moves[len(before.rows) :] if before else moves

    def _intensities(self, found: Sequence[Detections], own: Ints) -> dict[str, Array]:
        if not self.channels:
            return {}
        width = len(self.channels)
        every = Measures.concat([*(_measures(one, width) for one in found), Measures.none(1, width)])
        total, pixels, ring_total, ring_pixels, saturated = (
            column[own].sum(axis=1)
            for column in (every.total, every.pixels, every.ring_total, every.ring_pixels, every.saturated)
        )
        pixels, ring_pixels = np.where(pixels > 0, pixels, np.nan), np.where(ring_pixels > 0, ring_pixels, np.nan)
        columns = {
            "mean": total / pixels,
            "sum": total + 0 * pixels,
            "background": every.background[own[:, 0]],
            "ring": ring_total / ring_pixels,
            "saturated": saturated > 0,
            "invalid": every.invalid[own].any(axis=1),
        }
        return {
            f"{name}_{channel}": values[:, k]
            for k, channel in enumerate(self.channels)
            for name, values in columns.items()
        }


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


def _measures(found: Detections, width: int) -> Measures:
    """With empty columns for the channels that came later."""
    own = found.measures
    if own is not None and own.total.shape[1] == width:
        return own
    padded = Measures.none(len(found), width)
    for name, column in vars(own).items() if own is not None else ():
        if column.ndim == 2:
            getattr(padded, name)[:, : column.shape[1]] = column[:, :width]
    return padded


def _on_border(rows: Rows, found: Sequence[Detections], own: Ints) -> Array:
    """By the mask where there is one, and else by the ellipse."""
    if not (shape := found[0].shape):
        return np.zeros(len(rows), bool)
    reach = half_extents(rows.covariance_px2)[:, -2:]
    centre = rows.centre_px[:, -2:]
    by_ellipse = ((centre - reach < 0) | (centre + reach > np.array(shape[-2:]) - 1)).any(axis=1)
    flags = [np.full(len(one), -1) if one.measures is None else one.measures.border for one in found]
    by_mask = np.concatenate([*flags, [-1]])[own].max(axis=1, initial=-1)
    return np.asarray(np.where(by_mask < 0, by_ellipse, by_mask > 0))
