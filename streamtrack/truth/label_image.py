"""An annotated label image, held compactly."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from streamtrack.columns import Array, Floats, Ints
from streamtrack.masks import Masks


class Covered(NamedTuple):
    """The annotated objects that a result covers, with one entry for each in every field."""

    objects: Ints
    """Indices into the objects of the annotated image."""
    result_labels: Ints
    """The label of the result that covers each of them."""
    iou: Floats
    """The intersection over union of the two."""


@dataclass(frozen=True, eq=False)
class LabelImage:
    """The objects of a label image, in the order of their labels.

    The pixels are run-length encoded, so that the annotations of a whole movie fit in memory.
    """

    masks: Masks
    labels: Ints
    area_px: Floats
    centre_px: Floats
    covariance_px2: Floats
    shape: tuple[int, ...]

    @classmethod
    def of(cls, image: Array) -> Self:
        """Encode and measure the objects of a label image."""
        masks, labels = Masks.encode(image)
        return cls(masks, labels.astype(np.int64), *masks.moments(image.shape), image.shape)

    def pixels(self) -> Array:
        """Return the label image as an array."""
        return self.masks.paint(self.labels.astype(np.uint32), self.shape)

    def covered_by(self, result: Array) -> Covered:
        """Match a result's label image by the challenge's rule: one label must cover over half of an object."""
        result_pixels = result.reshape(-1)
        object_at_pixel = self.masks.owner.repeat(self.masks.length).astype(np.int64)
        label_at_pixel = result_pixels[self.masks.pixels()]
        # Each pair of an object and a label is packed into one number, which is much quicker to count.
        pairs, shared_px = np.unique(object_at_pixel << 32 | label_at_pixel, return_counts=True)
        objects = pairs >> 32
        labels = pairs & 0xFFFFFFFF

        is_match = (labels > 0) & (2 * shared_px > self.area_px[objects])
        objects = objects[is_match]
        labels = labels[is_match]
        shared_px = shared_px[is_match]
        result_area_px = np.bincount(result_pixels[result_pixels > 0])
        union_px = self.area_px[objects] + result_area_px[labels] - shared_px
        return Covered(objects, labels, shared_px / union_px)
