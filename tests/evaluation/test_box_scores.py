from collections import Counter
from dataclasses import replace

import motmetrics
import numpy as np
import pytest

from streamtrack import StreamtrackError
from streamtrack.evaluation.evaluate import evaluate
from streamtrack.evaluation.mistakes import Mistake
from streamtrack.truth.cells import CLICK, ELLIPSE
from tests.truth.sequences import boxes

MOTHER = [(0, 1, 50), (1, 1, 50)]
LEFT, RIGHT = [(2, 2, 44), (3, 2, 44)], [(2, 3, 56), (3, 3, 56)]
FAMILY, BORN = MOTHER + LEFT + RIGHT, {2: 1, 3: 1}
FROM_NOTHING = 6 * 10 + 5 * 1.5


@pytest.mark.parametrize(
    ("rows", "parents", "cost", "kinds"),
    [
        (FAMILY, BORN, 0, {}),
        (FAMILY, {}, 2 * 1.5, {"missed link": 2, "missed division": 1}),
        (FAMILY[:-1], BORN, 10 + 1.5, {"missed cell": 1}),
        ([*FAMILY, (0, 9, 150), (1, 9, 150)], BORN, 2, {"false cell": 2}),
        # The mother goes on as one daughter: an edge of the wrong kind, and one that is missing.
        ([*MOTHER, (2, 1, 44), (3, 1, 44), *RIGHT], {}, 1 + 1.5, {"missed link": 1, "missed division": 1}),
        ([*MOTHER, (2, 2, 44), (3, 3, 44), (2, 3, 56), (3, 2, 56)], BORN, 2 + 3, {"wrong link": 2, "missed link": 2}),
        # At an overlap of exactly a half the box still counts, and just under it does not.
        ([(0, 1, 50, 20), *FAMILY[1:]], BORN, 0, {}),
        ([(0, 1, 50, 20.1), *FAMILY[1:]], BORN, 10 + 1 + 1.5, {"missed cell": 1, "false cell": 1}),
        ([], {}, FROM_NOTHING, {"missed cell": 6, "missed division": 1}),
    ],
)
def test_tra_by_hand(rows, parents, cost, kinds):
    result = evaluate(boxes(rows, parents), boxes(FAMILY, BORN))
    assert result.scores["TRA"] == pytest.approx(1 - cost / FROM_NOTHING)
    assert Counter(mistake.kind for mistake in result.mistakes) == kinds
    assert result.scores["division_F1"] == ("missed division" not in kinds)


def test_true_boxes_that_overlap_are_merged_only_if_one_box_stands_for_both():
    truth = boxes([(t, k, 50 + 2 * k * (t != 1)) for t in range(3) for k in (1, 2)])
    renamed = boxes([(t, 3 - k, 50 + 2 * k * (t != 1)) for t in range(3) for k in (1, 2)])
    assert evaluate(renamed, truth).scores["TRA"] == 1
    assert evaluate(boxes([(t, 1, 52) for t in range(3)]), truth).scores["AOGM"] == 3 * 5 + 4 * 1.5


def test_a_gap_is_an_edge_and_mistakes_keep_their_ids():
    result = evaluate(boxes([(0, 4, 50), (2, 4, 50)]), boxes([(t, 7, 50) for t in range(3)]))
    assert (result.scores["AOGM"], result.scores["IDSW"]) == (10 + 1 + 2 * 1.5, 0)
    assert result.mistakes == [Mistake(1, "missed cell", 20, 55, 7, 0), Mistake(2, "wrong link", 20, 55, 7, 4)]


@pytest.mark.parametrize("seed", range(6))
def test_mota_and_idf1_equal_motmetrics_in_a_crowd(seed):
    rng = np.random.default_rng(seed)
    left = rng.uniform(0, 40, 8) + rng.normal(0, 1, (30, 8)).cumsum(axis=0)
    true = [(t, k + 1, left[t, k]) for t in range(30) for k in range(8) if rng.random() < 0.9]
    found = [(t, (k + t // 11) % 9 + 1, x + rng.normal(0, 2)) for t, k, x in true if rng.random() < 0.85]
    tally = motmetrics.MOTAccumulator(auto_id=True)
    for t in range(30):
        a, b = (np.array(sorted(row[1:] for row in rows if row[0] == t)).reshape(-1, 2) for rows in (true, found))
        shared = np.maximum(10 - np.abs(a[:, 1, None] - b[:, 1]), 0)
        iou = shared / (20 - shared)
        tally.update(a[:, 0].astype(int), b[:, 0].astype(int), np.where(iou >= 0.5, 1 - iou, np.nan))
    names = {"MOTA": "mota", "IDF1": "idf1", "IDP": "idp", "IDSW": "num_switches", "FN": "num_misses"}
    theirs = motmetrics.metrics.create().compute(tally, metrics=list(names.values())).iloc[0]
    ours = evaluate(boxes(found), boxes(true)).scores
    assert ours["IDSW"] > 10
    assert {name: ours[name] for name in names} == pytest.approx(
        {name: theirs[their_name] for name, their_name in names.items()}
    )


def test_a_click_is_found_by_the_cell_that_it_lies_in():
    clicks = boxes([(0, 1, 50), (0, 2, 100)], kind=CLICK)
    truth = replace(clicks, cells=replace(clicks.cells, centre_px=clicks.cells.centre_px + np.array([4, 0])))
    assert evaluate(boxes([(0, 1, 54), (0, 2, 106)]), truth).scores["FN"] == 1
    assert evaluate(boxes([(0, 1, 54), (0, 2, 100)], kind=ELLIPSE), truth).scores["FN"] == 1  # a corner is outside
    assert [mistake.kind for mistake in evaluate(boxes([(0, 1, 40, 80)]), truth).mistakes] == ["merged cells"]


def test_frames_that_are_not_annotated_are_not_scored():
    result = boxes([(t, 1, 50) for t in range(20)] + [(5, 2, 100)])
    for ids in (1, 1, 1), (1, 2, 3):  # followed across the frames between, or not at all
        truth = boxes(zip((2, 3, 9), ids, (50, 50, 50), strict=True), partial=True)
        evaluation = evaluate(result, truth)
        assert (evaluation.scores["TRA"], evaluation.scores["IDF1"], evaluation.mistakes) == (1, 1, [])
    assert evaluate(boxes([(2, 1, 50), (3, 1, 50)]), truth).mistakes[0].frame == 9
    with pytest.raises(StreamtrackError, match=r"20 frames.*truth has 10"):
        evaluate(result, replace(truth, partial=False))


def test_an_unfinished_frame_is_not_scored():
    both = [(t, k, 50 * k) for t in range(4) for k in (1, 2)]
    truth = boxes([row for row in both if row[:2] != (1, 2)], unfinished=np.array([1]))
    assert evaluate(boxes(both), truth).scores["AOGM"] == 0


def test_a_margin_leaves_out_cells_on_both_sides():
    truth, result = boxes([(0, 1, 0), (0, 2, 50)]), boxes([(0, 1, 190), (0, 2, 50)])
    assert [evaluate(result, truth, margin).scores["MOTA"] for margin in (0, 12)] == [0, 1]


@pytest.mark.parametrize(("overhang_px", "kept"), [(0, 0), (1, 2)])
def test_the_margin_is_as_wide_on_the_right_as_on_the_left(overhang_px, kept):
    """Boxes of whole pixels that fill the margin, or reach one pixel further into the frame."""
    width = 12 + overhang_px
    truth = boxes([(0, 1, -0.5, width), (0, 2, 199.5 - width, width)])
    assert len(truth.without_margin(12).cells) == kept
