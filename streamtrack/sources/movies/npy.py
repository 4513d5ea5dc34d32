"""NumPy's .npy files, as a whole movie or as one frame. None is ever unpickled, since that can run any code."""

import contextlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError
from streamtrack.sources.axes import Choice, Index, Stack, choose_axes, default_axes
from streamtrack.sources.limits import require_decodable
from streamtrack.sources.movies.source import Contents, Movie, PixelReader, must_open, position_names
from streamtrack.sources.sharing import open_shared

SUFFIX = ".npy"


def npy_contents(file: Path, choice: Choice) -> Contents:
    """Find the movies in a file. There are several if the user names an axis p."""
    with must_open(file):
        stack = _describe(file)
    count = 1
    with contextlib.suppress(StreamtrackError):  # reading the movie will say it
        count = dict(zip(choose_axes(stack, choice), stack.shape, strict=True)).get("p", 1)
    names = position_names([""] * count)
    return Contents(
        {name: Movie(file, partial(_open_movie, file), choice, number) for number, name in enumerate(names)}
    )


def holds_a_movie(file: Path, choice: Choice) -> bool:
    """Whether a file of a folder is a movie, and not one time point. Only the user's axes can say so."""
    axes = (choice.axes or "").lower()
    if choice.borrowed:
        axes = axes.replace("c", "").replace("s", "")
    with contextlib.suppress(OSError, ValueError):  # reading it will say why
        return "t" in axes and len(axes) == len(_describe(file).shape)
    return False


def read_time_point(file: Path) -> tuple[Stack, Array]:
    """Read one file of a folder."""
    with open_shared(file) as opened:
        shape, dtype = _read_header(opened, file)
        require_decodable(shape)
        opened.seek(0)
        pixels = np.load(opened, allow_pickle=False)
    return Stack(str(file), shape, str(dtype), "yx" if len(shape) == 2 else None), pixels


@contextlib.contextmanager
def _open_movie(file: Path) -> Iterator[tuple[Stack, PixelReader]]:
    yield _describe(file), partial(_read_part, file)


def _read_part(file: Path, index: Index) -> Array:
    """The file is mapped anew for each frame, so that the frames before do not stay in this process's memory."""
    return np.array(np.load(file, mmap_mode="r", allow_pickle=False)[index])


def _describe(file: Path) -> Stack:
    with open_shared(file) as opened:
        shape, dtype = _read_header(opened, file)
    return Stack(str(file), shape, str(dtype), default_axes(shape))


def _read_header(opened: BinaryIO, file: Path) -> tuple[tuple[int, ...], np.dtype]:
    major_version, _ = np.lib.format.read_magic(opened)
    read = np.lib.format.read_array_header_1_0 if major_version == 1 else np.lib.format.read_array_header_2_0
    shape, _, dtype = read(opened)
    if dtype.hasobject:
        raise StreamtrackError(
            f"{file} holds pickled Python objects, as Cellpose's _seg.npy files do. Opening those can run any code, "
            "so streamtrack never does. Save the masks alone: in Cellpose as TIFF or PNG, or with numpy.save."
        )
    return shape, dtype
