"""What must hold on any scene."""

import itertools
from collections import defaultdict

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamtrack import Detections, Linker
from streamtrack.simulation.movie import Truth, observations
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


@given(SEEDS, st.integers(1, 20))
def test_frames_after_finishing_extend_a_valid_lineage(seed, cut):
    frames, linker = random_detections(seed, flaws=CARELESS), Linker()
    updates = [*map(linker.step, frames[:cut]), linker.finish(), *map(linker.step, frames[cut:]), linker.finish()]
    rows = Rows.concat([update.committed for update in updates])
    assert any(first < cut <= last for first, last, _ in spans(rows.frame, rows.track_id, rows.parent_id).values())


def test_memory_levels_off():
    linker, sizes = Linker(), []
    scene = Scene(shape=(200, 200), cells=20, capacity=20, cycle_min=200)
    for seen in itertools.islice(observations(scene), 900):
        found = seen.detections
        linker.step(found)
        sizes.append(sum(array.nbytes for array in linker.state().values()) / max(len(found), 10))
    assert np.median(sizes[-300:]) < 1.3 * np.median(sizes[20:320])


def test_ten_thousand_flawed_cells_are_linked_accurately():
    scene = Scene(shape=(4500, 4500), cells=10_000, spacing_diameters=1.3)
    frames, truths = zip(*((o.detections, o.truth) for o in itertools.islice(observations(scene), 10)), strict=True)
    result = score(Linked(frames).rows, Truth.concat(truths), scene.diameter_px)
    assert result.links.f1 > 0.97
    assert result.divisions.f1 > 0.7
