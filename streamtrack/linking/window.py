"""All that the linker knows of the frames that are not yet forgotten."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from streamtrack.columns import Columns, Floats, Ints, State, prefixed, section, where
from streamtrack.linking.clock import Clock
from streamtrack.linking.habits import Rates, Typical
from streamtrack.linking.jumps import JumpCheck
from streamtrack.linking.motion import Motion
from streamtrack.linking.nodes import BELIEFS, NONE, Nodes
from streamtrack.masks import Masks

EVIDENCE = 30
"""How many measures a hypothesis may keep from when it was proposed."""
LINK_HABITS = 4
DIVISION_HABITS = 9
"""So many of the first measures of a link, and of a division, are compared with what is usual in the movie."""
REPAIR_FRAMES = 5
"""The longest that a merge or a split may last and still be repaired."""
STALE_NODES, STALE_FRAMES = 400, 4
"""Nodes that nothing needs any more are dropped once there are this many, since the rest must be renumbered."""


def as_evidence(measures: Floats) -> Floats:
    """Turn an array with a row for each measure into one with a row of EVIDENCE numbers for each hypothesis."""
    evidence = np.zeros((measures.shape[1], EVIDENCE), np.float32)
    evidence[:, : len(measures)] = measures.T
    return evidence


@dataclass(frozen=True, eq=False)
class Joins(Columns):
    """Links, with or without a gap, and divisions. `end`, `first` and `second` index the nodes."""

    end: Ints
    first: Ints
    second: Ints
    """The other daughter, never seen earlier than the first; NONE for a link."""
    weight: Floats
    """What the method made of it when it was proposed."""
    belief: Floats
    """The latest chance that it is right."""
    evidence: Floats
    event_id: Ints
    """Of a division that stands announced; else 0."""

    @classmethod
    def of(cls, end: Ints, first: Ints, second: Ints | None, weight: Floats, evidence: Floats | None = None) -> Self:
        second = np.full(len(end), NONE) if second is None else second
        evidence = np.zeros((len(end), EVIDENCE), np.float32) if evidence is None else evidence
        return cls(end, first, second, weight, np.ones(len(end)), evidence, np.zeros(len(end), np.int64))


@dataclass(frozen=True, eq=False)
class Unions(Columns):
    """A node that looks like two nodes of the frame before it (a fusing), or of the frame after (a parting)."""

    whole: Ints
    parts: Ints
    """(N, 2)"""
    misfit: Floats


@dataclass(frozen=True, eq=False)
class Repairs(Columns):
    """Detector errors that last a few frames: two cells seen as one (a merge), or one seen as two (a split).

    Each end is linked to the start in the same column, and the nodes inside fill the gap.
    """

    ends: Ints
    starts: Ints
    """Both (N, 2). A split has NONE in the second column."""
    inside: Ints
    """(N, 2 · REPAIR_FRAMES), padded with NONE."""
    belief: Floats
    evidence: Floats


PARTS: dict[str, Any] = {
    "clock": Clock,
    "motion": Motion,
    "link_habits": Typical,
    "division_habits": Typical,
    "cycle_habits": Typical,
    "rates": Rates,
    "masks": Masks,
    "nodes": Nodes,
    "joins": Joins,
    "unions": Unions,
    "repairs": Repairs,
}


@dataclass(eq=False)
class Window:
    clock: Clock
    motion: Motion
    link_habits: Typical
    division_habits: Typical
    cycle_habits: Typical
    """Of log(1 + the frames from a cell's birth to her division)."""
    rates: Rates
    masks: Masks
    """Of the clock's reference frame, owned by its detections. Empty if it had none."""
    nodes: Nodes
    joins: Joins
    unions: Unions
    repairs: Repairs
    shape: Ints
    """Of a frame; empty if unknown."""
    drift_px: Floats
    voxel_depth: float
    """In pixels; 1 for a plane."""
    confirms_jump: JumpCheck | None = None
    """Is set while a frame with an image is added."""
    _store: Nodes = field(init=False)
    _first: int = 0
    """The nodes are a view of the store from here on, so that a new frame seldom moves them."""

    def __post_init__(self) -> None:
        self._store = self.nodes

    @classmethod
    def empty(cls, ndim: int, shape: tuple[int, ...], voxel_depth: float) -> Self:
        """Before the first frame."""
        index = np.zeros(0, np.int64)
        pairs = np.zeros((0, 2), np.int64)
        joins = Joins.of(index, index, index, np.zeros(0))
        return cls(
            clock=Clock(),
            motion=Motion.unknown(ndim),
            link_habits=Typical.unknown(LINK_HABITS, spread=0.2, memory=200),
            division_habits=Typical.unknown(DIVISION_HABITS, spread=0.25, memory=60),
            cycle_habits=Typical.unknown(1, spread=0.3, memory=30),
            rates=Rates(np.full(len(BELIEFS), 0.01)),
            masks=Masks(index, index, index),
            nodes=Nodes.blank(0, ndim),
            joins=joins,
            unions=Unions(index, pairs, np.zeros(0)),
            repairs=Repairs(pairs, pairs, np.zeros((0, 2 * REPAIR_FRAMES), np.int64), joins.belief, joins.evidence),
            shape=np.array(shape, np.int64),
            drift_px=np.zeros(ndim),
            voxel_depth=voxel_depth if ndim == 3 else 1.0,
        )

    def state(self) -> State:
        state: State = {"shape": self.shape, "drift_px": self.drift_px, "voxel_depth": np.array(self.voxel_depth)}
        for name in PARTS:
            state |= prefixed(name, {column: np.array(value) for column, value in vars(getattr(self, name)).items()})
        return state

    @classmethod
    def restored(cls, state: State) -> Self:
        parts = {
            name: kind(**{k: value.copy() if value.ndim else value.item() for k, value in section(name, state).items()})
            for name, kind in PARTS.items()
        }
        return cls(**parts, shape=state["shape"], drift_px=state["drift_px"], voxel_depth=float(state["voxel_depth"]))

    def extend(self, count: int) -> None:
        """Append blank nodes. Earlier views of the nodes go stale."""
        kept, room = len(self.nodes), len(self._store)
        size = kept + count
        wanted = size + size // 2 + 256
        if self._first + size > room or room >= 2 * wanted:
            if not 0.85 * wanted < room < 2 * wanted:
                self._store = Nodes.blank(wanted, len(self.drift_px))
            for stored, column in zip(vars(self._store).values(), vars(self.nodes).values(), strict=True):
                stored[:kept], stored[kept:] = column, 0
            self._first = 0
        self.nodes = self._store[self._first : self._first + size]

    def loose_ends(self, max_gap_frames: int) -> Ints:
        """The nodes that a link to the newest frame may leave from."""
        nodes, clock = self.nodes, self.clock
        oldest = nodes.first_of(max(clock.newest - 1 - max_gap_frames, clock.frontier))
        earlier = slice(oldest, nodes.first_of(clock.newest))
        # A pause makes a gap longer than its frames say. It does not make one.
        recent = (clock.tick - nodes.tick[earlier] < max_gap_frames + 1.5) | (nodes.frame[earlier] == clock.newest - 1)
        return where(recent & ~(nodes.continued[earlier] | nodes.dropped[earlier])) + oldest

    def forget(self, max_gap_frames: int) -> None:
        """Drop the hypotheses that a commit has overtaken, and the nodes that no gap can reach back to."""
        nodes, joins, unions, repairs, frontier = self.nodes, self.joins, self.unions, self.repairs, self.clock.frontier
        count, edge, fresh = len(nodes), nodes.first_of(frontier), nodes.first_of(frontier + 1)
        open_end, open_start = np.zeros(count + 1, bool), np.zeros(count + 1, bool)
        open_end[NONE] = open_start[NONE] = True  # the spare entry at the end
        open_end[edge:count] = ~nodes.dropped[edge:]
        untaken = (nodes.before[fresh:] == NONE) | (nodes.head[fresh:] != np.arange(fresh, count))
        open_start[fresh:count] = open_end[fresh:count] & untaken

        self.joins = joins[where(open_end[joins.end] & open_start[joins.first] & open_start[joins.second])]
        if len(unions):
            parts = open_end[unions.parts]
            self.unions = unions[where(open_end[unions.whole] & parts[:, 0] & parts[:, 1])]
        if len(repairs):
            still_open = open_end[repairs.ends], open_start[repairs.starts], open_start[repairs.inside]
            self.repairs = repairs[np.asarray(np.concatenate(still_open, axis=1).all(axis=1))]

        needed = frontier - max(max_gap_frames + 1, REPAIR_FRAMES)
        old = nodes.first_of(needed)
        if old >= STALE_NODES or (old and nodes.frame[0] < needed - STALE_FRAMES):
            self._drop_first(old)

    def _drop_first(self, count: int) -> None:
        self.nodes, self._first = self.nodes[count:], self._first + count
        nodes, joins, unions, repairs = self.nodes, self.joins, self.unions, self.repairs
        for indices in (
            *(nodes.matched, nodes.latest, nodes.head, nodes.before, nodes.sister, nodes.absorbed_by),
            *(joins.end, joins.first, joins.second, unions.whole, unions.parts),
            *(repairs.ends, repairs.starts, repairs.inside),
        ):
            np.maximum(indices - count, NONE, out=indices)
