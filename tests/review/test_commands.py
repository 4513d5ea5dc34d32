"""The commands as a user runs them, from drawing to a trained model. The pages' own tests are in test_browser.py."""

import contextlib
import importlib.util
import subprocess
import sys
from urllib.parse import urlsplit

import numpy as np

from streamtrack import track
from streamtrack.evaluation.evaluate import evaluate
from streamtrack.truth.ctmc import read_ctmc
from tests.review.test_server import ask, edit
from tests.scenes import COMMAND, discs, save_zarr, streamtrack


@contextlib.contextmanager
def command(*arguments):
    """Yields the address that it prints, and then stops it."""
    with subprocess.Popen(
        [*COMMAND, *map(str, arguments), "--no-browser"], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield urlsplit(next(line.split()[1] for line in process.stdout if line.startswith("Open ")))
        finally:
            process.terminate()
            process.communicate()
    assert process.returncode == 0 or sys.platform == "win32"


def test_annotate_train_track_and_review(tmp_path):
    frames = [[(50, 50, 24), (100, 30 + 4 * t, 22)] for t in range(10)]
    pixels = np.array([discs(cells, (128, 128)) > 0 for cells in frames])
    pixels = np.random.default_rng(0).poisson(100 + 400 * pixels).astype(np.uint16)
    movie = save_zarr(tmp_path / "m.zarr", pixels, dimension_names=list("tyx"))
    notes = tmp_path / "notes"
    with command("annotate", movie, "-o", notes) as address:
        for frame in (0, 9):
            for track_id, (y, x, diameter) in enumerate(frames[frame], 1):
                what = {"do": "place", "track": track_id} if frame else {"do": "draw", "kind": "ellipse"}
                shape = {"frame": frame, "y_px": y, "x_px": x, "width_px": diameter, "height_px": diameter}
                assert edit(address, what | shape) == (200, {"track": track_id})

    model = None  # without torch, the bundled model tracks
    if importlib.util.find_spec("torch"):
        model = tmp_path / "m.onnx"
        streamtrack("train", notes, "-o", model, "--minutes", 0.05, check=True)
    run = track(movie, tmp_path / "run", model=model)
    assert evaluate(run.position().slices(masks=True), read_ctmc(notes)).scores["IDF1"] > 0.9

    with command("review", run.path) as address:
        assert ask(address, "positions") == (200, ["0"])
        assert edit(address, {"do": "cut", "track": 1, "frame": 5}) == (200, {"track": 1_000_000})
    assert run.table().query("track_id == 1_000_000").frame.tolist() == [5, 6, 7, 8, 9]
