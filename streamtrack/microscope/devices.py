"""A microscope without hardware: a camera that plays the simulator, over a stage that really moves the view."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import cv2
import numpy as np
from pymmcore_plus.experimental.unicore import SimpleCameraDevice, UniMMCore, XYStageDevice

from streamtrack.columns import Array
from streamtrack.simulation.movie import Picture, pictures
from streamtrack.simulation.scene import Scene

PIXEL_UM = 0.65
CHANNELS = ("nuclei", "reporter")
StagePlace = tuple[float, float]
"""x and y in micrometres."""


class Stage(XYStageDevice):  # type: ignore[misc]
    """An XY stage that reaches any place at once."""

    place_um: StagePlace = (0.0, 0.0)

    def set_position_um(self, x: float, y: float) -> None:
        """Move the stage."""
        self.place_um = (x, y)

    def get_position_um(self) -> StagePlace:
        """Where the stage is."""
        return self.place_um

    def home(self) -> None:
        """Move the stage to its origin."""
        self.place_um = (0.0, 0.0)

    set_origin_x = set_origin_y = stop = home


class Camera(SimpleCameraDevice):  # type: ignore[misc]
    """A camera that sees the nearest of several simulated cultures, each of which lies at a place of the stage.

    A culture moves on by a frame whenever its very centre is imaged in the channel "nuclei". In the channel
    "reporter", each cell has an even brightness of its own.
    """

    def __init__(self, stage: Stage, movies: Mapping[StagePlace, Iterator[Picture]]) -> None:
        super().__init__()
        self._stage = stage
        self._movies = movies
        self._exposure_ms = 1.0
        self._pictures = {place: next(movie) for place, movie in movies.items()}
        self._imaged: set[StagePlace] = set()
        self.register_property("Channel", default_value=CHANNELS[0], allowed_values=CHANNELS)

    def get_exposure(self) -> float:
        """The exposure time in milliseconds."""
        return self._exposure_ms

    def set_exposure(self, exposure: float) -> None:
        """Set the exposure time in milliseconds. It has no effect on the images."""
        self._exposure_ms = exposure

    def sensor_shape(self) -> tuple[int, ...]:
        """The height and width of an image."""
        return next(iter(self._pictures.values())).image.shape

    def dtype(self) -> Any:
        """The type of the pixels."""
        return np.uint16

    def snap(self, buffer: Array) -> dict[str, Any]:
        """Take an image into `buffer`, and return its metadata, of which there is none."""
        stage_um = self._stage.place_um
        culture_um = min(self._pictures, key=lambda place: math.dist(place, stage_um))
        shows_nuclei = self.get_property_value("Channel") == "nuclei"
        if shows_nuclei and stage_um == culture_um:
            if culture_um in self._imaged:
                self._pictures[culture_um] = next(self._movies[culture_um])
            self._imaged.add(culture_um)
        picture = self._pictures[culture_um]
        image = picture.image if shows_nuclei else _reporter_image(picture.labels)
        if stage_um != culture_um:
            image = _shifted(image, np.subtract(culture_um, stage_um) / PIXEL_UM)
        buffer[:] = image
        return {}


def simulated_core(fields: Mapping[StagePlace, Scene | Iterator[Picture]]) -> Any:
    """Make a pymmcore-plus core with a culture at each (x, y) in µm, and the channels "nuclei" and "reporter"."""
    movies = {place: pictures(cells) if isinstance(cells, Scene) else cells for place, cells in fields.items()}
    stage = Stage()
    core = UniMMCore()
    for label, device in {"XY": stage, "Camera": Camera(stage, movies)}.items():
        core.loadPyDevice(label, device)
        core.initializeDevice(label)
    core.setXYStageDevice("XY")
    core.setCameraDevice("Camera")
    core.setAutoShutter(False)  # with no shutter, timed runs would raise
    for channel in CHANNELS:
        core.defineConfig("Channel", channel, "Camera", "Channel", channel)
    core.setChannelGroup("Channel")
    core.definePixelSizeConfig("objective")
    core.setPixelSizeUm("objective", PIXEL_UM)
    return core


def _reporter_image(labels: Array) -> Array:
    """A background of 100, and each cell at one of seven levels from 100 to 340."""
    return np.asarray(100 + 40 * (labels % 7), np.uint16)


def _shifted(image: Array, shift_xy_px: Array) -> Array:
    """Move an image, and fill what comes into view with its background."""
    transform = np.column_stack([np.eye(2), shift_xy_px])
    background = float(np.median(image))
    return np.asarray(cv2.warpAffine(image, transform, image.shape[::-1], borderValue=(background,)))
