"""Lets a run go on that another version of streamtrack began.

The tracker's stored state is only a cache. If this version cannot use it, it is rebuilt from the run's committed rows
and stored detections.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from streamtrack.columns import State, prefixed, section
from streamtrack.detection.backend import Backend
from streamtrack.detection.model_format import ModelFile
from streamtrack.linking.history import History, StoredFrame
from streamtrack.linking.linker import Linker
from streamtrack.linking.weights import are_outdated, weights_of
from streamtrack.pipeline.job import Job
from streamtrack.runs.event_log import division_of
from streamtrack.runs.format import is_run
from streamtrack.runs.metadata import RunMetadata, Software
from streamtrack.runs.origin import Origin
from streamtrack.runs.position import Position
from streamtrack.runs.reader import open_run
from streamtrack.settings import Settings

COMMITTED_FRAMES = 12
"""So many are replayed, from which the linker learns how these cells move."""
FIXED_AT_FIRST_FRAME = (
    *("pixel_size_um", "z_step_um", "interval_min"),
    *("diameter_um", "diameter_px", "max_gap_min", "max_gap_frames", "delay_min", "delay_frames"),
)
"""The calibration, and the settings that it has turned into pixels and frames. A position keeps them for good."""


@dataclass(frozen=True, eq=False)
class Upgrade:
    """How to go on with a position that other software has tracked so far. It is applied at the next frame."""

    history: History | None
    """To rebuild the linker from, unless its stored state can be used as it is."""
    has_new_detector: bool
    message: str


def models_origin(job: Job, file: ModelFile) -> Origin:
    """The model and the link weights, as a run's origin lists them. Bundled ones may change as the run goes on."""
    model = {"name": file.name, "sha256": file.sha256, "bundled": job.model is None or not job.model.is_file()}
    return {
        "model": None if job.cells_from else model,
        "link weights": weights_origin(file) if job.settings.method == "learned" else None,
    }


def weights_origin(file: ModelFile) -> dict[str, Any]:
    """The link weights that apply with a model file: its own, or the bundled ones."""
    weights = {"name": file.name, "sha256": weights_of(file.link_weights).sha256, "bundled": file.link_weights is None}
    if file.link_weights and are_outdated(file.link_weights):
        weights |= {"bundled": True, "in_place_of": hashlib.sha256(file.link_weights).hexdigest()}
    return weights


def software_of(origin: Origin) -> Software:
    """This version of streamtrack, with the models that an origin lists."""
    model, weights = (origin[name] or {} for name in ("model", "link weights"))
    return Software(version("streamtrack"), model.get("sha256"), weights.get("sha256"))


def last_backend(run: Path) -> Backend | None:
    """The kind of device that found the last cells of a run's first position, if the run has any."""
    if not is_run(run):
        return None
    for position in open_run(run).positions().values():
        if device := position.last_device():
            return Backend(device) if device in list(Backend) else None
    return None


def plan_upgrade(position: Position, state: State, run: Path, software: Software) -> Upgrade | None:
    """How to go on from a position's stored state. None if this very software has tracked it last."""
    metadata = position.metadata()
    earlier = metadata.software or RunMetadata.read(run).first_software
    is_usable = Linker().can_restore(section("linker", state))
    if is_usable and earlier == software:
        return None
    has_new_detector = earlier.model_sha256 != software.model_sha256
    renewed = ["model"] if has_new_detector else []
    if earlier.link_weights_sha256 != software.link_weights_sha256:
        renewed.append("link weights")
    message = (
        f"The run was upgraded after frame {metadata.newest_frame}: streamtrack {earlier.version} tracked it so far, "
        f"and {software.version} goes on"
    )
    if renewed:
        message += f" with its own bundled {' and '.join(renewed)}"
    message += ". Committed rows and ids stay as they were."
    return Upgrade(None if is_usable else history_of(position), has_new_detector, message)


def resumed_settings(stored: Mapping[str, Any], now: Settings) -> Settings:
    """The settings to go on with. The run's origin has shown that `now` differs from the first only in its defaults."""
    return now.changed({name: stored[name] for name in FIXED_AT_FIRST_FRAME})


def upgraded_state(state: State, upgrade: Upgrade, linker: Linker) -> State:
    """The stored state with its outdated parts replaced or left out. `linker` is a new one, which is rebuilt."""
    if upgrade.has_new_detector:
        state = _without("detector", state)
    if upgrade.history:
        linker.rebuild(upgrade.history)
        state = _without("linker", state) | prefixed("linker", linker.state())
    return state


def _without(part: str, state: State) -> State:
    return {name: array for name, array in state.items() if not name.startswith(f"{part}.")}


def history_of(position: Position) -> History:
    """Read what a new linker needs to go on with a position that has frames."""
    metadata = position.metadata()
    frontier = metadata.frontier
    first_frame = position.first_frame()
    frames = []
    recent_ids: set[int] = set()
    for piece in position.slices(masks=True, start=max(first_frame, frontier + 1 - COMMITTED_FRAMES)):
        # A frame that was never taken matters only if tracks cross the frontier in it.
        if piece.missing and piece.frame != frontier:
            continue
        detections = piece.cells() if piece.committed else piece.detections
        frames.append(StoredFrame(piece.frame, piece.time_s, piece.drift_px or None, piece.rows, detections))
        if piece.frame <= frontier:
            recent_ids.update(piece.rows.track_id.tolist())
    divisions = [division_of(event) for event in position.log("division").values()]
    decided = {division.event_id for division in divisions if division.status != "provisional"}
    recent_tracks = [track for track in position.records() if track.track_id in recent_ids]
    return History(
        frames=frames,
        first_frame=first_frame,
        frontier=frontier,
        jumps_px=tuple(position.field_moves().jumps_px[-1].tolist()),
        track_starts={track.track_id: track.first_frame for track in recent_tracks},
        next_track_id=metadata.highest_id + 1,
        next_event_id=max((division.event_id for division in divisions), default=0) + 1,
        open_divisions=[division for division in divisions if division.event_id not in decided],
    )
