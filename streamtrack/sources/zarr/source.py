"""A zarr array or OME-Zarr image as a source of frames, finished or growing."""

from collections.abc import Generator
from dataclasses import dataclass, replace

from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.sources.axes import Ambiguous, Choice
from streamtrack.sources.channel_choice import channel_labels
from streamtrack.sources.locations import Place
from streamtrack.sources.planes import Planes, choose_planes
from streamtrack.sources.polling import Following, pause
from streamtrack.sources.protocol import Description, Item, Past, ReadFrame, Reading, Unreadable, Waiting
from streamtrack.sources.zarr.completeness import Tail, store_key
from streamtrack.sources.zarr.ome import Image, NotYet, find_image


@dataclass(frozen=True)
class ZarrSource:
    """One image of a zarr store."""

    place: Place
    choice: Choice
    following: Following | None
    position: int = 0
    """The position's index along the axis p, if there is one."""
    store: Place | None = None
    """The store whose metadata lists this image, if one does. Its writer signs off for all that it lists."""

    def read(self, start: int, past: Past) -> Reading:
        """Yield the frames from `start` on.

        They carry no timestamp: a store gets those on closing, and a replay must link as the live run did.
        """
        image, planes = yield from self._wait_for_metadata()
        tail = Tail(self.place, image, planes, self.following, store_key(self.store or self.place), past.planned)
        yield tail.description
        yield from tail.warnings_of_layout()
        t = start
        while (settled := (yield from tail.wait_for(t))) is not None:
            yield tail.description
            if settled.problem:
                yield Unreadable.because(settled.problem, t, self.place)
            elif settled.pixels is not None:
                frame = Frame(t, planes.frame(settled.pixels), stage_um=image.stack.stage_um)
                yield ReadFrame(frame, read_s=tail.read_s)
            t += 1
        yield self._with_final_metadata(tail.description, planes)

    def _wait_for_metadata(self) -> Generator[Item, None, tuple[Image, Planes]]:
        following = self.following
        while True:
            image = None
            try:
                image = find_image(self.place)
                yield Description(stack=image.stack)
                return image, choose_planes(image.stack, self.choice, self.position)
            except NotYet as problem:
                if not following or following.idle:
                    raise StreamtrackError(f"Cannot read {self.place}: {problem}. Give a zarr image.") from problem
                waiting = Waiting(f"{self.place.name}: {problem}")
            except Ambiguous as problem:
                if not following or following.idle or (image and image.described):
                    raise
                waiting = Waiting(f"metadata, which some writers add only on closing. {problem}")
            yield from pause(10 * following.poll_s, waiting)

    def _with_final_metadata(self, description: Description, planes: Planes) -> Description:
        """Add the units, timestamps and channel names that some writers save only on closing."""
        try:
            stack = find_image(self.place).stack
        except (NotYet, StreamtrackError):
            return description
        layout = planes.layout
        labels = channel_labels(max(layout.channels, default=0) + 1, stack.channel_names)
        channels = {number: labels[number] for number in layout.channels}
        layout = replace(layout, calibration=stack.calibration, channels=channels)
        return replace(description, layout=layout, stack=stack)
