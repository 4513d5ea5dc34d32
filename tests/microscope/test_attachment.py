"""Real pymmcore-plus acquisitions, on its demo devices and on the simulated camera."""

import queue
import threading

import numpy as np
import pytest
import useq
from pymmcore_plus import find_micromanager
from pymmcore_plus.mda import MDAEngine, SkipEvent

from streamtrack import StreamtrackError, attach, open_run, track
from streamtrack.microscope.devices import PIXEL_UM, simulated_core
from streamtrack.simulation.scene import Scene
from tests.scenes import streamtrack, until
from tests.sources.reading import read_all

FIELDS = {(1000.0 * k, -500.0): Scene(3 + k, (192, 256), 14, cycle_min=600, spacing_diameters=1.4) for k in range(3)}
SITES = [{"x": x, "y": y, "name": name} for (x, y), name in zip(FIELDS, ("A1", "A2", "B1"), strict=True)]


def sequence(loops, **plans):
    plans = {"stage_positions": SITES, "channels": ["reporter", "nuclei"]} | plans
    return useq.MDASequence(time_plan={"interval": 0.001, "loops": loops}, **plans)


def test_a_live_acquisition_equals_its_saved_store_and_events_lead_the_stage_to_the_cell(tmp_path):
    core, events, store = simulated_core(FIELDS), [], tmp_path / "saved.ome.zarr"
    live = attach(core, tmp_path / "run", events.append, channel="nuclei")
    core.mda.run(sequence(16), output=store)
    run, replay = live.wait(), track(store, tmp_path / "replay", channel="nuclei")
    # This acquisition runs flat out, so its timestamps are uneven, and only what was seen is compared.
    assert run.frames()[["position", "frame", "cells"]].equals(replay.frames()[["position", "frame", "cells"]])
    np.testing.assert_allclose(run.frames().time_s, replay.frames().time_s, atol=0.5)
    assert run.frames().groupby("position").stage_x_um.mean().to_dict() == {"A1": 0, "A2": 1000, "B1": 2000}
    event = next(e for e in events if e.status == "confirmed" and e.position == "A2")
    assert event.x_um == pytest.approx(event.x_px * PIXEL_UM)
    core.setXYPosition(1000, -500)
    core.setConfig("Channel", "reporter")
    whole = core.snap()
    core.setXYPosition(event.stage_x_um, event.stage_y_um)
    centre = core.snap()[90:102, 122:134]
    y, x = round(event.y_px - 5.5), round(event.x_px - 5.5)
    assert np.abs(centre - whole[y : y + 12, x : x + 12].astype(float)).mean() < 15


def test_skipped_time_points_are_gaps_at_that_position_only(tmp_path):
    class Unfocused(MDAEngine):
        def setup_event(self, event):
            if event.pos_name == "A2" and event.index["t"] in (3, 4):
                raise SkipEvent(num_frames=1)
            super().setup_event(event)

    core = simulated_core(FIELDS)
    core.mda.set_engine(Unfocused(core))
    live = attach(core, tmp_path / "run", channel=1)
    core.mda.run(sequence(8))
    frames = live.wait().frames()
    assert frames[frames.missing][["position", "frame"]].to_numpy().tolist() == [["A2", 3], ["A2", 4]]
    assert len(frames) == 24


def test_a_stuck_tracker_and_a_failing_handler_cost_the_camera_nothing(demo, tmp_path):
    release, taken = threading.Event(), []

    def stuck(image):
        release.wait()
        return np.pad(np.ones((10, 10), int), 27)

    live = attach(demo, tmp_path / "run", lambda event: 1 / 0, detector=stuck)
    demo.mda.events.frameReady.connect(lambda image: taken.append(image))
    demo.mda.run(useq.MDASequence(time_plan={"interval": 0, "loops": 40}))  # a hardware burst
    assert (len(taken), live.session.progress.total("frames_done")) == (40, 0)
    release.set()
    run = live.wait()
    assert run.table().frame.tolist() == list(range(40))
    assert any("ZeroDivisionError" in warning for warning in run.warnings())


def test_attaching_in_the_middle_and_cancelling(demo, tmp_path):
    taken = []
    demo.mda.events.frameReady.connect(lambda image: taken.append(image))
    thread = demo.run_mda(useq.MDASequence(time_plan={"interval": 0.02, "loops": 5000}))
    until(lambda: len(taken) > 3)
    live = attach(demo, tmp_path / "run")
    until(lambda: live.session.progress.total("frames_now") > 2)
    demo.mda.cancel()
    thread.join()
    frames = live.wait().frames()
    assert (len(frames), frames.missing[:3].all(), live.wait().finished()) == (len(taken), True, True)


def test_grid_tiles_namesakes_and_two_cameras_are_kept_apart(two_cameras, tmp_path):
    live = attach(two_cameras, tmp_path / "run")
    wells = [{"x": 0, "y": 0, "name": "A1"}, {"x": 5, "y": 0, "name": "A1"}]
    two_cameras.mda.run(sequence(2, stage_positions=wells, channels=[], grid_plan={"rows": 1, "columns": 2}))
    counts = live.wait().frames().groupby("position").size()
    assert (len(counts), set(counts), live.wait().warnings()) == (8, {2}, [])
    assert {"A1/tile 1/Second", "A1/tile 0/Camera (1)"} <= set(counts.index)


@pytest.mark.parametrize("z", ["max", 2])
def test_z_stacks_give_a_plane_or_a_projection(z, demo, tmp_path):
    taken, seen = [], []
    live = attach(demo, tmp_path / "run", z=z, channel="fitc", detector=lambda image: seen.append(image) or 0 * image)
    demo.mda.events.frameReady.connect(lambda image: taken.append(image))
    demo.mda.run(sequence(2, stage_positions=[], channels=["DAPI", "FITC"], z_plan={"range": 4, "step": 2}))
    assert live.wait().position().calibration().z_step_um == 2
    stacks = np.reshape(taken, (2, 2, 3, 64, 64))[:, 1]
    np.testing.assert_array_equal(seen, stacks.max(axis=1) if z == "max" else stacks[:, 2])


def test_events_from_a_queue_are_counted_by_position_and_can_be_left_out(demo, tmp_path):
    live, events = attach(demo, tmp_path / "run"), queue.Queue()
    for name in ("a", "b", "a", "a"):
        events.put(useq.MDAEvent(pos_name=name))
    events.put(useq.MDAEvent(pos_name="a", metadata={"streamtrack": False}))
    events.put(None)
    demo.mda.run(iter(events.get, None))
    assert live.wait().frames().groupby("position").size().to_dict() == {"a": 3, "b": 1}


@pytest.mark.parametrize(("channel", "frames"), [("fitc", 2), (0, 3), ("Cy5", 0)])
def test_the_channel_of_queued_events_is_picked_by_name_or_number(channel, frames, demo, tmp_path):
    live = attach(demo, tmp_path / "run", channel=channel)
    demo.mda.run(useq.MDAEvent(channel=name) for name in ["DAPI", "FITC"] * 2 + ["DAPI"])
    if frames:
        assert len(live.wait().frames()) == frames
    else:
        with pytest.raises(StreamtrackError, match="only: DAPI, FITC"):
            live.wait()


@pytest.mark.parametrize(("every", "measured"), [((1, 3), [True, False, False] * 2), ((3, 1), [True, True])])
def test_a_channel_that_is_taken_only_now_and_then(every, measured, tmp_path):
    core = simulated_core(FIELDS)
    live = attach(core, tmp_path / "run", channel="nuclei")
    channels = [{"config": name, "acquire_every": n} for name, n in zip(("nuclei", "reporter"), every, strict=True)]
    core.mda.run(sequence(6, channels=channels, stage_positions=SITES[:1]))
    table = live.wait().table()
    assert (table.groupby("frame").mean_reporter.count() > 0).tolist() == measured
    assert not live.wait().frames().missing.any()


def test_following_a_store_that_was_cancelled_before_every_position_began(tmp_path):
    core, store = simulated_core(FIELDS), tmp_path / "saved.ome.zarr"
    core.mda.events.frameReady.connect(lambda: core.mda.cancel())
    threading.Timer(0.5, lambda: core.mda.run(sequence(5, channels=["nuclei"]), output=store)).start()
    assert track(store, tmp_path / "run", follow=True).frames().position.tolist() == ["A1"]


def test_an_open_choice_of_channel_stops_the_tracker_and_not_the_acquisition(demo, tmp_path):
    live, taken = attach(demo, tmp_path / "run"), []
    demo.mda.events.frameReady.connect(lambda image: taken.append(image))
    demo.mda.run(sequence(3, stage_positions=[], channels=["DAPI", "FITC"]))
    assert len(taken) == 6
    with pytest.raises(StreamtrackError, match=r"0 \(DAPI\), 1 \(FITC\)"):
        live.wait()


def test_a_mistyped_channel_to_measure_is_refused(demo, tmp_path):
    live = attach(demo, tmp_path / "run", channel="DAPI", measure="FTIC")
    demo.mda.run(sequence(3, stage_positions=[], channels=["DAPI", "FITC"]))
    with pytest.raises(StreamtrackError, match=r"no channel 'FTIC'. Choose those to measure"):
        live.wait()


def test_acquire_checks_first_and_then_saves_and_tracks(tmp_path, refusal):
    plan = (
        "time_plan: {interval: 0.05, loops: 3}\nchannels: [DAPI, FITC]\nstage_positions: [{x: 0, y: 0}, {x: 9, y: 9}]\n"
    )
    command = ["acquire", "plan.yaml", "--config", f"{find_micromanager()}/MMConfig_demo.cfg", "-o", "run"]
    for text, channel, words in [
        (plan, "Cy5", "has no channel 'Cy5'"),
        (plan.replace("FITC", "GFP"), "DAPI", "microscope has no channel 'GFP'"),
        (plan.replace("channels", "chanels"), "DAPI", "no field 'chanels'"),
        (plan.replace("[DAPI", "[[DAPI"), "DAPI", "not a useq sequence: while parsing a flow sequence in"),
        (plan.replace("x: 9", "X: 9"), "DAPI", "no field 'X'"),
        (plan.replace("FITC", "{config: FITC, acquire_every: 2}"), "DAPI", "cannot be saved with its axes"),
    ]:
        (tmp_path / "plan.yaml").write_text(text)
        assert words in refusal(*command, "--channel", channel)
        assert [file.name for file in tmp_path.iterdir()] == ["plan.yaml"]
    (tmp_path / "plan.yaml").write_text(plan)
    done = streamtrack(*command, "--channel", "DAPI", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert len(open_run(tmp_path / "run").frames()) == 6
    assert [len(frames) for frames in read_all(tmp_path / "run.ome.zarr", channel="FITC").values()] == [3, 3]
    assert "already exists" in refusal(*command, "--channel", "DAPI")
