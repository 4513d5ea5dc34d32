"""Arrays, DataFrames and .npy files are tracked as the same data in a store or a table is."""

import pickle
from pathlib import Path
from types import SimpleNamespace

import dask
import dask.array
import numpy as np
import pandas as pd
import pytest
import tifffile
import xarray
import zarr

from streamtrack import StreamtrackError, open_run, track
from streamtrack.analysis.export import export
from streamtrack.footage import PREVIEW
from streamtrack.review.run_backend import RunBackend
from streamtrack.sources.axes import Choice
from streamtrack.sources.finding import PositionCache, all_positions
from streamtrack.sources.given import as_images
from streamtrack.sources.opening import open_images
from streamtrack.sources.reader import Reader
from tests.scenes import assert_same_runs, discs, division_at, save_tiffs, save_zarr
from tests.sources.reading import read_all

SCENE = division_at(3, length=6)
LABELS = np.array([discs(cells) for cells in SCENE])
IMAGES = (LABELS > 0).astype(np.uint16) * 500 + 20
STACK = np.random.default_rng(0).integers(1, 999, (2, 4, 3, 16, 24), np.uint16)
"""Its axes are ptcyx."""
CELLS = pd.DataFrame(
    [(t, *cell) for t, cells in enumerate(SCENE) for cell in cells], columns=["frame", "y", "x", "diameter"]
)


def images_of(array, **choice):
    positions = all_positions(open_images(as_images(array, "source"), Choice(**choice)))
    return {name: [frame.image for frame in Reader(source)] for name, source in positions.items()}


@pytest.fixture(scope="module")
def from_stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    return track(save_zarr(folder / "i.zarr", IMAGES), folder / "run", labels=save_zarr(folder / "l.zarr", LABELS))


@pytest.mark.parametrize(
    "wrap", [np.asarray, list, dask.array.from_array, xarray.DataArray, lambda data: zarr.create_array({}, data=data)]
)
def test_each_kind_of_array_gives_its_frames(wrap):
    np.testing.assert_array_equal(images_of(wrap(STACK[0, :, 1]))["0"], STACK[0, :, 1])
    positions = images_of(wrap(STACK), axes="ptcyx", channel="2")
    np.testing.assert_array_equal([positions["0"], positions["1"]], STACK[:, :, 2])
    with pytest.raises(StreamtrackError, match=r'does not name its axes.*axes="tcyx"'):
        images_of(wrap(STACK[0]))


def test_an_xarray_is_read_by_its_dimensions_and_coordinates():
    coordinates = {
        "position": ["B2", "C3"],
        "time": pd.to_timedelta([0, 5, 10, 60], "min"),
        "channel": ["DAPI", "GFP", "RFP"],
        "x": ("x", 650 * np.arange(24), {"units": "nm"}),
    }
    array = xarray.DataArray(STACK, coordinates, ["position", "time", "channel", "y", "x"]).transpose().chunk()
    source = all_positions(open_images(as_images(array, "source"), Choice(channel="gfp")))["C3"]
    frames = list(reader := Reader(source))
    np.testing.assert_array_equal([frame.image for frame in frames], STACK[1, :, 1])
    np.testing.assert_array_equal(frames[2].channels["RFP"], STACK[1, 2, 2])
    assert [frame.time_s for frame in frames] == [0, 300, 600, 3600]
    calibration = reader.description.layout.calibration
    assert (calibration.pixel_size_um, calibration.interval_s) == pytest.approx((0.65, 300))
    with pytest.raises(StreamtrackError, match="does not name its axes"):
        images_of(xarray.DataArray(STACK[0, :, 0].T, dims=["x", "y", "exposure"]))


def test_a_lazy_array_is_computed_a_frame_at_a_time():
    computed = []

    def load(t):
        computed.append(t)
        return STACK[0, t % 4, 0]

    array = dask.array.stack([dask.array.from_delayed(dask.delayed(load)(t), (16, 24), np.uint16) for t in range(50)])
    reader = Reader(all_positions(open_images(as_images(array, "source"), Choice()))["0"], start=7)
    assert computed == []
    assert [next(reader).index, next(reader).index] == computed == [7, 8]


def test_a_position_is_opened_again_from_a_pickled_acquisition_and_its_name(tmp_path):
    for images in (STACK[:, :, 0], save_zarr(tmp_path / "m.zarr", STACK[:, :, 0])):
        acquisition = pickle.loads(pickle.dumps(open_images(as_images(images, "source"), Choice("ptyx"))))
        positions = PositionCache(acquisition)
        np.testing.assert_array_equal(next(Reader(positions.source("1"), start=2)).image, STACK[1, 2, 0])
        with pytest.raises(StreamtrackError, match="'2' cannot be seen"):
            next(Reader(positions.source("2")))


def test_arrays_resume_by_their_checksums_and_give_the_run_of_the_stores(from_stores, tmp_path):
    run = tmp_path / "run"
    track(IMAGES[:4], run, labels=LABELS[:4])
    with pytest.raises(StreamtrackError, match="source has changed: its frame 0"):
        track(IMAGES[:, ::-1], run, labels=LABELS)
    with pytest.raises(StreamtrackError, match="source was an array and is now"):
        track(save_tiffs(tmp_path / "frames", IMAGES), run, labels=LABELS)
    assert len(track(dask.array.from_array(IMAGES), run, labels=list(LABELS)).frames()) == 6
    assert_same_runs(track(IMAGES, tmp_path / "whole", labels=LABELS, axes="tyx"), from_stores)


def test_a_run_from_arrays_is_reviewed_and_exported_with_its_previews(tmp_path):
    track(IMAGES, tmp_path / "run", labels=LABELS)
    run = open_run(tmp_path / "run")
    page = RunBackend(run, "0")
    assert page.state()["channels"] == [PREVIEW]
    assert page.image(PREVIEW, 5).any()
    export(run, "labels", tmp_path / "labels")
    masks = np.array([frame.image for frame in read_all(tmp_path / "labels", kind="labels")["0"].values()])
    np.testing.assert_array_equal(masks > 0, LABELS > 0)
    export(run, "imagej", tmp_path / "images.tif")
    with tifffile.TiffFile(tmp_path / "images.tif") as tiff:
        assert "previews" in tiff.imagej_metadata["Info"]


def test_a_detector_that_works_in_place_leaves_the_array_alone(tmp_path):
    def segment(image):
        image[image == 20] = 0
        return image

    images = IMAGES[:2].copy()
    track(images, tmp_path / "run", detector=segment)
    np.testing.assert_array_equal(images, IMAGES[:2])


def test_a_dataframe_is_tracked_like_its_file_and_known_by_its_checksums(tmp_path):
    CELLS.to_csv(tmp_path / "cells.csv", index=False)
    expected = track(None, tmp_path / "file", detections=tmp_path / "cells.csv")
    as_from_trackpy = CELLS.set_index("frame", drop=False).assign(pixels=[np.ones((2, 2))] * len(CELLS))
    for name, table in {"plain": CELLS, "indexed": CELLS.set_index("frame"), "trackpy": as_from_trackpy}.items():
        before = table.columns.copy()
        assert_same_runs(track(None, tmp_path / name, detections=table), expected)
        assert table.columns.equals(before)
    assert_same_runs(track(None, tmp_path / "plain", detections=CELLS.copy()), expected)
    with pytest.raises(StreamtrackError, match="source has changed"):
        track(None, tmp_path / "plain", detections=CELLS.assign(x=CELLS.x + 1))


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        (5, {}, "source= cannot be of the type int. Give a path, a URL, a NumPy"),
        (CELLS, {}, "goes in detections="),
        (SimpleNamespace(read=print), {}, "also needs the method positions"),
        (["a.tif", "b.tif"], {}, "a list of str"),
        ([], {}, "an empty list"),
        ((image for image in IMAGES), {}, "Live.push"),
        (xarray.Dataset(), {}, "Pick one of its variables"),
        (zarr.group(), {}, "one of its arrays"),
        ([IMAGES[0], IMAGES[1, :50]], {}, "Frame 1 of source= has shape"),
        (dask.array.ones((3, 16, 16))[dask.array.ones(3, dtype=bool)], {}, "not known yet"),
        (IMAGES[0], {}, "a movie needs the axes t, y and x"),
        (IMAGES[:0], {}, "holds no frames"),
        (IMAGES.astype(complex), {}, "not pixels"),
        (IMAGES, {"axes": "tcyx"}, "do not fit"),
        (IMAGES, {"axes": ("t", "y", "x")}, "axes= cannot be"),
        (IMAGES, {"follow": True}, "cannot be followed"),
        (IMAGES, {"labels": LABELS[:3]}, "span 6 frames but the labels 3"),
        (None, {"labels": {0: LABELS[0]}}, "labels= cannot be of the type dict"),
        (None, {"detections": LABELS}, "Masks go in labels="),
        (None, {"detections": CELLS.drop(columns="x")}, "columns of the DataFrame are frame, y, diameter"),
        (None, {"detections": CELLS.set_axis(CELLS.index + 70).assign(x=None)}, "Row 70 of the DataFrame has no x"),
    ],
)
def test_anything_else_gets_a_message_with_keywords(source, options, words, tmp_path):
    with pytest.raises(StreamtrackError, match=words) as refusal:
        track(source, tmp_path / "run", **options)
    assert "--" not in str(refusal.value)


def test_masks_in_a_npy_stack_or_in_npy_files_beside_the_images(from_stores, tmp_path):
    np.save(tmp_path / "masks.npy", LABELS)
    folder = save_tiffs(tmp_path / "frames", IMAGES)
    for t, masks in enumerate(LABELS):
        np.save(folder / f"t{t:03d}_masks.npy", masks)
    assert_same_runs(track(folder, tmp_path / "stack", labels=tmp_path / "masks.npy"), from_stores)
    assert_same_runs(track(folder, tmp_path / "files", labels=folder), from_stores)


def test_a_folder_of_npy_files_holds_volumes_or_movies_as_the_axes_say(tmp_path):
    for number in range(2):
        np.save(tmp_path / f"a{number}.npy", STACK[number, :, 0])
    np.testing.assert_array_equal(read_all(tmp_path, axes="tzyx", kind="labels")["0"][1].image, STACK[1, :, 0])
    np.testing.assert_array_equal(read_all(tmp_path, axes="tyx", kind="labels")["a1"][3].image, STACK[1, 3, 0])
    with pytest.raises(StreamtrackError, match="does not name its axes"):
        read_all(tmp_path, kind="labels")


class LeavesAFile:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return Path.touch, (self.file,)


@pytest.mark.parametrize("given", ["", "t000_seg.npy", "*_seg.npy"])
def test_cellposes_pickled_files_are_refused_and_never_unpickled(given, tmp_path):
    folder = save_tiffs(tmp_path / "frames", IMAGES[:3])
    for t in range(3):
        np.save(folder / f"t{t:03d}_seg.npy", {"masks": LABELS[t], "other": LeavesAFile(tmp_path / "unpickled")})
    with pytest.raises(StreamtrackError, match=r"pickled.*Cellpose.*TIFF or PNG"):
        read_all(folder / given, kind="labels")
    assert len(read_all(folder)["0"]) == 3
    assert not (tmp_path / "unpickled").exists()
