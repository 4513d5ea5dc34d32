"""Detector errors, drawn as masks, that the ILP should see through."""

import numpy as np
import pytest

from streamtrack import Detections, track
from tests.scenes import Linked, discs, save_tiffs

OTHERS = [(220, 60 + 50 * k, 20) for k in range(5)]


def neighbours(merged, length=24):
    """Two touching cells that creep along together, and share a label in the `merged` frames."""
    frames = [discs([(100, 100 + t, 20), (104, 120 + t, 22), *OTHERS]) for t in range(length)]
    for t in merged:
        frames[t][frames[t] == 2] = 1
    return frames


def halved(split):
    frames = [discs([(100, 100 + t, 26), *OTHERS]) for t in range(20)]
    for t in split:
        frames[t][:, 102 + t :][frames[t][:, 102 + t :] == 1] = 9
    return frames


@pytest.mark.parametrize("length", [1, 3, 5])
def test_two_nuclei_seen_as_one_get_their_old_ids_back(length):
    linked = Linked(map(Detections.from_labels, neighbours(range(8, 8 + length))))
    assert sorted(linked.tracks().values()) == [(0, 23, 0)] * 7
    for t in range(24):
        assert (linked.track_at(t, 100, 100 + t), linked.track_at(t, 104, 120 + t)) == (1, 2)
    shared = linked.rows[linked.rows.estimated]
    assert shared.frame.tolist() == np.repeat(range(8, 8 + length), 2).tolist()
    assert (shared.detections[:, 0] == 0).all()
    assert "confirmed" not in [event.status for event in linked.events]


def test_cells_that_part_after_a_merge_longer_than_the_window_are_no_division():
    linked = Linked(map(Detections.from_labels, neighbours(range(5, 15))))
    assert not linked.rows.parent_id.any()


@pytest.mark.parametrize("length", [1, 2, 4])
def test_one_cell_seen_as_two_stays_one_row_with_all_its_pixels(length, tmp_path):
    frames = halved(range(8, 8 + length))
    table = track(None, tmp_path / "run", labels=save_tiffs(tmp_path / "labels", frames)).table()
    cell = table[table.y_px < 150]
    assert (cell.frame.tolist(), cell.track_id.nunique(), cell.estimated.any()) == (list(range(20)), 1, False)
    assert cell.area_px.nunique() == 1
    np.testing.assert_allclose(cell.x_px, 100 + np.arange(20))


def test_a_merged_mask_is_shared_out_when_painted_and_its_rows_are_unmeasured(tmp_path):
    run = track(None, tmp_path / "run", labels=save_tiffs(tmp_path / "labels", neighbours([8, 9])))
    piece = list(run.position().slices(masks=True))[8]
    assert (piece.paint(piece.rows.track_id) != neighbours([])[8]).sum() < 25
    assert run.table().query("frame == 8").area_px.isna().tolist() == [True, True] + [False] * 5
