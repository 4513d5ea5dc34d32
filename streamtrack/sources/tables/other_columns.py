"""Decides whether a column with a free name, such as embryo or group, tells fields of view apart.

Such a column may as well describe the cells of one field, so the table itself has to show which it does.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import cKDTree
from scipy.special import bdtr

from streamtrack.columns import Array, Floats, Ints
from streamtrack.errors import StreamtrackError
from streamtrack.sources.tables.groups import are_concurrent, count_groups, group_numbers

OF_CELLS = re.compile(
    r"cell(?!.?line)|type|class|state|phase|fate|reporter|marker|track|parent|mother|lineage|clone|generation", re.I
)
"""What the names of columns hold that describe cells. These never tell fields of view apart."""
OF_FIELDS = re.compile(
    r"embryo|organoid|spheroid|gastruloid|animal|fish|worm|specimen|sample|^roi|crop|trap|stack", re.I
)
"""What the names of columns hold that often tell fields of view apart, but not always."""
NAMED = "its name suggests it"
OVERLAP = "cells that differ in it lie on top of each other"
CHANCE = 0.01
"""Overlaps count as a sign if those within one field would fall this way less often."""


@dataclass(frozen=True, eq=False)
class Cells:
    """The rows of a table, as far as they give signs of several fields of view."""

    file: str
    moment: Array
    """Each row's frame or time."""
    are_times: bool
    centre_px: Floats
    covariance_px2: Floats | None
    label: Array | None
    """The table's own number for each object, if it has one."""

    def field_columns(self, columns: pd.DataFrame, position: Ints) -> Iterator[tuple[str, Ints]]:
        """Yield each column that splits the positions further, with each row's position after that.

        Raises an error if a column may do so, and the table leaves it open.
        """
        eligible = [name for name in columns.columns if not OF_CELLS.search(name) and _holds_names(columns[name])]
        for name in sorted(eligible, key=lambda name: columns[name].nunique()):
            split = group_numbers(position, columns[name].to_numpy())
            if not (are_concurrent(position, split, self.moment, self.are_times) and self._are_movies(split)):
                continue
            signs = self._signs(name, position, split)
            if len(signs) > 1 and (NAMED in signs or OVERLAP in signs):
                position = split
                yield name, position
            elif signs:
                raise StreamtrackError(
                    f"In {self.file}, the column {name} may tell fields of view apart, as {' and '.join(signs)}. "
                    f"If it does, rename it to position or field. If it describes cells, rename it to cell_{name}."
                )

    def _are_movies(self, split: Ints) -> bool:
        """Whether these groups of rows last, with few frames left out. Those of a measurement come and go."""
        frames = pd.Series(np.unique(self.moment, return_inverse=True)[1]).groupby(split)
        present = frames.nunique()
        shared_span = (frames.max() - frames.min() + 1).clip(upper=present.max())
        return bool(present.median() > 1 and present.sum() >= 0.8 * shared_span.sum())

    def _signs(self, name: str, position: Ints, split: Ints) -> list[str]:
        """Return what suggests that the groups of `split` are fields of view, in words."""
        frame = group_numbers(position, self.moment)
        split_frame = group_numbers(split, self.moment)
        # With about one row in each frame, a group is rather one cell's track, and tables are often sorted by those.
        are_crowds = len(split) >= 2 * count_groups(split_frame)
        signs = {
            NAMED: bool(OF_FIELDS.search(name)),
            OVERLAP: self._overlap(frame, split),
            "its values have their rows in blocks": are_crowds and (_is_in_blocks(split) or _is_in_blocks(split_frame)),
            "the labels begin anew with each of its values": self._labels_begin_anew(frame, split_frame),
        }
        return [words for words, holds in signs.items() if holds]

    def _labels_begin_anew(self, frame: Ints, split_frame: Ints) -> bool:
        if self.label is None:
            return False
        return count_groups(frame, self.label) < count_groups(split_frame, self.label) == len(frame)

    def _overlap(self, frame: Ints, split: Ints) -> bool:
        """Whether, in the fullest frame, cells lie within those of other groups but keep clear of their own group's."""
        rows = np.flatnonzero(frame == np.bincount(frame).argmax())
        if self.covariance_px2 is None or len(rows) < 2:
            return False
        centre = self.centre_px[rows]
        nearest_two = np.asarray(cKDTree(centre).query(centre, 2)[1])
        is_itself = nearest_two[:, 0] == np.arange(len(rows))
        nearest = np.where(is_itself, nearest_two[:, 1], nearest_two[:, 0])
        offset = centre[nearest] - centre
        distance_squared = np.einsum("ni,nij,nj->n", offset, np.linalg.pinv(self.covariance_px2[rows]), offset)
        is_covered = distance_squared < centre.shape[1] + 2  # which is the outline of its ellipse
        group = split[rows]
        is_alike = group[nearest] == group
        if np.mean(is_covered & ~is_alike) > 0.5 and not (is_covered & is_alike).any():
            return True
        sizes = np.bincount(group)
        alike_by_chance = (sizes * (sizes - 1)).sum() / (len(rows) * (len(rows) - 1))
        pairs = int(is_covered.sum()) // 2
        alike_pairs = int((is_covered & is_alike).sum()) // 2
        return bool(bdtr(alike_pairs, pairs, alike_by_chance) < CHANCE)


def _holds_names(column: pd.Series) -> bool:
    """Whether each row has a text or a whole number, other than true and false."""
    if column.isna().any():
        return False
    if column.dtype.kind == "f":
        return bool((column % 1 == 0).all())
    return not {name.casefold() for name in column.unique()} & {"", "true", "false"}


def _is_in_blocks(group: Ints) -> bool:
    """Whether the rows of each group follow one another."""
    return bool(np.count_nonzero(np.diff(group)) == group.max())
