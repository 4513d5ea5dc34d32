"""Detections in, lineage out: one call per frame, over a rolling window."""

import operator
from functools import partial

import numpy as np

from streamtrack.columns import Floats, State, prefixed, section
from streamtrack.detections import Detections, require_linkable
from streamtrack.ellipses import equivalent_diameter
from streamtrack.errors import StreamtrackError
from streamtrack.linking.events import Announcements, announce
from streamtrack.linking.history import History, Imposer
from streamtrack.linking.jumps import JumpCheck, JumpSum
from streamtrack.linking.lineage import boundaries, imagine, settle
from streamtrack.linking.method import LearnedMethod, Method
from streamtrack.linking.motion import median
from streamtrack.linking.neighbours import MOST_ON_A_SPOT, piled
from streamtrack.linking.nodes import NONE
from streamtrack.linking.paper import PaperMethod
from streamtrack.linking.rows import rows_after
from streamtrack.linking.voxels import deepened, deepened_rows, in_voxels, voxel_scale
from streamtrack.linking.weights import LinkWeights, shipped_weights
from streamtrack.linking.window import Window
from streamtrack.settings import Settings
from streamtrack.updates import Rows, Update

FURTHEST = 1e15
"""Beyond this, floating point cannot tell one pixel or frame from the next."""
NEARLY_BLANK = 0.4
FEWEST_TO_MISS = 8
"""A frame is nearly blank if it shows under that share of the cells before it, and those were at least so many."""
STATE_VERSION = 3
"""Raise it whenever an array of the state changes its meaning or its columns. Stored runs are then rebuilt."""


class Linker:
    """Memory holds the window only. The same detections always give the same lineage."""

    _window: Window
    _jumps: JumpSum

    def __init__(
        self, settings: Settings | None = None, weights: LinkWeights | None = None, method: Method | None = None
    ) -> None:
        self.settings = settings = (settings or Settings()).in_pixels()
        learned = settings.method == "learned"
        self._method = method or (
            LearnedMethod.with_weights(settings, weights or shipped_weights()) if learned else PaperMethod(settings)
        )
        self._voxel_depth = settings.calibration.voxel_depth or 1.0
        self._next_track_id = self._next_event_id = 1
        self._begin(Detections.from_points(np.zeros((0, 2)), 1))

    @property
    def next_frame(self) -> int:
        return self._window.clock.newest + 1

    @property
    def diameter_px(self) -> float | None:
        return self._window.motion.diameter_px or None

    def step(
        self,
        detections: Detections,
        frame: int | None = None,
        time_s: float | None = None,
        confirms_jump: JumpCheck | None = None,
    ) -> Update:
        """Add the next frame. Frame numbers that are left out count as frames that were never taken.

        If the cells suggest that the whole field has jumped, `confirms_jump` is asked whether it has.
        """
        self._take(detections, frame, time_s, confirms_jump)
        clock = self._window.clock
        return self._advance(max(clock.frontier, clock.newest - self.settings.delay_frames))

    def _take(
        self, detections: Detections, frame: int | None, time_s: float | None, confirms_jump: JumpCheck | None
    ) -> None:
        """Put a frame and its hypotheses into the window, without solving it."""
        if not isinstance(detections, Detections):
            raise StreamtrackError(f"Expected Detections, not {type(detections).__name__}. See Detections.from_labels.")
        frame = self.next_frame if frame is None else operator.index(frame)
        if frame < self.next_frame:
            raise StreamtrackError(f"Frame {frame} came when {self.next_frame} or a later one was due.")
        _check_limits(detections, frame)
        if self._window.clock.first < 0:
            self._begin(detections)
            self._window.clock.first = frame
        window, ndim = self._window, detections.centre_px.shape[1]
        if (detections.shape or (), ndim) != (shape := tuple(window.shape.tolist()), len(window.drift_px)):
            raise StreamtrackError(
                f"Frame {frame} has shape {detections.shape} and {ndim} axes, but the frames before it had "
                f"{shape or None} and {len(window.drift_px)}. Track each size as its own run."
            )
        log_unseen = window.clock.log_unseen + window.motion.log_missed(len(detections))
        tick_before = window.clock.tick
        drift_before_px = window.drift_px
        window.clock.advance(frame, time_s)
        if len(detections):
            window.confirms_jump = confirms_jump
            self._add(deepened(detections, self._voxel_depth), frame, log_unseen)
            window.confirms_jump = None
        window.clock.log_unseen = log_unseen
        if frame > window.clock.first:
            step_px = window.drift_px - drift_before_px
            self._jumps = self._jumps.after(step_px, window.clock.tick - tick_before, window.motion.diameter_px)

    def finish(self) -> Update:
        """Commit everything. Should more frames come after all, the tracks of the last frame go on."""
        self._window.clock.ended = True
        return self._advance(self._window.clock.newest)

    def state(self) -> State:
        """A copy of all that the linker remembers."""
        state = self._window.state() | {"next_ids": np.array([self._next_track_id, self._next_event_id])}
        state |= {"version": np.array(STATE_VERSION)} | prefixed("jumps", vars(self._jumps))
        return state | prefixed("standing", vars(self._standing)) | prefixed("edge", vars(self._frontier_rows))

    def can_restore(self, state: State) -> bool:
        """Whether this version of the linker wrote the state. If another did, use `rebuild`."""
        return state.keys() == self.state().keys() and int(state["version"]) == STATE_VERSION

    def restore(self, state: State) -> None:
        """Go on from what `state` returned."""
        if not self.can_restore(state):
            raise StreamtrackError("This state was saved by another version of the linker. Track the frames again.")
        self._jumps = JumpSum(**section("jumps", state))
        self._window = Window.restored(state)
        self._standing = Announcements(**section("standing", state))
        self._frontier_rows = Rows(**section("edge", state))
        self._next_track_id, self._next_event_id = state["next_ids"].tolist()

    def rebuild(self, history: History) -> None:
        """Make a new linker go on with a stored run. Its ids and committed rows stay, and the rest is decided anew."""
        imposer = Imposer(history)
        self._begin(history.frames[0].detections)
        window = self._window
        window.clock.first = history.first_frame
        window.clock.frontier = min(history.frontier, history.frames[0].frame - 1)
        scale = voxel_scale(len(window.drift_px), self._voxel_depth)
        drifts_px = {stored.frame: scale * stored.drift_px for stored in history.frames if stored.drift_px}
        drift_px = drifts_px[min(drifts_px)]
        for stored in history.frames:
            step_px = drifts_px.get(stored.frame, drift_px) - drift_px
            drift_px = drift_px + step_px
            self._take(stored.detections, stored.frame, stored.time_s, partial(_is_near, step_px))
            imposer.impose(window, stored)
            window.forget(self.settings.max_gap_frames)
            if stored.frame == history.frontier:
                self._frontier_rows = deepened_rows(stored.rows, self._voxel_depth)
        window.clock.frontier = history.frontier
        # The drift goes on from the stored one, so that the next frame shows no step in it.
        window.nodes.position_px[:] -= drift_px - window.drift_px
        window.drift_px = drift_px
        self._jumps = JumpSum.starting_at(scale * history.jumps_px)
        standing = imposer.open_divisions(window)
        self._standing = standing.with_columns(centre_px=scale * standing.centre_px)
        self._next_track_id = history.next_track_id
        self._next_event_id = history.next_event_id

    def _begin(self, like: Detections) -> None:
        """Make the empty tables, for frames of this shape."""
        self._window = window = Window.empty(like.centre_px.shape[1], like.shape or (), self._voxel_depth)
        self._frontier_rows = rows_after(window.nodes, NONE)
        self._jumps = JumpSum.starting_at(np.zeros(len(window.drift_px)))
        self._standing = Announcements.of(window.nodes, window.joins, window.joins.end, np.zeros(0))

    def _add(self, detections: Detections, frame: int, log_unseen: float) -> None:
        """Grow the tracklets, and propose hypotheses for the starts that remain."""
        window, known = self._window, len(self._window.nodes)
        diameters = equivalent_diameter(detections.area_px, len(window.drift_px))
        window.extend(len(detections))
        nodes, new = window.nodes, window.nodes[known:]
        new.arrive(detections, frame, known)
        new.position_px[:] -= window.drift_px
        new.tick[:], new.log_unseen[:] = window.clock.tick, log_unseen
        window.motion.learn_sizes(diameters, new.log_mass - new.log_area, self.settings.diameter_px)

        masks = window.masks[:0] if detections.masks is None else detections.masks
        oldest = nodes.first_of(max(frame - 1 - self.settings.max_gap_frames, window.clock.frontier))
        olds = np.arange(
            max(oldest, nodes.first_of(window.clock.reference)), nodes.first_of(window.clock.reference + 1)
        )
        if not len(olds) and oldest < known:  # the cells of the reference did not come back
            window.clock.reference = int(nodes.frame[known - 1])
            window.masks = window.masks[:0]
            olds = np.arange(nodes.first_of(window.clock.reference), known)
        if len(olds):
            self._method.extend(window, olds, np.arange(known, len(nodes)), masks)
        # A frame out of focus shows a few blobs in place of its cells. The next is better matched with the one before.
        is_nearly_blank = len(olds) >= FEWEST_TO_MISS and len(new) < NEARLY_BLANK * len(olds)
        if not is_nearly_blank:
            window.clock.reference = frame
            window.masks = masks

    def _advance(self, frontier: int) -> Update:
        """Solve the window, and commit it up to and including the frame `frontier`."""
        window, clock = self._window, self._window.clock
        choice = self._method.decide(window, frontier)
        imagined, self._next_track_id = imagine(window, choice, self._next_track_id)
        events, self._standing, self._next_event_id = announce(
            imagined, window.joins, choice, frontier, self._standing, self._next_event_id
        )
        rows = rows_after(imagined, clock.frontier)
        split = int(rows.frame.searchsorted(frontier, "right"))
        committed, provisional = rows[:split], rows[split:]
        settled = Rows.concat([self._frontier_rows, committed])
        died, fused = imagined.track_id[choice.died], imagined.track_id[choice.fused]
        started, ended = boundaries(settled, clock, frontier, window.shape, self._margin_px(), died, fused)
        self._frontier_rows = settled[int(settled.frame.searchsorted(frontier)) :]

        dropped = settle(window, imagined, frontier)
        window.forget(self.settings.max_gap_frames)
        update = Update(
            frame=clock.newest,
            frontier=frontier,
            committed=committed,
            provisional=provisional,
            started=started,
            ended=ended,
            events=tuple(events),
            drift_px=tuple(window.drift_px.tolist()),
            jumps_px=tuple(self._jumps.total_px.tolist()),
            dropped=dropped,
            hypotheses=choice.hypotheses,
            fallback=choice.fallback,
        )
        return in_voxels(update, self._voxel_depth)

    def _margin_px(self) -> float:
        """A cell this near to the frame's edge counts as being at it."""
        return self._window.motion.diameter_px * (0.5 + 2 * self._window.motion.step)


def _is_near(stored_px: Floats, move_px: Floats) -> bool:
    """Whether a move of the field is about the one that the run has stored."""
    return bool(np.linalg.norm(move_px - stored_px) < np.linalg.norm(move_px) / 2)


def _check_limits(detections: Detections, frame: int) -> None:
    centre = detections.centre_px
    if frame > FURTHEST:
        raise StreamtrackError(f"A frame has the number {frame}. Count frames from 0, and give times as time_s.")
    require_linkable(len(centre), f"Frame {frame}")
    if (furthest := np.abs(centre).max(initial=0)) > FURTHEST:
        raise StreamtrackError(f"Frame {frame} has a coordinate of {furthest:g}. Give centres in pixels.")
    if len(centre) > MOST_ON_A_SPOT:
        width = equivalent_diameter(np.array([median(detections.area_px)]), centre.shape[1])
        if (one := piled(centre / width)) is not None:
            raise StreamtrackError(
                f"Frame {frame} has over {MOST_ON_A_SPOT:,} detections within one cell's width, at x = "
                f"{centre[one, -1]:g}, y = {centre[one, -2]:g}. Give each cell once, with centres and sizes in pixels."
            )
