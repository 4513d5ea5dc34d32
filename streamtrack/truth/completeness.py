"""Tells which annotated frames lack some of their cells. Training would learn the missing cells as background."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from streamtrack.columns import Ints
from streamtrack.errors import StreamtrackError
from streamtrack.truth.keyframes import Drawn

GROWTH_IN_A_STEP = 2
"""New cells that multiply the count by this much from one frame to the next must have been there before."""
GROWTH_ACROSS_A_GAP = 4
"""The factor for annotated frames that are further apart, between which a colony does grow."""


def unfinished_frames(tracks: Mapping[int, Drawn]) -> Ints:
    """Return the frames that have some cells drawn, and by the evidence of the other frames lack others."""
    frames = _followed_unevenly(tracks) | _not_drawn_anew(tracks)
    for lacking_frames in _before_arrivals(tracks).values():
        frames |= lacking_frames
    return np.array(sorted(frames), np.int64)


def declare_complete(tracks: Mapping[int, Drawn], frame: int) -> dict[int, Drawn]:
    """Return the changes that make a frame count: cells that were not followed to it end, and later cells are new."""
    if frame not in _cell_counts(tracks):
        raise StreamtrackError(f"Frame {frame} has no cell. Draw its cells first.")
    changes = {}
    for track_id, track in tracks.items():
        if not track.ended and track.last < frame:
            changes[track_id] = replace(track, ended=True)

    lacking_by_arrival = _before_arrivals({**tracks, **changes})
    arrival_frames = {arrival for arrival, lacking_frames in lacking_by_arrival.items() if frame in lacking_frames}
    for track_id, track in tracks.items():
        if track.first in arrival_frames and not track.parent:
            changes[track_id] = replace(track, entered=True)
    if not changes:
        raise StreamtrackError(f"Frame {frame} counts already.")
    return changes


def _followed_unevenly(tracks: Mapping[int, Drawn]) -> set[int]:
    """Find the frames to which some cells were followed, while others beside them were neither followed nor ended."""
    loose_ends = np.array(sorted(track.last for track in tracks.values() if not track.ended), np.int64)
    lineage_start: dict[int, int] = {}
    frames: set[int] = set()
    for track_id, track in sorted(tracks.items(), key=lambda item: item[1].first):
        lineage_start[track_id] = lineage_start.get(track.parent, track.first)
        later_ends = loose_ends[loose_ends >= lineage_start[track_id]]
        if len(later_ends):
            first_uneven = max(later_ends[0] + 1, track.first)
            frames.update(range(first_uneven, track.last + 1))
    return frames


def _not_drawn_anew(tracks: Mapping[int, Drawn]) -> set[int]:
    """Find the frames in which fewer cells have been drawn anew than were left behind without an end."""
    left_behind = Counter(track.last for track in tracks.values() if not track.ended)
    drawn_anew = Counter(track.first for track in tracks.values() if not track.parent)
    missing_count = 0
    frames = set()
    for frame in sorted(_cell_counts(tracks)):
        missing_count = max(0, missing_count - drawn_anew[frame])
        if missing_count:
            frames.add(frame)
        missing_count += left_behind[frame]
    return frames


def _before_arrivals(tracks: Mapping[int, Drawn]) -> dict[int, set[int]]:
    """For each frame in which a crowd of cells begins from nowhere, find the earlier frames that lack them."""
    counts = _cell_counts(tracks)
    arrivals = Counter(track.first for track in tracks.values() if not track.parent and not track.entered)
    annotated = sorted(counts)
    lacking = {}
    for index, frame in enumerate(annotated[1:], 1):
        previous = annotated[index - 1]
        growth = GROWTH_IN_A_STEP if previous == frame - 1 else GROWTH_ACROSS_A_GAP
        if arrivals[frame] > 1 and counts[frame] >= growth * counts[previous]:
            lacking[frame] = {earlier for earlier in annotated[:index] if counts[frame] >= growth * counts[earlier]}
    return lacking


def _cell_counts(tracks: Mapping[int, Drawn]) -> Counter[int]:
    """Count the cells in each frame that has any."""
    return Counter(frame for track in tracks.values() for frame in range(track.first, track.last + 1))
