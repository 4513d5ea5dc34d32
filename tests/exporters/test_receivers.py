"""Each export, read back by the program that it is meant for."""

import csv
from importlib.metadata import entry_points
from xml.etree import ElementTree

import cv2
import geff
import motmetrics
import numpy as np
import pandas as pd
import pytest
import tifffile
import yaozarrs
import zarr
from geff.convert import from_trackmate_xml_to_geff
from geff.validate.data import ValidationConfig
from pandas.testing import assert_frame_equal

from streamtrack import Settings, StreamtrackError, export, open_run, track
from streamtrack.runs import cell_table
from streamtrack.runs.export import GROUP
from tests.scenes import discs, division_at, save_zarr

FORMATS = sorted(entry_points(group=GROUP).names)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    """Every link, and the division, must survive a seam between two parts."""
    monkeypatch.setattr(cell_table, "PART_FRAMES", 4)


def each(run, folder):
    """Each position's own run and table, with what was exported for it."""
    files = sorted(folder.iterdir(), key=lambda file: "cmd" in file.name) if len(run.positions()) > 1 else [folder]
    return [(open_run(run.path, name).table(), file) for name, file in zip(run.positions(), files, strict=True)]


def true_links(table):
    """As pairs of (frame, track)."""
    spots = set(zip(table.frame, table.track_id, strict=True))
    rows = table[["frame", "track_id", "parent_id"]].to_numpy().tolist()
    return {
        ((t - 1, k), (t, track_id)) for t, track_id, parent in rows for k in (track_id, parent) if (t - 1, k) in spots
    }


@pytest.mark.parametrize("name", ["plate", "volume"])
def test_tables(name, request, tmp_path):
    run = request.getfixturevalue(name)
    for format_name in ("csv", "parquet", "tracks"):
        export(run, format_name, tmp_path / format_name)
    assert_frame_equal(pd.read_parquet(tmp_path / "parquet"), run.table())
    for format_name, table in (("csv", run.table()), ("tracks", run.tracks())):
        read = pd.read_csv(tmp_path / format_name, dtype={"position": str})
        assert_frame_equal(read.assign(position=read.position.str.lstrip("'")), table, check_dtype=False, rtol=1e-6)
        cells = csv.reader((tmp_path / format_name).read_text("utf-8-sig").splitlines())
        assert not any(cell.startswith(("=", "@", "+")) for row in cells for cell in row)


def test_mot(plate, volume, tmp_path):
    export(plate, "mot", tmp_path / "mot")
    boxes = motmetrics.io.loadtxt(tmp_path / "mot" / "_cmd_.txt", fmt="mot15-2D").reset_index()
    table = open_run(plate.path, "=cmd()").table()
    assert boxes[["FrameId", "Id"]].to_numpy().tolist() == (table[["frame", "track_id"]] + [1, 0]).to_numpy().tolist()
    np.testing.assert_allclose(boxes.X + boxes.Width / 2 - 0.5, table.x_px, atol=0.02)
    np.testing.assert_allclose(boxes.Y + boxes.Height / 2 - 0.5, table.y_px, atol=0.02)
    assert boxes.Width[1] == pytest.approx(22, abs=0.2)
    assert (tmp_path / "mot" / "_cmd__track.txt").read_text() == "1 1 20 0\n2 1 8 0\n3 1 20 0\n4 9 20 2\n5 9 20 2\n"
    with pytest.raises(StreamtrackError, match="no z"):
        export(volume, "mot", tmp_path / "3d")


@pytest.mark.parametrize("name", ["plate", "volume"])
def test_geff(name, request, tmp_path):
    export(run := request.getfixturevalue(name), "geff", tmp_path / "out.geff")
    # Its checker refuses every 3x3 ellipsoid.
    checks = ValidationConfig(graph=True, ellipsoid=name == "plate", tracklet=True, lineage=True)
    for table, store in each(run, tmp_path / "out.geff"):
        graph, metadata = geff.read(store, data_validation=checks)
        nodes = pd.DataFrame([graph.nodes[k] for k in range(len(table))])
        spot = list(zip(nodes.t, nodes.track_id, strict=True))
        assert {(spot[a], spot[b]) for a, b in graph.edges} == true_links(table)
        np.testing.assert_array_equal(nodes[["x", "y", "area_px"]], table[["x_px", "y_px", "area_px"]])
        assert [axis.scale for axis in metadata.axes] == ([300, 0.5, 0.5] if name == "plate" else [None, 2, 0.5, 0.5])
        radii = np.sqrt(np.linalg.eigvalsh(nodes.ellipsoid[0]))
        assert radii == pytest.approx([7.07, 15] if name == "plate" else [2.25, 9, 9], rel=0.08)
        assert name == "volume" or nodes.ellipsoid[0][0][1] > 50


@pytest.mark.parametrize("name", ["plate", "volume"])
def test_trackmate(name, request, tmp_path):
    export(run := request.getfixturevalue(name), "trackmate", tmp_path / "out.xml")
    for k, (table, file) in enumerate(each(run, tmp_path / "out.xml")):
        from_trackmate_xml_to_geff(file, tmp_path / f"{k}.geff")
        graph = geff.read(tmp_path / f"{k}.geff")[0]
        nodes = pd.DataFrame([graph.nodes[k] for k in range(len(table))])
        spot = list(zip(nodes.FRAME, nodes.CELL_ID, strict=True))
        assert {(spot[a], spot[b]) for a, b in graph.edges} == true_links(table)
        np.testing.assert_allclose(nodes[["POSITION_X", "POSITION_Y"]], table[["x_um", "y_um"]])
        np.testing.assert_allclose(nodes.POSITION_Z, table.get("z_um", 0))
        np.testing.assert_allclose(nodes.MEAN_INTENSITY_CH1, table.filter(like="mean_").iloc[:, 0])
        assert ElementTree.parse(file).find("Model").attrib["spatialunits"] == "micron"


def test_trackmate_has_what_fijis_reader_takes_for_granted(volume, tmp_path):
    """TrackMate's TmXmlReader uses these elements and attributes without checking that they are there."""
    export(volume, "trackmate", tmp_path / "out.xml")
    root = ElementTree.parse(tmp_path / "out.xml").getroot()
    for path in ("Model/AllSpots", "Model/AllTracks", "Model/FilteredTracks", "Settings/ImageData"):
        assert root.find(path) is not None
    assert root.find("Settings/InitialSpotFilter").attrib == {"feature": "QUALITY", "value": "0.0", "isabove": "true"}
    assert len(root.find("Settings/SpotFilterCollection")) == len(root.find("Settings/TrackFilterCollection")) == 0


def test_napari_still_opens_an_ordinary_tiff_by_itself(tmp_path):
    pytest.importorskip("napari", reason="napari is large, so no extra installs it")
    from napari.components import ViewerModel
    from npe2 import PluginManager

    PluginManager.instance().discover()
    assert "streamtrack" in PluginManager.instance()
    tifffile.imwrite(tmp_path / "cells.tif", np.ones((8, 9), np.uint8))
    assert ViewerModel().open(tmp_path / "cells.tif", plugin=None)[0].data.shape == (8, 9)


def test_napari_opens_an_ordinary_folder_alike_whichever_reader_is_chosen(tmp_path):
    pytest.importorskip("napari", reason="napari is large, so no extra installs it")
    from napari.components import ViewerModel
    from npe2 import PluginManager

    PluginManager.instance().discover()
    for t in range(3):
        tifffile.imwrite(tmp_path / f"t{t}.tif", np.full((8, 9), t, np.uint8))
    (ours,), (theirs,) = (ViewerModel().open(tmp_path, plugin=plugin) for plugin in ("streamtrack", "napari"))
    assert np.shape(ours.data) == (3, 8, 9)
    np.testing.assert_array_equal(ours.data, theirs.data)


@pytest.mark.parametrize("name", ["plate", "volume"])
def test_labels(name, request, tmp_path):
    export(run := request.getfixturevalue(name), "labels", tmp_path / "out.ome.zarr")
    for table, store in each(run, tmp_path / "out.ome.zarr"):
        yaozarrs.validate_zarr_store(store)
        group = zarr.open_group(store)
        where = table.filter(["frame", "z_px", "y_px", "x_px"]).round().astype(int).to_numpy()
        assert group["0"][:][tuple(where.T)].tolist() == table.track_id.tolist()
        assert [colour["label-value"] for colour in group.attrs["ome"]["image-label"]["colors"]] == sorted(
            set(table.track_id)
        )


def test_movie(plate, tmp_path):
    export(open_run(plate.path, "=cmd()"), "movie", tmp_path / "no suffix")
    capture, frames = cv2.VideoCapture(str(tmp_path / "no suffix")), []
    while (read := capture.read())[0]:
        frames.append(read[1])
    assert np.shape(frames) == (20, 540, 720, 3)
    tint = np.ptp(frames[0], axis=2)
    assert tint[155:205, 209:259].max() > 60 > tint[209:259, 155:205].max()


@pytest.mark.parametrize("name", ["plate", "volume"])
def test_napari_takes_the_export_and_opens_the_run(name, request, tmp_path):
    napari = pytest.importorskip("napari", reason="napari is large, so no extra installs it")
    from napari.components import ViewerModel
    from npe2 import PluginManager

    PluginManager.instance().discover()  # as napari does when it starts

    export(run := request.getfixturevalue(name), "napari", tmp_path / "out.npz")
    table, file = each(run, tmp_path / "out.npz")[0]
    with np.load(file) as saved:
        layer = napari.layers.Tracks(saved["data"], graph=dict(saved["graph"].tolist()), scale=saved["scale"])
    mothers = {track_id: [parent] for track_id, parent in zip(table.track_id, table.parent_id, strict=True) if parent}
    assert (layer.graph, len(layer.data), layer.scale[-1]) == (mothers, len(table), 0.5)

    path, plugin = (run.path, "streamtrack") if name == "plate" else (run.path / "run.json", None)
    image, labels, tracks = ViewerModel().open(path, plugin=plugin)[:3]
    row = table.iloc[-1]
    place = tuple(row.filter(["frame", "z_px", "y_px", "x_px"]).astype(float).round().astype(int))
    assert "area_px" in tracks.features
    assert (int(labels.data[place]), tracks.graph) == (row.track_id, mothers)
    assert float(image.data[place]) == row.mean_c0 if name == "volume" else float(image.data[place]) > 50


@pytest.mark.parametrize("format_name", FORMATS)
def test_a_run_without_cells_and_one_with_a_margin_export(format_name, blank, plate, tmp_path):
    export(blank, format_name, tmp_path / "blank")
    export(plate, format_name, tmp_path / "margin", 28)
    if format_name == "geff":
        assert len(geff.read(tmp_path / "blank")[0]) == 0
        geff.read(tmp_path / "margin" / "_cmd_.geff", data_validation=ValidationConfig(graph=True, lineage=True))
    assert sorted(file.name for file in tmp_path.iterdir()) == ["blank", "margin"]


def test_a_growing_run_exports_what_it_has(tmp_path):
    def midway(update):
        for format_name in FORMATS if update.frame == 9 else ():
            export(open_run(tmp_path / "run"), format_name, tmp_path / format_name)
        if update.frame == 9:
            assert set(open_run(tmp_path / "run").table(lineages=[1]).track_id) == {1, 3, 4}

    track(None, tmp_path / "run", midway, labels=save_zarr(tmp_path / "l.zarr", list(map(discs, division_at(8)))))
    table = pd.read_csv(tmp_path / "csv")
    assert (table.frame.max(), table.frame[table.committed].max()) == (9, 3)
    assert geff.read(tmp_path / "geff")[0].number_of_edges() == len(true_links(table))


def test_ids_past_65535_do_not_wrap(tmp_path):
    labels = np.kron(np.arange(1, 257**2 + 1, dtype=np.uint32).reshape(257, 257), np.pad(np.ones((2, 2), np.uint32), 1))
    run = track(
        None, tmp_path / "run", labels=save_zarr(tmp_path / "l.zarr", [labels]), settings=Settings(drop_odds=1e9)
    )
    export(run, "labels", tmp_path / "out")
    assert len(np.unique(zarr.open_array(tmp_path / "out" / "0")[:])) == 257**2 + 1
    with pytest.raises(StreamtrackError, match="up to 65,535"):
        export(run, "ctc", tmp_path / "ctc")
