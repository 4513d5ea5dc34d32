"""A trace puts a cell's lineage right, whatever the mistake was."""

import contextlib

import numpy as np
import pytest

from streamtrack import StreamtrackError
from tests.runs.test_corrections import at, lives
from tests.runs.test_reshaping import BIRTH, FRAMES, run, tracked  # noqa: F401

DIVISION = [(BIRTH - 1, 90, 60), (BIRTH, 90, 51), (BIRTH, 90, 69)]


def family(run):  # noqa: F811
    now = lives(run)
    mother = at(run, 0, 90, 60)
    return [now[mother][:2], *(now[at(run, FRAMES - 1, 90, x)] == (BIRTH, FRAMES - 1, mother) for x in (51, 69))]


@pytest.mark.parametrize(
    ("mistake", "places"),
    [
        (lambda fix, mother, left, right, far: fix.join(mother, left), DIVISION),
        (lambda fix, mother, left, right, far: fix.swap(right, far, BIRTH), DIVISION),
        (lambda fix, mother, left, right, far: fix.delete(fix.cut(mother, BIRTH - 2)), DIVISION),
        (
            lambda fix, mother, left, right, far: fix.move_division(mother, BIRTH + 3),
            [DIVISION[0], (BIRTH + 3, 90, 51), (BIRTH + 3, 90, 69)],
        ),
        (lambda fix, mother, left, right, far: fix.move_division(mother, BIRTH + 1), DIVISION),
    ],
    ids=["missed", "another daughter", "mother not outlined", "late", "both in one outline"],
)
def test_three_places_make_the_division(run, mistake, places):  # noqa: F811
    fix = run.corrections()
    mistake(fix, at(run, 0, 90, 60), at(run, BIRTH, 90, 51), at(run, BIRTH, 90, 69), at(run, 0, 30, 150))
    fix.trace(places)
    assert family(run) == [(0, BIRTH - 1), True, True]


def test_two_places_take_a_cell_back_from_another_track(run):  # noqa: F811
    fix = run.corrections()
    far = at(run, 0, 30, 150)
    fix.swap(far, at(run, 0, 90, 60), 5)
    assert fix.trace([(6, 30, 150), (4, 30, 150)]) == far
    assert lives(run)[far] == (0, FRAMES - 1, 0)
    assert run.table().query(f"track_id == {far}").x_px.between(149, 151).all()


@pytest.mark.parametrize(
    ("places", "reason"),
    [
        ([(1, 30, 150)], "Point at a cell"),
        ([(1, 30, 150), (1, 90, 60)], "Point at a cell"),
        ([(1, 30, 150), (2, np.nan, 60)], "no place"),
        ([(1, 30, 150), (2, 1, 90, 60)], "no place"),
        ([(1, 30, 150), (2, 500, 60)], "outside"),
        ([(1, 30, 150), (99, 30, 150)], "no committed frame"),
    ],
)
def test_an_impossible_trace_is_refused(run, places, reason):  # noqa: F811
    with pytest.raises(StreamtrackError, match=reason):
        run.corrections().trace(places)
    assert run.corrections().history().empty


def test_any_traces_leave_a_possible_lineage(run):  # noqa: F811
    rng = np.random.default_rng(0)
    fix = run.corrections()
    spots = np.array([(30, 50), (30, 69), (30, 150), (90, 51), (90, 60), (90, 69), (60, 110)])
    for _ in range(40):
        count = rng.integers(2, 4)
        frames = rng.integers(FRAMES - 3) + rng.integers(4, size=count)
        with contextlib.suppress(StreamtrackError):
            fix.trace(np.column_stack([frames, rng.choice(spots, count) + rng.normal(0, 2, (count, 2))]))
    assert len(fix.history()) > 15
    lives(run)
