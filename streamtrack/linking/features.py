"""Named numbers that describe hypotheses to the link weights. None has a unit, so they carry over between movies."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from streamtrack.columns import Array, Floats, Ints


class Block(NamedTuple):
    """Some features of many things: one row of `values` for each name, and one column for each thing."""

    names: tuple[str, ...]
    values: Floats

    @classmethod
    def of(cls, **features: Array | float) -> Self:
        """Make a block from arrays of one length, or from single numbers. What is not known (NaN) becomes 0."""
        values = np.array(list(features.values()), np.float32)
        values[np.isnan(values)] = 0
        return cls(tuple(features), values)

    def take(self, things: Ints) -> "Block":
        """Return the same features of some of the things."""
        return Block(self.names, self.values.take(things, axis=1))


@dataclass(frozen=True, eq=False)
class Features:
    """All that a network sees of some hypotheses of one kind.

    The first feature of the first block is a rough guess at the answer, which the network corrects.
    """

    blocks: dict[str, Block]
    scene: Block
    """Single numbers about the whole movie."""

    @property
    def matrix(self) -> Floats:
        """The blocks as one array, with a row for each feature and a column for each hypothesis.

        It is made anew each time, since keeping it would double the memory of the features.
        """
        return np.concatenate([block.values for block in self.blocks.values()])

    def names(self) -> list[str]:
        """List the names of the matrix's rows, and then those of the scene."""
        blocks = self.blocks | {"scene": self.scene}
        return [f"{role}.{name}" for role, block in blocks.items() for name in block.names]

    def take(self, hypotheses: Ints) -> "Features":
        """Return the features of some of the hypotheses."""
        return Features({role: block.take(hypotheses) for role, block in self.blocks.items()}, self.scene)
