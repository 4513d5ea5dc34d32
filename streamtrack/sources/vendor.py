"""Nikon, Leica and Zeiss files, through bioio."""

import contextlib
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from streamtrack.errors import StreamtrackError, require_extra
from streamtrack.sources.axes import Choice, Stack, axes_from_names
from streamtrack.sources.movie import Movie, Reader, must_open, position_names
from streamtrack.sources.ome_xml import images_in
from streamtrack.units import Calibration

PLUGINS = {".nd2": "bioio_nd2", ".lif": "bioio_lif", ".czi": "bioio_czi"}


def vendor_movies(file: Path, choice: Choice) -> dict[str, Movie]:
    with must_open(file):
        names = position_names(_reader(file).scenes)
    return {name: Movie(file, partial(_open_scene, file, k), choice) for k, name in enumerate(names)}


def _reader(file: Path) -> Any:
    plugin = PLUGINS[file.suffix.lower()]
    if plugin == "bioio_czi" and not find_spec(plugin):
        raise StreamtrackError("CZI files need bioio-czi, which is under the GPL. To accept: pip install bioio-czi")
    require_extra("formats", "bioio", plugin)
    return import_module("bioio").BioImage(file, reader=import_module(plugin).Reader)


@contextlib.contextmanager
def _open_scene(file: Path, scene: int) -> Iterator[tuple[Stack, Reader]]:
    image = _reader(file)
    image.set_scene(scene)
    lazy = image.xarray_dask_data  # bioio's other ways to the pixels load the whole movie
    lazy = lazy.squeeze([axis for axis, size in lazy.sizes.items() if size == 1 and axis not in "YX"])
    sizes, interval = image.physical_pixel_sizes, image.time_interval
    calibration = Calibration(sizes.X, abs(sizes.Z or 0), interval and interval.total_seconds())
    names = tuple(map(str, image.channel_names))
    stack = Stack(str(file), lazy.shape, str(lazy.dtype), axes_from_names(lazy.dims), names, calibration)
    with contextlib.suppress(Exception):  # not every plug-in can make OME-XML of every file
        stack = images_in(image.ome_metadata.to_xml())[scene].onto(stack)
    yield stack, lambda index: np.asarray(lazy.data[index].compute(scheduler="synchronous"))
