"""Detections in, lineage out: one call per frame, over a rolling window."""

import operator
from functools import partial

import numpy as np

from streamtrack.columns import Floats, State, prefixed, section
from streamtrack.detections import Detections
from streamtrack.ellipses import equivalent_diameter
from streamtrack.errors import StreamtrackError
from streamtrack.linking import tracks
from streamtrack.linking.boundaries import Fates, find_boundaries
from streamtrack.linking.events import Announcements, announce
from streamtrack.linking.history import History, HistoryReplay
from streamtrack.linking.jumps import JumpCheck, JumpSum
from streamtrack.linking.learned.method import LearnedMethod
from streamtrack.linking.limits import check_limits
from streamtrack.linking.method import Method
from streamtrack.linking.nodes import NONE
from streamtrack.linking.paper import PaperMethod
from streamtrack.linking.rows import rows_after
from streamtrack.linking.voxels import in_voxels, isotropic_detections, isotropic_rows, voxel_scale
from streamtrack.linking.weights import LinkWeights, shipped_weights
from streamtrack.linking.window import Window
from streamtrack.settings import Settings
from streamtrack.updates import Rows, Update

NEARLY_BLANK_SHARE = 0.4
FEWEST_TO_MISS = 8
"""A frame is nearly blank if it shows under that share of the cells before it, and those were at least so many."""
STATE_VERSION = 5
"""Raise it whenever an array of the state changes its meaning or its columns. Stored runs are then rebuilt."""


class Linker:
    """Builds a cell lineage from detections, one frame at a time.

    Call `step` with the `Detections` of each frame, and `finish` after the last. Each call returns an `Update`.
    The newest `settings.delay_frames` frames are provisional, and what is older is committed for good.
    Memory holds only those frames, and the same detections always give the same lineage.
    """

    _window: Window
    _jumps: JumpSum
    _frontier_rows: Rows
    _open_divisions: Announcements

    def __init__(
        self, settings: Settings | None = None, weights: LinkWeights | None = None, method: Method | None = None
    ) -> None:
        self.settings = (settings or Settings()).in_pixels()
        self._method = method or _method_for(self.settings, weights)
        self._voxel_depth = self.settings.calibration.voxel_depth or 1.0
        self._next_track_id = 1
        self._next_event_id = 1
        self._begin(Detections.from_points(np.zeros((0, 2)), 1))

    @property
    def next_frame(self) -> int:
        """The number that the next frame gets, unless it is given a later one."""
        return self._window.clock.newest + 1

    @property
    def diameter_px(self) -> float | None:
        """The width of a typical cell, or None before any has been seen."""
        return self._window.motion.diameter_px or None

    def step(
        self,
        detections: Detections,
        frame: int | None = None,
        time_s: float | None = None,
        confirms_jump: JumpCheck | None = None,
    ) -> Update:
        """Add the next frame, and return what that changes.

        Frame numbers that are left out count as frames that were never taken. `time_s` is the frame's timestamp.
        If the cells suggest that the whole field has jumped, `confirms_jump` is asked whether it has.
        """
        self._add_frame(detections, frame, time_s, confirms_jump)
        clock = self._window.clock
        frontier = max(clock.frontier, clock.newest - self.settings.delay_frames)
        return self._solve_and_commit(frontier)

    def finish(self) -> Update:
        """Commit everything. Should more frames come after all, the tracks of the last frame go on."""
        self._window.clock.ended = True
        return self._solve_and_commit(self._window.clock.newest)

    def state(self) -> State:
        """Return a copy of all that the linker remembers, as named arrays."""
        return {
            **self._window.state(),
            **prefixed("jumps", vars(self._jumps)),
            **prefixed("open_divisions", vars(self._open_divisions)),
            **prefixed("frontier_rows", vars(self._frontier_rows)),
            "next_ids": np.array([self._next_track_id, self._next_event_id]),
            "version": np.array(STATE_VERSION),
        }

    def can_restore(self, state: State) -> bool:
        """Whether this version of the linker wrote the state. If another did, use `rebuild`."""
        return state.keys() == self.state().keys() and int(state["version"]) == STATE_VERSION

    def restore(self, state: State) -> None:
        """Go on from what `state` returned."""
        if not self.can_restore(state):
            raise StreamtrackError("This state was saved by another version of the linker. Track the frames again.")
        self._window = Window.restored(state)
        self._jumps = JumpSum(**section("jumps", state))
        self._open_divisions = Announcements(**section("open_divisions", state))
        self._frontier_rows = Rows(**section("frontier_rows", state))
        self._next_track_id, self._next_event_id = state["next_ids"].tolist()

    def rebuild(self, history: History) -> None:
        """Make a new linker go on with a stored run. Its ids and committed rows stay, and the rest is decided anew."""
        replay = HistoryReplay(history)
        self._begin(history.frames[0].detections)
        window = self._window
        window.clock.first = history.first_frame
        window.clock.frontier = min(history.frontier, history.frames[0].frame - 1)
        scale = voxel_scale(window.ndim, self._voxel_depth)
        drifts_px = {stored.frame: scale * stored.drift_px for stored in history.frames if stored.drift_px}
        drift_px = drifts_px[min(drifts_px)]
        for stored in history.frames:
            step_px = drifts_px.get(stored.frame, drift_px) - drift_px
            drift_px = drift_px + step_px
            self._add_frame(stored.detections, stored.frame, stored.time_s, partial(_is_stored_move, step_px))
            replay.overrule(window, stored)
            window.forget()
            if stored.frame == history.frontier:
                self._frontier_rows = isotropic_rows(stored.rows, self._voxel_depth)
        window.clock.frontier = history.frontier

        # The drift goes on from the stored one, so that the next frame shows no step in it.
        window.nodes.position_px[:] -= drift_px - window.drift_px
        window.drift_px = drift_px
        self._jumps = JumpSum.starting_at(scale * history.jumps_px)
        open_divisions = replay.open_divisions(window)
        self._open_divisions = open_divisions.with_columns(centre_px=scale * open_divisions.centre_px)
        self._next_track_id = history.next_track_id
        self._next_event_id = history.next_event_id

    def _begin(self, example: Detections) -> None:
        """Make the empty tables, for frames with the shape of this one."""
        window = Window.empty(example.centre_px.shape[1], example.shape or (), self._voxel_depth)
        self._window = window
        self._frontier_rows = rows_after(window.nodes, NONE)
        self._jumps = JumpSum.starting_at(np.zeros(window.ndim))
        self._open_divisions = Announcements.of(window.nodes, window.joins, window.joins.end, np.zeros(0))

    def _add_frame(
        self, detections: Detections, frame: int | None, time_s: float | None, confirms_jump: JumpCheck | None
    ) -> None:
        """Put a frame and its hypotheses into the window, without solving it."""
        if not isinstance(detections, Detections):
            raise StreamtrackError(f"Expected Detections, not {type(detections).__name__}. See Detections.from_labels.")
        frame = self.next_frame if frame is None else operator.index(frame)
        if frame < self.next_frame:
            raise StreamtrackError(f"Frame {frame} came when {self.next_frame} or a later one was due.")
        check_limits(detections, frame)
        if self._window.clock.first < 0:
            self._begin(detections)
            self._window.clock.first = frame
        self._require_same_shape(detections, frame)

        window = self._window
        clock = window.clock
        log_unseen = clock.log_unseen + window.motion.log_missed(len(detections))
        tick_before = clock.tick
        drift_before_px = window.drift_px
        clock.advance(frame, time_s)
        if len(detections):
            window.confirms_jump = confirms_jump
            self._add_detections(isotropic_detections(detections, self._voxel_depth), log_unseen)
            window.confirms_jump = None
        clock.log_unseen = log_unseen
        if frame > clock.first:
            step_px = window.drift_px - drift_before_px
            self._jumps = self._jumps.after(step_px, clock.tick - tick_before, window.motion.diameter_px)

    def _require_same_shape(self, detections: Detections, frame: int) -> None:
        shape = tuple(self._window.shape.tolist())
        ndim = detections.centre_px.shape[1]
        if (detections.shape or ()) != shape or ndim != self._window.ndim:
            raise StreamtrackError(
                f"Frame {frame} has shape {detections.shape} and {ndim} axes, but the frames before it had "
                f"{shape or None} and {self._window.ndim}. Track each size as its own run."
            )

    def _add_detections(self, detections: Detections, log_unseen: float) -> None:
        """Make nodes of the newest frame's detections, and let the method connect them with the earlier ones."""
        window = self._window
        clock = window.clock
        first_new = len(window.nodes)
        window.append_nodes(len(detections))
        nodes = window.nodes
        arrivals = nodes[first_new:]
        arrivals.fill(detections, clock.newest, first_new)
        arrivals.position_px[:] -= window.drift_px
        arrivals.tick[:] = clock.tick
        arrivals.log_unseen[:] = log_unseen
        diameters_px = equivalent_diameter(detections.area_px, window.ndim)
        window.motion.learn_sizes(diameters_px, arrivals.log_mass - arrivals.log_area, self.settings.diameter_px)

        no_masks = window.masks[:0]
        masks = no_masks if detections.masks is None else detections.masks
        oldest_in_reach = nodes.first_of(max(clock.newest - 1 - self.settings.max_gap_frames, clock.frontier))
        old = nodes.of_frame(clock.reference)
        old = old[old >= oldest_in_reach]
        if not len(old) and oldest_in_reach < first_new:  # the cells of the reference frame did not come back
            clock.reference = int(nodes.frame[first_new - 1])
            window.masks = no_masks
            old = nodes.of_frame(clock.reference)
        if len(old):
            self._method.extend(window, old, np.arange(first_new, len(nodes)), masks)

        # A frame out of focus shows a few blobs in place of its cells. The next is better matched with the one before.
        is_nearly_blank = len(old) >= FEWEST_TO_MISS and len(detections) < NEARLY_BLANK_SHARE * len(old)
        if not is_nearly_blank:
            clock.reference = clock.newest
            window.masks = masks

    def _solve_and_commit(self, frontier: int) -> Update:
        """Solve the window, and commit it up to and including the frame `frontier`."""
        window = self._window
        clock = window.clock
        solution = self._method.decide(window, frontier)
        solved, self._next_track_id = tracks.apply_solution(window, solution, self._next_track_id)
        events, self._open_divisions, self._next_event_id = announce(
            solved, window.joins, solution, frontier, self._open_divisions, self._next_event_id
        )
        rows = rows_after(solved, clock.frontier)
        first_provisional = int(rows.frame.searchsorted(frontier, "right"))
        committed = rows[:first_provisional]

        since_last_frontier = Rows.concat([self._frontier_rows, committed])
        fates = Fates(died=solved.track_id[solution.died], fused=solved.track_id[solution.fused])
        started, ended = find_boundaries(since_last_frontier, window, frontier, fates)
        self._frontier_rows = since_last_frontier[int(since_last_frontier.frame.searchsorted(frontier)) :]

        false_count = tracks.commit(window, solved, frontier)
        window.forget()
        update = Update(
            frame=clock.newest,
            frontier=frontier,
            committed=committed,
            provisional=rows[first_provisional:],
            started=started,
            ended=ended,
            events=tuple(events),
            drift_px=tuple(window.drift_px.tolist()),
            jumps_px=tuple(self._jumps.total_px.tolist()),
            dropped=false_count,
            hypotheses=solution.hypothesis_count,
            fallback=solution.fallback,
        )
        return in_voxels(update, self._voxel_depth)


def _method_for(settings: Settings, weights: LinkWeights | None) -> Method:
    if settings.method == "learned":
        return LearnedMethod.with_weights(settings, weights or shipped_weights())
    return PaperMethod(settings)


def _is_stored_move(stored_px: Floats, move_px: Floats) -> bool:
    """Whether a move of the field is about the one that the run has stored."""
    return bool(np.linalg.norm(move_px - stored_px) < np.linalg.norm(move_px) / 2)
