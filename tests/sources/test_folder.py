import io
import shutil
import threading
import time

import cv2
import numpy as np
import pytest
import tifffile

from streamtrack import StreamtrackError, track
from streamtrack.pipeline.job import Job
from streamtrack.sources.axes import Choice
from streamtrack.sources.opening import StoredImages
from streamtrack.sources.polling import Following
from tests.scenes import assert_same_runs, discs, division_at, save_tiffs, save_zarr
from tests.sources.reading import Said, poll_frames, poll_positions, read_all, waited

MOVIE = [np.full((16, 24), value, np.uint16) for value in range(1, 41)]


def values(path, said=None, **choice):
    """{position: {frame: which of MOVIE it is, from 1}}"""
    found = read_all(path, said, **choice)
    return {name: {t: frame.image[0, 0] for t, frame in frames.items()} for name, frames in found.items()}


@pytest.mark.parametrize(
    ("names", "indices"),
    [
        (["t1.tif", "t2.tif", "t10.tif"], [0, 1, 9]),
        (["W2--T00009--Z0.TIF", "W2--T00010--Z0.tiff", "W2--T00011--Z0.tif"], [0, 1, 2]),
        (["0min.tif", "5min.tif", "10min.tif", "20min.tif"], [0, 1, 2, 3]),
        (["f1_120s.tif", "f2_241s.tif", "f3_359s.tif"], [0, 1, 2]),
        (["1700000000.tif", "1700000301.tif", "1700000599.tif"], [0, 1, 2]),
        (["a_0030.tif", "a_0100.tif", "a_0130.tif", "a_0230.tif"], [0, 1, 2, 4]),
        (["a_095000.tif", "a_095500.tif", "a_100000.tif", "a_100500.tif"], [0, 1, 2, 3]),
        (["0s.tif", "9s.tif", "18s.tif", "28s.tif"], [0, 1, 2, 3]),
        (["V1_A1_00d20h00m.tif", "V1_A1_01d00h00m.tif", "V1_A1_01d08h00m.tif"], [0, 1, 2]),
        (["0.5h.tif", "1h.tif", "1.5h.tif"], [0, 1, 2]),
        (["20240131_235501.tif", "20240201_000000.tif", "20240201_000502.tif"], [0, 1, 2]),
        ([f"img_20240301_{clock}00.tif" for clock in ("0950", "0955", "1000", "1010")], [0, 1, 2, 3]),
        ([f"2024030109{minute}.tif" for minute in (10, 15, 45)], [0, 1, 2]),
        ([f"2024-03-01 {clock}.tif" for clock in ("09-50", "09-55", "10-30")], [0, 1, 2]),
        (["t1_0min.tif", "t2_5min.tif", "t4_15min.tif"], [0, 1, 3]),
        (["a_20240301-2355.tif", "a_20240302-0000.tif", "a_20240302-0005.tif"], [0, 1, 2]),
        ([f"V_A1_1_2024y{day}h00m.tif" for day in ("03m31d_20", "03m31d_22", "04m01d_00")], [0, 1, 2]),
        (["slice1.tif", "slice2.tif", "slice3.tif"], [0, 1, 2]),
        (["exp7_p1.tif", "exp7_p2.tif", "exp7_p3.tif"], [0, 1, 2]),
        (["9_H2B.tif", "10_H2B.tif", "11_H2B.tif"], [0, 1, 2]),
        (["only.tif"], [0]),
    ],
)
def test_files_are_ordered_and_spaced_by_their_numbers(names, indices, tmp_path):
    (frames,) = values(save_tiffs(tmp_path, MOVIE, names)).values()
    assert frames == {index: k + 1 for k, index in enumerate(indices)}


@pytest.mark.parametrize(
    ("pattern", "positions", "channels", "pick"),
    [
        ("exp_{c}_{p}_t{t}.TIF", ["s2", "s10"], ["w1DAPI", "w2GFP"], "w2gfp"),
        ("plate3t{t:03d}{p}{c}.tif", ["xy01", "xy02"], ["c1", "c2"], "c2"),
        ("{p}_{c}_{t}.tif", ["B03", "C03"], ["Cy5", "DAPI"], "dapi"),
        ("VID7_{c}_{p}_00d0{t}h00m.tif", ["A1_1", "A1_2"], ["green", "red"], "1"),
        ("{p}/img_{c}_time00000000{t}_z000.tif", ["Pos0", "Pos1"], ["channel000", "channel001"], "1"),
        ("{p}/img_00000000{t}_{c}_000.tif", ["B2", "D11"], ["Cy3", "Cy5"], "Cy5"),
    ],
)
def test_positions_and_channels_are_read_from_names_as_microscopes_write_them(
    pattern, positions, channels, pick, tmp_path
):
    for (p, t, c), image in zip(np.ndindex(2, 3, 2), MOVIE, strict=False):
        file = tmp_path / pattern.format(p=positions[p], t=t + 1, c=channels[c])
        save_tiffs(file.parent, [image], [file.name])
    assert values(tmp_path, channel=pick) == {positions[0]: {0: 2, 1: 4, 2: 6}, positions[1]: {0: 8, 1: 10, 2: 12}}
    with pytest.raises(StreamtrackError, match="has 2 channels"):
        values(tmp_path)


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("TimePoint_{t}/plate_B02_s{p}_w{c}.TIF", ["B02_s1", "B02_s2"]),
        ("scan_Plate_R_p0{t}_0_A0{p}f00d{c}.TIF", ["A01_fov00", "A02_fov00"]),
        ("r03c0{p}f01p01-ch{c}sk{t}fk1fl1.tiff", ["C01_fov01", "C02_fov01"]),
        ("plate_C03_T000{t}F00{p}L01A0{c}Z01C0{c}.tif", ["C03_fov001", "C03_fov002"]),
    ],
)
def test_the_names_of_plate_readers(pattern, names, tmp_path):
    for (p, t, c), image in zip(np.ndindex(2, 3, 2), MOVIE, strict=False):
        file = tmp_path / pattern.format(p=p + 1, t=t + 1, c=c + 1)
        save_tiffs(file.parent, [image], [file.name])
    assert values(tmp_path, channel="1") == {names[0]: {0: 2, 1: 4, 2: 6}, names[1]: {0: 8, 1: 10, 2: 12}}


@pytest.mark.parametrize("separator", ["_", "/"])
def test_a_position_that_starts_late_keeps_its_frame_numbers_and_snapshots_hide_none(separator, tmp_path):
    for name, image in zip(["s1_t0", "s1_t1", "s1_t2", "s1_t3", "s2_t2", "s2_t3"], MOVIE, strict=False):
        file = tmp_path / f"{name.replace('_', separator)}.tif"
        save_tiffs(file.parent, [image], [file.name])
    save_tiffs(tmp_path, MOVIE, ["snap1.tif", "snap2.tif"][: 1 + (separator == "/")])
    assert values(tmp_path) == {"s1": {0: 1, 1: 2, 2: 3, 3: 4}, "s2": {2: 5, 3: 6}}


@pytest.mark.parametrize(("z", "expected"), [("max", [3, 6]), ("mean", [2, 5]), ("0", [1, 4])])
def test_z_planes_in_files_of_their_own(z, expected, tmp_path):
    save_tiffs(tmp_path, MOVIE, [f"t{t}_z{plane}.tif" for t in range(2) for plane in (8, 9, 10)])
    assert values(tmp_path, z=z) == {"0": dict(enumerate(expected))}
    with pytest.raises(StreamtrackError, match=r"3 z planes.*z="):
        values(tmp_path)


def test_stray_files_are_passed_over(tmp_path):
    save_tiffs(tmp_path, MOVIE[:3])
    save_tiffs(tmp_path, MOVIE, ["overview.tif"])
    for t in range(3):
        cv2.imwrite(str(tmp_path / f"t{t:03d}.jpg"), np.zeros((16, 24), np.uint8))
    (tmp_path / "._t000.tif").write_text("resource fork")
    (tmp_path / "Thumbs.db").touch()
    (tmp_path / "preview.avi").touch()
    (tmp_path / "analysis").mkdir()
    said = Said()
    assert values(tmp_path, said) == {"0": {0: 1, 1: 2, 2: 3}}
    assert "overview.tif" in said.warnings[0]


def test_two_series_are_never_interleaved_and_a_pattern_picks_one(tmp_path):
    save_tiffs(tmp_path, MOVIE, [f"{t}_{other}.tif" for t in range(3) for other in range(2)])
    with pytest.raises(StreamtrackError, match="more than one series"):
        values(tmp_path)
    assert values(tmp_path / "*_1.tif") == {"0": {0: 2, 1: 4, 2: 6}}


def test_folders_are_positions_only_if_named_alike_or_picked(tmp_path):
    for name in ("control", "drug"):
        save_tiffs(tmp_path / name, MOVIE[:2])
    with pytest.raises(StreamtrackError, match="holds the folders control, drug"):
        values(tmp_path)
    assert list(values(tmp_path / "*")) == ["control", "drug"]


def test_compressed_files_with_channels(tmp_path):
    for t in range(2):
        planes = np.stack(MOVIE[2 * t : 2 * t + 2])
        tifffile.imwrite(tmp_path / f"{t}.tif", planes, compression="lzw", metadata={"axes": "CYX"})
    assert values(tmp_path, channel="1") == {"0": {0: 2, 1: 4}}
    with pytest.raises(StreamtrackError, match="channel="):
        values(tmp_path)


@pytest.mark.parametrize(
    ("suffix", "stored"),
    [
        (".PNG", lambda grey: grey.astype(np.uint16)),
        (".png", lambda grey: np.dstack([grey, grey, grey, np.full_like(grey, 255)])),
        (".png", lambda grey: np.dstack([0 * grey, grey, 0 * grey])),
        (".JPG", lambda grey: np.dstack([grey] * 3)),
        (".bmp", lambda grey: grey),
        (".tif", lambda grey: np.dstack([grey] * 3)),
        (".tif", lambda grey: grey.astype(np.float32)),
    ],
)
def test_grey_pictures_read_the_same_however_they_are_stored(suffix, stored, movie, tmp_path):
    grey = np.minimum(movie[:3] // 8, 255).astype(np.uint8)
    for t, image in enumerate(grey):
        cv2.imwrite(str(tmp_path / f"{t}{suffix}"), stored(image))
    images = [frame.image for frame in read_all(tmp_path)["0"].values()]
    assert np.abs(np.array(images, float) - grey).mean() < (2 if suffix == ".JPG" else 1e-9)


def test_a_merge_of_two_channels_is_not_taken_for_grey(movie, tmp_path):
    grey = np.minimum(movie // 8, 255).astype(np.uint8)
    for t in range(2):
        cv2.imwrite(str(tmp_path / f"{t}.png"), np.dstack([0 * grey[t], grey[t, ::-1], grey[t]]))
    with pytest.raises(StreamtrackError, match="in colour"):
        read_all(tmp_path)
    np.testing.assert_array_equal(read_all(tmp_path, channel="red")["0"][1].image, grey[1])


@pytest.mark.parametrize("suffix", [".tif", ".png", ".jpg"])
def test_a_file_that_is_cut_short_is_named_and_skipped(suffix, movie, tmp_path):
    for t in range(3):
        cv2.imwrite(str(tmp_path / f"{t}{suffix}"), (movie[t] // 8).astype(np.uint8))
    (tmp_path / f"0{suffix}").write_bytes((tmp_path / f"0{suffix}").read_bytes()[:2000])
    said = Said()
    assert list(values(tmp_path, said)["0"]) == [1, 2]
    assert f"0{suffix}" in said.warnings[0]


@pytest.mark.parametrize("order", ["in time", "by the alphabet", "at random"])
def test_a_folder_into_which_files_are_being_copied(order, tmp_path):
    names = [f"t{t}.tif" for t in range(1, 14) if t != 6]
    copied = {
        "in time": names,
        "by the alphabet": sorted(names),
        "at random": np.random.default_rng(1).permutation(names),
    }

    def copy():
        (tmp_path / "new").mkdir()
        for name in copied[order]:
            tifffile.imwrite(content := io.BytesIO(), MOVIE[int(name[1:-4]) - 1])
            with (tmp_path / "new" / name).open("wb", buffering=0) as file:
                file.write(content.getvalue()[:500])
                time.sleep(0.03)
                file.write(content.getvalue()[500:])

    threading.Timer(0.05, copy).start()
    said = Said()
    _, source = next(waited(poll_positions(StoredImages(tmp_path / "new", Choice(), Following(60, 0.002, 0.3)))))
    frames = waited(poll_frames(source, 0, said))
    seen = [next(frames) for _ in names]
    assert [(frame.index + 1, frame.image[-1, -1]) for frame in seen] == [(t, t) for t in range(1, 14) if t != 6]
    assert said.warnings == []


def test_a_file_that_comes_after_it_was_given_up_is_reported(tmp_path):
    save_tiffs(tmp_path, MOVIE, ["t0.tif", "t1.tif", "t3.tif"])
    said = Said()
    _, source = next(waited(poll_positions(StoredImages(tmp_path, Choice(), Following(60, 0.002, 0.01)))))
    frames = waited(poll_frames(source, 0, said))
    assert [next(frames).index for _ in range(3)] == [0, 1, 3]
    save_tiffs(tmp_path, MOVIE, ["t2.tif", "t4.tif"])
    assert next(frames).index == 4
    assert said.warnings[0].startswith("Frame 2 came after")


def test_following_a_folder_of_positions_equals_tracking_it_afterwards(tmp_path):
    def acquire():
        for t, cells in enumerate(division_at(5, 12)):
            for position in ("Pos0", "Pos1")[: 1 + (t > 3)]:
                save_tiffs(tmp_path / "labels" / position, [discs(cells)], [f"t{t}.tif"])
            time.sleep(0.05)

    (tmp_path / "labels").mkdir()
    threading.Thread(target=acquire).start()
    live = track(None, tmp_path / "live", labels=tmp_path / "labels", follow=True, idle_timeout_s=2.5)
    assert list(live.positions()) == ["Pos0", "Pos1"]
    assert_same_runs(live, track(None, tmp_path / "replay", labels=tmp_path / "labels"))


def paired(images, labels):
    found = poll_positions(Job(images, images.parent / "run", labels).acquisition(None))
    return {
        name: {f.index: f.image[0, 0] if f.image is not None else None for f in waited(poll_frames(source))}
        for name, source in waited(found)
    }


def test_labels_are_paired_with_images_by_frame(tmp_path):
    images = save_tiffs(tmp_path / "images", MOVIE, ["t1.tif", "t2.tif", "t4.tif"])
    assert paired(images, save_zarr(tmp_path / "labels.zarr", MOVIE[:4])) == {"0": {0: 1, 1: 2, 2: None, 3: 3}}
    with pytest.raises(StreamtrackError, match="span 4 frames but the labels 3"):
        paired(images, save_tiffs(tmp_path / "fewer", MOVIE[:3]))


def test_labels_are_paired_with_images_by_position(tmp_path):
    (tmp_path / "images").mkdir(), (tmp_path / "masks").mkdir()
    for k, well in enumerate(("A1", "B2")):
        for file in (f"images/{well}.tif", f"masks/{well}_cp_masks.tif"):
            tifffile.imwrite(tmp_path / file, np.stack(MOVIE[2 * k : 2 * k + 2]), imagej=True, metadata={"axes": "TYX"})
    assert paired(tmp_path / "images", tmp_path / "masks") == {"A1": {0: 1, 1: 2}, "B2": {0: 3, 1: 4}}
    shutil.move(tmp_path / "images/B2.tif", tmp_path / "images/B3.tif")
    with pytest.raises(StreamtrackError, match="no position 'B2_cp_masks', but B3"):
        paired(tmp_path / "images", tmp_path / "masks")


def test_last_frames_without_cells_are_frames_if_their_images_show_it(tmp_path):
    labels = save_zarr(tmp_path / "labels.zarr", [MOVIE[0], MOVIE[0] * 0, MOVIE[0] * 0])
    assert paired(save_tiffs(tmp_path / "images", MOVIE[:3]), labels) == {"0": {0: 1, 1: 2, 2: 3}}


def test_a_gap_in_the_numbers_is_reported(tmp_path):
    run = track(save_tiffs(tmp_path / "frames", MOVIE, ["t1.tif", "t2.tif", "t10.tif"]), tmp_path / "run")
    assert run.frames().query("not missing").frame.tolist() == [0, 1, 9]
    assert run.warnings() == ["Frames 2 to 8 are missing: never taken, all zero or unreadable."]


@pytest.mark.parametrize("stray", [0, 1, 4])
def test_a_colour_snapshot_among_the_frames_costs_that_frame_alone(stray, tmp_path):
    movie = MOVIE[:5]
    movie[stray] = np.random.default_rng(0).integers(0, 255, (16, 24, 3), np.uint8)
    said = Said()
    assert values(save_tiffs(tmp_path, movie), said) == {"0": {t: t + 1 for t in range(5) if t != stray}}
    (warning,) = said.warnings
    assert f"Cannot read frame {stray}" in warning
