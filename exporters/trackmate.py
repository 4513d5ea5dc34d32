"""TrackMate's XML. A track there is a whole lineage, and is defined by its edges."""

import math
import os
from importlib.metadata import version
from pathlib import Path
from typing import Any, TextIO
from xml.sax.saxutils import quoteattr

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from streamtrack.exporting import Floats, Ints, Position, Run, each_position

from .outlines import ellipse_outlines, mask_outlines
from .spots import NO_NODE, spots

WHOLE_NUMBER = "NONE"
"""The dimension of a feature that is a whole number."""
SPOT_FEATURES = {
    "POSITION_X": "POSITION",
    "POSITION_Y": "POSITION",
    "POSITION_Z": "POSITION",
    "POSITION_T": "TIME",
    "RADIUS": "LENGTH",
    "QUALITY": "QUALITY",
    "AREA": "AREA",
    "FRAME": WHOLE_NUMBER,
    "VISIBILITY": WHOLE_NUMBER,
    "CELL_ID": WHOLE_NUMBER,
    "ESTIMATED": WHOLE_NUMBER,
}
EDGE_FEATURES = {"SPOT_SOURCE_ID": WHOLE_NUMBER, "SPOT_TARGET_ID": WHOLE_NUMBER}
TRACK_FEATURES = {"TRACK_ID": WHOLE_NUMBER, "TRACK_INDEX": WHOLE_NUMBER}
MANUAL_SETTINGS = """\
<DetectorSettings DETECTOR_NAME="MANUAL_DETECTOR" RADIUS="5.0"/>
<InitialSpotFilter feature="QUALITY" value="0.0" isabove="true"/>
<SpotFilterCollection/>
<TrackerSettings TRACKER_NAME="MANUAL_TRACKER"/>
<TrackFilterCollection/>
<AnalyzerCollection><SpotAnalyzers/><EdgeAnalyzers/><TrackAnalyzers/></AnalyzerCollection>
"""
"""The settings of manual tracking without filters. TrackMate's reader fails if a filter is absent."""


def write(run: Run, path: Path, margin_px: int) -> None:
    """Write a file for each position."""
    for position, file in each_position(run, path, ".xml"):
        with file.open("w", encoding="utf-8", newline="\n") as xml:
            xml.write('<?xml version="1.0" encoding="UTF-8"?>\n<TrackMate version="7.0.0">\n')
            xml.write(f"<Log>Tracked by streamtrack {version('streamtrack')}</Log>\n")
            _write_model(position, margin_px, xml)
            image = _image_data(position, _image_file(run, file))
            xml.write(f"<Settings>\n<ImageData {_attributes(image)}/>\n{MANUAL_SETTINGS}</Settings>\n")
            xml.write('<GUIState state="ConfigureViews"/>\n</TrackMate>\n')


def _image_file(run: Run, file: Path) -> Path:
    """The source, if it is one TIFF that holds just this position. Else a TIFF of the file's name, to lie beside it."""
    source = run.metadata().inputs.source
    if source and len(run.position_names()) == 1:
        for place in source.local_paths(run.path):
            if place.suffix.lower() in (".tif", ".tiff") and place.is_file():
                return place.resolve()
    return Path(file.with_suffix(".tif").name)


def _image_data(position: Position, image_file: Path) -> dict[str, Any]:
    metadata = position.metadata()
    calibration = position.calibration()
    voxel_depth, pixel_width = calibration.voxel_size()
    planes, height, width = (1, *(metadata.shape or (0, 0)))[-3:]
    return {
        "filename": image_file.name,
        "folder": f"{image_file.parent}{os.sep}" if image_file.is_absolute() else "",
        "width": width,
        "height": height,
        "nslices": planes,
        "nframes": metadata.frame_count,
        "pixelwidth": pixel_width,
        "pixelheight": pixel_width,
        "voxeldepth": voxel_depth,
        "timeinterval": calibration.interval_s or 1.0,
    }


def _write_model(position: Position, margin_px: int, xml: TextIO) -> None:
    calibration = position.calibration()
    units = {
        "spatialunits": "micron" if calibration.pixel_size_um else "pixel",
        "timeunits": "sec" if calibration.interval_s else "frame",
    }
    mean_columns = _mean_columns(position)
    xml.write(f"<Model {_attributes(units)}>\n<FeatureDeclarations>\n")
    _declare("Spot", SPOT_FEATURES | dict.fromkeys(mean_columns, "INTENSITY"), mean_columns, xml)
    _declare("Edge", EDGE_FEATURES, {}, xml)
    _declare("Track", TRACK_FEATURES, {}, xml)
    xml.write("</FeatureDeclarations>\n<AllSpots>\n")
    links = []
    for part in spots(position, margin_px):
        _write_spots(position, part, xml)
        links.append(part.loc[part["before"] != NO_NODE, ["lineage", "before", "node"]].to_numpy(np.int32))
    xml.write("</AllSpots>\n")
    _write_tracks(np.concatenate(links), xml)
    xml.write("</Model>\n")


def _mean_columns(position: Position) -> dict[str, str]:
    """By the name of its feature in TrackMate, the column of each channel's mean."""
    channels = position.metadata().channels
    return {f"MEAN_INTENSITY_CH{number}": f"mean_{channel}" for number, channel in enumerate(channels, 1)}


def _declare(kind: str, dimensions: dict[str, str], names: dict[str, str], xml: TextIO) -> None:
    """Declare the features of spots, edges or tracks. One that is not in `names` is shown by its own name."""
    xml.write(f"<{kind}Features>\n")
    for feature, dimension in dimensions.items():
        name = names.get(feature, feature)
        is_int = "true" if dimension == WHOLE_NUMBER else "false"
        declaration = {"feature": feature, "name": name, "shortname": name, "dimension": dimension, "isint": is_int}
        xml.write(f"<Feature {_attributes(declaration)}/>\n")
    xml.write(f"</{kind}Features>\n")


def _write_spots(position: Position, part: pd.DataFrame, xml: TextIO) -> None:
    """Write the spots of some whole frames. In 2D each has its outline, unless the cells are bare points."""
    if not len(part):
        return
    metadata = position.metadata()
    has_outlines = metadata.ndim == 2 and not metadata.layout.bare_points
    _, pixel_width = position.calibration().voxel_size()
    openings = _spot_openings(_spot_features(position, part))
    frames = part["frame"].to_numpy()
    ellipses = part[["track_id", "x_px", "y_px", "major_px", "minor_px", "angle_deg"]].to_numpy()
    for frame_slice in position.slices(masks=has_outlines, start=int(frames[0]), stop=int(frames[-1]) + 1):
        rows = slice(*frames.searchsorted([frame_slice.frame, frame_slice.frame + 1]))
        if rows.start == rows.stop:
            continue
        xml.write(f'<SpotsInFrame frame="{frame_slice.frame}">\n')
        if has_outlines:
            outlines = _outlines(ellipses[rows], mask_outlines(frame_slice))
            texts = _as_text(outlines, pixel_width)
            for opening, corners, numbers in zip(openings[rows], outlines, texts, strict=True):
                xml.write(f'{opening} ROI_N_POINTS="{len(corners)}">{numbers}</Spot>\n')
        else:
            xml.writelines(f"{opening}/>\n" for opening in openings[rows])
        xml.write("</SpotsInFrame>\n")


def _spot_features(position: Position, part: pd.DataFrame) -> pd.DataFrame:
    calibration = position.calibration()
    voxel_depth, pixel_width = calibration.voxel_size()
    is_volume = "z_px" in part
    columns = {
        "ID": part["node"],
        "POSITION_X": part["x_px"] * pixel_width,
        "POSITION_Y": part["y_px"] * pixel_width,
        "POSITION_Z": part["z_px"] * voxel_depth if is_volume else 0.0,
        "POSITION_T": part["time_s"] if calibration.interval_s else part["frame"].astype(float),
        "FRAME": part["frame"],
        "RADIUS": np.sqrt(part["major_px"] * part["minor_px"]) * pixel_width / 2,
        "QUALITY": part["confidence"],
        "AREA": np.nan if is_volume else part["area_px"] * pixel_width**2,
        "VISIBILITY": 1,
        "CELL_ID": part["track_id"],
        "ESTIMATED": part["estimated"].astype(int),
    }
    return pd.DataFrame(columns | {feature: part[column] for feature, column in _mean_columns(position).items()})


def _spot_openings(features: pd.DataFrame) -> list[str]:
    """For each row, the beginning of its element, with the row's columns as attributes."""
    template = '<Spot name="cell %d"'
    for name, values in features.items():
        template += f' {name}="%d"' if values.dtype.kind == "i" else f' {name}="%.9g"'
    rows = zip(*(features[name].tolist() for name in ("CELL_ID", *features)), strict=True)
    # Java has its own spellings.
    return [(template % row).replace('="nan"', '="NaN"').replace('inf"', 'Infinity"') for row in rows]


def _outlines(ellipses: Floats, by_track_id: dict[int, Floats]) -> list[Floats]:
    """Each row's corners (x, y), measured from its centre: those of its mask, or else those of its ellipse."""
    track_ids, x_px, y_px, major_px, minor_px, angle_deg = ellipses.T
    outlines = list(ellipse_outlines(major_px, minor_px, angle_deg))
    for row, track_id in enumerate(track_ids.tolist()):
        if track_id in by_track_id:
            outlines[row] = by_track_id[track_id] - (x_px[row], y_px[row])
    return outlines


def _as_text(outlines: list[Floats], pixel_width: float) -> list[str]:
    """Each outline as "x y x y ...", in the run's unit of length and to a thousandth of a pixel or finer."""
    decimals = 3 - math.floor(math.log10(pixel_width))
    numbers = np.round(np.concatenate(outlines).ravel() * pixel_width, decimals)
    offsets = np.cumsum([0, *(corners.size for corners in outlines)])
    by_outline = pa.ListArray.from_arrays(offsets, pa.array(numbers).cast(pa.string()))
    return list(pc.binary_join(by_outline, " ").to_pylist())


def _write_tracks(links: Ints, xml: TextIO) -> None:
    """Write the edges, lineage by lineage. `links` has a row for each: its lineage, its source and its target."""
    links = links[np.argsort(links[:, 0], kind="stable")]
    lineages, first_links = np.unique(links[:, 0], return_index=True)
    xml.write("<AllTracks>\n")
    for index, (lineage, edges) in enumerate(zip(lineages, np.split(links[:, 1:], first_links[1:]), strict=False)):
        xml.write(f'<Track name="lineage {lineage}" TRACK_ID="{lineage}" TRACK_INDEX="{index}">\n')
        for source, target in edges.tolist():
            xml.write(f'<Edge SPOT_SOURCE_ID="{source}" SPOT_TARGET_ID="{target}"/>\n')
        xml.write("</Track>\n")
    xml.write("</AllTracks>\n<FilteredTracks>\n")
    xml.writelines(f'<TrackID TRACK_ID="{lineage}"/>\n' for lineage in lineages)
    xml.write("</FilteredTracks>\n")


def _attributes(values: dict[str, Any]) -> str:
    """XML attributes, without the characters that XML cannot hold."""
    texts = {name: "".join(filter(str.isprintable, str(value))) for name, value in values.items()}
    return " ".join(f"{name}={quoteattr(text)}" for name, text in texts.items())
