"""All that the linker knows of the frames that are not yet forgotten."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from streamtrack.columns import Array, Floats, Ints, State, prefixed, section, where
from streamtrack.linking.clock import Clock
from streamtrack.linking.habits import DIVISION_HABITS, LINK_HABITS, Rates, Typical
from streamtrack.linking.hypotheses import Joins, Repairs, Unions
from streamtrack.linking.jumps import JumpCheck
from streamtrack.linking.motion import Motion
from streamtrack.linking.nodes import BELIEFS, NONE, Nodes
from streamtrack.masks import Masks

MOST_STALE_NODES = 300
MOST_COMMITTED_FRAMES = 10
"""Dropping nodes means renumbering the rest. So those that nothing needs stay until either limit is passed."""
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
"""The window's fields that are dataclasses of arrays and numbers, with their classes."""


@dataclass(eq=False)
class Window:
    """The recent nodes, the open hypotheses about them, and what the movie has shown of its cells so far."""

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
    _buffer: Nodes = field(init=False)
    _offset: int = 0
    """The nodes are a view of the buffer from this row on, so that a new frame seldom moves them."""

    def __post_init__(self) -> None:
        self._buffer = self.nodes

    @classmethod
    def empty(cls, ndim: int, shape: tuple[int, ...], voxel_depth: float) -> Self:
        """Make the window as it is before the first frame."""
        no_runs = np.zeros(0, np.int64)
        return cls(
            clock=Clock(),
            motion=Motion.unknown(ndim),
            link_habits=Typical.unknown(LINK_HABITS, spread=0.2, memory=200),
            division_habits=Typical.unknown(DIVISION_HABITS, spread=0.25, memory=60),
            cycle_habits=Typical.unknown(1, spread=0.3, memory=30),
            rates=Rates(np.full(len(BELIEFS), 0.01)),
            masks=Masks(no_runs, no_runs, no_runs),
            nodes=Nodes.blank(0, ndim),
            joins=Joins.none(),
            unions=Unions.none(),
            repairs=Repairs.none(),
            shape=np.array(shape, np.int64),
            drift_px=np.zeros(ndim),
            voxel_depth=voxel_depth if ndim == 3 else 1.0,
        )

    @property
    def ndim(self) -> int:
        """2 for planes, and 3 for volumes."""
        return len(self.drift_px)

    def state(self) -> State:
        """Return a copy of the window as named arrays."""
        state: State = {"shape": self.shape, "drift_px": self.drift_px, "voxel_depth": np.array(self.voxel_depth)}
        for name in PARTS:
            fields = vars(getattr(self, name))
            state |= prefixed(name, {column: np.array(value) for column, value in fields.items()})
        return state

    @classmethod
    def restored(cls, state: State) -> Self:
        """Make a window from what `state` returned."""
        parts = {}
        for name, part_class in PARTS.items():
            fields = {column: _copy_or_number(array) for column, array in section(name, state).items()}
            parts[name] = part_class(**fields)
        return cls(**parts, shape=state["shape"], drift_px=state["drift_px"], voxel_depth=float(state["voxel_depth"]))

    def append_nodes(self, count: int) -> None:
        """Append blank nodes. Earlier views of the nodes go stale."""
        kept = len(self.nodes)
        size = kept + count
        capacity = len(self._buffer)
        wanted_capacity = size + size // 2 + 256
        is_full = self._offset + size > capacity
        is_oversized = capacity >= 2 * wanted_capacity
        if is_full or is_oversized:
            if is_oversized or capacity <= 0.85 * wanted_capacity:
                self._buffer = Nodes.blank(wanted_capacity, self.ndim)
                needs_clearing = False
            else:
                needs_clearing = True
            for buffer, column in zip(vars(self._buffer).values(), vars(self.nodes).values(), strict=True):
                buffer[:kept] = column
                if needs_clearing:
                    buffer[kept:] = 0
            self._offset = 0
        self.nodes = self._buffer[self._offset : self._offset + size]

    def loose_ends(self, max_gap_frames: int) -> Ints:
        """Find the nodes that a link to the newest frame may leave from."""
        nodes = self.nodes
        clock = self.clock
        oldest = nodes.first_of(max(clock.newest - 1 - max_gap_frames, clock.frontier))
        earlier = slice(oldest, nodes.first_of(clock.newest))
        # A pause makes a gap longer than its frames say. It does not make one.
        is_recent = clock.tick - nodes.tick[earlier] < max_gap_frames + 1.5
        is_recent |= nodes.frame[earlier] == clock.newest - 1
        is_taken = nodes.has_successor[earlier] | nodes.dropped[earlier]
        return oldest + where(is_recent & ~is_taken)

    def forget(self) -> None:
        """Drop the hypotheses that a commit has overtaken, and the nodes before the frontier that no gap leads from."""
        self._drop_overtaken_hypotheses()
        nodes = self.nodes
        oldest_needed_frame = self.clock.frontier
        predecessors = nodes.predecessor[nodes.first_of(self.clock.frontier + 1) :]
        predecessors = predecessors[predecessors != NONE]
        if len(predecessors):
            oldest_needed_frame = min(oldest_needed_frame, int(nodes.frame[predecessors.min()]))
        stale_count = nodes.first_of(oldest_needed_frame)
        if not stale_count:
            return
        if stale_count >= MOST_STALE_NODES or nodes.frame[0] < self.clock.frontier - MOST_COMMITTED_FRAMES:
            self._drop_oldest_nodes(stale_count)

    def _drop_overtaken_hypotheses(self) -> None:
        nodes = self.nodes
        count = len(nodes)
        first_at_frontier = nodes.first_of(self.clock.frontier)
        first_open = nodes.first_of(self.clock.frontier + 1)
        # Both have a spare last entry, which NONE reads.
        may_leave = np.zeros(count + 1, bool)
        may_leave[NONE] = True
        may_leave[first_at_frontier:count] = ~nodes.dropped[first_at_frontier:]
        may_arrive = np.zeros(count + 1, bool)
        may_arrive[NONE] = True
        is_inside_tracklet = nodes.head[first_open:] != np.arange(first_open, count)
        is_uncommitted = (nodes.predecessor[first_open:] == NONE) | is_inside_tracklet
        may_arrive[first_open:count] = may_leave[first_open:count] & is_uncommitted

        joins = self.joins
        self.joins = joins[may_leave[joins.end] & may_arrive[joins.first] & may_arrive[joins.second]]
        unions = self.unions
        if len(unions):
            parts_are_open = may_leave[unions.parts]
            self.unions = unions[may_leave[unions.whole] & parts_are_open[:, 0] & parts_are_open[:, 1]]
        repairs = self.repairs
        if len(repairs):
            is_open = np.hstack([may_leave[repairs.ends], may_arrive[repairs.starts], may_arrive[repairs.inside]])
            self.repairs = repairs[np.asarray(is_open.all(axis=1))]

    def _drop_oldest_nodes(self, count: int) -> None:
        """Drop so many nodes, and renumber every reference to the others."""
        self.nodes = self.nodes[count:]
        self._offset += count
        nodes = self.nodes
        for references in (
            *(nodes.likely_predecessor, nodes.chain_tip, nodes.head),
            *(nodes.predecessor, nodes.sister, nodes.absorbed_by),
            *(self.joins.end, self.joins.first, self.joins.second),
            *(self.unions.whole, self.unions.parts),
            *(self.repairs.ends, self.repairs.starts, self.repairs.inside),
        ):
            np.maximum(references - count, NONE, out=references)


def _copy_or_number(array: Array) -> Any:
    return array.copy() if array.ndim else array.item()
