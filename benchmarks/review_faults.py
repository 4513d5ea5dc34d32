"""Finds the mistakes that spoil a simulated movie's whole cycles."""

from typing import NamedTuple

import numpy as np

from benchmarks.simulated_reviewer import true_rows
from streamtrack.evaluation.divisions import LineageGraph, matched_divisions
from streamtrack.evaluation.matching import Matches
from streamtrack.runs.position import Position
from streamtrack.simulation.movie import Truth


class Fault(NamedTuple):
    """A true division that was not found, or a place where a true cell passes to another track for good."""

    first_frame: int
    last_frame: int
    true_ids: tuple[int, ...]


class Comparison:
    """A position's lineage beside the true one."""

    def __init__(self, position: Position, truth: Truth) -> None:
        frame_count = truth.frame.max() + 1
        rows = position.rows(0, frame_count)
        match = true_rows(rows, truth, position.scale_px(0))
        self._rows = rows[match >= 0]
        self._true_rows = truth[match[match >= 0]]
        tables = truth, rows, self._true_rows, self._rows
        self.true_graph = LineageGraph(tracks_of(truth))
        self.graph = LineageGraph(tracks_of(rows))
        matches = Matches(*(ids_by_frame(cells, frame_count) for cells in tables))
        self.divisions = matched_divisions(self.true_graph, self.graph, matches)
        """The tracked mother for each true mother whose division was found."""

    def cycles(self) -> dict[int, int]:
        """The true mother of each true cell that is born and divides in view."""
        daughters = self.true_graph.daughters
        return {cell: mother for mother, pair in daughters.items() for cell in pair if cell in daughters}

    def wrong_cycles(self) -> dict[int, int]:
        """Those of the `cycles` that `evaluate`'s test finds wrong."""
        found = self.divisions
        return {
            cell: mother
            for cell, mother in self.cycles().items()
            if mother not in found or found.get(cell) not in self.graph.daughters[found[mother]]
        }

    def faults(self) -> dict[int, list[Fault]]:
        """For each wrong cycle, all that is wrong with it."""
        faults = {}
        for cell, mother in self.wrong_cycles().items():
            missed = [self._missed_division(divider) for divider in (mother, cell) if divider not in self.divisions]
            faults[cell] = missed + self._breaks(cell)
        return faults

    def _missed_division(self, mother: int) -> Fault:
        birth = self.true_graph.last_frame[mother] + 1
        return Fault(birth, birth, (mother, *self.true_graph.daughters[mother]))

    def _breaks(self, cell: int) -> list[Fault]:
        """Where a true cell passes to another track, and never comes back. The frames at its ends are left out."""
        first_frame = self.true_graph.first_frame[cell]
        last_frame = self.true_graph.last_frame[cell]
        rows = self._rows[self._true_rows.track_id == cell]
        rows = rows[(rows.frame > first_frame) & (rows.frame < last_frame)]
        track_ids = rows.track_id.tolist()
        frames = rows.frame.tolist()
        last_row_of = {track_id: row for row, track_id in enumerate(track_ids)}
        breaks = []
        row = last_row_of[track_ids[0]] if track_ids else 0
        while row + 1 < len(track_ids):
            breaks.append(Fault(frames[row] + 1, frames[row + 1], (cell,)))
            row = last_row_of[track_ids[row + 1]]
        return breaks


def ids_by_frame(cells, frame_count: int) -> list[list[int]]:
    """The track ids in each frame, of rows or true cells that are in the order of their frames."""
    return [ids.tolist() for ids in np.split(cells.track_id, cells.frame.searchsorted(range(1, frame_count)))]


def tracks_of(cells) -> np.ndarray:
    """The id, first frame, last frame and parent of each track."""
    ids, first, count = np.unique(cells.track_id, return_index=True, return_counts=True)
    return np.column_stack([ids, cells.frame[first], cells.frame[first] + count - 1, cells.parent_id[first]])
