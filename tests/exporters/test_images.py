"""Raw images and previews never stand in for each other."""

import shutil

import numpy as np
import pytest
import tifffile
from streamtrack_exporters.napari_reader import read

from streamtrack import StreamtrackError, export, track
from tests.scenes import discs, division_at

MOVIE = np.array([1000 + 3000 * (discs(cells, (250, 150)) > 0) + t for t, cells in enumerate(division_at(3, 5))], "u2")


@pytest.fixture
def run(tmp_path):
    (tmp_path / "frames").mkdir()
    for t in (0, 1, 2, 4):
        tifffile.imwrite(tmp_path / "frames" / f"t{t:03d}.tif", MOVIE[t])
    return track(tmp_path / "frames", tmp_path / "run", detector=lambda image: (image > 2000).astype(np.uint8))


def test_a_frame_that_was_never_taken_is_black(run, tmp_path):
    export(run, "imagej", tmp_path / "out.tif")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out.tif"), np.insert(MOVIE[[0, 1, 2, 4]], 3, 0, axis=0))


def test_a_replaced_frame_is_refused_by_its_number(run, tmp_path):
    tifffile.imwrite(tmp_path / "frames" / "t002.tif", MOVIE[2, ::-1])
    with pytest.raises(StreamtrackError, match="no longer has frame 2 of position 0"):
        export(run, "imagej", tmp_path / "out.tif")
    assert not (tmp_path / "out.tif").exists()


def test_an_archived_frame_is_refused_and_napari_shows_its_preview_apart(run, tmp_path):
    (tmp_path / "frames" / "t000.tif").unlink()
    with pytest.raises(StreamtrackError, match="no longer has frame 0"):
        export(run, "imagej", tmp_path / "out.tif")
    raw, preview = read(str(run.path))[:2]
    assert np.asarray(raw.data).max(axis=(1, 2)).tolist() == [0, 4001, 4002, 0, 4004]
    assert np.asarray(preview.data).max(axis=(1, 2)).tolist() == [255, 255, 255, 0, 255]


def test_without_a_source_all_frames_are_previews_and_the_file_says_so(run, tmp_path):
    shutil.rmtree(tmp_path / "frames")
    export(run, "imagej", tmp_path / "out.tif")
    with tifffile.TiffFile(tmp_path / "out.tif") as tiff:
        assert tiff.asarray().max(axis=(1, 2)).tolist() == [255, 255, 255, 0, 255]
        assert "previews" in tiff.imagej_metadata["Info"]
