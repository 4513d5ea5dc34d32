"""Puts a frame together from its files, as if the folder were one array.

That array's axes are time, then those that the files' names give, and then those inside each file.
"""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from streamtrack.columns import Array
from streamtrack.errors import StreamtrackError, option
from streamtrack.sources.axes import Choice, Stack
from streamtrack.sources.folder.series import FileKey
from streamtrack.sources.planes import Planes, choose_planes


@dataclass(frozen=True)
class NamedAxes:
    """The channels and z planes that the files' names give. An axis that they do not give has the one label ""."""

    channels: list[str]
    planes: list[str]

    @property
    def labels(self) -> dict[str, list[str]]:
        """The labels along each axis that has more than one."""
        both = {"c": self.channels, "z": self.planes}
        return {axis: labels for axis, labels in both.items() if len(labels) > 1}

    @property
    def letters(self) -> str:
        """The axes that run across the files."""
        return "t" + "".join(self.labels)

    def whole_stack(self, picture: Stack, folder: Path, length: int, choice: Choice) -> Stack:
        """Describe the whole folder, from one of its pictures."""
        axes = picture.axes and self.letters + picture.axes
        channel_names = tuple(self.labels.get("c", picture.channel_names))
        word = (choice.channel or "").casefold()
        words_in_name = re.split(r"[\W_\d]+", Path(picture.name).stem.casefold())
        if axes and "c" not in axes and word.isalpha() and word in words_in_name:
            channel_names = (word,)  # the only channel so far
        shape = (length, *map(len, self.labels.values()), *picture.shape)
        return replace(picture, name=str(folder), shape=shape, axes=axes, channel_names=channel_names, times_s={})


@dataclass(frozen=True)
class Assembly:
    """Which files of a time point make the frame, and which of their pixels."""

    planes: Planes
    wanted: list[FileKey]
    file_ndim: int

    @classmethod
    def choose(cls, stack: Stack, named: NamedAxes, choice: Choice) -> Self:
        """Apply the user's choice to the `whole_stack` of a folder."""
        file_ndim = len(stack.shape) - len(named.letters)
        if choice.axes and len(choice.axes) == file_ndim:  # they describe one file, and not the whole
            choice = replace(choice, axes=named.letters + choice.axes)
        planes = choose_planes(stack, choice)
        if not planes.axes.startswith(named.letters):
            raise StreamtrackError(
                f"The files' names give the axes {named.letters}, so {option('--axes')} must begin with those."
            )
        picked = dict(zip(named.letters, planes.index(0), strict=False))
        channel = _picked_labels(named.channels, picked.get("c", 0))[0]
        wanted = [(channel, plane) for plane in _picked_labels(named.planes, picked.get("z", 0))]
        return cls(planes, wanted, file_ndim)

    def image(self, pictures: list[Array]) -> Array:
        """Make the frame's image from the pixels of the wanted files."""
        if pictures[0].ndim != self.file_ndim:
            raise ValueError(f"its shape is {pictures[0].shape}, unlike that of the other files")
        within_file = self.planes.index(0)[-self.file_ndim :]
        if len(pictures) == 1:
            return self.planes.frame(pictures[0][within_file])
        return self.planes.frame(np.stack([pixels[within_file] for pixels in pictures]))


def _picked_labels(labels: list[str], picked: int | slice) -> list[str]:
    return labels[picked] if isinstance(picked, slice) else labels[picked : picked + 1]
