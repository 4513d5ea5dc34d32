import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import cv2
import numpy as np
import pandas as pd
import pytest

from streamtrack import Analysis, StreamtrackError, open_run, plots, track
from streamtrack.report.headlines import condition_rows
from streamtrack.report.page import _shown_in_detail, write_report
from tests.scenes import discs, division_at, save_zarr, streamtrack


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(file.read_text("utf-8"))
        pictures = (
            base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"), validate=True)
            for source in self.sources
        )
        self.figure_text = " ".join(text for svg in pictures for text in ElementTree.fromstring(svg).itertext())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_one_file_in_which_names_stay_text(plate, tmp_path):
    done = streamtrack("report", plate.path, "-o", tmp_path / "r.html", "--figures", tmp_path / "figures")
    assert (done.returncode, done.stderr) == (0, "")
    page, channel = Page(tmp_path / "r.html"), plate.positions()["=cmd()"].metadata().channels[1]
    assert not page.tags & {"script", "link", "i"}
    saved = sorted((tmp_path / "figures").glob("*.svg"))
    assert len(page.sources) == len(saved) == 18
    assert all(file.with_suffix(".csv").exists() for file in saved)
    assert len(pd.read_csv(tmp_path / "figures" / "growth.csv")) == 40
    for name in (*plate.positions(), f"mean_{channel}"):
        assert name in page.text
        assert name in page.figure_text
    assert "frame 8: 2 into 4 and 5" in page.figure_text
    assert str(tmp_path.parent) not in page.text
    assert "already exists" in streamtrack("report", plate.path, "-o", tmp_path / "r.html").stderr


@pytest.mark.parametrize("name", ["blank", "volume"])
def test_a_run_without_cells_or_in_3d_is_reported(name, request, tmp_path):
    write_report(request.getfixturevalue(name), tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert "times are in frames" in page.text
    assert ("No cell was tracked here" in page.text) == (name == "blank")
    assert "0 of 0" not in page.text


def test_a_run_is_reported_at_any_stage(tmp_path):
    def midway(update):
        if update.frame in (0, 15):
            write_report(open_run(tmp_path / "run"), tmp_path / f"{update.frame}.html")

    track(None, tmp_path / "run", midway, labels=save_zarr(tmp_path / "l.zarr", list(map(discs, division_at(8)))))
    early = Page(tmp_path / "0.html")
    assert "No frame is committed yet" in early.text
    assert "No cell" not in early.text + early.figure_text
    later = Page(tmp_path / "15.html").text
    assert re.search(r"not finished.*the 10 committed of the 16 frames.*10frames2 → 3cells", later, re.DOTALL)


def test_a_report_names_its_position_and_interval(plate, tmp_path):
    write_report(open_run(plate.path, "=cmd()", interval_min=7.5), tmp_path / "r.html")
    text = Page(tmp_path / "r.html").text
    assert "run, position =cmd()" in text
    quality = plate.quality().set_index("position").loc["=cmd()"]
    assert f"Tracking is {quality['grade']}. {quality['reason']}" in text
    assert "Frames are 7.5 min apart" in text


def test_scales_reach_zero_and_a_legend_names_only_what_is_drawn(tmp_path):
    """The wells' cells move at 2 and 2.1 px a frame, and that of C1 is seen only once."""
    rows = [f"{well},{t},{speed * t},5,99" for well, speed in (("A1", 2), ("B1", 2.1)) for t in range(8)]
    (tmp_path / "d.csv").write_text("\n".join(["well,frame,x,y,area", *rows, "C1,0,5,5,99"]))
    run = track(None, tmp_path / "run", detections=tmp_path / "d.csv")
    analysis = Analysis(run, pd.DataFrame({"well": ["A1", "B1", "C1"], "drug": ["a", "b", "c"]}))
    assert plots.plate_map(analysis).axes[3].collections[0].get_clim() == pytest.approx((0, 2.1))
    assert plots.conditions(analysis).axes[3].get_xlim()[0] <= 0
    assert [text.get_text() for text in plots.msd(analysis).legends[0].get_texts()] == ["a", "b"]
    compared = Analysis(run, pd.DataFrame({"well": ["A1", "B1"], "drug": ["a", "b"]}), control="a")
    assert condition_rows(compared)[1]["values"]["speed (px/frame)"] == ["2.10", "+0.10"]


def test_the_positions_in_detail_are_of_different_conditions(tmp_path):
    wells = ["A1", "A2", "A3", "B1", "C1"]
    (tmp_path / "d.csv").write_text("\n".join(["well,frame,x,y", *(f"{well},0,5,5" for well in wells)]))
    run = track(None, tmp_path / "run", detections=tmp_path / "d.csv")
    shown = _shown_in_detail(Analysis(run, pd.DataFrame({"well": wells, "drug": list("aaabc")})))
    assert [field.position.name for field in shown] == ["A1", "B1", "C1"]


def test_a_report_is_not_written_under_the_name_of_another_format(plate, tmp_path):
    with pytest.raises(StreamtrackError, match=r"End the name in \.html"):
        write_report(plate, tmp_path / "r.pdf")
    assert not list(tmp_path.iterdir())


def test_long_names_stay_whole_in_figures(tmp_path):
    names = [f"{word} at 37 degrees in the left incubator, second passage" for word in ("control", "treated")]
    (tmp_path / "d.csv").write_text("\n".join(["position,frame,x,y", *(f'"{name}",0,5,5' for name in names)]))
    figure = plots.comparison(track(None, tmp_path / "run", detections=tmp_path / "d.csv"))
    assert [label.get_text().replace("\n", " ") for label in figure.axes[0].get_yticklabels()] == names


def test_each_figure_is_a_function_that_saves_as_png_or_svg(plate, tmp_path):
    run = open_run(plate.path, "=cmd()")
    for draw in (plots.growth, plots.cycle_times, plots.health, plots.trajectories, plots.division_gallery):
        draw(run).savefig(tmp_path / "figure.png")
        assert cv2.imread(tmp_path / "figure.png").std() > 5
    for draw in (plots.relatives, plots.fates, plots.motion, plots.msd, plots.aligned_traces, plots.conditions):
        assert draw(plate).axes
    figure = plots.lineage_trees(run, "area_um2", lineages=[2])
    figure.savefig(tmp_path / "figure.svg")
    drawn = figure.axes[0].collections[-1].get_array()
    np.testing.assert_array_equal(np.sort(drawn.compressed()), np.sort(run.table(lineages=[2]).area_um2.dropna()))
    assert len(plots.traces(run).axes) == 2
    assert len(plots.comparison(plate).axes[0].get_yticks()) == 2
    with pytest.raises(StreamtrackError, match="no measurement 'speed'"):
        plots.lineage_trees(run, "speed")
