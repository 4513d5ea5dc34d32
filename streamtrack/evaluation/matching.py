"""Which result covers which annotation, by the challenge's rule: over half of the annotation's pixels."""

from dataclasses import dataclass, field

import numpy as np

from streamtrack.columns import Array, Floats, Ints
from streamtrack.masks import Masks


@dataclass(frozen=True, eq=False)
class Marked:
    """The objects of one annotated label image, kept as runs so that a whole movie fits in memory."""

    masks: Masks
    labels: Ints
    area_px: Floats
    centre_px: Floats
    covariance_px2: Floats
    shape: tuple[int, ...]

    @classmethod
    def of(cls, image: Array) -> "Marked":
        masks, labels = Masks.encode(image)
        return cls(masks, labels.astype(np.int64), *masks.moments(image.shape), image.shape)

    def cover(self, result: Array) -> tuple[Ints, Ints, Floats]:
        """Indices of the covered objects, the result label on each, and each pair's intersection over union."""
        owner, pixels = self.masks.owner.repeat(self.masks.length).astype(np.int64), result.reshape(-1)
        pairs, shared = np.unique(owner << 32 | pixels[self.masks.pixels()], return_counts=True)
        index, label = pairs >> 32, pairs & 0xFFFFFFFF
        covered = (label > 0) & (2 * shared > self.area_px[index])
        index, label, shared = index[covered], label[covered], shared[covered]
        return index, label, shared / (self.area_px[index] + np.bincount(pixels[pixels > 0])[label] - shared)


@dataclass
class Matches:
    """One list per frame in each field, under the names that py-ctcmetrics reads."""

    labels_ref: list[list[int]] = field(default_factory=list)
    labels_comp: list[list[int]] = field(default_factory=list)
    mapped_ref: list[list[int]] = field(default_factory=list)
    mapped_comp: list[list[int]] = field(default_factory=list)
    ious: list[list[float]] = field(default_factory=list)

    def add(self, marked: Marked, result: Array, labels: Ints) -> None:
        index, covering, ious = marked.cover(result)
        self.labels_ref.append(marked.labels.tolist())
        self.labels_comp.append(sorted(labels.tolist()))
        self.mapped_ref.append(marked.labels[index].tolist())
        self.mapped_comp.append(covering.tolist())
        self.ious.append(ious.tolist())
