"""What happens to the microscope's writer, its files and its frames."""

import shutil
import time

import numpy as np
import pytest
import tifffile
import zarr

from streamtrack import Live, StreamtrackError, track
from tests.scenes import save_tiffs
from tests.stress.lab import chunk, empty_store, ending, tracker


@pytest.mark.parametrize("kind", ["zarr", "folder"])
def test_a_source_that_vanishes_and_returns(kind, plate, witness, rng, tmp_path):
    share, length = tmp_path / "share", plate.shape[1]
    source, cut = share / f"movie.{kind}", int(rng.integers(8, length - 4))
    share.mkdir()
    if kind == "zarr":
        empty_store(source, plate[:1])[0, :cut] = plate[0, :cut]
    else:
        save_tiffs(source, plate[0, :cut])
    with tracker(source, "-o", witness.path, "--follow", "--frames", length) as process:
        witness.wait_for(cut - 2)
        away = share.rename(tmp_path / "away") / source.name
        witness.look()
        time.sleep(1.5)
        if kind == "zarr":
            zarr.open_array(away)[0, cut:] = plate[0, cut:]
        else:
            save_tiffs(away, plate[0, cut:], [f"t{t:03d}.tif" for t in range(cut, length)])
        away.parent.rename(share)
        assert ending(process) == (0, "")
    witness.conclude(track(source, tmp_path / "unbroken"))


def test_a_finished_movie_that_vanishes_is_not_taken_as_ended(store, unbroken, witness, tmp_path):
    source = shutil.copytree(store, tmp_path / "share" / "plate.zarr")
    with pytest.raises(StreamtrackError):
        track(source, witness.path, lambda _: source.exists() and source.parent.rename(tmp_path / "away"))
    witness.look()
    (tmp_path / "away").rename(source.parent)
    track(source, witness.path)
    witness.conclude(unbroken)


def test_a_writer_that_dies_in_mid_chunk_and_is_started_again(plate, store, unbroken, witness, rng, tmp_path):
    source, cut = tmp_path / "plate.zarr", int(rng.integers(8, plate.shape[1] - 4))
    array = empty_store(source, plate)
    array[:, :cut] = plate[:, :cut]
    chunk(source, 0, cut).parent.mkdir(parents=True)
    chunk(source, 0, cut).write_bytes(chunk(store, 0, cut).read_bytes()[: rng.integers(2000)])
    with tracker(source, "-o", witness.path, "--follow", "--frames", plate.shape[1]) as process:
        witness.wait_for(2 * cut)
        time.sleep(1.5)
        witness.look()
        assert witness.frames() == [cut, cut]
        for t in range(cut, plate.shape[1]):
            array[:, t] = plate[:, t]
        assert ending(process) == (0, "")
    witness.conclude(unbroken)


def test_a_writer_that_dies_for_good(plate, witness, tmp_path):
    empty_store(source := tmp_path / "plate.zarr", plate)[:, :12] = plate[:, :12]
    chunk(source, 1, 11).write_bytes(chunk(source, 1, 11).read_bytes()[:500])
    track(source, witness.path, follow=True, idle_timeout_s=0.5)
    witness.conclude()
    assert witness.frames() == [12, 11]
    assert any("1: Cannot read frame 11" in words for words in witness.run.warnings())
    assert any(f"0: Frames 12 to {plate.shape[1] - 1} are missing" in words for words in witness.run.warnings())


def test_torn_and_corrupt_chunks_cost_those_frames_alone(plate, store, witness, rng, tmp_path):
    source, holed = (shutil.copytree(store, tmp_path / name) for name in ("plate.zarr", "holed.zarr"))
    lost = np.sort(rng.choice(np.arange(2, plate.shape[1] - 2), 3, replace=False)).tolist()
    for t, damage in zip(
        lost, (lambda _: b"", lambda content: content[: len(content) // 2], lambda content: content[::-1]), strict=True
    ):
        chunk(source, 1, t).write_bytes(damage(chunk(source, 1, t).read_bytes()))
        chunk(holed, 1, t).unlink()
    track(source, witness.path)
    witness.conclude(track(holed, tmp_path / "unbroken"))
    assert witness.missing() == [("1", t) for t in lost]
    assert all(any(f"Cannot read frame {t} " in words for words in witness.run.warnings()) for t in lost)


def test_one_frame_of_another_size_is_on_record_and_the_rest_is_tracked(plate, witness, tmp_path):
    folder, holed = save_tiffs(tmp_path / "frames", plate[0]), save_tiffs(tmp_path / "holed", plate[0])
    tifffile.imwrite(folder / "t012.tif", plate[0, 12, ::2, ::2])
    (holed / "t012.tif").unlink()
    track(folder, witness.path)
    witness.conclude(track(holed, tmp_path / "unbroken"))
    assert witness.missing() == [("0", 12)]
    assert any("12" in words and "64" in words for words in witness.run.warnings())


def test_a_change_of_pixel_type_changes_nothing(plate, witness, tmp_path):
    frames = [image.astype(kind) for image, kind in zip(plate[0], ["u2"] * 9 + ["f4", "i4", ">u2"] * 99, strict=False)]
    track(save_tiffs(tmp_path / "frames", frames), witness.path)
    witness.conclude(track(save_tiffs(tmp_path / "plain", plate[0]), tmp_path / "unbroken"))


@pytest.mark.parametrize("value", [np.nan, 65535, 100], ids=["NaN", "saturated", "blank"])
def test_frames_without_a_picture_break_no_track(value, plate, witness, tmp_path):
    frames = plate[0].astype("f4" if np.isnan(value) else "u2")
    frames[[0, 10, 11]] = value
    track(save_tiffs(tmp_path / "frames", frames), witness.path)
    witness.conclude()
    table = witness.run.table()
    before, after = (set(table.track_id[table.frame == t]) for t in (9, 12))
    assert len(before & after) > len(before) / 2 and table.estimated[table.frame.isin([0, 10, 11])].all()
    assert any("10" in words for words in witness.run.warnings())


def test_timestamps_that_repeat_or_go_back(plate, witness, tmp_path):
    """As when a computer's clock is put back an hour, and stands still for a frame."""
    steady = 300.0 * np.arange(plate.shape[1])
    troubled = steady - 3600 * (steady > 4000)
    troubled[20] = troubled[19]
    for path, times in ((witness.path, troubled), (tmp_path / "steady", steady)):
        with Live(path) as live:
            for image, time_s in zip(plate[0], times, strict=True):
                live.push(image, time_s=time_s)
    witness.conclude()
    columns = ["frame", "track_id", "parent_id", "y_px", "x_px"]
    assert witness.run.table()[columns].equals(live.wait().table()[columns])
    assert "timestamps" in witness.run.events("warning").reason.tolist()
    assert not (witness.run.tracks().cycle_min <= 0).any()
