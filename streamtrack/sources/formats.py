"""What each format provides, so that `opening.py` can search it for positions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from streamtrack.sources.protocol import FoundPosition, Notice


@dataclass(frozen=True)
class Obstacle:
    """Why no position has been found in some place."""

    place_name: str
    problem: str

    def __str__(self) -> str:
        return f"{self.place_name}: {self.problem}"


class Finder(Protocol):
    """Looks at one path or URL for positions. Its attributes are as of the last look."""

    settled: bool
    """The positions found so far are all that were announced."""
    complete: bool
    """No further position can come."""
    obstacle: Obstacle | None

    def look(self) -> Iterator[FoundPosition | Notice]:
        """Yield the positions that are new since the last look. A sole position has the name ""."""
        ...
