"""Cellpose, version 3 or 4, as a detector."""

import functools
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from streamtrack.detection.backend import Backend
from streamtrack.detection.outside.library import import_library, name_with_checksum
from streamtrack.detection.protocol import CellDetector
from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.settings import Settings

STITCH_OVERLAP = 0.25
"""In a volume, masks of neighbouring planes are one cell if their intersection over union is at least this."""


class CellposeDetector(CellDetector):
    """Runs one of Cellpose's own models, or a model file. Cellpose normalises each frame itself."""

    def __init__(self, model: str, wants_gpu: bool) -> None:
        """Without a `model`, it takes Cellpose's default."""
        library = _library()
        known = [*library.MODEL_NAMES, *library.get_user_models()]
        self._model = model or known[0]
        self._name = self._model
        self._wants_gpu = wants_gpu
        self._diameter_px: float | None = None
        file = Path(model).expanduser()
        if file.is_file():
            self._model = str(file.resolve())
            self._name = name_with_checksum(file, [file])
        elif self._model not in known:  # Cellpose would quietly take its default
            raise StreamtrackError(
                f"Cellpose has no model {model!r}. Give a model file, or one of: {', '.join(known)}."
            )
        torch_device = self._network().device.type
        self.backend = {"cpu": Backend.CPU, "cuda": Backend.CUDA}.get(torch_device, Backend.OTHER_GPU)
        self.device = f"{torch_device.upper()} (Cellpose)"

    @property
    def identity(self) -> str:
        return f"cellpose:{self._name}"

    def for_position(self, settings: Settings) -> Self:
        detector = super().for_position(settings)
        detector._diameter_px = settings.diameter_px
        return detector

    def detect(self, frame: Frame) -> Any:
        assert frame.image is not None
        options = {"z_axis": 0, "stitch_threshold": STITCH_OVERLAP} if frame.image.ndim == 3 else {}
        return self._network().eval(frame.image, diameter=self._diameter_px, **options)

    def _network(self) -> Any:
        return _load(self._model, self._name, self._wants_gpu)


def _library() -> ModuleType:
    return import_library("cellpose.models", "cellpose")


@functools.lru_cache(maxsize=1)
def _load(model: str, name: str, wants_gpu: bool) -> Any:
    """The network is kept here, so that positions share it and a cluster's workers load their own."""
    library = _library()
    try:
        return library.CellposeModel(gpu=wants_gpu, pretrained_model=model)
    except Exception as error:
        raise StreamtrackError(
            f"Cellpose cannot load the model {name}: {error!r}. A model file must be from the same major version "
            "of Cellpose, and its own models need the internet at their first use."
        ) from error
