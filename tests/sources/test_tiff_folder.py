import numpy as np
import pytest
import tifffile

from streamtrack import StreamtrackError
from streamtrack.sources.opening import open_source
from streamtrack.sources.source import Watch
from tests.scenes import save_tiffs, save_zarr

MOVIE = [np.full((16, 24), value, np.uint16) for value in range(1, 9)]


def read(path, labels=None, channel=None, watch=None):
    frames = open_source(path, labels, None, channel, None).frames(0, watch or Watch())
    return {frame.index: frame.image[0, 0] if frame.image is not None else None for frame in frames}


@pytest.mark.parametrize(
    ("names", "indices"),
    [
        (["t1.tif", "t2.tif", "t10.tif"], [0, 1, 9]),
        (["W2--T00009--Z0.TIF", "W2--T00010--Z0.tiff", "W2--T00011--Z0.tif"], [0, 1, 2]),
        (["0min.tif", "5min.tif", "10min.tif", "20min.tif"], [0, 1, 2, 4]),
        (["f1_120s.tif", "f2_241s.tif", "f3_359s.tif"], [0, 1, 2]),
        (["1700000000.tif", "1700000301.tif", "1700000599.tif"], [0, 1, 2]),
        (["a_0030.tif", "a_0100.tif", "a_0130.tif", "a_0230.tif"], [0, 1, 2, 4]),
        (["0s.tif", "9s.tif", "18s.tif", "28s.tif"], [0, 1, 2, 3]),
        (["V1_A1_00d20h00m.tif", "V1_A1_01d00h00m.tif", "V1_A1_01d08h00m.tif"], [0, 1, 3]),
        (["0.5h.tif", "1h.tif", "1.5h.tif"], [0, 1, 2]),
        (["20240131_235501.tif", "20240201_000000.tif", "20240201_000502.tif"], [0, 1, 2]),
        (["only.tif"], [0]),
    ],
)
def test_files_are_ordered_and_spaced_by_their_numbers(names, indices, tmp_path):
    assert read(save_tiffs(tmp_path, MOVIE, names)) == {index: k + 1 for k, index in enumerate(indices)}


def test_stray_files_are_passed_over(tmp_path):
    save_tiffs(tmp_path, MOVIE[:3])
    save_tiffs(tmp_path, MOVIE, ["overview.tif"])
    (tmp_path / "._t000.tif").write_text("resource fork")
    (tmp_path / "Thumbs.db").touch()
    watch = Watch()
    assert read(tmp_path, watch=watch) == {0: 1, 1: 2, 2: 3}
    assert "overview.tif" in watch.warnings[0]


@pytest.mark.parametrize("second", ["c2", "gfp"])
def test_two_series_are_never_interleaved_and_a_pattern_picks_one(second, tmp_path):
    save_tiffs(tmp_path, MOVIE, [f"t{t}_{channel}.tif" for t in range(3) for channel in ("c1", second)])
    with pytest.raises(StreamtrackError, match="more than one series"):
        read(tmp_path)
    assert read(tmp_path / f"*_{second}.tif") == {0: 2, 1: 4, 2: 6}


def test_compressed_files_with_channels(tmp_path):
    for t in range(2):
        planes = np.stack(MOVIE[2 * t : 2 * t + 2])
        tifffile.imwrite(tmp_path / f"{t}.tif", planes, compression="lzw", metadata={"axes": "CYX"})
    assert read(tmp_path, channel="1") == {0: 2, 1: 4}
    with pytest.raises(StreamtrackError, match="--channel"):
        read(tmp_path)


def test_labels_are_paired_with_images_by_frame(tmp_path):
    images = save_tiffs(tmp_path / "images", MOVIE, ["t1.tif", "t2.tif", "t4.tif"])
    assert read(images, save_zarr(tmp_path / "labels.zarr", MOVIE[:4])) == {0: 1, 1: 2, 2: None, 3: 3}
    with pytest.raises(StreamtrackError, match="span 4 frames but the labels 3"):
        read(images, save_tiffs(tmp_path / "fewer", MOVIE[:3]))


def test_last_frames_without_cells_are_frames_if_their_images_show_it(tmp_path):
    labels = save_zarr(tmp_path / "labels.zarr", [MOVIE[0], MOVIE[0] * 0, MOVIE[0] * 0])
    assert read(save_tiffs(tmp_path / "images", MOVIE[:3]), labels) == {0: 1, 1: 2, 2: 3}
