"""Recognises the columns of a table of detections, as the usual programs name them.

A column's role is what it holds, such as "x" or "frame", whatever it is called.
"""

import re
from typing import NamedTuple

from streamtrack.units import MICROMETRES, SECONDS, convert

FRAME_WORDS = "frame frame_id frame_index frame_number frame_no timepoint time_point t slice time timestamp imagenumber"
"""What a column that numbers the frames may be called, the likeliest first."""
TIME_WORDS = ("time", "t", "timestamp", "elapsed", "elapsed_time", "elapsedtime")
COORDINATE = "{0} position_{0} centroid_{0} center_{0} centre_{0} {0}_center {0}_centre c{0} location_center_{0}"
SPELLINGS = {
    "x": COORDINATE.format("x"),
    "y": COORDINATE.format("y"),
    "z": COORDINATE.format("z"),
    "left": "left bb_left xmin x_min x1",
    "top": "top bb_top ymin y_min y1",
    "right": "right xmax x_max x2",
    "bottom": "bottom ymax y_max y2",
    "width": "width bb_width w",
    "height": "height bb_height h",
    "major": "major major_axis major_axis_length axis_major_length",
    "minor": "minor minor_axis minor_axis_length axis_minor_length",
    "angle": "angle angle_deg",
    "angle_rad": "angle_rad",
    "orientation": "orientation",
    "diameter": "diameter equivalent_diameter equivalent_diameter_area",
    "radius": "radius",
    "area": "area volume",
    "score": "score conf confidence probability",
    "label": "label id",
    "estimated": "estimated",
    "time_s": "time_s",
}
"""The names that each role may have, the likeliest first."""
PIXELS = ("", "px", "pixel", "pixels")
NEEDS = "the columns frame, x and y, or frame and those of a box (MOTChallenge's rows of plain numbers need none)"


class Column(NamedTuple):
    """A column of a sheet, and the unit of its numbers."""

    name: str
    unit: str


def roles_of(names: list[str]) -> dict[str, Column]:
    """Return the column of each role that a table with these names has."""
    by_spelling: dict[str, Column] = {}
    in_pixels_last = sorted(names, key=lambda name: _quantity_and_unit(name)[1] in PIXELS)  # so that they prevail
    for name in in_pixels_last:
        quantity, unit = _quantity_and_unit(name)
        if bare_word(name) in TIME_WORDS:
            quantity = "time_s" if _is_time_unit(unit) else bare_word(name)
        by_spelling[quantity] = Column(name, unit)
    # scikit-image numbers the axes.
    numbered = [by_spelling[name] for name in ("centroid_2", "centroid_1", "centroid_0") if name in by_spelling]
    by_spelling = dict(zip("xyz", numbered, strict=False)) | by_spelling

    roles = {}
    for role, spellings in SPELLINGS.items():
        if present := [spelling for spelling in spellings.split() if spelling in by_spelling]:
            roles[role] = by_spelling[present[0]]
    if counters := frame_columns(names):
        roles["frame"] = Column(counters[0], "")
    return roles


def is_header(names: list[str]) -> bool:
    """Whether a table with these columns says when and where each cell is."""
    roles = roles_of(names).keys()
    has_boxes = {"left", "top"} <= roles and ({"width", "height"} <= roles or {"right", "bottom"} <= roles)
    return ("frame" in roles or "time_s" in roles) and (has_boxes or {"x", "y"} <= roles)


def frame_columns(names: list[str]) -> list[str]:
    """Return the columns that may number the frames, the likeliest first."""
    without_unit = [name for name in names if not _is_time_unit(_quantity_and_unit(name)[1])]
    return [name for word in FRAME_WORDS.split() for name in without_unit if bare_word(name) == word]


def bare_word(name: str) -> str:
    """Return a column's name without its unit, and without the prefix that CellProfiler gives to metadata."""
    quantity, _ = _quantity_and_unit(name)
    return quantity.removeprefix("image_").removeprefix("metadata_")


def _quantity_and_unit(name: str) -> tuple[str, str]:
    """x_um, x (µm) and x [um] are all x in µm."""
    if bracketed := re.fullmatch(r"(.*?)_?[(\[](.*)[)\]]", name):
        return (bracketed[1], bracketed[2]) if bracketed[1] else (name, "")
    quantity, _, unit = name.rpartition("_")
    is_unit = unit in PIXELS or convert(1, unit.rstrip("2"), MICROMETRES | SECONDS)
    return (quantity, unit) if quantity and is_unit else (name, "")


def _is_time_unit(unit: str) -> bool:
    return convert(1, unit, SECONDS) is not None
