"""The queue puts first what whole cycles hang on."""

import numpy as np

from streamtrack.runs.corrections.cycles_at_stake import OTHER_CYCLES, Stakes
from streamtrack.runs.corrections.decisions import Kind
from streamtrack.runs.corrections.overlay import Record
from streamtrack.updates import Rows

FRAMES = range(100)
CYCLES = [Record(track, 99, 20, "born", 59, "divided") for track in range(10, 16)]
"""They make the usual cycle 40 frames."""


def cycles_at_ends(*records, is_finished=True):
    ids = np.array([record.track_id for record in records])
    frames = np.array([record.last_frame for record in records])
    unused = np.zeros(len(ids))
    rows = Rows(frames, ids, ids, unused, unused, unused, unused, unused)
    return Stakes([*records, *CYCLES], FRAMES, is_finished, np.full(len(ids), Kind.END), rows).cycles() - OTHER_CYCLES


def test_a_lost_track_is_worth_a_cycle_only_if_one_fits_in_the_movie():
    nearly_whole, just_born, second_break, too_late, from_the_start = cycles_at_ends(
        Record(1, 10, 10, "born", 47, "lost"),
        Record(2, 10, 10, "born", 14, "lost"),
        Record(3, 0, 10, "appeared", 47, "lost"),
        Record(4, 10, 85, "born", 90, "lost"),
        Record(5, 0, 0, "first frame", 30, "lost"),
    )
    assert 1 > nearly_whole > just_born > second_break > 0
    assert too_late == from_the_start == 0


def test_in_a_live_run_a_late_birth_can_still_begin_a_cycle():
    assert cycles_at_ends(Record(4, 10, 85, "born", 90, "lost"), is_finished=False)[0] > 0.5
