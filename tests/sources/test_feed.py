import numpy as np

from streamtrack.sources.axes import Choice
from streamtrack.sources.push.feed import Feed, FramePart
from streamtrack.units import Calibration
from tests.sources.reading import Said, poll_frames, poll_positions, waited


def test_stacks_of_any_depth_are_projected_and_each_position_has_its_calibration(tmp_path):
    feed = Feed(tmp_path, Choice(z="max"), {}, memory_mb=10)
    feed.calibration = Calibration(0.5)
    feed.calibrations["B"] = Calibration(0.25)
    depths = {"A": [3, 5, 1, 2], "B": [1, 4, 4, 1]}
    for position, planes in depths.items():
        for t, depth in enumerate(planes):
            for z in range(depth):
                feed.push(np.full((16, 24), z + 1), position, t, part=FramePart("GFP", z, {"GFP": depth}, "GFP"))
    feed.close()
    found = {}
    for position, source in waited(poll_positions(feed)):
        said = Said()
        brightest = [frame.image[0, 0] for frame in waited(poll_frames(source, 0, said))]
        found[position] = brightest, said.description.layout.calibration.pixel_size_um, said.warnings
    feed.shut()
    assert found == {"A": (depths["A"], 0.5, []), "B": (depths["B"], 0.25, [])}
