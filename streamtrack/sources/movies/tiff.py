"""TIFF files: OME-TIFF, ImageJ and Micro-Manager stacks, NDTiff, and plain ones."""

import contextlib
import logging
from collections.abc import Iterator
from functools import partial
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile

from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError
from streamtrack.frames import MAX_POSITIONS
from streamtrack.sources.axes import Choice, Stack
from streamtrack.sources.limits import require_decodable
from streamtrack.sources.locations import leads_inside
from streamtrack.sources.movies.ome_xml import other_files_in
from streamtrack.sources.movies.source import Contents, Movie, PixelReader, must_open, position_names
from streamtrack.sources.movies.tiff_metadata import axes_of, micromanager_positions, with_metadata, with_time_and_stage
from streamtrack.sources.sharing import open_shared, wait_for_turn

SUFFIXES = (".tif", ".tiff")


def tiff_files(folder: Path) -> list[Path]:
    """Return the TIFF files of a folder, in no order and without hidden ones."""
    return [file for file in folder.glob("*") if file.suffix.lower() in SUFFIXES and not file.name.startswith(".")]


def read_tiff(file: Path, shape: tuple[int, ...] | None = None) -> Array:
    """Read a whole file, which must have this shape if one is given."""
    with must_open(file), tifffile.TiffFile(file) as tiff:
        _require_contained(tiff)
        pixels = _decoded(tiff.series[0])
    if shape is not None and pixels.shape != shape:
        raise StreamtrackError(f"{file} has shape {pixels.shape}, where {shape} was expected. Replace it.")
    return pixels


def tiff_contents(file: Path, choice: Choice) -> Contents:
    """Find the movies in a file: one for each series, or for each position of a series."""
    names = []
    movies = []
    with must_open(file), _logged_errors() as errors, _open(file) as tiff:
        other_files = other_files_in(tiff.ome_metadata)
        # Further series in a file that is not OME are thumbnails.
        all_series = tiff.series if tiff.series[0].kind == "ome" else tiff.series[:1]
        for number, series in enumerate(all_series):
            for position, name in enumerate(_position_names(tiff, series, choice)):
                names.append(name)
                opener = partial(_open_movie, file, number, position)
                movies.append(Movie(file, opener, choice, position, axes_of(series)))
            if series.is_multifile:
                other_files |= {page.parent.filename for page in series.pages if page is not None}
    warnings = [f"{file.name} is damaged or incomplete, so frames may be absent: {text}" for text in errors[:1]]
    return Contents(dict(zip(position_names(names), movies, strict=True)), other_files, warnings)


def holds_a_movie(file: Path, choice: Choice) -> bool:
    """Whether a file holds a movie, and not one time point."""
    with contextlib.suppress(Exception), _logged_errors():  # if it cannot be opened, reading it will say why
        wait_for_turn(file)
        with _open(file) as tiff:
            if tiff.is_mmstack or tiff.is_ndtiff:
                return "T" in tiff.series[0].axes
            if len(tiff.pages) == 1 and tiff.is_ome:  # its XML may speak of a set that has since been renamed
                return False
            all_series = tiff.series if tiff.is_ome else tiff.series[:1]
            stated = next((series.axes for series in all_series if "T" in series.axes), all_series[0].axes)
        if not choice.axes:
            return "T" in stated
        return "t" in choice.axes.lower() and len(choice.axes) == len(stated)
    return False


def read_time_point(file: Path, described: bool) -> tuple[Stack, Array]:
    """Read one file of a folder, without any others that its metadata names. Its time, if any, is `times_s[0]`."""
    with (
        _logged_errors(),
        open_shared(file) as opened,
        tifffile.TiffFile(opened, is_mmstack=False, is_ndtiff=False) as tiff,
    ):
        part: tifffile.TiffPageSeries | tifffile.TiffPage = tiff.pages.first
        if len(tiff.pages) > 1:
            _require_contained(tiff)
            part = tiff.series[0]
        pixels = _decoded(part)
        stack = Stack(str(file), pixels.shape, str(pixels.dtype), axes_of(part))
        if described:
            stack = with_metadata(tiff, stack, 0)
        return with_time_and_stage(tiff, stack), pixels


def _position_names(tiff: tifffile.TiffFile, series: tifffile.TiffPageSeries, choice: Choice) -> list[str]:
    """Return a name, which may be empty, for each position of a series."""
    axes = (choice.axes or axes_of(series) or "").lower()
    if "p" not in axes:
        return [series.name]
    count = series.shape[axes.index("p")] if len(axes) == series.ndim else 1
    if count > MAX_POSITIONS:  # that is refused as it is read
        count = 1
    names = micromanager_positions(tiff)
    return names if len(names) == count else [""] * count


@contextlib.contextmanager
def _open_movie(file: Path, number: int, position: int) -> Iterator[tuple[Stack, PixelReader]]:
    import zarr  # it takes a fifth of a second to import

    with _open(file) as tiff:
        with _logged_errors():
            series = tiff.series[number]
        stack = Stack(str(file), series.shape, str(series.dtype), axes_of(series))
        with series.aszarr(level=0, chunkmode="page") as store:
            array: Any = zarr.open(store, mode="r")
            yield with_metadata(tiff, stack, number + position, series.name), array.__getitem__


@contextlib.contextmanager
def _open(file: Path) -> Iterator[tifffile.TiffFile]:
    """A file that was written a frame at a time may call each frame a series. It is opened as one series."""
    with open_shared(file) as opened, tifffile.TiffFile(opened) as tiff:
        _require_contained(tiff)
        is_piecewise = tiff.is_shaped and len(tiff.series) > 1 and len({series.shape for series in tiff.series}) == 1
    flags: dict[str, Any] = {"is_shaped": False} if is_piecewise else {}
    with open_shared(file) as opened, tifffile.TiffFile(opened, **flags) as tiff:
        yield tiff


def _require_contained(tiff: tifffile.TiffFile) -> None:
    """Asked for its series, tifffile opens whatever files the metadata names."""
    file = Path(tiff.filehandle.path)
    named = other_files_in(tiff.ome_metadata)
    if tiff.is_ndtiff:
        named |= {entry[1] for entry in tifffile.read_ndtiff_index(file.with_name("NDTiff.index"))}
    if outside := [name for name in named if not leads_inside(name)]:
        raise StreamtrackError(
            f"The metadata of {file} points outside its folder, to {min(outside)[:200]}. Save the movie anew."
        )


def _decoded(part: tifffile.TiffPageSeries | tifffile.TiffPage) -> Array:
    """The pixels of a series, or of a file's only page."""
    require_decodable(part.shape)
    if isinstance(part, tifffile.TiffPage) and _is_grey_lzw(part):
        # libtiff undoes LZW three times as fast as tifffile does, which saves 6% of a HeLa frame's whole time.
        file = part.parent.filehandle
        file.seek(0)
        return imagecodecs.tiff_decode(file.read(), out=np.empty(part.shape, part.dtype))
    return part.asarray(maxworkers=1)


def _is_grey_lzw(page: tifffile.TiffPage) -> bool:
    is_grey_plane = page.ndim == 2 and page.photometric == tifffile.PHOTOMETRIC.MINISBLACK
    return is_grey_plane and page.bitspersample in (8, 16) and page.compression == tifffile.COMPRESSION.LZW


@contextlib.contextmanager
def _logged_errors() -> Iterator[list[str]]:
    """tifffile only logs that a file is cut short, and reads on. The list is filled as the block ends."""
    logger = logging.getLogger("tifffile")
    handler = BufferingHandler(10_000)
    errors: list[str] = []
    logger.addHandler(handler)
    try:
        yield errors
    finally:
        logger.removeHandler(handler)
        for record in handler.buffer:
            if record.levelno >= logging.ERROR:
                _, _, without_object_name = record.getMessage().partition("> ")
                errors.append(without_object_name)
