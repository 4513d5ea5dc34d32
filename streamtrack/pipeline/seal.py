"""Spares a finished run from reading every frame again, while no file of its source has been touched.

The seal is a digest of the files' names, sizes and times. It is made only if all of them are older than the reading
that they vouch for. Without one, each frame's pixels are compared.
"""

import contextlib
import json
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

from streamtrack.pipeline.job import Job
from streamtrack.runs.format import write_json
from streamtrack.runs.writer import SEAL

COARSE_S = 2.0
"""A file's time can lag the clock by so much."""


def is_sealed(job: Job) -> bool:
    with contextlib.suppress(OSError, ValueError):
        return bool(json.loads((job.run / SEAL).read_bytes()) == _digest(job, float("inf")))
    return False


def seal(job: Job, read_since_s: float) -> None:
    """Every stored frame has been read from the source since that time."""
    with contextlib.suppress(OSError, ValueError):
        write_json(job.run / SEAL, _digest(job, read_since_s - COARSE_S))


def _digest(job: Job, before_s: float) -> list[int]:
    """It does not depend on the order in which files are listed, nor on where the source lies."""
    count, total, run = 0, 0, job.run.resolve()
    for place in filter(None, (job.source, job.labels, job.detections)):
        if not isinstance(place, Path):
            raise ValueError("a server's files cannot all be listed")
        # A file's frames may lie in others of its kind beside it, and a pattern's anywhere in its folder.
        top, suffix = place.resolve() if place.is_dir() else place.parent.resolve(), place.suffix * place.is_file()
        for name, status in _files(top, "", suffix, run, deep=not place.is_file()):
            if max(status.st_mtime, status.st_ctime) >= before_s:
                raise ValueError("it may have changed since it was read")
            facts = f"{name} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            count, total = count + 1, total + zlib.crc32(os.fsencode(facts))
    return [count, total]


def _files(folder: Path, prefix: str, suffix: str, run: Path, deep: bool) -> Iterator[tuple[str, os.stat_result]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                if entry.name.endswith(suffix):
                    yield prefix + entry.name, entry.stat()
            elif deep and (inner := folder / entry.name) != run:
                yield from _files(inner, f"{prefix}{entry.name}/", suffix, run, deep)
