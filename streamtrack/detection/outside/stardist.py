"""StarDist, in 2D or 3D, as a detector."""

import contextlib
import functools
import io
import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from streamtrack.columns import Array
from streamtrack.detection.backend import Backend
from streamtrack.detection.outside.library import import_library, name_with_checksum
from streamtrack.detection.protocol import CellDetector
from streamtrack.detection.volumes import join_sections
from streamtrack.detections import Detections
from streamtrack.errors import StreamtrackError, option
from streamtrack.frames import Frame

DEFAULT_MODEL = "2D_versatile_fluo"
PACKAGES = "stardist tensorflow"
PERCENTILES = (1, 99.8)
"""StarDist's models expect these percentiles of the pixels at 0 and 1."""
TILE_PX = {2: 1024, 3: 160}
"""The side of a tile, by the number of axes. Larger images go through the network in tiles, to bound its memory."""


class StarDistDetector(CellDetector):
    """Runs one of StarDist's own models, or a model's folder. A 2D model finds the cells of a volume plane by plane."""

    def __init__(self, model: str) -> None:
        """Without a `model`, it takes the one for fluorescent nuclei."""
        self._model = model or DEFAULT_MODEL
        self._name = self._model
        folder = Path(self._model).expanduser().resolve()
        if folder.is_dir():
            weights = [*folder.glob("*.h5"), *folder.glob("*.hdf5")]
            if not weights or not (folder / "config.json").is_file():  # StarDist would go on with random weights
                raise StreamtrackError(
                    f"{folder} is no StarDist model. Give a folder with config.json and an .h5 file."
                )
            self._model = str(folder)
            self._name = name_with_checksum(folder, [*weights, *folder.glob("*.json")])
        channels = self._network().config.n_channel_in
        if channels != 1:
            raise StreamtrackError(
                f"The StarDist model {self._name} needs {channels} channels. Give one for grey images, "
                f"or call it from a function of your own with {option('--detector', 'FILE.py:FUNCTION')}."
            )
        has_gpu = import_library("tensorflow", PACKAGES).config.get_visible_devices("GPU")
        self.backend = Backend.OTHER_GPU if has_gpu else Backend.CPU
        self.device = f"{self.backend} (StarDist)"

    @property
    def identity(self) -> str:
        return f"stardist:{self._name}"

    def detect(self, frame: Frame) -> Any:
        assert frame.image is not None
        pixels = _normalised(frame.image)
        axes = self._network().config.n_dim
        if pixels.ndim < axes:
            raise StreamtrackError(
                f"The StarDist model {self._name} needs volumes. Give z stacks, with {option('--z', '3d')}."
            )
        if pixels.ndim == axes:
            return self._labels(pixels)
        return join_sections([Detections.from_labels(self._labels(plane)) for plane in pixels], frame.image)

    def _labels(self, pixels: Array) -> Array:
        tiles = [math.ceil(side / TILE_PX[pixels.ndim]) for side in pixels.shape]
        axes = "ZYX"[-pixels.ndim :]
        labels, _ = self._network().predict_instances(pixels, axes=axes, n_tiles=tiles, show_tile_progress=False)
        return np.asarray(labels)

    def _network(self) -> Any:
        return _load(self._model, self._name)


def _normalised(image: Array) -> Array:
    pixels = np.nan_to_num(image.astype(np.float32))
    low, high = np.percentile(pixels, PERCENTILES)
    return np.asarray((pixels - low) / (high - low or 1), np.float32)


@functools.lru_cache(maxsize=1)
def _load(model: str, name: str) -> Any:
    """The network is kept here, so that positions share it and a cluster's workers load their own."""
    library = import_library("stardist.models", PACKAGES)
    registry = import_library("csbdeep.models.pretrained", PACKAGES)
    classes = {2: library.StarDist2D, 3: library.StarDist3D}
    known = {}
    for model_class in classes.values():
        names, _ = registry.get_registered_models(model_class)
        known.update(dict.fromkeys(names, model_class))
    folder = Path(model)
    if not folder.is_dir() and model not in known:
        raise StreamtrackError(
            f"StarDist has no model {model!r}. Give a model's folder, or one of: {', '.join(known)}."
        )
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # it prints what it loads
            if not folder.is_dir():
                return known[model].from_pretrained(model)
            axes = json.loads((folder / "config.json").read_bytes())["n_dim"]
            return classes[axes](None, name=folder.name, basedir=folder.parent)
    except Exception as error:
        raise StreamtrackError(
            f"StarDist cannot load the model {name}: {error!r}. Its own models need the internet at their first use."
        ) from error
