"""Devices that fail in a real pymmcore-plus acquisition."""

import itertools
import logging

import numpy as np
import pytest
import tifffile
import useq
import zarr

from streamtrack import StreamtrackError, attach, open_run
from streamtrack.cli.actions import acquire as acquire_action

PLAN = """
time_plan: {interval: 0.01, loops: 3}
channels: [DAPI, FITC]
stage_positions: [{x: 0, y: 0, z: 0, name: A1}, {x: 300, y: 0, z: 0, name: A2}]
"""
SEQUENCE = useq.MDASequence(
    time_plan={"interval": 0.01, "loops": 3},
    channels=["DAPI", "FITC"],
    stage_positions=[{"x": 0, "y": 0, "name": "A1"}, {"x": 300, "y": 0, "name": "A2"}],
)


def one_cell(image):
    return np.pad(np.ones((10, 10), int), 27)


@pytest.fixture
def core(demo):
    """Each image says where and in which channel it was really taken: 11 and 12 at A1, and 21 and 22 at A2."""

    def get_image(*_, **__):
        place = 10 if demo.getXPosition() < 150 else 20
        return np.full((64, 64), place + 1 + (demo.getCurrentConfig("Channel") == "FITC"), np.uint16)

    demo.getImage = get_image
    return demo


def fail(core, method, *calls):
    """Make some calls of a method raise, counting from 1."""
    working = getattr(core, method)
    numbers = itertools.count(1)

    def failing(*arguments):
        if next(numbers) in calls:
            raise RuntimeError("cable out")
        return working(*arguments)

    setattr(core, method, failing)


@pytest.fixture
def acquire(core, tmp_path, monkeypatch):
    monkeypatch.setattr(acquire_action, "load_microscope", lambda config: core)

    def run(plan=PLAN, save="saved.ome.zarr", **options):
        (tmp_path / "plan.yaml").write_text(plan)
        options = {"channel": "DAPI", "detector": one_cell} | options
        assert acquire_action.run_acquire(tmp_path / "plan.yaml", None, tmp_path / "run", tmp_path / save, options) == 0
        return open_run(tmp_path / "run")

    return run


def saved(store, names=("A1", "A2")):
    """The images' values, in the order in which they were due."""
    arrays = [zarr.open_array(store / name / "0")[:, :, 0, 0] for name in names]
    return np.stack(arrays, axis=1).ravel().tolist()


def faulty_frames(run):
    frames = run.frames()
    faulty = frames[frames.fault.fillna("") != ""]
    return faulty[["position", "frame", "missing"]].to_numpy().tolist()


@pytest.mark.parametrize(
    ("method", "call", "slot", "frame"),
    [
        ("snapImage", 3, 2, ["A2", 0, True]),
        ("snapImage", 6, 5, ["A1", 1, False]),
        ("snapImage", 11, 10, ["A2", 2, True]),
        ("getImage", 5, 4, ["A1", 1, True]),
        ("setXYPosition", 7, 6, ["A2", 1, True]),
        ("setConfig", 5, 4, ["A1", 1, True]),
        ("setZPosition", 5, 4, ["A1", 1, True]),
    ],
)
def test_a_failed_device_leaves_one_empty_slot_and_is_told(method, call, slot, frame, core, acquire, tmp_path, capsys):
    fail(core, method, call)
    run = acquire()
    expected = [11, 12, 21, 22] * 3
    expected[slot] = 0
    assert saved(tmp_path / "saved.ome.zarr") == expected
    assert faulty_frames(run) == [frame]
    assert len(run.frames()) == 6
    assert sum("cable out" in warning for warning in run.warnings()) == 1
    printed = capsys.readouterr().out
    assert "cable out" in printed
    assert "1 image could not be taken" in printed


def test_a_failed_snap_leaves_an_empty_slot_in_a_tiff(core, acquire, tmp_path):
    fail(core, "snapImage", 3)
    acquire(save="saved.ome.tiff")
    pages = tifffile.imread(tmp_path / "saved" / "saved_p001.ome.tiff", is_ome=False, key=range(6))
    assert pages[:, 0, 0].tolist() == [0, 22, 21, 22, 21, 22]


def test_a_failed_move_to_where_the_stage_stands_costs_no_image(core, acquire, tmp_path):
    fail(core, "setXYPosition", 2)
    assert faulty_frames(acquire()) == [["A1", 0, False]]
    assert saved(tmp_path / "saved.ome.zarr") == [11, 12, 21, 22] * 3


def test_a_stage_that_stalls_without_an_error_is_noticed(core, acquire):
    core.setXYPosition = lambda x, y: None
    run = acquire()
    assert set(run.table().position) == {"A1"}
    assert any("300 µm from where it should be" in warning for warning in run.warnings())


def test_a_failed_autofocus_goes_with_its_frame_and_a_second_try_that_works_is_no_fault(core, acquire, tmp_path):
    fail(core, "fullFocus", 1, 5, 6, 7)
    run = acquire(PLAN + "autofocus_plan: {axes: [p], autofocus_motor_offset: 1}")
    assert faulty_frames(run) == [["A2", 1, False]]
    assert saved(tmp_path / "saved.ome.zarr") == [11, 12, 21, 22] * 3


def test_a_camera_that_never_works_is_an_error(core, acquire):
    fail(core, "snapImage", *range(13))
    with pytest.raises(StreamtrackError, match="not one image"):
        acquire()


def test_a_plan_for_a_device_that_is_not_there_is_refused(core, acquire):
    core.setXYStageDevice("")
    with pytest.raises(StreamtrackError, match="no XY stage"):
        acquire()


def test_names_that_windows_forbids_are_kept_in_the_run_and_replaced_in_the_store(acquire, tmp_path):
    run = acquire(PLAN.replace("A1", "'A:1'").replace("A2", "../A2"))
    assert set(run.positions()) == {"A:1", "../A2"}
    assert saved(tmp_path / "saved.ome.zarr", ["A_1", "_A2"]) == [11, 12, 21, 22] * 3


def test_a_colour_camera_is_saved_as_three_channels_and_tracked(core, acquire, tmp_path):
    core.setProperty("Camera", "PixelType", "32bitRGB")
    grey = core.getImage
    core.getImage = lambda *_: np.uint8(grey()[..., None] + [0, 100, 200])
    fail(core, "snapImage", 3)
    run = acquire()
    expected = [value + offset for value in [11, 12, 21, 22] * 3 for offset in (0, 100, 200)]
    expected[6:9] = 0, 0, 0
    assert saved(tmp_path / "saved.ome.zarr") == expected
    assert run.table().groupby("position").mean_DAPI.mean().to_dict() == {"A1": 211, "A2": 221}


def test_attach_keeps_the_slots_of_the_users_own_store(core, tmp_path):
    events = []
    fail(core, "snapImage", 3)
    live = attach(core, tmp_path / "run", events.append, channel="DAPI", detector=one_cell)
    core.mda.run(SEQUENCE, output=tmp_path / "saved.ome.zarr")
    assert faulty_frames(live.wait()) == [["A2", 0, True]]
    assert saved(tmp_path / "saved.ome.zarr") == [11, 12, 0, 22] + [11, 12, 21, 22] * 2
    assert [(event.position, event.frame) for event in events if "cable out" in str(event)] == [("A2", 0)]


@pytest.mark.parametrize(("method", "call", "frame"), [("setXYPosition", 7, ["A2", 1]), ("setConfig", 5, ["A1", 1])])
def test_attach_does_not_track_an_image_of_the_wrong_place_or_channel(method, call, frame, core, tmp_path):
    fail(core, method, call)
    live = attach(core, tmp_path / "run", channel="DAPI", detector=one_cell)
    core.mda.run(SEQUENCE)
    assert faulty_frames(live.wait()) == [[*frame, True]]
    assert set(live.wait().table().mean_DAPI.dropna()) == {11, 21}


@pytest.mark.parametrize("is_disabled", [False, True])
def test_attach_notices_a_fault_though_the_log_is_silenced(is_disabled, core, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(logging.getLogger("pymmcore-plus"), "disabled", is_disabled)
    caplog.set_level(logging.INFO if is_disabled else logging.ERROR, "pymmcore-plus")
    caplog.handler.setLevel(logging.NOTSET)
    fail(core, "setXYPosition", 7)
    live = attach(core, tmp_path / "run", channel="DAPI", detector=one_cell)
    core.mda.run(SEQUENCE)
    assert faulty_frames(live.wait()) == [["A2", 1, True]]
    assert [record for record in caplog.records if record.name == "pymmcore-plus"] == []


def test_a_failed_snap_among_counted_events_is_a_gap(core, tmp_path):
    fail(core, "snapImage", 2)
    live = attach(core, tmp_path / "run", detector=one_cell)
    core.mda.run(useq.MDAEvent() for _ in range(4))
    assert faulty_frames(live.wait()) == [["0", 1, True]]
    assert len(live.wait().frames()) == 4


def test_a_failed_snap_of_two_cameras_is_a_gap_for_both(two_cameras, tmp_path):
    fail(two_cameras, "snapImage", 2)
    live = attach(two_cameras, tmp_path / "run", detector=np.zeros_like)
    two_cameras.mda.run(useq.MDASequence(time_plan={"interval": 0.01, "loops": 3}))
    assert faulty_frames(live.wait()) == [["0/Camera", 1, True], ["0/Second", 1, True]]
