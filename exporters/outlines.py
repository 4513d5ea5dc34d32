"""Cells' outlines as polygons."""

import cv2
import numpy as np
from scipy import ndimage

from streamtrack.exporting import Floats, FrameSlice

TOLERANCE_PX = 0.5
"""How far a polygon may lie from the edges of the pixels."""
ELLIPSE_CORNERS = 24


def mask_outlines(frame_slice: FrameSlice) -> dict[int, Floats]:
    """By track id, the corners (x, y) of each cell's mask. Of a mask in pieces, that of the largest."""
    if frame_slice.detections.masks is None:
        return {}
    labels = frame_slice.paint(np.arange(1, len(frame_slice.rows) + 1, dtype=np.int32))
    outlines = {}
    for row, box in enumerate(ndimage.find_objects(labels)):
        if box is None:
            continue
        # A contour runs through the centres of pixels. At twice the size, those tell which corner it passes.
        doubled = (labels[box] == row + 1).repeat(2, axis=0).repeat(2, axis=1).astype(np.uint8)
        contours = cv2.findContours(doubled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        corners = (max(contours, key=cv2.contourArea) + 1) // 2
        polygon = cv2.approxPolyDP(corners, TOLERANCE_PX, closed=True)[:, 0]
        outlines[int(frame_slice.rows.track_id[row])] = polygon + np.array([box[1].start, box[0].start]) - 0.5
    return outlines


def ellipse_outlines(major_px: Floats, minor_px: Floats, angle_deg: Floats) -> Floats:
    """For each ellipse, its corners (x, y) around the origin."""
    turns = np.linspace(0, 2 * np.pi, ELLIPSE_CORNERS, endpoint=False)
    level = (np.outer(major_px, np.cos(turns)) + 1j * np.outer(minor_px, np.sin(turns))) / 2
    turned = level * np.exp(1j * np.radians(angle_deg))[:, None]
    return np.dstack([turned.real, turned.imag])
