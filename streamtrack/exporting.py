"""What it takes to write a run in another format. The exporters that come with streamtrack use nothing else.

An exporter is a function `write(run, path, margin_px)` that creates a file or a folder at `path`. A package offers one
through an entry point in the group `streamtrack.exporters`. It reads each `Position` of the `Run` as a table, with
`Position.table_parts`, or frame by frame, with `Position.slices`.
"""

import numpy as np

from streamtrack.columns import Array, Floats, Ints
from streamtrack.report.colours import track_colours
from streamtrack.report.pictures import draw_ellipses
from streamtrack.runs.csv_files import to_arrow, with_one_schema, write_csv, write_csv_parts
from streamtrack.runs.ctc_labels import CtcLabels
from streamtrack.runs.export import each_position, file_names
from streamtrack.runs.format import RUN_FILE, is_run
from streamtrack.runs.input_columns import CARRIED_PREFIX
from streamtrack.runs.metadata import PositionMetadata, RunMetadata
from streamtrack.runs.position import Position
from streamtrack.runs.reader import Run
from streamtrack.runs.slices import FrameSlice, require_shape
from streamtrack.units import Calibration
from streamtrack.updates import Rows

__all__ = [
    "CARRIED_PREFIX",
    "RUN_FILE",
    "Array",
    "Calibration",
    "CtcLabels",
    "Floats",
    "FrameSlice",
    "Ints",
    "Position",
    "PositionImages",
    "PositionMetadata",
    "Rows",
    "Run",
    "RunMetadata",
    "draw_ellipses",
    "each_position",
    "file_names",
    "is_run",
    "require_shape",
    "to_arrow",
    "track_colours",
    "with_one_schema",
    "write_csv",
    "write_csv_parts",
]


class PositionImages:
    """The images of a position: the raw ones, read again from the run's source, and the run's own previews.

    The two kinds differ in scale and sharpness, so neither ever stands in for the other. Both come as float32 in the
    shape of a frame, and are black where there is none.
    """

    def __init__(self, run: Run, position: Position) -> None:
        from streamtrack.footage import Footage  # the readers of all formats are slow to import

        metadata = position.metadata()
        self._position = position
        self._shape = require_shape(metadata.shape)
        self._footage = Footage.of_run(run, position.name)
        self.channels = list(metadata.channels) if self._footage.has_source else []
        """The channels that have raw images. There are none if the source is gone, or was a camera or a URL."""

    def raw(self, channel: str, frame: int) -> Array:
        """One channel of a frame, as it was tracked."""
        return self._as_frame(self._footage.image(frame, channel))

    def preview(self, frame: int) -> Array:
        """The tracked channel of a frame in 8 bits, as the run keeps it. That of a volume is the same in each plane."""
        return self._as_frame(self._position.preview(frame))

    def has_preview(self, frame: int) -> bool:
        """Whether the frame had an image when it was tracked."""
        return self._position.preview_jpeg(frame) is not None

    def is_lost(self, frame: int) -> bool:
        """Whether the frame had an image that the source no longer has, as when its file was archived or replaced."""
        return self._footage.frame(frame) is None and self.has_preview(frame)

    def _as_frame(self, image: Array | None) -> Array:
        import cv2

        if image is None:
            return np.zeros(self._shape, np.float32)
        height, width = self._shape[-2:]
        if image.shape != self._shape:
            image = cv2.resize(image, (width, height))
        return np.broadcast_to(image.astype(np.float32), self._shape)
