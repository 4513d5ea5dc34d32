"""What a matcher returns: which of a result's cells stands for which true cell."""

from dataclasses import dataclass, field
from typing import Any

from streamtrack.columns import Array, Floats, Ints
from streamtrack.truth.label_image import LabelImage

Scores = dict[str, Any]
"""Scores by name, as `--json` prints them. Scores are fractions, counts are whole, and None means nothing to score."""
Node = tuple[int, int]
"""One cell in one frame: the frame and the cell's label."""


@dataclass
class Matches:
    """The matched cells, with one list for each frame in every field.

    The fields have the names that py-ctcmetrics reads: "ref" is the ground truth, and "comp" the computed result.
    """

    labels_ref: list[list[int]] = field(default_factory=list)
    """The labels of all true cells."""
    labels_comp: list[list[int]] = field(default_factory=list)
    """The labels of all cells of the result."""
    mapped_ref: list[list[int]] = field(default_factory=list)
    """The labels of the true cells that are matched."""
    mapped_comp: list[list[int]] = field(default_factory=list)
    """The result's label for each of `mapped_ref`. One that covers several true cells is repeated."""
    ious: list[list[float]] = field(default_factory=list)
    """The intersection over union of each match."""

    def add_frame(self, truth: LabelImage, result: Array, result_labels: Ints) -> None:
        """Match the next frame, given the result as a label image."""
        covered = truth.covered_by(result)
        self.labels_ref.append(truth.labels.tolist())
        self.labels_comp.append(sorted(result_labels.tolist()))
        self.mapped_ref.append(truth.labels[covered.objects].tolist())
        self.mapped_comp.append(covered.result_labels.tolist())
        self.ious.append(covered.iou.tolist())


@dataclass(frozen=True, eq=False)
class LabelledCells:
    """The ground truth or the result, labelled as the challenge's measures need: no label skips a frame.

    Frames are counted among those that are scored.
    """

    tracks: Ints
    """The table of tracks (see `truth.lineage`), with labels in place of ids."""
    track_ids: dict[int, int]
    """The track id that the user knows, for each label."""
    labels: list[Ints]
    """The labels in each frame."""
    centres_px: list[Floats]
    """The centres in each frame, in the order of `labels`."""

    def centre_of(self, node: Node) -> Floats:
        """Return where a cell is."""
        frame, label = node
        centre_px: Floats = self.centres_px[frame][(self.labels[frame] == label).argmax()]
        return centre_px


@dataclass(frozen=True, eq=False)
class Matching:
    """A result matched to the ground truth."""

    truth: LabelledCells
    result: LabelledCells
    matches: Matches
    frames: Ints
    """The movie's frame number for each frame that is scored."""
    scores: Scores
    """The scores whose definition depends on how cells are matched, such as MOTA and SEG."""
