"""The tables of hypotheses that the window holds. Their columns index its nodes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import Bools, Columns, Floats, Ints
from streamtrack.linking.nodes import NONE

EVIDENCE_COLUMNS = 30
"""How many measures a hypothesis may keep from when it was proposed."""
REPAIR_FRAMES = 5
"""The longest that a merge or a split may last and still be repaired."""


def as_evidence(measures: Floats) -> Floats:
    """Turn an array with a row for each measure into one with a padded row for each hypothesis."""
    evidence = np.zeros((measures.shape[1], EVIDENCE_COLUMNS), np.float32)
    evidence[:, : len(measures)] = measures.T
    return evidence


@dataclass(frozen=True, eq=False)
class Joins(Columns):
    """Links, with or without a gap, and divisions."""

    end: Ints
    first: Ints
    """The start that a link leads to, or a division's first daughter."""
    second: Ints
    """The other daughter, never seen earlier than the first; NONE for a link."""
    first_gain: Floats
    """What the method made of it when it was proposed."""
    belief: Floats
    """The latest chance that it is right."""
    daughter_chance: Floats
    """For a link, the chance that its start is really a daughter of its end, whose sister may yet be seen."""
    evidence: Floats
    event_id: Ints
    """Of a division that has been announced as provisional; else 0."""

    @classmethod
    def of(cls, end: Ints, first: Ints, second: Ints | None, gain: Floats, evidence: Floats | None = None) -> Self:
        """Make new joins. Without `second`, all of them are links."""
        count = len(end)
        if second is None:
            second = np.full(count, NONE)
        if evidence is None:
            evidence = np.zeros((count, EVIDENCE_COLUMNS), np.float32)
        return cls(end, first, second, gain, np.ones(count), np.zeros(count), evidence, np.zeros(count, np.int64))

    @classmethod
    def none(cls) -> Self:
        """Make an empty table."""
        no_nodes = np.zeros(0, np.int64)
        return cls.of(no_nodes, no_nodes, no_nodes, np.zeros(0))

    @property
    def is_link(self) -> Bools:
        """Which joins are links."""
        is_link: Bools = self.second == NONE
        return is_link

    @property
    def is_division(self) -> Bools:
        """Which joins are divisions."""
        is_division: Bools = self.second != NONE
        return is_division


@dataclass(frozen=True, eq=False)
class Unions(Columns):
    """Nodes that look like two nodes of the frame before (a fusing), or of the frame after (a parting)."""

    whole: Ints
    parts: Ints
    """(N, 2)"""
    misfit: Floats

    @classmethod
    def none(cls) -> Self:
        """Make an empty table."""
        return cls(np.zeros(0, np.int64), np.zeros((0, 2), np.int64), np.zeros(0))

    @property
    def is_fusing(self) -> Bools:
        """Which wholes come after their parts."""
        is_fusing: Bools = self.whole > self.parts[:, 0]
        return is_fusing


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

    @classmethod
    def none(cls) -> Self:
        """Make an empty table."""
        no_pairs = np.zeros((0, 2), np.int64)
        no_inside = np.zeros((0, 2 * REPAIR_FRAMES), np.int64)
        return cls(no_pairs, no_pairs, no_inside, np.zeros(0), np.zeros((0, EVIDENCE_COLUMNS), np.float32))
