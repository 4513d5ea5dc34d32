"""A zarr array or OME-Zarr image as a source of frames, finished or growing."""

import contextlib
from collections.abc import Generator
from dataclasses import dataclass, replace

from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.sources.axes import Ambiguous, Choice, Planes, channel_labels, choose_planes
from streamtrack.sources.locations import Place
from streamtrack.sources.protocol import Following, Frames, Watch, pause
from streamtrack.sources.zarr.completeness import Tail, store_key
from streamtrack.sources.zarr.ome import Image, NotYet, find_image


@dataclass(frozen=True)
class ZarrSource:
    place: Place
    choice: Choice
    following: Following | None
    position: int = 0
    """Along the axis p, if there is one."""
    store: Place | None = None
    """The store whose metadata lists this image, if one does. Its writer signs off for all that it lists."""

    def frames(self, start: int, watch: Watch) -> Frames:
        """They carry no timestamp: a store gets those on closing, and a replay must link as the live run did."""
        image, planes = yield from self._find(watch)
        tail = Tail(self.place, image, planes, self.following, watch, store_key(self.store or self.place))
        t = start
        while (reading := (yield from tail.wait_for(t))) is not None:
            if reading.problem:
                watch.give_up(t, self.place, reading.problem)
            elif reading.pixels is not None:
                yield Frame(t, planes.frame(reading.pixels), stage_um=image.stack.stage_um)
            t += 1
        with contextlib.suppress(NotYet, StreamtrackError):
            watch.stack = find_image(self.place).stack
            labels = channel_labels(max(planes.layout.channels, default=0) + 1, watch.stack.channel_names)
            channels = {k: labels[k] for k in planes.layout.channels}
            watch.layout = replace(planes.layout, calibration=watch.stack.calibration, channels=channels)

    def _find(self, watch: Watch) -> Generator[None, None, tuple[Image, Planes]]:
        following = self.following
        while True:
            image = None
            try:
                image = find_image(self.place)
                watch.stack = image.stack
                planes = choose_planes(image.stack, self.choice, self.position)
                watch.layout, watch.waiting_for = planes.layout, ""
                return image, planes
            except NotYet as problem:
                if not following or following.idle:
                    raise StreamtrackError(f"Cannot read {self.place}: {problem}. Give a zarr image.") from problem
                watch.waiting_for = f"{self.place.name}: {problem}"
            except Ambiguous as problem:
                if not following or following.idle or (image and image.described):
                    raise
                watch.waiting_for = f"metadata, which some writers add only on closing. {problem}"
            yield from pause(10 * following.poll_s)
