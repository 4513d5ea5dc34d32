"""Makes the row of a missed cell from the place that a person has pointed at."""

import math

import numpy as np

from streamtrack.columns import Floats
from streamtrack.detections import Detections
from streamtrack.ellipses import mahalanobis_squared
from streamtrack.errors import StreamtrackError
from streamtrack.runs.corrections.corrected import CorrectedPosition
from streamtrack.runs.corrections.edited_tracks import Mark
from streamtrack.runs.corrections.reshaping import Reshaper
from streamtrack.runs.slices import FrameSlice

MIDDLE = 0.5
"""The middle of a cell, as a squared Mahalanobis distance: about a third of its radius."""
FARTHEST_PX = 1e7
"""The limit on coordinates where the size of the frames is not known."""


def missed_cell(
    position: CorrectedPosition, reshaper: Reshaper, frame: int, place_px: Floats, diameter_px: float | None = None
) -> Mark:
    """The row for a cell at this place, which no track has.

    If the place lies on another track's mask, that is split. If a detection there belongs to no track, the cell gets
    its outline and measurements. Otherwise, or if a diameter is given, the cell is a disc.
    """
    require_in_frame(position, place_px)
    if diameter_px is not None and not 1 <= diameter_px <= max(position.metadata().shape or [FARTHEST_PX]):
        raise StreamtrackError(f"A cell cannot be {diameter_px} px wide. Give its diameter in pixels.")
    piece = position.slice_at(frame)
    seen = piece.rows[~piece.rows.estimated]
    centred_there = seen.track_id[mahalanobis_squared(seen.centre_px - place_px, seen.covariance_px2) < MIDDLE]
    if len(centred_there):
        raise StreamtrackError(f"That is the middle of track {centred_there[0]}. Choose the missed cell's own.")
    if diameter_px is None:
        covering_track = _track_whose_mask_covers(piece, place_px)
        if covering_track:
            return reshaper.split_off(covering_track, frame, place_px[-2:])
        unused = _unused_detection_at(piece, place_px, has_edited_outlines=bool(position.overlay().outlines(frame)))
        if unused is not None:
            detections = piece.detections
            return Mark.of(frame, detections.centre_px[unused], detections.covariance_px2[unused], detection=unused)
    disc = Detections.from_points([place_px], diameter_px or position.scale_px(frame))
    return Mark.of(frame, place_px, disc.covariance_px2[0])


def require_in_frame(position: CorrectedPosition, place_px: Floats) -> None:
    """Raise unless a place has the run's number of dimensions, and lies within its frames."""
    metadata = position.metadata()
    if len(place_px) != metadata.ndim:
        raise StreamtrackError(f"This run is in {metadata.ndim}D. Give z_px for a 3D run, and only then.")
    if metadata.shape:
        is_inside = (place_px >= -0.5) & (place_px <= np.array(metadata.shape) - 0.5)
    else:
        is_inside = np.abs(place_px) <= FARTHEST_PX
    if not is_inside.all():
        raise StreamtrackError(
            f"x {place_px[-1]:.0f}, y {place_px[-2]:.0f} lies outside the frame. Choose a place in it."
        )


def _track_whose_mask_covers(piece: FrameSlice, place_px: Floats) -> int:
    """The id of the track that is seen on its own at this pixel, or 0."""
    masks = piece.detections.masks
    if masks is None:
        return 0
    pixel = tuple(np.minimum(place_px.round(), np.array(piece.shape) - 1).astype(int))
    detection = masks.paint(np.arange(1, len(piece.detections) + 1), piece.shape)[pixel] - 1
    covering = piece.rows[(piece.rows.detections == detection).any(axis=1) & ~piece.rows.estimated]
    return int(covering.track_id[0]) if detection >= 0 and len(covering) else 0


def _unused_detection_at(piece: FrameSlice, place_px: Floats, has_edited_outlines: bool) -> int | None:
    """The index of a detection that no track has, and whose ellipse holds this place."""
    detections = piece.detections
    depth = mahalanobis_squared(detections.centre_px - place_px, detections.covariance_px2)
    used = piece.rows.detections
    depth[used[used >= 0]] = math.inf
    if detections.masks is not None and has_edited_outlines:
        has_lost_pixels = detections.masks.total(detections.masks.length, len(detections)) < detections.area_px
        depth[has_lost_pixels] = math.inf
    edge_depth = len(place_px) + 2
    return int(depth.argmin()) if depth.min(initial=math.inf) <= edge_depth else None
