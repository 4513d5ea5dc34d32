"""Spares a finished run from reading every frame again, while no file of its source has been touched.

The fingerprint is a digest of the files' names, sizes and times. It is saved only if all of them are older than the
reading that it vouches for. Without one, each frame's pixels are compared.
"""

import contextlib
import json
import math
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

from streamtrack.pipeline.job import Job
from streamtrack.runs.format import write_json
from streamtrack.runs.writer import SOURCE_FINGERPRINT

COARSE_S = 2.0
"""A file's time can lag the clock by so much."""


def is_source_unchanged(job: Job) -> bool:
    """Whether the source's files still have the fingerprint that the run has saved."""
    try:
        saved = json.loads((job.run / SOURCE_FINGERPRINT).read_bytes())
        return saved is not None and saved == _fingerprint(job, math.inf)
    except (OSError, ValueError):
        return False


def save_fingerprint(job: Job, read_since_s: float) -> None:
    """Save the source's fingerprint, given that every stored frame has been read from it since that time."""
    with contextlib.suppress(OSError):
        if not job.is_live and (fingerprint := _fingerprint(job, read_since_s - COARSE_S)):
            write_json(job.run / SOURCE_FINGERPRINT, fingerprint)


def _fingerprint(job: Job, before_s: float) -> list[int] | None:
    """None if the source is no local files, or one is not older than `before_s`.

    It does not depend on the order in which files are listed, nor on where the source lies.
    """
    if job.is_pushed:
        return None
    file_count = 0
    checksum_sum = 0
    for place in job.inputs:
        if not isinstance(place, Path):
            return None
        for name, status in _files_of(place, job.run.resolve()):
            if max(status.st_mtime, status.st_ctime) >= before_s:
                return None
            file_count += 1
            entry = f"{name} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            checksum_sum += zlib.crc32(os.fsencode(entry))
    return [file_count, checksum_sum]


def _files_of(place: Path, run: Path) -> Iterator[tuple[str, os.stat_result]]:
    """A file's frames may lie in others of its kind beside it, and a pattern's anywhere in its folder."""
    if place.is_file():
        with os.scandir(place.parent) as entries:
            for entry in entries:
                if not entry.is_dir() and entry.name.endswith(place.suffix):
                    yield entry.name, entry.stat()
    else:
        folder = place if place.is_dir() else place.parent
        yield from _files_below(folder.resolve(), "", run)


def _files_below(folder: Path, prefix: str, run: Path) -> Iterator[tuple[str, os.stat_result]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                yield prefix + entry.name, entry.stat()
            elif folder / entry.name != run:
                yield from _files_below(folder / entry.name, f"{prefix}{entry.name}/", run)
