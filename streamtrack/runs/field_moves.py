"""Tells the moves of the field of view from those of the cells, so that speeds are the cells' own."""

import itertools
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import Floats, Ints
from streamtrack.units import Calibration
from streamtrack.updates import sudden_jumps

ORIENTATIONS = [
    np.diag(signs)[list(order)] for order in ((0, 1), (1, 0)) for signs in itertools.product((1, -1), repeat=2)
]
"""The eight ways in which a camera can be mounted square to the stage. The first changes nothing."""


@dataclass(frozen=True, eq=False)
class FieldMoves:
    """How far the field has moved since the first of some frames. There is one row for each frame that was taken."""

    frame: Ints
    jumps_px: Floats
    """By sudden jumps, as the cells show them."""
    known_px: Floats
    """By the recorded moves of the stage, and by any jumps beyond those."""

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
        """From the stored record of each frame. `stage_um` is (x, y), and what is unknown is NaN."""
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
        origin = np.zeros_like(drift_px[:1])
        return cls(frame, *(np.concatenate([origin, steps.cumsum(axis=0)]) for steps in (jumps_px, known_px)))

    def known_at(self, frames: Ints) -> Floats:
        """`known_px` at these frames. One that was never taken has that of the frame before."""
        return self.known_px[np.maximum(self.frame.searchsorted(frames, "right") - 1, 0)]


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
