"""On Windows, a file that the tracker has open cannot be replaced by the microscope's writer."""

import itertools
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr

from streamtrack import StreamtrackError
from streamtrack.sources import sharing
from streamtrack.sources.axes import Choice
from streamtrack.sources.polling import Following
from streamtrack.sources.zarr import store as zarr_store
from streamtrack.sources.zarr.source import ZarrSource
from tests.scenes import save_zarr
from tests.sources.reading import poll_frames, waited

MOVIE = np.random.default_rng(0).integers(1, 999, (60, 32, 48), np.uint16)


@pytest.fixture
def opened(monkeypatch):
    """The files that are opened, under the rules for Windows."""
    files = []
    open_shared = sharing.open_shared

    def record(file):
        files.append(file)
        return open_shared(file)

    monkeypatch.setattr(sharing, "READERS_BLOCK_WRITERS", True)
    for module in (sharing, zarr_store):
        monkeypatch.setattr(module, "open_shared", record)
    return files


def follow(store, start=0, grace_s=0.1):
    return poll_frames(ZarrSource(store, Choice(), Following(60, poll_s=0.001, grace_s=grace_s)), start)


@pytest.mark.parametrize(
    "options",
    [{}, {"zarr_format": 2}, {"chunks": (4, 32, 48)}, {"shards": (4, 32, 48)}],
    ids=["zarr 3", "zarr 2", "deep chunks", "deep shards"],
)
def test_no_file_is_opened_while_the_writer_still_has_to_replace_it(options, opened, tmp_path):
    array = zarr.create_array(tmp_path / "a", shape=(0, 32, 48), dtype="u2", **{"chunks": (1, 32, 48)} | options)
    frames = follow(tmp_path / "a", grace_s=0.5)
    assert next(frames) is None
    opened.clear()
    seen = []
    for t, image in enumerate(MOVIE[:13]):
        array.append(image[None])
        assert not [file for file in opened if file.name in ("zarr.json", ".zarray")]
        if "chunks" in options or "shards" in options:
            assert tmp_path / f"a/c/{t // 4}/0/0" not in opened
        seen += filter(None, itertools.islice(frames, 10))
    seen += itertools.islice(waited(frames), 12 - len(seen))
    np.testing.assert_array_equal([frame.image for frame in seen], MOVIE[:12])


@pytest.mark.parametrize("frames_per_file", [1, 7])
def test_a_writer_that_never_rests_is_followed_to_its_last_frame(frames_per_file, opened, tmp_path):
    """On Windows itself, the writer would raise WinError 5 if a file of its were open."""
    array = zarr.create_array(tmp_path / "a", shape=(0, 32, 48), chunks=(frames_per_file, 32, 48), dtype="u2")

    def write():
        for image in MOVIE:
            array.append(image[None])
            time.sleep(0.025)

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        seen = list(itertools.islice(waited(follow(tmp_path / "a")), len(MOVIE)))
        writing.result()
    np.testing.assert_array_equal([frame.image for frame in seen], MOVIE)


def test_a_file_of_several_frames_has_to_rest_only_once(opened, tmp_path):
    following = Following(60, poll_s=0.001, grace_s=0.05)
    store = save_zarr(tmp_path / "a", MOVIE[:4], chunks=(4, 32, 48))
    frames = waited(poll_frames(ZarrSource(store, Choice(), following)))
    next(frames)
    following.grace_s = 600
    assert [next(frames).index for _ in range(3)] == [1, 2, 3]


def test_a_file_that_is_being_read_can_be_renamed_and_deleted(tmp_path):
    (tmp_path / "t0.tif").write_bytes(b"pixels")
    with sharing.open_shared(tmp_path / "t0.tif") as file:
        (tmp_path / "t0.tif").rename(tmp_path / "archived.tif")
        (tmp_path / "archived.tif").unlink()
        assert file.read() == b"pixels"


@pytest.mark.parametrize("start", [0, 5], ids=["from the start", "resumed"])
@pytest.mark.parametrize(("width", "as_on_windows"), [(48, False), (40, False), (48, True)])
def test_a_new_acquisition_in_the_same_store_is_not_spliced_on(start, width, as_on_windows, tmp_path, monkeypatch):
    monkeypatch.setattr(sharing, "READERS_BLOCK_WRITERS", as_on_windows)
    store = save_zarr(tmp_path / "a", MOVIE[:6])
    frames = waited(follow(store, start))
    assert [next(frames).index for _ in range(start, 6)][-1] == 5
    shutil.rmtree(store)
    save_zarr(store, MOVIE[20:30, :, :width])
    with pytest.raises(StreamtrackError, match="started again"):
        next(frames)


def test_a_store_that_is_unmounted_does_not_end_as_finished(tmp_path):
    store = save_zarr(tmp_path / "a", MOVIE[:3])
    frames = waited(poll_frames(ZarrSource(store, Choice(), Following(0.5, grace_s=0.05))))
    assert [next(frames).index for _ in range(3)] == [0, 1, 2]
    store.rename(tmp_path / "away")
    store.mkdir()
    with pytest.raises(StreamtrackError, match="Once it is back"):
        next(frames)
