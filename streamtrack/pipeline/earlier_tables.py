"""Lets a run go on that version 0.2.0 began from a table, which it sorted into positions and frames in another way.

It told fields of view apart by one column only, and took a column of times for frame numbers.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from streamtrack.columns import Floats
from streamtrack.detections import Detections
from streamtrack.errors import StreamtrackError, option
from streamtrack.pipeline.job import Job
from streamtrack.runs.format import is_run
from streamtrack.runs.metadata import RunMetadata
from streamtrack.runs.position import Position
from streamtrack.runs.reader import open_run
from streamtrack.sources.protocol import FoundPosition, Past, ReadFrame, Source
from streamtrack.sources.tables.placement import Placement


def with_placements(job: Job) -> Job:
    """Return the job with the place of each position that its run has from version 0.2.0.

    Raises an error if the stored tracks are wrong because of how that version read the table.
    """
    is_file = isinstance(job.detections, Path) and job.detections.is_file()
    if not (is_file and is_run(job.run)):
        return job
    if RunMetadata.read(job.run).defaults is not None:  # only later versions store those
        return job
    found = job.open_detections().positions()
    sources = {item.name: item.source for item in found if isinstance(item, FoundPosition)}
    stored = open_run(job.run).positions()
    placements = {}
    for name, position in stored.items():
        cells = {piece.frame: piece.detections for piece in position.slices() if piece.detections}
        if not cells:
            continue
        candidates = [name] if name in sources else [other for other in sources if other not in stored]
        for candidate in candidates:
            if frames := _matched_frames(sources[candidate], cells, job.settings.min_score):
                placements[candidate] = _placement(job, name, position, sources[candidate], frames, cells)
                break
        else:
            raise _wrong_run(
                job,
                f"its position {name!r} does not hold the cells of any one field of view in the table, frame by frame. "
                "Unless the table has changed, that version has mixed several fields, such as the sites of a well, "
                "or has made a frame of each row's own time.",
            )
    needed = {name: placement for name, placement in placements.items() if placement.changes(name)}
    return replace(job, placements=needed)


def _frames_with_cells(source: Source, min_score: float | None, start: int = 0) -> Iterator[tuple[int, Floats]]:
    """Yield each frame that has cells which a run would store, with their centres."""
    for item in source.read(start, Past()):
        if isinstance(item, ReadFrame) and (cells := item.frame.detections):
            is_kept = cells.score >= (min_score or 0)
            if is_kept.any():
                yield item.frame.index, cells.centre_px[is_kept]


def _matched_frames(source: Source, stored: dict[int, Detections], min_score: float | None) -> dict[int, int]:
    """Return the stored frames by their numbers in the table, or nothing unless the table begins with those cells."""
    frames = {}
    for (frame, cells), (index, centre_px) in zip(stored.items(), _frames_with_cells(source, min_score), strict=False):
        if not np.array_equal(centre_px, cells.centre_px):
            return {}
        frames[index] = frame
    return frames if len(frames) == len(stored) else {}


def _placement(
    job: Job, name: str, position: Position, source: Source, frames: dict[int, int], cells: dict[int, Detections]
) -> Placement:
    metadata = position.metadata()
    last = max(frames)
    shifts = [frame - index for index, frame in frames.items()]
    # The run may have stopped among frames that it has put in before the table's next.
    upcoming = next(_frames_with_cells(source, job.settings.min_score, last + 1), None)
    shift = max(shifts[-1], metadata.frame_count - upcoming[0]) if upcoming else shifts[-1]
    most_put_in = np.diff([*shifts, shift]).max()
    if most_put_in > metadata.settings["max_gap_frames"]:
        raise _wrong_run(
            job,
            f"it took the table's times for frame numbers. That put {most_put_in} empty frames in a row into the "
            f"position {name!r}, which has ended every track there.",
        )
    covariance_px2 = cells[frames[last]].covariance_px2[0] if metadata.layout.bare_points else None
    return Placement(name, frames, shift, covariance_px2)


def _wrong_run(job: Job, reason: str) -> StreamtrackError:
    return StreamtrackError(
        f"{job.run} cannot go on. An earlier version of streamtrack began it, and {reason} "
        f"Track the table into a new folder with {option('-o')}."
    )
