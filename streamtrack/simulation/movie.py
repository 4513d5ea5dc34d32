"""Endless simulated time-lapses, as pictures or as detections, each frame with its truth."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from streamtrack.columns import Array, Columns, Floats, Ints
from streamtrack.detections import Detections
from streamtrack.ellipses import ellipse_area
from streamtrack.simulation.camera import Camera
from streamtrack.simulation.culture import Cells, Culture
from streamtrack.simulation.observer import Observer, share_in_view
from streamtrack.simulation.scene import Flaws, Optics, Scene

VISIBLE_SHARE = 0.2
"""How much of a nucleus must be in the picture for it to count."""


@dataclass(frozen=True, eq=False)
class Truth(Columns):
    """The cells in view. One that leaves and returns is a new track, as it is to any observer."""

    frame: Ints
    track_id: Ints
    parent_id: Ints
    centre_px: Floats


@dataclass(frozen=True, eq=False)
class Picture:
    image: Array
    labels: Ints
    """Holds true track ids."""
    truth: Truth


@dataclass(frozen=True, eq=False)
class Observation:
    detections: Detections
    truth: Truth
    members: Ints
    """(K, 2): each detection with each true track that it shows, or shows a part of."""


def pictures(scene: Scene, optics: Optics | None = None) -> Iterator[Picture]:
    culture, camera, register = Culture(scene), Camera(scene, optics or Optics()), _Register()
    for index in itertools.count():
        cells = culture.cells
        image, rows = camera.expose(cells, index, culture.stage_px)
        area = np.bincount(rows.ravel(), minlength=len(cells) + 1)[1:]
        visible = np.flatnonzero(area >= VISIBLE_SHARE * ellipse_area(cells.covariance_px2()))
        truth = register.enter(index, cells[visible])
        track_of_row = np.zeros(len(cells) + 1, np.int32)
        track_of_row[visible + 1] = truth.track_id
        yield Picture(image, track_of_row[rows], truth)
        culture.advance()


def observations(scene: Scene, flaws: Flaws | None = None) -> Iterator[Observation]:
    """What a fallible detector would report. No pixel is drawn, so ten thousand cells are quick."""
    culture, register, observer = Culture(scene), _Register(), Observer(scene, flaws or Flaws())
    for index in itertools.count():
        cells = culture.cells
        cells = cells[(share_in_view(cells, scene.shape) >= VISIBLE_SHARE).nonzero()[0]]
        truth = register.enter(index, cells)
        detections, members = observer.observe(cells)
        yield Observation(detections, truth, np.column_stack([members[:, 0], truth.track_id[members[:, 1]]]))
        culture.advance()


class _Register:
    """Gives track ids to the cells in view."""

    def __init__(self) -> None:
        self._in_view: dict[int, tuple[int, int]] = {}
        self._ids = itertools.count(1)

    def enter(self, index: int, cells: Cells) -> Truth:
        before, names = self._in_view, cells.name.tolist()
        mothers, sisters = np.unique(cells.mother, return_counts=True)
        parents = {mother: before[mother][0] for mother in mothers[sisters == 2].tolist() if mother in before}
        self._in_view = {
            name: before.get(name) or (next(self._ids), parents.get(mother, 0))
            for name, mother in zip(names, cells.mother.tolist(), strict=True)
        }
        track, parent = np.array(list(self._in_view.values()), np.int64).reshape(-1, 2).T
        return Truth(np.full(len(cells), index), track, parent, cells.centre_px)
