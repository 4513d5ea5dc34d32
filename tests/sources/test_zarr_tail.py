import itertools
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import zarr

from streamtrack import StreamtrackError
from streamtrack.sources.axes import Choice
from streamtrack.sources.polling import Following
from streamtrack.sources.zarr.source import ZarrSource
from tests.scenes import save_zarr, until
from tests.sources.reading import Said, poll_frames, waited

MOVIE = np.random.default_rng(0).integers(1, 999, (12, 32, 48), np.uint16)


def frames_of(path, start=0, said=None, following=None, **choice):
    return waited(poll_frames(ZarrSource(path, Choice(**choice), following), start, said))


def read(path, said=None, **options):
    return {frame.index: frame.image for frame in frames_of(path, 0, said, **options)}


@pytest.mark.parametrize(
    "style",
    ["append", "append-v2", "allocate", "allocate-v2", "deep", "shards", "tensorstore", "strips", "zeroed-strips"],
)
def test_every_frame_from_a_real_writer_arrives_whole(style, tmp_path):
    movie = MOVIE.copy()
    movie[4], movie[7, 16:, 24:] = 0, 0
    np.save(tmp_path / "movie.npy", movie)
    store = tmp_path / "not-there-yet.zarr"
    command = [sys.executable, Path(__file__).with_name("writer.py"), tmp_path / "movie.npy", store, style]
    seen = []
    with subprocess.Popen(command):
        for frame in frames_of(store, 0, Said(), Following(60, poll_s=0.001, grace_s=0.5)):
            np.testing.assert_array_equal(frame.image, movie[frame.index])
            seen.append(frame.index)
            if frame.index == 11:
                break
    assert seen == [t for t in range(12) if t != 4 or "zeroed" in style]


def test_a_declared_shape_is_not_taken_for_frames(tmp_path):
    array = zarr.create_array(tmp_path / "a", shape=(100, 32, 48), chunks=(1, 32, 48), dtype="u2", fill_value=7)
    array[:10] = MOVIE[:10]
    said, seen = Said(), []
    frames = itertools.islice(frames_of(tmp_path / "a", 0, said, Following(grace_s=0.01, poll_s=0.005)), 11)
    reader = threading.Thread(target=lambda: seen.extend(frame.index for frame in frames))
    reader.start()
    until(lambda: said.waiting_for == "frame 10")
    reader.join(0.3)
    assert (reader.is_alive(), seen, said.description.planned) == (True, list(range(10)), 100)
    array[10] = MOVIE[10]
    until(lambda: len(seen) == 11)
    reader.join()
    assert list(read(tmp_path / "a")) == list(range(11))


def test_following_ends_at_the_last_allocated_frame_or_when_idle(tmp_path):
    array = zarr.create_array(tmp_path / "a", shape=MOVIE.shape, chunks=(1, 32, 48), dtype="u2")
    array[:3] = MOVIE[:3]
    assert list(read(tmp_path / "a", following=Following(idle_timeout_s=0.1))) == [0, 1, 2]
    frames = frames_of(tmp_path / "a", 0, Said(), Following(grace_s=0.1))
    next(frames)
    array[3:] = MOVIE[3:]
    assert [frame.index for frame in frames] == list(range(1, 12))


@pytest.mark.parametrize("shards", [None, (1, 32, 48)])
@pytest.mark.parametrize("keep", [0, 0.5])
def test_a_torn_file_is_retried_and_then_named(shards, keep, tmp_path):
    store = save_zarr(tmp_path / "a", MOVIE, chunks=(1, 16, 48), shards=shards)
    file = store / "c/11/0/0"
    whole = file.read_bytes()
    file.write_bytes(whole[: int(keep * len(whole))])
    said = Said()
    assert list(read(store, said, following=Following(idle_timeout_s=0.1))) == list(range(11))
    assert said.warnings[0].startswith("Cannot read frame 11 of")

    said = Said()
    frames = frames_of(store, 11, said, Following(poll_s=0.005))
    with ThreadPoolExecutor() as pool:
        frame = pool.submit(next, frames)
        until(lambda: said.waiting_for.startswith("frame 11: "))
        file.write_bytes(whole)
        np.testing.assert_array_equal(frame.result().image, MOVIE[11])


def test_a_damaged_frame_does_not_stall_a_live_run_for_ever(tmp_path):
    store = save_zarr(tmp_path / "a", MOVIE)
    (store / "c/5/0/0").write_bytes(b"junk")
    said = Said()
    frames = itertools.islice(frames_of(store, 0, said, Following(grace_s=0.02)), 11)
    assert [frame.index for frame in frames] == [t for t in range(12) if t != 5]
    assert "frame 5" in said.warnings[0]


def test_a_store_that_vanishes_loses_no_frame(tmp_path):
    store, said = save_zarr(tmp_path / "a", MOVIE), Said()
    live, finished = frames_of(store, 0, said, Following(grace_s=0.01)), frames_of(store)
    next(live), next(finished)
    store.rename(tmp_path / "away")
    with ThreadPoolExecutor() as pool:
        frame = pool.submit(next, live)
        with pytest.raises(StreamtrackError, match="Once it is back"):
            next(finished)
        (tmp_path / "away").rename(store)
        assert (frame.result().index, said.warnings) == (1, [])


def ome_zarr(path, version, array_name="s0"):
    axes = [{"name": "t", "type": "time", "unit": "millisecond"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"]
    scale = [{"type": "scale", "scale": [500, 1, 1, 650, 650]}]
    ome = {
        "multiscales": [{"axes": axes, "datasets": [{"path": array_name, "coordinateTransformations": scale}]}],
        "omero": {"channels": [{"label": "reporter"}, {"label": "H2B"}]},
    }
    group = zarr.create_group(path, zarr_format=version, attributes={"ome": ome} if version == 3 else ome)
    data = np.stack([MOVIE // 2 + 1, MOVIE], axis=1)[:, :, None]
    group.create_array("s0", shape=data.shape, chunks=(1, 1, 1, 32, 48), dtype="u2")[:] = data
    return path


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("channel", ["1", "h2b"])
def test_ome_metadata_gives_axes_channel_and_units(version, channel, tmp_path):
    store, said = ome_zarr(tmp_path / "image", version), Said()
    before = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")}
    np.testing.assert_array_equal(list(read(store, said, channel=channel).values()), MOVIE)
    assert (
        said.description.layout.calibration.pixel_size_um,
        said.description.layout.calibration.interval_s,
    ) == pytest.approx((0.65, 0.5))
    assert {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")} == before


def test_a_channel_is_never_guessed(tmp_path):
    with pytest.raises(StreamtrackError, match=r"channel=: 0 \(reporter\), 1 \(H2B\)"):
        read(ome_zarr(tmp_path / "image", 3))


def test_metadata_cannot_lead_outside_the_store(tmp_path):
    with pytest.raises(StreamtrackError, match="outside"):
        read(ome_zarr(tmp_path / "image", 3, "../elsewhere"))


@pytest.mark.parametrize("version", [2, 3])
def test_time_need_not_be_the_first_axis(version, tmp_path):
    movie = MOVIE * (np.arange(12) != 3)[:, None, None]
    store = save_zarr(tmp_path / "a", [MOVIE, movie], chunks=(1, 1, 32, 48), zarr_format=version)
    assert list(read(store, axes="CTYX", channel="1")) == [t for t in range(12) if t != 3]


def test_a_group_without_metadata_yet_is_read_from_its_first_array(tmp_path):
    save_zarr(tmp_path / "late" / "0", MOVIE)
    assert len(read(tmp_path / "late")) == 12


@pytest.mark.parametrize(
    ("shape", "axes", "words"),
    [
        ((32, 48), None, "needs the axes t, y and x"),
        ((5, 2, 32, 48), None, 'axes="tcyx"'),
        ((5, 32, 48, 3), None, 'axes="tyxs"'),
        ((32, 48, 3), None, "48 x 3 pixels"),
        ((5, 32, 48), "tcyx", "do not fit"),
        ((5, 32, 48), "zyx", "tracking needs t, y, x"),
        ((5, 4, 32, 48), "tzyx", "4 z planes"),
        ((5, 10**6, 10**6), None, "at most"),
    ],
)
def test_a_wrong_shape_says_what_to_do(shape, axes, words, tmp_path):
    zarr.create_array(tmp_path / "a", shape=shape, dtype="u2")
    with pytest.raises(StreamtrackError, match=words):
        read(tmp_path / "a", axes=axes)


def test_a_writer_that_wakes_during_a_read_without_follow_is_not_taken_for_ended(tmp_path):
    array = zarr.create_array(tmp_path / "a", shape=(4, 32, 48), chunks=(1, 16, 48), dtype="u2")
    array[:3] = MOVIE[:3]
    for file in (tmp_path / "a").rglob("*"):
        os.utime(file, (0, 0))
    said = Said()
    frames = frames_of(tmp_path / "a", 2, said)
    next(frames)
    array[3, :16] = MOVIE[3, :16]
    with ThreadPoolExecutor() as pool:
        frame = pool.submit(next, frames)
        until(lambda: frame.done() or said.waiting_for == "the rest of frame 3")
        array[3, 16:] = MOVIE[3, 16:]
        np.testing.assert_array_equal(frame.result().image, MOVIE[3])


def test_a_frame_that_is_rewritten_after_it_was_taken_is_reported(tmp_path):
    store, said = save_zarr(tmp_path / "a", MOVIE), Said()
    frames = frames_of(store, 0, said, Following())
    next(frames)
    zarr.open_array(store)[0] = MOVIE[5]
    next(frames)
    assert said.warnings[0].startswith("Frame 0 changed after it was tracked")


def test_written_zeros_and_skipped_frames_before_the_first_data_stall_nothing(tmp_path):
    array = zarr.create_array(tmp_path / "a", shape=(9, 32, 48), chunks=(1, 32, 48), dtype="u2")
    array.with_config({"write_empty_chunks": True})[[0, 2]] = 0
    array[4] = MOVIE[4]
    said = Said()
    frames = frames_of(tmp_path / "a", 0, said, Following(60, grace_s=0.05))
    assert [next(frames).index for _ in range(3)] == [0, 2, 4]


def test_empty_folders_of_later_frames_do_not_make_a_late_frame_count_as_skipped(tmp_path):
    array = zarr.create_array(tmp_path / "a", shape=MOVIE.shape, chunks=(1, *MOVIE.shape[1:]), dtype=MOVIE.dtype)
    array[0] = MOVIE[0]
    for t in range(1, 6):
        (tmp_path / "a" / "c" / str(t) / "0").mkdir(parents=True)
    said = Said()
    frames = poll_frames(ZarrSource(tmp_path / "a", Choice(), Following(grace_s=0)), 0, said)
    assert [frame.index for frame in itertools.islice(frames, 20) if frame] == [0]
    assert (said.waiting_for, said.description.available) == ("frame 1", 1)
    array[1] = MOVIE[1]
    np.testing.assert_array_equal(next(waited(frames)).image, MOVIE[1])
