"""Corrections that change outlines, or several links at once."""

import contextlib
import itertools
import shutil

import numpy as np
import pytest

from streamtrack import StreamtrackError, export, open_run, track
from streamtrack.runs.corrections.editor import Corrections
from tests.runs.test_corrections import at, lives
from tests.scenes import discs, save_zarr

SHAPE = (120, 200)
FRAMES = 24
MERGED = range(6, 18)
BIRTH = 12


def true_cells(t):
    """A large and a small cell that touch for a while, and below them a division."""
    small_x = 69 if t in MERGED else 73
    family = [(90, 60, 22)] if t < BIRTH else [(90, 51, 16), (90, 69, 16)]
    return [(30, 50, 24), (30, small_x, 16), (30, 150, 20), *family]


@pytest.fixture(scope="module")
def tracked(tmp_path_factory):
    """The touching cells have one label. They are 1000 and 400 bright."""
    folder = tmp_path_factory.mktemp("tracked")
    labels = np.array([discs(true_cells(t), SHAPE) for t in range(FRAMES)])
    images = np.array([10, 1000, 400, 700, 700, 700], np.uint16)[labels]
    for t in MERGED:
        labels[t][labels[t] == 2] = 1
    movie = save_zarr(folder / "movie.zarr", images, dimension_names=list("tyx"))
    return track(movie, folder / "run", labels=save_zarr(folder / "l.zarr", labels, dimension_names=list("tyx"))).path


@pytest.fixture
def run(tracked, tmp_path):
    return open_run(shutil.copytree(tracked, tmp_path / "run"))


@pytest.mark.parametrize("frames", [(MERGED[0], MERGED[-1]), (10,)], ids=["given", "found from the areas"])
def test_a_split_measures_both_cells_again_and_mends_their_tracks(run, frames):
    run.corrections().split(at(run, 10, 30, 55), *frames)
    assert lives(run)[at(run, 0, 30, 50)] == lives(run)[at(run, 0, 30, 73)] == (0, FRAMES - 1, 0)
    table = run.table().set_index(["track_id", "frame"])
    for x_px, brightness in ((50, 1000), (73, 400)):
        cell = table.loc[at(run, 0, 30, x_px)]
        np.testing.assert_allclose(cell.area_px, cell.area_px[0], rtol=0.06)
        np.testing.assert_allclose(cell.filter(like="mean_").squeeze(), brightness, rtol=0.06)
    (piece,) = run.position().slices(masks=True, start=10, stop=11)
    painted = piece.paint(piece.rows.track_id)
    assert [painted[30, 50], painted[30, 69]] == [at(run, 0, 30, 50), at(run, 0, 30, 73)]


def test_a_cell_that_is_added_on_another_outline_takes_its_pixels(run):
    fix = run.corrections()
    whole = fix.merge(at(run, 2, 30, 50), at(run, 2, 30, 73), 2)
    areas = run.table(frames=range(1, 3)).set_index(["frame", "track_id"]).area_px
    small_area = areas[1, at(run, 1, 30, 73)]
    assert areas[2, whole] == areas[1, whole] + small_area
    added = fix.add(2, 30, 73)
    assert added == at(run, 1, 30, 73)
    assert run.table(frames=range(2, 3)).set_index("track_id").area_px[added] == small_area


@pytest.mark.parametrize("birth", [BIRTH - 3, BIRTH + 3])
def test_a_division_moves_in_one_edit(run, birth):
    before = lives(run)
    mother = run.corrections().move_division(at(run, BIRTH, 90, 51), birth)
    after = lives(run)
    assert len(after) == len(before)
    assert after[mother] == (0, birth - 1, 0)
    assert [after[at(run, FRAMES - 1, 90, x)] for x in (51, 69)] == [(birth, FRAMES - 1, mother)] * 2
    areas = run.table().query("y_px > 70").groupby("frame").area_px.sum()
    assert areas[:BIRTH].nunique() == areas[BIRTH:].nunique() == 1


def test_merging_sisters_to_their_end_undoes_the_division(run):
    mother = run.corrections().merge(at(run, BIRTH, 90, 51), at(run, BIRTH, 90, 69), BIRTH, FRAMES - 1)
    assert lives(run)[mother] == (0, FRAMES - 1, 0)
    assert len(run.table().query("y_px > 70")) == FRAMES


def test_a_swap_exchanges_pasts_and_may_give_a_mother_another_daughter(run):
    mother = at(run, 0, 90, 60)
    bystander = at(run, 0, 30, 150)
    run.corrections().swap(at(run, BIRTH, 90, 69), bystander, BIRTH)
    assert at(run, 20, 90, 69) == bystander
    assert lives(run)[at(run, 20, 30, 150)] == (BIRTH, FRAMES - 1, mother)


def test_a_daughter_that_is_given_to_another_mother_undoes_her_former_division(run):
    mother = at(run, 0, 90, 60)
    bystander = at(run, 0, 30, 150)
    run.corrections().divide(bystander, at(run, BIRTH, 90, 69), BIRTH)
    now = lives(run)
    assert now[mother] == (0, FRAMES - 1, 0)
    assert now[at(run, 20, 90, 69)] == now[at(run, 20, 30, 150)] == (BIRTH, FRAMES - 1, bystander)


def test_the_loose_ends_of_an_edit_are_asked_about_first_and_answers_are_recorded(run):
    fix = run.corrections()
    early = at(run, 0, 30, 150)
    late = fix.cut(early, 4)
    assert fix.queue().iloc[0][["frame", "x_px"]].tolist() == [4, 150]
    assert not run.tracks().set_index("track_id").end_checked[early]
    fix.accept(early, 4)
    fix.accept(late, 4)
    fix.set_end(late, "died", 20)
    assert not (fix.queue().x_px == 150).any()
    tracks = run.tracks().set_index("track_id").loc[[early, late]]
    assert tracks[["start_checked", "end_checked", "end_reason", "last_frame"]].to_numpy().tolist() == [
        [False, True, "lost", 3],
        [True, True, "died", 20],
    ]
    assert run.table().query("checked")[["frame", "track_id"]].to_numpy().tolist() == [[4, late]]
    latest = fix.cut(late, 10)
    assert run.tracks().set_index("track_id").end_reason[latest] == "died"


@pytest.mark.parametrize(("seed", "has_masks"), [(0, True), (1, True), (2, False)])
def test_any_of_these_edits_leave_a_possible_lineage_that_exports(run, tmp_path, seed, has_masks):
    if not has_masks:
        run.table()[["frame", "y_px", "x_px"]].to_csv(tmp_path / "points.csv", index=False)
        run = track(None, tmp_path / "points", detections=tmp_path / "points.csv")
    rng = np.random.default_rng(seed)
    fix = run.corrections()
    edits = [Corrections.split, Corrections.merge, Corrections.swap, Corrections.divide, Corrections.move_division]
    for edit in itertools.islice(itertools.cycle(edits), 40):
        frame = int(rng.integers(FRAMES))
        one, other = rng.choice(run.table(frames=range(frame, frame + 1)).track_id, 2)
        until = max(0, frame + int(rng.integers(-3, 4)))
        arguments = {"split": (one, frame, until), "merge": (one, other, frame, until), "move_division": (one, frame)}
        with contextlib.suppress(StreamtrackError):
            edit(fix, *arguments.get(edit.__name__, (one, other, frame)))
    assert len(fix.history()) > 15
    lives(run)
    export(run, "labels" if has_masks else "geff", tmp_path / "out")
