"""The list of a result's mistakes, each with its place in the movie."""

from dataclasses import dataclass

from streamtrack.evaluation.comparison import Comparison
from streamtrack.evaluation.matching import Matching


@dataclass(frozen=True, order=True)
class Mistake:
    """One place where a result differs from the ground truth."""

    frame: int
    kind: str
    """One of `comparison.Kind`, such as "missed cell"."""
    y_px: float
    x_px: float
    true_id: int
    """The track in the ground truth, or 0 if there is none."""
    track_id: int
    """The track in the result, or 0 if there is none."""


def list_mistakes(comparison: Comparison, matching: Matching) -> list[Mistake]:
    """List the differences in order of time, with the frame numbers and track ids that the user knows."""
    mistakes = []
    for kind, frame, true_label, result_label in comparison.differences():
        if true_label:
            centre_px = matching.truth.centre_of((frame, true_label))
        else:
            centre_px = matching.result.centre_of((frame, result_label))
        y_px, x_px = centre_px[-2:].round(1).tolist()
        true_id = matching.truth.track_ids.get(true_label, 0)
        track_id = matching.result.track_ids.get(result_label, 0)
        mistakes.append(Mistake(int(matching.frames[frame]), kind.value, y_px, x_px, true_id, track_id))
    return sorted(mistakes)


def group_repeats(mistakes: list[Mistake]) -> list[tuple[Mistake, int]]:
    """Join mistakes of the same kind and ids in consecutive frames. Returns the first of each, with the last frame."""
    last_frame: dict[Mistake, int] = {}
    first_of_group: dict[tuple[str, int, int], Mistake] = {}
    for mistake in sorted(mistakes):
        key = (mistake.kind, mistake.true_id, mistake.track_id)
        is_repeat = key in first_of_group and last_frame[first_of_group[key]] == mistake.frame - 1
        if not is_repeat:
            first_of_group[key] = mistake
        last_frame[first_of_group[key]] = mistake.frame
    return list(last_frame.items())
