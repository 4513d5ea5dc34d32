"""Work on runs of pixels gives what the same work on whole images gives."""

import numpy as np
import pytest
from scipy import ndimage

from streamtrack import Detections
from streamtrack.masks import Masks, overlaps
from streamtrack.measures import Measures
from streamtrack.painting import ellipse_runs, paint_ellipses, unshared_ellipse_masks
from streamtrack.reasons import end_reasons, start_reasons
from streamtrack.rings import GAP_DIAMETERS, RING_DIAMETERS, rings_around

SHAPES = [(70, 90), (3, 40, 50)]


def ragged_labels(seed, shape):
    """Objects with holes, bays and loose pieces, which touch each other and the edges."""
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.normal(size=shape), rng.uniform(1, 5))
    pieces = ndimage.label(field > np.quantile(field, rng.uniform(0.6, 0.95)))[0]
    return np.where(pieces > 0, pieces % 5 + 1 + 5 * (np.arange(shape[-1]) > 30), 0)


def grown(mask, pixels):
    for step in range(pixels):
        element = ndimage.generate_binary_structure(2, 1 + step % 2)
        mask = ndimage.binary_dilation(mask, element.reshape((1,) * (mask.ndim - 2) + (3, 3)))
    return mask


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", range(8))
def test_a_ring_is_what_only_its_own_object_reaches_beyond_the_gap(seed, shape):
    labels = ragged_labels(seed, shape)
    masks, names = Masks.encode(labels)
    area = masks.total(masks.length)
    sections = np.mean([(labels == name).reshape(-1, *shape[-2:]).any(axis=(1, 2)).sum() for name in names])
    diameter = np.sqrt(4 / np.pi * np.median(area) / sections)
    gap = max(1, round(GAP_DIAMETERS * diameter))
    reached = np.array([grown(labels == name, max(gap + 1, round(RING_DIAMETERS * diameter))) for name in names])
    is_ring = (reached.sum(axis=0) == 1) & ~grown(labels > 0, gap)

    rings, occupied = rings_around(masks, area, shape)
    np.testing.assert_equal(rings.paint(names, shape), np.where(is_ring, names[reached.argmax(axis=0)], 0))
    np.testing.assert_equal(occupied, reached.any(axis=0))


@pytest.mark.parametrize("dtype", ["u1", "u2", "i4", "f4"])
def test_sums_are_exact_for_every_type_of_pixel(dtype):
    image = np.random.default_rng(0).integers(60_000, 65_536, (400, 300)).astype(dtype)
    cells = Detections.from_labels(np.kron(np.arange(12).reshape(4, 3), np.pad(np.ones((80, 80), int), 10)))
    measures = Measures.of(cells.masks, cells.centre_px, cells.area_px, cells.shape, [image])
    rings = rings_around(cells.masks, cells.area_px, cells.shape)[0]
    for masks, total in ((cells.masks, measures.total), (rings, measures.ring_total)):
        expected = ndimage.sum_labels(image.astype(float), masks.paint(cells.label, cells.shape), cells.label)
        np.testing.assert_equal(total[:, 0], expected)


@pytest.mark.parametrize("shape", SHAPES)
def test_overlaps_count_the_pixels_that_shifted_objects_share(shape):
    first, second = ragged_labels(1, shape), ragged_labels(2, shape)
    (first_masks, first_names), (second_masks, second_names) = Masks.encode(first), Masks.encode(second)
    shift = [1, -4, 7][-len(shape) :]
    shared = overlaps(first_masks.shifted(np.tile(shift, (len(first_masks), 1)), shape), second_masks)
    moved = ndimage.shift(first, shift, order=0)
    pairs, counts = np.unique(np.array([moved, second])[:, (moved > 0) & (second > 0)], axis=1, return_counts=True)
    assert len(counts) > 3
    np.testing.assert_equal([first_names[shared.first], second_names[shared.second], shared.pixels], [*pairs, counts])


@pytest.mark.parametrize("shape", [(40, 50), (9, 20, 25)])
def test_ellipses_cover_the_pixels_whose_centres_they_hold(shape):
    rng = np.random.default_rng(0)
    centre = rng.uniform(0, np.array(shape) - 1, (12, len(shape)))
    spread = rng.normal(size=(12, len(shape), len(shape))) * 2
    covariance = spread @ spread.transpose(0, 2, 1) + np.eye(len(shape))
    offset = np.moveaxis(np.indices(shape), 0, -1)[..., None, :] - centre
    depth = np.einsum("...ni,nij,...nj->...n", offset, np.linalg.inv(covariance), offset)
    covers = (depth <= len(shape) + 2).sum(axis=-1)
    deepest = depth.argmin(axis=-1) + 1
    assert covers.max() > 1
    np.testing.assert_equal(paint_ellipses(centre, covariance, shape), np.where(covers > 0, deepest, 0))
    unshared = unshared_ellipse_masks(centre, covariance, shape)
    np.testing.assert_equal(unshared.paint(np.arange(1, 13), shape), np.where(covers == 1, deepest, 0))


def test_an_outline_is_inside_and_no_ellipse_goes_without_a_pixel():
    centre = np.array([[10, 10], [2.4, 2.6], [-50, 5]])
    runs = ellipse_runs(centre, np.array([25 / 4, 1e-3, 1])[:, None, None] * np.eye(2), (20, 20))
    assert runs.total(runs.length).tolist() == [81, 1, 1]
    assert runs.start[-2:].tolist() == [2 * 20 + 3, 5]
    assert not paint_ellipses(centre[:0], np.zeros((0, 2, 2)), (4, 4)).any()


def test_each_reason_overrules_those_after_it():
    flags = np.triu(np.ones((6, 5), bool)).T
    assert end_reasons(*flags).tolist() == ["divided", "run ended", "fused", "died", "left", "lost"]
    assert start_reasons(*flags[2:, 2:]).tolist() == ["born", "first frame", "entered", "appeared"]
