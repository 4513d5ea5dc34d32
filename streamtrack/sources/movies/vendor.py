"""Files in the formats of microscope makers. Leica's and Zeiss's are read through bioio."""

import contextlib
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from streamtrack.errors import StreamtrackError, require_extra
from streamtrack.sources.axes import Choice, Stack, axes_from_names
from streamtrack.sources.movies.ome_xml import OmeImage, images_in
from streamtrack.sources.movies.source import Movie, PixelReader, must_open, position_names
from streamtrack.units import Calibration

PLUGINS = {".lif": "bioio_lif", ".czi": "bioio_czi"}
SUFFIXES = (".nd2", *PLUGINS)


def vendor_movies(file: Path, choice: Choice) -> dict[str, Movie]:
    """Return the scenes of a file, by name."""
    if file.suffix.lower() == ".nd2":
        require_extra("formats", "nd2")
        from streamtrack.sources.movies.nikon import nd2_movies

        return nd2_movies(file, choice)
    with must_open(file):
        image = _reader(file)
        names = position_names(image.scenes)
    described = cache(partial(_described_scenes, file))
    return {
        name: Movie(file, partial(_open_scene, file, scene, described), choice, stated_axes=_scene_axes(image, scene))
        for scene, name in enumerate(names)
    }


def _reader(file: Path) -> Any:
    plugin = PLUGINS[file.suffix.lower()]
    if plugin == "bioio_czi" and not find_spec(plugin):
        raise StreamtrackError("CZI files need bioio-czi, which is under the GPL. To accept: pip install bioio-czi")
    require_extra("formats", "bioio", plugin)
    return import_module("bioio").BioImage(file, reader=import_module(plugin).Reader)


def _lazy_pixels(image: Any, scene: int) -> Any:
    """Return a scene as an xarray without axes of length 1. bioio's other ways to the pixels load them all."""
    image.set_scene(scene)
    lazy = image.xarray_dask_data
    return lazy.squeeze([axis for axis, size in lazy.sizes.items() if size == 1 and axis not in "YX"])


def _scene_axes(image: Any, scene: int) -> str | None:
    with contextlib.suppress(Exception):  # if the scene is damaged, reading it will say so
        return axes_from_names(_lazy_pixels(image, scene).dims)
    return None


def _described_scenes(file: Path) -> list[OmeImage]:
    with contextlib.suppress(Exception):  # not every plug-in can make OME-XML of every file
        return images_in(_reader(file).ome_metadata.to_xml())
    return []


def _interval_s(image: Any, lazy: Any) -> float | None:
    """The LIF plug-in gives it only as the coordinates of the time axis, which are in seconds."""
    if image.time_interval:
        return float(image.time_interval.total_seconds())
    if "T" in lazy.dims and "T" in lazy.coords:
        return float(np.median(np.diff(lazy.coords["T"])))
    return None


@contextlib.contextmanager
def _open_scene(file: Path, scene: int, described: Callable[[], list[OmeImage]]) -> Iterator[tuple[Stack, PixelReader]]:
    image = _reader(file)
    lazy = _lazy_pixels(image, scene)
    sizes = image.physical_pixel_sizes
    calibration = Calibration(sizes.X, abs(sizes.Z or 0), _interval_s(image, lazy))
    names = tuple(map(str, image.channel_names))
    stack = Stack(str(file), lazy.shape, str(lazy.dtype), axes_from_names(lazy.dims), names, calibration)
    if scene < len(described()):
        stack = described()[scene].onto(stack)
    yield stack, lambda index: np.asarray(lazy.data[index].compute(scheduler="synchronous"))
