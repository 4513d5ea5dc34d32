import itertools

import numpy as np
import pandas as pd
import pytest

from streamtrack import Linker, Settings, track
from streamtrack.simulation.movie import Truth, observations
from streamtrack.simulation.scene import Flaws, Scene
from streamtrack.simulation.score import score
from streamtrack.updates import Rows
from tests.scenes import assert_same_rows, cells, random_detections, save_zarr, spans


def link(frames, times_s, **settings):
    linker = Linker(Settings(**settings))
    updates = [linker.step(found, t, time_s) for t, (found, time_s) in enumerate(zip(frames, times_s, strict=True))]
    return Rows.concat([update.committed for update in (*updates, linker.finish())])


def tracks(rows):
    return spans(rows.frame, rows.track_id, rows.parent_id)


@pytest.mark.parametrize("kind", ["jittered", "repeating", "going back", "stuck once", "wrong once"])
def test_timestamps_that_say_nothing_new_change_nothing(kind):
    frames, beat = random_detections(1), 300.0 * np.arange(25)
    jitter = np.random.default_rng(0).uniform(-15, 15, 25)
    times = {"jittered": beat + jitter, "repeating": 0 * beat, "going back": beat % 3000}
    times |= {"stuck once": beat - 300 * (beat == 3000), "wrong once": beat * (beat != 3000)}
    assert_same_rows(link(frames, times[kind]), link(frames, [None] * 25))


def test_after_a_pause_a_cell_may_be_further_away():
    frames = [cells([(100, 60 + 3 * t + 75 * (t > 9), 20), (250, 60 + 3 * t, 20)]) for t in range(20)]
    assert len(tracks(link(frames, 300 * np.arange(20)))) == 3
    assert len(tracks(link(frames, [300 * (t + 30 * (t > 9)) for t in range(20)]))) == 2


def test_a_gap_is_measured_and_filled_by_time():
    frames = [cells([(250, 60, 20)] + [(100, 100 + 9 * (t > 5), 20)] * (t != 5)) for t in range(12)]
    rows = link(frames, [300 * (t + (t > 5)) for t in range(12)])
    assert rows.centre_px[rows.estimated].tolist() == [[100, 103]]
    assert not link(frames, [300 * (t + 9 * (t > 5)) for t in range(12)]).estimated.any()


@pytest.mark.parametrize(("speed", "count"), [(5, 1), (3, 8)])
def test_a_top_speed_in_plain_units(speed, count):
    frames = [cells([(100, 40 + 45 * t, 20)]) for t in range(8)]
    settings = {"max_speed_um_per_min": speed, "pixel_size_um": 0.5, "interval_min": 5, "drop_odds": 1e9}
    assert len(tracks(link(frames, [None] * 8, **settings))) == count


def ellipsoids(balls, shape=(14, 80, 96), depth=4):
    labels, (z, y, x) = np.zeros(shape, np.uint8), np.indices(shape)
    for label, (*centre, diameter) in enumerate(balls, 1):
        labels[(depth * z - centre[0]) ** 2 + (y - centre[1]) ** 2 + (x - centre[2]) ** 2 <= diameter**2 / 4] = label
    return labels


def test_label_volumes_with_deep_voxels_and_a_division_along_z(tmp_path):
    def balls(t):
        family = [(28, 30, 30, 22)] if t < 6 else [(28 + side * (5 + t), 30, 30, 17) for side in (-1, 1)]
        return [*family, (12, 55, 50 + t, 18), (40, 55, 62 - t, 18)]

    volumes = save_zarr(tmp_path / "v.zarr", [ellipsoids(balls(t)) for t in range(12)], dimension_names=list("tzyx"))
    run = track(None, tmp_path / "run", labels=volumes, settings=Settings(pixel_size_um=0.5, z_step_um=2))
    table, event = run.table(), run.events().iloc[-1]
    assert sorted(tracks(table).values()) == [(0, 5, 0), (0, 11, 0), (0, 11, 0), (6, 11, 2), (6, 11, 2)]
    assert table.loc[1, ["z_px", "z_um", "y_um", "major_px"]].tolist() == pytest.approx([7, 14, 15, 22], rel=0.02)
    assert (event.status, event.z_px, event.z_um) == ("confirmed", pytest.approx(7), pytest.approx(14))
    assert run.warnings() == []
    assert "Give Settings(z_step_um=...)" in track(None, tmp_path / "cubic", labels=volumes).warnings()[0]
    assert "z_px" not in track(None, tmp_path / "plane", labels=volumes, z=7).table()


def test_points_in_three_dimensions_need_their_z_step(tmp_path):
    """A simulated culture stands on its edge, so that its y is the z of coarse planes."""
    scene = Scene(seed=5, cells=60, cycle_min=500, step_diameters=0.12)
    seen = list(itertools.islice(observations(scene, Flaws()), 40))
    truth = Truth.concat([one.truth for one in seen])
    (y, x), errors = truth.centre_px.T, {}
    pd.DataFrame({"frame": truth.frame, "z": y / 8, "y": 50 + x / 100, "x": x}).to_csv(tmp_path / "points.csv")
    for z_step in (8, 1):
        settings = Settings(diameter_px=22, pixel_size_um=1, z_step_um=z_step)
        run = track(None, tmp_path / str(z_step), detections=tmp_path / "points.csv", settings=settings)
        rows = Rows.concat([piece.rows for piece in run.position().slices()])
        flat = Rows(**vars(rows) | {"centre_px": rows.centre_px[:, [0, 2]] * [8, 1]})
        errors[z_step] = score(flat, truth, 1)
    assert errors[8].links.f1 > max(0.98, errors[1].links.f1)
    assert errors[8].divisions.f1 > 0.8
