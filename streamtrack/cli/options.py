"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

METHODS = "learned|paper|bise"

# Where the images and the results are.
Source = Annotated[str, typer.Argument(metavar="SOURCE", help="A zarr store or its URL, a movie file, or a folder.")]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a run.")]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="RUN", help="Store the results in this folder.")]

# Which images are used.
OnePosition = Annotated[str | None, typer.Option(metavar="NAME", help="Use only this position.")]
Axes = Annotated[str | None, typer.Option(help="Give the order of the axes, such as tcyx, if the file does not.")]
Channels = Annotated[
    list[str] | None,
    typer.Option("--channel", help="Track the channel with this name, or number from 0. Repeat it to merge several."),
]
Planes = Annotated[
    str | None,
    typer.Option("--z", metavar="N|max|mean|3d", help="In z stacks, track one plane, a projection, or the volume."),
]

# The calibration of a source.
PixelSize = Annotated[
    float | None, typer.Option(metavar="UM", help="Set the width of a pixel.  [default: from the metadata]")
]
ZStep = Annotated[
    float | None, typer.Option(metavar="UM", help="Set the distance between planes.  [default: from the metadata]")
]
Interval = Annotated[
    float | None, typer.Option(metavar="MINUTES", help="Set the time between frames.  [default: from the metadata]")
]

# How cells are detected and linked.
Model = Annotated[
    Path | None,
    typer.Option(
        metavar="NAME", help="Use the model nuclei or cells, or an ONNX file.  [default: chosen from the first frames]"
    ),
]
OutsideDetector = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Use your own segmenter: cellpose[:MODEL], stardist[:MODEL] or FILE.py:FUNCTION."
    ),
]
Device = Annotated[
    str,
    typer.Option(metavar="NAME", help="Run the detector on auto, cpu, cuda[:N], webgpu[:N], tensorrt[:N] or coreml."),
]
Threads = Annotated[
    int | None, typer.Option(metavar="N", help="Keep at most this many cores busy.  [default: all, or half when live]")
]
Diameter = Annotated[
    str | None, typer.Option(metavar="PX", help="Set the width of a typical cell, as 22 or 14um.  [default: estimated]")
]
SettingsFile = Annotated[Path | None, typer.Option(metavar="FILE.toml", help="Read further settings from this file.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Change any setting, as in max_gap_min=20.")
]

# How a run is read and analysed.
Original = Annotated[bool, typer.Option("--original", help="Use the run as it was tracked, without its corrections.")]
Margin = Annotated[
    int, typer.Option(min=0, metavar="PX", help="Leave out cells that lie wholly within this distance of the edge.")
]
RunInterval = Annotated[
    float | None, typer.Option(metavar="MINUTES", help="Set the time between frames.  [default: the run's]")
]
RunPixelSize = Annotated[
    float | None, typer.Option(metavar="UM", help="Set the width of a pixel.  [default: the run's]")
]
Conditions = Annotated[
    Path | None, typer.Option(metavar="PLATE.csv", help="Read what was done to each well from this table.")
]
GroupBy = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="Treat wells that agree in this column as replicates.  [default: all columns]"),
]
Control = Annotated[str | None, typer.Option(metavar="CONDITION", help="Compare the other conditions with this one.")]
MinFrames = Annotated[int | None, typer.Option(min=0, metavar="N", help="Leave shorter tracks out of the analysis.")]
MinArea = Annotated[float | None, typer.Option(min=0, metavar="PX", help="Leave smaller cells out of the analysis.")]
MaxArea = Annotated[float | None, typer.Option(min=0, metavar="PX", help="Leave larger cells out of the analysis.")]
Dark = Annotated[
    float | None,
    typer.Option(
        metavar="LEVEL",
        help="Set what a pixel reads where there is no cell, for ratios of nucleus to ring.",
    ),
]
Truth = Annotated[
    Path,
    typer.Option(
        metavar="PATH",
        help="Score against this ground truth: a challenge's 01_GT, a CTMC sequence, or a corrected run.",
    ),
]

# The pages in the browser.
Port = Annotated[
    int,
    typer.Option(
        min=0, max=65535, metavar="N", show_default=False, help="Serve the page on this port.  [default: any free one]"
    ),
]
Browser = Annotated[bool, typer.Option(help="Open the page in the browser. Its address is printed in any case.")]
