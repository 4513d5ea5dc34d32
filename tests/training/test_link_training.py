"""The link weights alone, from masks, points or a run with a lineage."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest

from streamtrack import Settings, StreamtrackError, track
from streamtrack.detection.loading import load_model
from streamtrack.linking.weights import LinkWeights, shipped_weights, weights_of
from streamtrack.simulation.movie import Truth, label_images, pictures
from streamtrack.simulation.rods import Rods
from streamtrack.simulation.scene import FLAWLESS, Scene
from streamtrack.simulation.yeast import Yeast
from streamtrack.training.datasets import Lineage
from streamtrack.training.links.examples import FIRST_OPINION, SECOND_OPINION, collect
from streamtrack.training.links.known_movie import UNKNOWN
from streamtrack.training.links.reading import read_movies
from streamtrack.training.links.score import score_movie, true_claims
from streamtrack.training.links.simulated import simulate
from tests.scenes import save_tiffs, spans, streamtrack


@pytest.fixture(scope="module")
def rods(tmp_path_factory):
    """Label images with a man_track.txt, and their truth."""
    labels, truths = zip(*itertools.islice(label_images(Rods(seed=900_003, channels=4, field=25)), 20), strict=True)
    folder = save_tiffs(tmp_path_factory.mktemp("rods") / "labels", np.array(labels, np.uint16))
    truth = Truth.concat(truths)
    tracks = spans(truth.frame, truth.track_id, truth.parent_id)
    np.savetxt(folder / "man_track.txt", [(track_id, *span) for track_id, span in tracks.items()], "%d")
    return folder, truth


def counts(path):
    (movie,) = read_movies(path, Settings())
    return [len(claims) for claims in true_claims(movie)]


def test_masks_points_and_a_run_give_the_same_lineage(rods, tmp_path):
    folder, truth = rods
    divisions = len(set(truth.parent_id.tolist()) - {0})
    expected = [len(truth) - len(set(truth.track_id.tolist())), divisions]
    assert divisions > 20
    assert counts(folder) == expected

    y, x = truth.centre_px.T
    points = pd.DataFrame({"frame": truth.frame, "x": x, "y": y, "track_id": truth.track_id})
    points.assign(parent_id=truth.parent_id).sample(frac=1, random_state=0).to_csv(tmp_path / "with-parents.csv")
    assert counts(tmp_path / "with-parents.csv") == expected
    points.to_csv(tmp_path / "points.csv")
    with pytest.raises(StreamtrackError, match="has no lineage"):
        counts(tmp_path / "points.csv")
    (tmp_path / "man_track.txt").write_bytes((folder / "man_track.txt").read_bytes())
    assert counts(tmp_path / "points.csv") == expected

    run = track(None, tmp_path / "run", labels=folder)
    assert counts(tmp_path / "run")[1] == (run.tracks().end_reason == "divided").sum()


def test_fitting_teaches_a_kind_of_division_that_the_first_guess_lacks():
    pytest.importorskip("torch")
    from streamtrack.training.links.fit import fit_weights

    def movie(seed):
        return simulate(Yeast(seed, cycle_frames=12), FLAWLESS, frames=14, masks=True)

    untaught = LinkWeights({}, {})
    movies = [movie(seed) for seed in range(8)]
    taught = untaught
    # At first, most mothers join tracklets and are never offered their buds, so that stage comes twice.
    for stages in (FIRST_OPINION, FIRST_OPINION, SECOND_OPINION):
        examples = collect(movies, taught, stages, seed=0, density=100)
        taught = fit_weights(examples, taught, epochs=6, rate=0.003)
    before, after = (score_movie(movie(9), weights) for weights in (untaught, taught))
    assert after.errors < before.errors / 2


def test_a_feature_that_never_varied_in_one_fit_does_no_harm_when_it_varies_in_the_next():
    pytest.importorskip("torch")
    from streamtrack.training.links.fit import fit_weights

    def fitted(weights, masks, rate):
        movies = [simulate(Yeast(seed, cycle_frames=12), FLAWLESS, frames=20, masks=masks) for seed in range(4)]
        return fit_weights(
            collect(movies, shipped_weights(), ["new joins"], seed=0, density=100), weights, epochs=1, rate=rate
        )

    first = fitted(LinkWeights({}, {}), masks=False, rate=0.003)
    second = fitted(first, masks=True, rate=1e-9)
    column = first.features["new link"].index("scene.has_masks")
    assert first.arrays["new link.low"][column] == first.arrays["new link.high"][column] == 0
    assert second.arrays["new link.high"][column] == 1
    np.testing.assert_allclose(second.arrays["new link.w0"][:, column], 0, atol=1e-3)


def test_the_command_writes_a_model_with_the_same_detector_and_its_own_link_weights(rods, tmp_path):
    pytest.importorskip("torch")
    done = streamtrack("train", rods[0], "-o", tmp_path / "rods.onnx", "--links-only", "--minutes", 0.1)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Wrong links and divisions in the last quarter" in done.stdout
    model = load_model(tmp_path / "rods.onnx", "cpu")
    assert model.card == load_model("nuclei", "cpu").card
    is_new = weights_of(model.file.link_weights).sha256 != shipped_weights().sha256
    assert is_new != ("old ones are kept" in done.stdout)


def test_cells_that_nobody_annotated_are_not_taught_as_false(model):
    pytest.importorskip("torch")
    from streamtrack.training.links import tuning

    shots = list(itertools.islice(pictures(Scene(seed=3, shape=(256, 256), cells=12)), 2))
    every_other_cell = [(shot.image, np.where(shot.labels % 2, shot.labels, 0)) for shot in shots]
    movie = tuning._detected(Lineage(lambda: iter(every_other_cell), {}), model, deadline_s=math.inf)
    for detections, members in zip(movie.frames, movie.members, strict=True):
        assert set(members[:, 0]) == set(range(len(detections)))
        assert 3 < np.count_nonzero(members[:, 1] == UNKNOWN) < len(detections) - 3
