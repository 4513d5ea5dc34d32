"""Counts what an annotated set holds, as table 2 of CTMC's paper does."""

import re
from collections.abc import Collection
from statistics import fmean
from typing import Any, TypeVar

from streamtrack.truth.ground_truth import GroundTruth

Counts = dict[str, Any]
"""The counts by name, as `streamtrack stats --json` prints them. None means unknown."""
T = TypeVar("T")


def count(truth: GroundTruth) -> Counts:
    """Count one sequence. Tracks are those that its lineage lists, and a division has two daughters or more."""
    frames = truth.annotated_frames()
    boxes = None if truth.lineage_only else len(truth.only(frames).cells)
    return {
        "sequences": 1,
        "tracks": len(truth.tracks) - truth.unlisted_tracks,
        "frames": len(frames),
        "unfinished_frames": len(truth.unfinished),
        "video_s": len(frames) / truth.frame_rate if truth.frame_rate else None,
        "divisions": len(set(truth.mothers().values())),
        "boxes": boxes,
        "density": boxes / len(frames) if boxes is not None and len(frames) else None,
    }


def together(parts: Collection[Counts]) -> Counts:
    """Add up the counts that are known. The density is the mean of the parts' densities, as in the paper."""
    total: Counts = {}
    for name in next(iter(parts)):
        known = [part[name] for part in parts if part[name] is not None]
        if not known:
            total[name] = None
        elif name == "density":
            total[name] = fmean(known)
        else:
            total[name] = sum(known)
    return total


def by_cell_line(by_sequence: dict[str, T]) -> dict[str, list[T]]:
    """Group values by the cell line that a sequence's name begins with.

    The line of 3T3-run01 is 3T3, and that of Fluo-N2DL-HeLa/01 is Fluo-N2DL-HeLa.
    """
    lines: dict[str, list[T]] = {}
    for name, value in by_sequence.items():
        line = re.sub(r"(?<=.)([-_]run\d+\w*)?(/.*)?$", "", name, count=1)
        lines.setdefault(line, []).append(value)
    return lines
