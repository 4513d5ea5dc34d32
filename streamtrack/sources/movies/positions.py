"""Finds the positions in files that each hold whole movies."""

from collections.abc import Iterator
from pathlib import Path

from streamtrack.errors import StreamtrackError
from streamtrack.sources.axes import Choice
from streamtrack.sources.movies import npy, tiff, vendor, video
from streamtrack.sources.movies.source import Contents, stills_among
from streamtrack.sources.protocol import FoundPosition, Notice

FORMATS = "a zarr store, a TIFF, ND2, LIF, CZI, video or .npy file, or a folder of TIFF, PNG or JPEG frames"
STACK_SUFFIXES = (*tiff.SUFFIXES, npy.SUFFIX)
"""The suffixes of the files that may hold either a movie or one time point."""


def contents_of(file: Path, choice: Choice) -> Contents:
    """Open a movie file by its suffix. A new format of file needs a line here."""
    suffix = file.suffix.lower()
    if suffix in tiff.SUFFIXES:
        return tiff.tiff_contents(file, choice)
    if suffix == npy.SUFFIX:
        return npy.npy_contents(file, choice)
    if suffix in vendor.SUFFIXES:
        return Contents(vendor.vendor_movies(file, choice))
    if suffix in video.SUFFIXES:
        return Contents({"": video.Video(file, choice)})
    raise StreamtrackError(f"{file} is not of a kind that streamtrack reads. Give {FORMATS}.")


def holds_a_movie(file: Path, choice: Choice) -> bool:
    """Whether a file with one of the `STACK_SUFFIXES` holds a movie, and not one time point."""
    if file.suffix.lower() == npy.SUFFIX:
        return npy.holds_a_movie(file, choice)
    return tiff.holds_a_movie(file, choice)


def positions_in_files(files: list[Path], choice: Choice) -> Iterator[FoundPosition | Notice]:
    """Yield the movies in these files of one folder. If several files hold some, their names are part of the names."""
    contents: dict[Path, Contents] = {}
    continuations: set[str] = set()
    for file in files:
        if file.name in continuations:
            continue
        if len(files) > 1 and file.suffix.lower() in STACK_SUFFIXES and not holds_a_movie(file, choice):
            yield Notice(f"Ignored, as it holds no movie that can be read: {file.name}.")
            continue
        contents[file] = contents_of(file, choice)
        continuations |= contents[file].other_files
        yield from map(Notice, contents[file].warnings)

    positions = []
    for file, content in contents.items():
        stem = file.stem.removesuffix(".ome") if len(contents) > 1 else ""
        positions += [FoundPosition(f"{stem}/{name}".strip("/"), movie) for name, movie in content.movies.items()]
    stills = stills_among(dict(positions), choice.axes)
    if stills:
        yield Notice(f"Ignored, as single time points beside the movies: {', '.join(stills[:8])}.")
    yield from (position for position in positions if position.name not in stills)
