"""Corrections that change outlines over a span of frames: splitting, merging, and moving a division."""

from collections.abc import Sequence

import numpy as np

from streamtrack.columns import Floats
from streamtrack.errors import StreamtrackError
from streamtrack.runs.corrections.corrected import CorrectedPosition
from streamtrack.runs.corrections.draft import Draft
from streamtrack.runs.corrections.edited_tracks import Mark
from streamtrack.runs.corrections.outline_cutter import Halves, OutlineCutter, ReadImage
from streamtrack.runs.corrections.relinking import swap, undo_lone_birth

REACH_FRAMES = 3
REACH_DIAMETERS = 1.5
"""A track that ends or starts this near to a split is taken for the cell that was hidden in it."""


class Reshaper:
    """Makes one such correction in a draft. It reads the outlines as they were before the draft."""

    def __init__(self, position: CorrectedPosition, draft: Draft, read_image: ReadImage | None) -> None:
        self._position = position
        self._draft = draft
        self._cutter = OutlineCutter(position, read_image)
        self._metadata = position.metadata()

    def split(self, track_id: int, frame: int, until: int, missed_yx_px: Floats | None) -> int:
        """Split a track's outline in two, and link the new cell to the tracks around it. Returns the new cell's track.

        `missed_yx_px` is a place in one of the two cells in `frame`.
        """
        frames = self._shared_frames([track_id], frame, until)
        if self._cutter.shares(track_id, frames[0]):
            return self._separate_sharers(track_id, frames)
        halves = self._halves(track_id, frames, missed_yx_px=missed_yx_px)
        lost = self.lost_before([halves.kept[0], halves.parted[0]])
        appearing = self.appearing_after([halves.kept[-1], halves.parted[-1]])
        return self._replace_by(track_id, halves, lost, appearing)

    def split_off(self, track_id: int, frame: int, missed_yx_px: Floats) -> Mark:
        """Split a track's outline in one frame. The cell at this place is returned, and the track keeps the other."""
        halves = self._halves(track_id, [frame], missed_yx_px=missed_yx_px)
        self._draft.put(track_id, halves.kept)
        return halves.parted[0]

    def share_out(self, mother: int, birth: int, daughters: list[int]) -> list[int]:
        """Split the rows that a mother has from `birth` on between two later tracks. Returns their new ids."""
        draft = self._draft
        seeds_px = np.array([draft.centre_px(daughter, birth) for daughter in daughters])
        halves = self._cutter.halves(mother, range(draft.last(mother), birth - 1, -1), seeds_px)
        draft.take_out(mother, birth, draft.last(mother))
        if not halves.kept:
            return daughters
        newborns = [draft.new_track(half) for half in halves]
        for newborn, daughter in zip(newborns, daughters, strict=True):
            draft.join(newborn, daughter)
        return newborns

    def merge(self, track_id: int, piece_id: int, frame: int, until: int) -> int:
        """Give a track the pixels of the track `piece_id`. Returns the track that has the merged cell.

        Merging sisters from their birth on moves their division to where they part, or undoes it if they never do.
        """
        if track_id == piece_id:
            raise StreamtrackError(f"Track {track_id} cannot be merged with itself. Choose another.")
        draft = self._draft
        frames = sorted(self._shared_frames([track_id, piece_id], frame, until))
        mother = draft.track(track_id).parent
        piece_mother = draft.track(piece_id).parent
        are_newborn_sisters = mother and mother == piece_mother and frames[0] == draft.first(track_id)
        unions = [self._cutter.union([track_id, piece_id], merged_frame) for merged_frame in frames]
        merged = [mark for mark in unions if mark]
        if merged:
            draft.put(track_id, merged)
        ends_here = draft.last(track_id) == frames[-1] and not draft.daughters(track_id)
        rest_of_piece = draft.take_out(piece_id, frames[0], frames[-1])
        if piece_mother:
            undo_lone_birth(draft, piece_mother)
        if are_newborn_sisters:
            track_id = mother
        if rest_of_piece and ends_here and not self._is_last_frame(frames[-1]):
            draft.join(track_id, rest_of_piece)
        elif rest_of_piece and are_newborn_sisters:
            draft.set_parent(rest_of_piece, track_id)
        return track_id

    def move_division(self, track_id: int, frame: int) -> int:
        """Make `frame` the daughters' first, in the nearer of a track's birth and its division. Returns the mother."""
        draft = self._draft
        draft.require_committed(frame)
        mothers = [mother for mother in (draft.track(track_id).parent, track_id) if mother and draft.daughters(mother)]
        if not mothers:
            raise StreamtrackError(f"Track {track_id} has no mother and no daughters, so there is no division to move.")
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
        if not draft.is_seen_before(mother, frame):
            raise StreamtrackError(f"Track {mother} is not seen before frame {frame}. Choose a later frame.")
        for daughter in daughters:
            draft.remove_parent(daughter)
        draft.divide(mother, self.share_out(mother, frame, daughters), frame)
        return mother

    def lost_before(self, cells: Sequence[Mark]) -> list[int]:
        """The tracks that end without daughters beside some cells of one frame, and just before it. Nearest first."""
        draft = self._draft
        frame = cells[0].frame
        near = self._tracks_near(cells, max(0, frame - REACH_FRAMES), frame)
        return [track_id for track_id in near if draft.last(track_id) < frame and not draft.daughters(track_id)]

    def appearing_after(self, cells: Sequence[Mark]) -> list[int]:
        """The tracks that start without a mother beside some cells of one frame, and just after it. Nearest first."""
        draft = self._draft
        frame = cells[0].frame
        near = self._tracks_near(cells, frame + 1, min(frame + REACH_FRAMES, self._metadata.frontier) + 1)
        return [track_id for track_id in near if draft.first(track_id) > frame and not draft.track(track_id).parent]

    def _replace_by(self, track_id: int, halves: Halves, lost: list[int], appearing: list[int]) -> int:
        """Put the halves in a track's place, and link each to what comes before and after it. Returns the new cell.

        `lost` are the tracks that end just before the halves, and `appearing` those that start just after them.
        """
        draft = self._draft
        first = halves.kept[0].frame
        last = halves.kept[-1].frame
        has_past = draft.is_seen_before(track_id, first)
        has_future = not self._is_last_frame(last) and draft.is_seen_from(track_id, last + 1)
        begins_here = not has_past and not draft.track(track_id).parent
        daughters = [] if has_future else draft.daughters(track_id)
        predecessors = _pair(lost if begins_here else [track_id if has_past else 0, *lost])
        successors = _pair([track_id, *appearing] if has_future else daughters + appearing)
        if self._are_crossed(halves.kept[0], halves.parted[0], predecessors, first - 1):
            halves = Halves(halves.parted, halves.kept)
        are_successors_crossed = self._are_crossed(halves.kept[-1], halves.parted[-1], successors, last + 1)

        draft.put(track_id, halves.kept)
        second_id = draft.new_track(halves.parted)
        if begins_here and predecessors[0]:
            draft.join(predecessors[0], track_id)
            track_id = predecessors[0]
        if predecessors[1]:
            draft.join(predecessors[1], second_id)
            second_id = predecessors[1]

        if has_future:
            if successors[1]:
                draft.join(second_id, successors[1])
            if are_successors_crossed:
                swap(draft, track_id, second_id, last + 1)
            return second_id
        for daughter in daughters:
            draft.remove_parent(daughter)
        if daughters and has_past and not predecessors[1]:  # the division came earlier than the tracker saw it
            draft.set_parent(second_id, track_id)
            (track_id,) = set(draft.daughters(track_id)) - {second_id}
        if are_successors_crossed:
            successors.reverse()
        for half, successor in zip((track_id, second_id), successors, strict=True):
            if successor:
                draft.join(half, successor)
        return second_id

    def _are_crossed(self, kept: Mark, parted: Mark, track_ids: Sequence[int], frame: int) -> bool:
        """Whether two tracks fit two halves better in the other order, near this frame. Either id may be 0."""
        centres_px = np.array([kept.centre_px, parted.centre_px])
        straight_px = crossed_px = 0.0
        for side, track_id in enumerate(track_ids):
            if track_id:
                distances_px = np.linalg.norm(centres_px - self._draft.centre_px(track_id, frame), axis=1)
                straight_px += distances_px[side]
                crossed_px += distances_px[1 - side]
        return crossed_px < straight_px

    def _tracks_near(self, cells: Sequence[Mark], start: int, stop: int) -> list[int]:
        """The tracks that come within reach of these cells in the frames from `start` up to `stop`, nearest first."""
        rows = self._position.rows(start, stop)
        if not len(rows):
            return []
        centres_px = np.array([cell.centre_px for cell in cells])
        distances_px = np.linalg.norm(rows.centre_px[:, None] - centres_px, axis=2).min(axis=1)
        is_near = distances_px < REACH_DIAMETERS * self._position.scale_px(cells[0].frame)
        nearest_first = rows.track_id[is_near][distances_px[is_near].argsort()]
        return list(dict.fromkeys(nearest_first.tolist()))

    def _halves(self, track_id: int, frames: Sequence[int], missed_yx_px: Floats | None) -> Halves:
        halves = self._cutter.halves(track_id, frames, missed_yx_px=missed_yx_px)
        if not halves.kept:
            raise StreamtrackError(f"Track {track_id} has no outline of its own to split there. Choose another frame.")
        return halves

    def _separate_sharers(self, track_id: int, frames: Sequence[int]) -> int:
        """Where the tracker knew of two cells in one outline, give each its part. Returns the second cell's track."""
        partner = 0
        for frame in frames:
            for sharer, mark in self._cutter.shares(track_id, frame).items():
                self._draft.put(sharer, [mark])
                if sharer != track_id:
                    partner = sharer
        return partner

    def _shared_frames(self, track_ids: list[int], frame: int, until: int) -> list[int]:
        """The frames from `frame` to `until`, in that order, in which all these tracks live."""
        draft = self._draft
        draft.require_committed(frame)
        first = max(min(frame, until), *map(draft.first, track_ids))
        last = min(max(frame, until), *map(draft.last, track_ids))
        if not self._metadata.finished:  # what follows the span must be committed, so that it can be linked
            last = min(last, self._metadata.frontier - 1)
        frames = list(range(first, last + 1))
        if not frames:
            lives = " ".join(f"Track {track_id} lives in {draft.life(track_id)}." for track_id in track_ids)
            raise StreamtrackError(f"{lives} Nothing can be changed in frame {frame}.")
        return frames[::-1] if until < frame else frames

    def _is_last_frame(self, frame: int) -> bool:
        return frame >= self._metadata.frontier


def _pair(track_ids: list[int]) -> list[int]:
    """The first two tracks, with 0 for any that is lacking."""
    return [*track_ids, 0, 0][:2]
