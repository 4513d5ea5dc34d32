"""Every command that reads a run, on a small real one and a large simulated one: python -m benchmarks.features FOLDER

The runs are kept in FOLDER, and made if they are missing.
"""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import HELA, print_table
from benchmarks.results import simulated_run
from benchmarks.speed import command_line
from streamtrack import export, open_run, track
from streamtrack.report.page import write_report
from streamtrack.review.run_backend import RunBackend

TABLES = ("csv", "parquet", "mot", "geff", "trackmate", "napari")
PICTURES = ("ctc", "labels", "movie")


def in_python(work) -> str:
    """Call a function with a scratch folder, and format the seconds that it takes."""
    with tempfile.TemporaryDirectory() as scratch:
        began = time.perf_counter()
        work(Path(scratch))
        return f"{time.perf_counter() - began:.2f}"


def launched(*arguments) -> str:
    """Run the command, and format its seconds and its peak memory."""
    return "{:.1f}, {:.0f} MB".format(*command_line(*arguments))


def costs(path: Path, formats: tuple[str, ...]) -> dict[str, tuple[str, str]]:
    """Time each way of reading a run, as a command and in Python."""
    run = open_run(path)
    timings = {}
    for name in formats:
        file = "out.mp4" if name == "movie" else "out"
        command = launched("export", path, "--format", name, "-o", file)
        timings[f"export {name}"] = command, in_python(lambda to: export(run, name, to / file))  # noqa: B023
    timings["report"] = launched("report", path, "-o", "out"), in_python(lambda to: write_report(run, to / "out"))
    timings["table()"] = "-", in_python(lambda _: run.table())
    backend = RunBackend(run, "0")
    timings["review: tree and queue"] = "-", in_python(lambda _: (backend.tracks(), backend.queue()))
    question = run.corrections().queue(1).iloc[0]
    corrections = run.corrections()
    answer = in_python(
        lambda _: (corrections.accept(question.track_id, question.frame), backend.tracks(), backend.queue())
    )
    timings["review: an answer"] = "-", answer
    timings["table(), corrected"] = "-", in_python(lambda _: run.table())
    (path / "corrections-0.sqlite").unlink()
    return timings


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    movie = HELA[1]
    small = costs(track(movie.images, folder / "hela").path, TABLES + PICTURES)
    small["evaluate"] = launched("evaluate", folder / "hela", "--truth", movie.images.resolve(), "--margin", "25"), "-"
    small["train --minutes 1"] = launched("train", HELA[0].images.resolve(), "-o", "m.onnx", "--minutes", "1"), "-"
    large = costs(simulated_run(folder, 1_000_000), TABLES)
    header = ["", "HeLa-02: command", "in Python", "1,000,000 rows: command", "in Python"]
    rows = ([name, *timings, *large.get(name, ("-", "-"))] for name, timings in small.items())
    print_table("Seconds", header, rows)
