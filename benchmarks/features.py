"""All that is done with a run, as a command and in Python: python -m benchmarks.features FOLDER

There are three runs: HeLa-02, a simulated field of a million rows, and a simulated plate. They are kept in FOLDER,
and made if they are missing.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.common import HELA, print_table, seconds
from benchmarks.results import simulated_plate, simulated_run
from benchmarks.speed import command_line
from streamtrack import Analysis, export, open_run, track
from streamtrack.report.page import write_report
from streamtrack.review.run_backend import RunBackend, review_of
from streamtrack.runs.reader import Run

TABLES = ("csv", "parquet", "mot", "geff", "trackmate", "napari")
ANALYSES = ("summary", "cycles", "msd", "traces", "cells")
PICTURES = ("ctc", "labels", "imagej", "movie")
SUFFIXES = {"movie": ".mp4", "imagej": ".tif"}
QUESTIONS = 10
SPLIT_FRAME = 67
"""The frame of HeLa-02 whose largest outline is split."""
NO_COMMAND = "-"
Timing = tuple[str, str, str]
"""What was done, and what it cost as a command and in Python."""


def in_python(work: Callable[[], object]) -> str:
    """Call a function, and format the seconds that it takes."""
    return f"{seconds(work):.2f}"


def writing(file: str, write: Callable[[Path], object]) -> str:
    """Format the seconds that a function takes to write a scratch file of this name."""
    with tempfile.TemporaryDirectory() as scratch:
        return in_python(partial(write, Path(scratch, file)))


def launched(*arguments) -> str:
    """Run the command, and format its seconds and its peak memory."""
    return "{:.1f}, {:.0f} MB".format(*command_line(*arguments))


def outputs(path: Path, formats: tuple[str, ...], conditions: Path | None = None) -> Iterator[Timing]:
    """Time the exports, the report and the status of a run."""
    options = {"conditions": conditions} if conditions else {}
    flags = ["--conditions", conditions] if conditions else []
    for name in formats:
        file = f"out{SUFFIXES.get(name, '')}"
        is_analysis = name in ANALYSES
        command = launched("export", path, "--format", name, "-o", file, *(flags if is_analysis else []))
        write = partial(export, open_run(path), name, **(options if is_analysis else {}))
        yield f"export {name}", command, writing(file, write)
    command = launched("report", path, "-o", "out.html", *flags)
    yield "report", command, writing("out.html", lambda to: write_report(Analysis(open_run(path), **options), to))
    yield "status, with the grades", launched("status", path), in_python(open_run(path).quality)
    yield "table()", NO_COMMAND, in_python(open_run(path).table)


def reviewing(run: Run) -> Iterator[Timing]:
    """Time what the review page waits for, in the first position. The edits are removed afterwards."""
    position = next(iter(run.positions()))
    corrections = open_run(run.path, position).corrections()
    backend = RunBackend(run, position)

    def refresh():
        backend.tracks()
        return backend.queue()["items"]

    def offer_fixes():
        for question in refresh()[:QUESTIONS]:
            backend.fixes(question["kind"], question["track_id"], question["frame"])

    def answer():
        question = refresh()[0]
        corrections.accept(question["track_id"], question["frame"])
        refresh()

    yield "review: the positions' overview", NO_COMMAND, in_python(review_of(run).overview)
    yield "review: tree and queue", NO_COMMAND, in_python(refresh)
    yield f"review: the fixes for {QUESTIONS} questions", NO_COMMAND, in_python(offer_fixes)
    yield "review: an answer", NO_COMMAND, in_python(answer)
    yield "table(), corrected", NO_COMMAND, in_python(run.table)
    (run.path / "corrections-0.sqlite").unlink()


def with_the_images(run: Run) -> Iterator[Timing]:
    """Time what needs the images of HeLa-02, or its ground truth."""
    images = HELA[1].images.resolve()
    rows = run.table(frames=range(SPLIT_FRAME, SPLIT_FRAME + 1))
    largest = rows.track_id[rows.area_px.idxmax()]
    split = partial(run.corrections().split, largest, SPLIT_FRAME)
    yield "review: splitting an outline", NO_COMMAND, in_python(split)
    (run.path / "corrections-0.sqlite").unlink()
    yield "preview", launched("preview", images, "-o", "out.png"), NO_COMMAND
    yield "evaluate", launched("evaluate", run.path, "--truth", images, "--margin", "25"), NO_COMMAND
    yield "train --minutes 1", launched("train", HELA[0].images.resolve(), "-o", "m.onnx", "--minutes", "1"), NO_COMMAND


def by_name(*groups: Iterator[Timing]) -> dict[str, list[str]]:
    """Take the timings, and tell each on the standard error as it comes."""
    timings = {}
    for group in groups:
        for name, *costs in group:
            print(name, *costs, sep="; ", file=sys.stderr)
            timings[name] = costs
    return timings


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    hela = track(HELA[1].images, folder / "hela")
    field = simulated_run(folder, 1_000_000)
    plate, conditions = simulated_plate(folder)
    runs = {
        "HeLa-02": by_name(outputs(hela.path, TABLES + ANALYSES + PICTURES), reviewing(hela), with_the_images(hela)),
        "1,000,000 rows": by_name(outputs(field, TABLES + ANALYSES), reviewing(open_run(field))),
        "Plate": by_name(outputs(plate, TABLES + ANALYSES, conditions), reviewing(open_run(plate))),
    }
    header = ["", *(title for run in runs for title in (f"{run}: command", "in Python"))]
    rows = (
        [name, *(cost for timings in runs.values() for cost in timings.get(name, ("-", "-")))]
        for name in runs["HeLa-02"]
    )
    print_table("Seconds", header, rows)
