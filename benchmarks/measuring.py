"""Measuring 2,000 cells in a frame of 2048 x 2048 pixels: python -m benchmarks.measuring"""

from benchmarks.common import least_cpu_ms, print_table
from streamtrack import Detections
from streamtrack.measures import Measures
from streamtrack.simulation.movie import pictures
from streamtrack.simulation.scene import Scene

SCENE = Scene(seed=7, shape=(2048, 2048), cells=2000, capacity=2000, spacing_diameters=1.3)
REPEATS = 30


def measuring_ms(cells: Detections, images: list) -> float:
    """The CPU time that it takes to measure the cells in these channels."""
    return least_cpu_ms(lambda: Measures.of(cells.masks, cells.centre_px, cells.area_px, cells.shape, images), REPEATS)


if __name__ == "__main__":
    picture = next(pictures(SCENE))
    cells = Detections.from_labels(picture.labels, picture.image)
    rows = [[count, f"{measuring_ms(cells, [picture.image] * count):.1f}"] for count in (1, 3)]
    print_table(f"Measuring {len(cells):,} cells, without the preview", ["Channels", "CPU ms a frame"], rows)
