"""Proposes repairs of the detector's merges and splits.

Both show as two unions with a chain of matches between them. The first union opens the error, and the second closes
it. Two cells that fuse and part again were merged; one cell that parts and fuses again was split.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamtrack.columns import Bools, Columns, Floats, Ints
from streamtrack.linking.features import Block
from streamtrack.linking.hypotheses import REPAIR_FRAMES, Repairs, Unions, as_evidence
from streamtrack.linking.learned.evidence import FLOOR
from streamtrack.linking.learned.unions import find_unions, record_fusings
from streamtrack.linking.nodes import NONE, Nodes
from streamtrack.linking.window import Window


class RepairMeasures(NamedTuple):
    """The evidence that a repair keeps from when it was proposed."""

    is_split: Bools
    frames: Ints
    opening_misfit: Floats
    closing_misfit: Floats
    miss: Floats
    area_change: Floats
    mass_change: Floats
    """These three compare the cells before the error with the cells after it."""
    lead: Floats
    """By how much the cells of a merge fit better this way round than swapped."""
    inner_size: Floats
    """The mean log area of the detections inside, against that of the cells before."""
    inner_score: Floats
    inner_elongation: Floats


@dataclass(frozen=True, eq=False)
class _Errors(Columns):
    """Candidate merges and splits. In `ends` and `starts`, which are (N, 2), the one cell of a split stands twice."""

    is_split: Bools
    ends: Ints
    starts: Ints
    inside: Ints
    frames: Ints
    opening_misfit: Floats
    closing_misfit: Floats


def propose_repairs(window: Window, end: Ints, start: Ints) -> None:
    """Add the unions among these candidate links to the window, and the repairs that they close."""
    new_unions = find_unions(window, end, start)
    if not len(new_unions):
        return
    record_fusings(window, new_unions)
    if len(window.unions):
        errors = _find_errors(window.nodes, opening=window.unions, closing=new_unions)
        if errors:
            window.repairs = Repairs.concat([window.repairs, _as_repairs(window, errors)])
    window.unions = Unions.concat([window.unions, new_unions])


def _find_errors(nodes: Nodes, opening: Unions, closing: Unions) -> _Errors | None:
    """Follow each closing union back along its chains, to an opening union of the opposite kind."""
    before_opening, after_opening = _sides(opening)
    before_closing, after_closing = _sides(closing)
    # Column 0 is for merges, which a fusing opens and a parting closes. Column 1 is for splits.
    opening_column = (~opening.is_fusing).astype(int)[:, None]
    closing_column = closing.is_fusing.astype(int)[:, None]
    opened_by = np.full((len(nodes) + 1, 2), NONE)  # NONE reads the spare last row
    opened_by[after_opening, opening_column] = np.arange(len(opening))[:, None]

    steps = [before_closing]
    for _ in range(REPAIR_FRAMES - 1):
        # Clipped, NONE reads the first node, which has no predecessor either.
        steps.append(nodes.likely_predecessor.take(steps[-1], mode="clip"))
    chains = np.array(steps)  # by steps back, closing union, and side
    opener_of_side = opened_by[chains, closing_column]
    sides_meet = (opener_of_side[..., 0] != NONE) & (opener_of_side[..., 0] == opener_of_side[..., 1])
    steps_back, closer = sides_meet.nonzero()
    if not len(closer):
        return None

    opener = opener_of_side[steps_back, closer, 0]
    is_split = closing.is_fusing[closer]
    is_inside = np.arange(REPAIR_FRAMES) <= steps_back[:, None, None]
    inside = np.where(is_inside, chains.transpose(1, 2, 0)[closer], NONE)
    inside[~is_split, 1] = NONE  # both sides of a merge are the same nodes
    errors = _Errors(
        is_split=is_split,
        ends=before_opening[opener],
        starts=after_closing[closer],
        inside=inside.reshape(len(closer), -1),
        frames=steps_back + 1,
        opening_misfit=opening.misfit[opener],
        closing_misfit=closing.misfit[closer],
    )
    return errors[_can_be_repaired(nodes, errors)]


def _sides(unions: Unions) -> tuple[Ints, Ints]:
    """(N, 2) each: the nodes of the earlier frame, and of the later one. A whole stands twice."""
    whole = unions.whole[:, None]
    return np.minimum(whole, unions.parts), np.maximum(whole, unions.parts)


def _can_be_repaired(nodes: Nodes, errors: _Errors) -> Bools:
    """Not if a node inside is already committed otherwise, nor if a blank frame would leave a hole in the gap."""
    inside = errors.inside
    is_linked_for_good = (nodes.head[inside] == inside) & (nodes.predecessor[inside] != NONE)
    is_taken = (inside != NONE) & (is_linked_for_good | nodes.dropped[inside])
    gap_frames = nodes.frame[errors.starts[:, 0]] - nodes.frame[errors.ends[:, 0]] - 1
    return np.asarray((gap_frames == errors.frames) & ~is_taken.any(axis=1))


def _as_repairs(window: Window, errors: _Errors) -> Repairs:
    """Decide which cell of a merge is which, and measure the evidence."""
    nodes = window.nodes
    swapped_starts = errors.starts[:, ::-1]
    straight = _differences(window, errors.ends, errors.starts)
    swapped = _differences(window, errors.ends, swapped_starts)
    lead = (swapped - straight).sum(axis=0)
    is_swapped = lead < 0
    starts = np.where(is_swapped[:, None], swapped_starts, errors.starts)
    miss, area_change, mass_change = np.where(is_swapped, swapped, straight)
    is_node = errors.inside != NONE

    def mean_inside(column: Floats) -> Floats:
        means: Floats = np.where(is_node, column[errors.inside], 0).sum(axis=1) / is_node.sum(axis=1)
        return means

    measures = RepairMeasures(
        is_split=errors.is_split,
        frames=errors.frames,
        opening_misfit=np.log(errors.opening_misfit + FLOOR),
        closing_misfit=np.log(errors.closing_misfit + FLOOR),
        miss=miss,
        area_change=area_change,
        mass_change=mass_change,
        lead=np.abs(lead),
        inner_size=mean_inside(nodes.log_area) - nodes.log_area[errors.ends].mean(axis=1),
        inner_score=mean_inside(nodes.score),
        inner_elongation=mean_inside(nodes.elongation),
    )
    ends = errors.ends.copy()
    ends[errors.is_split, 1] = NONE
    starts[errors.is_split, 1] = NONE
    evidence = as_evidence(Block.of(**measures._asdict()).values)
    return Repairs(ends, starts, errors.inside, belief=np.ones(len(errors)), evidence=evidence)


def _differences(window: Window, ends: Ints, starts: Ints) -> Floats:
    """How far pairs of cells are from pairs of later ones, in place, area and mass: (3, N)."""
    nodes = window.nodes
    end = ends.ravel()
    start = starts.ravel()
    miss_px = nodes.positions(start) - window.motion.predict(nodes, end, nodes.tick[start])
    differences = [
        window.motion.miss_in_steps(miss_px, nodes.tick[start] - nodes.tick[end]),
        2 * np.abs(nodes.log_area[start] - nodes.log_area[end]),
        2 * np.fmax(np.abs(nodes.log_mass[start] - nodes.log_mass[end]), 0),  # an unknown mass counts for nothing
    ]
    means: Floats = np.reshape(differences, (3, -1, 2)).mean(axis=2)
    return means
