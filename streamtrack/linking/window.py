"""All that the linker knows of the frames that are not yet forgotten."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from streamtrack.columns import Bools, Columns, Floats, Ints, State, prefixed, section
from streamtrack.linking.clock import Clock
from streamtrack.linking.motion import Motion
from streamtrack.linking.nodes import NONE, Nodes, shift

EVIDENCE = 14
"""How many measurements a hypothesis keeps from when it was proposed."""
REPAIR_FRAMES = 5
"""The longest that a merge or a split may last and still be repaired."""


def evidence_of(*columns: Floats | Ints | Bools) -> Floats:
    evidence = np.zeros((EVIDENCE, len(columns[0])), np.float32)
    evidence[: len(columns)] = columns
    return np.fmax(np.fmin(evidence, 50), -50, where=~np.isnan(evidence), out=np.zeros_like(evidence)).T


@dataclass(frozen=True, eq=False)
class Joins(Columns):
    """Links, with or without a gap, and divisions. `end`, `first` and `second` index the nodes."""

    end: Ints
    first: Ints
    second: Ints
    """The other daughter, never seen earlier than the first; NONE for a link."""
    weight: Floats
    evidence: Floats
    event_id: Ints
    """Of a division that stands announced; else 0."""

    @classmethod
    def of(cls, end: Ints, first: Ints, second: Ints | None, weight: Floats, evidence: Floats | None = None) -> Self:
        second = np.full(len(end), NONE) if second is None else second
        evidence = np.zeros((len(end), EVIDENCE), np.float32) if evidence is None else evidence
        return cls(end, first, second, weight, evidence, np.zeros(len(end), np.int64))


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
    weight: Floats
    evidence: Floats


PARTS: dict[str, Any] = {
    "clock": Clock,
    "motion": Motion,
    "nodes": Nodes,
    "joins": Joins,
    "unions": Unions,
    "repairs": Repairs,
}


@dataclass(eq=False)
class Window:
    clock: Clock
    motion: Motion
    nodes: Nodes
    joins: Joins
    unions: Unions
    repairs: Repairs
    shape: Ints
    """Of a frame; empty if unknown."""
    drift_px: Floats

    @classmethod
    def empty(cls, no_nodes: Nodes, shape: tuple[int, ...]) -> Self:
        index, pairs, values = np.zeros(0, np.int64), np.zeros((0, 2), np.int64), np.zeros(0)
        joins = Joins.of(index, index, index, values)
        repairs = Repairs(pairs, pairs, np.zeros((0, 2 * REPAIR_FRAMES), np.int64), values, joins.evidence)
        unions, drift = Unions(index, pairs, values), np.zeros(no_nodes.centre_px.shape[1])
        return cls(Clock(), Motion(), no_nodes, joins, unions, repairs, np.array(shape, np.int64), drift)

    def state(self) -> State:
        state: State = {"shape": self.shape, "drift_px": self.drift_px}
        for name in PARTS:
            state |= prefixed(name, {column: np.array(value) for column, value in vars(getattr(self, name)).items()})
        return state

    @classmethod
    def restored(cls, state: State) -> Self:
        parts = {
            name: kind(**{k: value.copy() if value.ndim else value.item() for k, value in section(name, state).items()})
            for name, kind in PARTS.items()
        }
        return cls(**parts, shape=state["shape"], drift_px=state["drift_px"])

    def forget(self, max_gap_frames: int) -> None:
        """Drop the hypotheses that a commit has overtaken, and the nodes that no gap can reach back to."""
        nodes, joins, unions, repairs, frontier = self.nodes, self.joins, self.unions, self.repairs, self.clock.frontier
        # NONE reads the spare entry at the end.
        open_end, open_start = np.ones((2, len(nodes) + 1), bool)
        open_end[:-1] = (nodes.frame >= frontier) & ~nodes.dropped
        taken = (nodes.before != NONE) & (nodes.head == np.arange(len(nodes)))
        open_start[:-1] = (nodes.frame > frontier) & ~nodes.dropped & ~taken

        old = nodes.first_of(frontier - max(max_gap_frames, REPAIR_FRAMES))
        self.nodes = nodes.without_first(old)
        self.joins = joins = joins[open_end[joins.end] & open_start[joins.first] & open_start[joins.second]]
        shift(old, joins.end, joins.first, joins.second)
        if len(unions):
            self.unions = unions = unions[open_end[unions.whole] & open_end[unions.parts].all(axis=1)]
            shift(old, unions.whole, unions.parts)
        if len(repairs):
            alive = open_end[repairs.ends].all(axis=1) & open_start[repairs.starts].all(axis=1)
            self.repairs = repairs = repairs[np.flatnonzero(alive & open_start[repairs.inside].all(axis=1))]
            shift(old, repairs.ends, repairs.starts, repairs.inside)
