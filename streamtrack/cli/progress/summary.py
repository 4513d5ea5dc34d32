"""What is printed when tracking ends: how far it got, what the run holds, and its grades."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from streamtrack.cli.phrases import count, describe_quality, duration
from streamtrack.cli.progress.phrases import describe_models
from streamtrack.cli.terminal import print_line
from streamtrack.errors import StreamtrackError
from streamtrack.pipeline.progress import Progress
from streamtrack.runs.grading.grader import GRADES, Quality
from streamtrack.runs.quality import quality_of
from streamtrack.runs.reader import open_run

if TYPE_CHECKING:  # `status` needs no tracker
    from streamtrack.pipeline.job import Job
    from streamtrack.pipeline.session import Session

MOST_GRADES_SHOWN = 12


@contextlib.contextmanager
def noting_stored_frames(session: "Session", job: "Job") -> Iterator[None]:
    """Add to an error inside a `with` block that the frames tracked so far are safe."""
    try:
        yield
    except StreamtrackError as error:
        if frames := session.progress.total("frames_done"):
            raise StreamtrackError(f"{error} {job.run} keeps its {count(frames, 'frame')}.") from error
        raise


def print_summary(progress: Progress, job: "Job", resumable: bool) -> None:
    """Print the summary. If the run was stopped and is `resumable`, it says how to go on."""
    if progress.finished:
        _print_finished(progress, job)
    else:
        _print_stopped(progress, job, resumable)


def grades_worst_first(qualities: dict[str, Quality]) -> list[tuple[str, Quality]]:
    """The positions that are not graded good, with the worst first."""
    below_good = [(name, quality) for name, quality in qualities.items() if quality.grade != "good"]
    return sorted(below_good, key=lambda entry: GRADES.index(entry[1].grade), reverse=True)


def qualities_so_far(progress: Progress) -> dict[str, Quality]:
    """The grade of each position that has one yet, by the position's name."""
    return {position.name: position.quality for position in progress.positions if position.quality}


def _print_stopped(progress: Progress, job: "Job", resumable: bool) -> None:
    frames = progress.total("frames_done")
    stopped = f"Stopped after {count(frames, 'frame')}."
    print_line(f"{stopped} The same command carries on from there." if resumable else stopped)
    if resumable and job.follow and frames:
        print_line("If the acquisition is over, run it without --follow to commit the last frames.")
    _print_grades(progress, qualities_so_far(progress))


def _print_finished(progress: Progress, job: "Job") -> None:
    if new_frames := progress.total("frames_now"):
        print_line(f"Tracked {count(new_frames, 'frame')} in {duration(time.monotonic() - progress.began_s)}.")
    else:
        print_line("No new frames.")

    stored = open_run(job.run).positions()
    positions = f"{len(stored)} positions, " if len(stored) > 1 else ""
    frames = count(progress.total("frames_done"), "frame")
    tracks = count(sum(position.track_count() for position in stored.values()), "track")
    divisions = count(progress.confirmed, "division")
    print_line(f"{job.run} holds {positions}{frames}, {tracks} and {divisions}.")

    qualities = {}
    for position in progress.positions:
        quality = quality_of(stored[position.name]) if position.name in stored else position.quality
        if quality:
            qualities[position.name] = quality
    _print_grades(progress, qualities)
    _print_corrections_left_behind(job)


def _print_grades(progress: Progress, qualities: dict[str, Quality]) -> None:
    """Print the model and the grade. Of several positions, only those that are not good get a line."""
    if models := describe_models(progress):
        print_line(f"Model: {models}.")
    if not qualities:
        return
    if len(progress.positions) == 1:
        (quality,) = qualities.values()
        print_line(describe_quality(quality))
        return

    tally = Counter(quality.grade for quality in qualities.values())
    totals = [f"{tally[grade]} {grade}" for grade in GRADES if tally[grade]]
    print_line(f"Grades: {', '.join(totals)}.")
    below_good = grades_worst_first(qualities)
    for name, quality in below_good[:MOST_GRADES_SHOWN]:
        print_line(f"{name} is {quality.grade}. {quality.reason}")
    if len(below_good) > MOST_GRADES_SHOWN:
        print_line("streamtrack status lists the rest.")


def _print_corrections_left_behind(job: "Job") -> None:
    """If the detections of a corrected run were linked again, say that the new run lacks the corrections."""
    if not (isinstance(job.detections, Path) and job.detections.is_dir()):
        return
    earlier_positions = open_run(job.detections).positions().values()
    if corrections := sum(position.correction_count() for position in earlier_positions):
        print_line(f"{job.detections} has {count(corrections, 'correction')}, which this run does not carry over.")
