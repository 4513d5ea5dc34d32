import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import ndimage
from skimage.measure import regionprops_table

from streamtrack import Detections, Live, Settings, export, masks, measures, plots, track
from streamtrack.exporting import PositionImages
from streamtrack.runs import cell_table, slice_reader
from streamtrack.simulation.movie import observations
from streamtrack.simulation.scene import Flaws, Scene
from tests.scenes import discs, division_at, save_tiffs, save_zarr


def tracked(folder, images, labels, **options):
    """`images` is (t, c, y, x)."""
    images = np.asarray(images)
    store = save_zarr(folder / "m.zarr", images, chunks=(1, 1, *images.shape[2:]), dimension_names=list("tcyx"))
    return track(store, folder / "run", labels=save_zarr(folder / "l.zarr", labels), channel=0, **options)


def test_measurements_agree_with_scikit_images(shots, tmp_path):
    images = [(shot.image, shot.image[::-1] // 3) for shot in shots[:6]]
    table = tracked(tmp_path, images, [shot.labels for shot in shots[:6]]).table().query("~estimated")
    wanted = [
        "label",
        "area",
        "centroid",
        "intensity_mean",
        "axis_major_length",
        "axis_minor_length",
        "orientation",
        "bbox",
    ]
    for t, rows in table.groupby("frame"):
        theirs = (
            pd.DataFrame(regionprops_table(shots[t].labels, np.dstack(images[t]), wanted))
            .set_index("label")
            .loc[rows.label]
        )
        ours = rows[["area_px", "y_px", "x_px", "mean_c0", "mean_c1"]]
        np.testing.assert_allclose(
            ours, theirs[["area", "centroid-0", "centroid-1", "intensity_mean-0", "intensity_mean-1"]]
        )
        np.testing.assert_allclose(rows.sum_c1, theirs["intensity_mean-1"] * theirs.area)
        # Our pixels are squares and theirs are points, which adds 1/12 to each variance.
        np.testing.assert_allclose(
            rows[["major_px", "minor_px"]] ** 2 - 16 / 12, theirs[["axis_major_length", "axis_minor_length"]] ** 2
        )
        np.testing.assert_allclose(np.sin(np.radians(rows.angle_deg) + theirs.orientation.to_numpy()) ** 2, 1)
        assert rows.border.tolist() == (theirs.filter(like="bbox") % [192, 256, 192, 256] == 0).any(axis=1).tolist()


def test_known_reporter_levels_come_back_from_nucleus_ring_and_background(tmp_path):
    labels = np.array([discs([(100, 60 + 2 * t, 24), (100, 88 + 2 * t, 24), (220, 300, 24)]) for t in range(8)])
    cytoplasm = np.array([ndimage.distance_transform_edt(frame_labels == 0) < 8 for frame_labels in labels])
    reporter = np.where(
        labels > 0, 100 + 200 * labels + 10 * np.arange(8)[:, None, None], np.where(cytoplasm, 170, 100)
    )
    noise = np.random.default_rng(0).normal(0, 3, labels.shape)
    table = tracked(tmp_path, np.stack([labels + 1, np.rint(reporter + noise)], axis=1).astype("u2"), labels).table()
    np.testing.assert_allclose(table.mean_c1 - table.background_c1, 200 * table.label + 10 * table.frame, atol=2.5)
    np.testing.assert_allclose(table.ring_c1, 170, atol=1)


@pytest.mark.parametrize("planes", [(), (3,)])
def test_working_in_bands_changes_no_measurement(shots, monkeypatch, planes):
    labels, image = (np.broadcast_to(one, (*planes, *one.shape)) for one in (shots[0].labels, shots[0].image))

    def measure():
        found = Detections.from_labels(labels, np.minimum(image, 511))
        measured = measures.Measures.of(
            found.masks, found.centre_px, found.area_px, found.shape, [np.minimum(image, 511)]
        )
        return found.arrays() | vars(measured)

    whole = measure()
    for module, name, value in [(measures, "BAND_PIXELS", 1), (measures, "SPIRALS", 3), (masks, "PART_RUNS", 7)]:
        monkeypatch.setattr(module, name, value)
    assert whole["saturated"].any()
    np.testing.assert_equal(measure(), whole)


def test_a_border_a_nan_and_saturation_are_flagged_and_valid_pixels_measured(tmp_path):
    labels = np.array([discs([(3, 50, 20), (100, 100, 20), (200, 200, 20)])] * 3)
    images = np.stack([labels * 10.0, labels * np.nan], axis=1)
    images[:, 0, 100, 100] = np.nan
    first = tracked(tmp_path / "floats", images, labels).table().query("frame == 0")
    assert first[["border", "invalid_c0", "mean_c0"]].to_numpy().tolist() == [
        [True, False, 10],
        [False, True, 20],
        [False, False, 30],
    ]
    assert first[["mean_c1", "sum_c1", "ring_c1", "background_c1"]].isna().all(axis=None)
    twelve_bits = np.minimum(1500 * labels[:, None] + 9, 4095)
    assert tracked(tmp_path / "12", twelve_bits, labels).table().saturated_c0.tolist() == [False, False, True] * 3


def test_what_was_not_measured_is_empty_and_never_zero(tmp_path):
    labels = np.array([discs([(100, 100, 20)] + [(200, 200, 20)] * (t != 3)) for t in range(7)])
    images = np.stack([labels + 5, (labels + 5) * (np.arange(7) % 2)[:, None, None]], axis=1)
    table = tracked(tmp_path, images, labels).table()
    gap = table[table.estimated].iloc[0]
    assert gap[["area_px", "mean_c0", "sum_c0", "ring_c0", "background_c0", "speed_px_per_frame"]].isna().all()
    assert table.query("track_id == 1").mean_c1.notna().tolist() == [t % 2 == 1 for t in range(7)]
    assert table.filter(regex="_um|time_s").isna().all(axis=None)


def test_channels_are_measured_alike_from_a_store_a_push_and_on_a_tables_ellipses(tmp_path):
    labels = np.array([discs(cells) for cells in division_at(4, 8)])
    images = np.stack([labels, 7 * labels + 3], axis=1)
    stored = tracked(tmp_path, images, labels).table()
    with Live(tmp_path / "live", channel="c0", detector=lambda image: image) as live:
        for nuclei, reporter in images:
            live.push({"c0": nuclei, "c1": reporter})
    assert_frame_equal(live.wait().table(), stored)
    stored[["frame", "x_px", "y_px"]].assign(diameter=12).to_csv(tmp_path / "d.csv")
    from_table = track(tmp_path / "m.zarr", tmp_path / "table", detections=tmp_path / "d.csv", channel=0).table()
    assert from_table.mean_c1.tolist() == stored.mean_c1.tolist()
    assert "mean_c1" not in track(tmp_path / "m.zarr", tmp_path / "one", channel=0, measure=0, frames=1).table()


def test_the_drift_free_speed_is_in_plain_units(tmp_path):
    still = [(40 + 40 * k, 60 + 25 * k) for k in range(6)]
    frames = [[(y + 3 * t, x + 4 * t, 16) for y, x in (*still, (50, 250 + 5 * t))] for t in range(8)]
    settings = Settings(pixel_size_um=0.5, interval_min=10)
    table = track(
        None, tmp_path / "run", labels=save_zarr(tmp_path / "l.zarr", list(map(discs, frames))), settings=settings
    ).table()
    assert table.query("frame == 0").speed_px_per_frame.isna().all()
    assert sorted(table.query("frame == 5").drift_free_speed_um_per_min) == pytest.approx([0] * 6 + [0.25])
    np.testing.assert_allclose(table.area_um2, table.area_px / 4)


@pytest.fixture(scope="module")
def culture(tmp_path_factory):
    scene = Scene(seed=1, shape=(700, 700), cells=12, cycle_min=600, death_share=0, spacing_diameters=1.4, capacity=1e9)
    seen = itertools.islice(observations(scene, Flaws()), 150)
    folder = tmp_path_factory.mktemp("culture")
    pd.concat(
        pd.DataFrame(one.detections.centre_px, columns=["y", "x"]).assign(frame=t, area=one.detections.area_px)
        for t, one in enumerate(seen)
    ).to_csv(folder / "d.csv")
    return track(None, folder / "run", detections=folder / "d.csv", settings=Settings(interval_min=scene.interval_min))


def test_the_simulators_cycle_time_comes_back_and_the_graph_agrees_with_the_table(culture):
    tracks, graph = culture.tracks(), culture.graph()
    assert tracks.complete_cycle.sum() > 30
    assert tracks.cycle_min.median() == pytest.approx(600, rel=0.08)
    assert tracks.cycle_min.notna().tolist() == tracks.complete_cycle.tolist()
    assert tracks.generation.max() >= 3
    for entry in tracks.itertuples():
        assert nx.shortest_path_length(graph, ("0", entry.lineage_id), ("0", entry.track_id)) == entry.generation


def test_a_selection_equals_the_same_rows_of_the_whole(culture, monkeypatch):
    whole, tracks = culture.table(), culture.tracks()
    lineage = int(tracks.lineage_id.mode()[0])
    monkeypatch.setattr(cell_table, "PART_FRAMES", 7)
    monkeypatch.setattr(slice_reader, "BATCH_ROWS", 500)
    family = whole.track_id.isin(tracks.track_id[tracks.lineage_id == lineage])
    for selection, rows in [
        ({}, whole.frame >= 0),
        ({"frames": range(40, 90, 3)}, whole.frame.isin(range(40, 90, 3))),
        ({"lineages": [lineage]}, family),
        ({"lineages": [lineage], "frames": range(100, 999)}, family & (whole.frame >= 100)),
        ({"lineages": [10**6]}, whole.frame < 0),
    ]:
        assert_frame_equal(culture.table(**selection), whole[rows].reset_index(drop=True))


def test_a_measurement_stays_under_its_channels_name_whatever_comes_and_goes(tmp_path):
    cell = discs([(100, 100, 20)])
    sittings = [["H", "HA", "H"], ["BH", "AHB"]]
    for names in sittings:
        with Live(tmp_path / "run", resume=True, channel="H", detector=lambda image: image // 100) as live:
            for each_name in names:
                live.push({name: cell * {"H": 100, "A": 7, "B": 9}[name] for name in each_name} | {"absent": None})
    means = live.wait().table().filter(like="mean_").fillna(0).to_dict("list")
    assert means == {"mean_H": [100] * 5, "mean_A": [0, 7, 0, 0, 7], "mean_B": [0, 0, 0, 9, 9]}


def test_a_followed_folder_with_a_channel_that_starts_late_and_skips_frames(tmp_path):
    cell, options = discs([(100, 100, 20)]), {"channel": "dapi", "detector": lambda image: image // 100}

    def take(t):
        for name, level in [("dapi", 100), ("cfp", t)][: 1 + (t in (3, 5))]:
            save_tiffs(tmp_path / "in", [cell * level], [f"t{t}_{name}.tif"])

    def go_on(update):
        if update.frame == 1:
            for t in range(3, 6):
                take(t)

    for t in range(3):
        take(t)
    live = track(tmp_path / "in", tmp_path / "live", go_on, follow=True, idle_timeout_s=2.5, **options)
    replay = track(tmp_path / "in", tmp_path / "replay", **options)
    assert live.table().mean_cfp.fillna(0).tolist() == [0, 0, 0, 3, 0, 5]
    assert_frame_equal(live.table(), replay.table(), check_like=True)
    images = PositionImages(replay, replay.position())
    assert [images.raw(name, t).max() for t in (3, 0, 5) for name in ("cfp", "dapi")] == [3, 100, 0, 100, 5, 100]


def test_bare_points_have_no_size_and_a_late_start_is_no_empty_dish(tmp_path):
    (tmp_path / "d.csv").write_text(
        "\n".join(["frame,x,y", *(f"{t},{50 * k},9" for t in range(100, 108) for k in (1, 2))])
    )
    run = track(None, tmp_path / "run", detections=tmp_path / "d.csv")
    assert run.table()[["area_px", "major_px", "angle_deg"]].isna().all(axis=None)
    export(run, "csv", tmp_path / "ours.csv")
    assert len(track(None, tmp_path / "again", detections=tmp_path / "ours.csv").table(lineages=1)) == 8
    assert plots.growth(run).axes[0].lines[0].get_ydata().tolist() == [2] * 8
