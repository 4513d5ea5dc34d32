import contextlib
import json
import re
from dataclasses import replace

import numpy as np
import pytest

from streamtrack import StreamtrackError, open_run
from streamtrack.cli import page_server
from streamtrack.cli.actions.annotate import run_annotate
from streamtrack.ellipses import axes_from_covariance
from streamtrack.evaluation.evaluate import evaluate
from streamtrack.footage import Footage
from streamtrack.review.annotation_backend import annotating
from streamtrack.sources.axes import Choice
from streamtrack.truth.cells import CLICK
from streamtrack.truth.ctmc import read_ctmc


@pytest.fixture
def opening(tracked, tmp_path):
    @contextlib.contextmanager
    def opened(position="0", start=None, **options):
        footage = Footage.at(tracked / "images.zarr", Choice(channel="0"), position)
        with annotating(footage, tmp_path / "notes", start, **options) as subject:
            yield subject.backend("0")

    return opened


@pytest.fixture
def backend(opening):
    with opening() as annotations:
        yield annotations


def do(backend, what, frame=None, shape=(), **more):
    fields = dict(zip(("y_px", "x_px", "width_px", "height_px", "angle_rad"), shape, strict=False))
    request = {"do": what, **fields, **more} | ({} if frame is None else {"frame": frame})
    return backend.edit(json.dumps(request).encode(), backend.state()["revision"])


def test_boxes_are_interpolated_split_and_written_as_ctmc_has_them(backend, tmp_path):
    mother = do(backend, "draw", 1, (19.5, 29.5, 20, 10), kind="box")
    do(backend, "place", 3, (29.5, 49.5, 40, 10), track=mother)
    do(backend, "split", 4, track=mother)
    assert np.loadtxt(tmp_path / "notes/gt/gt.txt", delimiter=",")[:, :6].tolist() == [
        [2, 1, 21, 16, 20, 10],
        [3, 1, 26, 21, 30, 10],
        [4, 1, 31, 26, 40, 10],
        [5, 2, 31, 26, 20, 10],
        [5, 3, 51, 26, 20, 10],
    ]
    assert (tmp_path / "notes/TRA/man_track.txt").read_text() == "1 2 4 0\n2 5 5 1\n3 5 5 1\n"


def test_an_ellipse_turns_the_shorter_way_and_a_box_stops_at_the_edge(backend, tmp_path):
    track = do(backend, "draw", 0, (50, 50, 30, 10, np.radians(80)), kind="ellipse")
    do(backend, "place", 2, (50, 50, 30, 10, np.radians(-70)), track=track)
    do(backend, "draw", 1, (4.5, 100, 10, 20), kind="box")
    cells = read_ctmc(tmp_path / "notes").cells.in_frame(1)
    major, minor, angle = axes_from_covariance(cells.covariance_px2)
    np.testing.assert_allclose([major, minor, np.degrees(angle) % 180], [[30, 15], [10, 10], [95, 90]], atol=0.01)


def test_a_split_in_mid_track_gives_the_rest_and_its_children_to_the_nearer_child(backend):
    mother = do(backend, "draw", 0, (50, 50, 20, 10), kind="box")
    do(backend, "place", 9, (50, 90, 20, 10), track=mother)
    do(backend, "split", 10, track=mother)
    do(backend, "split", 5, track=mother)
    assert backend.tracks().tolist() == [[1, 0, 0, 4], [2, 4, 10, 10], [3, 4, 10, 10], [4, 1, 5, 9], [5, 1, 5, 5]]
    near, far = backend.cells(5, 6)[:, 4]
    assert near > far


@pytest.mark.parametrize(
    ("what", "frame", "track", "reason"),
    [
        ("key", 6, 1, "adjust its children"),
        ("key", 4, 2, "is born"),
        ("split", 5, 2, "later one"),
        ("split", 8, 1, "split already"),
        ("remove_key", 4, 1, "where a split is"),
        ("remove_key", 2, 1, "no key frame"),
        ("end", 2, 1, "has children"),
        ("key", 20, 2, "no frame 20"),
        ("key", 3, 9, "no track 9"),
    ],
)
def test_an_impossible_annotation_is_refused(backend, what, frame, track, reason):
    do(backend, "split", 5, track=do(backend, "draw", 0, (50, 50, 20, 10), kind="box"))
    with pytest.raises(StreamtrackError, match=reason):
        do(backend, what, frame, track=track)
    assert backend.state()["revision"] == 2


def test_frames_to_which_only_some_cells_were_followed_do_not_count(backend, tmp_path):
    one, other = (do(backend, "draw", 0, (50, x, 20, 20), kind="click") for x in (50, 150))
    with pytest.raises(StreamtrackError, match="there already"):
        do(backend, "draw", 0, (50, 51, 20, 20), kind="click")
    do(backend, "key", 4, track=one)
    do(backend, "key", 2, track=other)
    for x in (50, 150):
        do(backend, "draw", 9, (50, x, 20, 20), kind="click")
    assert read_ctmc(tmp_path / "notes").annotated_frames().tolist() == [0, 1, 2, 9]
    assert (backend.state()["unfinished"], backend.state()["annotated"]) == ([3, 4], 6)
    do(backend, "key_all", 4)
    assert backend.state()["unfinished"] == []
    backend.undo(backend.state()["undo"]["number"])
    do(backend, "end", 2, track=other)
    assert read_ctmc(tmp_path / "notes").annotated_frames().tolist() == [0, 1, 2, 3, 4, 9]


def test_it_goes_on_where_it_stopped_with_the_same_movie_only(opening, tmp_path):
    with opening() as backend:
        do(backend, "draw", 3, (100, 100, 20, 20), kind="click")
        with pytest.raises(StreamtrackError, match="annotated already"), opening():
            pass
    (tmp_path / "notes/gt/gt.txt").unlink()
    with opening() as backend:
        assert backend.tracks().tolist() == [[1, 0, 3, 3]]
    saved = read_ctmc(tmp_path / "notes")
    assert (saved.cells.kind.tolist(), saved.picture(3)[100, 100], saved.picture(2)) == ([CLICK], 1000, None)
    with pytest.raises(StreamtrackError, match="another movie"), opening("1"):
        pass


def test_a_folder_of_other_files_is_left_alone(opening, tmp_path):
    (tmp_path / "notes/gt").mkdir(parents=True)
    with pytest.raises(StreamtrackError, match="not made by annotate"), opening():
        pass


def test_it_can_begin_with_a_corrected_run_which_undo_does_not_take_away(opening, run, tmp_path):
    run = open_run(run.path, "0")
    run.corrections().cut(1, 3)
    with opening(start=run.position(), frames=10) as backend, pytest.raises(StreamtrackError, match="no edit"):
        backend.undo(1)
    cells, table = read_ctmc(tmp_path / "notes").cells, run.table(frames=range(10))
    assert cells.track_id.tolist() == table.track_id.tolist()
    np.testing.assert_allclose(cells.centre_px, table[["y_px", "x_px"]], atol=0.01)


def follow(backend, count, first, last, y=50):
    for x in range(30, 30 + 40 * count, 40):
        track = do(backend, "draw", first, (y, x, 20, 20), kind="ellipse")
        if last > first:
            do(backend, "key", last, track=track)


@pytest.mark.parametrize(
    ("groups", "usable"),
    [
        ([(7, 0, 2), (1, 10, 12)], [0, 1, 2]),
        ([(1, 0, 2), (7, 10, 12)], [10, 11, 12]),
        ([(1, 0, 4), (3, 3, 4)], [3, 4]),
        ([(3, 0, 0), (5, 10, 10)], [0, 10]),
        ([(3, 0, 3), (1, 2, 3)], [0, 1, 2, 3]),
    ],
)
def test_frames_that_lack_other_frames_cells_count_only_once_declared_complete(backend, tmp_path, groups, usable):
    for row, group in enumerate(groups):
        follow(backend, *group, y=50 + 50 * row)
    assert read_ctmc(tmp_path / "notes").annotated_frames().tolist() == usable
    for frame in backend.state()["unfinished"][:1]:
        do(backend, "complete", frame)
    assert not len(read_ctmc(tmp_path / "notes").unfinished)


def test_a_folder_whose_text_files_list_too_few_unfinished_frames_is_read_by_its_journal(backend, tmp_path):
    follow(backend, 3, 0, 1)
    follow(backend, 1, 9, 9)
    info = tmp_path / "notes/seqinfo.ini"
    info.write_text(re.sub("unfinished=.*", "", info.read_text()))
    assert read_ctmc(tmp_path / "notes").annotated_frames().tolist() == [0, 1]


@pytest.mark.parametrize(("selected", "birth"), [(1, 4), (2, 7)])
def test_a_division_moves_to_another_frame(backend, selected, birth):
    do(backend, "split", 5, track=do(backend, "draw", 0, (50, 50, 20, 10), kind="box"))
    do(backend, "key_all", 9)
    do(backend, "move_division", birth, track=selected)
    assert backend.tracks().tolist() == [[1, 0, 0, birth - 1], [2, 1, birth, 9], [3, 1, birth, 9]]


def test_clicks_and_ellipses_of_the_same_cells_agree_whichever_is_the_truth(backend, tmp_path):
    do(backend, "key", 3, track=do(backend, "draw", 0, (100, 100, 90, 50), kind="ellipse"))
    ellipses = read_ctmc(tmp_path / "notes")
    cells = ellipses.cells

    def clicks(offset_px):
        discs = np.tile(25 * np.eye(2), (4, 1, 1))
        moved = replace(cells, centre_px=cells.centre_px + offset_px, covariance_px2=discs, kind=np.full(4, CLICK))
        return replace(ellipses, cells=moved)

    assert evaluate(clicks(15), ellipses).scores["TRA"] == 1
    assert evaluate(ellipses, clicks(15)).scores["TRA"] == 1
    assert evaluate(clicks(30), ellipses).scores["TRA"] == 0


def test_a_moved_folder_goes_on_by_its_name_and_refuses_other_frames(tracked, tmp_path, monkeypatch):
    states = []
    monkeypatch.setattr(page_server, "serve", lambda subject, *_: states.append(subject.backend("0").state()))

    def annotate(source, output=None, position=None, frames=None):
        run_annotate(str(source), output, Choice(), position, frames, False, 0, False)

    annotate(tracked / "run", tmp_path / "notes", "0", frames=3)
    (tmp_path / "a/b").mkdir(parents=True)
    moved = (tmp_path / "notes").rename(tmp_path / "a/b/renamed")
    annotate(moved)
    annotate(tracked / "run", moved, "0", frames=3)
    assert [state["annotated"] for state in states] == [3, 3, 3]
    with pytest.raises(StreamtrackError, match="first 3 frames, which --frames 9 cannot change"):
        annotate(moved, frames=9)
