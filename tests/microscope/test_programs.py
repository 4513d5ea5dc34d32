"""`attach` inside other people's programs: Qt, their own engines and generators, and any optics."""

import itertools
import os
import queue
import subprocess
import sys
import threading

import numpy as np
import pytest
import useq
from pymmcore_plus.mda import MDAEngine

from streamtrack import StreamtrackError, attach
from streamtrack.microscope import frame_collector
from tests.scenes import until

THREE_FRAMES = useq.MDASequence(time_plan={"interval": 0.01, "loops": 3})
QT_PROGRAM = """
import useq
from qtpy.QtCore import QCoreApplication
from pymmcore_plus import CMMCorePlus
from streamtrack import attach

application = QCoreApplication([])
core = CMMCorePlus()
core.loadSystemConfiguration()
live = attach(core, "run", detector=lambda image: 0 * image)
core.run_mda(useq.MDASequence(time_plan={"interval": 0.01, "loops": 3}))
print(type(core.mda.events).__name__, len(live.wait().frames()))
"""


class Recorder:
    """A detector that finds nothing, and keeps the images that it was given and that the camera took."""

    def __init__(self, core):
        self.given = []
        self.taken = []
        core.setProperty("Camera", "Mode", "Noise")
        core.mda.events.frameReady.connect(lambda image: self.taken.append(image))

    def detect(self, image):
        self.given.append(image)
        return np.zeros(image.shape, int)


def test_wait_returns_on_the_main_thread_of_a_qt_program(tmp_path):
    environment = os.environ | {
        "PYMM_SIGNALS_BACKEND": "qt"
    }  # as with a window, which would need a display's libraries
    command = [sys.executable, "-c", QT_PROGRAM]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)
    assert done.stdout.split() == ["QMDASignaler", "3"], done.stderr


def test_wait_returns_when_the_teardown_raises_and_the_next_acquisition_is_tracked_too(demo, tmp_path):
    class Stuck(MDAEngine):
        def teardown_sequence(self, sequence):
            raise RuntimeError("the stage is stuck")

    demo.mda.set_engine(Stuck(demo))
    for name in ("first", "second"):
        live = attach(demo, tmp_path / name)
        demo.run_mda(THREE_FRAMES)
        assert len(live.wait().frames()) == 3


def test_wait_returns_after_ctrl_c_in_a_blocking_acquisition(demo, tmp_path):
    def events():
        yield useq.MDAEvent()
        raise KeyboardInterrupt

    live = attach(demo, tmp_path / "run")
    with pytest.raises(KeyboardInterrupt):
        demo.mda.run(events())
    assert len(live.wait().frames()) == 1


def test_each_objective_has_its_own_pixel_size_and_stage_directions(demo, tmp_path):
    demo.setPixelSizeAffine("Res20x", (0, -0.5, 0, 0.5, 0, 0))
    demo.setPixelSizeAffine("Res40x", (-0.25, 0, 0, 0, 0.25, 0))
    live = attach(demo, tmp_path / "run")

    def events():
        for t, objective in enumerate(["20X", "20X", "40X", "20X"]):
            demo.setConfig("Objective", objective)
            yield useq.MDAEvent(index={"t": t})

    demo.mda.run(events())
    run = live.wait()
    calibrations = {name: position.calibration() for name, position in run.positions().items()}
    assert {name: (known.pixel_size_um, known.stage_axes) for name, known in calibrations.items()} == {
        "0": (0.5, (0, -1, 1, 0)),
        "0/zoom 2": (0.25, (-1, 0, 0, 1)),
    }
    assert run.frames().query("position == '0'").missing.tolist() == [False, False, True, False]


STACKS = {
    "indices": [useq.MDAEvent(index={"t": t, "z": z}, z_pos=z) for t in range(2) for z in range(3)],
    "only z indices": [useq.MDAEvent(index={"z": z}) for _ in range(2) for z in range(3)],
    "only heights": [useq.MDAEvent(z_pos=z) for z in (0, 1, 2, 0.1, 1.1, 2.1)],
    "a sequence for each stack": [*useq.MDASequence(z_plan={"range": 2, "step": 1})] * 2,
}


@pytest.mark.parametrize("z", ["max", 1])
@pytest.mark.parametrize("kind", STACKS)
def test_the_planes_of_generated_events_make_stacks(kind, z, demo, tmp_path):
    recorder = Recorder(demo)
    live = attach(demo, tmp_path / "run", z=z, detector=recorder.detect)
    demo.mda.run(iter(STACKS[kind]))
    assert live.wait().warnings() == []
    stacks = np.reshape(recorder.taken, (2, 3, 64, 64))
    np.testing.assert_array_equal(recorder.given, stacks.max(axis=1) if z == "max" else stacks[:, 1])


def test_generated_stacks_need_a_choice_of_planes(demo, tmp_path):
    live = attach(demo, tmp_path / "run")
    demo.mda.run(iter(STACKS["indices"]))
    with pytest.raises(StreamtrackError, match="3 z planes"):
        live.wait()


def test_a_stack_as_deep_as_the_last_does_not_wait_for_the_next(demo, tmp_path):
    recorder = Recorder(demo)
    live = attach(demo, tmp_path / "run", z="max", detector=recorder.detect)
    events = queue.Queue()
    demo.run_mda(iter(events.get, None))
    for event in STACKS["indices"]:
        events.put(event)
    try:
        until(lambda: len(recorder.given) == 2)
    finally:
        events.put(None)
    assert len(live.wait().frames()) == 2


def test_a_channel_of_generated_events_is_measured_if_asked_for(demo, tmp_path):
    cell = np.pad(np.ones((10, 10), int), 27)
    live = attach(demo, tmp_path / "run", channel="DAPI", measure="fitc", detector=lambda image: cell)
    demo.mda.run(useq.MDAEvent(channel=name) for name in ["FITC", "DAPI", "Cy5"] * 3)
    table = live.wait().table()
    assert table.filter(like="mean_").count().to_dict() == {"mean_DAPI": 3, "mean_FITC": 3}


def one_cell(image):
    return np.pad(np.ones((10, 10), int), 27)


def number_the_images(core):
    """Each image is filled with its number in the acquisition, from 1."""
    numbers = itertools.count(1)
    core.getImage = lambda *_, **__: np.full((64, 64), next(numbers), np.uint16)


@pytest.mark.parametrize(
    ("frames", "has_time_index", "reporter", "warns"),
    [
        (["DAPI FITC"] * 3, True, [2, 4, 6], False),
        (["FITC DAPI"] * 3, False, [1, 3, 5], False),
        (["DAPI", "DAPI", "DAPI FITC", "DAPI"], True, [0, 0, 4, 0], False),
        (["DAPI", "DAPI FITC", "DAPI"], False, [0, 3, 0], False),
        (["DAPI FITC FITC", "DAPI FITC"], False, [2, 5], True),
    ],
)
def test_other_channels_of_generated_events_are_measured_with_their_own_frame(
    frames, has_time_index, reporter, warns, demo, tmp_path, monkeypatch
):
    monkeypatch.setattr(frame_collector, "SHORT_PAUSE_S", 60)  # a busy computer makes pauses of its own
    monkeypatch.setattr(frame_collector, "LONG_PAUSE_S", 60)
    number_the_images(demo)
    live = attach(demo, tmp_path / "run", channel="DAPI", detector=one_cell)
    demo.mda.run(
        useq.MDAEvent(channel=channel, index={"t": t} if has_time_index else {})
        for t, channels in enumerate(frames)
        for channel in channels.split()
    )
    run = live.wait()
    assert run.table().mean_FITC.fillna(0).tolist() == reporter
    assert any("FITC are not measured" in warning for warning in run.warnings()) == warns


def test_a_frame_waits_for_a_slow_channel_but_not_for_the_next_time_point(demo, tmp_path, monkeypatch):
    monkeypatch.setattr(frame_collector, "LONG_PAUSE_S", 0.4)
    detected = []
    live = attach(demo, tmp_path / "run", channel="DAPI", detector=lambda image: detected.append(1) or one_cell(image))

    def events():
        yield useq.MDAEvent(channel="DAPI", index={"t": 0})
        yield useq.MDAEvent(channel="FITC", index={"t": 0}, exposure=700)
        until(lambda: len(detected) == 1)
        yield useq.MDAEvent(channel="DAPI", index={"t": 1}, exposure=1)
        until(lambda: len(detected) == 2)

    demo.mda.run(events())
    assert live.wait().table().mean_FITC.notna().tolist() == [True, False]


@pytest.mark.parametrize("channel", [None, "green"])
def test_a_colour_camera_gives_its_brightest_colour_or_the_chosen_one(channel, demo, tmp_path):
    demo.setProperty("Camera", "PixelType", "32bitRGB")
    recorder = Recorder(demo)
    demo.setProperty("Camera", "Mode", "Artificial Waves")
    live = attach(demo, tmp_path / "run", channel=channel, detector=recorder.detect)
    demo.mda.run(THREE_FRAMES)
    live.wait()
    taken = np.array(recorder.taken)
    np.testing.assert_array_equal(recorder.given, taken[..., 1] if channel else taken.max(axis=-1))


def test_a_closed_loop_acts_on_the_reporter_of_the_frame_that_it_has_just_taken(demo, tmp_path, monkeypatch):
    monkeypatch.setattr(frame_collector, "SHORT_PAUSE_S", frame_collector.LONG_PAUSE_S)  # for a busy computer
    number_the_images(demo)
    updates = queue.Queue()
    live = attach(demo, tmp_path / "run", on_update=updates.put, channel="DAPI", detector=one_cell)
    reporter = []

    def events():
        while sum(reporter) < 6:
            yield useq.MDAEvent(channel="DAPI")
            yield useq.MDAEvent(channel="FITC")
            update = updates.get(timeout=60)
            assert np.array_equal(update.masks, one_cell(None))
            reporter.extend(update.cells.mean_FITC)

    demo.mda.run(events())
    assert reporter == [2, 4]
    assert live.wait().warnings() == []


def test_a_stuck_on_update_costs_the_camera_nothing(demo, tmp_path):
    release = threading.Event()
    recorder = Recorder(demo)
    live = attach(demo, tmp_path / "run", on_update=lambda update: release.wait(), detector=one_cell)
    demo.mda.run(useq.MDASequence(time_plan={"interval": 0.01, "loops": 10}))
    assert len(recorder.taken) == 10
    release.set()
    assert live.wait().table().frame.tolist() == list(range(10))
