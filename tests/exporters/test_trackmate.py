"""TrackMate's XML, written and read."""

from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
import tifffile

from streamtrack import StreamtrackError, export, open_run, track
from streamtrack.sources.tables.trackmate import read_trackmate
from streamtrack.truth.finding import find
from tests.scenes import discs, division_at, shared_data, streamtrack


@pytest.fixture(scope="module")
def exported(plate, tmp_path_factory):
    run = open_run(plate.path, "=cmd()")
    file = tmp_path_factory.mktemp("trackmate") / "tracks.xml"
    export(run, "trackmate", file)
    return run, file


def session(spots, edges):
    """Spots are (id, frame, visible). Track 0 passes the filters, and track 1 does not."""
    lines = [
        f'<SpotsInFrame><Spot ID="{k}" FRAME="{t}" VISIBILITY="{visible}" RADIUS="2" '
        f'POSITION_X="{k}" POSITION_Y="5" POSITION_Z="0"/></SpotsInFrame>'
        for k, t, visible in spots
    ]
    tracks = [
        f'<Track TRACK_ID="{k}">' + "".join(f'<Edge SPOT_SOURCE_ID="{a}" SPOT_TARGET_ID="{b}"/>' for a, b in pairs)
        for k, pairs in enumerate(edges)
    ]
    return (
        f"<TrackMate><Model><AllSpots>{''.join(lines)}</AllSpots><AllTracks>{'</Track>'.join(tracks)}</Track>"
        '</AllTracks><FilteredTracks><TrackID TRACK_ID="0"/></FilteredTracks></Model></TrackMate>'
    )


def test_outlines_enclose_the_areas_that_were_measured(exported):
    run, file = exported
    table = run.table()
    for spot, row in zip(ElementTree.parse(file).iter("Spot"), table.itertuples(), strict=True):
        corners = np.array(spot.text.split(), np.float32).reshape(int(spot.get("ROI_N_POINTS")), 2)
        moments = cv2.moments(corners)
        assert np.hypot(moments["m10"], moments["m01"]) / moments["m00"] < 0.2
        if not row.estimated:
            assert float(spot.get("AREA")) == row.area_um2 == pytest.approx(moments["m00"], rel=0.03)


def test_an_export_is_tracked_again_with_its_shapes_and_units(exported, tmp_path):
    run, file = exported
    columns = ["frame", "y_um", "x_um", "time_s", "major_um", "minor_um", "angle_deg"]
    again = track(None, tmp_path / "run", detections=file).table().query("not estimated")
    first, second = (table.sort_values(columns[:3]) for table in (run.table().query("not estimated"), again))
    np.testing.assert_allclose(second[columns[:4]], first[columns[:4]], atol=1e-4)
    np.testing.assert_allclose(second[columns[4:6]], first[columns[4:6]], rtol=0.04)
    is_slanted = (first["major_um"] > 2 * first["minor_um"]).to_numpy()
    np.testing.assert_allclose(second["angle_deg"][is_slanted], first["angle_deg"][is_slanted], atol=2)
    assert second["CELL_ID"].tolist() == first["track_id"].tolist()


def test_an_export_is_the_truth_of_its_own_run(exported):
    run, file = exported
    truth = find(file)["tracks"]()
    assert truth.tracks[:, 1:3].tolist() == run.tracks()[["first_frame", "last_frame"]].to_numpy().tolist()
    assert (truth.tracks[:, 3] > 0).sum() == 2
    done = streamtrack("evaluate", run.path, "--position", "=cmd()", "--truth", file)
    assert "0 errors" in done.stdout, done.stdout + done.stderr


def test_filters_merges_and_backward_edges(tmp_path):
    spots = [(1, 0, 1), (2, 0, 1), (3, 1, 1), (4, 3, 1), (5, 0, 1), (6, 1, 1), (7, 2, 0)]
    (tmp_path / "t.xml").write_text(session(spots, [[(1, 3), (2, 3), (4, 3)], [(5, 6)]]))
    assert sorted(read_trackmate(tmp_path / "t.xml").spot_id) == [1, 2, 3, 4, 5, 6]
    assert find(tmp_path / "t.xml")["t"]().tracks[:, 1:].tolist() == [[0, 0, 0], [0, 0, 0], [1, 3, 0]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</TrackMate>", "", "not whole XML"),
        ("TrackMate>", "Tracks>", "not a TrackMate session"),
        ('RADIUS="2"', "", "lacks the attribute 'RADIUS'"),
        ('POSITION_Y="5"', 'POSITION_Y="NaN"', "a spot has no POSITION_Y"),
        ("<Model>", '<Model spatialunits="micron">', "no ImageData"),
    ],
)
def test_a_damaged_file_is_refused(old, new, message, tmp_path):
    (tmp_path / "t.xml").write_text(session([(1, 0, 1)], [[]]).replace(old, new))
    with pytest.raises(StreamtrackError, match=message):
        read_trackmate(tmp_path / "t.xml")


def test_files_that_trackmate_wrote():
    rods = read_trackmate(shared_data("formats") / "Ecoli_growth_on_agar_pad.xml")
    assert (rods.shape, rods.length, rods.calibration.interval_s) == ((960, 660), 23, 300)
    area_um2 = 4 * np.pi * np.sqrt(np.linalg.det(rods.covariance_px2)) * rods.calibration.pixel_size_um**2
    assert np.median(area_um2 / rods.features["AREA"]) == pytest.approx(1, abs=0.1)
    worm = read_trackmate(shared_data("formats") / "Celegans-5pc-17timepoints.xml")
    assert (worm.shape, worm.calibration.z_step_um) == ((41, 295, 240), 1)


def test_the_xml_names_its_tiff_or_the_one_that_imagej_writes(exported, tmp_path):
    assert ElementTree.parse(exported[1]).find("Settings/ImageData").get("filename") == "tracks.tif"
    movie = np.stack([100 * discs(cells) for cells in division_at(2, 4)])
    tifffile.imwrite(tmp_path / "m.tif", movie, metadata={"axes": "TYX"})
    run = track(tmp_path / "m.tif", tmp_path / "run", detector=lambda image: image // 100)
    export(run, "trackmate", tmp_path / "t.xml")
    image = ElementTree.parse(tmp_path / "t.xml").find("Settings/ImageData")
    assert Path(image.get("folder"), image.get("filename")).samefile(tmp_path / "m.tif")
    export(open_run(run.path, interval_min=2), "imagej", tmp_path / "t.tif")
    with tifffile.TiffFile(tmp_path / "t.tif") as written:
        assert (written.series[0].axes, written.imagej_metadata["finterval"]) == ("TYX", 120)
        np.testing.assert_array_equal(written.asarray(), movie, strict=True)
