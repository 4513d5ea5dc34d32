"""Named situations whose right lineage is plain to see."""

import os
import subprocess
import sys

import numpy as np
import pytest

from streamtrack import Detections, Linker, StreamtrackError
from tests.scenes import SHAPE, Linked, cells, discs, division_at

STILL = [(100, 100, 20)]


@pytest.mark.parametrize(("delay", "gap"), [(1, 0), (2, 2), (3, 1), (6, 3), (30, 3)])
def test_a_division_slid_across_every_window_offset_gives_one_lineage(delay, gap):
    for frame in range(1, 20):
        linked = Linked(division_at(frame), delay_frames=delay, max_gap_frames=gap)
        assert linked.tracks() == {1: (0, frame - 1, 0), 2: (0, 19, 0), 3: (frame, 19, 1), 4: (frame, 19, 1)}


def test_a_division_is_announced_at_once_and_confirmed_after_the_delay():
    linked = Linked(division_at(5), delay_frames=4)
    said = [(update.frame, e.event_id, e.status) for update in linked.updates for e in update.events]
    assert said == [(5, 1, "provisional"), (9, 1, "confirmed")]
    event = linked.events[0]
    assert (event.frame, event.mother_id, event.daughter_ids, event.centre_px) == (5, 1, (3, 4), (100, 100))
    assert dict(zip(linked.ends.track_id, linked.ends.reason, strict=True))[1] == "divided"


def test_a_division_that_undoes_itself_is_retracted():
    frames = division_at(99, 14)
    frames[5] = division_at(5)[5]
    linked = Linked(frames)
    assert [(event.event_id, event.status) for event in linked.events] == [(1, "provisional"), (1, "retracted")]
    assert linked.tracks() == {1: (0, 13, 0), 2: (0, 13, 0)}


@pytest.mark.parametrize("missed", ["mother", "one daughter"])
def test_a_division_survives_a_missed_frame(missed):
    frames = division_at(8)
    frames[7 if missed == "mother" else 8].pop()
    linked = Linked(frames)
    assert sorted(linked.tracks().values()) == [(0, 7, 0), (0, 19, 0), (8, 19, 1), (8, 19, 1)]
    assert linked.rows.estimated.sum() == 1


def test_a_stream_shorter_than_the_window_is_committed_whole():
    linked = Linked([STILL] * 7, delay_frames=10)
    assert not any(len(update.committed) for update in linked.updates[:-1])
    assert linked.tracks() == {1: (0, 6, 0)}
    assert (linked.starts.reason.tolist(), linked.ends.reason.tolist()) == (["first frame"], ["run ended"])


@pytest.mark.parametrize(
    ("frames", "tracks"),
    [
        ([], {}),
        ([[]] * 12, {}),
        ([[]] + [STILL] * 5, {1: (1, 5, 0)}),
        ([STILL] * 3 + [[]] + [STILL] * 3, {1: (0, 6, 0)}),
        ([STILL] * 4 + [[]] * 20, {1: (0, 3, 0)}),
    ],
)
def test_frames_without_cells(frames, tracks):
    assert Linked(frames).tracks() == tracks


def test_frames_that_were_never_taken_count_towards_the_gap():
    frames = [STILL] * 4 + [None] * 2 + [STILL] * 4
    assert Linked(frames, max_gap_frames=1).tracks() == {1: (0, 3, 0), 2: (6, 9, 0)}
    bridged = Linked(frames, max_gap_frames=2)
    assert bridged.tracks() == {1: (0, 9, 0)}
    assert bridged.rows.frame[bridged.rows.estimated].tolist() == [4, 5]


@pytest.mark.parametrize("company", [[], [(250, 40 + 60 * k, 20) for k in range(6)]])
def test_a_cell_seen_only_in_even_frames_is_one_track(company):
    """Each move across a gap is longer than a single frame's limit."""
    frames = [company + ([] if t % 2 else [(100, 40 + 6 * t, 20)]) for t in range(21)]
    linked = Linked(frames, max_step_diameters=0.5)
    rows = linked.rows[linked.rows.centre_px[:, 0] < 200]
    assert len(set(rows.track_id)) == 1
    assert rows.estimated.tolist() == [t % 2 == 1 for t in range(21)]
    np.testing.assert_allclose(rows.centre_px[:, 1], 40 + 6 * np.arange(21))


def test_a_cell_far_smaller_than_the_rest_is_linked_across_a_gap():
    others = [(220, 50 + 60 * k, 40) for k in range(5)]
    linked = Linked([others + [(100, 100 + t, 9)] * (t != 8) for t in range(16)])
    assert list(linked.tracks().values()) == [(0, 15, 0)] * 6


def test_cells_that_do_not_move_are_linked():
    crowd = [(100, 100, 20), (100, 108, 20), (106, 104, 20)]  # overlapping, so the matching is contested
    assert Linked([crowd] * 10).tracks() == dict.fromkeys((1, 2, 3), (0, 9, 0))


def test_an_exact_tie_has_one_answer_whatever_the_row_order_or_hash_seed():
    program = """
import sys
from tests.scenes import Linked
order = int(sys.argv[1])
rows = Linked([[(100, 88, 20), (100, 112, 20)][::order]] * 4 + [[(88, 100, 20), (112, 100, 20)][::order]] * 4).rows
print(rows.track_id.tolist(), rows.centre_px.tolist())
"""
    answers = {
        subprocess.check_output([sys.executable, "-c", program, order], env=os.environ | {"PYTHONHASHSEED": seed})
        for order, seed in (("1", "1"), ("-1", "2"))
    }
    assert len(answers) == 1


def test_a_cell_that_vanishes_is_not_the_one_that_appears_far_away():
    linked = Linked([STILL] * 8 + [[(200, 300, 20)]] * 8)
    assert linked.tracks() == {1: (0, 7, 0), 2: (8, 15, 0)}
    assert linked.starts.reason.tolist() == ["first frame", "appeared"]
    assert linked.ends.reason.tolist() == ["lost", "run ended"]


def test_cells_enter_and_leave_at_the_edge():
    linked = Linked([[(100, 30 - 5 * t, 20)] * (t < 7) + [(5 * (t - 9), 300, 20)] * (t > 8) for t in range(20)])
    assert linked.starts.reason.tolist() == ["first frame", "entered"]
    assert linked.ends.reason.tolist() == ["left", "run ended"]


@pytest.mark.parametrize("seed", range(30))
def test_a_plain_division_is_found_however_still_the_cells_are(seed):
    """Discs on a grid, of which some divide in the same frame."""
    rng = np.random.default_rng(seed)
    places = [(40 + 60 * (k // 5), 40 + 60 * (k % 5)) for k in range(rng.choice([1, 2, 4, 16]))]
    mothers = places[:: rng.choice([2, 5])]
    division_frame = rng.choice([1, 2, 3, 6])
    speed = rng.choice([0, 0, 1])
    offset = rng.choice([7, 8, 11, 16])
    daughter_diameter = rng.choice([11.3, 13, 16])
    frames = []
    for t in range(division_frame + 7):
        divided = mothers if t >= division_frame else []
        frame = [(y, x + speed * t, 16) for y, x in places if (y, x) not in divided]
        frame += [(y + side * offset, x + speed * t, daughter_diameter) for y, x in divided for side in (-1, 1)]
        frames.append(Detections.from_labels(discs(frame)) if seed % 2 else frame)
    births = [first for first, _, parent in Linked(frames).tracks().values() if parent]
    assert births == [division_frame] * 2 * len(mothers)


def test_a_lone_false_detection_is_dropped_and_its_id_never_reused():
    frames = [STILL] * 20
    frames[4] = [*STILL, (200, 300, 18)]
    frames[10:] = [[*STILL, (200, 60, 20)]] * 10
    linked = Linked(frames)
    assert 2 in linked.updates[4].provisional.track_id
    assert linked.tracks() == {1: (0, 19, 0), 3: (10, 19, 0)}


def test_specks_beside_a_division_get_no_lineage():
    frames = []
    for t, frame in enumerate(division_at(8)):
        labels = discs(frame)
        if t in (7, 8, 9):
            labels[85 + t, 100], labels[116, 92 + t] = 8, 9
        frames.append(Detections.from_labels(labels))
    linked = Linked(frames)
    daughters = {linked.track_at(8, 100, 88), linked.track_at(8, 100, 112)}
    assert {track for track, (*_, parent) in linked.tracks().items() if parent} == daughters
    assert linked.tracks()[1] == (0, 7, 0)


def test_a_stage_jump_keeps_every_id_and_is_reported():
    rng = np.random.default_rng(1)
    home = np.indices((4, 5)).reshape(2, -1).T * 45 + 40 + rng.uniform(-11, 11, (20, 2))
    frames = [np.c_[home + rng.normal(0, 1, (20, 2)) + (t >= 6) * np.array([36, 48]), [20] * 20] for t in range(14)]
    linked = Linked(frames)
    assert linked.tracks() == dict.fromkeys(range(1, 21), (0, 13, 0))
    np.testing.assert_allclose(linked.updates[-1].drift_px, (36, 48), atol=2)


def test_a_lone_fast_cell_is_linked_within_top_speed_only():
    frames = [[(150, 30 + 45 * t, 20)] for t in range(8)]
    assert Linked(frames).tracks() == {1: (0, 7, 0)}
    assert all(first == last for first, last, _ in Linked(frames, max_step_diameters=1).tracks().values())


def test_a_division_in_three_dimensions():
    def balls(t):
        places = [(30, 100, 100)] if t < 5 else [(19, 100, 100), (41, 100, 100)]
        return Detections.from_points(places, 22 if t < 5 else 17.5, shape=(60, *SHAPE))

    assert Linked(map(balls, range(14))).tracks() == {1: (0, 4, 0), 2: (5, 13, 1), 3: (5, 13, 1)}


def test_frames_out_of_order_or_of_another_size_are_refused():
    linker = Linker()
    linker.step(cells(STILL), 5)
    with pytest.raises(StreamtrackError, match="6 or a later one"):
        linker.step(cells(STILL), 5)
    with pytest.raises(StreamtrackError, match="each size"):
        linker.step(cells(STILL, shape=(500, 500)))
    assert linker.step(cells(STILL)).frame == 6
