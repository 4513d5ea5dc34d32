"""A path or a URL as an acquisition: its positions, as they are found."""

import contextlib
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from natsort import natsorted

from streamtrack.errors import StreamtrackError
from streamtrack.sources.axes import Choice
from streamtrack.sources.channels import WithChannels
from streamtrack.sources.folder.positions import FORMATS, PathPositions
from streamtrack.sources.locations import Place
from streamtrack.sources.protocol import SOLE_POSITION, Following, Found, Search, Source, pause

if TYPE_CHECKING:
    from streamtrack.sources.zarr.positions import ZarrPositions

LONGEST_PAUSE_S = 30.0


@dataclass(frozen=True)
class Stored:
    place: Place
    choice: Choice
    following: Following | None = None

    def __post_init__(self) -> None:
        if isinstance(self.place, Path) and not (self.place.exists() or self._is_pattern or self.following):
            raise StreamtrackError(f"{self.place} does not exist. Check the path, or add --follow to wait for it.")

    @property
    def _is_pattern(self) -> bool:
        return isinstance(self.place, Path) and not self.place.exists() and bool(set(self.place.name) & set("*?"))

    def positions(self, search: Search) -> Found:
        following, warnings, said, found = self.following, list[str](), set[str](), False
        finder, took_s = self._finder(warnings), 0.0
        while True:
            began, last = time.monotonic(), not following or following.idle
            new: list[tuple[str, Source]] = []
            with contextlib.suppress(*[OSError] * (not last)):  # a share may go away in the middle of a look
                new += finder.look()
            new = natsorted(new, key=lambda position: position[0])
            search.warnings += [warning for warning in dict.fromkeys(warnings) if warning not in said]
            said.update(warnings)
            warnings.clear()
            # One slow look, such as the first with its imports, says nothing of the next.
            found, before_s, took_s = found or bool(new), took_s, time.monotonic() - began
            usual_s = min(before_s, took_s)
            search.settled, search.waiting_for = finder.settled, "" if found else finder.obstacle
            if new and following:
                following.hear()
            yield from ((name or SOLE_POSITION, WithChannels(source)) for name, source in new)
            if not following or finder.complete or (last and not new):
                break
            # Once frames come, a late position can wait a little: its frames are kept.
            yield from pause(
                max(following.grace_s, min(100 * usual_s, LONGEST_PAUSE_S))
                if found
                else max(following.poll_s, min(25 * usual_s, 1))
            )
        if not found:
            reason = finder.obstacle.partition(": ")[2] or "it holds no images"
            raise StreamtrackError(f"Cannot read {self.place}: {reason}. Give {FORMATS}.")

    def _finder(self, warnings: list[str]) -> "PathPositions | ZarrPositions":
        place = self.place
        if isinstance(place, Path):
            path, pattern = (place.parent, place.name) if self._is_pattern else (place, "")
            return PathPositions(path, pattern, self.choice, self.following, warnings)
        from streamtrack.sources.zarr.positions import ZarrPositions

        return ZarrPositions(place, self.choice, self.following)
