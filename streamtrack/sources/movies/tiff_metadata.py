"""What the metadata of a TIFF file says: its own tags, ImageJ's, Micro-Manager's and OME-XML."""

import math
from dataclasses import replace
from typing import Any

import tifffile

from streamtrack.sources.axes import Stack
from streamtrack.sources.movies.ome_xml import images_in
from streamtrack.units import MICROMETRES, SECONDS, Calibration, convert

LETTERS = dict(zip("RTCZYXS", "ptczyxs", strict=True))
"""Our letter for each of tifffile's."""
COARSEST_UM = 10.0
"""Pixels that are larger than this, and are given in centimetres or inches, are those of a screen or a printer."""
PRINT_DPI = (72, 96, 150, 300, 600)
"""Programs that convert a picture also write these resolutions in micrometres."""


def axes_of(part: tifffile.TiffPageSeries | tifffile.TiffPage) -> str | None:
    """Return the axes of a series or a page, if all are understood."""
    if not set(part.axes) <= set(LETTERS):
        return None
    return "".join(LETTERS[axis] for axis in part.axes)


def with_metadata(tiff: tifffile.TiffFile, stack: Stack, image: int, name: str = "") -> Stack:
    """Add what a file says about one of its images, which is known by its name or else by its number."""
    summary = _micromanager_summary(tiff)
    calibration = _micromanager_calibration(summary).over(_imagej_calibration(tiff))
    channel_names = tuple(map(str, summary.get("ChNames") or ()))
    stack = replace(stack, channel_names=channel_names, calibration=calibration)
    images = images_in(tiff.ome_metadata)
    of_that_name = [number for number, described in enumerate(images) if described.name == name]
    if len(of_that_name) == 1 and "p" not in (stack.axes or ""):  # the numbers shift if a file of the set is absent
        image = of_that_name[0]
    if image < len(images):
        stack = images[image].onto(stack)
    if _is_for_print(stack.calibration.pixel_size_um):
        return replace(stack, calibration=replace(stack.calibration, pixel_size_um=None, z_step_um=None))
    return stack


def with_time_and_stage(tiff: tifffile.TiffFile, stack: Stack) -> Stack:
    """Add what Micro-Manager says of a file that is one time point. Its time becomes `times_s[0]`."""
    tag = tiff.pages.first.tags.valueof("MicroManagerMetadata") or {}
    time_s = convert(tag.get("ElapsedTime-ms"), "ms", SECONDS)
    x, y = (convert(tag.get(f"{axis}PositionUm"), "um", MICROMETRES) for axis in "XY")
    stage_um = None if x is None or y is None else (x, y)
    return replace(stack, times_s={} if time_s is None else {0: time_s}, stage_um=stage_um)


def micromanager_positions(tiff: tifffile.TiffFile) -> list[str]:
    """Return the names of a Micro-Manager stack's positions."""
    summary = _micromanager_summary(tiff)
    positions = summary.get("StagePositions") or summary.get("InitialPositionList") or ()
    return [str(position.get("Label", "")) for position in positions]


def _imagej_calibration(tiff: tifffile.TiffFile) -> Calibration:
    """Any TIFF states a resolution, mostly for printing. Only ImageJ's unit, or centimetres, make it a pixel size."""
    page = tiff.pages.first
    imagej = tiff.imagej_metadata or {}
    pixels_per_unit = page.resolution[0]
    unit = imagej.get("unit")
    if not unit and page.resolutionunit == tifffile.RESUNIT.CENTIMETER:
        unit = "cm"
    unit_um = convert(1, unit, MICROMETRES) or 0
    if unit_um >= MICROMETRES["cm"] and unit_um >= COARSEST_UM * pixels_per_unit:
        unit = None
    spacing = imagej.get("spacing", 1 if "slices" in imagej else None)
    return Calibration(
        pixel_size_um=convert(1 / pixels_per_unit, unit, MICROMETRES) if pixels_per_unit else None,
        z_step_um=convert(spacing, imagej.get("zunit", unit), MICROMETRES),
        interval_s=convert(imagej.get("finterval"), imagej.get("tunit", "s"), SECONDS),
    )


def _is_for_print(pixel_size_um: float | None) -> bool:
    """Whether a pixel has just the size that a usual resolution of screens and printers gives it."""
    if pixel_size_um is None:
        return False
    return any(math.isclose(MICROMETRES["inch"] / pixel_size_um, dpi, rel_tol=0.001) for dpi in PRINT_DPI)


def _micromanager_calibration(summary: dict[str, Any]) -> Calibration:
    return Calibration(
        pixel_size_um=convert(summary.get("PixelSize_um"), "um", MICROMETRES),
        z_step_um=abs(convert(summary.get("z-step_um"), "um", MICROMETRES) or 0),
        interval_s=convert(summary.get("Interval_ms"), "ms", SECONDS),
    )


def _micromanager_summary(tiff: tifffile.TiffFile) -> dict[str, Any]:
    if not (tiff.is_mmstack or tiff.is_ndtiff):
        return {}
    return dict((tiff.micromanager_metadata or {}).get("Summary") or {})
