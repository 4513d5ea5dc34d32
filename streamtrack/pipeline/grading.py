"""Hands each step of tracking to the position's grader."""

import logging

from streamtrack.columns import Array
from streamtrack.detection.overlooked import overlooked_share
from streamtrack.pipeline.progress import Progress
from streamtrack.runs.grading.grader import Grader
from streamtrack.tracker import Sighting
from streamtrack.updates import Update


def take_step(grader: Grader, update: Update, sighting: Sighting | None, image: Array | None) -> None:
    """Without a sighting, the step is the one that ends the movie."""
    if sighting:
        overlooked = None
        if image is not None and grader.wants_search():
            overlooked = overlooked_share(image, sighting.detections)
        grader.see(sighting.detections, sighting.unfamiliarity, overlooked)
    grader.commit(update.committed, update.dropped)


def log_doubts(progress: Progress) -> None:
    """Tell a Python caller, who sees no closing lines, of each position that is not good."""
    for position in progress.positions:
        if position.quality and position.quality.grade != "good":
            message = "Position %s is graded %s. %s"
            logging.getLogger("streamtrack").warning(message, position.name, *vars(position.quality).values())
