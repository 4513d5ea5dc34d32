"""Averages scores as CTMC's paper does, over a cell line's sequences and then over the lines, and ranks by them."""

from collections.abc import Collection
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from streamtrack.truth.sequence import by_cell_line

Scores = dict[str, Any]
AVERAGED = ("TRA", "MOTA", "IDF1")
MEASURES = (*AVERAGED, "division_F1")


@dataclass(frozen=True)
class Summary:
    sequences: dict[str, Scores]
    lines: dict[str, Scores]
    overall: Scores


def summarise(sequences: dict[str, Scores]) -> Summary:
    lines = {line: _together(own) for line, own in by_cell_line(sequences).items()}
    return Summary(sequences, lines, _together(lines.values()))


def _together(parts: Collection[Scores]) -> Scores:
    """Divisions are pooled, since many a sequence has none and its false ones would go uncounted."""
    known = {name: [part[name] for part in parts if part[name] is not None] for name in AVERAGED}
    real, claimed = (sum(part[name] for part in parts) for name in ("true_divisions", "found_divisions"))
    twice_right = sum((p["division_F1"] or 0) * (p["true_divisions"] + p["found_divisions"]) for p in parts)
    return {name: fmean(values) if values else None for name, values in known.items()} | {
        "division_F1": twice_right / (real + claimed) if real else None,
        "true_divisions": real,
        "found_divisions": claimed,
        "missing": sum(part.get("missing", 0) for part in parts),
    }


def for_missing(empty: Scores, others: Collection[Scores]) -> Scores:
    """The scores of an empty result. MOTA can fall below that, so it is no higher than any other tracker's."""
    lowest = empty["MOTA"] if empty["MOTA"] is None else min([empty["MOTA"], *(own["MOTA"] for own in others)])
    return empty | {"MOTA": lowest, "missing": 1}


def ranks(scores: dict[str, Scores], measure: str) -> dict[str, int]:
    """From 1, best first. Equal scores share a rank."""
    merit = {name: own[measure] or 0 for name, own in scores.items()}
    order = sorted(merit, key=lambda name: -merit[name])
    return {name: 1 + sum(other > merit[name] for other in merit.values()) for name in order}
