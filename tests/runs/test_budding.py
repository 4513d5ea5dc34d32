"""Following a budding mother."""

import itertools

import numpy as np
import pandas as pd
import pytest

from streamtrack import Analysis, Settings, export, open_run, track
from streamtrack.report.page import write_report
from streamtrack.runs import budding
from streamtrack.simulation.movie import label_images
from streamtrack.simulation.yeast import Yeast
from tests.scenes import save_zarr

YEAST = Yeast(seed=1, founders=4, cycle_frames=12)


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    movie = [image for image, _ in itertools.islice(label_images(YEAST), 36)]
    return save_zarr(tmp_path_factory.mktemp("yeast") / "labels.zarr", movie)


@pytest.fixture
def run(labels, tmp_path):
    return track(None, tmp_path / "run", labels=labels, settings=Settings(division="budding", interval_min=8))


def test_a_mother_keeps_her_id_and_counts_her_buds(run, monkeypatch, tmp_path):
    table = run.table()
    tracks = run.tracks()
    assert tracks["buds"].max() >= 2
    assert not table.duplicated(["frame", "cell_id"]).any()
    for cell_id, rows in table.groupby("cell_id"):
        assert rows["track_id"].iloc[0] == cell_id
        assert rows["buds"].tolist() == pd.factorize(rows["track_id"])[0].tolist()
        assert (np.diff(rows["frame"]) == 1).all()
    newborn = table.query("parent_id > 0").drop_duplicates("track_id")
    larger = newborn.sort_values("area_px").drop_duplicates("parent_id", keep="last")
    assert set(larger["track_id"]) == set(tracks.query("buds > 0")["track_id"])

    monkeypatch.setattr(budding, "BATCH_FRAMES", 1)
    assert run.table(frames=range(30, 32))["cell_id"].tolist() == table.query("30 <= frame < 32")["cell_id"].tolist()
    summary = Analysis(run).summary().iloc[0]
    assert summary["mother_cycle_median_frames"] == pytest.approx(YEAST.cycle_frames, rel=0.15)
    assert summary["daughter_cycle_median_frames"] > summary["mother_cycle_median_frames"]
    export(run, "csv", tmp_path / "t.csv")
    assert pd.read_csv(tmp_path / "t.csv")["cell_id"].tolist() == table["cell_id"].tolist()
    write_report(run, tmp_path / "r.html")
    assert "from one bud of a mother to her next" in (tmp_path / "r.html").read_text("utf-8")


def test_a_correction_changes_who_she_is(run):
    before = run.tracks().set_index("track_id")
    latest = before["buds"].idxmax()
    mother = before["parent_id"][latest]
    later_part = run.corrections().cut(mother, before["last_frame"][mother])
    after = run.tracks().set_index("track_id")
    assert after.loc[latest, ["cell_id", "buds"]].tolist() == [later_part, 1]
    assert open_run(run.path, original=True).tracks()["cell_id"].tolist() == before["cell_id"].tolist()
