"""A zarr array or OME-Zarr image as a source of frames, finished or growing."""

import time
from collections.abc import Iterator
from pathlib import Path

from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.sources.axes import Planes, choose_planes
from streamtrack.sources.ome import Image, NotYet, find_image
from streamtrack.sources.source import Following, Layout, Watch
from streamtrack.sources.zarr_files import open_array
from streamtrack.sources.zarr_tail import Tail


class ZarrSource:
    def __init__(
        self, path: Path, axes: str | None = None, channel: str | None = None, following: Following | None = None
    ) -> None:
        self._path, self._axes, self._channel, self._following = path, axes, channel, following

    def frames(self, start: int, watch: Watch) -> Iterator[Frame]:
        if not (found := self._find(watch)):
            return
        tail = Tail(*found, self._following, watch)
        t = start
        while (reading := tail.wait_for(t)) is not None:
            if reading.pixels is not None:
                yield Frame(t, reading.pixels)
            t += 1

    def _find(self, watch: Watch) -> tuple[Image, Planes] | None:
        following, began = self._following, time.monotonic()
        while not watch.stop.is_set():
            try:
                image = find_image(self._path)
                array = open_array(image.array_path)
            except NotYet as problem:
                reason = problem if self._path.exists() else "it does not exist"
                if not following or time.monotonic() - began > (following.idle_timeout_s or float("inf")):
                    raise StreamtrackError(
                        f"Cannot read {self._path}: {reason}. Give a zarr array or an OME-Zarr image."
                    ) from problem
                watch.waiting_for = f"{self._path.name}: {reason}"
                watch.stop.wait(following.poll_s)
                continue
            if array.dtype.kind not in "buif":
                raise StreamtrackError(f"{self._path} holds {array.dtype}, not pixels. Give an image array.")
            axes = self._axes or image.axes
            planes = choose_planes(str(self._path), array.shape, axes, self._channel, image.channel_names)
            shape = planes.frame_shape(array.shape)
            watch.layout = Layout(
                shape, str(array.dtype), planes.axes, planes.channel, image.pixel_size_um, image.interval_s
            )
            return image, planes
        return None
