"""Link masks from any segmenter. A Linker needs no model and writes no files."""

from itertools import islice

from streamtrack import Detections, Linker
from streamtrack.simulation.movie import pictures
from streamtrack.simulation.scene import Scene

movie = islice(pictures(Scene(cells=25, cycle_min=600)), 30)
linker = Linker()
updates = []
for picture in movie:
    # The image is optional. With it, brightness helps to tell daughters from neighbours.
    detections = Detections.from_labels(picture.labels, picture.image)
    updates.append(linker.step(detections))
updates.append(linker.finish())

for update in updates:
    new_tracks = update.started
    for track_id, parent_id, frame in zip(new_tracks.track_id, new_tracks.parent_id, new_tracks.frame, strict=True):
        if parent_id != 0:
            print(f"track {track_id} was born to track {parent_id} in frame {frame}")
