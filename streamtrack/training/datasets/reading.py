"""Reads the pictures and masks of a training set by the rules that `track` reads frames with."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from streamtrack.columns import Array
from streamtrack.detections import Detections
from streamtrack.errors import StreamtrackError, option
from streamtrack.sources.axes import Choice
from streamtrack.sources.folder.pictures import read_picture
from streamtrack.sources.movies.source import must_open
from streamtrack.sources.planes import choose_planes


def read_image(file: Path, choice: Choice) -> Array:
    """A grey plane, or a volume (z, y, x) if the file is a stack and `choice` names no plane or projection."""
    return _read(file, replace(choice, kind="images for labels"))


def read_outlines(file: Path, shape: tuple[int, ...], choice: Choice) -> Array:
    """The label image for a picture of this shape, with its cells numbered from 1."""
    plane = choice.z if choice.z and choice.z.isdecimal() else None
    labels = _read(file, Choice(z=plane, kind="labels"))
    if labels.shape != shape:
        raise StreamtrackError(
            f"{file} has the shape {labels.shape}, and its picture has {shape}. Save the mask at the picture's size, "
            f"or give {option('--z')} if it was drawn on one plane or on a projection."
        )
    try:
        cells = Detections.from_labels(labels)
    except StreamtrackError as error:
        raise StreamtrackError(f"{file}: {error}") from error
    if len(cells) > 2 and len(set(cells.label)) == 1:
        raise StreamtrackError(
            f"{file} is a binary mask, so cells that touch would be learned as one. Give each cell its own number."
        )
    assert cells.masks is not None
    return cells.masks.paint(np.arange(1, len(cells) + 1, dtype=np.int32), shape)


def _read(file: Path, choice: Choice) -> Array:
    with must_open(file):
        stack, pixels = read_picture(file, described=True)
    # The pages of a stack are planes to learn from, whether the file calls them slices, times or nothing.
    axes = (stack.axes or "zyx"[-pixels.ndim :]).replace("t", "z")
    planes = choose_planes(replace(stack, shape=(1, *pixels.shape), axes=f"t{axes}"), choice)
    return planes.frame(pixels[None][planes.index(0)])
