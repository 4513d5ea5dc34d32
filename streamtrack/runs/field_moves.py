"""Tells the moves of the field of view from those of the cells, so that speeds are the cells' own."""

import itertools
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import Floats, Ints
from streamtrack.field_jumps import sudden_jumps
from streamtrack.runs.database import Database
from streamtrack.units import Calibration

ORIENTATIONS = [
    np.diag(signs)[list(order)] for order in ((0, 1), (1, 0)) for signs in itertools.product((1, -1), repeat=2)
]
"""The eight ways in which a camera can be mounted square to the stage. The first changes nothing."""


@dataclass(frozen=True, eq=False)
class FieldMoves:
    """How far the field has moved since the first of some frames. There is one row for each frame that was taken."""

    frame: Ints
    jumps_px: Floats
    """The moves by sudden jumps, as the cells show them."""
    known_px: Floats
    """The recorded moves of the stage, and any jumps beyond those."""

    @classmethod
    def of(
        cls,
        frame: Ints,
        time_s: Floats,
        stage_um: Floats,
        drift_px: Floats,
        diameter_px: Floats,
        calibration: Calibration,
    ) -> Self:
        """Work the moves out from the stored record of each frame.

        `stage_um` is (x, y), and what is unknown is NaN.
        """
        steps_px = np.diff(drift_px, axis=0)
        durations = np.diff(time_s)
        if not (durations > 0).all():
            durations = np.diff(frame).astype(float)
        stage_steps_px = _stage_steps_px(stage_um, steps_px, calibration)
        # With few cells the linker measures no drift, and that is no sign of a jump against the stage.
        measured = steps_px.any(axis=1, keepdims=True)
        beyond_stage_px = np.where(measured, steps_px - stage_steps_px, 0)
        jumps_px = sudden_jumps(steps_px, durations, diameter_px[1:])
        known_px = stage_steps_px + sudden_jumps(beyond_stage_px, durations, diameter_px[1:])
        return cls(frame, _added_up(jumps_px), _added_up(known_px))

    def known_at(self, frames: Ints) -> Floats:
        """`known_px` at these frames. One that was never taken has that of the frame before."""
        return self.known_px[np.maximum(self.frame.searchsorted(frames, "right") - 1, 0)]


def read_field_moves(database: Database, frames: range, axes: str, calibration: Calibration) -> FieldMoves:
    """The moves of a position's field over these frames."""
    drift = ", ".join(f"drift_{axis}_px" for axis in axes)
    select = f"SELECT frame, time_s, diameter_px, stage_x_um, stage_y_um, {drift} FROM frames"
    # A step is judged by its neighbours, so a few frames more are read on each side.
    earlier = database.query(f"{select} WHERE frame < ? ORDER BY frame DESC LIMIT 2", frames.start)
    within = database.query(f"{select} WHERE frame >= ? AND frame < ?", frames.start, frames.stop)
    later = database.query(f"{select} WHERE frame >= ? ORDER BY frame LIMIT 1", frames.stop)
    rows = [*reversed(earlier), *within, *later]
    table = np.array(rows, float) if rows else np.zeros((1, 5 + len(axes)))
    return FieldMoves.of(
        frame=table[:, 0].astype(int),
        time_s=table[:, 1],
        diameter_px=table[:, 2],
        stage_um=table[:, 3:5],
        drift_px=table[:, 5:],
        calibration=calibration,
    )


def _added_up(steps_px: Floats) -> Floats:
    """The place after each step, beginning with the origin before the first."""
    return np.pad(steps_px.cumsum(axis=0), ((1, 0), (0, 0)))


def _stage_steps_px(stage_um: Floats, steps_px: Floats, calibration: Calibration) -> Floats:
    """How far each move of the stage shifts the picture. It takes the pixel size to know."""
    shifts_px = np.zeros_like(steps_px)
    if not calibration.pixel_size_um:
        return shifts_px
    image_from_stage = np.linalg.pinv(np.reshape(calibration.stage_axes, (2, 2)))
    moves_um = np.nan_to_num(np.diff(stage_um, axis=0)) @ image_from_stage.T
    shifts_px[:, -2:] = -moves_um[:, ::-1] / calibration.pixel_size_um
    # Files seldom say how the camera is mounted. Where the cells show plainly that it is turned or mirrored, they win.
    for step in np.flatnonzero(shifts_px.any(axis=1) & steps_px.any(axis=1)):
        candidates_px = np.array([turn @ shifts_px[step, -2:] for turn in ORIENTATIONS])
        misfits_px = np.linalg.norm(candidates_px - steps_px[step, -2:], axis=1)
        if misfits_px.min() < misfits_px[0] / 4:
            shifts_px[step, -2:] = candidates_px[misfits_px.argmin()]
    return shifts_px
