"""A stray frame of another size, such as a snap saved among the frames, costs that frame alone."""

import contextlib

from streamtrack.errors import StreamtrackError
from streamtrack.pipeline.watch import Frames, Watch
from streamtrack.sources.protocol import RECORDED


def of_one_size(frames: Frames, watch: Watch, limit: float) -> Frames:
    """That of the first. A movie that ends in another size has changed it for good, and fails."""
    usual, stray = None, ""
    with contextlib.closing(frames):
        for frame in frames:
            shapes = [own.shape for own in (frame.labels, frame.image) if own is not None] if frame else []
            other = next((shape for shape in shapes if usual and shape != usual), None)
            if frame and other:
                if not stray:
                    stray = f"Frame {frame.index} has shape {other}, but the frames before it had {usual}."
                    watch.warnings.append(f"{stray} {RECORDED} So are any like it that follow.")
                if frame.index + 1 >= limit:
                    break
            elif frame:
                usual, stray = usual or next(iter(shapes), None), ""
            yield None if other else frame
    if stray:
        raise StreamtrackError(f"{stray} Track each size as its own run.")
