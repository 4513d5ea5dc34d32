"""For a question of the queue, the few edits that would put it right if the tracker is wrong."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamtrack.ellipses import axes_from_covariance
from streamtrack.errors import StreamtrackError
from streamtrack.review.nearby_links import Seen, Step, distance_px, steps_around
from streamtrack.runs.corrections.corrected import CorrectedPosition
from streamtrack.runs.corrections.editor import Corrections, Trial, frames_in_words
from streamtrack.runs.corrections.merged_spans import AREA_STEP, LATE_FRAMES, LONGEST_SPAN_FRAMES, end_of_large_outline
from streamtrack.runs.corrections.overlay import Record

REACH_FRAMES = 6
REACH_DIAMETERS = 3.0
"""A fix involves only cells this near to the one that is asked about."""
STRIP_FRAMES = 3
"""The film strip shows this many frames to each side. Only a track that it shows whole is offered for deletion."""
PIECES_APART = 1.5
"""Two pieces of a cell are at most this many times as far apart as they would be if they touched end to end."""
KEYS = {
    "join": ["1", "2"],
    "divide": ["3", "4"],
    "swap": ["5", "6"],
    "split": ["7"],
    "merge": ["8"],
    "cut": ["9"],
    "earlier": ["<"],
    "later": [">"],
    "fate": ["d"],
    "delete": ["DELETE"],
}
"""A key means the same kind of fix on every item. A second key is for the second best. Capitals stand for Shift."""
UNTRIED_KINDS = ("split", "merge", "earlier", "later")
"""The kinds of edit that are slow to try. They are offered only where they fit."""
PageEdit = dict[str, Any]
"""An edit as the page sends it: the name of a method of `Corrections` under "do", and that method's arguments."""


class Fix(NamedTuple):
    """One answer to a question of the queue."""

    key: str
    words: str
    edit: PageEdit
    others: list[int]
    """The further tracks that it involves."""


class _Offer(NamedTuple):
    """A fix that has yet to be checked and given a key. Within a kind, the lowest cost comes first."""

    kind: str
    cost: float
    words: str
    edit: PageEdit
    others: list[int]


def apply(corrections: Corrections, edit: PageEdit) -> int | None:
    """Make an edit that is given as the page sends it. Returns the id of the track that results, if there is one."""
    arguments = {name: value for name, value in edit.items() if name != "do"}
    track_id: int | None = getattr(corrections, edit["do"])(**arguments)
    return track_id


def fixes_for(position: CorrectedPosition, records: Sequence[Record], kind: str, track: int, frame: int) -> list[Fix]:
    """The answers to one question of the queue, other than that it is right."""
    by_kind = defaultdict(list)
    for offer in _Neighbourhood(position, records, track, frame).offers(kind):
        by_kind[offer.kind].append(offer)
    trial = Trial(position)
    fixes = []
    for fix_kind, keys in KEYS.items():
        cheapest_first = sorted(by_kind[fix_kind], key=lambda offer: offer.cost)
        distinct = {str(offer.edit): offer for offer in cheapest_first}
        possible = (offer for offer in distinct.values() if _is_possible(trial, offer))
        for key, offer in zip(keys, possible, strict=False):
            fixes.append(Fix(key, offer.words, offer.edit, offer.others))
    return fixes


def _is_possible(trial: Trial, offer: _Offer) -> bool:
    if offer.kind in UNTRIED_KINDS:
        return True
    try:
        apply(trial, offer.edit)
    except StreamtrackError:
        return False
    return True


class _Neighbourhood:
    """The cells around one track as they cross into one frame, and the fixes that they allow."""

    def __init__(self, position: CorrectedPosition, records: Sequence[Record], track: int, frame: int) -> None:
        self._position = position
        self._track = track
        self._frame = frame
        self._frontier = position.metadata().frontier
        self._records = {record.track_id: record for record in records}
        self._mothers = {record.parent_id for record in records}
        self._reach_px = REACH_DIAMETERS * position.scale_px(frame)

    def offers(self, kind: str) -> Iterator[_Offer]:
        """Every fix that fits the picture, for a question of this kind."""
        record = self._records.get(self._track)
        if not record:
            return
        start = max(0, self._frame - REACH_FRAMES)
        stop = min(self._frame + REACH_FRAMES, self._frontier + 1)
        rows = self._position.rows(start, stop)
        steps = steps_around(rows, self._records, self._track, self._frame, 2 * self._reach_px)
        if kind == "division":
            asked = [step for step in steps if step.is_birth and step.before and step.before.track == record.parent_id]
        else:
            asked = [step for step in steps if step.track == self._track]
        neighbours = [step for step in steps if step not in asked]
        starts = [step.after for step in neighbours if step.after and not step.before]
        for step in asked:
            for neighbour in neighbours:
                yield from self._exchanges(step, neighbour)
                yield from self._divisions(step, neighbour, starts)
                yield from self._divisions(neighbour, step, starts)
                yield from self._outline_fixes(step, neighbour)
        if asked and kind == "division":
            yield from self._of_division(record, asked)
        elif asked:
            yield from self._of_track(record, kind)

    def _exchanges(self, step: Step, neighbour: Step) -> Iterator[_Offer]:
        """The two cells get each other's past. That is a join if it only ties up a loose end, and else a swap."""
        lengths_px = []
        phrases = []
        for past, future in ((neighbour, step), (step, neighbour)):
            if past.before and future.after:
                lengths_px.append(distance_px(past.before, future.after))
                relation = "born from" if past.is_birth else "from"
                phrases.append(f"{self._named(future.after)} {relation} {self._named(past.before)}")
        if not lengths_px or min(lengths_px) > self._reach_px:
            return
        if step.is_birth and not neighbour.before:
            phrases.append(f"in place of {step.track}")
        words = ", ".join(phrases)
        edit = {"do": "swap", "track": step.track, "other": neighbour.track, "frame": self._frame}
        involved = [seen.track for seen in (neighbour.before, neighbour.after) if seen]
        if step.is_birth or (neighbour.before and neighbour.after):
            yield _Offer("swap", float(np.mean(lengths_px)), f"Swap: {words}", edit, involved)
        else:
            yield _Offer("join", lengths_px[0], f"Join: {words}", edit, involved)

    def _divisions(self, mother: Step, daughter: Step, starts: list[Seen]) -> Iterator[_Offer]:
        """One cell is the mother of the other, and of her own later part or else of a track that starts nearby."""
        if not mother.before or mother.is_birth or not daughter.after:
            return
        edit = {"do": "divide", "mother": mother.before.track, "daughter": daughter.track, "frame": self._frame}
        for sister in [mother.after] if mother.after else starts:
            middle_px = (sister.centre_px + daughter.after.centre_px) / 2
            cost = math.dist(mother.before.centre_px, middle_px) + distance_px(sister, daughter.after) / 2
            if sister is daughter.after or cost > self._reach_px:
                continue
            involved = [mother.before.track, daughter.track, sister.track]
            if mother.after:
                words = f"Division: {daughter.track} is born from {mother.track}"
                yield _Offer("divide", cost, words, edit, involved)
            else:
                first, second = sorted(involved[1:])
                words = f"Division: {first} and {second} are born from {mother.track}"
                yield _Offer("divide", cost, words, edit | {"daughter": first, "sister": second}, involved)

    def _outline_fixes(self, step: Step, neighbour: Step) -> Iterator[_Offer]:
        """A track that ends or starts beside another was hidden in its outline, or is a piece of it."""
        if (step.before and step.after) or not neighbour.before or not neighbour.after or neighbour.is_birth:
            return
        loose_end = step.before or step.after
        assert loose_end
        cost = distance_px(loose_end, neighbour.after if step.before else neighbour.before)
        if cost > self._reach_px / 2:
            return
        growth = neighbour.after.area_px / neighbour.before.area_px
        if step.before and growth > AREA_STEP:
            yield from self._split(neighbour.track, neighbour.after.frame, 1, cost)
        elif step.after and growth < 1 / AREA_STEP:
            yield from self._split(neighbour.track, neighbour.before.frame, -1, cost)
        yield from self._merge(neighbour.track, loose_end.track, cost)

    def _of_division(self, daughter: Record, births: list[Step]) -> Iterator[_Offer]:
        """The division did not happen, or happened in another frame."""
        mother = daughter.parent_id
        birth = daughter.first_frame
        for step in births:
            assert step.before and step.after
            edit = {"do": "join", "track": mother, "later": step.track}
            words = f"No division: {mother} goes on as {step.track}"
            yield _Offer("join", distance_px(step.before, step.after), words, edit, [])
        if len(births) != 2:
            return
        brief, lasting = sorted((step.track for step in births), key=self._last)
        if brief not in self._mothers:
            yield from self._merge(lasting, brief, 0)
        # A young cell grows in steps too, so a long stretch is no sign of a division that was seen late.
        yield from self._split(mother, birth - 1, -1, 0, most_frames=LATE_FRAMES)
        move = {"do": "move_division", "track": mother}
        if birth - 1 > self._records[mother].first_frame + 1:
            yield _Offer("earlier", 0, "It divides a frame earlier", move | {"frame": birth - 1}, [])
        if birth < self._last(brief):
            yield _Offer("later", 0, "It divides a frame later", move | {"frame": birth + 1}, [])

    def _of_track(self, record: Record, kind: str) -> Iterator[_Offer]:
        """The fixes that involve no other track."""
        track = record.track_id
        if kind == "link":
            cut = {"do": "cut", "track": track, "frame": self._frame}
            yield _Offer("cut", 0, "Two different cells: cut here", cut, [])
        if kind == "end" and record.end_reason == "died":
            yield _Offer("fate", 0, "It did not die", {"do": "set_end", "track": track, "reason": "lost"}, [])
        elif kind == "end":
            yield _Offer("fate", 0, "It died", {"do": "set_end", "track": track, "reason": "died"}, [])
        is_shown_whole = max(self._frame - record.first_frame, self._last(track) - self._frame) <= STRIP_FRAMES
        if is_shown_whole and record.last_frame is not None and track not in self._mothers:
            delete = {"do": "delete", "track": track, "undo_division": True}
            yield _Offer("delete", 0, f"No cell: delete {track}", delete, [])

    def _split(
        self, track: int, frame: int, direction: int, cost: float, most_frames: int = LONGEST_SPAN_FRAMES
    ) -> Iterator[_Offer]:
        """Split from this frame, forwards (1) or backwards (-1), for as long as the outline stays large."""
        until = end_of_large_outline(self._position, track, frame, direction)
        if until is None or abs(until - frame) > most_frames:
            return
        edit = {"do": "split", "track": track, "frame": frame, "until": until}
        yield _Offer("split", cost, f"Split: {track} is two cells in {frames_in_words(frame, until)}", edit, [track])

    def _merge(self, track: int, piece: int, cost: float) -> Iterator[_Offer]:
        """Merge a brief track into another, over all the frames that they share."""
        first = max(self._records[track].first_frame, self._records[piece].first_frame)
        last = min(self._last(track), self._last(piece))
        is_brief = self._last(piece) - self._records[piece].first_frame < LONGEST_SPAN_FRAMES
        if first <= last and is_brief and self._stay_together(track, piece, first, last):
            edit = {"do": "merge", "track": track, "other": piece, "frame": first, "until": last}
            words = f"Merge: {piece} is a piece of {track} in {frames_in_words(first, last)}"
            yield _Offer("merge", cost, words, edit, [track])

    def _stay_together(self, track: int, other: int, first: int, last: int) -> bool:
        """Whether two tracks are near enough to be pieces of one cell, in every frame from `first` to `last`."""
        rows = self._position.rows(first, last + 1)
        pair = [rows[rows.track_id == track_id] for track_id in (track, other)]
        if len(pair[0]) != len(pair[1]):  # an edit has come between the readings of the tracks and of the rows
            return False
        touching_px = sum(axes_from_covariance(cell.covariance_px2)[0] / 2 for cell in pair)
        apart_px = np.linalg.norm(pair[0].centre_px - pair[1].centre_px, axis=1)
        return bool((apart_px < PIECES_APART * touching_px).all())

    def _named(self, seen: Seen) -> str:
        """A track's id, and the frame to look in if the strip does not reach it."""
        is_shown = abs(seen.frame - self._frame) <= STRIP_FRAMES
        return f"{seen.track}" if is_shown else f"{seen.track} of frame {seen.frame}"

    def _last(self, track: int) -> int:
        """A track's last committed frame."""
        last_frame = self._records[track].last_frame
        return self._frontier if last_frame is None else last_frame
