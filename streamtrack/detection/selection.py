"""Selects a position's model and cell diameter by a vote among its frames, so that no bad frame has a lasting effect.

A frame is examined at the start, now and then, and whenever the pictures change their look. Each examined frame casts
a vote, which weighs more the more cells it shows and fades as later votes come in.
"""

from collections.abc import Callable
from dataclasses import asdict, astuple, dataclass, replace

import numpy as np

from streamtrack.columns import Array, Floats, State
from streamtrack.detection.pixel_operations import HOST

EARLY_FRAMES = (1, 2, 4, 16, 64)
"""These frames are examined, counting from the first that showed a cell."""
RECHECK_FRAMES = 128
"""After the early frames, one frame in so many is examined."""
FOLLOW_UPS = 6
"""After a frame that disagrees with the selection, up to this many more are examined until one agrees."""
MOST_VOTES = 9
"""Only so many votes are kept, those of the greatest weight."""
FADING = 0.9
"""Each new vote multiplies the weights of the earlier ones by this."""
LEAD = 1.2
"""Another model or diameter needs so many times the support of the present one to replace it."""
ALIKE = 0.25
"""Votes support each other if the logarithms of their diameters differ by less than this."""
STEADY = 0.15
"""A change in the logarithm of the diameter that is less than this is ignored."""
SETTLING_FRAMES = 3
"""For so many frames small changes are not ignored, so that the very first frame counts no more than the next two."""
CHANGE_OF_TEXTURE = 0.3
"""A frame is examined if a number of its `_texture_of` differs by more than this from the last examined frame's."""
SAMPLE_POINTS = 20_000
"""The texture of a frame is measured on about so many of its pixels."""


@dataclass(frozen=True)
class Vote:
    """The model and the cell diameter that suit one frame."""

    model: int
    """The index of a bundled model in `scout.KINDS`, or 0 if only one model is on offer."""
    diameter_px: float
    weight: float
    unfamiliarity: float
    """From 0 to 1: how unlike the frame is to all that the bundled models know."""

    def is_like(self, other: "Vote", within: float = ALIKE) -> bool:
        """Whether both are for the same model and about the same diameter."""
        return self.model == other.model and bool(abs(np.log(self.diameter_px / other.diameter_px)) < within)


NO_VOTE = Vote(model=0, diameter_px=0.0, weight=0.0, unfamiliarity=0.0)


class Selector:
    """Holds the votes of one position."""

    def __init__(self) -> None:
        self.selected: Vote | None = None
        """The outcome of the vote. None until a frame has shown a cell."""
        self._votes: list[Vote] = []
        self._frames = 0
        self._follow_ups = 0
        self._texture: Floats = np.zeros(4)

    def see(self, image: Array, examine: Callable[[Array, Vote | None], Vote | None]) -> None:
        """Take the next frame into account.

        `examine` takes it and the present selection, and gives its vote, or None if it shows no cell.
        """
        texture = _texture_of(image)
        has_changed = np.abs(texture - self._texture).max() > CHANGE_OF_TEXTURE
        is_due = self._frames in EARLY_FRAMES or self._frames % RECHECK_FRAMES == 0
        if has_changed or is_due:
            self._follow_ups = FOLLOW_UPS
        if self._follow_ups or self.selected is None:
            self._texture = texture
            self._add_vote(examine(image, self.selected))
        if self.selected is not None:
            self._frames += 1

    def state(self) -> State:
        """All that it remembers."""
        return {
            **{name: np.array(value) for name, value in asdict(self.selected or NO_VOTE).items()},
            "votes": np.array([astuple(vote) for vote in self._votes], float),
            "frames": np.array(self._frames),
            "follow_ups": np.array(self._follow_ups),
            "look": self._texture,
        }

    def restore(self, state: State) -> None:
        """Go on from what `state` returned."""
        selected = Vote(**{name: state[name].item() for name in asdict(NO_VOTE)})
        self.selected = None if selected == NO_VOTE else selected
        self._votes = [_vote_from(row) for row in state["votes"]]
        self._frames = int(state["frames"])
        self._follow_ups = int(state["follow_ups"])
        self._texture = state["look"]

    def _add_vote(self, vote: Vote | None) -> None:
        """Add an examined frame's vote, and decide again."""
        self._follow_ups = max(self._follow_ups - 1, 0)
        if vote is None:
            return
        votes = [replace(earlier, weight=FADING * earlier.weight) for earlier in self._votes] + [vote]
        self._votes = sorted(votes, key=lambda kept: kept.weight, reverse=True)[:MOST_VOTES]
        self.selected = self._outcome()
        if vote.is_like(self.selected, within=STEADY):
            self._follow_ups = 0

    def _outcome(self) -> Vote:
        """The model with the most support, and the weighted median of the diameters of the votes for it."""
        leader = max(self._votes, key=self._support)
        present = self.selected
        if present and self._support(leader) < LEAD * self._support(present):
            leader = present
        supporters = sorted((vote for vote in self._votes if vote.is_like(leader)), key=lambda vote: vote.diameter_px)
        weights = np.array([vote.weight for vote in supporters])
        diameter_px = supporters[np.searchsorted(weights.cumsum(), weights.sum() / 2)].diameter_px
        is_settled = self._frames >= SETTLING_FRAMES
        if present and is_settled and abs(np.log(diameter_px / present.diameter_px)) < STEADY:
            diameter_px = present.diameter_px
        unfamiliarity = np.average([vote.unfamiliarity for vote in supporters], weights=weights)
        return Vote(leader.model, diameter_px, float(weights.sum()), float(unfamiliarity))

    def _support(self, candidate: Vote) -> float:
        return sum(vote.weight for vote in self._votes if vote.is_like(candidate))


def _vote_from(row: Array) -> Vote:
    model, *numbers = row.tolist()
    return Vote(int(model), *numbers)


def _texture_of(image: Array) -> Floats:
    """Four logarithms that tell how fine, coarse, sparse and bright a picture's detail is, whatever its gain."""
    step = max(1, int(np.sqrt(image.size / SAMPLE_POINTS)))
    points = HOST.floats(image[::step, ::step])
    spread = points.std(dtype=float)
    if not 0 < spread < np.inf:
        return np.zeros(4)
    sizes = []
    for distance_px in (3, 12):
        neighbours = HOST.floats(image[::step, distance_px::step])
        steps = np.abs(neighbours - points[:, : neighbours.shape[1]])
        sizes.append(steps.mean() if steps.size else spread)
    deviations = points - points.mean()
    sizes.append(np.abs(deviations).mean())
    sizes.append(np.sqrt(np.mean(np.maximum(deviations, 0) ** 2)))
    return np.asarray(np.log(np.array(sizes) / spread + 0.01))
