"""The user's own masks, with or without the images that they were made from."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.sources.source import Source, Watch


class Labelled:
    """The labels set the pace: a frame without labels is missing, and one without an image is unmeasured."""

    def __init__(self, labels: Source, images: Source | None, finished: bool) -> None:
        self._labels, self._images, self._finished = labels, images, finished

    def frames(self, start: int, watch: Watch) -> Iterator[Frame]:
        beside = Watch(watch.stop, warnings=watch.warnings)
        images = self._images.frames(start, beside) if self._images else iter(())
        image: Frame | None = None
        last = -1
        for masks in self._labels.frames(start, watch):
            if image is None or image.index < masks.index:
                watch.waiting_for = f"the image of frame {masks.index}"
                image = next((frame for frame in images if frame.index >= masks.index), None)
                watch.waiting_for = ""
            if watch.stop.is_set():
                return
            if self._finished and self._images and beside.planned != watch.planned:
                raise StreamtrackError(
                    f"The images span {beside.planned} frames but the labels {watch.planned}, so they cannot be "
                    "paired. Give labels for the same frames, or leave out the images."
                )
            watch.layout = beside.layout or watch.layout
            last = masks.index
            paired = image.image if image and image.index == masks.index else None
            yield replace(masks, image=paired, labels=masks.image)
        # A zarr store keeps no file for labels without cells, so only the images show that the movie went on.
        if self._finished:
            for frame in itertools.chain([image] if image and image.index > last else [], images):
                if frame.index < (watch.planned or 0) and frame.image is not None:
                    yield replace(frame, labels=np.zeros(frame.image.shape, np.uint8))
