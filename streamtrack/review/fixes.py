"""For a doubtful decision, the few edits that would put it right if it is wrong."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamtrack.columns import Floats
from streamtrack.ellipses import ellipse_area
from streamtrack.errors import StreamtrackError
from streamtrack.runs.corrections.corrected import CorrectedPosition
from streamtrack.runs.corrections.editor import Corrections, Trial, frames_in_words
from streamtrack.runs.corrections.overlay import Record
from streamtrack.updates import Rows

REACH_FRAMES = 6
REACH_DIAMETERS = 3.0
"""A fix involves only cells this near to the doubtful one."""
STRIP_FRAMES = 3
"""The film strip shows this many frames to each side. Only a track that it shows whole is offered for deletion."""
LONGEST_SPAN_FRAMES = 60
"""Of a split or a merge that is offered."""
AREA_STEP = 1.25
"""An outline that grows or shrinks by this factor in one step may have taken in a second cell, or released it."""
GAP_SIDES = 0.2
"""What a frame of a gap counts as, in sides of a square with the cell's area."""
FLOW_CELLS = 8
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


class Fix(NamedTuple):
    """One answer to a question of the queue."""

    key: str
    words: str
    edit: dict[str, Any]
    """As the page would send it: the name of a method of `Corrections` under "do", and its arguments."""
    others: list[int]
    """The further tracks that it involves."""


class Offer(NamedTuple):
    """A fix that has yet to be checked and given a key. Within a kind, the lowest cost comes first."""

    kind: str
    cost: float
    words: str
    edit: dict[str, Any]
    others: list[int]


class Sighting(NamedTuple):
    """A track's nearest row on one side of the doubtful step."""

    track: int
    frame: int
    centre_px: Floats
    area_px: float


@dataclass(frozen=True, eq=False)
class Step:
    """How one cell crosses from the frames before the doubt to those from it on. A loose end has only one side."""

    before: Sighting | None
    after: Sighting | None
    is_birth: bool = False

    @property
    def track(self) -> int:
        """The track to name in an edit of this step."""
        sighting = self.after or self.before
        assert sighting
        return sighting.track


def apply(corrections: Corrections, edit: dict[str, Any]) -> int | None:
    """Make an edit that is given as the page sends it."""
    arguments = {name: value for name, value in edit.items() if name != "do"}
    made: int | None = getattr(corrections, edit["do"])(**arguments)
    return made


def fixes_for(position: CorrectedPosition, records: Sequence[Record], kind: str, track: int, frame: int) -> list[Fix]:
    """The answers to one item of the queue, other than that it is right. Each of them can be made."""
    by_kind = defaultdict(list)
    for offer in _Neighbourhood(position, records, track, frame).offers(kind):
        by_kind[offer.kind].append(offer)
    trial = Trial(position)
    fixes = []
    for name, keys in KEYS.items():
        offers = {str(offer.edit): offer for offer in sorted(by_kind[name], key=lambda offer: offer.cost)}
        possible = (offer for offer in offers.values() if _is_possible(trial, offer))
        for key, offer in zip(keys, possible, strict=False):
            fixes.append(Fix(key, offer.words, offer.edit, offer.others))
    return fixes


def _is_possible(trial: Trial, offer: Offer) -> bool:
    if offer.kind in ("split", "merge", "earlier", "later"):  # slow to try, and offered only where they fit
        return True
    try:
        apply(trial, offer.edit)
    except StreamtrackError:
        return False
    return True


class _Neighbourhood:
    """The cells around one track, as they cross into one frame."""

    def __init__(self, position: CorrectedPosition, records: Sequence[Record], track: int, frame: int) -> None:
        self._position = position
        self._track = track
        self._frame = frame
        self._frontier: int = position.metadata().frontier
        self._records = {record.track_id: record for record in records}
        self._mothers = {record.parent_id for record in records}
        self._reach_px = REACH_DIAMETERS * position.scale_px(frame)
        self._rows = position.rows(max(0, frame - REACH_FRAMES), min(frame + REACH_FRAMES, self._frontier + 1))

    def offers(self, kind: str) -> Iterator[Offer]:
        """Every fix that fits the picture, for a doubt of this kind."""
        steps = self._steps()
        record = self._records.get(self._track)
        if kind == "division" and record:
            doubted = [
                step for step in steps if step.is_birth and step.before and step.before.track == record.parent_id
            ]
        else:
            doubted = [step for step in steps if step.track == self._track]
        others = [step for step in steps if step not in doubted]
        for step in doubted:
            for other in others:
                yield from self._exchanges(step, other)
                yield from self._divisions(step, other, others)
                yield from self._divisions(other, step, others)
                yield from self._mendings(step, other)
        if record and doubted:
            yield from self._of_division(record, doubted) if kind == "division" else self._of_track(record, kind)

    def _steps(self) -> list[Step]:
        """Those of the cells within reach. Their earlier places are moved along with the local flow."""
        rows = self._rows[~self._rows.estimated | (self._rows.detections[:, 0] >= 0)]
        rows = rows[np.isin(rows.track_id, list(self._records))]
        doubted = rows[rows.track_id == self._track]
        if not len(doubted):
            return []
        centre = doubted.centre_px[np.abs(doubted.frame - self._frame + 0.25).argmin()]
        near = rows.track_id[np.linalg.norm(rows.centre_px - centre, axis=1) < 2 * self._reach_px]
        rows = rows[np.isin(rows.track_id, near)]
        before = _sightings(rows[rows.frame < self._frame])
        after = _sightings(rows[rows.frame >= self._frame][::-1])
        flow_px = _local_flow(before, after, centre)
        for sightings in (before, after):
            for name, seen in sightings.items():
                sightings[name] = seen._replace(centre_px=seen.centre_px + (self._frame - seen.frame) * flow_px)
        steps = []
        for name in sorted({*before, *after}):
            record = self._records[name]
            if name in before and name in after:
                steps.append(Step(before[name], after[name]))
            elif name in before and self._last(name) < self._frame and name not in self._mothers:
                steps.append(Step(before[name], None))
            elif name in after and record.parent_id in before and record.first_frame <= self._frame:
                steps.append(Step(before[record.parent_id], after[name], is_birth=True))
            elif name in after and record.first_frame >= self._frame and not record.parent_id:
                steps.append(Step(None, after[name]))
        return steps

    def _exchanges(self, step: Step, other: Step) -> Iterator[Offer]:
        """The two cells get each other's past."""
        links = [(a.before, b.after, a.is_birth) for a, b in ((other, step), (step, other)) if a.before and b.after]
        lengths = [_distance(before, after) for before, after, _ in links]
        if not links or min(lengths) > self._reach_px:
            return
        words = ", and ".join(
            f"{self._named(after)} {'is born from' if is_birth else 'comes from'} {self._named(before)}"
            for before, after, is_birth in links
        )
        edit = {"do": "swap", "track": step.track, "other": other.track, "frame": self._frame}
        involved = [sighting.track for sighting in (other.before, other.after) if sighting]
        if other.before and other.after:
            yield Offer("swap", float(np.mean(lengths)), f"Swap: {words}", edit, involved)
        else:
            yield Offer("join", lengths[0], f"Join: {words}", edit, involved)

    def _divisions(self, mother: Step, daughter: Step, others: list[Step]) -> Iterator[Offer]:
        """One cell is the mother of the other, and of her own later part or else of a track that starts nearby."""
        if not mother.before or mother.is_birth or not daughter.after:
            return
        edit = {"do": "divide", "mother": mother.before.track, "daughter": daughter.track, "frame": self._frame}
        sisters = [mother.after] if mother.after else [s.after for s in others if s.after and not s.before]
        for sister in sisters:
            middle = (sister.centre_px + daughter.after.centre_px) / 2
            cost = math.dist(mother.before.centre_px, middle) + _distance(sister, daughter.after) / 2
            if sister is daughter.after or cost > self._reach_px:
                continue
            involved = [mother.before.track, daughter.track, sister.track]
            if mother.after:
                words = f"Division: {daughter.track} is born from {mother.track}"
                yield Offer("divide", cost, words, edit, involved)
            else:
                first, second = sorted(involved[1:])
                words = f"Division: {first} and {second} are born from {mother.track}"
                yield Offer("divide", cost, words, edit | {"daughter": first, "sister": second}, involved)

    def _mendings(self, step: Step, other: Step) -> Iterator[Offer]:
        """A track that ends or starts beside another was hidden in its outline, or is a piece of it."""
        if (step.before and step.after) or not other.before or not other.after or other.is_birth:
            return
        loose = step.before or step.after
        assert loose
        distance = _distance(loose, other.after if step.before else other.before)
        if distance > self._reach_px / 2:
            return
        growth = other.after.area_px / other.before.area_px
        if step.before and growth > AREA_STEP:
            yield from self._split(other.track, other.after.frame, 1, distance)
        elif step.after and growth < 1 / AREA_STEP:
            yield from self._split(other.track, other.before.frame, -1, distance)
        yield from self._merge(other.track, loose.track, distance)

    def _of_division(self, daughter: Record, births: list[Step]) -> Iterator[Offer]:
        mother = daughter.parent_id
        birth = daughter.first_frame
        for step in births:
            assert step.before and step.after
            edit = {"do": "join", "track": mother, "later": step.track}
            words = f"No division: {mother} goes on as {step.track}"
            yield Offer("join", _distance(step.before, step.after), words, edit, [])
        if len(births) != 2:
            return
        brief, lasting = sorted((step.track for step in births), key=self._last)
        if brief not in self._mothers:
            yield from self._merge(lasting, brief, 0)
        yield from self._split(mother, birth - 1, -1, 0)
        move = {"do": "move_division", "track": mother}
        if birth - 1 > self._records[mother].first_frame + 1:
            yield Offer("earlier", 0, "It divides a frame earlier", move | {"frame": birth - 1}, [])
        if birth < self._last(brief):
            yield Offer("later", 0, "It divides a frame later", move | {"frame": birth + 1}, [])

    def _of_track(self, record: Record, kind: str) -> Iterator[Offer]:
        name = record.track_id
        if kind == "link":
            yield Offer(
                "cut", 0, "Two different cells: cut here", {"do": "cut", "track": name, "frame": self._frame}, []
            )
        if kind == "end":
            words, reason = ("It did not die", "lost") if record.end_reason == "died" else ("It died", "died")
            yield Offer("fate", 0, words, {"do": "set_end", "track": name, "reason": reason}, [])
        is_shown_whole = max(self._frame - record.first_frame, self._last(name) - self._frame) <= STRIP_FRAMES
        if is_shown_whole and record.last_frame is not None and name not in self._mothers:
            yield Offer("delete", 0, f"No cell: delete {name}", {"do": "delete", "track": name}, [])

    def _split(self, name: int, frame: int, direction: int, cost: float) -> Iterator[Offer]:
        """Split from this frame, forwards or backwards, for as long as the outline stays large."""
        first, last = sorted([frame, frame + direction * LONGEST_SPAN_FRAMES])
        rows = self._position.rows(max(0, first), min(last, self._frontier) + 1)
        rows = rows[(rows.track_id == name) & ~rows.estimated][::direction]
        areas = ellipse_area(rows.covariance_px2)
        (drops,) = np.nonzero(areas[:-1] > AREA_STEP * areas[1:])
        if len(drops):
            until = int(rows.frame[drops[0]])
        elif direction > 0 and len(rows) and self._last(name) <= last:
            until = int(rows.frame[-1])
        else:
            return
        edit = {"do": "split", "track": name, "frame": frame, "until": until}
        yield Offer("split", cost, f"Split: {name} is two cells in {frames_in_words(frame, until)}", edit, [name])

    def _merge(self, name: int, piece: int, cost: float) -> Iterator[Offer]:
        """Merge a brief track into another, over all the frames that they share."""
        first = max(self._records[track].first_frame for track in (name, piece))
        last = min(self._last(name), self._last(piece))
        if first <= last and self._last(piece) - self._records[piece].first_frame < LONGEST_SPAN_FRAMES:
            edit = {"do": "merge", "track": name, "other": piece, "frame": first, "until": last}
            words = f"Merge: {piece} is a piece of {name} in {frames_in_words(first, last)}"
            yield Offer("merge", cost, words, edit, [name])

    def _named(self, sighting: Sighting) -> str:
        """A track's id, and the frame to look in if the strip does not reach it."""
        is_shown = abs(sighting.frame - self._frame) <= STRIP_FRAMES
        return f"{sighting.track}" if is_shown else f"{sighting.track} of frame {sighting.frame}"

    def _last(self, name: int) -> int:
        last = self._records[name].last_frame
        return self._frontier if last is None else last


def _sightings(rows: Rows) -> dict[int, Sighting]:
    """For each track, the row that comes last in `rows`."""
    columns = rows.track_id.tolist(), rows.frame.tolist(), rows.centre_px, ellipse_area(rows.covariance_px2).tolist()
    return {sighting.track: sighting for sighting in map(Sighting._make, zip(*columns, strict=True))}


def _local_flow(before: dict[int, Sighting], after: dict[int, Sighting], centre_px: Floats) -> Floats:
    """The median step in one frame of the cells nearest to a place. It is zero where they are too few to tell."""
    continuing = sorted(before.keys() & after.keys(), key=lambda name: math.dist(after[name].centre_px, centre_px))
    steps = [
        (after[name].centre_px - before[name].centre_px) / (after[name].frame - before[name].frame)
        for name in continuing[:FLOW_CELLS]
    ]
    return np.asarray(np.median(steps, axis=0)) if len(steps) > 2 else np.zeros_like(centre_px)


def _distance(one: Sighting, other: Sighting) -> float:
    """How far apart two sightings are. Frames in which a cell would have gone unseen add to it."""
    unseen_frames = max(0, abs(one.frame - other.frame) - 1)
    side_px = float(one.area_px ** (1 / len(one.centre_px)))
    return math.dist(one.centre_px, other.centre_px) + GAP_SIDES * side_px * unseen_frames
