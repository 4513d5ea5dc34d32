"""How many pixels the masks of two frames share, once each earlier cell is moved to where it is expected."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streamtrack.columns import Floats, Ints, where
from streamtrack.linking.nodes import NONE, Nodes
from streamtrack.linking.window import Window
from streamtrack.masks import Masks, overlaps

KEY_BITS = 32


def pair_keys(end: Ints, start: Ints) -> Ints:
    """Give each pair of nodes one number, which sorts by the end and then by the start."""
    return end.astype(np.int64) << KEY_BITS | start


def pairs_of_keys(keys: Ints) -> tuple[Ints, Ints]:
    """Return the ends and the starts that `pair_keys` made these numbers of."""
    return keys >> KEY_BITS, keys & (2**KEY_BITS - 1)


def masks_of_nodes(masks: Masks, nodes: Nodes, wanted: Ints) -> Masks:
    """Return the masks of some nodes of one frame, with those nodes as their owners in place of the detections."""
    if not len(masks) or not len(wanted):
        return masks[:0]
    detections = nodes.detection[wanted]
    node_of_detection = np.full(max(masks.owner.max(), detections.max()) + 1, NONE)
    node_of_detection[detections] = wanted
    owner = node_of_detection[masks.owner]
    return masks.with_columns(owner=owner)[owner != NONE]


@dataclass(frozen=True, eq=False)
class NodeOverlaps:
    """The pairs of nodes that overlap, as sorted keys, and the area or volume that each pair shares."""

    keys: Ints
    shared_px: Floats

    @classmethod
    def of(cls, window: Window, old: Ints, old_masks: Masks, new_masks: Masks) -> Self:
        """Move the masks of the frame of the nodes `old`, and lay them over those of the newest. Nodes own both."""
        if not len(old_masks) or not len(new_masks):
            return cls(np.zeros(0, np.int64), np.zeros(0))
        expected_px = window.motion.predict(window.nodes, old, window.clock.tick) + window.drift_px
        shift = expected_px - window.nodes.centres(old)
        shift[:, :-2] /= window.voxel_depth
        shift_of_run = np.rint(shift).astype(np.int64).take(old_masks.owner - old[0], axis=0)
        shared = overlaps(old_masks.shifted(shift_of_run, tuple(window.shape.tolist())), new_masks)
        return cls(pair_keys(shared.first, shared.second), shared.pixels * window.voxel_depth)

    def record_cover(self, nodes: Nodes, ends: Ints, starts: Ints) -> None:
        """Note with each of these nodes how much of its mask it shares with any node of the other frame."""
        if not len(self.keys):
            return
        shared_px = np.zeros(len(nodes))
        for node in pairs_of_keys(self.keys):
            shared_px += np.bincount(node, self.shared_px, len(nodes))
        nodes.covered_after[ends] = shared_px[ends] * np.exp(-nodes.log_area[ends])
        nodes.covered_before[starts] = shared_px[starts] * np.exp(-nodes.log_area[starts])

    def between(self, end: Ints, start: Ints) -> Floats:
        """Look up what each of these pairs shares."""
        shared_px = np.zeros(len(end))
        if len(self.keys):
            wanted = pair_keys(end, start)
            place = np.minimum(self.keys.searchsorted(wanted), len(self.keys) - 1)
            overlapping = where(self.keys[place] == wanted)
            shared_px[overlapping] = self.shared_px[place[overlapping]]
        return shared_px
