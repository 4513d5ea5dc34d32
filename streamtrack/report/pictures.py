"""Draws on the preview pictures that a run keeps."""

import cv2
import numpy as np

from streamtrack.columns import Array, Floats
from streamtrack.ellipses import axes_from_covariance
from streamtrack.runs.position import Position
from streamtrack.updates import Rows

FRAMES_BEFORE_BIRTH = 3
STRIP_FRAMES = 7
TILE_PX = 96
TILE_DIAMETERS = 3.6
TILE_BORDER_PX = 1
BIRTH_IN_STRIP_PX = FRAMES_BEFORE_BIRTH * (TILE_PX + 2 * TILE_BORDER_PX) - 0.5
"""Where the mother's last tile meets the daughters' first."""
MOTHER_RGB = (90, 200, 255)
DAUGHTER_RGB = (255, 175, 0)
SUBPIXEL_BITS = 4
WHOLE_OUTLINE = [(0, 360)]
TWO_ARCS = [(-45, 45), (135, 225)]


def draw_ellipses(
    picture: Array, rows: Rows, scale: Floats | float, colours: Array, corner_px: Floats | float = 0
) -> None:
    """Outline each row's ellipse in its colour, on a picture that shows the frame from `corner_px` on at this scale.

    The outlines are a little wider than the cells, so as not to hide their edges. An estimated row gets two arcs.
    """
    major_px, minor_px, angle_rad = axes_from_covariance(rows.covariance_px2)
    centres_yx = (rows.centre_px[:, -2:] - corner_px + 0.5) * scale - 0.5
    radii = np.column_stack([major_px, minor_px]) * np.mean(scale) / 2 + 1.5
    fixed_centres = (centres_yx[:, ::-1] * 2**SUBPIXEL_BITS).astype(int).tolist()
    fixed_radii = (radii * 2**SUBPIXEL_BITS).astype(int).tolist()
    angles_deg = np.degrees(angle_rad).tolist()
    for row, colour in enumerate(colours.tolist()):
        ellipse = fixed_centres[row], fixed_radii[row], angles_deg[row]
        for start_deg, end_deg in TWO_ARCS if rows.estimated[row] else WHOLE_OUTLINE:
            cv2.ellipse(picture, *ellipse, start_deg, end_deg, colour, 1, cv2.LINE_AA, SUBPIXEL_BITS)


def film_strip(position: Position, daughters: Rows, diameter_px: float) -> Array:
    """RGB tiles from three frames before a birth to three after, with the family outlined.

    `daughters` are the first rows of the newborn cells.
    """
    side_px = TILE_DIAMETERS * diameter_px
    corner_px = daughters.centre_px[:, -2:].mean(axis=0) - side_px / 2
    zoom = TILE_PX / side_px
    mother_id = daughters.parent_id[0]
    first_frame = int(daughters.frame[0]) - FRAMES_BEFORE_BIRTH
    metadata = position.metadata()
    frames = range(max(0, first_frame), min(first_frame + STRIP_FRAMES, metadata.frame_count))
    crops = np.array([_crop(position.preview(frame), metadata.shape, corner_px, zoom) for frame in frames], np.float32)
    crops *= 255 / max(float(np.percentile(crops, 99.8)), 40)  # a faint family is shown as clearly as a bright one

    rows = position.rows(frames.start, frames.stop)
    family = rows[np.isin(rows.track_id, [mother_id, *daughters.track_id])]
    tiles = np.full((STRIP_FRAMES, TILE_PX, TILE_PX, 3), 255, np.uint8)
    for frame, crop in zip(frames, crops, strict=True):
        tile = tiles[frame - first_frame]
        tile[:] = np.minimum(crop, 255)[..., None]
        present = family[family.frame == frame]
        colours = np.where((present.track_id == mother_id)[:, None], MOTHER_RGB, DAUGHTER_RGB)
        draw_ellipses(tile, present, zoom, colours, corner_px)
    at_the_sides = ((0, 0), (TILE_BORDER_PX, TILE_BORDER_PX), (0, 0))
    return np.hstack([np.pad(tile, at_the_sides, constant_values=255) for tile in tiles])


def _crop(preview: Array | None, shape: tuple[int, ...] | None, corner_px: Floats, zoom: float) -> Array:
    """One tile of a frame's preview, which may be smaller than the frame. It is black if there is no preview."""
    if preview is None or shape is None:
        return np.zeros((TILE_PX, TILE_PX))
    preview_pixel_px = np.divide(shape[-2:], preview.shape)
    scale_y, scale_x = preview_pixel_px * zoom
    shift_y, shift_x = (preview_pixel_px / 2 - corner_px) * zoom - 0.5
    matrix = np.array([[scale_x, 0, shift_x], [0, scale_y, shift_y]])
    return cv2.warpAffine(preview, matrix, (TILE_PX, TILE_PX), flags=cv2.INTER_CUBIC)
