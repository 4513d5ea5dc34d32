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

TABLES, PICTURES = ("csv", "parquet", "mot", "geff", "trackmate", "napari"), ("ctc", "labels", "movie")


def in_python(work) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        began = time.perf_counter()
        work(Path(scratch))
        return f"{time.perf_counter() - began:.2f}"


def launched(*arguments) -> str:
    return "{:.1f}, {:.0f} MB".format(*command_line(*arguments))


def costs(path: Path, formats: tuple[str, ...]) -> dict[str, tuple[str, str]]:
    run, every = open_run(path), {}
    for name in formats:
        file = "out.mp4" if name == "movie" else "out"
        command = launched("export", path, "--format", name, "-o", file)
        every[f"export {name}"] = command, in_python(lambda to: export(run, name, to / file))  # noqa: B023
    every["report"] = launched("report", path, "-o", "out"), in_python(lambda to: write_report(run, to / "out"))
    every["table()"] = "-", in_python(lambda _: run.table())
    backend = RunBackend(run, "0")
    every["review: tree and queue"] = "-", in_python(lambda _: (backend.tracks(), backend.queue()))
    item, fix = run.corrections().queue(1).iloc[0], run.corrections()
    answer = in_python(lambda _: (fix.accept(item.track_id, item.frame), backend.tracks(), backend.queue()))
    every["review: an answer"] = "-", answer
    every["table(), corrected"] = "-", in_python(lambda _: run.table())
    (path / "corrections-0.sqlite").unlink()
    return every


if __name__ == "__main__":
    folder, movie = Path(sys.argv[1]).resolve(), HELA[1]
    small = costs(track(movie.images, folder / "hela").path, TABLES + PICTURES)
    small["evaluate"] = launched("evaluate", folder / "hela", "--truth", movie.images.resolve(), "--margin", "25"), "-"
    small["train --minutes 1"] = launched("train", HELA[0].images.resolve(), "-o", "m.onnx", "--minutes", "1"), "-"
    large = costs(simulated_run(folder, 1_000_000), TABLES)
    header = ["", "HeLa-02: command", "in Python", "1,000,000 rows: command", "in Python"]
    print_table("Seconds", header, ([name, *own, *large.get(name, "--")] for name, own in small.items()))
