"""Corrections that change outlines over a span of frames: splitting, merging, and moving a division."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamtrack.columns import Array, Floats
from streamtrack.detections import UNSCORED
from streamtrack.errors import StreamtrackError
from streamtrack.runs.corrections import outlines
from streamtrack.runs.corrections.corrected import CorrectedPosition
from streamtrack.runs.corrections.draft import Draft, mark_of
from streamtrack.runs.corrections.overlay import Mark
from streamtrack.runs.corrections.relinking import swap, undo_lone_birth
from streamtrack.runs.slices import FrameSlice

ReadImage = Callable[[int, str], Array | None]
"""Gives a frame's image in a channel, or None if it is not at hand."""
REACH_FRAMES = 3
REACH_DIAMETERS = 1.5
"""A track that ends or starts this near to a split is taken for the cell that was hidden in it."""
FEWEST_POINTS = 4


class Halves(NamedTuple):
    """The two cells of a split outline, each in the order of the frames."""

    kept: list[Mark]
    parted: list[Mark]


class Reshaper:
    """Makes one such correction in a draft. It reads the rows as they were before the draft."""

    def __init__(self, position: CorrectedPosition, draft: Draft, read_image: ReadImage) -> None:
        self._position = position
        self._draft = draft
        self._read_image = read_image
        self._metadata = position.metadata()

    def split(self, name: int, frame: int, until: int, missed_yx_px: Floats | None) -> int:
        """Split a track's outline in two, and link the new cell to the tracks around it. Returns the new cell's track.

        `missed_yx_px` is a place in one of the two cells in `frame`.
        """
        frames = self._shared_frames([name], frame, until)
        if partner := self._separate_sharers(name, frames):
            return partner
        halves = self._halves(name, frames, missed_yx_px=missed_yx_px)
        lost = self._loose_tracks(halves, is_before=True)
        found = self._loose_tracks(halves, is_before=False)
        return self._replace_by(name, halves, lost, found)

    def split_off(self, name: int, frame: int, missed_yx_px: Floats) -> Mark:
        """Split a track's outline in one frame. The cell at this place is returned, and the track keeps the other."""
        halves = self._halves(name, [frame], missed_yx_px=missed_yx_px)
        self._draft.put(name, halves.kept)
        return halves.parted[0]

    def merge(self, name: int, other: int, frame: int, until: int) -> int:
        """Give the pixels of `other` to a track. Returns the track that has the merged cell.

        Merging sisters from their birth on moves their division to where they part, or undoes it if they never do.
        """
        if name == other:
            raise StreamtrackError(f"Track {name} cannot be merged with itself. Choose another.")
        draft = self._draft
        frames = sorted(self._shared_frames([name, other], frame, until))
        mother = draft.track(name).parent
        are_newborn_sisters = mother and mother == draft.track(other).parent and frames[0] == draft.first(name)
        merged = [mark for t in frames if (mark := self._union(self._piece(t), [name, other]))]
        if merged:
            draft.put(name, merged)
        ends_here = draft.last(name) == frames[-1] and not draft.daughters(name)
        other_mother = draft.track(other).parent
        rest = draft.take_out(other, frames[0], frames[-1])
        if are_newborn_sisters:
            undo_lone_birth(draft, mother)
            name = mother
        elif other_mother:
            undo_lone_birth(draft, other_mother)
        if rest and ends_here and not self._is_last_frame(frames[-1]):
            draft.join(name, rest)
        elif rest and are_newborn_sisters:
            draft.set_parent(rest, name)
        return name

    def move_division(self, name: int, frame: int) -> int:
        """Make `frame` the daughters' first, in the nearer of a track's birth and its division. Returns the mother."""
        draft = self._draft
        draft.require_committed(frame)
        mothers = [mother for mother in (draft.track(name).parent, name) if mother and draft.daughters(mother)]
        if not mothers:
            raise StreamtrackError(f"Track {name} has no mother and no daughters, so there is no division to move.")
        mother = min(mothers, key=lambda candidate: abs(draft.last(candidate) + 1 - frame))
        birth = draft.last(mother) + 1
        daughters = draft.daughters(mother)
        if len(daughters) != 2:
            raise StreamtrackError(f"Track {mother} has only one daughter. Give her the other first.")
        latest = min(map(draft.last, daughters))
        if frame == birth or not draft.first(mother) < frame <= latest:
            raise StreamtrackError(
                f"The daughters of {mother} begin in frame {birth}. Choose another frame from "
                f"{draft.first(mother) + 1} to {latest}."
            )
        if frame > birth:
            return self.merge(daughters[0], daughters[1], birth, frame - 1)
        seeds = np.array([draft.centre_px(daughter, birth) for daughter in daughters])
        self._replace_by(mother, self._halves(mother, range(birth - 1, frame - 1, -1), seeds=seeds), lost=[], found=[])
        return mother

    def _replace_by(self, name: int, halves: Halves, lost: list[int], found: list[int]) -> int:
        """Put the halves in the track's place, and link each to what comes before it and after it.

        `lost` are the tracks that end just before the halves, and `found` those that start just after them.
        """
        draft = self._draft
        first = halves.kept[0].frame
        last = halves.kept[-1].frame
        has_past = draft.is_seen_before(name, first)
        begins_here = not has_past and not draft.track(name).parent
        predecessors = _pair(lost if begins_here else [name if has_past else 0, *lost])
        if self._are_crossed(halves, 0, predecessors, first - 1):
            halves = Halves(halves.parted, halves.kept)
        has_future = not self._is_last_frame(last) and draft.is_seen_from(name, last + 1)
        daughters = [] if has_future else draft.daughters(name)
        successors = _pair([name, *found] if has_future else daughters + found)
        are_crossed = self._are_crossed(halves, -1, successors, last + 1)

        draft.put(name, halves.kept)
        other = draft.new_track(halves.parted)
        if begins_here and predecessors[0]:
            draft.join(predecessors[0], name)
            name = predecessors[0]
        if predecessors[1]:
            draft.join(predecessors[1], other)
            other = predecessors[1]
        if has_future:
            if successors[1]:
                draft.join(other, successors[1])
            if are_crossed:
                swap(draft, name, other, last + 1)
            return other
        for daughter in daughters:
            draft.remove_parent(daughter)
        if daughters and has_past and not predecessors[1]:  # the division came earlier than the tracker saw it
            draft.set_parent(other, name)
            (name,) = set(draft.daughters(name)) - {other}
        for half, successor in zip((name, other), successors[::-1] if are_crossed else successors, strict=True):
            if successor:
                draft.join(half, successor)
        return other

    def _are_crossed(self, halves: Halves, index: int, tracks: Sequence[int], frame: int) -> bool:
        """Whether two tracks fit the halves better in the other order, near this frame. Either track may be 0."""
        centres = np.array([halves.kept[index].centre_px, halves.parted[index].centre_px])
        straight = crossed = 0.0
        for side, name in enumerate(tracks):
            if name:
                distances = np.linalg.norm(centres - self._draft.centre_px(name, frame), axis=1)
                straight += distances[side]
                crossed += distances[1 - side]
        return crossed < straight

    def _loose_tracks(self, halves: Halves, is_before: bool) -> list[int]:
        """The tracks that end just before the halves without daughters, or start just after them, nearest first."""
        draft = self._draft
        index = 0 if is_before else -1
        frame = halves.kept[index].frame
        if is_before:
            rows = self._position.rows(max(0, frame - REACH_FRAMES), frame)
        else:
            rows = self._position.rows(frame + 1, min(frame + REACH_FRAMES, self._metadata.frontier) + 1)
        centres = np.array([halves.kept[index].centre_px, halves.parted[index].centre_px])
        distances = np.linalg.norm(rows.centre_px[:, None] - centres, axis=2).min(axis=1) if len(rows) else np.zeros(0)
        is_near = distances < REACH_DIAMETERS * self._position.scale_px(frame)
        near: list[int] = list(dict.fromkeys(rows.track_id[is_near][distances[is_near].argsort()].tolist()))
        if is_before:
            return [name for name in near if draft.last(name) < frame and not draft.daughters(name)]
        return [name for name in near if draft.first(name) > frame and not draft.track(name).parent]

    def _halves(
        self, name: int, frames: Sequence[int], seeds: Floats | None = None, missed_yx_px: Floats | None = None
    ) -> Halves:
        """Cut the outline in each frame where the cell is seen on its own. Each cut guides the next."""
        pairs = []
        for frame in frames:
            piece = self._piece(frame)
            row = int(piece.rows.track_id.searchsorted(name))
            points = _points_of(piece, [row])
            if piece.rows.estimated[row] or len(points) < 2 * FEWEST_POINTS:
                continue
            if seeds is None and missed_yx_px is not None:
                centre = points.mean(axis=0)
                missed = np.append(centre[:-2], missed_yx_px)
                seeds = np.array([2 * centre - missed, missed]) if (missed != centre).any() else None
            is_second = outlines.cut_in_two(points, seeds)
            if min(is_second.sum(), (~is_second).sum()) >= FEWEST_POINTS:
                pairs.append(self._marks(piece, row, [points[~is_second], points[is_second]]))
                seeds = np.array([mark.centre_px for mark in pairs[-1]])
        if not pairs:
            raise StreamtrackError(f"Track {name} has no outline of its own to split there. Choose another frame.")
        pairs.sort(key=lambda pair: pair[0].frame)
        return Halves([pair[0] for pair in pairs], [pair[1] for pair in pairs])

    def _separate_sharers(self, name: int, frames: Sequence[int]) -> int:
        """Where the tracker knew of two cells in one outline, give each its part. Returns the other's track, or 0."""
        partner = 0
        for frame in frames:
            piece = self._piece(frame)
            detections = piece.rows.detections[:, 0]
            (detection,) = detections[piece.rows.track_id == name]
            sharers = np.flatnonzero(detections == detection) if detection >= 0 else np.zeros(0, int)
            if len(sharers) < 2:
                if not partner:
                    return 0
                continue
            marks = self._marks(piece, sharers[0], [_points_of(piece, [row]) for row in sharers.tolist()])
            for sharer, mark in zip(piece.rows.track_id[sharers].tolist(), marks, strict=True):
                self._draft.put(sharer, [mark])
                partner = partner if sharer == name else sharer
        return partner

    def _union(self, piece: FrameSlice, names: list[int]) -> Mark | None:
        """The cell that these tracks make together in a frame, or None if neither is seen there."""
        rows = np.flatnonzero(np.isin(piece.rows.track_id, names))
        first_detection, second_detection = piece.rows.detections[rows, 0]
        if first_detection < 0 or first_detection != second_detection:
            rows = rows[~piece.rows.estimated[rows]]
        return self._marks(piece, rows[0], [_points_of(piece, rows.tolist())])[0] if len(rows) else None

    def _marks(self, piece: FrameSlice, row: int, cells: list[Floats]) -> list[Mark]:
        """A row for each array of points that came from `row`. In a run with masks, it is measured from the pixels."""
        found = piece.detections
        if found.masks is None:
            return [mark_of(piece.frame, points.mean(axis=0), np.cov(points.T), False) for points in cells]
        names = self._metadata.channels[: 0 if found.measures is None else found.measures.total.shape[1]]
        images = [self._read_image(piece.frame, channel) for channel in names]
        images = [image if image is not None and image.shape == piece.shape else None for image in images]
        tracked = images[self._metadata.tracked_channel] if images else None
        pixels = [np.ravel_multi_index(tuple(points.astype(int).T), piece.shape) for points in cells]
        score = np.append(found.score, UNSCORED)[piece.rows.detections[row, 0]]
        marks = []
        for cell in outlines.measured_cells(found, pixels, score, images, tracked):
            mark = mark_of(piece.frame, cell.centre_px[0], cell.covariance_px2[0], False)
            marks.append(replace(mark, outline=outlines.encode(cell)))
        return marks

    def _shared_frames(self, names: list[int], frame: int, until: int) -> list[int]:
        """The frames from `frame` to `until`, in that order, in which all these tracks live."""
        self._draft.require_committed(frame)
        first = max(map(self._draft.first, names))
        last = min(map(self._draft.last, names))
        if not self._metadata.finished:  # what follows the span must be committed, so that it can be linked
            last = min(last, self._metadata.frontier - 1)
        frames = list(range(max(first, min(frame, until)), min(last, max(frame, until)) + 1))
        if not frames:
            lives = " ".join(f"Track {name} lives in {self._draft.life(name)}." for name in names)
            raise StreamtrackError(f"{lives} Nothing can be changed in frame {frame}.")
        return frames[::-1] if until < frame else frames

    def _is_last_frame(self, frame: int) -> bool:
        return bool(frame >= self._metadata.frontier)

    def _piece(self, frame: int) -> FrameSlice:
        (piece,) = self._position.slices(masks=True, start=frame, stop=frame + 1)
        return piece


def _pair(tracks: list[int]) -> list[int]:
    """The first two tracks, with 0 for any that is lacking."""
    return [*tracks, 0, 0][:2]


def _points_of(piece: FrameSlice, rows: list[int]) -> Floats:
    """The pixels of some of a frame's rows. In a run without masks, points that fill their ellipses."""
    if piece.detections.masks is None:
        cells = piece.rows
        return np.vstack([outlines.points_of_ellipse(cells.centre_px[k], cells.covariance_px2[k]) for k in rows])
    values = np.arange(1, len(piece.rows) + 1, dtype=np.int32)
    return np.argwhere(np.isin(piece.paint(values), values[rows])).astype(float)
