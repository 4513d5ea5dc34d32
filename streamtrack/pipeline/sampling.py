"""Tracks a few frames at the start, middle and end of a movie, to show quickly what a run would give."""

import contextlib
from dataclasses import dataclass, replace

import numpy as np

from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError
from streamtrack.footage import Footage
from streamtrack.pipeline.cores import allowed_threads
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.measure import grade_step
from streamtrack.pipeline.merging import with_merged_image
from streamtrack.pipeline.worker import open_model
from streamtrack.runs.grading.grader import Grader, Quality
from streamtrack.runs.reader import some_of
from streamtrack.sources.finding import all_positions
from streamtrack.tracker import DetectedFrame, Tracker

STRETCH_FRAMES = 6


@dataclass(frozen=True, eq=False)
class Shown:
    """One frame's image, and what was found in it."""

    image: Array
    detected: DetectedFrame
    diameter_px: float | None


@dataclass(frozen=True, eq=False)
class Sample:
    """What a few frames of one position say about tracking all of it."""

    position: str
    position_count: int
    """How many positions the whole source has."""
    shown: list[Shown]
    """The first, a middle and the last frame."""
    quality: Quality


def sample(job: Job) -> Sample:
    """Track a few frames of the job's first position. Nothing is written."""
    sources = all_positions(job.acquisition(None))
    position = next(iter(job.positions or sources))
    if position not in sources:
        raise StreamtrackError(f"{job.source} has no position {position!r}. It has: {some_of(sources)}.")
    with contextlib.closing(Footage(lambda: sources[position])) as footage:
        shown, quality = _track_stretches(job, footage)
    return Sample(position, len(sources), shown, quality)


def _track_stretches(job: Job, footage: Footage) -> tuple[list[Shown], Quality]:
    """One detector sees every stretch, as in a run. Each stretch is linked on its own."""
    first = footage.first_frame().index
    layout = footage.description.layout
    assert layout
    last = next(t for t in reversed(range(max(footage.description.available, first + 1))) if footage.frame(t))
    middle = next(t for t in range((first + last) // 2, last + 1) if footage.frame(t))
    settings = job.settings.calibrated(layout.calibration)
    model = open_model(job, allowed_threads(job.threads, beside_camera=False))
    detecting = Tracker(settings, model, detector=job.detector)
    grader = Grader(has_own_cells=job.detector is not None)
    shown = []
    for stretch in _stretches(first, middle, last):
        linking = Tracker(settings, model)
        grader.skip()
        for stored in filter(None, map(footage.frame, stretch)):
            frame = with_merged_image(replace(stored, time_s=None), layout)
            detected = detecting.begin_detection(frame)()
            grade_step(grader, linking.link(detected), detected, frame.image)
            if frame.index in (first, middle, last):
                shown.append(Shown(np.asarray(frame.image), detected, linking.linker.diameter_px))
        grade_step(grader, linking.finish(), None, None)
    return shown, grader.judge()


def _stretches(first: int, middle: int, last: int) -> list[range]:
    """Runs of consecutive frames that hold these three. Runs that touch are joined."""
    stretches: list[range] = []
    for start in sorted((first, middle, max(first, last + 1 - STRETCH_FRAMES))):
        stop = min(start + STRETCH_FRAMES, last + 1)
        if stretches and start <= stretches[-1].stop:
            start = stretches.pop().start
        stretches.append(range(start, stop))
    return stretches
