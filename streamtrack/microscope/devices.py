"""A microscope without hardware: a camera that plays the simulator, over a stage that really moves the view."""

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


class Stage(XYStageDevice):  # type: ignore[misc]
    place_um = (0.0, 0.0)

    def set_position_um(self, x: float, y: float) -> None:
        self.place_um = x, y

    def get_position_um(self) -> tuple[float, float]:
        return self.place_um

    def home(self) -> None:
        self.place_um = 0.0, 0.0

    set_origin_x = set_origin_y = stop = home


class Camera(SimpleCameraDevice):  # type: ignore[misc]
    """Each field is a culture of its own. It moves on by a frame whenever its very centre is imaged for nuclei."""

    def __init__(self, stage: Stage, fields: Mapping[tuple[float, float], Iterator[Picture]]) -> None:
        super().__init__()
        self._stage, self._movies, self._exposure_ms = stage, fields, 1.0
        self._shown = {place: next(movie) for place, movie in fields.items()}
        self._fresh = set(fields)
        self.register_property("Channel", default_value=CHANNELS[0], allowed_values=CHANNELS)

    def get_exposure(self) -> float:
        return self._exposure_ms

    def set_exposure(self, exposure: float) -> None:
        self._exposure_ms = exposure

    def sensor_shape(self) -> tuple[int, ...]:
        return next(iter(self._shown.values())).image.shape

    def dtype(self) -> Any:
        return np.uint16

    def snap(self, buffer: Array) -> dict[str, Any]:
        here, nuclear = self._stage.place_um, self.get_property_value("Channel") == CHANNELS[0]
        field = min(self._shown, key=lambda place: np.hypot(*np.subtract(place, here)))
        if here == field and nuclear:
            self._shown[field] = self._shown[field] if field in self._fresh else next(self._movies[field])
            self._fresh.discard(field)
        picture = self._shown[field]
        image = picture.image if nuclear else (100 + 40 * (picture.labels % 7)).astype(np.uint16)
        if here != field:
            shift = np.column_stack([np.eye(2), np.subtract(field, here) / PIXEL_UM])
            image = cv2.warpAffine(image, shift, image.shape[::-1], borderValue=(float(np.median(image)),))
        buffer[:] = image
        return {}


def simulated_core(fields: Mapping[tuple[float, float], Scene | Iterator[Picture]]) -> Any:
    """A pymmcore-plus core with a culture at each (x, y) in µm, and the channels nuclei and reporter."""
    core, stage = UniMMCore(), Stage()
    movies = {place: pictures(own) if isinstance(own, Scene) else own for place, own in fields.items()}
    for label, device in (("XY", stage), ("Camera", Camera(stage, movies))):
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
