"""What being live costs: accuracy against the commit delay, and how soon and how surely divisions are announced."""

from collections import Counter

import numpy as np

from benchmarks.common import HELA, as_slices, cells, print_table
from streamtrack import Settings
from streamtrack.evaluation.tuning import relink

DELAYS = (1, 2, 4, 6, 10, 1000)


def by_delay(inputs):
    """Yield a row of scores for each commit delay."""
    for delay in DELAYS:
        settings = Settings(delay_frames=delay, max_gap_frames=min(delay, Settings().max_gap_frames))
        scores = (movie.score(frames, settings) for movie, _, frames in inputs)
        yield [
            "whole movie" if delay == DELAYS[-1] else delay,
            *(" / ".join(cells(score, "TRA", "division_F1")) for score in scores),
        ]


def announcements(inputs):
    """Yield a row for each input: how soon its divisions are announced, and how many are retracted."""
    for movie, kind, frames in inputs:
        _, updates = relink(as_slices(frames), Settings())
        announced = [(update.frame, event) for update in updates for event in update.events]
        provisional = [(frame, event) for frame, event in announced if event.status == "provisional"]
        confirmed = {event.event_id for _, event in announced if event.status == "confirmed"}
        waits = np.array([frame - event.frame for frame, event in provisional if event.event_id in confirmed])
        counts = Counter(event.status for _, event in announced)
        sure = {event.event_id for _, event in provisional if event.confidence >= 0.9}
        shares = (waits == 0).mean(), counts["retracted"] / counts["provisional"], len(sure - confirmed) / len(sure)
        yield [f"{movie}, {kind}", len(confirmed), f"{waits.mean():.2f}", *(f"{share:.0%}" for share in shares)]


if __name__ == "__main__":
    inputs = [(movie, "images", movie.detect()) for movie in HELA]
    inputs += [(movie, "degraded masks", movie.masks(degraded=True)) for movie in HELA]
    names = [f"{movie}, {kind}" for movie, kind, _ in inputs]
    print_table("Commit delay: TRA / division F1", ["Frames", *names], by_delay(inputs))
    header = ["Input", "Confirmed", "Mean wait, frames", "Announced at once", "Retracted", "Retracted if 0.9 sure"]
    print_table("Division events", header, announcements(inputs))
