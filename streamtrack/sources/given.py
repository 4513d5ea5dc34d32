"""Checks what a Python caller gives as images, labels or detections: a path, a URL, an array or a DataFrame."""

import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError
from streamtrack.sources.axes import Index
from streamtrack.sources.locations import Place, locate

if TYPE_CHECKING:
    import pandas as pd

ARRAYS = "a path, a URL, a NumPy, Dask, xarray or zarr array, or a list of frames"
HINTS = {
    "DataFrame": "A table of cells goes in detections=.",
    "Dataset": "Pick one of its variables, such as dataset['image'].",
    "Group": "Give the store's path, or one of its arrays.",
    "Tensor": "Convert it with .cpu().numpy().",
    "generator": "Frames that come one by one go to Live.push.",
}
"""What to do with something that is no array, by the name of its type."""


class Given:
    """An input that is an object of this process, and has no path. A run knows it only by its frames' checksums."""

    summary: ClassVar[str]
    """What a run records in place of a path."""

    def __str__(self) -> str:
        return self.summary


@dataclass(frozen=True, eq=False)
class GivenArray(Given):
    """Images or labels in anything that has a shape and a dtype, and is indexed like a NumPy array."""

    summary = "an array"
    array: Any


@dataclass(frozen=True, eq=False)
class GivenTable(Given):
    """Detections in a pandas DataFrame."""

    summary = "a DataFrame"
    rows: "pd.DataFrame"


def as_images(value: Any, keyword: str) -> "Place | GivenArray":
    """Check the images or labels that were given as the argument `keyword`. No pixel is read."""
    if isinstance(value, str):
        return locate(value)
    if isinstance(value, os.PathLike):
        return locate(Path(value))
    if isinstance(value, list | tuple) and value and all(map(_is_array, value)):
        value = _FrameList(value, keyword)
    if not _is_array(value):
        hint = HINTS.get(type(value).__name__, "")
        if keyword == "source" and hasattr(value, "read") and not isinstance(value, io.IOBase):
            hint = "A source of your own also needs the method positions()."
        raise StreamtrackError(f"{keyword}= cannot be {_type_words(value)}. Give {ARRAYS}. {hint}".strip())
    if not all(isinstance(size, Integral) for size in value.shape):
        raise StreamtrackError(f"The shape of {keyword}= is not known yet. Call its compute_chunk_sizes() first.")
    return GivenArray(value)


def as_detections(value: object) -> Path | GivenTable:
    """Check the detections that were given."""
    if isinstance(value, str | os.PathLike):
        return Path(value)
    import pandas as pd  # it is slow to import

    if isinstance(value, pd.DataFrame):
        return GivenTable(value)
    hint = ""
    if hasattr(value, "to_pandas") and not _is_array(value):
        hint = " Convert it with .to_pandas()."
    elif _is_array(value):
        hint = " Masks go in labels=."
    raise StreamtrackError(
        f"detections= cannot be {_type_words(value)}. Give a pandas DataFrame with the columns frame, x and y, "
        f"or the path of a table or a run.{hint}"
    )


def _is_array(value: object) -> bool:
    has_numpy_type = isinstance(getattr(value, "dtype", None), np.dtype)
    return has_numpy_type and hasattr(value, "shape") and hasattr(value, "__getitem__")


def _type_words(value: object) -> str:
    kind = type(value).__name__
    if isinstance(value, list | tuple):
        strays = [item for item in value if not _is_array(item)]
        return f"a {kind} of {type(strays[0]).__name__}" if strays else f"an empty {kind}"
    return f"of the type {kind}"


class _FrameList:
    """A list of frames, such as Cellpose returns, indexed as if they were stacked."""

    def __init__(self, frames: Sequence[Any], keyword: str) -> None:
        for t, frame in enumerate(frames):
            if frame.shape != frames[0].shape:
                raise StreamtrackError(
                    f"Frame {t} of {keyword}= has shape {frame.shape}, but frame 0 has {frames[0].shape}. "
                    "Give frames of one size."
                )
        self.shape = (len(frames), *frames[0].shape)
        self.dtype = np.result_type(*{frame.dtype for frame in frames})
        self._frames = list(frames)

    def __getitem__(self, index: Index) -> Array:
        first = index[0]
        within = index[1:]
        if isinstance(first, slice):
            return np.array([frame[within] for frame in self._frames[first]], self.dtype)
        return np.asarray(self._frames[first][within], self.dtype)
