"""What `streamtrack benchmark` does."""

import itertools
import time
from pathlib import Path

from streamtrack.detection.agreement import agreement
from streamtrack.detection.loading import load_model
from streamtrack.errors import StreamtrackError
from streamtrack.frames import Frame
from streamtrack.pipeline.measuring import measured, preview
from streamtrack.settings import Settings
from streamtrack.simulation.movie import pictures
from streamtrack.simulation.scene import Scene
from streamtrack.tracker import Sighting, Tracker, detect_all

CELLS_PER_PIXEL = 2000 / 2048**2
DRAWN = 4
"""So many frames are simulated, and then played forwards and backwards."""


def run_benchmark(device: str, path: Path | None, frames: int, size: int) -> None:
    model, cells = load_model(path, device), round(CELLS_PER_PIXEL * size**2)
    print(f"Device: {model.file.device}", flush=True)
    scene = Scene(seed=7, shape=(size, size), cells=cells, capacity=cells, spacing_diameters=1.3)
    images = [shot.image for shot in itertools.islice(pictures(scene), DRAWN)]
    settings = Settings(diameter_px=scene.diameter_px)
    played = zip(range(frames), itertools.cycle(images + images[-2:0:-1]))
    movie = [Frame(t, image, channels={"nuclei": image}) for t, image in played]

    # This also warms the device up.
    theirs, ours = (_detected(Tracker(settings, one), movie[:DRAWN]) for one in (load_model(path, "cpu"), model))
    same = agreement(*([sighting.detections for sighting in one] for one in (ours, theirs)))
    print(f"Frames: {size} x {size}, with {len(ours[0].detections):,} cells found")
    print(
        f"Agreement with the CPU: {same.cells:.2%} of cells, centres {same.shift_px:.3f} px apart, "
        f"masks overlapping by {same.overlap:.2%}",
        flush=True,
    )

    tracker, spent = Tracker(settings, model), dict.fromkeys(("Detecting", "Linking", "Measuring"), 0.0)
    for first in range(0, frames, 4 * model.batch):
        some, began = movie[first : first + 4 * model.batch], time.perf_counter()
        sightings, detected = _detected(tracker, some), time.perf_counter()
        for sighting in sightings:
            tracker.link(sighting)
        linked = time.perf_counter()
        for frame, sighting in zip(some, sightings, strict=True):
            preview(frame.image, measured(sighting.detections, frame, ["nuclei"]))
        for stage, seconds in zip(
            spent, (detected - began, linked - detected, time.perf_counter() - linked), strict=True
        ):
            spent[stage] += seconds
    for stage, seconds in (*spent.items(), ("All three in turn", sum(spent.values()))):
        print(f"{stage}: {frames / seconds:.1f} frames a second ({1000 * seconds / frames:.1f} ms each)")
    for change in model.device.changes:
        print(f"Warning: {change}")


def _detected(tracker: Tracker, frames: list[Frame]) -> list[Sighting]:
    sightings = []
    for result in detect_all([(tracker, frame) for frame in frames]):
        if isinstance(result, StreamtrackError):
            raise result
        sightings.append(result)
    return sightings
