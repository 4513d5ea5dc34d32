"""Reads TrackMate's XML: its spots in pixels, their links, and the image that they were found in."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import pandas as pd

from streamtrack.columns import Floats, Ints
from streamtrack.errors import StreamtrackError
from streamtrack.sources.limits import MAX_FRAME
from streamtrack.sources.tables.columns import balls
from streamtrack.units import MICROMETRES, SECONDS, Calibration, convert

USED = ("ID", "FRAME", "VISIBILITY", "ROI_N_POINTS", *(f"POSITION_{axis}" for axis in "XYZT"))
"""The attributes of a spot that are no further features."""


@dataclass(frozen=True, eq=False)
class TrackMateFile:
    """The spots that pass TrackMate's filters, in the order of their frames."""

    spot_id: Ints
    frame: Ints
    centre_px: Floats
    covariance_px2: Floats
    """The covariance of the spot's outline, or else of a ball of its radius."""
    has_outlines: bool
    features: pd.DataFrame
    links: Ints
    """(N, 2): the ids of two linked spots, in the tracks that pass the filters."""
    hidden: Ints
    """The ids of the spots in the other tracks."""
    shape: tuple[int, ...] | None
    length: int
    calibration: Calibration


def is_trackmate(file: Path) -> bool:
    """Whether a path is to be read as TrackMate's XML."""
    return file.suffix.lower() == ".xml" and file.is_file()


def read_trackmate(file: Path) -> TrackMateFile:
    """Read a file that TrackMate's Save button wrote."""
    try:
        root = ElementTree.parse(file).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise StreamtrackError(f"{file} is not whole XML: {error}. Save it again from TrackMate.") from error
    model = root.find("Model")
    if root.tag != "TrackMate" or model is None:
        raise StreamtrackError(f"{file} is not a TrackMate session. Write it with the Save button, not as an export.")
    spots = [spot for spot in model.iterfind("AllSpots/*/Spot") if spot.get("VISIBILITY") not in ("0", "0.0")]
    if not spots:
        raise StreamtrackError(f"{file} holds no spots that pass its filters. Detect some in TrackMate first.")
    image = root.find("Settings/ImageData")
    try:
        return _read(model, spots, {} if image is None else image.attrib)
    except KeyError as error:
        raise StreamtrackError(f"{file} lacks the attribute {error}. Save it again from TrackMate.") from error
    except (ValueError, OverflowError) as error:
        raise StreamtrackError(f"Cannot read {file}: {error}. Save it again from TrackMate.") from error


def _read(model: ElementTree.Element, spots: list[ElementTree.Element], image: dict[str, str]) -> TrackMateFile:
    spots = sorted(spots, key=lambda spot: float(spot.attrib["FRAME"]))
    table = pd.DataFrame([spot.attrib for spot in spots])
    frame = _numbers(table, "FRAME").astype(np.int64)
    length = max(int(image.get("nframes", 0)), int(frame[-1]) + 1)
    if frame[0] < 0 or length > MAX_FRAME:
        raise ValueError(f"its frames do not all lie from 0 to {MAX_FRAME:,}")
    unit = model.get("spatialunits", "pixel")
    if not image and not unit.startswith("pixel"):
        raise ValueError(f"its places are in {unit}, and it has no ImageData to give the size of a pixel")
    voxel = np.array([float(image.get(name, 1)) for name in ("voxeldepth", "pixelheight", "pixelwidth")])
    places = np.column_stack([_numbers(table, f"POSITION_{axis}") for axis in "ZYX"])
    ndim = 3 if np.ptp(places[:, 0]) else 2
    if not ((voxel[-ndim:] > 0) & np.isfinite(voxel[-ndim:])).all():
        raise ValueError("its pixels have no size")

    centre_px = places[:, -ndim:] / voxel[-ndim:]
    diameter_px = np.maximum(2 * _numbers(table, "RADIUS") / voxel[2], 1)
    covariance_px2 = balls(diameter_px, ndim, voxel[0] / voxel[2] if ndim == 3 else 1)
    outlined = [row for row, spot in enumerate(spots) if ndim == 2 and "ROI_N_POINTS" in spot.attrib]
    for row in outlined:
        of_outline = _outline_covariance(spots[row].text or "", pixel_size_xy=voxel[[2, 1]])
        if of_outline is not None:
            covariance_px2[row] = of_outline

    shape = tuple(int(image.get(name, 0)) for name in ("nslices", "height", "width")[-ndim:])
    features = table.drop(columns=[*USED, "name"], errors="ignore").astype(float)
    links, hidden = _links(model)
    return TrackMateFile(
        spot_id=_numbers(table, "ID").astype(np.int64),
        frame=frame,
        centre_px=centre_px,
        covariance_px2=covariance_px2,
        has_outlines=bool(outlined),
        features=pd.concat([table.filter(["name"]), features], axis=1),
        links=links,
        hidden=hidden,
        shape=shape if min(shape) > 0 else None,
        length=length,
        calibration=Calibration(
            pixel_size_um=convert(voxel[2], unit, MICROMETRES),
            z_step_um=convert(voxel[0], unit, MICROMETRES) if ndim == 3 else None,
            interval_s=convert(image.get("timeinterval"), model.get("timeunits"), SECONDS),
        ),
    )


def _outline_covariance(points: str, pixel_size_xy: Floats) -> Floats | None:
    """Return the covariance, in (y, x), of a polygon that is written as x y x y. None if it is under a pixel."""
    outline_px = np.array(points.split(), float).reshape(-1, 2) / pixel_size_xy
    moments = cv2.moments(outline_px.astype(np.float32))
    if not moments["m00"] >= 1:
        return None
    spread = [[moments["mu02"], moments["mu11"]], [moments["mu11"], moments["mu20"]]]
    return np.asarray(np.divide(spread, moments["m00"]))


def _numbers(table: pd.DataFrame, name: str) -> Floats:
    values = table[name].astype(float).to_numpy()
    if not np.isfinite(values).all():
        raise ValueError(f"a spot has no {name}")
    return values


def _links(model: ElementTree.Element) -> tuple[Ints, Ints]:
    """Return the links of the tracks that pass the filters, and the spots of those that do not."""
    passing = {track.attrib["TRACK_ID"] for track in model.iterfind("FilteredTracks/TrackID")}
    links: list[tuple[str, str]] = []
    hidden: list[tuple[str, str]] = []
    for track in model.iterfind("AllTracks/Track"):
        edges = [(edge.attrib["SPOT_SOURCE_ID"], edge.attrib["SPOT_TARGET_ID"]) for edge in track.iterfind("Edge")]
        if track.attrib["TRACK_ID"] in passing:
            links += edges
        else:
            hidden += edges
    linked_ids = np.array(links, float).astype(np.int64).reshape(-1, 2)
    hidden_ids = np.unique(np.array(hidden, float).astype(np.int64))
    return linked_ids, hidden_ids
