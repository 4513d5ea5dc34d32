"""Keeps the frame numbers of files that have been tracked, whichever files come or go afterwards."""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

from streamtrack.sources.folder.series import Files, Series


def anchored(series: Series, tracked: Mapping[str, int], times_s: Mapping[int, float]) -> Series:
    """Renumber a series so that each tracked file keeps its frame, and the others keep their distance from those.

    `tracked` gives frames by file name, and `times_s` the timestamps that are on record for them. A time point for
    which no number is left between its tracked neighbours goes into `late`. One before frame 0 goes into `early`.
    """
    anchors: dict[int, int] = {}  # the frame that it was tracked as, by the frame that the names give now
    for t, files in series.files.items():
        for name in filter(tracked.__contains__, files.values()):
            anchors[t] = tracked[name]
    if not anchors:
        return series
    upcoming = sorted(anchors, reverse=True)
    shift = anchors[upcoming[-1]] - upcoming[-1]
    shift_s = 0.0
    result = Series({}, {}, counted=True, by_time=series.by_time)
    for t, files in series.files.items():
        if t in anchors:
            shift = anchors[upcoming.pop()] - t
            if t in series.times_s and anchors[t] in times_s:
                shift_s = times_s[anchors[t]] - series.times_s[t]
        next_tracked = anchors[upcoming[-1]] if upcoming else math.inf
        frame = t + shift
        if frame < 0:
            result.early.append(min(files.values()))
        elif frame >= next_tracked:
            result.late.append(min(files.values()))
        else:
            result.files[frame] = files
            if t in series.times_s:
                result.times_s[frame] = series.times_s[t] + shift_s
    return result


def matched_in_order(series: Series, frames: Sequence[int], tracked: Collection[str]) -> dict[int, Files]:
    """Return the files of stored frames that have neither a file name nor a timestamp on record, by frame.

    Version 0.2.0 took some times in names for counters, so it numbered their files in another way. The order of the
    files is the same, though. Nothing is returned if the oldest files do not fit `frames`, or are `tracked` already.
    """
    if not (series.by_time or series.by_clock):
        return {}
    pairs = list(zip(series.files, frames, strict=False))
    if not pairs or pairs[0][0] != pairs[0][1]:
        return {}
    if any(name in tracked for t, _ in pairs for name in series.files[t].values()):
        return {}
    moments = [series.times_s.get(t, t) for t, _ in pairs]
    steps = [later - earlier for earlier, later in pairwise(moments)]
    shortest_step = min(steps, default=0)
    for step, (frame, next_frame) in zip(steps, pairwise(frames), strict=False):
        if next_frame > frame + 1 and step < 1.5 * shortest_step:
            return {}  # no time was skipped here, so the missing frame has a file that could not be read
    return {frame: series.files[t] for t, frame in pairs}
