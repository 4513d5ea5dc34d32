import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from streamtrack import Settings, StreamtrackError, track
from streamtrack.runs.export import export
from streamtrack.sources.tables import spreadsheet as sheet
from tests.scenes import division_at, save_tiffs, spans

CELLS = pd.DataFrame(
    [(t, y + 0.25, x + 0.5, d) for t, cells in enumerate(division_at(5, 12)) for y, x, d in cells],
    columns=["frame", "y", "x", "diameter"],
)
SHOWN = ["frame", "track_id", "parent_id", "y_px", "x_px", "major_px", "minor_px"]


def tracked(content, folder, name="run", **settings):
    file = folder / f"{name}.csv"
    file.write_bytes((content if isinstance(content, str) else content.to_csv(index=False)).encode())
    return track(None, folder / name, detections=file, settings=Settings(**settings))


def boxes(shift=0.0):
    corner = 0.5 + shift - CELLS.diameter / 2
    return CELLS.assign(left=CELLS.x + corner, top=CELLS.y + corner, width=CELLS.diameter, height=CELLS.diameter)


SAVED = {
    "in Germany": "\ufeffZellen;;;\r\n\r\n"
    + CELLS.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    + ";;;\r\n",
    "with quoted decimal commas": CELLS.to_csv(index=False, decimal=","),
    "shuffled, with tabs and capitals": CELLS.sample(frac=1, random_state=0).rename(columns=str.upper).to_csv(sep="\t"),
    "with a total": CELLS.to_csv(index=False) + "Total,1,2,3\n",
    "as two files joined": CELLS[:9].to_csv(index=False) + CELLS[9:].to_csv(index=False),
    "with units": CELLS.assign(x=CELLS.x / 2, y=CELLS.y * 500).rename(columns={"x": "X (µm)", "y": "y_nm"}),
    "by scikit-image": CELLS.assign(area=np.pi / 4 * CELLS.diameter**2).set_axis(
        ["t", "centroid-0", "centroid-1", "note", "area"], axis=1
    ),
    "by TrackMate": "LABEL,POSITION_X,POSITION_Y,POSITION_Z,FRAME,RADIUS\n"
    + "Label,X,Y,Z,Frame,Radius\nLabel,X,Y,Z,Frame,R\n"
    + ",(micron),(micron),(micron),,(micron)\n"
    + "".join(f"ID{k},{x / 2},{y / 2},0.0,{t},{d / 4}\n" for k, t, y, x, d in CELLS.itertuples()),
    "as boxes": boxes()[["frame", "left", "top", "width", "height"]],
    "as corners": boxes().eval("xmax = left + width\nymax = top + height")[["frame", "left", "top", "xmax", "ymax"]],
    "as oriented boxes": boxes().assign(angle=30)[["frame", "x", "y", "width", "height", "angle"]],
    "for MOTChallenge": "".join(
        f"{row.frame + 1},-1,{row.left},{row.top},{row.width},{row.height},1,-1,-1,-1\n"
        for row in boxes(1).itertuples()
    ),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_table_gives_the_same_lineage_however_it_was_saved(how, tmp_path):
    clean = tracked(CELLS, tmp_path, "clean").table()
    assert spans(clean.frame, clean.track_id, clean.parent_id) == {
        1: (0, 4, 0),
        2: (0, 11, 0),
        3: (5, 11, 1),
        4: (5, 11, 1),
    }
    assert clean.loc[0, ["y_px", "x_px", "major_px"]].tolist() == [100.25, 100.5, 22]
    assert_frame_equal(tracked(SAVED[how], tmp_path, pixel_size_um=0.5).table()[SHOWN], clean[SHOWN])


def test_parquet_and_our_own_export_are_read(tmp_path):
    run = tracked(CELLS.drop(index=2), tmp_path)
    export(run, "csv", tmp_path / "ours.csv")
    CELLS.drop(index=2).set_index("frame").to_parquet(tmp_path / "cells.parquet")
    for name in ("ours.csv", "cells.parquet"):
        again = track(None, tmp_path / f"from {name}", detections=tmp_path / name).table()
        assert_frame_equal(again[[*SHOWN, "estimated"]], run.table()[[*SHOWN, "estimated"]])


def test_an_ellipse_keeps_its_axes_and_angle(tmp_path):
    table = tracked(
        "frame,x,y,major,minor,angle,score,id\n0,50,60,30,10,25,0.9,7\n1,50,60,30,10,25,0.8,8", tmp_path
    ).table()
    np.testing.assert_allclose(
        table.loc[1, ["major_px", "minor_px", "angle_deg", "score", "label"]], [30, 10, 25, 0.8, 8]
    )


@pytest.mark.parametrize(
    ("rows", "x_px"),
    [
        ("0;998;7,5;20\n1;1.002;7,5;20", [998, 1002]),
        ("0;1.300;7,5;20\n1;1.310;7,5;20", [1300, 1310]),
        ("0;51.300;7.500;20\n1;51.310;7.500;20", [51.3, 51.31]),
        ("0;51.125;7.5;20\n1;51.25;7.5;20", [51.125, 51.25]),
    ],
)
def test_a_point_stands_between_thousands_only_beside_decimal_commas(rows, x_px, tmp_path):
    table = tracked(f"frame;x;y;diameter\n{rows}", tmp_path).table()
    np.testing.assert_allclose(table.x_px, x_px, rtol=1e-6)


def test_bare_points_of_several_positions_need_no_option(tmp_path):
    points = pd.concat([CELLS.assign(well=name, frame=1 + 5 * CELLS.frame) for name in ("01", "1")])
    run = tracked(points.drop(columns="diameter"), tmp_path)
    assert run.events().query("status == 'confirmed'")[["position", "frame"]].to_numpy().tolist() == [
        ["01", 5],
        ["1", 5],
    ]
    assert len(run.tracks()) == 8


def test_a_frame_without_rows_has_no_cells(tmp_path):
    frames = tracked(CELLS.query("frame != 2"), tmp_path).frames()
    assert (frames.cells[2], frames.missing.any()) == (0, False)


def test_the_images_give_a_table_its_frame_size(tmp_path):
    with pytest.raises(StreamtrackError, match="size of the frames"):
        export(tracked(CELLS, tmp_path), "ctc", tmp_path / "ctc")
    images = save_tiffs(tmp_path / "images", np.ones((12, 300, 400), np.uint8))
    export(track(images, tmp_path / "with", detections=tmp_path / "run.csv"), "ctc", tmp_path / "ctc")
    assert len(list((tmp_path / "ctc").glob("*.tif"))) == 12


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "needs a header"),
        ("frame,x,y\n", "holds no detections"),
        ("a,b,c,d,e,f,g\n1,2,3,4,5,6,7", "needs a header"),
        ("frame,x,y\n0,1,2\n\n1,,2", "Line 4 .* has no x"),
        ("frame,x,y\n0,1,2\n1,two,2", "Line 3 .*'two'"),
        ("frame,x,y\n0,1,5,2,5", "more values than the header"),
        ("frame;x;y\n0;1,234;2", "thousand or a fraction"),
        ("frame;x;y\n0;998;2\n1;1.002;2", "Line 3 .* 1.002, which may be a thousand or a fraction"),
        ("frame,x,y\n0.5,1,2", "no whole number"),
        ("frame,x,y\n0,1,2\n1000000000,1,2", "Line 3 .* from 0 to 9,999,999"),
        ("frame,x,y\n0,1,2\n9000001,1,2\n1,1,2", "Line 3 .* 10,000 frames without a row"),
        pytest.param("frame,x,y,site\n" + "".join(f"0,1,2,{k}\n" for k in range(10_001)), "10,001 pos", id="sites"),
        pytest.param("frame,x,y\n" + "0,1,2\n" * 100_000, "within one cell's width", id="one spot"),
        ("frame,x,y,x\n0,1,2,3", "column x twice"),
        ("frame,x_um,y_um\n0,1,2", "pixel_size_um="),
        ("frame,x,y,radius\n0,1,2,-3", "negative radius"),
    ],
)
def test_a_faulty_table_names_its_fault(text, words, tmp_path):
    with pytest.raises(StreamtrackError, match=words):
        tracked(text, tmp_path)


def test_a_huge_table_is_refused_unread(tmp_path, monkeypatch):
    CELLS.to_parquet(file := tmp_path / "cells.parquet")
    monkeypatch.setattr(pd, "read_parquet", None)
    for limit, words in (("MAX_ROWS", f"has {len(CELLS)} rows"), ("MAX_BYTES", "GB. Split it")):
        monkeypatch.setattr(sheet, limit, 10)
        with pytest.raises(StreamtrackError, match=words):
            track(None, tmp_path / "run", detections=file)
