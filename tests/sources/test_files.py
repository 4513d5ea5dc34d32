import tracemalloc

import cv2
import numpy as np
import pytest
import tifffile

from streamtrack import StreamtrackError, track
from streamtrack.cli.actions.inspect import run_inspect
from streamtrack.errors import naming_flags
from streamtrack.sources.axes import Choice
from streamtrack.sources.opening import StoredImages
from streamtrack.units import Calibration
from tests.scenes import shared_data, streamtrack
from tests.sources.reading import Said, poll_frames, poll_positions, read_all

STACK = np.random.default_rng(0).integers(1, 999, (6, 2, 3, 32, 48), np.uint16)


def images(frames):
    return np.array([frame.image for frame in frames.values()])


def test_an_ome_tiff_gives_positions_channels_units_times_and_stage(tmp_path):
    planes = {"DeltaT": np.repeat([0, 510, 990, 1500, 2000, 2500], 6).tolist(), "DeltaTUnit": ["ms"] * 36}
    planes |= {f"Position{axis}{unit}": [value] * 36 for axis in "XY" for unit, value in (("", 2), ("Unit", "mm"))}
    metadata = {"axes": "TCZYX", "Channel": {"Name": ["GFP", "H2B"]}, "Plane": planes}
    metadata |= {"PhysicalSizeX": 650, "PhysicalSizeXUnit": "nm", "TimeIncrement": 500, "TimeIncrementUnit": "ms"}
    with tifffile.TiffWriter(tmp_path / "m.OME.TIF", ome=True) as tiff:
        for name, stack in (("A1", STACK), ("B2", STACK[::-1])):
            tiff.write(stack, metadata=metadata | {"Name": name}, photometric="minisblack", compression="zlib")
    said = Said()
    found = read_all(tmp_path / "m.OME.TIF", said, channel="h2b", z="max")
    np.testing.assert_array_equal(images(found["A1"]), STACK[:, 1].max(axis=1))
    np.testing.assert_array_equal(images(found["B2"]), STACK[::-1, 1].max(axis=1))
    assert said.description.layout.calibration == Calibration(0.65, None, 0.5)
    assert said.description.layout.picked == "channel 1 (H2B), max of 3 z planes"
    assert (found["B2"][1].time_s, found["B2"][1].stage_um) == (0.51, (2000, 2000))


@pytest.mark.parametrize("truncate", [False, True])
def test_an_imagej_stack_whose_frames_are_called_slices_asks_and_keeps_its_calibration(truncate, tmp_path):
    file, metadata = tmp_path / "m.tif", {"axes": "ZYX", "unit": "um", "finterval": 5, "tunit": "min"}
    tifffile.imwrite(file, STACK[:, 0, 0], imagej=True, resolution=(2, 2), metadata=metadata, truncate=truncate)
    with pytest.raises(StreamtrackError, match='axes="tyx"'):
        read_all(file)
    said = Said()
    np.testing.assert_array_equal(images(read_all(file, said, axes="tyx")["0"]), STACK[:, 0, 0])
    assert (said.description.layout.calibration.pixel_size_um, said.description.layout.calibration.interval_s) == (
        0.5,
        300,
    )


@pytest.mark.parametrize("how", ["at once", "frame by frame", "big-endian"])
def test_a_tiff_without_axis_names_asks(how, tmp_path):
    for part in STACK[:, 0, 0] if how == "frame by frame" else [STACK[:, 0, 0]]:
        tifffile.imwrite(
            tmp_path / "m.tif", part, append=how == "frame by frame", byteorder=">" if "big" in how else "<"
        )
    with pytest.raises(StreamtrackError, match=r'does not name its axes.*axes="tyx"'):
        read_all(tmp_path / "m.tif")
    said = Said()
    np.testing.assert_array_equal(images(read_all(tmp_path / "m.tif", said, axes="tyx")["0"]), STACK[:, 0, 0])
    assert said.description.layout.calibration == Calibration()


def test_a_stack_that_is_cut_short_says_so(tmp_path):
    file, said = tmp_path / "m.tif", Said()
    tifffile.imwrite(file, STACK[:, 0, 0], metadata=None, compression="zlib")
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 3 // 4])
    found = read_all(file, said, axes="tyx")["0"]
    np.testing.assert_array_equal(images(found), STACK[:4, 0, 0])
    assert "damaged or incomplete" in said.warnings[0]


def test_only_one_frame_of_a_movie_is_held_at_a_time(tmp_path):
    movie = np.ones((200, 256, 256), np.uint16)
    tifffile.imwrite(tmp_path / "m.tif", movie, imagej=True, metadata={"axes": "TYX"})
    _, source = next(poll_positions(StoredImages(tmp_path / "m.tif", Choice())))
    tracemalloc.start()
    count = sum(1 for _ in poll_frames(source))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (count, peak < movie.nbytes / 5) == (200, True)


@pytest.mark.parametrize(("name", "codec"), [("m.AVI", "MJPG"), ("m.mp4", "mp4v")])
def test_a_video_is_tracked_and_resumes(name, codec, movie, tmp_path):
    grey = np.minimum(movie // 6, 255).astype(np.uint8)
    writer = cv2.VideoWriter(str(tmp_path / name), cv2.VideoWriter.fourcc(*codec), 10, grey.shape[:0:-1])
    for image in grey:
        writer.write(np.dstack([image] * 3))
    writer.release()
    assert np.abs(images(read_all(tmp_path / name)["0"]) - grey.astype(float)).mean() < 4
    track(tmp_path / name, tmp_path / "run", frames=5)
    frames = track(tmp_path / name, tmp_path / "run").frames()
    assert (len(frames), frames.cells.min() > 10, frames.time_s.isna().all()) == (24, True, True)


@pytest.mark.parametrize("name", ["m.tif", "m.nd2", "m.lif", "m.avi"])
def test_a_file_that_is_not_what_it_is_called(name, tmp_path):
    (tmp_path / name).write_text("not a movie" * 99)
    with pytest.raises(StreamtrackError, match=f"Cannot read .*{name}"):
        read_all(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("example-timelapse.nd2", ["t 53, y 64, x 64", "0.325 um/px", "GFP 488 nm", "53 frames"]),
        ("example-zstack.nd2", ["z 11", "6 um/plane", "--axes tyx"]),
        ("example-multichannel.nd2", ["1 (DAPI)", "needs t, y, x"]),
        ("xyt_8bit_polyp.tif", ["pixel size unknown", "3 frames"]),
        ("xyt_calibrated_16bit__golgi_bfa_sum_projection.tif", ["float32", "0.3514 um/px", "every 59.9 s"]),
        ("micromanager-1.4-four-positions", ["4 positions", "1-Pos_001_000", "0 (Cy5), 1 (DAPI)", "every 5.0 s"]),
        ("ndtiff", ["t 4, c 2", "--channel"]),
        ("multiseries.ome.tiff", ["6 positions", "0.65 um/px"]),
        ("input9.zarr", ["1 position", "to track"]),
        ("image-02.zarr", ["1 position"]),
        ("xyz_8bit__mitotic_plate_calibrated.ome.zarr", ["1 position", "--z"]),
    ],
)
def test_inspect_understands_files_from_real_microscopes(name, words, capsys):
    with naming_flags():
        run_inspect(str(shared_data("formats") / name), None, [], None)
    said = capsys.readouterr().out
    assert [one for one in words if one not in said] == [], said


def test_a_real_micromanager_set_and_a_real_nd2_are_read_right(tmp_path):
    folder = shared_data("formats")
    run = track(folder / "micromanager-1.4-four-positions", tmp_path / "run", channel="DAPI", z="max")
    frames = run.frames().set_index("position")
    assert frames.loc["1-Pos_000_001", ["stage_x_um", "stage_y_um"]].to_numpy().tolist() == [[-32, 32]] * 2
    assert frames.time_s["1-Pos_000_001"].iloc[0] == pytest.approx(2.558, abs=0.2)
    nd2 = pytest.importorskip("nd2")
    found = read_all(folder / "example-timelapse.nd2")["0"]
    np.testing.assert_array_equal(images(found), nd2.imread(folder / "example-timelapse.nd2"))
    assert found[1].time_s - found[0].time_s == pytest.approx(0.5, abs=0.01)


def test_a_real_czi_has_two_positions():
    pytest.importorskip("bioio_czi", reason="bioio-czi is under the GPL, so no extra installs it")
    assert "2 positions" in streamtrack("inspect", shared_data("formats") / "xyz__multiple_images.czi").stdout
