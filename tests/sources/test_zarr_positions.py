import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest
import zarr

from streamtrack import StreamtrackError, track
from streamtrack.sources.axes import Choice
from streamtrack.sources.opening import StoredImages
from streamtrack.sources.polling import Following
from streamtrack.sources.zarr import positions as zarr_positions
from streamtrack.sources.zarr.source import ZarrSource
from tests.scenes import assert_same_runs, discs, division_at, save_zarr
from tests.sources.reading import Said, poll_frames, poll_positions, read_all, waited

MOVIES = np.random.default_rng(0).integers(1, 999, (2, 10, 2, 3, 32, 48), np.uint16)


def writing(movies, store, style):
    np.save(file := store.with_suffix(".npy"), movies)
    return subprocess.Popen([sys.executable, Path(__file__).with_name("stream_writer.py"), file, store, style])


@pytest.mark.parametrize(
    "style",
    [
        "zarr-python channels stacks",
        "acquire-zarr",
        "acquire-zarr deep shards channels stacks cancelled",
        "ome-writers tensorstore plate cancelled",
        "ome-writers tensorstore deep channels stacks",
        "ome-writers zarr-python",
        "ome-writers acquire-zarr",
    ],
)
def test_every_frame_of_every_position_from_a_real_writer_arrives_whole(style, tmp_path):
    movies, store = MOVIES.copy(), tmp_path / "not-there-yet.ome.zarr"
    movies[1, 3:5] = 0  # autofocus failed
    following, reading, seen = Following(None, 0.002, 0.3), {}, {}
    found = poll_positions(StoredImages(store, Choice(channel="1", z="max"), following))

    def rounds(writer):
        while len(seen) < 2 or reading:
            if writer.poll() is not None and "ome-writers" not in style:  # these give no sign of the end
                following.idle_timeout_s = 0.5
            if new := next(found, None):
                reading[new[0]], seen[new[0]] = poll_frames(new[1]), {}
            for name, frames in list(reading.items()):
                if (frame := next(frames, False)) is False:
                    del reading[name]
                elif frame:
                    seen[name][frame.index] = frame.image
            yield None

    with writing(movies, store, style) as writer:
        list(waited(rounds(writer)))
    names = ["B/2/fov0", "B/2/fov1"] if "plate" in style else ["site0", "site1"]
    assert sorted(seen) == names == list(read_all(store, channel="1", z="0"))
    for name, movie in zip(names, movies[:, : 7 if "cancelled" in style else 10, 1].max(axis=2), strict=True):
        assert [t for t, image in seen[name].items() if image.any()] == np.flatnonzero(movie.any(axis=(1, 2))).tolist()
        for t, image in seen[name].items():
            np.testing.assert_array_equal(image, movie[t] if t < len(movie) else 0)


def test_a_plate_is_tracked_live_as_afterwards_with_its_units_and_closing_metadata(tmp_path):
    movie = np.array([discs(cells) for cells in division_at(6, 14)])
    movies, store = np.stack([movie, movie[:, ::-1]])[:, :, None, None].repeat(2, axis=2), tmp_path / "plate.ome.zarr"
    movies[1, 2:4] = 0
    with writing(movies, store, "ome-writers tensorstore plate"):
        live = track(None, tmp_path / "live", labels=store, channel="h2b", follow=True)
    replay = track(None, tmp_path / "replay", labels=store, channel="h2b")
    assert_same_runs(live, replay)
    frames, table = live.frames(), live.table()
    assert frames[frames.missing][["position", "frame"]].to_numpy().tolist() == [["B/2/fov1", 2], ["B/2/fov1", 3]]
    assert table.groupby("position").track_id.nunique().tolist() == [4, 4]
    np.testing.assert_allclose(table.x_um, 0.65 * table.x_px)
    events = live.events().query("status == 'confirmed'")
    assert events.time_s.tolist() == [3.01, 3.01]
    np.testing.assert_allclose(events.stage_x_um, np.array([0, 100]) + 0.65 * (100 - 199.5))


def test_a_writer_that_describes_its_store_only_on_closing(tmp_path):
    store = tmp_path / "late.zarr"
    save_zarr(store / "0", MOVIES[0, :, :, 0], chunks=(1, 1, 32, 48))
    assert len(read_all(store, axes="tcyx", channel="1")["0"]) == 10
    said = Said()
    frames = poll_frames(ZarrSource(store, Choice(channel="H2B"), Following(poll_s=0.001)), 0, said)
    assert next(frames) is None
    assert "only on closing" in said.waiting_for
    assert 'axes="tcyx"' in said.waiting_for
    multiscale = {"axes": [{"name": name} for name in "tcyx"], "datasets": [{"path": "0"}]}
    ome = {"multiscales": [multiscale], "omero": {"channels": [{"label": "GFP"}, {"label": "H2B"}]}}
    zarr.open_group(store, mode="a").attrs["ome"] = ome
    np.testing.assert_array_equal(next(waited(frames)).image, MOVIES[0, 0, 1, 0])


def test_an_image_that_is_described_before_it_exists_is_waited_for(tmp_path):
    multiscale = {"axes": [{"name": name} for name in "tyx"], "datasets": [{"path": "0"}]}
    zarr.create_group(tmp_path / "a.zarr", attributes={"ome": {"multiscales": [multiscale]}})
    found = poll_positions(StoredImages(tmp_path / "a.zarr", Choice(), Following()))
    assert next(found) is None
    save_zarr(tmp_path / "a.zarr" / "0", MOVIES[0, :, 0, 0])
    assert [name for name, _ in waited(found)] == ["0"]


def test_a_position_axis_a_plain_group_and_a_folder_of_stores(tmp_path):
    movies = MOVIES[:, :, 0, 0]
    save_zarr(tmp_path / "axis.zarr", movies.swapaxes(0, 1), chunks=(1, 1, 32, 48), dimension_names=list("tpyx"))
    group = zarr.create_group(tmp_path / "group.zarr")
    for k, movie in enumerate(movies):
        group.create_array(str(k), data=movie)
        save_zarr(tmp_path / "folder" / f"{k}.ome.zarr", movie)
    for name in ("axis.zarr", "group.zarr", "folder"):
        found = read_all(tmp_path / name)
        assert list(found) == ["0", "1"]
        np.testing.assert_array_equal([[frame.image for frame in frames.values()] for frames in found.values()], movies)
    group.create_array("masks", data=movies[0])
    with pytest.raises(StreamtrackError, match="holds 0, 1, masks"):
        read_all(tmp_path / "group.zarr")


def test_positions_that_come_late_and_at_other_rates_outlast_the_idle_timeout(tmp_path):
    movie, store = np.array([discs(cells) for cells in division_at(4, 12)]), tmp_path / "s.zarr"
    arrays, stop = {}, threading.Event()

    def acquire():
        for tick in range(12):
            for name, t in [("fast1", tick)] + [("fast2", (tick - 1) // 10)] * (tick in (1, 11)):
                if name not in arrays:
                    arrays[name] = zarr.create_array(store / name, shape=movie.shape, chunks=(1, 300, 400), dtype="u2")
                arrays[name][t] = movie[t]
            stop.wait(0.35)

    threading.Thread(target=acquire).start()
    run = track(None, tmp_path / "run", labels=store, follow=True, idle_timeout_s=2.5)
    assert run.frames().groupby("position").size().to_dict() == {"fast1": 12, "fast2": 2}


def test_a_writer_can_replace_a_file_whenever_it_likes(tmp_path):
    """Windows refuses to replace an open file, so none may stay open while the source waits."""
    store = save_zarr(tmp_path / "a", MOVIES[0, :, 0, 0])
    frames = poll_frames(ZarrSource(store, Choice(), Following()))
    for _ in range(15):
        next(frames)
        assert not [file for file in psutil.Process().open_files() if file.path.startswith(str(store))]


@pytest.mark.parametrize("locked", ["zarr.json", "c/1/0/0"])
def test_a_file_that_is_locked_while_it_is_replaced_is_read_again(locked, tmp_path, monkeypatch):
    store, said = save_zarr(tmp_path / "a", MOVIES[0, :, 0, 0]), Said()
    frames, stat, refusals = (
        waited(poll_frames(ZarrSource(store, Choice(), Following()), 0, said)),
        Path.stat,
        [1, 2, 3],
    )
    next(frames)

    def windows(path, **options):
        if path == store / locked and refusals and refusals.pop():
            raise PermissionError(13, "The process cannot access the file")
        return stat(path, **options)

    monkeypatch.setattr(Path, "stat", windows)
    frames = waited(poll_frames(ZarrSource(store, Choice(), Following()), 1, said))
    np.testing.assert_array_equal(next(frames).image, MOVIES[0, 1, 0, 0])
    assert (refusals, said.warnings) == ([], [])


def test_an_array_that_gets_its_metadata_during_a_look_is_one_position(tmp_path, monkeypatch):
    array = save_zarr(tmp_path / "a.zarr" / "site1" / "0", MOVIES[0, :, 0, 0])
    hidden = (array / "zarr.json").rename(tmp_path / "zarr.json")
    node_at = zarr_positions.node_at

    def describe_after_asking(place):
        try:
            return node_at(place)
        finally:
            if place == array and hidden.exists():
                hidden.rename(array / "zarr.json")

    monkeypatch.setattr(zarr_positions, "node_at", describe_after_asking)
    finder = zarr_positions.ZarrPositions(tmp_path / "a.zarr", Choice(), Following())
    assert [name for _ in range(2) for name, _ in finder.look()] == ["site1"]
