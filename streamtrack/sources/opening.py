"""A path, a URL or an array as an acquisition: its positions, as they are found."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from natsort import natsorted

from streamtrack.errors import StreamtrackError, option
from streamtrack.sources.arrays import ArrayAcquisition
from streamtrack.sources.axes import Choice
from streamtrack.sources.folder.positions import PathPositions
from streamtrack.sources.formats import Finder
from streamtrack.sources.given import GivenArray
from streamtrack.sources.locations import Place
from streamtrack.sources.measured_channels import WithChannels
from streamtrack.sources.movies.positions import FORMATS
from streamtrack.sources.polling import Backoff, Following, pause
from streamtrack.sources.protocol import SOLE_POSITION, Acquisition, FoundPosition, Notice, Search, Searching

LONGEST_PAUSE_S = 30.0


def open_images(images: "Place | GivenArray", choice: Choice, following: Following | None = None) -> Acquisition:
    """Open images or labels, wherever they are. `following` is None if the acquisition has ended."""
    if not isinstance(images, GivenArray):
        return StoredImages(images, choice, following)
    if following:
        raise StreamtrackError(
            "An array is read as it stands, and cannot be followed. Leave out follow=True, give the path of a "
            "growing store, or hand each frame to Live.push."
        )
    return ArrayAcquisition(images, choice)


@dataclass(frozen=True)
class StoredImages:
    """The images at a path or a URL, in any format that streamtrack reads."""

    place: Place
    choice: Choice
    following: Following | None = None
    """None if the acquisition has ended."""

    def __post_init__(self) -> None:
        if isinstance(self.place, Path) and not (self.place.exists() or self._is_pattern or self.following):
            raise StreamtrackError(
                f"{self.place} does not exist. Check the path, or add {option('--follow', True)} to wait for it."
            )

    def positions(self) -> Search:
        """Yield the positions, looking again and again while the acquisition is followed."""
        following = self.following
        timing = following or Following()
        finder = self._finder()
        until_the_first = Backoff(25, timing.poll_s, longest_s=1.0)
        # Once frames come, a late position can wait a little: its frames are kept.
        after_the_first = Backoff(100, timing.grace_s, LONGEST_PAUSE_S)
        warned: set[Notice] = set()
        has_found_any = False
        while True:
            began_s = time.monotonic()
            is_last_look = not following or following.idle
            items = list(_look(finder, is_last_look))
            took_s = time.monotonic() - began_s
            for item in items:
                if isinstance(item, Notice) and item not in warned:
                    warned.add(item)
                    yield item
            new = natsorted((item for item in items if isinstance(item, FoundPosition)), key=lambda item: item.name)
            if new:
                has_found_any = True
                timing.hear()
            for name, source in new:
                yield FoundPosition(name or SOLE_POSITION, WithChannels(source))
            if not following or finder.complete or (is_last_look and not new):
                break
            if has_found_any:
                yield from pause(after_the_first.pause_after(took_s), Searching(settled=finder.settled))
            else:
                yield from pause(until_the_first.pause_after(took_s), Searching(str(finder.obstacle or "")))
        if not has_found_any:
            problem = finder.obstacle.problem if finder.obstacle else "it holds no images"
            raise StreamtrackError(f"Cannot read {self.place}: {problem}. Give {FORMATS}.")

    @property
    def _is_pattern(self) -> bool:
        return isinstance(self.place, Path) and not self.place.exists() and bool(set(self.place.name) & set("*?"))

    def _finder(self) -> Finder:
        if not isinstance(self.place, Path):
            from streamtrack.sources.zarr.positions import ZarrPositions  # zarr takes a fifth of a second to import

            return ZarrPositions(self.place, self.choice, self.following)
        if self._is_pattern:
            return PathPositions(self.place.parent, self.place.name, self.choice, self.following)
        return PathPositions(self.place, "", self.choice, self.following)


def _look(finder: Finder, is_last_look: bool) -> Iterator[FoundPosition | Notice]:
    """Yield what one look finds. A share may go away in the middle of it, which is an error only in the last."""
    try:
        yield from finder.look()
    except OSError:
        if is_last_look:
            raise
