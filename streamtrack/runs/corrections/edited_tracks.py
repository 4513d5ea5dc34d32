"""A track as an edit defines it. These values are stored under their field names: see docs/run-format.md."""

from dataclasses import dataclass, replace
from typing import Self

from streamtrack.columns import Floats

OPEN = 2**31 - 1
"""The last frame of a span that the tracker is still adding to."""


@dataclass(frozen=True)
class Span:
    """Consecutive rows of the stored track `source`, from the frame `first` to the frame `last`."""

    source: int
    first: int
    last: int
    decided: bool = False
    """A person has settled what leads to its first row."""


@dataclass(frozen=True)
class Mark:
    """One row that an edit made, and not the tracker."""

    frame: int
    centre_px: tuple[float, ...]
    covariance_px2: tuple[tuple[float, ...], ...]
    estimated: bool
    detection: int = -1
    outline: str = ""
    """The cell's own mask and measurements, as `outlines.encode` writes them, if it was split or merged."""

    @classmethod
    def of(
        cls, frame: int, centre_px: Floats, covariance_px2: Floats, estimated: bool = False, detection: int = -1
    ) -> Self:
        """Make a row from arrays."""
        covariance = tuple(tuple(row) for row in covariance_px2.tolist())
        return cls(frame, tuple(centre_px.tolist()), covariance, estimated, detection)

    @property
    def first(self) -> int:
        """The cell's frame, under the name that a span has for its first."""
        return self.frame

    @property
    def last(self) -> int:
        """The cell's frame, under the name that a span has for its last."""
        return self.frame


Parts = tuple[Span | Mark, ...]
"""The pieces of a track in order, with one row for every frame."""


@dataclass(frozen=True)
class Track:
    """The whole definition of a track that an edit has touched."""

    parts: Parts
    parent: int = 0
    ends_as: int = 0
    """The stored track whose end this one has, and with it any daughters that the tracker finds later."""
    open_start: bool = False
    """An edit left its start loose, and nobody has looked at that yet."""
    open_end: bool = False
    """An edit left its end loose, and nobody has looked at that yet."""
    end_reason: str = ""
    """Why it ends, if a person has said so."""

    @property
    def first(self) -> int:
        """The track's first frame."""
        return self.parts[0].first

    @property
    def last(self) -> int:
        """The track's last frame, or OPEN if it ends wherever a stored track does."""
        return self.parts[-1].last

    @property
    def frame_count(self) -> int:
        """The track's length, which is vast if its last frame is OPEN."""
        return self.last + 1 - self.first


def within(parts: Parts, first: int, last: int) -> Parts:
    """The parts cut down to the frames from `first` to `last`."""
    kept = []
    for part in parts:
        if part.first > last or part.last < first:
            continue
        if isinstance(part, Span):
            keeps_its_start = part.first >= first
            part = Span(part.source, max(part.first, first), min(part.last, last), part.decided and keeps_its_start)
        kept.append(part)
    return tuple(kept)


def decided(parts: Parts) -> Parts:
    """Copy some parts, noting that a person has settled what leads to the first of them."""
    if parts and isinstance(parts[0], Span):
        return (replace(parts[0], decided=True), *parts[1:])
    return parts
