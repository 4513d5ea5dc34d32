"""A folder with one TIFF file for each frame."""

import time
from collections.abc import Iterator
from pathlib import Path

import tifffile

from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.sources.axes import MAX_FRAME_PIXELS, choose_planes
from streamtrack.sources.numbering import number_files
from streamtrack.sources.source import Layout, Watch

SUFFIXES = (".tif", ".tiff")


def tiff_files(folder: Path, pattern: str = "*") -> list[Path]:
    return [f for f in folder.glob(pattern) if f.suffix.lower() in SUFFIXES and not f.name.startswith(".")]


def read_tiff(file: Path, shape: tuple[int, ...] | None = None) -> Array:
    """A whole file, which must have this shape if one is given."""
    try:
        pixels: Array = tifffile.imread(file, maxworkers=1)
    except Exception as error:  # each codec has errors of its own
        raise StreamtrackError(f"Cannot read {file}: {error}. Replace it.") from error
    if shape is not None and pixels.shape != shape:
        raise StreamtrackError(f"{file} has shape {pixels.shape}, where {shape} was expected. Replace it.")
    return pixels


class TiffFolder:
    def __init__(self, folder: Path, pattern: str = "*", axes: str | None = None, channel: str | None = None) -> None:
        files = tiff_files(folder, pattern)
        if not files:
            raise StreamtrackError(
                f"There are no TIFF files at {folder / pattern}, and it is no zarr store. Give the folder that "
                "holds the frames."
            )
        self._warnings: list[str] = []
        self._files = number_files(files, self._warnings)
        # Time runs across the files, so a t in --axes names no axis within one.
        self._axes, self._channel = axes and axes.lower().removeprefix("t"), channel

    def frames(self, start: int, watch: Watch) -> Iterator[Frame]:
        watch.available = watch.planned = max(self._files) + 1
        watch.warnings.extend(self._warnings)
        for index, file in self._files.items():
            if watch.stop.is_set():
                return
            if index >= start:
                began = time.monotonic()
                pixels, watch.layout = self._read(file, index)
                watch.read_s = time.monotonic() - began
                yield Frame(index, pixels)

    def _read(self, file: Path, index: int) -> tuple[Array, Layout]:
        try:
            # is_ome=False: one file of an OME set would otherwise be read as the whole set.
            with tifffile.TiffFile(file, is_ome=False, is_mmstack=False, is_ndtiff=False) as tiff:
                series = tiff.series[0]
                stated = series.axes.lower().replace("s", "c")
                axes = self._axes or (stated if set(stated) <= set("czyx") else None)
                if axes is None and len(self._files) == 1:
                    raise StreamtrackError(f"{file} is a stack of shape {series.shape}. Save one file per frame.")
                planes = choose_planes(str(file), series.shape, axes, self._channel, timed=False)
                if series.size > 4 * MAX_FRAME_PIXELS or series.dtype.kind not in "buif":
                    raise ValueError(f"it holds {series.dtype} of shape {series.shape}")
                pixels = series.asarray(maxworkers=1)[planes.index(0)]
        except StreamtrackError:
            raise
        except Exception as error:  # each codec has errors of its own
            raise StreamtrackError(
                f"Cannot read frame {index}, {file}: {error}. Replace or remove it, then run the same command again."
            ) from error
        return pixels, Layout(pixels.shape, str(pixels.dtype), f"t{planes.axes}", planes.channel)
