"""The cells seen in one frame."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from streamtrack.columns import Array, Floats, Ints
from streamtrack.ellipses import determinant, ellipse_area, round_covariance
from streamtrack.errors import StreamtrackError, option
from streamtrack.masks import Masks
from streamtrack.measures import Measures, background_level
from streamtrack.specks import without_specks

if TYPE_CHECKING:
    import pyarrow as pa

UNSCORED = 0.95
"""The score of a detection that came without one."""
SCATTERED = 0.1
"""A label that covers less than this share of its ellipse is no cell."""
MOST_CELLS = 1_000_000
"""The most detections in a frame. The linker's window of so many takes over 10 GB."""


def require_linkable(count: int, where: str) -> None:
    """Refuse a frame with more detections than can be linked. `where` names it in the message."""
    if count > MOST_CELLS:
        raise StreamtrackError(
            f"{where} has {count:,} detections, and at most {MOST_CELLS:,} can be linked. "
            "Check that they are cells and not noise, or track parts of the field as separate positions."
        )


@dataclass(frozen=True, eq=False)
class Detections:
    """The objects that were found in one frame, each as an ellipse with a score.

    Make them with `from_labels`, `from_points` or `from_ellipses`. Coordinates are (y, x) or (z, y, x).
    Measurements are sums, so those of two detections add up. NaN means not measured.
    """

    centre_px: Floats
    """(N, D): the centre of each object."""
    covariance_px2: Floats
    """(N, D, D): the covariance of each object's pixels, which gives its ellipse."""
    score: Floats
    """How sure the detector is of each object, from 0 to 1."""
    area_px: Floats
    """The number of each object's pixels, or voxels."""
    intensity_sum: Floats
    """The sum of each object's raw pixels."""
    background_sum: Floats
    """What the same pixels would sum to without the cell."""
    label: Ints
    """The object's value in the label image that it came from, else 0."""
    shape: tuple[int, ...] | None = None
    """The shape of the frame. Without it the linker cannot tell where cells may enter and leave."""
    masks: Masks | None = None
    """The objects' pixels, if they are known."""
    measures: Measures | None = None
    """The objects' intensities in every channel, if they were measured."""
    carried: "pa.Table | None" = None
    """The further columns of the table that they came from, with a row for each."""

    def __post_init__(self) -> None:
        for array in self.arrays().values():
            array.setflags(write=False)

    def __len__(self) -> int:
        return len(self.score)

    def arrays(self) -> dict[str, Array]:
        """The fields that have one entry per detection."""
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def subset(self, index: Ints) -> Self:
        """The detections with these indices, with their masks, measures and carried columns."""
        masks = self.masks
        if masks is not None:
            owner = np.full(len(self), -1, np.int32)
            owner[index] = np.arange(len(index))
            masks = masks.with_columns(owner=owner[masks.owner])
            masks = masks[masks.owner >= 0]
        arrays = {name: array[index] for name, array in self.arrays().items()}
        measures = None if self.measures is None else self.measures[index]
        carried = None if self.carried is None else self.carried.take(np.arange(len(self))[index])
        return type(self)(**arrays, shape=self.shape, masks=masks, measures=measures, carried=carried)

    @classmethod
    def from_ellipses(
        cls,
        centre_px: ArrayLike,
        covariance_px2: ArrayLike,
        score: ArrayLike = UNSCORED,
        shape: tuple[int, ...] | None = None,
    ) -> Self:
        """Make detections from centres (N, D) and the covariances of the filled shapes: (N, D, D), or one for all."""
        centre = np.array(centre_px, float)
        covariance = np.array(covariance_px2, float)
        if centre.shape == (0,):
            centre = centre.reshape(0, covariance.shape[-1])
        if centre.ndim != 2 or centre.shape[1] not in (2, 3) or not np.isfinite(centre).all():
            raise StreamtrackError(f"Centres must be finite and of shape (N, 2) or (N, 3); got {centre.shape}.")
        count, ndim = centre.shape
        if covariance.shape not in ((ndim, ndim), (count, ndim, ndim)):
            raise StreamtrackError(f"Expected {count} covariances of {ndim}x{ndim}; got {covariance.shape}.")
        covariance = np.broadcast_to(covariance, (count, ndim, ndim)).copy()
        minors = covariance[:, 0, 0], determinant(covariance[:, :2, :2]), determinant(covariance)
        if not all(((minor > 0) & (minor < np.inf)).all() for minor in minors):
            raise StreamtrackError("Covariances must be finite and positive definite: every axis needs a length.")
        scores = np.array(score, float)
        if scores.shape not in ((), (count,)) or not ((scores >= 0) & (scores <= 1)).all():
            raise StreamtrackError("Scores must lie between 0 and 1, one for all or one per detection.")
        if shape is not None and len(shape) != ndim:
            raise StreamtrackError(f"The centres have {ndim} coordinates, but the frame's shape is {shape}.")
        return cls(
            centre_px=centre,
            covariance_px2=covariance,
            score=np.full(count, scores),
            area_px=ellipse_area(covariance),
            intensity_sum=np.full(count, np.nan),
            background_sum=np.full(count, np.nan),
            label=np.zeros(count, np.int64),
            shape=shape,
        )

    @classmethod
    def from_points(cls, centre_px: ArrayLike, diameter_px: float, shape: tuple[int, ...] | None = None) -> Self:
        """Make detections from the centres (N, D) of round cells that all have this diameter."""
        if np.ndim(diameter_px) or not diameter_px > 0:
            raise StreamtrackError(f"The diameter must be one number above 0; got {diameter_px!r}.")
        ndim = np.shape(centre_px)[-1] or len(shape or "yx")
        return cls.from_ellipses(centre_px, round_covariance(diameter_px, ndim), shape=shape)

    @classmethod
    def from_labels(cls, labels: ArrayLike, image: ArrayLike | None = None) -> Self:
        """Make detections from a 2D or 3D image in which 0 is background and each cell has its own whole number.

        A binary mask (of 1, 255 or 65535) is split into its connected pieces.
        A small piece of a label that lies away from the rest is a stray speck, and is left out.
        `image` adds brightness, which helps linking.
        """
        labels = np.asarray(labels)
        if labels.ndim not in (2, 3) or not labels.size or labels.dtype.kind not in "buif":
            raise StreamtrackError(
                f"Labels must be a 2D or 3D array of numbers; got {labels.dtype} of shape {labels.shape}."
            )
        masks, values = Masks.encode(labels)
        if not ((values > 0) & (values % 1 == 0)).all():
            raise StreamtrackError(
                "The labels hold negative or fractional values. Give masks in which 0 is background and "
                "each cell has its own whole number."
            )
        if len(values) == 1 and values[0] in (1, 255, 65535):
            from scipy import ndimage

            masks, pieces = Masks.encode(ndimage.label(labels, np.ones((3,) * labels.ndim))[0])
            values = values.repeat(len(pieces))
        require_linkable(len(values), "A label image")
        score = np.full(len(values), UNSCORED)
        detections = cls.from_masks(masks, labels, image, score, values.astype(np.int64))
        cleaned = without_specks(masks, detections._filled_share(), labels.shape)
        if cleaned is not masks:
            detections = cls.from_masks(cleaned, labels, image, score, detections.label)
        if 2 * np.count_nonzero(detections._filled_share() < SCATTERED) > len(detections):
            raise StreamtrackError(
                "The labels look like a picture: most values are scattered over the frame. Give masks in "
                "which 0 is background and each cell has its own whole number."
            )
        return detections

    def _filled_share(self) -> Floats:
        """How much of its ellipse each object covers: 1 for a true ellipse, and little for scattered pixels."""
        return self.area_px / ellipse_area(self.covariance_px2)

    @classmethod
    def from_masks(cls, masks: Masks, occupied: Array, image: ArrayLike | None, score: Floats, label: Ints) -> Self:
        """Make detections by measuring run-length encoded masks. Most callers want `from_labels` instead.

        `occupied` has the shape of the frame, and is not zero on any of the objects. `score` and `label` have one
        entry for each object.
        """
        area, centre, covariance = masks.moments(occupied.shape)
        intensity = np.full(len(area), np.nan)
        background = np.full(len(area), np.nan)
        if image is not None:
            image = np.asarray(image)
            if image.shape != occupied.shape:
                raise StreamtrackError(
                    f"The image has shape {image.shape} but its labels have {occupied.shape}. "
                    f"Give labels that were made from these images, and {option('--z')} if only the images are stacks."
                )
            if len(area):
                intensity = masks.sums(image)
                background = area * background_level(image, occupied, centre, area)
        return cls(centre, covariance, score, area, intensity, background, label, occupied.shape, masks)
