"""Speeds are those in the image, less only the stage's known moves and the field's real jumps."""

import numpy as np
import pytest

from streamtrack import Detections, Frame, Live, Settings, Tracker
from tests.scenes import discs

SHAPE = (260, 520)
GRID = np.indices((6, 10)).reshape(2, -1).T * 30 + 30
HOME = GRID + np.random.default_rng(0).uniform(-7, 7, GRID.shape)


def picture(places):
    return discs([(y, x, 12) for y, x in places], SHAPE)


def tracked(folder, shifts, stages=None, home=HOME):
    settings = Settings(pixel_size_um=0.5, interval_min=2)
    with Live(folder / "run", detector=lambda image: Detections.from_labels(image > 0), settings=settings) as live:
        for t, shift in enumerate(shifts):
            live.push((picture(home + shift) > 0).astype("u1"), stage_um=stages and stages[t])
    return live.wait()


def speeds(table, column="speed_px_per_frame"):
    return table.groupby("frame")[column].median().to_numpy()[1:]


@pytest.mark.parametrize("step_px", [4, 9])
def test_cells_that_migrate_together_keep_their_speed(tmp_path, step_px):
    table = tracked(tmp_path, [(0, step_px * max(0, t - 2)) for t in range(9)]).table()
    expected = np.array([0, 0] + [step_px] * 6)
    np.testing.assert_allclose(speeds(table), expected, atol=0.01)
    np.testing.assert_allclose(speeds(table, "speed_um_per_min"), expected / 4, atol=0.01)
    np.testing.assert_allclose(speeds(table, "drift_free_speed_px_per_frame"), 0, atol=0.01)
    np.testing.assert_allclose(table.groupby("track_id")["drift_free_x_px"].std(), 0, atol=0.01)


def test_a_jump_of_the_field_is_no_speed_in_any_part_of_the_table(tmp_path):
    run = tracked(tmp_path, [(20 * (t >= 4), 4 * t + 50 * (t >= 4)) for t in range(8)])
    np.testing.assert_allclose(speeds(run.table()), 4, atol=0.01)
    np.testing.assert_allclose(run.table(frames=range(4, 5))["speed_px_per_frame"], 4, atol=0.01)


@pytest.mark.parametrize("second_px", [(10, 25), (0, 40), (-10, -25)])
def test_two_jumps_in_a_row_are_no_speed_either(tmp_path, second_px):
    steps = np.tile([0, 4], (9, 1))
    steps[4:6] += [(10, 25), second_px]
    np.testing.assert_allclose(speeds(tracked(tmp_path, steps.cumsum(axis=0)).table()), 4, atol=0.01)


def test_a_cell_that_the_stage_follows_keeps_its_speed(tmp_path):
    stages = [(100 + 1.5 * t, 70) for t in range(6)]
    table = tracked(tmp_path, [(0, 0)] * 6, stages, home=HOME[25:26]).table()
    np.testing.assert_allclose(speeds(table), 3)


@pytest.mark.parametrize("direction", [(0, -1), (0, 1), (1, 0)])
def test_a_recorded_stage_move_is_no_speed_however_the_camera_is_mounted(tmp_path, direction):
    stages = [(100 + 1.5 * t, 70) for t in range(6)]
    table = tracked(tmp_path, [3 * t * np.array(direction) for t in range(6)], stages).table()
    np.testing.assert_allclose(speeds(table), 0, atol=0.01)


@pytest.mark.parametrize("really_px", [0, 70])
def test_the_images_have_to_confirm_a_jump_also_after_a_resume(really_px):
    dirt = picture(np.add(HOME[::3], (13, 200))) > 0

    def frame(index, found_px, shown_px):
        found = Detections.from_points(np.add(HOME, (0, found_px)), 12, SHAPE)
        return Frame(index, ((picture(np.add(HOME, (0, shown_px))) > 0) | dirt).astype("u1"), detections=found)

    first = Tracker(device="cpu")
    first.step(frame(0, 0, 0))
    first.step(frame(1, 0, 0))
    resumed = Tracker(device="cpu")
    resumed.restore(first.state())
    update = resumed.step(frame(2, 70, really_px))
    np.testing.assert_allclose(update.jumps_px, (0, really_px), atol=1)
