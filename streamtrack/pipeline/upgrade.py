"""Lets a run go on that another version of streamtrack began.

The tracker's stored state is only a cache. If this version cannot use it, it is rebuilt from the run's committed rows
and stored detections.
"""

import hashlib
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from streamtrack.columns import State, prefixed, section
from streamtrack.detection.contract import ModelFile
from streamtrack.linking.history import History, StoredFrame
from streamtrack.linking.linker import Linker
from streamtrack.linking.weights import are_outdated, weights_of
from streamtrack.pipeline.job import Job
from streamtrack.runs.format import read_run_file
from streamtrack.runs.origin import Origin
from streamtrack.runs.position import Position
from streamtrack.runs.position_writer import Checkpoint
from streamtrack.settings import Settings
from streamtrack.updates import Division

COMMITTED_FRAMES = 12
"""So many are replayed, from which the linker learns how these cells move."""
SETTLED_AT_FIRST_FRAME = (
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


def software_of(origin: Origin) -> dict[str, Any]:
    """What a position is tracked with, apart from its settings: this version, and the checksums of the models."""
    checksums = {name: origin[name] and origin[name]["sha256"] for name in ("model", "link weights")}
    return {"version": version("streamtrack")} | checksums


def plan_upgrade(position: Position, checkpoint: Checkpoint, run: Path, software: dict[str, Any]) -> Upgrade | None:
    """None if the position was last tracked with this very software."""
    run_facts = read_run_file(run)
    at_first = software_of(run_facts["origin"]) | {"version": run_facts["version"]}
    before = checkpoint.facts.get("software", at_first)
    is_usable = Linker().can_restore(section("linker", checkpoint.state))
    if is_usable and before == software:
        return None
    newest = checkpoint.facts["newest"]
    message = (
        f"The run was upgraded after frame {newest}: streamtrack {before['version']} tracked it so far, "
        f"and {software['version']} goes on"
    )
    if renewed := [name for name in ("model", "link weights") if before[name] != software[name]]:
        message += f" with its own bundled {' and '.join(renewed)}"
    message += ". Committed rows and ids stay as they were."
    return Upgrade(None if is_usable else history_of(position), "model" in renewed, message)


def resumed_settings(facts: dict[str, Any], now: Settings) -> Settings:
    """The settings to go on with. The run's origin has shown that `now` differs from the first only in its defaults."""
    kept = {name: facts["settings"][name] for name in SETTLED_AT_FIRST_FRAME}
    return now.changed(kept)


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
    facts = position.facts()
    first_frame = position.first_frame()
    frames = []
    for piece in position.slices(masks=True, start=max(first_frame, facts["frontier"] + 1 - COMMITTED_FRAMES)):
        # A frame that was never taken matters only if tracks cross the frontier in it.
        if piece.missing and piece.frame != facts["frontier"]:
            continue
        detections = piece.cells() if piece.committed else piece.detections
        frames.append(StoredFrame(piece.frame, piece.time_s, piece.drift_px or None, piece.rows, detections))
    committed_ids = [stored.rows.track_id for stored in frames if stored.frame <= facts["frontier"]]
    recent_ids = set(np.concatenate([[], *committed_ids]).astype(int).tolist())
    divisions = list(position.log("division").values())
    settled = {event.event_id for event in divisions if event.status != "provisional"}
    open_divisions = []
    for event in divisions:
        if event.event_id not in settled:
            assert event.event_id and event.mother_id and event.daughter_ids and event.confidence is not None
            centre_px = tuple(value for value in (event.z_px, event.y_px, event.x_px) if value is not None)
            family = event.mother_id, event.daughter_ids
            open_divisions.append(
                Division(event.event_id, "provisional", event.frame, *family, centre_px, event.confidence)
            )
    return History(
        frames=frames,
        first_frame=first_frame,
        frontier=facts["frontier"],
        jumps_px=tuple(position.field_moves().jumps_px[-1].tolist()),
        track_starts={
            track.track_id: track.first_frame for track in position.records() if track.track_id in recent_ids
        },
        next_track_id=facts["highest_id"] + 1,
        next_event_id=max((event.event_id or 0 for event in divisions), default=0) + 1,
        open_divisions=open_divisions,
    )
