"""How many whole cell cycles hang on each decision of the tracker.

    worth(track) = P(it begins with a birth) · P(it ends with a division) / (1 + mistakes expected in it)

An answer puts a cycle right only if nothing else is wrong with it, hence the divisor.
"""

from collections.abc import Sequence

import numpy as np

from streamtrack.columns import Floats, Ints
from streamtrack.runs.corrections.overlay import Record

CHANCE_OF_BIRTH = {"born": 1.0, "appeared": 0.7}
CHANCE_OF_DIVISION = {"divided": 1.0, "lost": 0.7, "died": 0.4, "fused": 0.7}
"""By a track's start and end reasons."""
CHANCE_OTHERWISE = 0.1
"""For a track that is cut short by the movie or by the field's edge. A division within it may have been missed."""
OTHER_CYCLES = 0.15
"""What is added for the other cell that a mistake involves. So a mistake outside any cycle still has a rank."""
BRIEF_CYCLES = 0.4
"""A track that is shorter than this share of the usual cycle is suspect as a cycle, and as a cell."""
BRIEF_CYCLE_ODDS = 3.0
"""How much likelier a division is to be wrong if it begins or ends such a track."""
FEWEST_CYCLES = 5
"""With fewer whole cycles than this, the usual cycle is taken to be as long as the movie."""


class Stakes:
    """The stakes in one lineage. Its methods take the ids of tracks in it."""

    def __init__(self, records: Sequence[Record], last_frame: int, doubted_ids: Ints, chances: Floats) -> None:
        """`chances` are those of the open doubts being mistakes, and `doubted_ids` their tracks."""
        self._ids = np.array([record.track_id for record in records])
        self._parents = np.array([record.parent_id for record in records])
        births = np.array([CHANCE_OF_BIRTH.get(record.start_reason, CHANCE_OTHERWISE) for record in records])
        divisions = np.array([CHANCE_OF_DIVISION.get(record.end_reason or "", CHANCE_OTHERWISE) for record in records])
        ends = np.array([last_frame if record.last_frame is None else record.last_frame for record in records])
        lengths = ends + 1 - [record.first_frame for record in records]
        is_cycle = births * divisions == 1
        usual_cycle = np.median(lengths[is_cycle]) if is_cycle.sum() >= FEWEST_CYCLES else last_frame + 1
        self._substance = np.minimum(1, lengths / (BRIEF_CYCLES * usual_cycle))
        self._is_brief_cycle = (self._substance < 1) & (births == 1) & (divisions > CHANCE_OTHERWISE)
        mistakes = np.bincount(self._index(doubted_ids), chances, len(records))
        self._worth = births * divisions / (1 + mistakes)

    def of_links(self, ids: Ints) -> Floats:
        """For a link within each of these tracks."""
        return np.asarray(self._worth[self._index(ids)] + OTHER_CYCLES)

    def of_loose_ends(self, ids: Ints) -> Floats:
        """For the start or the end of each. A brief track is likelier to be debris than a piece of a cycle."""
        return np.asarray(self.of_links(ids) * self._substance[self._index(ids)])

    def of_divisions(self, mother_ids: Ints) -> Floats:
        """For each mother's division: her cycle and her daughters', raised where one of them is implausibly brief."""
        is_brief = self._family_sum(self._is_brief_cycle.astype(float), mother_ids) > 0
        cycles = self._family_sum(self._worth, mother_ids) + OTHER_CYCLES
        return np.where(is_brief, BRIEF_CYCLE_ODDS * cycles, cycles)

    def _family_sum(self, values: Floats, mother_ids: Ints) -> Floats:
        """For each mother, her value and her daughters' added up."""
        is_born = self._parents > 0
        of_daughters = np.bincount(self._index(self._parents[is_born]), values[is_born], len(values))
        return np.asarray((values + of_daughters)[self._index(mother_ids)])

    def _index(self, ids: Ints) -> Ints:
        # An edit may have come between the readings of the doubts and of the tracks.
        return np.minimum(self._ids.searchsorted(ids), len(self._ids) - 1)
