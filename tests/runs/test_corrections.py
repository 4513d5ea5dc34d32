import contextlib
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import geff
import numpy as np
import pytest
from ctc_metrics import validate_sequence
from geff.validate.data import ValidationConfig
from pandas.testing import assert_frame_equal

from streamtrack import Live, StreamtrackError, export, open_run, track
from streamtrack.report.page import write_report
from streamtrack.runs.corrections import editor as corrections
from tests.scenes import discs, division_at, save_zarr, streamtrack, until

HAND = 1_000_000


def frames():
    """A division in frame 8, a walker missed in frame 12, and a cell that leaps away after frame 5."""
    for t, cells in enumerate(division_at(8)):
        yield discs(cells[t == 12 :] + [(60, 300, 20)] * (t < 6) + [(240, 330, 20)] * (t > 8))


@pytest.fixture(scope="module")
def tracked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tracked")
    labels = save_zarr(folder / "m.zarr", list(frames()), dimension_names=list("tyx"))
    return track(labels, folder / "run", labels=labels).path


@pytest.fixture
def run(tracked, tmp_path):
    return open_run(shutil.copytree(tracked, tmp_path / "run"))


def at(run, frame, y, x):
    table = run.table(frames=range(frame, frame + 1))
    return int(table.track_id[np.hypot(table.y_px - y, table.x_px - x).idxmin()])


@pytest.fixture(scope="module")
def ids(tracked):
    places = {"mother": (0, 100, 100), "left": (9, 100, 87), "right": (9, 100, 113), "walker": (0, 220, 60)}
    places |= {"early": (0, 60, 300), "late": (9, 240, 330)}
    return type("Ids", (), {name: at(open_run(tracked), *place) for name, place in places.items()})


def lives(run):
    """{id: (first, last, parent)}, having checked that the rows and the tracks agree and are a possible lineage."""
    table, tracks = run.table().query("committed"), run.tracks().set_index("track_id")
    seen = table.groupby("track_id").agg(
        a=("frame", "min"),
        b=("frame", "max"),
        n=("frame", "size"),
        p=("parent_id", "first"),
        q=("parent_id", "nunique"),
    )
    assert not table.duplicated(["frame", "track_id"]).any()
    assert (seen.n == seen.b - seen.a + 1).all() and (seen.q == 1).all()
    assert seen.index.tolist() == tracks.index.tolist()
    assert (seen.a == tracks.first_frame).all() and (seen.p == tracks.parent_id).all()
    assert (seen.b == tracks.last_frame.fillna(table.frame.max())).all()
    born = seen[seen.p > 0]
    assert (seen.b[born.p].to_numpy() == born.a - 1).all() and (born.p.value_counts() <= 2).all()
    assert set(tracks.index[tracks.end_reason == "divided"]) == set(born.p)
    assert not table.dropna(subset="area_px").query("label > 0").duplicated(["frame", "label"]).any()
    return {k: (row.a, row.b, row.p) for k, row in seen.iterrows()}


def test_a_cut_hands_the_daughters_to_the_later_part(run, ids):
    later = run.corrections().cut(ids.mother, 4)
    now = lives(run)
    assert set(run.table(lineages=[ids.left]).track_id) == {later, ids.left, ids.right}
    assert (later, now[ids.mother], now[later], now[ids.left]) == (HAND, (0, 3, 0), (4, 7, 0), (8, 19, later))
    assert run.tracks().set_index("track_id").end_reason[[ids.mother, later]].tolist() == ["lost", "divided"]


def test_a_cut_in_a_gap_takes_the_estimated_row_away(run, ids):
    later = run.corrections().cut(ids.walker, 13)
    assert (lives(run)[ids.walker], lives(run)[later]) == ((0, 11, 0), (13, 19, 0))


def test_a_join_bridges_the_gap_with_estimated_rows(run, ids):
    run.corrections().join(ids.early, ids.late)
    assert lives(run)[ids.early] == (0, 19, 0) and ids.late not in lives(run)
    gap = run.table().query(f"track_id == {ids.early} and estimated")
    np.testing.assert_allclose(
        gap[["frame", "y_px", "x_px"]], [[6, 105, 307.5], [7, 150, 315], [8, 195, 322.5]], atol=0.01
    )
    assert gap.area_px.isna().all()


def test_a_join_at_a_frame_cuts_both_tracks_there(run, ids):
    run.corrections().join(ids.walker, ids.late, frame=15)
    assert at(run, 15, 240, 330) == at(run, 14, 220, 88) == ids.walker
    assert lives(run)[ids.late] == (9, 14, 0)


def test_joining_a_mother_to_a_daughter_undoes_the_division_and_a_parent_makes_it_again(run, ids):
    run.corrections().join(ids.mother, ids.left)
    assert (lives(run)[ids.mother], lives(run)[ids.right]) == ((0, 19, 0), (8, 19, 0))
    run.corrections().set_parent(ids.right, ids.mother)
    assert [lives(run)[k] for k in (ids.mother, ids.right, HAND)] == [(0, 7, 0), *[(8, 19, ids.mother)] * 2]


def test_a_mother_waits_for_her_first_daughter_and_the_second_is_led_back(run, ids):
    fix = run.corrections()
    fix.set_parent(ids.late, ids.early)
    assert lives(run)[ids.early] == (0, 8, 0)
    fix.set_parent(sister := fix.add(7, 60, 330), ids.early)
    assert [lives(run)[k] for k in (ids.early, sister, ids.late)] == [(0, 6, 0), (7, 7, ids.early), (7, 19, ids.early)]
    fix.remove_parent(ids.late)
    fix.delete(sister)
    assert (lives(run)[ids.early], lives(run)[ids.late]) == ((0, 5, 0), (9, 19, 0))


@pytest.mark.parametrize("descendants", [False, True])
def test_a_deleted_mothers_daughters_stay_or_go_with_her(run, ids, descendants):
    run.corrections().delete(ids.mother, descendants)
    daughter = None if descendants else (8, 19, 0)
    assert [lives(run).get(k) for k in (ids.mother, ids.left, ids.right)] == [None, daughter, daughter]


@pytest.mark.parametrize("edit", ["delete", "remove_parent"])
def test_a_mother_who_loses_a_false_daughter_can_go_on_as_the_other(run, ids, edit):
    getattr(run.corrections(), edit)(ids.left, undo_division=True)
    assert lives(run)[ids.mother] == (0, 19, 0) and ids.right not in lives(run)


def test_a_gap_is_bridged_by_time_as_the_linker_does_it(tmp_path):
    times_s = np.array([0, 1, 2, 3, 4, 5, 8, 9, 10, 11, 12, 13]) * 60.0
    with Live(tmp_path / "run", detector=lambda image: image) as live:
        for frame, time_s in enumerate(times_s):
            resting = [(y, 300, 20) for y in (50, 150, 250)]
            live.push(discs(resting + [(100, 100 + time_s / 30, 20)] * (frame != 5)), time_s=time_s)
    run = live.wait()
    linked = run.table().query("estimated")
    walker = at(run, 0, 100, 100)
    run.corrections().join(walker, run.corrections().cut(walker, 6))
    np.testing.assert_allclose([linked.x_px.item(), run.table().query("estimated").x_px.item()], 110, atol=0.3)


def test_an_added_cell_replaces_an_estimate_and_adopts_a_free_detection(run, ids):
    fix = run.corrections()
    fix.add(12, 221, 85, track=ids.walker)
    fix.delete(ids.early)
    again = fix.add(2, 62, 303)
    table = run.table(margin_px=10).set_index(["frame", "track_id"])
    assert table.loc[(12, ids.walker), ["y_px", "x_px", "estimated"]].tolist() == [221, 85, False]
    assert table.loc[(2, again), ["y_px", "x_px", "area_px"]].tolist() == [60, 300, 317]


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda fix, k: fix.join(k.walker, k.late), "must end before"),
        (lambda fix, k: fix.join(k.late, k.early), "must end before"),
        (lambda fix, k: fix.join(k.mother, k.late), "divides"),
        (lambda fix, k: fix.join(k.early, k.left), "is born from"),
        (lambda fix, k: fix.join(k.early, k.early), "itself"),
        (lambda fix, k: fix.set_parent(k.late, k.mother), "two daughters already"),
        (lambda fix, k: fix.set_parent(k.mother, k.left), "mother comes first"),
        (lambda fix, k: fix.set_parent(k.left, k.early), "already"),
        (lambda fix, k: fix.set_parent(k.late, k.late), "own parent"),
        (lambda fix, k: fix.remove_parent(k.walker), "no parent"),
        (lambda fix, k: fix.cut(k.early, 0), "nothing to cut"),
        (lambda fix, k: fix.cut(k.early, 20), "no committed frame 20"),
        (lambda fix, k: fix.add(3, 101, 100), "middle of track"),
        (lambda fix, k: fix.cut(k.early, 2.5), "whole number"),
        (lambda fix, k: fix.delete(999), "no committed track"),
        (lambda fix, k: fix.add(3, 10, 10, track=k.walker), "already"),
        (lambda fix, k: fix.add(9, 10, 10, track=k.mother), "divides there"),
        (lambda fix, k: fix.add(3, 10, 10, track=k.left), "is born there"),
        (lambda fix, k: fix.add(3, 310, 10), "outside"),
        (lambda fix, k: fix.add(3, np.nan, 10), "outside"),
        (lambda fix, k: fix.add(3, 10, 10, z_px=2), "2D"),
        (lambda fix, k: fix.accept(k.early, 15), "nothing in frame"),
        (lambda fix, k: fix.undo(), "no edit"),
    ],
)
def test_an_impossible_edit_is_refused_with_the_reason_and_stores_nothing(run, ids, edit, reason):
    with pytest.raises(StreamtrackError, match=reason):
        edit(run.corrections(), ids)
    assert not list(run.path.glob("corrections*"))


def edit_at_random(run, rng, count):
    fix, made = run.corrections(), 0
    for _ in range(count):
        (a, b), frame = rng.choice(run.tracks().track_id, 2), int(rng.integers(20))
        place = rng.uniform(0, 299, 2)
        edits = [(fix.cut, a, frame), (fix.join, a, b), (fix.join, a, b, frame), (fix.set_parent, a, b)] * 3
        edits += [(fix.remove_parent, a), (fix.accept, a, frame), (fix.add, frame, *place), (fix.add, frame, *place, a)]
        edit, *arguments = [*edits, (fix.delete, a)][rng.integers(len(edits) + (run.position().track_count() > 3))]
        with contextlib.suppress(StreamtrackError):
            edit(*arguments)
            made += 1
    return made


@pytest.mark.parametrize("seed", range(4))
def test_any_edits_leave_a_possible_lineage_and_can_all_be_undone(run, seed):
    before, rng, made = run.table(), np.random.default_rng(seed), 0
    for _ in range(6):
        made += edit_at_random(run, rng, 12)
        lives(run)
    assert made > 10
    assert_frame_equal(open_run(run.path, original=True).table(), before)
    for _ in range(made):
        run.corrections().undo()
    assert_frame_equal(run.table(), before)
    assert (len(history := run.corrections().history()), history.stands.any()) == (2 * made, False)


def test_every_export_and_the_report_take_a_corrected_run(run, ids, tmp_path):
    edit_at_random(run, np.random.default_rng(1), 60)
    rows = len(run.table())
    for name in ("csv", "ctc", "geff", "mot", "trackmate", "napari", "labels"):
        export(run, name, tmp_path / name)
    assert validate_sequence(str(tmp_path / "ctc"), threads=1)["Valid"]
    graph, _ = geff.read(tmp_path / "geff", data_validation=ValidationConfig(graph=True, tracklet=True, lineage=True))
    assert len(graph) == rows == len((tmp_path / "mot" / "0.txt").read_text().splitlines())
    write_report(run, tmp_path / "r.html")
    assert "corrections" in (tmp_path / "r.html").read_text("utf-8")
    streamtrack("export", run.path, "--format", "csv", "--original", "-o", tmp_path / "original.csv", check=True)
    assert f",{HAND}," in (tmp_path / "csv").read_text() and f",{HAND}," not in (tmp_path / "original.csv").read_text()


@pytest.mark.parametrize("first_id", [HAND, 5])
def test_corrections_made_while_tracking_hold_for_what_comes_after(tmp_path, monkeypatch, first_id):
    """With 5, the tracker's ids grow into those of the corrections."""
    monkeypatch.setattr(corrections, "first_reserved_id", lambda _: first_id)
    with Live(tmp_path / "run", detector=lambda image: image) as live:
        for t, labels in enumerate(frames()):
            live.push(labels)
            if t == 11:
                until(
                    lambda: (tmp_path / "run" / "run.json").exists() and len(open_run(tmp_path / "run").frames()) == 12
                )
                run = open_run(tmp_path / "run")
                later = run.corrections().cut(at(run, 0, 100, 100), 3)
                with pytest.raises(StreamtrackError, match="provisional cannot"):
                    run.corrections().cut(at(run, 0, 220, 60), 9)
                assert set(run.table().query("parent_id > 0").parent_id) == {later}
                lives(run)
    now = lives(live.wait())
    assert (later, now[later]) == (first_id, (3, 7, 0))
    assert [span for span in now.values() if span[2]] == [(8, 19, later)] * 2
    assert len(now) == 7
    run.corrections().set_parent(at(run, 9, 240, 330), at(run, 0, 60, 300))
    assert lives(run)[at(run, 0, 60, 300)] == (0, 8, 0)


def test_editors_side_by_side_lose_no_edit(run):
    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(lambda k: open_run(run.path).corrections().add(k, 150, 200), range(16)))
    assert sorted(made) == list(range(HAND, HAND + 16)) and set(made) <= lives(run).keys()


def test_undone_edits_can_be_made_again_until_another_is_made(run, ids):
    fix = run.corrections()
    fix.delete(fix.cut(ids.walker, 5))
    edited = run.table()
    assert [fix.undo(), fix.undo(), fix.redo(), fix.redo()][2:] == [
        f"Cut track {ids.walker} at frame 5",
        f"Deleted track {HAND}",
    ]
    assert_frame_equal(run.table(), edited)
    fix.undo()
    fix.cut(HAND, 9)
    with pytest.raises(StreamtrackError, match="no edit to redo"):
        fix.redo()


def test_a_cell_that_shared_a_detection_with_a_deleted_one_gets_it_whole(tmp_path):
    scene = [[(100, 100, 20), (100, 121, 20)] for _ in range(12)]
    labels = np.array(
        [np.minimum(discs(cells), 1) * 2 if t in (5, 6) else discs(cells) for t, cells in enumerate(scene)]
    )
    run = track(None, tmp_path / "run", labels=save_zarr(tmp_path / "m.zarr", labels, dimension_names=list("tyx")))
    assert run.table().estimated.sum() == 4
    run.corrections().delete(2)
    assert run.table().query("frame == 5")[["x_px", "area_px", "estimated"]].to_numpy().tolist() == [
        [110.5, 634, False]
    ]


def test_an_id_is_not_used_again_after_an_undo(run, ids):
    fix = run.corrections()
    first = fix.cut(ids.walker, 5)
    assert fix.undo() == f"Undid: Cut track {ids.walker} at frame 5"
    assert fix.cut(ids.walker, 5) == first + 1


def test_the_queue_empties_as_its_items_are_accepted_or_corrected(run, ids):
    fix = run.corrections()
    listed = set(fix.queue()[["kind", "frame"]].itertuples(index=False, name=None))
    assert {("end", 6), ("start", 9), ("division", 8), ("link", 13)} <= listed
    fix.join(ids.early, ids.late)
    assert not set(fix.queue().kind) & {"start", "end"}
    fix.undo()
    before = lives(run)
    for _ in range(10):
        for item in fix.queue(1).itertuples():
            fix.accept(item.track_id, item.frame)
    assert fix.queue().empty and lives(run) == before
    accepted = run.table().query(f"(frame == 8 and parent_id > 0) or (frame in (12, 13) and track_id == {ids.walker})")
    assert accepted.confidence.tolist() == [1] * 4


def test_a_newer_or_damaged_file_of_corrections_is_named(run, ids):
    run.corrections().delete(ids.early)
    for statement, words in (("UPDATE edits SET tracks = '[1]'", "damaged"), ("PRAGMA user_version = 2", "Upgrade")):
        with contextlib.closing(sqlite3.connect(run.path / "corrections-0.sqlite")) as db, db:
            db.execute(statement)
        with pytest.raises(StreamtrackError, match=words):
            open_run(run.path).table()
    assert ids.early in open_run(run.path, original=True).tracks().track_id.tolist()


@pytest.mark.parametrize("reason", ["died", "fused"])
def test_a_death_or_a_fusion_outlasts_corrections(run, reason):
    ending = at(run, 5, 60, 300)
    with contextlib.closing(sqlite3.connect(run.path / "position-0.sqlite")) as db, db:
        db.execute("UPDATE tracks SET end_reason = ? WHERE track_id = ?", (reason, ending))
    later_part = run.corrections().cut(ending, 3)
    reasons = run.tracks().set_index("track_id").end_reason
    assert (reasons[ending], reasons[later_part]) == ("lost", reason)
