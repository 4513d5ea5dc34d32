"""A zarr array or OME-Zarr image as a source of frames, finished or growing."""

import contextlib
from collections.abc import Generator
from dataclasses import replace

from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.sources.axes import Ambiguous, Choice, Planes, choose_planes
from streamtrack.sources.ome_zarr import Image, NotYet, find_image
from streamtrack.sources.places import Place
from streamtrack.sources.source import Following, Frames, Watch, pause, unreadable
from streamtrack.sources.zarr_tail import Tail


class ZarrSource:
    def __init__(self, place: Place, choice: Choice, following: Following | None, position: int = 0) -> None:
        self._place, self._choice, self._following, self._position = place, choice, following, position

    def frames(self, start: int, watch: Watch) -> Frames:
        """They carry no timestamp: a store gets those on closing, and a replay must link as the live run did."""
        image, planes = yield from self._find(watch)
        tail = Tail(self._place, image, planes, self._following, watch)
        t = start
        while (reading := (yield from tail.wait_for(t))) is not None:
            if reading.problem:
                watch.warnings.append(unreadable(t, self._place, reading.problem))
            elif reading.pixels is not None:
                yield Frame(t, planes.frame(reading.pixels), stage_um=image.stack.stage_um)
            t += 1
        with contextlib.suppress(NotYet):
            watch.stack = find_image(self._place).stack
            watch.layout = replace(planes.layout, calibration=watch.stack.calibration)

    def _find(self, watch: Watch) -> Generator[None, None, tuple[Image, Planes]]:
        following = self._following
        while True:
            image = None
            try:
                image = find_image(self._place)
                watch.stack = image.stack
                planes = choose_planes(image.stack, self._choice, self._position)
                watch.layout, watch.waiting_for = planes.layout, ""
                return image, planes
            except NotYet as problem:
                if not following or following.idle:
                    raise StreamtrackError(f"Cannot read {self._place}: {problem}. Give a zarr image.") from problem
                watch.waiting_for = f"{self._place.name}: {problem}"
            except Ambiguous as problem:
                if not following or following.idle or (image and image.described):
                    raise
                watch.waiting_for = f"metadata, which some writers add only on closing. {problem}"
            yield from pause(10 * following.poll_s)
