import nd2
import numpy as np
import ome_writers
import pytest
import tifffile
import zarr

from streamtrack import StreamtrackError
from streamtrack.units import Calibration
from tests.sources.reading import Said, read_all
from tests.sources.vendor_files import save_lif, save_nd2

PIXELS = np.random.default_rng(0).integers(1, 999, (4, 3, 2, 2, 16, 24), np.uint16)
"""t, p, z, c, y, x"""
MOVIE = np.ascontiguousarray(PIXELS[:, 0, 0, 0])


def images(frames):
    return np.array([frame.image for frame in frames.values()])


def test_each_position_of_an_nd2_has_its_pixels_times_and_stage(tmp_path):
    file = save_nd2(tmp_path / "m.nd2", PIXELS, 0.65)
    np.testing.assert_array_equal(nd2.imread(file), PIXELS)
    said = Said()
    found = read_all(file, said, channel="dye1", z="max")
    assert list(found) == ["well0", "well1", "well2"]
    assert said.description.layout.calibration == Calibration(0.65, 2, 60)
    for p, frames in enumerate(found.values()):
        np.testing.assert_array_equal(images(frames), PIXELS[:, p, :, 1].max(axis=1))
        np.testing.assert_array_equal(frames[3].channels["dye0"], PIXELS[3, p, :, 0].max(axis=0))
        assert [frame.time_s for frame in frames.values()] == [60 * t + 2 * p for t in range(4)]
        assert frames[0].stage_um == (100 * p, 50)


def test_the_axes_of_an_nd2_can_be_renamed(tmp_path):
    found = read_all(save_nd2(tmp_path / "m.nd2", PIXELS), axes="zctyx", channel="0", kind="images for labels")
    np.testing.assert_array_equal(images(found["well1"]), PIXELS[:, 1, :, 0].swapaxes(0, 1))


def test_an_uncalibrated_nd2_has_no_pixel_size(tmp_path):
    said = Said()
    found = read_all(save_nd2(tmp_path / "m.nd2", PIXELS[:, :1, :1, :1]), said)
    np.testing.assert_array_equal(images(found["0"]), MOVIE)
    assert said.description.layout.calibration == Calibration(interval_s=60)


def test_the_metadata_of_an_nd2_is_read_once_for_each_frame_of_a_position(tmp_path, monkeypatch):
    asked = []
    load = nd2._readers._modern.modern_reader.load_frame_metadata
    monkeypatch.setattr(
        "nd2._readers._modern.modern_reader.load_frame_metadata", lambda *a, **k: asked.append(1) or load(*a, **k)
    )
    read_all(save_nd2(tmp_path / "m.nd2", PIXELS), channel="0", z="0")
    assert len(asked) == 4 * 3


def save_ome_tiff(file, series):
    with tifffile.TiffWriter(file, ome=True) as writer:
        for name, pixels in series.items():
            writer.write(pixels, photometric="minisblack", metadata={"Name": name, "axes": "TYX"[-pixels.ndim :]})
    return file


@pytest.mark.parametrize(("name", "save"), [("m.lif", save_lif), ("m.ome.tif", save_ome_tiff)])
@pytest.mark.parametrize("give_folder", [False, True])
def test_stills_beside_the_movies_of_a_file_are_passed_over(name, save, give_folder, tmp_path):
    file = save(tmp_path / name, {"Overview": MOVIE[0], "A": MOVIE, "Snap": MOVIE[1], "B": MOVIE + 1})
    said = Said()
    found = read_all(tmp_path if give_folder else file, said)
    assert list(found) == ["A", "B"]
    np.testing.assert_array_equal(images(found["B"]), MOVIE + 1)
    assert said.warnings == ["Ignored, as single time points beside the movies: Overview, Snap."]


def test_a_snapshot_in_a_folder_of_nd2_movies_is_passed_over(tmp_path):
    save_nd2(tmp_path / "a.nd2", PIXELS[:1, :1, :, :1])
    save_nd2(tmp_path / "b.nd2", PIXELS[:, :1, :1, :1])
    assert list(read_all(tmp_path)) == ["b"]


def test_a_lif_gives_its_units_and_one_of_stills_only_is_refused(tmp_path):
    said = Said()
    read_all(save_lif(tmp_path / "m.lif", {"A": MOVIE}), said)
    calibration = said.description.layout.calibration
    assert (calibration.pixel_size_um, calibration.interval_s) == pytest.approx((0.5, 90))
    with pytest.raises(StreamtrackError, match="a movie needs the axes t, y and x"):
        read_all(save_lif(tmp_path / "stills.lif", {"A": MOVIE[0], "B": MOVIE[1]}))


@pytest.mark.parametrize(
    ("unit", "interval_s"), [("minute", 60), ("hour", 3600), ("day", 86_400), ("second", None), ("millisecond", None)]
)
def test_a_time_scale_of_1_in_ome_zarr_counts_unless_writers_put_it_by_default(unit, interval_s, tmp_path):
    axes = [{"name": "t", "type": "time", "unit": unit}, *({"name": a, "unit": "micrometer"} for a in "yx")]
    dataset = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 1]}]}
    ome = {"multiscales": [{"axes": axes, "datasets": [dataset]}]}
    zarr.create_group(tmp_path / "m.zarr", attributes={"ome": ome}).create_array("0", data=MOVIE)
    said = Said()
    read_all(tmp_path / "m.zarr", said)
    assert said.description.layout.calibration == Calibration(interval_s=interval_s)


@pytest.mark.parametrize("given", ["", "s_p001.ome.tiff"])
def test_an_ome_tiff_set_with_a_file_for_each_position(given, tmp_path):
    dimensions = [
        ome_writers.Dimension(name="t", type="time", count=4),
        ome_writers.Dimension(name="p", type="position", coords=["A1", "A2", "A3"]),
        ome_writers.Dimension(name="y", type="space", count=16),
        ome_writers.Dimension(name="x", type="space", count=24),
    ]
    settings = ome_writers.AcquisitionSettings(
        root_path=str(tmp_path / "s.ome.tiff"), dimensions=dimensions, dtype="uint16"
    )
    with ome_writers.create_stream(settings) as stream:
        for t, p in np.ndindex(4, 3):
            stream.append(PIXELS[t, p, 0, 0])
    found = read_all(tmp_path / "s" / given)
    assert list(found) == ["A1", "A2", "A3"]
    for p, frames in enumerate(found.values()):
        np.testing.assert_array_equal(images(frames), PIXELS[:, p, 0, 0])
