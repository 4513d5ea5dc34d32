"""Compares conditions. The cells of one well share its fortunes, so each well counts as one observation."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
from scipy import stats

from streamtrack.columns import Floats
from streamtrack.errors import StreamtrackError
from streamtrack.runs.reader import some_of

CONTROL_WORDS = re.compile(r"(?i)(?<![a-z])(control|ctrl|dmso|vehicle|untreated|mock)(?![a-z])")
STATISTICS = ["wells", "mean", "sd", "ci_low", "ci_high"]
DIFFERENCES = ["difference", "difference_ci_low", "difference_ci_high", "p_value"]


def choose_control(labels: Sequence[str], wanted: str | None) -> str | None:
    """The condition that the others are compared with: the `wanted` one, or else the only one named like a control."""
    if wanted is None:
        named = [label for label in labels if CONTROL_WORDS.search(label)]
        return named[0] if len(named) == 1 else None
    exact = [label for label in labels if label.casefold() == wanted.casefold()]
    matching = exact or [label for label in labels if wanted.casefold() in label.casefold().split(", ")]
    if len(matching) != 1:
        choices = some_of(map(repr, matching or labels))
        raise StreamtrackError(f"The control {wanted!r} is not one condition. Choose from: {choices}.")
    return matching[0]


def describe(wells: Floats) -> dict[str, float]:
    """The mean of the wells' values, and its 95% confidence interval by Student's t. That takes two wells."""
    statistics = {"wells": len(wells), "mean": wells.mean() if len(wells) else np.nan}
    if len(wells) > 1:
        sd = wells.std(ddof=1)
        reach = stats.t.ppf(0.975, len(wells) - 1) * sd / np.sqrt(len(wells))
        statistics |= {"sd": sd, "ci_low": wells.mean() - reach, "ci_high": wells.mean() + reach}
    return statistics


def difference(wells: Floats, controls: Floats) -> dict[str, float]:
    """The difference of the means, with its 95% confidence interval and p value by Welch's t-test."""
    if not (len(wells) and len(controls)):
        return {}
    statistics = {"difference": wells.mean() - controls.mean()}
    if min(len(wells), len(controls)) > 1 and (np.ptp(wells) or np.ptp(controls)):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Precision loss")  # all arrested wells grow by exactly 0
            test = stats.ttest_ind(wells, controls, equal_var=False)
        low, high = test.confidence_interval()
        statistics |= {"difference_ci_low": low, "difference_ci_high": high, "p_value": test.pvalue}
    return statistics
