"""A video file. Its frame rate is one of playback, so it gives no interval."""

import itertools
import time
from dataclasses import dataclass, replace
from pathlib import Path

import cv2

from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.sources.axes import Choice, Stack
from streamtrack.sources.locations import is_gone
from streamtrack.sources.planes import choose_planes
from streamtrack.sources.protocol import Description, Past, ReadFrame, Reading
from streamtrack.sources.retrying import Lost

SUFFIXES = (".avi", ".mp4", ".mov", ".mkv", ".m4v", ".webm", ".wmv", ".mpg")
MOST_FAILURES = 50
"""The video is taken to have ended once so many frames in a row cannot be decoded."""


@dataclass(frozen=True)
class Video:
    """A video that OpenCV can decode."""

    file: Path
    choice: Choice

    def read(self, start: int, past: Past) -> Reading:
        """Yield the frames from `start` on."""
        capture = cv2.VideoCapture(str(self.file.resolve()), cv2.CAP_ANY, [cv2.CAP_PROP_N_THREADS, cv2.getNumThreads()])
        try:
            if not capture.isOpened():
                raise StreamtrackError(f"Cannot read {self.file} as a video. Check that it is whole, or save it anew.")
            yield from self._decode(capture, start)
        finally:
            capture.release()

    def _decode(self, capture: cv2.VideoCapture, start: int) -> Reading:
        sizes = (cv2.CAP_PROP_FRAME_COUNT, cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FRAME_WIDTH)
        count, height, width = (max(0, int(capture.get(size))) for size in sizes)
        stack = Stack(str(self.file), (count, height, width, 3), "uint8", "tyxs")
        yield Description(stack=stack)
        choice = Choice(channel=self.choice.channel, kind=self.choice.kind, merge=self.choice.merge)
        planes = choose_planes(stack, choice)
        description = Description(planes.layout, stack, available=count, planned=count or None)
        yield description

        # The count is only an estimate, and seeking is inexact, so every frame is decoded in turn.
        failures = 0
        for t in itertools.count():
            began_s = time.monotonic()
            if not capture.grab():
                failures += 1
                if t < count and is_gone(self.file):
                    raise Lost.at(self.file)
                if t >= count or failures > MOST_FAILURES:
                    return
                continue
            failures = 0
            if t < start:
                continue
            is_decoded, bgr = capture.retrieve()
            if not is_decoded:
                continue
            if t >= count:
                yield replace(description, available=t + 1)
            one_frame_movie = bgr[None, ..., ::-1]
            image = planes.frame(one_frame_movie[planes.index(0)])
            yield ReadFrame(Frame(t, image), read_s=time.monotonic() - began_s)
