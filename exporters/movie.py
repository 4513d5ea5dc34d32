"""An MP4 of the run's preview pictures, with each cell's ellipse and recent path in its lineage's colour."""

from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from streamtrack import StreamtrackError
from streamtrack.exporting import (
    Array,
    Calibration,
    Floats,
    FrameSlice,
    Position,
    Rows,
    Run,
    draw_ellipses,
    each_position,
    require_shape,
    track_colours,
)

FRAMES_PER_S = 10
TAIL_FRAMES = 8
SMALLEST_PX = 720
LARGEST_PX = 1920
"""The movie's longer side is brought between these."""
WHITE = (255, 255, 255)


def write(run: Run, path: Path, margin_px: int) -> None:
    """Write a movie for each position."""
    for position, file in each_position(run, path, ".mp4"):
        draft = file.with_name(".movie.mp4")  # the writer picks its container by the suffix
        frame_count = _write(position, draft, margin_px)
        # OpenCV's writer reports no errors, not even a full disk.
        if _playable_frames(draft) != frame_count:
            raise StreamtrackError("The movie could not be written whole. Check that the disk has space left.")
        draft.rename(file)


def _playable_frames(file: Path) -> int | None:
    """How many frames of a movie can be decoded, or None if it does not open."""
    capture = cv2.VideoCapture(str(file), cv2.CAP_FFMPEG)
    if not capture.isOpened():
        return None
    frame_count = 0
    while capture.grab():
        frame_count += 1
    capture.release()
    return frame_count


def _write(position: Position, file: Path, margin_px: int) -> int:
    """Write one position's movie, and return how many frames it was given."""
    shape = require_shape(position.metadata().shape)[-2:]
    zoom = np.clip(max(shape), SMALLEST_PX, LARGEST_PX) / max(shape)
    height, width = (2 * max(8, round(side * zoom / 2)) for side in shape)  # the codec needs even sides
    writer = cv2.VideoWriter(str(file), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"mp4v"), FRAMES_PER_S, (width, height))
    if not writer.isOpened():
        raise StreamtrackError("The movie could not be created. Check that the disk has space left.")
    frame_count = 0
    try:
        for picture in _pictures(position, margin_px, height, width):
            writer.write(picture)
            frame_count += 1
    finally:
        writer.release()
    return frame_count


def _pictures(position: Position, margin_px: int, height: int, width: int) -> Iterator[Array]:
    """Yield each frame of the movie, in OpenCV's order of colours."""
    calibration = position.calibration()
    lineage_ids: dict[int, int] = {}
    recent_rows: deque[Rows] = deque(maxlen=TAIL_FRAMES)
    for frame_slice in position.slices(margin_px):
        rows = frame_slice.rows
        recent_rows.append(rows)
        lineage_ids = _lineage_ids(rows, lineage_ids)
        colours = track_colours(np.array(list(lineage_ids.values())))[:, ::-1]
        preview = position.preview(frame_slice.frame)
        grey = np.zeros((height, width), np.uint8) if preview is None else cv2.resize(preview, (width, height))
        picture = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
        scale = np.divide((height, width), frame_slice.shape[-2:])
        _draw_tails(picture, recent_rows, scale, colours)
        draw_ellipses(picture, rows, scale, colours)
        caption = _caption(frame_slice, calibration)
        cv2.putText(picture, caption, (10, 26), cv2.FONT_HERSHEY_SIMPLEX, 0.7, WHITE, 1, cv2.LINE_AA)
        yield picture


def _lineage_ids(rows: Rows, before: dict[int, int]) -> dict[int, int]:
    """By track id, the lineage of each row, given the same for the frame before."""
    pairs = zip(rows.track_id.tolist(), rows.parent_id.tolist(), strict=True)
    return {track_id: before.get(track_id) or before.get(parent_id, track_id) for track_id, parent_id in pairs}


def _caption(frame_slice: FrameSlice, calibration: Calibration) -> str:
    parts = [f"frame {frame_slice.frame}"]
    time_s = calibration.time_s(frame_slice.frame, frame_slice.time_s)
    if time_s is not None:
        minutes, seconds = divmod(int(time_s), 60)
        parts.append(f"{minutes // 60}:{minutes % 60:02d}:{seconds:02d}")
    if frame_slice.missing:
        parts.append("(missing)")
    return "  ".join(parts)


def _draw_tails(picture: Array, recent_rows: Sequence[Rows], scale: Floats, colours: Array) -> None:
    """Draw the path of each cell of the newest frame, back through the earlier ones."""
    newest = recent_rows[-1]
    paths_yx = np.repeat(newest.centre_px[:, None, -2:], len(recent_rows), axis=1)
    for frames_back, earlier in enumerate(reversed(recent_rows)):
        _, in_newest, in_earlier = np.intersect1d(newest.track_id, earlier.track_id, return_indices=True)
        paths_yx[in_newest, frames_back:] = earlier.centre_px[in_earlier, None, -2:]
    paths_xy = ((paths_yx + 0.5) * scale)[..., ::-1].astype(np.int32)
    for points, colour in zip(paths_xy, colours.tolist(), strict=True):
        cv2.polylines(picture, [points], False, colour, 1, cv2.LINE_AA)
