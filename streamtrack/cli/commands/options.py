"""The options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

METHODS = "learned|paper|bise"
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")]
Truth = Annotated[Path, typer.Option(metavar="PATH", help="A challenge's 01_GT, a CTMC sequence, or a corrected run.")]
Margin = Annotated[int, typer.Option(min=0, metavar="PX", help="Leave out cells wholly this near to the edge.")]
Device = Annotated[
    str, typer.Option(metavar="NAME", help="Where the detector runs: auto, cpu, cuda[:N], tensorrt[:N] or coreml.")
]
Threads = Annotated[
    int | None, typer.Option(metavar="N", help="The most cores to keep busy.  [default: all, or half when live]")
]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="RUN", help="The folder for the results.")]
OnePosition = Annotated[str | None, typer.Option(metavar="NAME", help="Only this position.")]
Axes = Annotated[str | None, typer.Option(help="The order of the axes, such as tcyx.")]
Channel = Annotated[str | None, typer.Option(help="The channel to track: its name, or its number from 0.")]
Channels = Annotated[
    list[str] | None,
    typer.Option("--channel", help="The channel to track: its name, or its number from 0. Repeat it to merge several."),
]
Planes = Annotated[
    str | None, typer.Option("--z", metavar="N|max|mean|3d", help="Of z stacks: a plane, a projection, or the volume.")
]
Measured = Annotated[
    list[str] | None, typer.Option(metavar="CHANNEL", help="Measure this beside the tracked one.  [default: all]")
]
Model = Annotated[
    Path | None,
    typer.Option(metavar="NAME", help="nuclei, cells, or an ONNX file.  [default: chosen from the first frames]"),
]
OutsideDetector = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Your own segmenter: cellpose[:MODEL], stardist[:MODEL] or FILE.py:FUNCTION."),
]
Diameter = Annotated[
    str | None, typer.Option(metavar="PX", help="Width of a typical cell, as 22 or 14um.  [default: estimated]")
]
SettingsFile = Annotated[Path | None, typer.Option(metavar="FILE.toml", help="Further settings.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Any setting, as max_gap_min=20.")
]
