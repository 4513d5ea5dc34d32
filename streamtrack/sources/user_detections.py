"""The user's own masks or detections, with or without the images that they were made from."""

import contextlib
from collections.abc import Generator
from dataclasses import dataclass, replace

import numpy as np

from streamtrack.errors import StreamtrackError, option
from streamtrack.frames import Frame
from streamtrack.sources.axes import Layout
from streamtrack.sources.companion import Companion
from streamtrack.sources.folder.names import MASK_WORDS, times_in
from streamtrack.sources.protocol import (
    SOLE_POSITION,
    Acquisition,
    Description,
    FoundPosition,
    Notice,
    Past,
    ReadFrame,
    Reading,
    Search,
    Searching,
    Source,
)


@dataclass(frozen=True)
class Paired:
    """Labels or detections, and the images beside them. Positions are paired by name, but for words such as _masks."""

    cells: Acquisition
    images: Acquisition | None
    finished: bool

    def positions(self) -> Search:
        """Yield each position of the cells, once its images have been found too."""
        images = _ImagePositions(self.images.positions()) if self.images else None
        for item in self.cells.positions():
            if not isinstance(item, FoundPosition):
                yield item
            elif images is None:
                yield FoundPosition(item.name, _CellsAlone(item.source))
            else:
                partner = yield from images.take(item.name)
                yield FoundPosition(partner.name, _CellsWithImages(item.source, partner.source, self.finished))
        if images and self.finished:
            yield from images.warn_of_the_rest()


class _ImagePositions:
    """The search for the images' positions, which goes only as far as those of the cells need."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self._unpaired: dict[str, FoundPosition] = {}

    def take(self, name: str) -> Generator[Searching | Notice, None, FoundPosition]:
        """Return the images that belong to the cells' position of this name."""
        while _pairing_key(name) not in self._unpaired:
            item = next(self._search, None)
            if isinstance(item, FoundPosition):
                self._unpaired[_pairing_key(item.name)] = item
            elif isinstance(item, Notice):
                yield item
            elif name == SOLE_POSITION and len(self._unpaired) == 1:
                return self._unpaired.popitem()[1]
            elif isinstance(item, Searching):
                yield Searching(item.reason or f"the images of position {name}")
            else:
                others = ", ".join(self._unpaired_names()[:5]) or "no further one"
                raise StreamtrackError(
                    f"The images have no position {name!r}, but {others}. Give both the same names, or give one "
                    "position's path for each."
                )
        return self._unpaired.pop(_pairing_key(name))

    def warn_of_the_rest(self) -> Generator[Notice, None, None]:
        """Finish the search, and name the positions that have no cells."""
        names = self._unpaired_names()
        for item in self._search:
            if isinstance(item, FoundPosition):
                names.append(item.name)
            elif isinstance(item, Notice):
                yield item
        if names:
            yield Notice(f"Not tracked, as they have images only: {', '.join(names[:8])}.")

    def _unpaired_names(self) -> list[str]:
        return [position.name for position in self._unpaired.values()]


def _pairing_key(name: str) -> str:
    return MASK_WORDS.sub("", name.casefold())


@dataclass(frozen=True)
class _CellsAlone:
    """Labels or detections without images. Labels are read like images, and become `Frame.labels` here."""

    cells: Source

    def read(self, start: int, past: Past) -> Reading:
        with contextlib.closing(self.cells.read(start, past)) as reading:
            for item in reading:
                if isinstance(item, ReadFrame) and item.frame.detections is None:
                    item = replace(item, frame=replace(item.frame, image=None, labels=item.frame.image))
                yield item


@dataclass(frozen=True)
class _CellsWithImages:
    """The cells set the pace: a frame without labels is missing, and one without an image is not measured."""

    cells: Source
    images: Source
    finished: bool

    def read(self, start: int, past: Past) -> Reading:
        images = Companion(self.images.read(start, replace(past, planned=None)), "the image")
        of_cells = Description()
        next_index = start
        with contextlib.closing(_CellsAlone(self.cells).read(start, past)) as cells, contextlib.closing(images):
            for item in cells:
                if isinstance(item, Description):
                    of_cells = item
                    yield _combined(of_cells, images.description)
                elif isinstance(item, ReadFrame):
                    image = yield from images.frame_at(item.frame.index)
                    if self.finished and item.frame.detections is None:
                        _require_same_length(of_cells, images.description)
                    elif self.finished:
                        _require_frames_of_images(of_cells, images.description)
                    yield _combined(of_cells, images.description)
                    yield _joined(item, image, images.description.layout)
                    next_index = item.frame.index + 1
                else:
                    yield item
            if not self.finished:
                return
            # A zarr store keeps no file for labels without cells, so only the images show that the movie went on.
            for t in range(next_index, of_cells.planned or 0):
                image = yield from images.frame_at(t)
                yield _combined(of_cells, images.description)
                if image:
                    no_cells = np.zeros(np.asarray(image.frame.image).shape, np.uint8)
                    yield replace(image, frame=replace(image.frame, labels=no_cells))


def _combined(cells: Description, images: Description) -> Description:
    """Describe the pair: the cells give the number of frames, and the images what a frame is like."""
    layout = images.layout or cells.layout
    if images.layout and cells.layout:
        calibration = images.layout.calibration.over(cells.layout.calibration)
        layout = replace(
            images.layout, calibration=calibration, cells=cells.layout.cells, bare_points=cells.layout.bare_points
        )
    return replace(cells, layout=layout, stack=images.stack or cells.stack)


def _joined(cells: ReadFrame, image: ReadFrame | None, image_layout: Layout | None) -> ReadFrame:
    """Put a frame's cells and its image, if it has one, into one frame."""
    frame = _in_shape(cells.frame, image_layout.shape) if image_layout else cells.frame
    if image is None:
        return replace(cells, frame=frame)
    if cells.timed_by_name and image.timed_by_name:
        _require_same_time(cells, image)
    time_s = image.frame.time_s if frame.time_s is None else frame.time_s
    frame = replace(image.frame, labels=frame.labels, detections=frame.detections, time_s=time_s)
    return replace(cells, frame=frame, files=cells.files | image.files)


def _in_shape(frame: Frame, shape: tuple[int, ...]) -> Frame:
    """Tell a frame's detections, if it has any, the shape of their image."""
    if frame.detections is None:
        return frame
    if len(shape) != frame.detections.centre_px.shape[1]:
        raise StreamtrackError(
            f"The images and the detections differ in having a z axis. Choose planes with {option('--z')}."
        )
    return replace(frame, detections=replace(frame.detections, shape=shape))


def _require_same_length(labels: Description, images: Description) -> None:
    if images.planned != labels.planned:
        raise StreamtrackError(
            f"The images span {images.planned} frames but the labels {labels.planned}, so they cannot be "
            "paired. Give labels for the same frames, or leave out the images."
        )


def _require_frames_of_images(table: Description, images: Description) -> None:
    """A table that counts its frames in another way than the images would be measured on the wrong ones."""
    if table.planned is None or images.planned is None:
        return
    if table.is_renumbered and table.planned != images.planned:
        raise StreamtrackError(
            f"The detections have {table.planned} frames, known only by their order, but there are {images.planned} "
            "images. Give just the images that the detections are of, or add a column frame that counts those from 0."
        )
    if table.planned > images.planned:
        raise StreamtrackError(
            f"The detections go on to frame {table.planned - 1}, but the images are frames 0 to {images.planned - 1}. "
            "If the detections count their frames from 1, subtract 1. Otherwise give all the images, or none."
        )


def _require_same_time(labels: ReadFrame, image: ReadFrame) -> None:
    """Frames that are named by time are consecutive, so one absent file would shift the pairs after it."""
    label_file = labels.files["labels"][0]
    image_file = image.files["images"][0]
    if not times_in(label_file) & times_in(image_file):
        raise StreamtrackError(
            f"Frame {labels.frame.index} would pair the labels {label_file} with the image {image_file}, which is of "
            "another time. Give labels for the same frames, or leave out the images."
        )
