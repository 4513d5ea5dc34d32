"""Feed frames to a Tracker as they arrive, and act on each division. Here the simulator is the camera."""

from itertools import islice

from streamtrack import Tracker
from streamtrack.simulation.movie import pictures
from streamtrack.simulation.scene import Scene

tracker = Tracker()
print(f"Detecting on the {tracker.device}")

movie = islice(pictures(Scene(cells=25, cycle_min=600)), 30)
for picture in movie:
    update = tracker.step(picture.image)
    for event in update.events:
        y, x = event.centre_px
        if event.status == "provisional" and event.confidence > 0.9:
            print(f"frame {update.frame}: track {event.mother_id} has just divided at x {x:.0f}, y {y:.0f}")
        elif event.status == "retracted":
            print(f"frame {update.frame}: division {event.event_id} was a mistake")

last_update = tracker.finish()
print(f"{len(last_update.ended)} tracks ended with the last frames")
