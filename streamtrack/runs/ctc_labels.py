"""Labels as the Cell Tracking Challenge (CTC) wants them: each is in every frame from its first to its last."""

from dataclasses import astuple, dataclass

import numpy as np

from streamtrack.columns import Ints
from streamtrack.updates import Rows


@dataclass
class _LabelSpan:
    """The consecutive frames that one label is in."""

    label: int
    first_frame: int
    last_frame: int
    parent_label: int


class CtcLabels:
    """Gives each row of a position its label, one frame after another.

    A track's label is its id. One that a correction made, whose id is above `highest_id`, gets the next free number.
    A track that returns from a margin goes on under a new label, as its own child.
    """

    def __init__(self, highest_id: int) -> None:
        self.highest = highest_id
        """No label is higher than this."""
        self._highest_id = highest_id
        self._spans: list[_LabelSpan] = []
        self._latest: dict[int, _LabelSpan] = {}
        """By track id."""

    def label(self, frame: int, rows: Rows) -> Ints:
        """The labels of the next frame's rows."""
        labels = []
        for track_id, parent_id in zip(rows.track_id.tolist(), rows.parent_id.tolist(), strict=True):
            span = self._latest.get(track_id)
            if span is None or span.last_frame < frame - 1:
                span = self._begin(track_id, parent_id, frame)
            span.last_frame = frame
            labels.append(span.label)
        return np.array(labels, np.int64)

    def table(self) -> Ints:
        """A row for each label so far: the label, its first frame, its last frame and its parent's label."""
        return np.array(sorted(map(astuple, self._spans)), np.int64).reshape(-1, 4)

    def _begin(self, track_id: int, parent_id: int, frame: int) -> _LabelSpan:
        label = track_id
        if track_id in self._latest or track_id > self._highest_id:
            self.highest += 1
            label = self.highest
        parent = self._latest.get(track_id) or self._latest.get(parent_id)
        span = _LabelSpan(label, frame, frame, parent.label if parent else 0)
        self._spans.append(span)
        self._latest[track_id] = span
        return span
