"""Several channels can be tracked as one, and z stacks as volumes."""

import cv2
import numpy as np
import pytest
import tifffile
from scipy import ndimage

from streamtrack import Live, StreamtrackError, track
from streamtrack.cli.commands.annotate import annotate
from tests.scenes import discs

PLACES = [(y, x, 22) for y in (40, 90, 140) for x in (40, 100, 160)]
SHAPE = (180, 200)


def fucci(frames=8):
    """Nuclei turn from red to green one after another. Green is ten times as bright, and at first shows nothing."""
    rng = np.random.default_rng(0)
    labels = discs(PLACES, SHAPE)
    movie = []
    for t in range(frames):
        red = 100.0 * (labels > t)
        green = 1000.0 * ((labels > 0) & (labels <= t))
        movie.append([ndimage.gaussian_filter(channel, 1) + rng.normal(200, 4, SHAPE) for channel in (red, green)])
    return np.array(movie, np.uint16)


def save(path, pixels, axes, **metadata):
    tifffile.imwrite(path, pixels, ome=True, metadata={"axes": axes, **metadata})
    return path


def assert_every_nucleus_is_followed(run):
    assert run.table().groupby("track_id").size().tolist() == [8] * len(PLACES)


def test_two_channels_show_every_nucleus_and_are_measured_apart(tmp_path):
    file = save(tmp_path / "m.ome.tif", fucci(), "TCYX", Channel={"Name": ["red", "green"]})
    run = track(file, tmp_path / "run", channel=["red", 1], measure="red")
    assert_every_nucleus_is_followed(run)
    assert run.position().metadata().channels == ("red", "green")
    assert run.position().metadata().layout.description == "channel 0 (red) merged with channel 1 (green)"
    with pytest.raises(StreamtrackError, match="merged channels was"):
        track(file, tmp_path / "run", channel="red", measure="red")
    for channels, words in ((["red", "0"], "twice"), (["red", "blue"], "no channel 'blue'")):
        with pytest.raises(StreamtrackError, match=words):
            track(file, tmp_path / "other", channel=channels)


@pytest.mark.parametrize("by_name", [True, False])
def test_pushed_channels_are_merged(tmp_path, by_name):
    options = {"channel": ["green", "red"]} if by_name else {"channel": [1, 0], "axes": "cyx"}
    with Live(tmp_path / "run", **options) as live:
        for frame in fucci():
            live.push(dict(zip(("red", "green"), frame, strict=True)) if by_name else frame)
    assert_every_nucleus_is_followed(live.wait())


def test_two_colours_of_a_colour_picture_are_merged(tmp_path):
    (tmp_path / "pictures").mkdir()
    for t, (red, green) in enumerate(fucci()):
        blue_green_red = np.dstack([0 * red, (green - 150.0) / 7, red - 180.0])
        cv2.imwrite(str(tmp_path / "pictures" / f"t{t}.png"), blue_green_red.clip(0, 255).astype(np.uint8))
    assert_every_nucleus_is_followed(track(tmp_path / "pictures", tmp_path / "run", channel=["red", "green"]))


@pytest.mark.parametrize("is_pushed", [False, True])
def test_z_3d_tells_apart_nuclei_that_lie_above_each_other(tmp_path, is_pushed):
    z, y, x = np.indices((20, 96, 128))
    centres = [(5, 48, 40), (14, 48, 40), (9, 48, 90)]
    is_nucleus = sum(np.sqrt((4 * (z - c[0])) ** 2 + (y - c[1]) ** 2 + (x - c[2]) ** 2) < 12 for c in centres)
    noise = np.random.default_rng(0).normal(100, 5, (3, *z.shape))
    stacks = (ndimage.gaussian_filter(500.0 * is_nucleus, (0.4, 1, 1)) + noise).astype(np.uint16)
    if is_pushed:
        with Live(tmp_path / "run", axes="zyx", z="3d") as live:
            for stack in stacks:
                live.push(stack)
        run = live.wait()
    else:
        run = track(save(tmp_path / "m.ome.tif", stacks, "TZYX"), tmp_path / "run", z="3D")
    found = run.table().groupby("track_id")[["z_px", "y_px", "x_px"]].mean().to_numpy()
    np.testing.assert_allclose(sorted(found.round().tolist()), sorted(centres), atol=1)


def test_volumes_are_not_annotated():
    with pytest.raises(StreamtrackError, match="flat pictures"):
        annotate("movie.tif", z="3D")
