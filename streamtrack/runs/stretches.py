"""Labels as the Cell Tracking Challenge wants them: each in every frame of its span."""

from dataclasses import astuple, dataclass

import numpy as np

from streamtrack.columns import Ints
from streamtrack.updates import Rows


@dataclass
class _Stretch:
    label: int
    first: int
    last: int
    parent: int


class Stretches:
    """Labels are track ids up to `highest_id`, and the next free numbers for any above it, which corrections made.

    A track that returns from a margin goes on under a new label, as its own child.
    """

    def __init__(self, highest_id: int) -> None:
        self.highest = self._highest_id = highest_id
        self._all: list[_Stretch] = []
        self._current: dict[int, _Stretch] = {}

    def label(self, frame: int, rows: Rows) -> Ints:
        """The labels of the next frame's rows."""
        tracks, current = rows.track_id.tolist(), self._current
        for track, parent in zip(tracks, rows.parent_id.tolist(), strict=True):
            if track not in current or current[track].last < frame - 1:
                before = current.get(track) or current.get(parent)
                relabelled = track in current or track > self._highest_id
                self.highest += relabelled
                label = self.highest if relabelled else track
                current[track] = _Stretch(label, frame, frame, before.label if before else 0)
                self._all.append(current[track])
            current[track].last = frame
        return np.array([current[track].label for track in tracks], np.int64)

    def table(self) -> Ints:
        """(N, 4): label, first frame, last frame, parent."""
        return np.array(sorted(map(astuple, self._all)), np.int64).reshape(-1, 4)
