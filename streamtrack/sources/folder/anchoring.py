"""Keeps the frame numbers of files that have been tracked, whichever files come or go afterwards."""

import math
from collections.abc import Mapping

from streamtrack.sources.folder.series import Series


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
