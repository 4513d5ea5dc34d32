"""Keeps one position's grade current, from running sums of the signs of mistakes."""

import itertools
from dataclasses import dataclass
from typing import Literal

import numpy as np

from streamtrack.columns import State, prefixed, section
from streamtrack.detections import Detections
from streamtrack.runs.grading.signs import Signs, signs_between
from streamtrack.runs.grading.symptoms import advice_on_cells, severity_of, symptoms_of
from streamtrack.updates import Rows

Grade = Literal["good", "doubtful", "poor"]
GRADES: tuple[Grade, ...] = ("good", "doubtful", "poor")
LEAST_SEVERITIES = (1.0, 2.0)
"""Of a doubtful position, and of a poor one."""
RECOVERY = 0.9
"""A grade improves only below this share of its least severity, so that it does not go back and forth."""
FIRST_GRADE_FRAMES = 8
EARLY_FRAMES = 10
"""Until so many frames are committed, the provisional ones are judged too."""
RECENT_FADING = 0.95
RECENT_LENIENCE = 1.5
"""The recent frames are also judged on their own. They are fewer, so they are allowed this much more."""
COLLAPSED = 0.5
FEWEST_CELLS = 6
"""A frame is blind if it has under half the usual number of cells, provided that is at least this."""
SETTLING = 0.02
"""The usual number of cells follows a fall by this share each frame."""
WORTH_NAMING = 0.6
MOST_NAMED = 3
EARLY_SEARCHES = (2, 6)
SEARCH_EVERY_FRAMES = 16
"""Pictures are searched for overlooked cells after these counts of frames, and then at this interval."""


@dataclass(frozen=True)
class Quality:
    """How far a position's result can be trusted."""

    grade: Grade
    reason: str
    """Why, and what to do about it, in whole sentences."""


GOOD = Quality("good", "The cells are found steadily, and few tracks begin or end in mid-field.")
TOO_FEW_FRAMES = Quality("doubtful", "There are too few frames to judge by. Track more of them.")


class Grader:
    """Give it each frame with `see`, and each step's committed rows with `commit`. Then `judge` gives the grade."""

    def __init__(self, has_own_cells: bool) -> None:
        """With `has_own_cells`, the cells come from labels, a table or the user's own detector."""
        self.has_own_cells = has_own_cells
        self._whole = Signs()
        self._recent = Signs()
        self._usual_cells = 0.0
        self._grade_number = 0
        self._shape: tuple[int, ...] = ()
        self._last_rows: Rows | None = None
        """Those of the last committed frame that had any."""

    def wants_search(self) -> bool:
        """Whether the next frame's picture should be searched for overlooked cells."""
        return self._whole.frames in EARLY_SEARCHES or self._whole.frames % SEARCH_EVERY_FRAMES == 0

    def see(self, detections: Detections, unfamiliarity: float | None = None, overlooked: float | None = None) -> None:
        """Take in a frame's detections. `unfamiliarity` is given only if a streamtrack model found them."""
        is_collapsed = self._usual_cells >= FEWEST_CELLS and len(detections) < COLLAPSED * self._usual_cells
        self._usual_cells += (len(detections) - self._usual_cells) * (SETTLING if is_collapsed else 0.3)
        self._shape = detections.shape or ()
        self._recent = self._recent.scaled(RECENT_FADING)
        counts = {"frames": 1.0, "blind_frames": float(is_collapsed or not len(detections))}
        if unfamiliarity is not None:
            counts["scored_cells"] = len(detections)
            counts["score_shortfall"] = float(np.sum(1 - detections.score))
            counts["unfamiliarity"] = unfamiliarity * len(detections)
        if overlooked is not None:
            counts["searched_frames"] = 1
            counts["overlooked"] = overlooked
        self._add(Signs(**counts))

    def commit(self, rows: Rows, dropped: int) -> None:
        """Take in newly committed rows, and the number of detections that were left out of their frames."""
        signs, self._last_rows = self._signs_in(rows)
        self._add(signs + Signs(cells=dropped, flickers=dropped))

    def skip(self) -> None:
        """The next frames do not follow on from those so far."""
        self._usual_cells = 0.0
        self._last_rows = None

    def is_ready(self) -> bool:
        """Whether it has seen enough frames of a movie that goes on."""
        return self._whole.frames >= FIRST_GRADE_FRAMES

    def judge(self, provisional: Rows | None = None) -> Quality:
        """The present grade. Early in a movie, the `provisional` rows count too."""
        whole = self._whole
        if whole.frames and whole.blind_frames == whole.frames:
            return Quality("poor", f"No cell was found. {advice_on_cells(self.has_own_cells)}")
        if provisional is not None and whole.linked_frames < EARLY_FRAMES:
            whole += self._signs_in(provisional)[0]
        symptoms = symptoms_of(whole, self.has_own_cells)
        severity = severity_of(symptoms)
        opening = []
        if whole.frames > 1 / (1 - RECENT_FADING):
            recent = symptoms_of(self._recent, self.has_own_cells)
            if severity_of(recent) / RECENT_LENIENCE > severity:
                symptoms = recent
                severity = severity_of(recent) / RECENT_LENIENCE
                opening = ["The latest frames are worse than the earlier ones."]
        self._grade_number = self._grade_number_at(severity)
        if not self._grade_number:
            return GOOD if whole.frames > 1 else TOO_FEW_FRAMES
        named = [
            symptom for symptom in symptoms[:MOST_NAMED] if symptom.severity >= WORTH_NAMING * symptoms[0].severity
        ]
        sentences = [*opening, *(symptom.words for symptom in named), named[0].advice]
        return Quality(GRADES[self._grade_number], " ".join(sentences))

    def state(self) -> State:
        """All that it remembers: some sums, and one frame's rows."""
        state = {
            "whole": self._whole.array(),
            "recent": self._recent.array(),
            "usual_cells": np.array(self._usual_cells),
            "grade_number": np.array(self._grade_number),
            "shape": np.array(self._shape, np.int64),
        }
        return state if self._last_rows is None else state | prefixed("rows", vars(self._last_rows))

    def restore(self, state: State) -> None:
        """Go on from what `state` returned."""
        self._whole = Signs.from_array(state["whole"])
        self._recent = Signs.from_array(state["recent"])
        self._usual_cells = float(state["usual_cells"])
        self._grade_number = int(state["grade_number"])
        self._shape = tuple(state["shape"].tolist())
        columns = section("rows", state)
        self._last_rows = Rows(**columns) if columns else None

    def _add(self, signs: Signs) -> None:
        self._whole += signs
        self._recent += signs

    def _signs_in(self, rows: Rows) -> tuple[Signs, Rows | None]:
        """The signs in rows that follow the committed ones, and the rows of their last frame."""
        signs = Signs()
        before = self._last_rows
        cuts = [*np.unique(rows.frame, return_index=True)[1].tolist(), len(rows)]
        for first, stop in itertools.pairwise(cuts):
            now = rows[first:stop]
            if before is not None:
                signs += signs_between(before, now, self._shape)
            before = now
        return signs, before

    def _grade_number_at(self, severity: float) -> int:
        reached = sum(severity >= least for least in LEAST_SEVERITIES)
        not_left = sum(severity >= RECOVERY * least for least in LEAST_SEVERITIES)
        return max(reached, min(self._grade_number, not_left))
