"""An MP4 of the run's preview pictures, with each cell's ellipse and recent path in its lineage's colour."""

from collections import deque
from pathlib import Path

import cv2
import numpy as np

from streamtrack.columns import Array, Floats
from streamtrack.errors import StreamtrackError
from streamtrack.report.colours import track_colours
from streamtrack.report.pictures import draw_ellipses
from streamtrack.runs.export import each_position
from streamtrack.runs.position import Position
from streamtrack.runs.reader import Run
from streamtrack.runs.slices import SHAPELESS
from streamtrack.updates import Rows

FRAMES_PER_S, TAIL_FRAMES, SMALLEST_PX, LARGEST_PX = 10, 8, 720, 1920


def write(run: Run, path: Path, margin_px: int) -> None:
    for position, file in each_position(run, path, ".mp4"):
        draft = file.with_name(".movie.mp4")  # the writer picks its container by the suffix
        frames = _write(position, draft, margin_px)
        # OpenCV's writer reports no errors, not even a full disk.
        if _playable_frames(draft) != frames:
            raise StreamtrackError("The movie could not be written whole. Check that the disk has space left.")
        draft.rename(file)


def _playable_frames(file: Path) -> int | None:
    """How many frames of a movie can be decoded, or None if it does not open."""
    capture = cv2.VideoCapture(str(file), cv2.CAP_FFMPEG)
    if not capture.isOpened():
        return None
    frames = 0
    while capture.grab():
        frames += 1
    capture.release()
    return frames


def _write(position: Position, file: Path, margin_px: int) -> int:
    """Write one position's movie, and return how many frames it was given."""
    shape, calibration = position.metadata().shape, position.calibration()
    if not shape:
        raise StreamtrackError(SHAPELESS)
    zoom = np.clip(max(shape[-2:]), SMALLEST_PX, LARGEST_PX) / max(shape[-2:])
    size = [2 * max(8, round(side * zoom / 2)) for side in shape[:-3:-1]]
    scale = np.divide(size[::-1], shape[-2:])
    writer = cv2.VideoWriter(str(file), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"mp4v"), FRAMES_PER_S, size)
    if not writer.isOpened():
        raise StreamtrackError("The movie could not be created. Check that the disk has space left.")
    lineages, recent = dict[int, int](), deque[Rows](maxlen=TAIL_FRAMES)
    frames = 0
    try:
        for piece in position.slices(margin_px):
            rows, grey = piece.rows, position.preview(piece.frame)
            picture = cv2.cvtColor(
                cv2.resize(np.zeros((1, 1), np.uint8) if grey is None else grey, size), cv2.COLOR_GRAY2BGR
            )
            pairs = zip(rows.track_id.tolist(), rows.parent_id.tolist(), strict=True)
            lineages = {track: lineages.get(track) or lineages.get(parent, track) for track, parent in pairs}
            colours = track_colours(np.array(list(lineages.values())))[:, ::-1]
            recent.append(rows)
            _draw_tails(picture, recent, scale, colours)
            draw_ellipses(picture, rows, scale, colours)
            time_s = calibration.time_s(piece.frame, piece.time_s)
            clock = (
                "" if time_s is None else f"  {time_s // 3600:.0f}:{time_s // 60 % 60:02.0f}:{time_s % 60 // 1:02.0f}"
            )
            caption = f"frame {piece.frame}{clock}" + "  (missing)" * piece.missing
            cv2.putText(picture, caption, (10, 26), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255, 255, 255), 1, cv2.LINE_AA)
            writer.write(picture)
            frames += 1
    finally:
        writer.release()
    return frames


def _draw_tails(picture: Array, recent: deque[Rows], scale: Floats, colours: Array) -> None:
    now = recent[-1]
    path = np.repeat(now.centre_px[:, None, -2:], len(recent), axis=1)
    for back, rows in enumerate(reversed(recent)):
        _, here, there = np.intersect1d(now.track_id, rows.track_id, return_indices=True)
        path[here, back:] = rows.centre_px[there, None, -2:]
    for points, colour in zip(((path + 0.5) * scale)[..., ::-1].astype(np.int32), colours.tolist(), strict=True):
        cv2.polylines(picture, [points], False, colour, 1, cv2.LINE_AA)
