"""Opens a run for a user: its stored results, together with its source, on which corrections measure new outlines."""

import functools
import math
from pathlib import Path

from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError
from streamtrack.runs.corrections.outline_cutter import ReadImage
from streamtrack.runs.reader import Run
from streamtrack.units import Calibration


def open_run(
    path: Path | str,
    position: str | None = None,
    original: bool = False,
    interval_min: float | None = None,
    pixel_size_um: float | None = None,
) -> Run:
    """Open the results of tracking, finished or not. `position` narrows them to one position.

    Each call on the result shows the run as it stands at that moment. Rows and tracks are read with their corrections,
    unless the `original` is asked for. An interval or a pixel size that is given here replaces the stored one in all
    tables. The run itself is not changed.
    """
    for name, value in (("interval", interval_min), ("pixel size", pixel_size_um)):
        if value is not None and not 0 < value < math.inf:
            raise StreamtrackError(f"The {name} cannot be {value}. Give a number above 0.")
    interval_s = None if interval_min is None else 60 * interval_min
    given = Calibration(pixel_size_um=pixel_size_um, interval_s=interval_s)
    return Run(Path(path), position, original, given, _source_images)


def _source_images(run: Run, position: str) -> ReadImage:
    """Reads the images that a position was tracked from. The source is opened when the first is wanted."""

    @functools.cache
    def open_source() -> ReadImage:
        from streamtrack.footage import Footage  # the readers of all formats are slow to import

        return Footage.of_run(run, position).image

    def read_image(frame: int, channel: str) -> Array | None:
        return open_source()(frame, channel)

    return read_image
