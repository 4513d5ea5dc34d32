import cv2
import numpy as np
import pytest

from streamtrack import Settings, StreamtrackError, track
from streamtrack.detection.detector import Detector
from streamtrack.training.datasets import Annotated, read_data
from streamtrack.training.datasets.tables import read_table
from streamtrack.training.label_images import NO_OUTLINE, UNSEEN, complete, light_of
from streamtrack.truth.cells import BOX, CLICK, ELLIPSE
from streamtrack.truth.ctmc_writer import write_ctmc, write_picture
from tests.scenes import discs, save_challenge, save_tiffs
from tests.truth.sequences import boxes, save_ctmc

LABELS = discs([(50, 60, 20), (50, 80, 20), (200, 300, 20), (250, 100, 20)])


def stills(folder, **masks):
    for part, pictures in (("images", {"a": LABELS, "b": LABELS}), ("masks", masks)):
        (folder / part).mkdir()
        for name, picture in pictures.items():
            cv2.imwrite(str(folder / part / f"{name}.png"), picture.astype(np.uint16))
    return folder


def test_binary_masks_are_explained(tmp_path):
    with pytest.raises(StreamtrackError, match=r"a\.png is a binary mask"):
        read_data(stills(tmp_path, a=255 * (LABELS > 0)))


def test_an_empty_mask_is_accepted_and_a_picture_without_one_is_left_out(tmp_path):
    (picture,) = read_data(stills(tmp_path, b=0 * LABELS))[0].pictures
    assert not picture.outlines.any()


def test_boxes_become_their_inscribed_ellipses(tmp_path):
    (stills(tmp_path) / "boxes.csv").write_text("image,x,y,width,height,angle\na.png,200,100,60,20,30\n")
    y, x = np.nonzero(read_data(tmp_path)[0].pictures[0].outlines)
    assert (x.mean(), y.mean()) == pytest.approx((200, 100), abs=0.3)
    assert len(x) == pytest.approx(np.pi * 30 * 10, rel=0.04)
    assert np.degrees(np.arctan2(2 * np.cov(x, y)[0, 1], x.var() - y.var()) / 2) == pytest.approx(30, abs=1)


@pytest.mark.parametrize(
    "text",
    [
        "image,x,y\na.png,60.5,50\nb.png,,\n",
        "\ufeffMy clicks;;\r\n\r\n Y ;Image;X;note\r\n50;A.PNG;60,5;dim\r\n;;;\r\n;b;;\r\n",
        '"image"\t"x"\t"y"\nC:\\data\\a.png\t"60.5"\t5e1\nb.png\n',
    ],
)
def test_clicks_read_the_same_however_they_were_saved(text, tmp_path):
    (tmp_path / "clicks.csv").write_bytes(text.encode())
    table = read_table(tmp_path / "clicks.csv", ("x", "y"), {"a", "b"})
    assert {name: rows.tolist() for name, rows in table.items()} == {"a": [[60.5, 50]], "b": []}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("file,x,y\na,1,2", "needs a header"),
        ("image,x,y\nc,1,2", "Line 2 .* not in images"),
        ("image,x,y\na,1,2\na,7,", "Line 3 .* has no y"),
        ("image,x,y\na,1,5,2,5", "more values"),
        ("image;x;y\na;1,234;2", "thousand or a fraction"),
        ("image,x,y\na,5000,2", "lies outside"),
    ],
)
def test_a_faulty_table_names_its_fault(text, words, tmp_path):
    (stills(tmp_path) / "clicks.csv").write_text(text)
    with pytest.raises(StreamtrackError, match=words):
        read_data(tmp_path)


@pytest.mark.parametrize("guided", [False, True])
def test_every_click_becomes_one_cell(guided, model):
    clicks = np.array([(50, 60), (50, 80), (200, 300), (250, 100.0)])
    outlines = np.select([LABELS == 3, (LABELS == 1) | (LABELS == 2)], [5, 6])  # one right, and one over two cells
    guide = Detector(model, Settings(diameter_px=20)) if guided else None
    still = complete(Annotated(100 + 50 * LABELS, outlines, clicks), 20, guide)
    under = still.labels[tuple(clicks.astype(int).T)]
    assert sorted(under) == np.unique(still.labels)[1:].tolist()
    np.testing.assert_array_equal(still.labels == 5, LABELS == 3)
    assert (still.trust[250, 110], still.trust[200, 310]) == (NO_OUTLINE, 0)


def test_a_sequence_brings_its_lineage_and_its_kind_of_light(shots, tmp_path):
    (data,) = read_data(save_challenge(tmp_path, shots, outlined=[2]))
    assert [picture.outlines.any() for picture in data.pictures] == [t == 2 for t in range(24)]
    assert len(data.pictures[9].clicks) == len(shots[9].truth)
    assert len(data.lineage.parents) >= 10
    assert light_of(data.pictures) == "fluorescence"
    assert light_of([Annotated(60_000 - shot.image, shot.labels) for shot in shots]) == "transmitted"


@pytest.mark.parametrize("kind", [BOX, ELLIPSE, CLICK])
def test_the_annotation_tools_folder_gives_its_annotated_frames_and_their_lineage(shots, kind, tmp_path):
    only = [0, *range(3, 24)]
    (data,) = read_data(save_ctmc(tmp_path, shots, kind, only))
    assert len(data.pictures) == len(only)
    picture, shot = data.pictures[1], shots[3]
    np.testing.assert_array_equal(picture.image, shot.image)
    if kind == CLICK:
        assert not picture.outlines.any()
        assert shot.labels[tuple(picture.clicks.round().astype(int).T)].tolist() == np.unique(shot.labels)[1:].tolist()
    else:
        assert ((picture.outlines > 0) & (shot.labels > 0)).sum() > 0.85 * (shot.labels > 0).sum()
    movie = list(data.lineage.frames())
    assert len(movie) == 21
    assert data.lineage.parents
    for daughter, mother in data.lineage.parents.items():
        born = next(t for t, (_, markers) in enumerate(movie) if daughter in markers)
        assert born == 0 or mother in movie[born - 1][1]


def test_a_box_inside_another_is_still_taught_and_unlinked_cells_teach_no_links(tmp_path):
    for name in "a-run01", "b-run01":
        write_ctmc(
            boxes([(t, 2 * t + k, *box) for t in range(4) for k, box in ((1, (50, 8)), (2, (20, 100)))]),
            tmp_path / name,
        )
    with pytest.raises(StreamtrackError, match="no annotated frame with its picture"):
        read_data(tmp_path)
    for t in range(4):
        write_picture(tmp_path / "b-run01", t, np.zeros((40, 200), np.uint8))
    (data,) = read_data(tmp_path)
    assert data.pictures[0].outlines[20, [40, 54, 70]].tolist() == [2, 1, 2]
    assert data.lineage is None


def test_a_run_gives_its_masks_and_an_ellipse_where_a_cell_was_not_seen(shots, tmp_path):
    labels = [shot.labels * ((shot.labels != 3) | (t != 2)) for t, shot in enumerate(shots[:6])]
    images = save_tiffs(tmp_path / "frames", [shot.image for shot in shots[:6]])
    track(images, tmp_path / "run", labels=save_tiffs(tmp_path / "masks", labels))
    (data,) = read_data(tmp_path / "run")
    np.testing.assert_array_equal(data.pictures[1].outlines > 0, labels[1] > 0)
    np.testing.assert_array_equal(data.pictures[2].image, shots[2].image)
    assert (data.pictures[2].outlines[shots[2].labels == 3] > 0).mean() > 0.6
    assert len(list(data.lineage.frames())) == 6
    images.rename(tmp_path / "gone")
    with pytest.raises(StreamtrackError, match=r"needs its source where it was, at .*frames"):
        read_data(tmp_path / "run")


def test_files_that_a_failed_copy_left_empty_are_named(shots, tmp_path):
    (stills(tmp_path, a=LABELS) / "masks" / "a.png").write_bytes(b"")
    with pytest.raises(StreamtrackError, match=r"a\.png"):
        read_data(tmp_path)
    folder = save_challenge(tmp_path / "set", shots[:2])
    (tmp_path / "set/01_GT/TRA/man_track.txt").write_text("")
    with pytest.raises(StreamtrackError, match=r"man_track\.txt is empty"):
        read_data(folder)


def test_a_faint_cell_without_annotation_is_not_taught_as_background_and_a_bright_object_is(model):
    annotated = discs([(60, 70, 24), (61, 200, 24), (200, 120, 24)])
    faint = discs([(150, 300, 24)]) > 0
    bright = discs([(240, 250, 24)]) > 0
    light = 100 + 1000.0 * (annotated > 0) + 40 * faint + 1500 * bright
    image = np.random.default_rng(0).poisson(cv2.GaussianBlur(light, (0, 0), 1))
    trust = complete(Annotated(image, annotated), 24, Detector(model, Settings(diameter_px=24))).trust
    assert (trust[faint] == UNSEEN).all()
    assert not trust[bright | (annotated > 0)].any()
