"""What the linker asks of a linking method."""

from typing import Protocol

from streamtrack.columns import Ints
from streamtrack.linking.ilp.problem import Solution
from streamtrack.linking.window import Window
from streamtrack.masks import Masks


class Method(Protocol):
    """A way of proposing hypotheses and of choosing among them. See `LearnedMethod` and `PaperMethod`."""

    def extend(self, window: Window, old: Ints, new: Ints, masks: Masks) -> None:
        """Grow the tracklets from the nodes `old` into the newest frame, and add the hypotheses that reach it.

        `new` are the nodes of the newest frame, and `masks` their outlines, if there are any.
        """

    def decide(self, window: Window, frontier: int) -> Solution:
        """Choose among the window's hypotheses. The frames up to `frontier` will then be committed."""
