"""Averages scores as CTMC's paper does, over a cell line's sequences and then over the lines, and ranks by them."""

from collections.abc import Collection
from dataclasses import dataclass
from statistics import fmean

from streamtrack.evaluation.matching import Scores
from streamtrack.truth.statistics import by_cell_line

AVERAGED = ("TRA", "MOTA", "IDF1")
MEASURES = (*AVERAGED, "division_F1")
"""The scores by which trackers can be ranked."""


@dataclass(frozen=True)
class Summary:
    """One tracker's scores for each sequence, for each cell line, and overall."""

    sequences: dict[str, Scores]
    lines: dict[str, Scores]
    overall: Scores


def summarise(by_sequence: dict[str, Scores]) -> Summary:
    """Average one tracker's scores, given by the names of the sequences."""
    by_line = {line: _average(scores) for line, scores in by_cell_line(by_sequence).items()}
    return Summary(by_sequence, by_line, _average(by_line.values()))


def for_missing(empty_result: Scores, other_trackers: Collection[Scores]) -> Scores:
    """Score a missing result as an empty one. MOTA can fall below that, so it is no higher than any other tracker's."""
    mota = empty_result["MOTA"]
    if mota is not None:
        mota = min([mota, *(scores["MOTA"] for scores in other_trackers)])
    return empty_result | {"MOTA": mota, "missing": 1}


def ranks(by_tracker: dict[str, Scores], measure: str) -> dict[str, int]:
    """Return each tracker's rank, best first and counted from 1. Equal scores share a rank."""
    values = {tracker: scores[measure] or 0 for tracker, scores in by_tracker.items()}
    best_first = sorted(values, key=lambda tracker: -values[tracker])
    return {tracker: 1 + sum(value > values[tracker] for value in values.values()) for tracker in best_first}


def _average(parts: Collection[Scores]) -> Scores:
    average: Scores = {}
    for name in AVERAGED:
        known = [part[name] for part in parts if part[name] is not None]
        average[name] = fmean(known) if known else None

    # Divisions are pooled, since many a sequence has none and its false ones would go uncounted.
    true_count = sum(part["true_divisions"] for part in parts)
    found_count = sum(part["found_divisions"] for part in parts)
    twice_right = 0.0
    for part in parts:
        if part["division_F1"] is not None:
            twice_right += part["division_F1"] * (part["true_divisions"] + part["found_divisions"])
    return average | {
        "division_F1": twice_right / (true_count + found_count) if true_count else None,
        "true_divisions": true_count,
        "found_divisions": found_count,
        "missing": sum(part.get("missing", 0) for part in parts),
    }
