"""Detections in, lineage out: one call per frame, over a rolling window."""

from dataclasses import replace

import numpy as np

from streamtrack.columns import Bools, Floats, State, prefixed, section
from streamtrack.detections import Detections
from streamtrack.ellipses import equivalent_diameter
from streamtrack.errors import StreamtrackError
from streamtrack.linking.choice import Clock, choose, pose
from streamtrack.linking.events import Announcements, announce
from streamtrack.linking.hypotheses import Joins, Proposer
from streamtrack.linking.lineage import boundaries, imagine, rows_after
from streamtrack.linking.motion import Motion
from streamtrack.linking.nodes import NONE, Nodes
from streamtrack.linking.tracklets import match
from streamtrack.linking.weights import PlainWeights, Weights
from streamtrack.settings import Settings
from streamtrack.updates import Rows, Update


class Linker:
    """Memory holds the window only. The same detections always give the same lineage."""

    def __init__(self, settings: Settings | None = None, weights: Weights | None = None) -> None:
        self.settings = settings or Settings()
        self._weights = weights or PlainWeights()
        self._clock, self._motion = Clock(), Motion()
        self._next_track_id = self._next_event_id = 1
        self._joins = Joins.none()
        self._begin(Detections.from_points(np.zeros((0, 2)), 1))

    @property
    def next_frame(self) -> int:
        return self._clock.newest + 1

    @property
    def diameter_px(self) -> float | None:
        return self._motion.diameter_px or None

    def step(self, detections: Detections, frame: int | None = None) -> Update:
        """Add the next frame. Frame numbers that are left out count as frames in which nothing was seen."""
        frame = self.next_frame if frame is None else int(frame)
        if frame < self.next_frame:
            raise StreamtrackError(f"Frame {frame} came when {self.next_frame} or a later one was due.")
        if self._clock.first < 0:
            self._begin(detections)
            self._clock = replace(self._clock, first=frame)
        elif (detections.shape or (), detections.centre_px.shape[1]) != (self._shape, len(self._drift_px)):
            raise StreamtrackError(
                f"Frame {frame} has shape {detections.shape} and {detections.centre_px.shape[1]} axes, but the "
                f"frames before it had {self._shape or None} and {len(self._drift_px)}. Track each size as its own run."
            )
        log_unseen = self._clock.log_unseen + self._motion.log_missed(len(detections), self._weights.miss_rate)
        if len(detections):
            self._add(detections, frame, log_unseen)
        self._clock = replace(self._clock, newest=frame, log_unseen=log_unseen)
        return self._advance(max(self._clock.frontier, frame - self.settings.delay_frames), final=False)

    def finish(self) -> Update:
        """Commit everything. Should more frames come after all, the tracks of the last frame go on."""
        return self._advance(self._clock.newest, final=True)

    def state(self) -> State:
        """A copy of all that the linker remembers."""
        parts = {
            "clock": self._clock,
            "motion": self._motion,
            "nodes": self._nodes,
            "joins": self._joins,
            "standing": self._standing,
            "edge": self._frontier_rows,
        }
        state = {
            "next_ids": np.array([self._next_track_id, self._next_event_id]),
            "drift_px": self._drift_px.copy(),
            "shape": np.array(self._shape, np.int64),
        }
        for name, part in parts.items():
            state |= prefixed(name, {field: np.array(value) for field, value in vars(part).items()})
        return state

    def restore(self, state: State) -> None:
        state = {name: array.copy() for name, array in state.items()}
        self._clock = Clock(**{name: value.item() for name, value in section("clock", state).items()})
        self._motion = Motion(**{name: value.item() for name, value in section("motion", state).items()})
        self._nodes, self._joins = Nodes(**section("nodes", state)), Joins(**section("joins", state))
        self._standing = Announcements(**section("standing", state))
        self._frontier_rows = Rows(**section("edge", state))
        self._next_track_id, self._next_event_id = state["next_ids"].tolist()
        self._drift_px, self._shape = state["drift_px"], tuple(state["shape"].tolist())

    def _begin(self, like: Detections) -> None:
        """Make the empty tables, now that the number of axes is known."""
        self._shape = like.shape or ()
        self._drift_px = np.zeros(like.centre_px.shape[1])
        self._nodes = Nodes.arrive(like, 0, 0)[:0]
        self._frontier_rows = rows_after(self._nodes, NONE)
        self._standing = Announcements.of(self._nodes, self._joins, np.zeros(0))

    def _add(self, detections: Detections, frame: int, log_unseen: float) -> None:
        """Grow the tracklets, and propose joins for the starts that remain."""
        nodes, settings, weights = self._nodes, self.settings, self._weights
        diameters = equivalent_diameter(detections.area_px, len(self._drift_px))
        motion = self._motion.with_sizes(diameters, settings.diameter_px)
        new = Nodes.arrive(detections, frame, len(nodes))
        new.position_px[:] -= self._drift_px
        new.log_unseen[:] = log_unseen
        new.doubt[:] = weights.doubt(new, motion)

        oldest = nodes.first_of(max(frame - 1 - settings.max_gap_frames, self._clock.frontier))
        if oldest < len(nodes):
            last = nodes.first_of(int(nodes.frame[-1]))
            matching = match(nodes[last:], new, motion, settings.max_step_diameters)
            motion, self._drift_px = matching.motion, self._drift_px + matching.drift_px
            # Across a blank frame the old ends already have hypotheses, or may be judged false.
            safe = matching.safe & (nodes.frame[-1] == frame - 1)
            old, young = matching.old[safe] + last, matching.new[safe]
            nodes.continued[old] = True
            new.before[young], new.head[young] = old, nodes.head[old]
            new.doubt[young] += nodes.doubt[old]

        ends = np.flatnonzero(~nodes.continued[oldest:] & ~nodes.dropped[oldest:]) + oldest
        starts = np.flatnonzero(new.before == NONE) + len(nodes)
        self._nodes = Nodes.concat([nodes, new])
        proposer = Proposer(self._nodes, motion, weights, self._clock.log_unseen, settings.max_step_diameters)
        self._joins = proposer.extend(self._joins, ends, starts)
        self._motion = motion

    def _advance(self, frontier: int, final: bool) -> Update:
        """Solve the window, and commit it up to and including the frame `frontier`."""
        nodes, joins, clock, settings = self._nodes, self._joins, self._clock, self.settings
        motion = self._motion if self._motion.diameter_px else Motion(diameter_px=1)
        problem = pose(nodes, joins, clock, motion, self._weights, settings.max_gap_frames)
        choice = choose(problem, len(nodes), settings.solver_work)
        fresh = nodes.first_of(clock.frontier + 1)
        imagined, self._next_track_id = imagine(nodes, joins, choice, fresh, self._next_track_id)

        # A frame's rows depend on every join that reaches or crosses it: those from earlier frames.
        due = nodes.frame[joins.end] < frontier
        events, self._standing, self._next_event_id = announce(
            imagined, joins, choice, due, self._standing, self._next_event_id
        )
        rows = rows_after(imagined, clock.frontier)
        split = int(rows.frame.searchsorted(frontier, "right"))
        settled = Rows.concat([self._frontier_rows, rows[:split]])
        started, ended = boundaries(settled, clock.frontier, frontier, clock.first, self._inner(motion), final)
        self._frontier_rows = settled[int(settled.frame.searchsorted(frontier)) :]

        self._settle(imagined, choice.joined & due, fresh, frontier)
        self._clock = replace(clock, frontier=frontier)
        drift = tuple(self._drift_px.tolist())
        return Update(
            clock.newest, frontier, rows[:split], rows[split:], started, ended, tuple(events), drift, choice.fallback
        )

    def _settle(self, imagined: Nodes, committed: Bools, fresh: int, frontier: int) -> None:
        """Write the committed part of the choice into the nodes, and forget what is no longer needed."""
        nodes, joins = self._nodes, self._joins
        stop = nodes.first_of(frontier + 1)
        nodes.track_id[fresh:stop] = imagined.track_id[fresh:stop]
        nodes.parent_id[fresh:stop] = imagined.parent_id[fresh:stop]
        nodes.dropped[:] |= imagined.dropped & (nodes.head < stop)
        reached = np.concatenate([joins.first[committed], joins.second[committed]])
        reached = reached[reached != NONE]
        nodes.before[reached], nodes.sister[reached] = imagined.before[reached], imagined.sister[reached]
        nodes.confidence[reached] = imagined.confidence[reached]

        free = np.append((nodes.before == NONE) & (nodes.frame > frontier), True)  # NONE reads the spare True
        open_end = (nodes.frame >= frontier) & ~nodes.dropped
        old = nodes.first_of(frontier - self.settings.max_gap_frames)
        self._joins = joins[open_end[joins.end] & free[joins.first] & free[joins.second]].shifted(old)
        self._nodes = nodes.without_first(old)

    def _inner(self, motion: Motion) -> tuple[Floats, Floats]:
        if not self._shape:
            return np.full(2, -np.inf), np.full(2, np.inf)
        margin = np.full(2, motion.diameter_px * (0.5 + 2 * motion.step))
        return margin, np.array(self._shape[-2:]) - 1 - margin
