"""The answers that the queue offers. Each test makes a mistake in a right lineage, and has one answer mend it."""

import pytest

from streamtrack import open_run
from streamtrack.review.fixes import apply, fixes_for
from tests.runs.test_corrections import at, lives


@pytest.fixture
def single(run):
    return open_run(run.path, "0")


def offered(run):
    """By key, the answers to the first item of the queue."""
    item = next(run.corrections().queue(1).itertuples())
    position = run.position()
    return {fix.key: fix for fix in fixes_for(position, position.records(), item.kind, item.track_id, item.frame)}


def test_a_missed_division_is_one_answer(single):
    fix = single.corrections()
    mother = fix.join(at(single, 0, 100, 100), at(single, 9, 100, 87))
    answers = offered(single)
    assert "DELETE" not in answers
    apply(fix, answers["3"].edit)
    assert [lives(single)[at(single, 9, 100, x)] for x in (87, 113)] == [(8, 19, mother)] * 2


def test_two_cells_in_one_outline_are_one_answer(single):
    fix = single.corrections()
    mother = at(single, 0, 100, 100)
    fix.merge(at(single, 9, 100, 87), at(single, 9, 100, 113), 9, 12)
    apply(fix, offered(single)["7"].edit)
    assert [lives(single)[at(single, 19, 100, x)] for x in (70, 130)] == [(8, 19, mother)] * 2


def test_only_a_track_that_the_strip_shows_whole_is_offered_for_deletion(single):
    before = lives(single)
    single.corrections().add(3, 200, 300)
    apply(single.corrections(), offered(single)["DELETE"].edit)
    assert lives(single) == before


def test_cells_that_part_are_not_offered_as_pieces_of_one(single):
    position = single.position()
    piece = single.corrections().add(3, 235, 66, diameter_px=8)

    def keys():
        return [fix.key for fix in fixes_for(position, position.records(), "start", piece, 3)]

    assert "8" in keys()
    single.corrections().add(6, 280, 72, track=piece, diameter_px=8)
    assert "8" not in keys()
