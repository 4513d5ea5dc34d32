"""What must hold on any scene."""

import itertools
from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamtrack import Detections, Linker
from streamtrack.runs.packing import UnpackedState
from streamtrack.simulation.movie import Truth, observations, pictures
from streamtrack.simulation.scene import Flaws, Scene
from streamtrack.simulation.score import score
from streamtrack.updates import Rows
from tests.scenes import Linked, assert_same_rows, random_detections, spans

SEEDS = st.integers(0, 10**6)
CARELESS = Flaws(missed=0.12, false=0.1, merged=0.3, split=0.05, jitter_diameters=0.06)


@given(SEEDS, st.integers(0, 3), st.integers(0, 3), st.sets(st.integers(0, 24), max_size=12))
def test_the_lineage_is_valid_and_its_records_agree(seed, gap, slack, skipped):
    frames = [None if t in skipped else found for t, found in enumerate(random_detections(seed, flaws=CARELESS))]
    linked = Linked(frames, max_gap_frames=gap, delay_frames=max(1, gap + slack))
    tracks = linked.tracks()

    frontier, so_far = -1, linked.rows[:0]
    for update in linked.updates:
        assert ((update.committed.frame > frontier) & (update.committed.frame <= update.frontier)).all()
        assert (update.provisional.frame > update.frontier).all()
        frontier, so_far = update.frontier, Rows.concat([so_far, update.committed])
        now = Rows.concat([so_far, update.provisional])
        spans(now.frame, now.track_id, now.parent_id)
    assert ((linked.rows.confidence >= 0) & (linked.rows.confidence <= 1)).all()

    assert sorted(zip(linked.starts.track_id, linked.starts.frame, strict=True)) == sorted(
        (track, first) for track, (first, _, _) in tracks.items()
    )
    assert sorted(zip(linked.ends.track_id, linked.ends.frame, strict=True)) == sorted(
        (track, last) for track, (_, last, _) in tracks.items()
    )
    mothers = {parent for *_, parent in tracks.values() if parent}
    assert set(linked.ends.track_id[linked.ends.reason == "divided"]) == mothers

    histories = defaultdict(list)
    for event in linked.events:
        histories[event.event_id].append(event.status)
    assert all(h in (["provisional", "confirmed"], ["provisional", "retracted"]) for h in histories.values())
    confirmed = [event for event in linked.events if event.status == "confirmed"]
    assert sorted(event.mother_id for event in confirmed) == sorted(mothers)
    assert all(tracks[k][::2] == (e.frame, e.mother_id) for e in confirmed for k in e.daughter_ids)


@given(SEEDS)
def test_row_order_changes_nothing(seed):
    frames, rng = random_detections(seed, flaws=CARELESS), np.random.default_rng(seed)
    orders = [rng.permutation(len(found)) for found in frames]
    shuffled = [
        Detections.from_ellipses(found.centre_px[order], found.covariance_px2[order], shape=found.shape)
        for found, order in zip(frames, orders, strict=True)
    ]
    a, b = Linked(frames).rows, Linked(shuffled).rows
    np.testing.assert_array_equal(a.track_id, b.track_id)
    np.testing.assert_array_equal(a.centre_px, b.centre_px)


@settings(max_examples=12)
@given(SEEDS)
def test_each_detection_is_used_once_or_shared_by_a_flagged_merge_or_counted_as_false(seed):
    frames = random_detections(seed, frames=18, flaws=CARELESS)
    linked = Linked(frames)
    for rows in (linked.rows, *(update.provisional for update in linked.updates)):
        row, column = np.nonzero(rows.detections >= 0)
        used = list(zip(rows.frame[row].tolist(), rows.detections[row, column].tolist(), strict=True))
        uses = Counter(used)
        assert [uses[one] for one in used] == (1 + rows.estimated[row]).tolist()
        assert all(detection < len(frames[frame]) for frame, detection in used)
        assert rows.estimated[rows.detections[:, 0] < 0].all()
        if rows is linked.rows:
            assert len(uses) + sum(update.dropped for update in linked.updates) == sum(map(len, frames))


@settings(max_examples=12)
@given(SEEDS, st.integers(7, 16))
def test_what_was_committed_stays_whatever_comes_next(seed, cut):
    frames, linker = random_detections(seed, frames=cut + 8, flaws=CARELESS), Linker()
    updates = [linker.step(found) for found in frames[:cut]]
    committed, state = Rows.concat([update.committed for update in updates]), linker.state()
    copied = {name: array.copy() for name, array in state.items()}
    others = random_detections(seed + 1, frames=3) if seed % 2 else []
    later = [*map(linker.step, others + frames[cut:]), linker.finish()]

    rows = Rows.concat([update.committed for update in updates + later])
    assert_same_rows(rows[rows.frame <= updates[-1].frontier], committed)
    spans(rows.frame, rows.track_id, rows.parent_id)
    np.testing.assert_equal(state, copied)


def lineage(rows):
    """Each track as its rows' frames and detections, beside its mother's: the same whatever the ids."""
    tracks = defaultdict(list)
    for track, frame, detections in zip(rows.track_id, rows.frame.tolist(), rows.detections.tolist(), strict=True):
        tracks[track].append((frame, *sorted(detections)))
    parents = dict(zip(rows.track_id, rows.parent_id, strict=True))
    return sorted((cells, tracks.get(parents[track], [])) for track, cells in tracks.items())


def mapped(found, matrix, offset, shape):
    covariance = matrix @ found.covariance_px2 @ matrix.T
    return Detections.from_ellipses(found.centre_px @ matrix.T + offset, covariance, found.score, shape)


VIEWS = {
    "moved": (np.eye(2), (-3000.5, 777.25), None),
    "upside down": (np.diag([-1, 1]), (259, 0), (260, 300)),
    "mirrored": (np.diag([1, -1]), (0, 299), (260, 300)),
    "transposed": (np.eye(2)[::-1], 0, (300, 260)),
    "enlarged": (7 * np.eye(2), 0, (7 * 259 + 1, 7 * 299 + 1)),
    "in metres": (1e-6 * np.eye(2), 0, None),
}


@pytest.mark.parametrize("view", VIEWS)
@settings(max_examples=8)
@given(SEEDS, st.sampled_from([8, 25, 90]), st.sampled_from([0, 3, 60]))
def test_moving_mirroring_or_rescaling_the_scene_keeps_the_lineage(view, seed, count, jump_px):
    matrix, offset, shape = VIEWS[view]
    frames = [
        mapped(found, np.eye(2), jump_px * (t > 6), shape and found.shape)
        for t, found in enumerate(random_detections(seed, 14, count, CARELESS))
    ]
    seen = [mapped(found, matrix, offset, shape) for found in frames]
    assert lineage(Linked(seen).rows) == lineage(Linked(frames).rows)


@settings(max_examples=4)
@given(SEEDS)
def test_label_numbers_change_nothing(seed):
    rng, scene = np.random.default_rng(seed), Scene(seed, shape=(128, 160), cells=12, cycle_min=300)
    labels = [shot.labels for shot in itertools.islice(pictures(scene), 12)]
    renamed = [np.append(0, 2 + rng.choice(10**6, image.max(), replace=False))[image] for image in labels]
    a, b = (Linked(map(Detections.from_labels, movie)).rows for movie in (labels, renamed))
    for column in ("track_id", "parent_id", "centre_px", "confidence"):
        np.testing.assert_array_equal(getattr(a, column), getattr(b, column))


@given(SEEDS, st.integers(0, 24))
def test_a_restored_linker_carries_on_exactly(seed, cut):
    frames = random_detections(seed, flaws=CARELESS)
    first, second = Linker(), Linker()
    for found in frames[:cut]:
        first.step(found)
    second.restore(first.state())
    for found in frames[cut:]:
        a, b = first.step(found), second.step(found)
        assert_same_rows(a.committed, b.committed)
        assert_same_rows(a.provisional, b.provisional)
        assert a.events == b.events


def test_later_frames_change_no_state_that_was_taken_before():
    linker = Linker()
    taken = []
    for found in random_detections(3, flaws=CARELESS):
        update = linker.step(found)
        state = UnpackedState(update.provisional, linker.state())
        taken.append((state, state.packed()))
    linker.finish()
    for state, packed_at_once in taken:
        assert vars(state.packed()) == vars(packed_at_once)


@given(SEEDS, st.integers(1, 20))
def test_frames_after_finishing_extend_a_valid_lineage(seed, cut):
    frames, linker = random_detections(seed, flaws=CARELESS), Linker()
    updates = [*map(linker.step, frames[:cut]), linker.finish(), *map(linker.step, frames[cut:]), linker.finish()]
    rows = Rows.concat([update.committed for update in updates])
    assert any(first < cut <= last for first, last, _ in spans(rows.frame, rows.track_id, rows.parent_id).values())


def test_ten_thousand_flawed_cells_are_linked_accurately():
    scene = Scene(shape=(4500, 4500), cells=10_000, spacing_diameters=1.3)
    frames, truths = zip(*((o.detections, o.truth) for o in itertools.islice(observations(scene), 10)), strict=True)
    result = score(Linked(frames).rows, Truth.concat(truths), scene.diameter_px)
    assert result.links.f1 > 0.97
    assert result.divisions.f1 > 0.7
