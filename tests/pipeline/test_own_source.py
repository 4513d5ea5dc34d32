"""`track` takes an acquisition of the user's own."""

import pytest

from streamtrack import Frame, StreamtrackError, track
from streamtrack.sources.protocol import FoundPosition, ReadFrame
from tests.scenes import assert_same_runs, discs, division_at, save_zarr

MOVIE = [discs(cells) for cells in division_at(3, 6)]


class Own:
    def __init__(self, found=FoundPosition, wrap=ReadFrame):
        self.found, self.wrap = found, wrap

    def positions(self):
        yield self.found("0", self)

    def read(self, start, past):
        for t in range(start, len(MOVIE)):
            yield self.wrap(Frame(t, MOVIE[t]))


def as_labels(image):
    return image


def test_the_simplest_source_is_tracked_measured_and_resumed_like_a_store(tmp_path):
    track(Own(), tmp_path / "run", detector=as_labels, frames=4)
    store = save_zarr(tmp_path / "m.zarr", MOVIE)
    track(store, tmp_path / "stored", detector=as_labels, frames=4)
    assert_same_runs(
        track(Own(), tmp_path / "run", detector=as_labels), track(store, tmp_path / "stored", detector=as_labels)
    )


@pytest.mark.parametrize(
    ("source", "words"),
    [(Own(wrap=lambda frame: frame), "yielded a Frame"), (Own(found=lambda *pair: pair), "yielded a tuple")],
)
def test_what_is_not_of_the_protocol_is_refused(source, words, tmp_path):
    with pytest.raises(StreamtrackError, match=words):
        track(source, tmp_path / "run", detector=as_labels)
