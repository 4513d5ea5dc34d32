"""What every source shares: the protocol, the search for positions, and the back-off."""

import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from streamtrack import StreamtrackError
from streamtrack.sources import protocol
from streamtrack.sources.axes import Choice
from streamtrack.sources.finding import PositionCache, only_positions
from streamtrack.sources.opening import StoredImages
from streamtrack.sources.polling import Backoff, Following
from streamtrack.sources.protocol import FoundPosition, Searching
from streamtrack.sources.reader import Reader
from tests.scenes import save_tiffs


def test_the_source_in_the_protocols_docstring_works():
    example = protocol.__doc__[protocol.__doc__.index("    class Noise") : protocol.__doc__.index("No source blocks")]
    names = vars(protocol) | {"np": np}
    exec(textwrap.dedent(example), names)
    with Reader(names["Noise"](), start=7) as reader:
        assert [frame.index for frame in reader] == [7, 8, 9]
    assert reader.description.planned == 10


def test_the_pause_follows_the_usual_look_within_its_limits():
    backoff = Backoff(10, shortest_s=1, longest_s=50)
    assert [backoff.pause_after(took_s) for took_s in (9, 2, 30, 3, 20, 20, 0)] == [1, 20, 20, 30, 30, 50, 1]


def test_a_search_for_some_positions_ends_with_the_last_of_them():
    def search(*names):
        for name in names:
            yield FoundPosition(name, None)
            yield Searching()

    assert list(only_positions(search("a", "b", "c"), ["b"])) == [Searching(), FoundPosition("b", None)]
    with pytest.raises(StreamtrackError, match=r"no position 'd'. There are: a, b"):
        list(only_positions(search("a", "b"), ["a", "d"]))
    with pytest.raises(StreamtrackError, match="Two positions are named 'a'"):
        list(only_positions(search("a", "a")))


def test_the_positions_of_a_growing_folder_are_read_from_several_threads(tmp_path):
    following = Following(poll_s=0.002, grace_s=0.01)
    positions = PositionCache(StoredImages(tmp_path, Choice(), following))

    def read(site):
        with Reader(positions.source(f"s{site}")) as reader:
            return [next(reader).image[0, 0] for _ in range(8)]

    for site in range(3):
        save_tiffs(tmp_path, [np.full((16, 16), site + 1, np.uint8)] * 2, [f"s{site}_t0.tif", f"s{site}_t1.tif"])
    with ThreadPoolExecutor(3) as pool:
        values = pool.map(read, range(3))
        for t, site in np.ndindex(6, 3):
            save_tiffs(tmp_path, [np.full((16, 16), 10 * t + site + 11, np.uint8)], [f"s{site}_t{t + 2}.tif"])
        following.idle_timeout_s = 30
        assert list(values) == [[site + 1, *range(site + 1, site + 71, 10)] for site in range(3)]
