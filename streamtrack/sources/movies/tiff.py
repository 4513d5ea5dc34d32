"""TIFF files: OME-TIFF, ImageJ and Micro-Manager stacks, NDTiff, and plain ones."""

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import tifffile

from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError
from streamtrack.frames import MAX_POSITIONS
from streamtrack.sources.axes import Choice, Stack
from streamtrack.sources.limits import require_decodable
from streamtrack.sources.locations import leads_inside
from streamtrack.sources.movies.ome_xml import images_in, other_files_in
from streamtrack.sources.movies.source import Contents, Movie, PixelReader, must_open, position_names
from streamtrack.sources.sharing import open_shared, wait_for_turn
from streamtrack.units import MICROMETRES, SECONDS, Calibration, convert

SUFFIXES = (".tif", ".tiff")
LETTERS = dict(zip("RTCZYXS", "ptczyxs", strict=True))


def tiff_files(folder: Path) -> list[Path]:
    return [f for f in folder.glob("*") if f.suffix.lower() in SUFFIXES and not f.name.startswith(".")]


def read_tiff(file: Path, shape: tuple[int, ...] | None = None) -> Array:
    """A whole file, which must have this shape if one is given."""
    with must_open(file), tifffile.TiffFile(file) as tiff:
        _require_contained(tiff)
        pixels = _decoded(tiff.series[0])
    if shape is not None and pixels.shape != shape:
        raise StreamtrackError(f"{file} has shape {pixels.shape}, where {shape} was expected. Replace it.")
    return pixels


def tiff_contents(file: Path, choice: Choice) -> Contents:
    """The positions in a file by name, and the names of the other files that they reach into."""
    with must_open(file), _complaints() as complaints, _open(file) as tiff:
        # Further series in a file that is not OME are thumbnails.
        series = tiff.series if tiff.series[0].kind == "ome" else tiff.series[:1]
        names, movies = [], []
        parts = other_files_in(tiff.ome_metadata)
        for number, own in enumerate(series):
            axes = (choice.axes or _axes(own) or "").lower()
            count = own.shape[axes.index("p")] if "p" in axes and len(axes) == own.ndim else 1
            count = count if count <= MAX_POSITIONS else 1  # which is refused as it is read
            stated = _micromanager_positions(tiff) if "p" in axes else [own.name]
            names += stated if len(stated) == count else [""] * count
            movies += [Movie(file, partial(_open_movie, file, number, k), choice, k, _axes(own)) for k in range(count)]
            if own.is_multifile:
                parts |= {page.parent.filename for page in own.pages if page is not None}
    warnings = [f"{file.name} is damaged or incomplete, so frames may be absent: {text}" for text in complaints[:1]]
    return Contents(dict(zip(position_names(names), movies, strict=True)), parts, warnings)


def holds_a_movie(file: Path, choice: Choice) -> bool:
    """As against one time point."""
    with contextlib.suppress(Exception), _complaints():  # if it cannot be opened, reading it will say why
        wait_for_turn(file)
        with _open(file) as tiff:
            if tiff.is_mmstack or tiff.is_ndtiff:
                return "T" in tiff.series[0].axes
            if len(tiff.pages) == 1 and tiff.is_ome:  # its XML may speak of a set that has since been renamed
                return False
            series = tiff.series if tiff.is_ome else tiff.series[:1]
            stated = next((one.axes for one in series if "T" in one.axes), series[0].axes)
        axes = (choice.axes or "").lower()
        return "t" in axes and len(axes) == len(stated) if axes else "T" in stated
    return False


def read_time_point(file: Path, described: bool) -> tuple[Stack, Array]:
    """One file of a folder, without any others that its metadata names. Its time, if it has one, is `times_s[0]`."""
    with (
        _complaints(),
        open_shared(file) as opened,
        tifffile.TiffFile(opened, is_mmstack=False, is_ndtiff=False) as tiff,
    ):
        if len(tiff.pages) == 1:
            page = tiff.pages.first
            stack = Stack(str(file), page.shape, str(page.dtype), _axes(page))
            pixels = _decoded(page)
        else:
            _require_contained(tiff)
            pixels = _decoded(tiff.series[0])
            stack = Stack(str(file), pixels.shape, str(pixels.dtype), _axes(tiff.series[0]))
        if described:
            stack = replace(_with_metadata(tiff, stack, 0), times_s={})
        tag = tiff.pages.first.tags.valueof("MicroManagerMetadata") or {}
    time_s = convert(tag.get("ElapsedTime-ms"), "ms", SECONDS)
    x, y = (convert(tag.get(f"{axis}PositionUm"), "um", MICROMETRES) for axis in "XY")
    stage = None if x is None or y is None else (x, y)
    return replace(stack, times_s={} if time_s is None else {0: time_s}, stage_um=stage), pixels


@contextlib.contextmanager
def _open_movie(file: Path, number: int, position: int) -> Iterator[tuple[Stack, PixelReader]]:
    import zarr

    with _open(file) as tiff:
        with _complaints():
            series = tiff.series[number]
        stack = Stack(str(file), series.shape, str(series.dtype), _axes(series))
        with series.aszarr(level=0, chunkmode="page") as store:
            array: Any = zarr.open(store, mode="r")
            yield _with_metadata(tiff, stack, number + position, series.name), array.__getitem__


@contextlib.contextmanager
def _open(file: Path) -> Iterator[tifffile.TiffFile]:
    """A file that was written a frame at a time may call each frame a series."""
    with open_shared(file) as opened, tifffile.TiffFile(opened) as tiff:
        _require_contained(tiff)
        piecewise = tiff.is_shaped and len(tiff.series) > 1 and len({own.shape for own in tiff.series}) == 1
    flags: dict[str, Any] = {"is_shaped": False} if piecewise else {}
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
    require_decodable(part.shape)
    return part.asarray(maxworkers=1)


def _axes(part: tifffile.TiffPageSeries | tifffile.TiffPage) -> str | None:
    return "".join(map(LETTERS.__getitem__, part.axes)) if set(part.axes) <= set(LETTERS) else None


def _with_metadata(tiff: tifffile.TiffFile, stack: Stack, image: int, name: str = "") -> Stack:
    """The stack with what the file says about one of its images, which is known by its name or else by its number."""
    page, imagej = tiff.pages.first, tiff.imagej_metadata or {}
    # Any TIFF states a resolution, mostly for printing. Only ImageJ's unit, or centimetres, make it a pixel size.
    unit = imagej.get("unit") or ("cm" if page.resolutionunit == 3 and page.resolution[0] > 1000 else None)
    pixel = convert(1 / page.resolution[0], unit, MICROMETRES) if page.resolution[0] else None
    interval = convert(imagej.get("finterval"), imagej.get("tunit", "s"), SECONDS)
    z_step = convert(imagej.get("spacing", 1 if "slices" in imagej else None), imagej.get("zunit", unit), MICROMETRES)
    summary = _micromanager_summary(tiff)
    theirs = Calibration(
        convert(summary.get("PixelSize_um"), "um", MICROMETRES),
        abs(convert(summary.get("z-step_um"), "um", MICROMETRES) or 0),
        convert(summary.get("Interval_ms"), "ms", SECONDS),
    )
    names = tuple(map(str, summary.get("ChNames") or ()))
    stack = replace(stack, channel_names=names, calibration=theirs.over(Calibration(pixel, z_step, interval)))
    described = images_in(tiff.ome_metadata)
    named = [k for k, one in enumerate(described) if one.name == name]
    if len(named) == 1 and "p" not in (stack.axes or ""):  # the numbers shift if a file of the set is absent
        image = named[0]
    return described[image].onto(stack) if image < len(described) else stack


def _micromanager_summary(tiff: tifffile.TiffFile) -> dict[str, Any]:
    stacked = tiff.is_mmstack or tiff.is_ndtiff
    return dict((tiff.micromanager_metadata or {}).get("Summary") or {}) if stacked else {}


def _micromanager_positions(tiff: tifffile.TiffFile) -> list[str]:
    summary = _micromanager_summary(tiff)
    return [
        str(one.get("Label", "")) for one in summary.get("StagePositions") or summary.get("InitialPositionList") or ()
    ]


@contextlib.contextmanager
def _complaints() -> Iterator[list[str]]:
    """tifffile only logs that a file is cut short, and reads on. The list is filled as the block ends."""
    logger, handler, texts = logging.getLogger("tifffile"), BufferingHandler(10_000), list[str]()
    logger.addHandler(handler)
    try:
        yield texts
    finally:
        logger.removeHandler(handler)
        texts += [
            record.getMessage().partition("> ")[2] for record in handler.buffer if record.levelno >= logging.ERROR
        ]
