"""Endless simulated time-lapses, as pictures or as detections, each frame with its truth."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from streamtrack.columns import Array, Columns, Floats, Ints
from streamtrack.detections import Detections
from streamtrack.ellipses import ellipse_area
from streamtrack.simulation.bodies import Bodies, Snapshot
from streamtrack.simulation.camera import Camera
from streamtrack.simulation.culture import Culture
from streamtrack.simulation.embryo import Embryo
from streamtrack.simulation.flawed_detector import FlawedDetector, share_in_view
from streamtrack.simulation.flawed_masks import outlined
from streamtrack.simulation.rods import Rods
from streamtrack.simulation.scene import Flaws, Optics, Scene
from streamtrack.simulation.sheet import Sheet
from streamtrack.simulation.yeast import Yeast

Population = Scene | Sheet | Rods | Yeast | Embryo
"""The settings of any kind of simulated cells."""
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
    """One simulated frame as a camera would take it, with its ground truth."""

    image: Array
    labels: Ints
    """A label image in which each cell has its true track id."""
    truth: Truth


@dataclass(frozen=True, eq=False)
class Observation:
    """One simulated frame as a detector would report it, with its ground truth."""

    detections: Detections
    truth: Truth
    members: Ints
    """(K, 2): each detection with each true track that it shows, or shows a part of."""
    fragments: dict[int, int]
    """For each true track in view that is a piece of a dead cell, that cell's track."""


def pictures(scene: Scene, optics: Optics | None = None) -> Iterator[Picture]:
    """Simulate an endless movie of fluorescent nuclei."""
    culture = Culture(scene)
    camera = Camera(scene, optics or Optics())
    numbering = _TrackNumbering()
    for index in itertools.count():
        image, rows = camera.expose(culture.cells, index, culture.stage_px)
        labels, truth = _true_labels(rows, culture.cells.bodies(), numbering, index)
        yield Picture(image, labels, truth)
        culture.advance()


def snapshots(population: Population) -> Iterator[Snapshot]:
    """The true cells of each frame."""
    if not isinstance(population, Scene):
        yield from population.snapshots()
        return
    culture = Culture(population)
    while True:
        yield culture.snapshot()
        culture.advance()


def label_images(population: Population) -> Iterator[tuple[Ints, Truth]]:
    """For each frame, a label image that holds the true track ids, and the truth."""
    numbering = _TrackNumbering()
    for index, snapshot in enumerate(snapshots(population)):
        yield _true_labels(snapshot.outlines(), snapshot.bodies, numbering, index)


def _true_labels(rows: Ints, bodies: Bodies, numbering: "_TrackNumbering", index: int) -> tuple[Ints, Truth]:
    """Turn an image of row numbers plus 1 into one of true track ids. Cells that are hardly in view are left out."""
    area_px = np.bincount(rows.ravel(), minlength=len(bodies) + 1)[1:]
    visible = np.flatnonzero(area_px >= VISIBLE_SHARE * ellipse_area(bodies.covariance_px2))
    truth = numbering.truth_of(index, bodies[visible])
    track_of_row = np.zeros(len(bodies) + 1, np.int32)
    track_of_row[visible + 1] = truth.track_id
    return track_of_row[rows], truth


def observations(population: Population, flaws: Flaws | None = None, masks: bool = False) -> Iterator[Observation]:
    """Yield what a detector with these flaws would report of each frame, as ellipses or with masks.

    No picture is drawn, so ellipses are quick even for ten thousand cells.
    """
    flaws = flaws or Flaws()
    numbering = _TrackNumbering()
    rng = np.random.default_rng([population.seed, 9])
    detector = None
    for index, snapshot in enumerate(snapshots(population)):
        if detector is None:
            detector = FlawedDetector(snapshot.shape, population.diameter_px, flaws, population.seed)
        visible = np.flatnonzero(share_in_view(snapshot.bodies, snapshot.shape) >= VISIBLE_SHARE)
        cells = snapshot.bodies[visible]
        truth = numbering.truth_of(index, cells)
        detections, members = detector.observe(cells)
        if masks:
            shown = np.column_stack([members[:, 0], visible[members[:, 1]]])
            if not flaws.size_noise and not flaws.merge_rounding:  # the true outlines serve, merged and split
                snapshot = replace(snapshot, labels=snapshot.outlines())
            wobble_px = flaws.jitter_diameters * population.diameter_px
            detections, kept = outlined(detections, shown, snapshot, wobble_px, rng)
            members = members[np.isin(members[:, 0], kept)]
            members[:, 0] = kept.searchsorted(members[:, 0])
        members = np.column_stack([members[:, 0], truth.track_id[members[:, 1]]])
        yield Observation(detections, truth, members, numbering.fragments)


class _TrackNumbering:
    """Gives track ids to the cells in view."""

    def __init__(self) -> None:
        self._in_view: dict[int, tuple[int, int]] = {}
        """The track id and the parent id of each cell in the last frame, by its cell id."""
        self._ids = itertools.count(1)
        self.fragments: dict[int, int] = {}
        """For each track in view that is a piece of a dead cell, that cell's track."""

    def truth_of(self, index: int, cells: Bodies) -> Truth:
        """Give track ids to the cells of the next frame. A division counts only if both daughters are in view."""
        before = self._in_view
        mothers, daughter_count = np.unique(cells.mother_id, return_counts=True)
        divided = [mother for mother in mothers[daughter_count == 2].tolist() if mother in before]
        track_of_mother = {mother: before[mother][0] for mother in divided}
        self._in_view = {}
        for cell_id, mother in zip(cells.cell_id.tolist(), cells.mother_id.tolist(), strict=True):
            self._in_view[cell_id] = before.get(cell_id) or (next(self._ids), track_of_mother.get(mother, 0))
        track_id, parent_id = np.array(list(self._in_view.values()), np.int64).reshape(-1, 2).T

        fragments = {}
        for piece, dead in zip(track_id.tolist(), cells.fragment_of.tolist(), strict=True):
            if dead:
                fragments[piece] = before[dead][0] if dead in before else self.fragments.get(piece, 0)
        self.fragments = fragments
        return Truth(np.full(len(cells), index), track_id, parent_id, cells.centre_px)
