"""Draws on the preview pictures that a run keeps."""

import cv2
import numpy as np

from streamtrack.columns import Array, Floats
from streamtrack.ellipses import axes_from_covariance
from streamtrack.runs.position import Position
from streamtrack.updates import Rows

STRIP_FRAMES, TILE_PX, TILE_DIAMETERS = range(-3, 4), 96, 3.6
MOTHER, DAUGHTER = (90, 200, 255), (255, 175, 0)
SUBPIXEL_BITS = 4


def draw_ellipses(
    picture: Array, rows: Rows, scale: Floats | float, colours: Array, corner_px: Floats | float = 0
) -> None:
    """A little wider than the cells, so as not to hide their edges. Estimated ones are drawn as two arcs."""
    major, minor, angle = axes_from_covariance(rows.covariance_px2)
    centres = ((rows.centre_px[:, -2:] - corner_px + 0.5) * scale - 0.5)[:, ::-1] * 2**SUBPIXEL_BITS
    radii = (np.column_stack([major, minor]) * np.mean(scale) / 2 + 1.5) * 2**SUBPIXEL_BITS
    columns = centres.astype(int), radii.astype(int), np.degrees(angle), colours, rows.estimated
    for centre, axes, degrees, colour, estimated in zip(*(column.tolist() for column in columns), strict=True):
        for start, end in ((-45, 45), (135, 225)) if estimated else ((0, 360),):
            cv2.ellipse(picture, centre, axes, degrees, start, end, colour, 1, cv2.LINE_AA, SUBPIXEL_BITS)


def film_strip(position: Position, daughters: Rows, diameter_px: float) -> Array:
    """RGB tiles from three frames before the daughters to three after, with the family outlined.

    `daughters` are their first rows.
    """
    shape, side = position.metadata().shape or (), TILE_DIAMETERS * diameter_px
    corner, zoom = daughters.centre_px[:, -2:].mean(axis=0) - side / 2, TILE_PX / side
    birth, mother = int(daughters.frame[0]), daughters.parent_id[0]
    first, tiles = birth + STRIP_FRAMES.start, np.full((len(STRIP_FRAMES), TILE_PX, TILE_PX, 3), 255, np.uint8)
    pieces = list(position.slices(start=max(0, first), stop=birth + STRIP_FRAMES.stop))
    crops = np.zeros((len(pieces), TILE_PX, TILE_PX), np.float32)
    for crop, piece in zip(crops, pieces, strict=True):
        if (grey := position.preview(piece.frame)) is not None:
            shrink = np.divide(shape[-2:], grey.shape)
            y, x = (shrink / 2 - corner) * zoom - 0.5
            matrix = np.array([[shrink[1] * zoom, 0, x], [0, shrink[0] * zoom, y]])
            crop[:] = cv2.warpAffine(grey, matrix, crop.shape, flags=cv2.INTER_CUBIC)
    crops *= 255 / max(float(np.percentile(crops, 99.8)), 40)  # a faint family is shown as clearly as a bright one
    for crop, piece in zip(crops, pieces, strict=True):
        tile = tiles[piece.frame - first]
        tile[:] = np.minimum(crop, 255)[..., None]
        family = piece.rows[np.isin(piece.rows.track_id, [mother, *daughters.track_id])]
        colours = np.where((family.track_id == mother)[:, None], MOTHER, DAUGHTER)
        draw_ellipses(tile, family, zoom, colours, corner)
    return np.hstack(list(np.pad(tiles, ((0, 0), (0, 0), (1, 1), (0, 0)), constant_values=255)))
