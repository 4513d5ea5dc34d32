"""Link masks from any segmenter. A Linker needs no model and writes no files."""

from itertools import islice

from streamtrack import Detections, Linker
from streamtrack.simulation.movie import pictures
from streamtrack.simulation.scene import Scene

linker = Linker()
updates = []
for picture in islice(pictures(Scene(cells=25, cycle_min=600)), 30):
    # The image is optional. With it, brightness helps to tell daughters from neighbours.
    updates.append(linker.step(Detections.from_labels(picture.labels, picture.image)))
updates.append(linker.finish())

for started in (update.started for update in updates):
    for track, parent, frame in zip(started.track_id, started.parent_id, started.frame, strict=True):
        if parent:
            print(f"track {track} was born to track {parent} in frame {frame}")
