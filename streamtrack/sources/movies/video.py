"""A video file. Its frame rate is one of playback, so it gives no interval."""

import itertools
import time
from dataclasses import dataclass
from pathlib import Path

import cv2

from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.sources.axes import Choice, Stack, choose_planes
from streamtrack.sources.locations import is_gone
from streamtrack.sources.movies.source import Lost
from streamtrack.sources.protocol import Frames, Watch

SUFFIXES = (".avi", ".mp4", ".mov", ".mkv", ".m4v", ".webm", ".wmv", ".mpg")
MOST_FAILURES = 50


@dataclass(frozen=True)
class Video:
    file: Path
    choice: Choice

    def frames(self, start: int, watch: Watch) -> Frames:
        capture = cv2.VideoCapture(str(self.file.resolve()), cv2.CAP_ANY, [cv2.CAP_PROP_N_THREADS, cv2.getNumThreads()])
        try:
            if not capture.isOpened():
                raise StreamtrackError(f"Cannot read {self.file} as a video. Check that it is whole, or save it anew.")
            sizes = (cv2.CAP_PROP_FRAME_COUNT, cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FRAME_WIDTH)
            count, height, width = (max(0, int(capture.get(size))) for size in sizes)
            watch.stack = Stack(str(self.file), (count, height, width, 3), "uint8", "tyxs")
            planes = choose_planes(
                watch.stack, Choice(channel=self.choice.channel, kind=self.choice.kind, merge=self.choice.merge)
            )
            watch.layout, watch.available, watch.planned = planes.layout, count, count or None
            # The count is only an estimate, and seeking is inexact, so every frame is decoded in turn.
            failures = 0
            for t in itertools.count():
                began = time.monotonic()
                failures = 0 if capture.grab() else failures + 1
                if failures and t < count and is_gone(self.file):
                    raise Lost.at(self.file)
                if failures and (t >= count or failures > MOST_FAILURES):
                    return
                if t >= start and not failures and (decoded := capture.retrieve())[0]:
                    image = planes.frame(decoded[1][None, ..., ::-1][planes.index(0)])
                    watch.read_s, watch.available = time.monotonic() - began, max(count, t + 1)
                    yield Frame(t, image)
        finally:
            capture.release()
