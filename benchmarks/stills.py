"""Detection F1 of the bundled models on pictures that they were not fitted on, with no option given.

    python -m benchmarks.stills DATA

DATA holds a folder for each data set of the model card. A cell is found if a reported centre lies in its mask.
"""

import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import tifffile

from benchmarks.common import print_table
from streamtrack import Settings
from streamtrack.detection.detector import Detector
from streamtrack.detection.loading import load_model
from streamtrack.training.open_data import held_out
from streamtrack.truth.pictures import nearest_pixels

PLANAR_SETS = ("nuclei-bbbc038/fluorescence", "nuclei-bbbc039", "phase-usiigaci", "dic-bbbc030")


def score(pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> list[object]:
    """The count of pictures, of true cells and of reported ones, and F1. Each pair is an image and its labels."""
    model = load_model()
    pictures = 0
    true = 0
    reported = 0
    found = 0
    for image, labels in pairs:
        centres = Detector(model, Settings()).detect(image).centre_px
        pictures += 1
        true += np.count_nonzero(np.unique(labels))
        reported += len(centres)
        found += np.count_nonzero(np.unique(labels[nearest_pixels(centres, labels.shape)]))
    return [pictures, true, reported, f"{2 * found / (true + reported):.3f}"]


if __name__ == "__main__":
    data = Path(sys.argv[1])
    sets = {name: [(picture.image, picture.outlines) for picture in held_out(data / name)] for name in PLANAR_SETS}
    volumes = data / "nuclei3d-bbbc050" / "test"
    sets["nuclei3d-bbbc050/test"] = [
        (tifffile.imread(file), tifffile.imread(volumes / "masks" / file.name)) for file in volumes.glob("images/*")
    ]
    rows = ([name, *score(pairs)] for name, pairs in sets.items())
    print_table("Held-out pictures", ["Set", "Pictures", "Cells", "Reported", "F1"], rows)
