"""A linker is rebuilt from what a run has stored, after every frame of a movie in turn."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest

from streamtrack import Detections, Linker, Settings, open_run
from streamtrack.pipeline.upgrade import history_of
from streamtrack.runs.writer import RunWriter
from streamtrack.simulation.flawed_detector import Flaws
from streamtrack.updates import Rows
from tests.runs.storing import store_frame
from tests.scenes import cells, discs, division_at, random_detections, spans

CARELESS = Flaws(missed=0.12, false=0.1, merged=0.3, split=0.05, jitter_diameters=0.06)
SETTINGS = Settings(delay_frames=4, max_gap_frames=3)


def rebuilt_at_every_frame(folder, frames, settings=SETTINGS):
    """Yields the updates up to a frame, and those of a rebuilt linker from there on. None is a frame never taken."""
    linker = Linker(settings)
    taken = [(t, found) for t, found in enumerate(frames) if found is not None]
    before = []
    with RunWriter(folder / "run", {}) as run:
        writer = run.position("0")
        for count, (t, found) in enumerate(taken, 1):
            before.append(linker.step(found, t))
            store_frame(writer, found, before[-1], linker.state(), linker.diameter_px)
            rebuilt = Linker(settings)
            rebuilt.rebuild(history_of(open_run(folder / "run", original=True).position()))
            restored = Linker(settings)
            restored.restore(rebuilt.state())
            after = [restored.step(later, index) for index, later in taken[count:]]
            yield list(before), [*after, restored.finish()]


def committed(updates):
    return Rows.concat([update.committed for update in updates])


def lineage(updates):
    rows = committed(updates)
    return spans(rows.frame, rows.track_id, rows.parent_id)


def statuses(updates):
    said = defaultdict(list)
    for update in updates:
        for event in update.events:
            said[event.event_id].append(event.status)
    return said


@pytest.mark.parametrize("seed", [1, 2])
def test_the_lineage_stays_whole_and_every_division_is_settled_once(tmp_path, seed):
    frames = random_detections(seed, 18, 30, CARELESS)
    frames[9] = None
    crossed = 0
    for before, after in rebuilt_at_every_frame(tmp_path, frames):
        updates = before + after
        tracks = lineage(updates)
        starts = [track for update in updates for track in update.started.track_id.tolist()]
        ends = [track for update in updates for track in update.ended.track_id.tolist()]
        assert sorted(starts) == sorted(ends) == sorted(tracks)
        for said in statuses(updates).values():
            assert said in (["provisional", "confirmed"], ["provisional", "retracted"])
        confirmed = [event for update in updates for event in update.events if event.status == "confirmed"]
        mothers = {daughter: event.mother_id for event in confirmed for daughter in event.daughter_ids}
        assert mothers == {track: parent for track, (_, _, parent) in tracks.items() if parent}
        rows = committed(updates)
        seen = rows[~rows.estimated]
        assert max(Counter(zip(seen.frame, seen.detections[:, 0], strict=True)).values()) == 1
        in_gap = rows.track_id[(rows.frame == before[-1].frontier) & rows.estimated]
        assert all(tracks[track][1] > before[-1].frontier or track in mothers.values() for track in in_gap)
        crossed += len(in_gap)
    assert crossed > 20


@pytest.mark.parametrize("unseen", [(), (6, 7), (8,)])
def test_a_division_keeps_its_ids_and_is_announced_once(tmp_path, unseen):
    scene = [frame[:1] if t in unseen else frame for t, frame in enumerate(division_at(8, length=16))]
    frames = [Detections.from_labels(discs(frame)) for frame in scene]
    unbroken = None
    for before, after in reversed(list(rebuilt_at_every_frame(tmp_path, frames))):
        unbroken = unbroken or lineage(before + after)
        assert len(unbroken) == 4
        assert lineage(before + after) == unbroken
        assert list(statuses(before + after).values()) == [["provisional", "confirmed"]]


def test_an_open_division_that_is_not_found_again_is_retracted(tmp_path):
    with RunWriter(tmp_path / "run", {}) as run:
        writer = run.position("0")
        linker = Linker()
        for frame in division_at(8, length=10):
            update = linker.step(cells(frame))
            store_frame(writer, cells(frame), update, {})
    sceptic = Linker(Settings(division_bias=1e-9))
    sceptic.rebuild(history_of(open_run(tmp_path / "run").position()))
    assert [(event.event_id, event.status) for event in sceptic.finish().events] == [(1, "retracted")]


def test_the_drift_and_the_jumps_go_on_from_the_stored_ones_in_a_volume(tmp_path):
    home = np.random.default_rng(0).uniform((2, 30, 30), (18, 250, 250), (15, 3))
    shifts = [np.array([0, 1.5 * t, 60 * (t >= 3)]) for t in range(8)]
    frames = [replace(Detections.from_points(home + shift, 12), shape=(20, 400, 400)) for shift in shifts]
    settings = SETTINGS.changed({"pixel_size_um": 1, "z_step_um": 3})
    for before, after in rebuilt_at_every_frame(tmp_path, frames, settings):
        assert len(lineage(before + after)) == 15
        np.testing.assert_allclose(after[-1].drift_px, shifts[-1], atol=0.1)
        np.testing.assert_allclose(after[-1].jumps_px, (0, 0, 60), atol=0.1)
