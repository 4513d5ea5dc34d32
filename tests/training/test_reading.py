import cv2
import numpy as np
import pytest
import tifffile

from streamtrack import StreamtrackError
from streamtrack.sources.axes import Choice
from streamtrack.training.datasets import read_data


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    (tmp_path / "masks").mkdir()
    return tmp_path


def test_a_tinted_jpeg_is_grey_and_a_merge_of_colours_needs_its_channel(folder, shots):
    grey = cv2.convertScaleAbs(shots[0].image, alpha=0.25)
    tifffile.imwrite(folder / "masks/a.tif", shots[0].labels)
    cv2.imwrite(folder / "images/a.jpg", np.dstack([grey // 4, grey, grey // 2]))
    assert np.abs(read_data(folder)[0].pictures[0].image - grey.astype(int)).mean() < 2

    cv2.imwrite(folder / "images/a.jpg", np.dstack([0 * grey, grey, grey[::-1]]))
    with pytest.raises(StreamtrackError, match="channel="):
        read_data(folder)
    assert np.abs(read_data(folder, Choice(channel="green"))[0].pictures[0].image - grey.astype(int)).mean() < 3


@pytest.mark.parametrize("axes", [None, "ZYX"])
def test_a_volume_is_learned_plane_by_plane_at_the_width_of_its_cells(folder, axes):
    z, y, x = np.ogrid[:9, :40, :50]
    ball = ((3 * (z - 4)) ** 2 + (y - 20) ** 2 + (x - 25) ** 2 < 100).astype(np.uint16)
    tifffile.imwrite(folder / "images/a.tif", 100 + 500 * ball, imagej=bool(axes), metadata=axes and {"axes": axes})
    tifffile.imwrite(folder / "masks/a.tif", 7 * ball)
    pictures = read_data(folder)[0].pictures
    np.testing.assert_equal([picture.outlines for picture in pictures], ball)
    assert pictures[1].diameter_px == pytest.approx(20, rel=0.03)

    tifffile.imwrite(folder / "masks/a.tif", 7 * ball.max(axis=0))
    with pytest.raises(StreamtrackError, match="z="):
        read_data(folder)
    (projected,) = read_data(folder, Choice(z="max"))[0].pictures
    np.testing.assert_equal(projected.image, 100 + 500 * ball.max(axis=0))


def test_labels_beyond_sixteen_bits_stay_apart(folder, shots):
    tifffile.imwrite(folder / "images/a.tif", shots[0].image)
    tifffile.imwrite(folder / "masks/a.tif", shots[0].labels * 2**16)
    assert read_data(folder)[0].pictures[0].outlines.max() == len(shots[0].truth)
