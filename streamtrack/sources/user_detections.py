"""The user's own masks or detections, with or without the images that they were made from."""

import contextlib
import re
from dataclasses import dataclass, replace

import numpy as np

from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.sources.channels import Companion
from streamtrack.sources.folder.names import times_in
from streamtrack.sources.protocol import SOLE_POSITION, Acquisition, Found, FrameFiles, Frames, Search, Source, Watch

MASK_WORDS = re.compile(r"[ _.-]?(cp_)?(masks?|labels?|seg)(?![a-z])")


@dataclass(frozen=True)
class Paired:
    """Positions are paired by name, but for words such as _masks."""

    cells: Acquisition
    images: Acquisition | None
    finished: bool

    def positions(self, search: Search) -> Found:
        beside = Search(search.wake, warnings=search.warnings)
        finding, unpaired = self.images.positions(beside) if self.images else None, dict[str, tuple[str, Source]]()
        for found in self.cells.positions(search):
            if found is None or finding is None:
                yield found and (found[0], _Pair(found[1], None, self.finished))
                continue
            name, cells = found
            while _key(name) not in unpaired:
                more = next(finding, False)
                if isinstance(more, tuple):
                    unpaired[_key(more[0])] = more
                elif name == SOLE_POSITION and len(unpaired) == 1:
                    unpaired = {name: unpaired.popitem()[1]}
                elif more is None:
                    search.waiting_for = beside.waiting_for or f"the images of position {name}"
                    yield None
                else:
                    others = ", ".join(own for own, _ in list(unpaired.values())[:5]) or "no further one"
                    raise StreamtrackError(
                        f"The images have no position {name!r}, but {others}. Give both the same names, or give one "
                        "position's path for each."
                    )
            name, images = unpaired.pop(_key(name))
            yield name, _Pair(cells, images, self.finished)
        if finding is not None and self.finished:
            left = [*(own for own, _ in unpaired.values()), *(more[0] for more in finding if more)]
            search.warnings += [f"Not tracked, as they have images only: {', '.join(left[:8])}."] * bool(left)


def _key(name: str) -> str:
    return MASK_WORDS.sub("", name.casefold())


@dataclass(frozen=True)
class _Pair:
    """The cells set the pace: a frame without labels is missing, and one without an image is unmeasured."""

    cells: Source
    images: Source | None
    finished: bool

    def frames(self, start: int, watch: Watch) -> Frames:
        beside = Watch(warnings=watch.warnings, unreadable=watch.unreadable, past=watch.past, archived=watch.archived)
        with (
            contextlib.closing(self.cells.frames(start, watch)) as cells,
            contextlib.closing(self.images.frames(start, beside) if self.images else _no_frames()) as images,
        ):
            companion, last = Companion(images, beside), start - 1
            for frame in cells:
                if frame is None:
                    yield None
                    continue
                seen, last = (yield from companion.at(frame.index, watch, "the image")), frame.index
                if self.finished and self.images and frame.detections is None and beside.planned != watch.planned:
                    raise StreamtrackError(
                        f"The images span {beside.planned} frames but the labels {watch.planned}, so they cannot be "
                        "paired. Give labels for the same frames, or leave out the images."
                    )
                if seen and watch.timed_by_name and beside.timed_by_name:
                    _require_same_time(frame, watch.files, beside.files)
                watch.files = {kind: names for kind, names in watch.files.items() if kind == "labels"}
                if seen:
                    watch.files |= beside.files
                if frame.detections is not None and watch.layout and not watch.layout.cells:
                    watch.layout = replace(watch.layout, cells=watch.layout.picked, picked="")
                _describe(watch, beside)
                yield _joined(frame, seen, beside)
            # A zarr store keeps no file for labels without cells, so only the images show that the movie went on.
            for t in range(last + 1, (watch.planned or 0) if self.finished else 0):
                if seen := (yield from companion.at(t, watch, "the image")):
                    _describe(watch, beside)
                    watch.files = beside.files
                    yield replace(seen, labels=np.zeros(np.shape(np.asarray(seen.image)), np.uint8))
            watch.stack = beside.stack or watch.stack
            _describe(watch, beside)


def _require_same_time(frame: Frame, labels: FrameFiles, images: FrameFiles) -> None:
    """Frames that are named by time are consecutive, so one absent file would shift the pairs after it."""
    label_file = labels["labels"][0]
    image_file = images["images"][0]
    if not times_in(label_file) & times_in(image_file):
        raise StreamtrackError(
            f"Frame {frame.index} would pair the labels {label_file} with the image {image_file}, which is of "
            "another time. Give labels for the same frames, or leave out the images."
        )


def _no_frames() -> Frames:
    yield from ()


def _describe(watch: Watch, beside: Watch) -> None:
    if beside.layout:
        own = watch.layout or beside.layout
        watch.layout = replace(
            beside.layout, calibration=beside.layout.calibration.over(own.calibration), cells=own.cells
        )


def _joined(cells: Frame, seen: Frame | None, beside: Watch) -> Frame:
    if cells.detections is None:
        cells = replace(cells, image=None, labels=cells.image)
    elif beside.layout:
        if len(beside.layout.shape) != cells.detections.centre_px.shape[1]:
            raise StreamtrackError("The images and the detections differ in having a z axis. Choose planes with --z.")
        cells = replace(cells, detections=replace(cells.detections, shape=beside.layout.shape))
    if seen is None:
        return cells
    time_s = seen.time_s if cells.time_s is None else cells.time_s
    return replace(seen, labels=cells.labels, detections=cells.detections, time_s=time_s)
