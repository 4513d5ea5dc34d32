"""What an annotated set holds, in the columns of table 2 of CTMC's paper."""

from collections.abc import Collection
from statistics import fmean
from typing import Any

import numpy as np

from streamtrack.sources.challenge import born_in_division
from streamtrack.truth.sequence import Sequence

Counts = dict[str, Any]


def count(sequence: Sequence) -> Counts:
    """Tracks are those that the lineage lists, and a division has two daughters or more."""
    frames = len(sequence.annotated_frames())
    boxes = None if sequence.boxless else len(sequence.only(sequence.annotated_frames()).cells)
    return {
        "sequences": 1,
        "tracks": len(sequence.tracks) - sequence.unlisted,
        "frames": frames,
        "unfinished_frames": len(sequence.unfinished),
        "video_s": sequence.frame_rate and frames / sequence.frame_rate,
        "divisions": len(np.unique(born_in_division(sequence.tracks)[:, 3])),
        "boxes": boxes,
        "density": boxes / frames if boxes is not None and frames else None,
    }


def together(parts: Collection[Counts]) -> Counts:
    """Sums, but for the density, which is the mean of the parts' as in the paper. None means unknown for all."""
    known = {name: [part[name] for part in parts if part[name] is not None] for name in next(iter(parts))}
    return {name: (fmean(own) if name == "density" else sum(own)) if own else None for name, own in known.items()}
