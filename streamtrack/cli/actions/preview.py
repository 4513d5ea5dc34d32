"""`streamtrack preview`: draws the cells found in three frames, and prints the model, the diameter and the grade."""

import textwrap
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse
from scipy import ndimage

from streamtrack.atomic import new_output
from streamtrack.cli.phrases import count, describe_quality
from streamtrack.cli.terminal import print_line
from streamtrack.columns import Array
from streamtrack.detection.normalise import eight_bit
from streamtrack.detections import Detections
from streamtrack.ellipses import axes_from_covariance
from streamtrack.errors import StreamtrackError, require_new
from streamtrack.pipeline.job import Job
from streamtrack.pipeline.sampling import Sample, Shown, sample

SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")
GRADE_COLOURS = {"good": "#1f7a45", "doubtful": "#b36b00", "poor": "#a33322"}
OUTLINE_RGB = (255, 200, 0)
PANEL_PX = 800
"""The longer side of each frame in the picture."""
DPI = 100
CAPTION_PX = 170
TITLE_PX = 40


def run_preview(job: Job, picture: Path) -> None:
    """Write the picture, and print the lines that stand below it."""
    if picture.suffix.lower() not in SUFFIXES:
        raise StreamtrackError(f"-o cannot be {picture}. Give a name that ends in one of: {', '.join(SUFFIXES)}.")
    require_new(picture)
    result = sample(job)
    with new_output(picture) as draft:
        _figure(result).savefig(draft)
    for line in (_describe(result), describe_quality(result.quality), f"Wrote {picture}."):
        print_line(line)


def _describe(result: Sample) -> str:
    """One line that names the model, the diameter and, if there are several, the position."""
    diameters_px = [shown.diameter_px for shown in result.shown if shown.diameter_px]
    diameter = f"{diameters_px[-1]:.0f} px" if diameters_px else "unknown"
    description = f"Model: {result.shown[-1].detected.model_name}. Diameter: {diameter}."
    if result.position_count > 1:
        description += f" Position {result.position}, one of {result.position_count}; --position picks another."
    return description


def _figure(result: Sample) -> Figure:
    """Lay the frames out side by side, above a caption."""
    shape = np.array(result.shown[0].image.shape[-2:])
    panel_height_px, panel_width_px = shape * PANEL_PX / shape.max()
    width_px = max(1.5 * PANEL_PX, 1.03 * len(result.shown) * panel_width_px)
    height_px = TITLE_PX + panel_height_px + CAPTION_PX
    figure = Figure(figsize=(width_px / DPI, height_px / DPI), dpi=DPI)
    margins = {"left": 0.005, "right": 0.995, "bottom": CAPTION_PX / height_px, "top": 1 - TITLE_PX / height_px}
    panels = figure.subplots(1, len(result.shown), squeeze=False, gridspec_kw={"wspace": 0.02, **margins})
    for panel, shown in zip(panels[0], result.shown, strict=True):
        _draw_frame(panel, shown)

    def write(text: str, top_px: float, size: int, colour: str = "black") -> None:
        figure.text(0.01, top_px / height_px, text, size=size, color=colour, va="top", parse_math=False)

    write(_describe(result), CAPTION_PX - 12, 15)
    write(f"Grade: {result.quality.grade}", CAPTION_PX - 44, 19, GRADE_COLOURS[result.quality.grade])
    write(textwrap.fill(result.quality.reason, int(width_px / 11)), CAPTION_PX - 82, 13)
    return figure


def _draw_frame(panel: Axes, shown: Shown) -> None:
    """Draw one frame with its cells. A volume is shown as its maximum projection, with an ellipse for each cell."""
    detections = shown.detected.detections
    plane = shown.image.max(axis=0) if shown.image.ndim == 3 else shown.image
    colours = np.dstack([eight_bit(plane, stretch=True)] * 3)
    if detections.masks is not None and detections.shape == plane.shape:
        labels = detections.masks.paint(np.arange(1, len(detections) + 1), plane.shape)
        colours[_outlines(labels)] = OUTLINE_RGB
    else:
        _draw_ellipses(panel, detections)
    panel.imshow(colours)
    panel.set_title(f"Frame {shown.detected.index}: {count(len(detections), 'cell')}", size=15)
    panel.set_axis_off()


def _outlines(labels: Array) -> Array:
    """A mask of each cell's rim, which is wide enough to show once the frame is shrunk into its panel."""
    size = 2 * max(1, round(max(labels.shape) / PANEL_PX)) + 1
    is_near_edge = ndimage.maximum_filter(labels, size) != ndimage.minimum_filter(labels, size)
    return np.asarray(is_near_edge & (labels > 0))


def _draw_ellipses(panel: Axes, detections: Detections) -> None:
    colour = tuple(np.divide(OUTLINE_RGB, 255))
    axes = axes_from_covariance(detections.covariance_px2)
    for centre, major, minor, angle_rad in zip(detections.centre_px, *axes, strict=True):
        centre_xy = (centre[-1], centre[-2])
        panel.add_patch(Ellipse(centre_xy, major, minor, angle=np.degrees(angle_rad), fill=False, color=colour))
