"""The peak memory of `streamtrack track` on large 16-bit frames. It writes 1.2 GB of temporary files. For Linux."""

import itertools
import tempfile
from pathlib import Path

import numpy as np
import tifffile

from benchmarks.common import print_table
from benchmarks.speed import SCENE, command_line
from streamtrack.simulation.movie import pictures


def rows():
    """The frames are mosaics of one simulated field. There are enough of them to fill the queues."""
    fields = [shot.image for shot in itertools.islice(pictures(SCENE), 24)]
    for side, frames in ((2048, 24), (10_000, 6)):
        with tempfile.TemporaryDirectory() as folder:
            for t, field in enumerate(fields[:frames]):
                tifffile.imwrite(Path(folder, f"t{t:03d}.tif"), np.pad(field, (0, side - len(field)), "symmetric"))
            seconds, peak = command_line("track", folder, "-o", "run", "--device", "cpu")
        cells = round(SCENE.cells * side**2 / fields[0].size, -2)
        yield f"{side:,} x {side:,}", f"{cells:,.0f}", frames, f"{seconds:.1f}", f"{peak:.0f}"


if __name__ == "__main__":
    print_table("Large frames, launch to exit", ["Frame", "Cells, about", "Frames", "Seconds", "Peak MB"], rows())
