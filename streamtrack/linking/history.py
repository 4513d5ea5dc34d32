"""Makes a linker's window agree with a stored lineage, so that a run can go on with another version of the linker.

The linker takes the run's last frames in its ordinary way, but solves nothing. After each frame, the functions here
overrule it with what the run has already committed or announced.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamtrack.columns import Bools, Ints, where
from streamtrack.detections import Detections
from streamtrack.linking.events import Announcements
from streamtrack.linking.nodes import NONE, Nodes
from streamtrack.linking.window import Window
from streamtrack.updates import Division, Rows

Cell = tuple[int, int]
"""A frame's number, and the index of one of its detections."""


@dataclass(frozen=True, eq=False)
class StoredFrame:
    """One frame of a run, as plain values."""

    frame: int
    time_s: float | None
    drift_px: tuple[float, ...] | None
    """None if the frame was never taken."""
    rows: Rows
    detections: Detections
    """In a provisional frame, as detected. In a committed frame there is one for each row, in the order of the rows:
    false detections are left out, and a cell that was missed has a stand-in."""


@dataclass(frozen=True, eq=False)
class History:
    """All that a linker needs to go on with a run. None of it depends on how a linker works inside."""

    frames: Sequence[StoredFrame]
    """The last committed frames, which end at the frontier, and then every provisional frame."""
    first_frame: int
    frontier: int
    jumps_px: tuple[float, ...]
    track_starts: dict[int, int]
    """The first frame of each track in the committed `frames`."""
    next_track_id: int
    next_event_id: int
    open_divisions: Sequence[Division]
    """Announced as provisional, and neither confirmed nor retracted yet."""


@dataclass(frozen=True, eq=False)
class Crossing:
    """A committed link or division that leads from a cell at the frontier to a provisional frame."""

    track_id: int
    targets: list[Cell]
    """Where the cell is next seen on its own, or where each of its daughters is."""
    absorbed: list[Cell]
    """The detections in between that show the cell split in two, or merged with a neighbour."""


class HistoryReplay:
    """Overrules a window with a history, one frame at a time."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._provisional = [stored for stored in history.frames if stored.frame > history.frontier]
        self._cells_of: dict[int, list[Cell]] = {}
        """For each track, the provisional detections that show it on its own."""
        self._parents: dict[int, int] = {}
        for stored in self._provisional:
            rows = stored.rows[_seen_alone(stored.rows)]
            self._parents.update(zip(rows.track_id.tolist(), rows.parent_id.tolist(), strict=True))
            for track_id, detection in zip(rows.track_id.tolist(), rows.detections[:, 0].tolist(), strict=True):
                self._cells_of.setdefault(track_id, []).append((stored.frame, detection))
        self._crossings: list[Crossing] = []
        for stored in history.frames:
            if stored.frame == history.frontier:
                unseen = stored.rows.track_id[~_seen_alone(stored.rows)]
                self._crossings = [self._crossing(track_id) for track_id in unseen.tolist()]

    def overrule(self, window: Window, stored: StoredFrame) -> None:
        """Correct the nodes of the frame that the window has just taken."""
        if stored.frame <= self._history.frontier:
            self._commit(window, stored)
            return
        self._honour_crossings(window.nodes, stored.frame)
        for track_id, cells in self._cells_of.items():
            if cells[0][0] == stored.frame and track_id not in self._history.track_starts:
                window.nodes.track_id[_node(window.nodes, cells[0])] = track_id

    def open_divisions(self, window: Window) -> Announcements:
        """Return the provisional divisions. Where the window proposes one of them again, it gets that event's id."""
        nodes = window.nodes
        joins = window.joins
        divisions = self._history.open_divisions
        for division in divisions:
            if not all(daughter in self._cells_of for daughter in division.daughter_ids):
                continue
            first, second = sorted(_node(nodes, self._cells_of[daughter][0]) for daughter in division.daughter_ids)
            # The mother's id may have changed since the announcement, so it is read from her daughter.
            mother_id = self._parents[division.daughter_ids[0]]
            if mother_id in self._cells_of:
                mother = _node(nodes, self._cells_of[mother_id][-1])
            else:
                mother = self._frontier_node(nodes, mother_id)
            same_daughters = np.minimum(joins.first, joins.second) == first
            same_daughters &= np.maximum(joins.first, joins.second) == second
            joins.event_id[same_daughters & (joins.end == mother)] = division.event_id
        families = [(division.mother_id, *division.daughter_ids) for division in divisions]
        return Announcements(
            event_id=np.array([division.event_id for division in divisions], np.int64),
            frame=np.array([division.frame for division in divisions], np.int64),
            track_ids=np.array(families, np.int64).reshape(-1, 3),
            centre_px=np.array([division.centre_px for division in divisions]).reshape(-1, window.ndim),
            confidence=np.array([division.confidence for division in divisions], float),
        )

    def _crossing(self, track_id: int) -> Crossing:
        if track_id in self._cells_of:
            targets = self._cells_of[track_id][:1]
        else:
            daughters = [daughter for daughter, parent in self._parents.items() if parent == track_id]
            targets = sorted(self._cells_of[daughter][0] for daughter in daughters)
        absorbed = []
        for stored in self._provisional:
            if targets and stored.frame < targets[0][0]:
                detections = stored.rows.detections[stored.rows.track_id == track_id]
                absorbed += [(stored.frame, detection) for detection in detections[detections != NONE].tolist()]
        return Crossing(track_id, targets, absorbed)

    def _commit(self, window: Window, stored: StoredFrame) -> None:
        """Give each node of a committed frame the identity of its row."""
        nodes = window.nodes
        new = nodes.of_frame(stored.frame)
        rows = stored.rows[nodes.detection[new]]
        nodes.track_id[new] = rows.track_id
        nodes.parent_id[new] = rows.parent_id
        nodes.confidence[new] = rows.confidence
        nodes.track_start[new] = [self._history.track_starts[track_id] for track_id in rows.track_id.tolist()]
        old = nodes.of_frame(stored.frame - 1)
        old_node_of = dict(zip(nodes.track_id[old].tolist(), old.tolist(), strict=True))
        nodes.predecessor[new] = [old_node_of.get(track_id, NONE) for track_id in rows.track_id.tolist()]
        if stored.frame == self._history.frontier:
            # These are spoken for, so no other link may be proposed from them.
            nodes.has_successor[new] = np.isin(rows.track_id, [crossing.track_id for crossing in self._crossings])
        window.clock.frontier = stored.frame

    def _honour_crossings(self, nodes: Nodes, frame: int) -> None:
        """Replace the links that the linker found in this frame wherever a crossing decides otherwise."""
        origins = [self._frontier_node(nodes, crossing.track_id) for crossing in self._crossings]
        new = nodes.of_frame(frame)
        _unlink(nodes, new[np.isin(nodes.predecessor[new], origins)])
        for crossing, origin in zip(self._crossings, origins, strict=True):
            absorbed = [_node(nodes, cell) for cell in crossing.absorbed if cell[0] <= frame]
            targets = [_node(nodes, cell) for cell in crossing.targets if cell[0] <= frame]
            members = np.array(absorbed + targets, np.int64)
            _unlink(nodes, members[nodes.frame[members] == frame])
            nodes.dropped[absorbed] = True
            nodes.has_successor[origin] = True
            nodes.predecessor[targets] = origin
            if len(targets) == 2:
                nodes.sister[targets] = targets[::-1]
            if targets and crossing.targets[0][0] == frame:
                for node in absorbed:
                    free_column = int(nodes.absorbed_by[node, 0] != NONE)
                    nodes.absorbed_by[node, free_column] = targets[0]

    def _frontier_node(self, nodes: Nodes, track_id: int) -> int:
        candidates = nodes.of_frame(self._history.frontier)
        return int(candidates[nodes.track_id[candidates] == track_id][0])


def _seen_alone(rows: Rows) -> Bools:
    """Which rows stand for exactly one detection, and share it with no other row."""
    return np.asarray(~rows.estimated & (rows.detections[:, 1] == NONE))


def _node(nodes: Nodes, cell: Cell) -> int:
    frame, detection = cell
    candidates = nodes.of_frame(frame)
    return int(candidates[nodes.detection[candidates] == detection][0])


def _unlink(nodes: Nodes, newest: Ints) -> None:
    """Undo the safe links that lead to these nodes of the newest frame."""
    linked = newest[where(nodes.predecessor[newest] != NONE)]
    nodes.has_successor[nodes.predecessor[linked]] = False
    nodes.predecessor[linked] = NONE
    nodes.head[linked] = linked
