"""Other people's oriented-box detectors, in the layouts that Ultralytics exports to ONNX.

The input is (1, channels, height, width), from 0 to 1. The output is either (1, 5 + classes, candidates), with
rows x, y, width, height, a score for each class, and the angle; or, from models that suppress by themselves,
(1, candidates, 7), with columns x, y, width, height, score, class and angle. Every class counts as a cell.
"""

import json

import cv2
import numpy as np

from streamtrack.columns import Array
from streamtrack.detection.decode import Peaks
from streamtrack.detection.device import Device
from streamtrack.detection.engine import Engine
from streamtrack.detection.model_format import ModelFile
from streamtrack.detection.normalise import eight_bit
from streamtrack.ellipses import covariance_from_axes

PADDING_GREY = 114
"""The grey level with which Ultralytics pads a picture to the size of the input."""


class BoxModel:
    """An oriented-box detector, with the device that it runs on."""

    def __init__(self, device: Device, file: ModelFile) -> None:
        self.device = device
        self.file = file
        session = device.cpu.session
        metadata = session.get_modelmeta().custom_metadata_map
        (self._input,) = session.get_inputs()
        _, self._channels, *size = self._input.shape
        is_size_fixed = all(isinstance(side, int) for side in size)
        self._size = np.array(size if is_size_fixed else json.loads(metadata.get("imgsz", "[1024, 1024]")))
        if metadata.get("task", "obb") != "obb" or self._channels not in (1, 3) or self._size.max() > 8192:
            raise ValueError("not an oriented-box model")
        # A broken network fails here, and not mid-run.
        self.peaks(device.cpu, np.zeros((8, 8), np.uint8), 0.5)

    @property
    def batch(self) -> int:
        """How many frames are worth detecting at the same time on its device."""
        return self.device.batch

    def output(self, engine: Engine, image: Array) -> Array:
        """The network's output for a frame, which is letterboxed to fit."""
        size, (top, left) = self._letterbox(image.shape)
        canvas = np.full((1, self._channels, *self._size), PADDING_GREY, np.float32)
        canvas[..., top : top + size[0], left : left + size[1]] = cv2.resize(eight_bit(image), size[::-1].tolist())
        pixels = (canvas / 255).astype(np.float16 if "float16" in self._input.type else np.float32)
        (output,) = engine.infer({self._input.name: pixels})
        return np.asarray(output, float)

    def peaks(self, engine: Engine, image: Array, min_score: float) -> Peaks:
        """Each box as the ellipse inscribed in it, in the frame's pixels."""
        output = self.output(engine, image)
        suppresses_itself = output.shape[1] == 7 and len(output) > 7
        if suppresses_itself:
            x, y, width, height, score, _, angle = output.T
        else:
            x, y, width, height, *class_scores, angle = output
            score = np.max(class_scores, axis=0)
        is_valid = (width > 0) & (height > 0) & np.isfinite(x + y + width + height)
        kept = np.flatnonzero(is_valid & (score > min_score))
        kept = kept[np.argsort(-score[kept], kind="stable")]
        size, corner = self._letterbox(image.shape)
        scale = size / image.shape
        # Box coordinates count from the corner of the first pixel, and ours from its centre.
        centre = (np.column_stack([y, x])[kept] - corner) / scale - 0.5
        covariance = covariance_from_axes(width[kept], height[kept], angle[kept]) / np.outer(scale, scale)
        peaks = Peaks(centre, covariance + np.eye(2) / 12, np.minimum(score[kept], 1))
        is_in_frame = ((centre > -1) & (centre < image.shape)).all(axis=1)
        return peaks[is_in_frame]

    def _letterbox(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """The frame's size in the network's input, and its corner there."""
        scale = (self._size / shape).min()
        size = np.maximum(np.rint(scale * np.array(shape)), 1).astype(int)
        return size, (self._size - size) // 2
