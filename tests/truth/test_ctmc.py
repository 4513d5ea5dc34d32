import configparser
from dataclasses import replace

import cv2
import numpy as np
import pytest

from streamtrack.ellipses import covariance_from_axes
from streamtrack.errors import StreamtrackError
from streamtrack.truth.cells import BOX, CLICK, ELLIPSE, Cells
from streamtrack.truth.ctmc import read_ctmc
from streamtrack.truth.ctmc_writer import write_ctmc, write_picture
from streamtrack.truth.ground_truth import GroundTruth
from streamtrack.truth.lineage import tracks_of


def family():
    spread = covariance_from_axes(np.array([20.0, 40, 8, 30]), np.array([10.0, 6, 8, 12]), np.array([0, 0.7, 0, -1]))
    centres = np.array([[14.5, 29.5], [15.25, 30], [10, 20], [22, 41.125]])
    kinds = np.array([BOX, ELLIPSE, CLICK, ELLIPSE])
    cells = Cells(np.array([2, 3, 4, 4]), np.array([1, 1, 2, 3]), centres, spread, kinds)
    return GroundTruth(
        "family", 9, (48, 64), cells, tracks_of(cells, {2: 1, 3: 1}), partial=True, unfinished=np.array([0, 1, 4])
    )


def test_what_is_written_is_ctmc_and_reads_back_whole(tmp_path):
    written, image = family(), np.random.default_rng(0).random((48, 64), np.float32)
    write_ctmc(written, tmp_path)
    write_picture(tmp_path, 3, image)
    assert (tmp_path / "gt/gt.txt").read_text().splitlines()[0] == "3,1,21,11,20,10,1,-1,-1"
    assert (tmp_path / "TRA/man_track.txt").read_text() == "1 3 4 0\n2 5 5 1\n3 5 5 1\n"
    (ini := configparser.ConfigParser()).read(tmp_path / "seqinfo.ini")
    assert [ini["Sequence"][name] for name in ("seqLength", "imWidth", "imHeight")] == ["9", "64", "48"]
    assert (tmp_path / "img1" / f"000004{ini['Sequence']['imExt']}").is_file()

    read = read_ctmc(tmp_path)
    assert (read.length, read.shape, read.partial) == (9, (48, 64), True)
    assert read.tracks.tolist() == written.tracks.tolist()
    for name, column in vars(written.cells).items():
        np.testing.assert_allclose(getattr(read.cells, name), column, atol=1e-3)
    assert (read.unfinished.tolist(), read.annotated_frames().tolist()) == ([0, 1, 4], [2, 3])
    assert read.picture(2) is None
    np.testing.assert_array_equal(read.picture(3), image)


def test_a_sequence_with_no_cells_reads_back(tmp_path):
    write_ctmc(replace(family(), cells=Cells.none(), tracks=tracks_of(Cells.none(), {})), tmp_path)
    read = read_ctmc(tmp_path)
    assert (len(read.cells), read.tracks.shape, read.picture) == (0, (0, 4), None)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("seqinfo.ini", "format=1", "format=2", "format 2.*Update streamtrack"),
        ("seqinfo.ini", "imDir=img1", "imDir=../other", "outside its own folder"),
        ("seqinfo.ini", "imDir=img1", r"imDir=C:\other", "outside its own folder"),
        ("seqinfo.ini", "imDir=img1", "imDir=/other", "outside its own folder"),
        ("seqinfo.ini", "seqLength=9", "seqLength=nine", "seqLength as 'nine'"),
        ("seqinfo.ini", "seqLength=9", "seqLength=4", "Line 3 .* from 1 to 4"),
        ("gt/gt.txt", "5,3,", "5,2,", "Line 4 .* second box"),
        ("gt/gt.txt", "5,3,", "5,-1,", "Line 4 .* not detections"),
        ("gt/gt.txt", "3,1,21,11,", "3,1,21,n/a,", "Line 1 .* has no top"),
        ("gt/gt.txt", "3,1,21,11,", "3,1,21,1e200,", "Line 1 .* top of over"),
        ("gt/gt.txt", "5,3,", "4,3,", "1 the parent of 3"),
        ("gt/shapes.csv", "click", "dot", "Line 3 .* needs a kind"),
    ],
)
def test_a_faulty_file_is_refused_with_the_reason(tmp_path, file, old, new, message):
    write_ctmc(family(), tmp_path)
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    with pytest.raises(StreamtrackError, match=message):
        read_ctmc(tmp_path)


@pytest.mark.parametrize("emptied", ["gt/gt.txt", "TRA/man_track.txt"])
def test_a_file_that_a_failed_copy_left_empty_is_refused(tmp_path, emptied):
    write_ctmc(family(), tmp_path)
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nseqLength=9\n")
    assert len(read_ctmc(tmp_path).cells) == 4
    (tmp_path / emptied).write_text("")
    with pytest.raises(StreamtrackError, match="one is empty"):
        read_ctmc(tmp_path)


def test_jpeg_frames_with_a_tint_are_read_as_grey_and_their_size_is_checked(tmp_path):
    write_ctmc(family(), tmp_path)
    (tmp_path / "img1").mkdir()
    ramp = np.indices((48, 64)).sum(axis=0)
    cv2.imwrite(tmp_path / "img1/000001.jpg", (ramp[..., None] + [0, 3, 6]).astype(np.uint8))
    cv2.imwrite(tmp_path / "img1/000002.jpg", ramp.T.astype(np.uint8))
    np.testing.assert_allclose(read_ctmc(tmp_path).picture(0), ramp + 6, atol=3)
    with pytest.raises(StreamtrackError, match=r"Frame 2 .* shape \(64, 48\)"):
        read_ctmc(tmp_path).picture(1)


def test_a_pile_of_boxes_is_refused_but_not_a_cell_that_stays(tmp_path):
    write_ctmc(replace(family(), length=2000), tmp_path)
    (tmp_path / "TRA/man_track.txt").unlink()
    (tmp_path / "gt/shapes.csv").unlink()
    (tmp_path / "gt/gt.txt").write_text("".join(f"{k},1,5,5,9,9\n" for k in range(1, 2000)))
    assert len(read_ctmc(tmp_path).cells) == 1999
    (tmp_path / "gt/gt.txt").write_text("".join(f"1,{k},5,5,9,9\n" for k in range(1, 2000)))
    with pytest.raises(StreamtrackError, match="1,000 boxes on one spot"):
        read_ctmc(tmp_path)
