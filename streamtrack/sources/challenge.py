"""Annotations in the Cell Tracking Challenge's layout.

01/t000.tif ...                         the images
01_GT/TRA/man_track000.tif ...          a marker on every cell, holding its track's label
01_GT/TRA/man_track.txt                 label, first frame, last frame, parent
01_GT/SEG/, 01_ST/SEG/ man_seg000.tif   outlines: gold ones for a few cells, silver ones for most
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from streamtrack.columns import Array, Ints
from streamtrack.errors import StreamtrackError
from streamtrack.sources.movies.tiff import read_tiff, tiff_files

MAX_BYTES = 2**26


@dataclass(frozen=True, eq=False)
class Annotations:
    """Frames count from 0 at the first marker file, whatever number that has."""

    tracks: Ints
    """(N, 4): label, first frame, last frame, parent."""
    markers: list[Path]
    gold: dict[int, Path]
    silver: dict[int, Path]

    @staticmethod
    def folder_at(path: Path) -> Path | None:
        """That of the markers, from the 01_GT folder, its TRA folder, or the image folder beside it."""
        places = (path / "TRA", path, path.parent, path.with_name(f"{path.name}_GT") / "TRA" if path.name else path)
        return next((p.resolve() for p in places if path.exists() and (p / "man_track.txt").is_file()), None)

    @classmethod
    def at(cls, path: Path) -> Self:
        if (folder := cls.folder_at(path)) is None:
            raise StreamtrackError(f"There is no TRA/man_track.txt at {path}. Give a folder such as 01_GT.")
        markers = numbered(tiff_files(folder))
        first = min(markers, default=0)
        if not markers or max(markers) - first + 1 != len(markers):
            raise StreamtrackError(f"{folder} must hold a man_trackNNN.tif for every frame, with none left out.")
        tracks = read_tracks(folder / "man_track.txt") - np.array([0, first, first, 0], np.int64)
        if not len(tracks) and read_tiff(markers[first]).any():
            raise StreamtrackError(f"{folder / 'man_track.txt'} is empty, though cells are marked. Copy it again.")
        silver = folder.parent.with_name(folder.parent.name.removesuffix("_GT") + "_ST")
        gold, silver_files = (
            {n - first: file for n, file in numbered(tiff_files(f / "SEG")).items()} for f in (folder.parent, silver)
        )
        return cls(tracks, list(markers.values()), gold, silver_files)

    def read_markers(self, frame: int) -> Array:
        return read_tiff(self.markers[frame])

    def parents(self) -> dict[int, int]:
        """Of the tracks born in a division."""
        return dict(born_in_division(self.tracks)[:, [0, 3]].tolist())


def born_in_division(tracks: Ints) -> Ints:
    """Those rows of a table of tracks. An only child is its parent again, after a gap."""
    mothers, daughters = np.unique(tracks[:, 3], return_counts=True)
    return tracks[np.isin(tracks[:, 3], mothers[(daughters > 1) & (mothers > 0)])]


def numbered(files: Iterable[Path]) -> dict[int, Path]:
    named = ((re.fullmatch(r"\D*(\d+)", file.stem), file) for file in files)
    return dict(sorted((int(number[1]), file) for number, file in named if number))


def read_tracks(file: Path) -> Ints:
    if file.stat().st_size > MAX_BYTES:
        raise StreamtrackError(f"{file} is over {MAX_BYTES >> 20} MB, which is millions of tracks. Check the file.")
    rows = []
    for number, line in enumerate(file.read_text("utf-8-sig", "replace").splitlines(), 1):
        if fields := re.findall(r"[^\s,;\"]+", line):
            if len(fields) != 4 or not all(field.isdecimal() and len(field) < 10 for field in fields):
                raise StreamtrackError(
                    f"Line {number} of {file} reads {line[:60]!r}. Each line must be four whole numbers in UTF-8: "
                    "label, first frame, last frame and parent."
                )
            rows.append([int(field) for field in fields])
    tracks = np.array(rows, np.int64).reshape(-1, 4)
    if len(set(tracks[:, 0])) < len(tracks) or not np.isin(tracks[:, 3], [0, *tracks[:, 0]]).all():
        raise StreamtrackError(f"{file} lists a label twice, or a parent that has no line of its own. Correct it.")
    return tracks
