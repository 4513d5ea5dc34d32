"""TrackMate's XML. A track there is a whole lineage, and is defined by its edges."""

import os
from importlib.metadata import version
from pathlib import Path
from typing import Any, TextIO
from xml.sax.saxutils import quoteattr

import numpy as np
import pandas as pd

from streamtrack.columns import Ints
from streamtrack.runs.export import each_position
from streamtrack.runs.format import position_files
from streamtrack.runs.position import Position
from streamtrack.runs.reader import Run

from .outlines import ellipse_outline, mask_outlines
from .spots import spots

FEATURES = {
    "Spot": {
        **{f"POSITION_{axis}": "POSITION" for axis in "XYZ"},
        **{"POSITION_T": "TIME", "RADIUS": "LENGTH", "QUALITY": "QUALITY", "AREA": "AREA"},
        **dict.fromkeys(("FRAME", "VISIBILITY", "CELL_ID", "ESTIMATED"), "NONE"),
    },
    "Edge": dict.fromkeys(("SPOT_SOURCE_ID", "SPOT_TARGET_ID"), "NONE"),
    "Track": dict.fromkeys(("TRACK_ID", "TRACK_INDEX"), "NONE"),
}
"""Each with its dimension. Those without one are whole numbers."""
SESSION = """\
<DetectorSettings DETECTOR_NAME="MANUAL_DETECTOR" RADIUS="5.0"/>
<InitialSpotFilter feature="QUALITY" value="0.0" isabove="true"/>
<SpotFilterCollection/>
<TrackerSettings TRACKER_NAME="MANUAL_TRACKER"/>
<TrackFilterCollection/>
<AnalyzerCollection><SpotAnalyzers/><EdgeAnalyzers/><TrackAnalyzers/></AnalyzerCollection>
</Settings>
<GUIState state="ConfigureViews"/>
"""
"""Ends the settings with those of manual tracking without filters. TrackMate's reader fails if a filter is absent."""


def write(run: Run, path: Path, margin_px: int) -> None:
    """Write a file for each position."""
    for position, file in each_position(run, path, ".xml"):
        with file.open("w", encoding="utf-8", newline="\n") as xml:
            _write(position, xml, margin_px, _image_file(run, file))


def _image_file(run: Run, file: Path) -> Path:
    """The source, if it is one TIFF that holds just this position. Else a TIFF of the file's name, to lie beside it."""
    ways = run.metadata().origin.get("source") or {}
    places = [run.path / ways["from_run"], Path(ways["path"])] if "from_run" in ways else []
    if len(position_files(run.path)) == 1:
        for place in places:
            if place.suffix.lower() in (".tif", ".tiff") and place.is_file():
                return place.resolve()
    return Path(file.with_suffix(".tif").name)


def _write(position: Position, xml: TextIO, margin_px: int, image_file: Path) -> None:
    metadata, known = position.metadata(), position.calibration()
    (depth, pixel), interval = known.voxel_size(), known.interval_s or 1.0
    means = {f"MEAN_INTENSITY_CH{k}": f"mean_{name}" for k, name in enumerate(metadata.channels, 1)}
    units = {
        "spatialunits": "micron" if known.pixel_size_um else "pixel",
        "timeunits": "sec" if known.interval_s else "frame",
    }
    xml.write('<?xml version="1.0" encoding="UTF-8"?>\n<TrackMate version="7.0.0">\n')
    xml.write(f"<Log>Tracked by streamtrack {version('streamtrack')}</Log>\n")
    xml.write(f"<Model {_attributes(units)}>\n<FeatureDeclarations>\n")
    for kind, features in FEATURES.items():
        xml.write(f"<{kind}Features>\n")
        for feature, dimension in (features | dict.fromkeys(means if kind == "Spot" else (), "INTENSITY")).items():
            name, whole = means.get(feature, feature), str(dimension == "NONE").lower()
            facts_of = {"feature": feature, "name": name, "shortname": name, "dimension": dimension, "isint": whole}
            xml.write(f"<Feature {_attributes(facts_of)}/>\n")
        xml.write(f"</{kind}Features>\n")
    xml.write("</FeatureDeclarations>\n<AllSpots>\n")
    has_outlines = metadata.ndim == 2 and not position.metadata().layout.bare_points
    links = []
    for part in spots(position, margin_px):
        columns = {
            "ID": part["node"],
            "POSITION_X": part["x_px"] * pixel,
            "POSITION_Y": part["y_px"] * pixel,
            "POSITION_Z": part["z_px"] * depth if "z_px" in part else 0.0,
            "POSITION_T": part["time_s"] if known.interval_s else part["frame"].astype(float),
            "FRAME": part["frame"],
            "RADIUS": np.sqrt(part["major_px"] * part["minor_px"]) * pixel / 2,
            "QUALITY": part["confidence"],
            "AREA": part["area_px"] * pixel**2 if metadata.ndim == 2 else np.nan,
            "VISIBILITY": 1,
            "CELL_ID": part["track_id"],
            "ESTIMATED": part["estimated"].astype(int),
        }
        table = pd.DataFrame(columns | {feature: part[name] for feature, name in means.items()})
        for frame, rows in part.groupby("frame"):
            endings = _outlines(position, rows, pixel) if has_outlines else ["/>"] * len(rows)
            xml.write(f'<SpotsInFrame frame="{frame}">\n{_spots(table.loc[rows.index], endings)}</SpotsInFrame>\n')
        links.append(part.loc[part["before"] >= 0, ["lineage", "before", "node"]].to_numpy(np.int32))
    xml.write("</AllSpots>\n")
    _write_tracks(np.concatenate(links), xml)
    planes, height, width = (1, *(metadata.shape or (0, 0)))[-3:]
    image = {
        "filename": image_file.name,
        "folder": f"{image_file.parent}{os.sep}" if image_file.is_absolute() else "",
        "width": width,
        "height": height,
        "nslices": planes,
        "nframes": metadata.frame_count,
    }
    image |= {"pixelwidth": pixel, "pixelheight": pixel, "voxeldepth": depth, "timeinterval": interval}
    xml.write(f"</Model>\n<Settings>\n<ImageData {_attributes(image)}/>\n{SESSION}</TrackMate>\n")


def _spots(table: pd.DataFrame, endings: list[str]) -> str:
    """An element for each row, with its columns as attributes, and then its ending."""
    fields = " ".join(f'{name}="%{"d" if table[name].dtype.kind == "i" else ".9g"}"' for name in table)
    template = f'<Spot name="cell %d" {fields}%s\n'
    rows = zip(*(table[name].tolist() for name in ("CELL_ID", *table)), endings, strict=True)
    lines = "".join(template % row for row in rows)
    return lines.replace('="nan"', '="NaN"').replace('inf"', 'Infinity"')  # as Java spells them


def _outlines(position: Position, rows: pd.DataFrame, pixel: float) -> list[str]:
    """For the rows of one frame, the end of each spot's element: its outline, measured from its centre."""
    frame = int(rows["frame"].iloc[0])
    (piece,) = position.slices(masks=True, start=frame, stop=frame + 1)
    masks = mask_outlines(piece)
    endings = []
    for track_id, x, y, *ellipse in rows[["track_id", "x_px", "y_px", "major_px", "minor_px", "angle_deg"]].to_numpy():
        corners = masks[track_id] - (x, y) if track_id in masks else ellipse_outline(*ellipse)
        numbers = " ".join(f"{number:.5g}" for number in (corners * pixel).ravel().tolist())
        endings.append(f' ROI_N_POINTS="{len(corners)}">{numbers}</Spot>')
    return endings


def _write_tracks(links: Ints, xml: TextIO) -> None:
    links = links[np.argsort(links[:, 0], kind="stable")]
    lineages, starts = np.unique(links[:, 0], return_index=True)
    xml.write("<AllTracks>\n")
    for index, (lineage, own) in enumerate(zip(lineages, np.split(links, starts[1:]), strict=False)):
        xml.write(f'<Track name="lineage {lineage}" TRACK_ID="{lineage}" TRACK_INDEX="{index}">\n')
        xml.writelines(f'<Edge SPOT_SOURCE_ID="{a}" SPOT_TARGET_ID="{b}"/>\n' for _, a, b in own.tolist())
        xml.write("</Track>\n")
    xml.write("</AllTracks>\n<FilteredTracks>\n")
    xml.writelines(f'<TrackID TRACK_ID="{lineage}"/>\n' for lineage in lineages)
    xml.write("</FilteredTracks>\n")


def _attributes(given: dict[str, Any]) -> str:
    texts = {name: "".join(filter(str.isprintable, str(value))) for name, value in given.items()}
    return " ".join(f"{name}={quoteattr(text)}" for name, text in texts.items())
