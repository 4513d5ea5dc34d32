"""Gives a table's positions the names and frame numbers that they have in a run of version 0.2.0."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from streamtrack.columns import Floats
from streamtrack.detections import Detections
from streamtrack.frames import Frame
from streamtrack.sources.protocol import (
    Acquisition,
    Description,
    FoundPosition,
    Past,
    ReadFrame,
    Reading,
    Search,
    Source,
)


@dataclass(frozen=True, eq=False)
class Placement:
    """Where a run has one position of a table."""

    name: str
    frames: Mapping[int, int]
    """The run's number for each of the table's frames that has rows and is stored."""
    shift: int
    """What is added to the numbers of the later frames."""
    covariance_px2: Floats | None
    """The shape that the run has given to all cells, if the table has no sizes."""

    def frame_of(self, index: int) -> int:
        """Return the run's number for a frame of the table that has rows."""
        if index in self.frames:
            return self.frames[index]
        if index > next(reversed(self.frames)):
            return index + self.shift
        following = next(stored for stored in self.frames if stored > index)  # all its own cells score too low
        return self.frames[following] - (following - index)

    def changes(self, name: str) -> bool:
        """Whether the table's position of this name would be read in another way without this placement."""
        is_renumbered = self.shift != 0 or any(index != frame for index, frame in self.frames.items())
        return is_renumbered or name != self.name or self.covariance_px2 is not None


@dataclass(frozen=True)
class PlacedTable:
    """A table, with a `Placement` for some of its positions by their names in the table."""

    table: Acquisition
    placements: Mapping[str, Placement]

    def positions(self) -> Search:
        """Yield each position under the name that the run knows it by."""
        for item in self.table.positions():
            if isinstance(item, FoundPosition) and (placement := self.placements.get(item.name)):
                item = FoundPosition(placement.name, _PlacedSource(item.source, placement))
            yield item


@dataclass(frozen=True)
class _PlacedSource:
    source: Source
    placement: Placement

    def read(self, start: int, past: Past) -> Reading:
        next_index = None
        with contextlib.closing(self.source.read(0, past)) as reading:
            for item in reading:
                if isinstance(item, Description):
                    length = self.placement.frame_of(item.available - 1) + 1
                    yield replace(item, available=length, planned=length, is_renumbered=False)
                elif isinstance(item, ReadFrame) and item.frame.detections:
                    cells = self._in_stored_shape(item.frame.detections)
                    index = self.placement.frame_of(item.frame.index)
                    for without_rows in range(max(start, next_index or index), index):
                        yield ReadFrame(Frame(without_rows, detections=cells.subset(np.arange(0))))
                    if index >= start:
                        yield ReadFrame(replace(item.frame, index=index, detections=cells))
                    next_index = index + 1

    def _in_stored_shape(self, cells: Detections) -> Detections:
        if self.placement.covariance_px2 is None:
            return cells
        covariance = np.tile(self.placement.covariance_px2, (len(cells), 1, 1))
        area_px = Detections.from_ellipses(cells.centre_px, covariance).area_px
        return replace(cells, covariance_px2=covariance, area_px=area_px)
