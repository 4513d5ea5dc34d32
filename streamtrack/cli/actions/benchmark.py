"""`streamtrack benchmark`: times each stage on simulated nuclei, and compares the device's cells with the CPU's."""

import contextlib
import itertools
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from streamtrack.detection.agreement import agreement
from streamtrack.detection.loading import load_model
from streamtrack.frames import Frame
from streamtrack.pipeline.measure import measured, preview
from streamtrack.settings import Settings
from streamtrack.simulation.movie import pictures
from streamtrack.simulation.scene import Scene
from streamtrack.tracker import DetectedFrame, Tracker

CELLS_PER_PIXEL = 2000 / 2048**2
SIMULATED_FRAMES = 4
"""Simulating is slow, so only this many frames are made. They are then played forwards and backwards."""
BATCHES_AT_A_TIME = 4
CHANNEL = "nuclei"


def run_benchmark(device: str, model_path: Path | None, frame_count: int, size_px: int) -> None:
    """Print the agreement with the CPU, and the speed of detecting, linking and measuring."""
    model = load_model(model_path, device)
    print(f"Device: {model.file.device}", flush=True)
    cell_count = round(CELLS_PER_PIXEL * size_px**2)
    scene = Scene(seed=7, shape=(size_px, size_px), cells=cell_count, capacity=cell_count, spacing_diameters=1.3)
    movie = _simulate(scene, frame_count)
    settings = Settings(diameter_px=scene.diameter_px)

    # The comparison also warms the device up.
    on_cpu = _detect(Tracker(settings, load_model(model_path, "cpu")), movie[:SIMULATED_FRAMES])
    on_device = _detect(Tracker(settings, model), movie[:SIMULATED_FRAMES])
    print(f"Frames: {size_px} x {size_px}, with {len(on_device[0].detections):,} cells found")
    _print_agreement(on_device, on_cpu)

    stage_seconds = _time_stages(Tracker(settings, model), movie, BATCHES_AT_A_TIME * model.batch)
    stage_seconds["All three in turn"] = sum(stage_seconds.values())
    for stage, seconds in stage_seconds.items():
        print(f"{stage}: {frame_count / seconds:.1f} frames a second ({1000 * seconds / frame_count:.1f} ms each)")
    for change in model.device.changes:
        print(f"Warning: {change}")


def _simulate(scene: Scene, frame_count: int) -> list[Frame]:
    forwards = [picture.image for picture in itertools.islice(pictures(scene), SIMULATED_FRAMES)]
    backwards = forwards[-2:0:-1]
    images = itertools.islice(itertools.cycle(forwards + backwards), frame_count)
    return [Frame(index, image, channels={CHANNEL: image}) for index, image in enumerate(images)]


def _detect(tracker: Tracker, frames: list[Frame]) -> list[DetectedFrame]:
    """Detect the frames with as many under way at once as in a run."""
    batch = tracker.model.batch
    detected: list[DetectedFrame] = []
    with ThreadPoolExecutor(batch) as threads:
        for first in range(0, len(frames), batch):
            under_way = [threads.submit(tracker.begin_detection(frame)) for frame in frames[first : first + batch]]
            detected += [future.result() for future in under_way]
    return detected


def _print_agreement(on_device: list[DetectedFrame], on_cpu: list[DetectedFrame]) -> None:
    compared = agreement([result.detections for result in on_device], [result.detections for result in on_cpu])
    print(
        f"Agreement with the CPU: {compared.cells:.2%} of cells, centres {compared.shift_px:.3f} px apart, "
        f"masks overlapping by {compared.overlap:.2%}",
        flush=True,
    )


def _time_stages(tracker: Tracker, movie: list[Frame], frames_at_a_time: int) -> dict[str, float]:
    """Track the movie with one stage running at a time, and return the seconds that each stage took."""
    stage_seconds: dict[str, float] = {}

    @contextlib.contextmanager
    def timing(stage: str) -> Iterator[None]:
        began_s = time.perf_counter()
        yield
        stage_seconds[stage] = stage_seconds.get(stage, 0.0) + time.perf_counter() - began_s

    for first in range(0, len(movie), frames_at_a_time):
        frames = movie[first : first + frames_at_a_time]
        with timing("Detecting"):
            results = _detect(tracker, frames)
        with timing("Linking"):
            for result in results:
                tracker.link(result)
        with timing("Measuring"):
            for frame, result in zip(frames, results, strict=True):
                preview(frame.image, measured(result.detections, frame, [CHANNEL]))
    return stage_seconds
