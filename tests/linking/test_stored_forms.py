"""What the linker stores says which linker it fits."""

import numpy as np
import pytest
import safetensors.numpy

from streamtrack import Linker, StreamtrackError
from streamtrack.linking.weights import LinkWeights, are_outdated, shipped_weights, weights_of
from streamtrack.simulation.scene import Flaws, Scene
from streamtrack.training.links.examples import CONFIDENCE, FIRST_OPINION, SECOND_OPINION, collect
from streamtrack.training.links.simulated import simulate


def test_the_shipped_weights_name_each_feature_of_this_linker():
    movie = simulate(Scene(cells=40, cycle_min=400), Flaws(merged=0.3, merge_lasting=0.9), frames=20)
    assert (
        collect([movie], shipped_weights(), FIRST_OPINION + SECOND_OPINION + CONFIDENCE, seed=0, density=100).features
        == shipped_weights().features
    )


def test_weights_for_other_features_give_way_to_the_shipped_ones():
    features = shipped_weights().features
    arrays = {name: array * 2 for name, array in shipped_weights().arrays.items()}
    reordered = LinkWeights(arrays, {kind: names[::-1] for kind, names in features.items()}).to_bytes()
    for content in (reordered, safetensors.numpy.save(arrays)):
        assert are_outdated(content)
        assert weights_of(content) is shipped_weights()
    assert weights_of(LinkWeights(arrays, features).to_bytes()).sha256 != shipped_weights().sha256


def test_a_state_of_another_version_or_with_other_arrays_is_not_used():
    state = Linker().state()
    assert Linker().can_restore(state)
    for other in (state | {"version": state["version"] + 1}, state | {"nodes.colour": np.zeros(0)}, {}):
        with pytest.raises(StreamtrackError, match="another version"):
            Linker().restore(other)
