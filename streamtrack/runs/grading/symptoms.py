"""Weighs the signs of mistakes against their limits, and puts the worst into words."""

import math
from dataclasses import dataclass

from streamtrack.runs.grading.signs import Signs

CHANCE_COUNT = 2
"""So many mistakes of a kind are forgiven, since among few cells they may come by chance."""
GROWTH_FRAMES = 50
"""Growth without divisions is measured over at most this many frames."""
USUAL_SCORE_SHORTFALL = 0.15
USUAL_UNFAMILIARITY = 0.45
"""Movies that are tracked well reach these, so only the excess counts."""

# A grade is stored in the run, and read by commands and programs alike. So its advice always names the flags.
CHECK_MODEL = (
    "Check the outlines, which streamtrack preview draws. If they are wrong, check --channel, try another --model, "
    "--diameter or --detector, or make a model with streamtrack annotate and streamtrack train."
)
CHECK_OWN_CELLS = "Check that your masks, table or detector give every cell once in every frame."
CHECK_LINKS = "Check the links with streamtrack review, and take frames more often if you can."
CHECK_FRAMES = "Check the focus, the light and --channel in those frames."


@dataclass(frozen=True)
class Symptom:
    """One kind of trouble, as it stands in a position."""

    severity: float
    """Its measure over its limit. At 1 it alone makes the position doubtful."""
    words: str
    advice: str


def advice_on_cells(has_own_cells: bool) -> str:
    """What to do if the cells are not found well."""
    return CHECK_OWN_CELLS if has_own_cells else CHECK_MODEL


def symptoms_of(signs: Signs, has_own_cells: bool) -> list[Symptom]:
    """Every symptom, the worst first. With `has_own_cells`, the cells were not found by a streamtrack model."""
    check_cells = advice_on_cells(has_own_cells)
    most_overlooked = 0.28 if has_own_cells else 0.22  # users may leave some objects out on purpose

    def among_cells(count: float, limit: float, words: str, advice: str) -> Symptom:
        severity = _share(count - CHANCE_COUNT, signs.cells) / limit
        return Symptom(severity, f"In each frame, {_share(count, signs.cells):.0%} of the {words}.", advice)

    breaks = min(signs.starts, signs.ends)
    growth = _share(signs.starts - signs.ends - CHANCE_COUNT, signs.cells) * min(signs.linked_frames, GROWTH_FRAMES)
    blind = _share(signs.blind_frames, signs.frames)
    overlooked = _share(signs.overlooked, signs.searched_frames)
    score_shortfall = _share(signs.score_shortfall, signs.scored_cells)
    unfamiliarity = _share(signs.unfamiliarity, signs.scored_cells)
    symptoms = [
        among_cells(signs.flickers, 0.09, "cells flicker: they are missed, merged, split or false", check_cells),
        among_cells(breaks, 0.06, "tracks end in mid-field and as many begin, so tracks are short", check_cells),
        among_cells(signs.resizes, 0.11, "outlines jump in size", check_cells),
        among_cells(signs.unsure_links, 0.25, "links are unsure", CHECK_LINKS),
        Symptom(growth, f"The cell count grows by {growth:.0%} without divisions.", check_cells),
        Symptom(blind / 0.15, f"In {blind:.0%} of the frames, most or all cells are not found.", CHECK_FRAMES),
        Symptom(
            overlooked / most_overlooked, f"Of what looks like cells, {overlooked:.0%} has no outline.", check_cells
        ),
        Symptom(
            max(0, score_shortfall - USUAL_SCORE_SHORTFALL) / 0.15,
            f"The model is unsure of its cells: their mean score is {1 - score_shortfall:.2f}.",
            check_cells,
        ),
        Symptom(
            max(0, unfamiliarity - USUAL_UNFAMILIARITY) / 0.3,
            "The pictures are unlike those that the model knows.",
            check_cells,
        ),
    ]
    return sorted(symptoms, key=lambda symptom: symptom.severity, reverse=True)


def severity_of(symptoms: list[Symptom]) -> float:
    """The severity of all together: the root of the sum of their squares. So mild ones add up."""
    return math.hypot(*(symptom.severity for symptom in symptoms))


def _share(part: float, whole: float) -> float:
    return max(0, part) / whole if whole else 0.0
