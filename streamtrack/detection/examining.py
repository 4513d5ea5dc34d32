"""Examines one frame for the model and the cell diameter that suit it.

The scout proposes them. The proposed model is then tried, which confirms that there are cells and measures them.
"""

from dataclasses import replace

import numpy as np

from streamtrack.columns import Array
from streamtrack.detection import scout
from streamtrack.detection.diameter import CONFIDENT, Trial, try_diameter
from streamtrack.detection.loading import BundledModels
from streamtrack.detection.model import Model
from streamtrack.detection.pyramid import Pyramid, pyramid_of
from streamtrack.detection.selection import ALIKE, Vote

CLOSE_RIVAL = 0.3
"""The scout's second guess is tried too if it has this share of the first one's support."""
FEW_CELLS = 5
"""A frame with this many cells has half the weight of a full one."""
MANY_CELLS = 15
"""So many tell the width of this movie's cells better than the movie that a model was trained on does."""
SURE = 0.7
"""The scout's belief on a clear picture."""
LEAD_OF_SMALLER = 10
LEAD_OF_LARGER = 2
"""How much more evidence another diameter needs than that of the cells which a model was trained for."""


def examine(model: Model, kind: str | None, given_px: float | None, image: Array, present: Vote | None) -> Vote | None:
    """The frame's vote, or None if it shows no cell. `kind` and `given_px` are None unless they are known already."""
    pyramid = pyramid_of(image)
    guesses = scout.guess(pyramid, given_px)
    if usual_px := model.card.usual_diameter_px:
        return _vote_of_trained(model, pyramid, usual_px, guesses)
    close = [guess for guess in guesses if guess.support >= CLOSE_RIVAL * guesses[0].support]
    close = [replace(guess, kind=kind or guess.kind) for guess in close]
    trials = {guess: try_diameter(_model_for(guess, model), pyramid, guess.diameter_px) for guess in close}
    confirmed = [(guess, trial) for guess, trial in trials.items() if trial]
    if not confirmed:
        return None
    guess, trial = max(confirmed, key=lambda pair: pair[0].support * (pair[1].score - CONFIDENT) ** 2)
    vote = Vote(
        model=scout.KINDS.index(guess.kind) if isinstance(model, BundledModels) else 0,
        diameter_px=given_px or round(trial.measured_px, 1),
        weight=_weight(trial.cells) * guess.belief,
        unfamiliarity=1 - guess.belief,
    )
    # Nuclei that fade leave only their brightest patches, which look like smaller cells.
    if present and present.model == vote.model and vote.diameter_px < present.diameter_px and guess.belief < SURE:
        held = try_diameter(_model_for(guess, model), pyramid, present.diameter_px)
        if held and _does_as_well(held, trial):
            return replace(vote, diameter_px=present.diameter_px)
    return vote


def _model_for(guess: scout.Guess, model: Model) -> Model:
    return model.named(guess.kind) if isinstance(model, BundledModels) else model


def _does_as_well(held: Trial, rival: Trial) -> bool:
    """Whether the model is about as sure of its cells, and does not take whole colonies for them."""
    return held.score > rival.score - 0.05 and held.cells > rival.cells / 2


def _vote_of_trained(model: Model, pyramid: Pyramid, usual_px: float, guesses: list[scout.Guess]) -> Vote | None:
    """A model that was trained for cells of one size keeps near that size, unless another is clearly better."""
    usual = try_diameter(model, pyramid, usual_px)
    for guess in guesses:
        rival = try_diameter(model, pyramid, guess.diameter_px)
        if rival and abs(np.log(rival.measured_px / usual_px)) > ALIKE:
            lead = LEAD_OF_SMALLER if rival.measured_px < usual_px else LEAD_OF_LARGER
            if usual is None or rival.evidence > lead * usual.evidence:
                return Vote(0, round(rival.measured_px, 1), _weight(rival.cells), unfamiliarity=0.0)
    if usual is None:
        return None
    is_measured_well = usual.cells >= MANY_CELLS and abs(np.log(usual.measured_px / usual_px)) <= ALIKE
    diameter_px = round(usual.measured_px, 1) if is_measured_well else usual_px
    return Vote(0, diameter_px, _weight(usual.cells), unfamiliarity=0.0)


def _weight(cells: int) -> float:
    return cells / (cells + FEW_CELLS)
