"""An interval that the user gives sets the unit of timestamps that contradict it, and their pauses still count."""

import numpy as np
import pytest

from streamtrack.sources.timeline import Timeline, retimed


@pytest.mark.parametrize(
    ("stamps_s", "minutes"),
    [
        ([0, 15, 30, 45, 945, 960, 975], [0, 15, 30, 45, 945, 960, 975]),  # minutes that were saved as seconds
        ([0, 15.2, 29.9, 45.1, 60, 75.3], [0, 15, 30, 45, 60, 75]),
        ([0, 1, 2, 3, 11, 12, 14], [0, 15, 30, 45, 165, 180, 210]),  # the numbers of the time points
        ([0, 9e5, 18e5, 9e6, 99e5], [0, 15, 30, 150, 165]),  # milliseconds
        ([0, 0.01, 0.05, 0.06, 0.9, 0.93], [0, 15, 30, 45, 60, 75]),  # the times of an export
        ([0, 0, 0, 0], [0, 15, 30, 45]),
        ([0, 900, 1800, 1860, 9000, 9900], [0, 15, 30, 31, 150, 165]),  # right
        ([0, 30, 930, 1830, 9030], [0, 15, 30, 45, 165]),  # right, after a first frame that was out of step
    ],
)
def test_a_given_interval_of_15_minutes_gives_right_times_throughout(stamps_s, minutes):
    assert [time_s / 60 for time_s in retimed(dict(enumerate(stamps_s)), 900).values()] == pytest.approx(minutes)
    state = {}
    for frame, stamp_s in enumerate(stamps_s):
        resumed = Timeline.restored(state)
        assert resumed.time_s(frame, stamp_s, 900) / 60 == pytest.approx(minutes[frame])
        state = resumed.state()


def test_missing_frames_are_no_pause():
    assert retimed({0: 0, 1: 15, 2: 30, 6: 90, 7: 105}, 900) == {t: 900 * t for t in (0, 1, 2, 6, 7)}


@pytest.mark.parametrize("steps_s", [[14, 16] * 3, [12, 18, 13, 17, 15, 14], [11, 19, 15, 18, 11, 16]])
def test_a_pause_counts_among_wrong_timestamps_that_jitter(steps_s):
    stamps_s = np.cumsum([0, *steps_s, 120, *steps_s])
    steps_min = np.diff(list(retimed(dict(enumerate(stamps_s)), 900).values())) / 60
    assert np.delete(steps_min, 6) == pytest.approx(15)
    assert steps_min[6] == pytest.approx(120, rel=0.05)
