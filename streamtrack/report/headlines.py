"""The report's numbers, in words."""

from typing import Any

import numpy as np
import pandas as pd

from streamtrack.analysis.experiment import Analysis
from streamtrack.analysis.position import PositionAnalysis
from streamtrack.report.scales import Measure, Scales, three_digits


def position_words(numbers: dict[Any, Any], scales: Scales) -> dict[str, str]:
    """A row of the summary, by the name of each number."""
    words = {
        "frames": f"{numbers['frames']:,}",
        "cells, first and last": f"{numbers['cells_first']:,} → {numbers['cells_last']:,}",
        "tracks": f"{numbers['tracks']:,}",
        "divisions": f"{numbers['divisions']:,}",
        "deaths": f"{numbers['deaths']:,}",
        "doubling time": scales.doubling.words(numbers) if numbers["growth"] == "growing" else numbers["growth"],
        "median cycle": scales.cycle.words(numbers),
    }
    if "mother_cycle_median_min" in numbers:
        words["mothers' cycle"] = scales.duration("mother_cycle_median").words(numbers)
        words["daughters' first cycle"] = scales.duration("daughter_cycle_median").words(numbers)
    if not numbers["frames"]:
        return dict.fromkeys(words, "–") | {"frames": "0"}
    return words


def condition_rows(analysis: Analysis) -> list[dict[str, Any]]:
    """For each condition: its name, its number of wells, and lines of words for each headline measure."""
    wells = analysis.well_numbers["position"].map(analysis.labels)
    statistics = {
        (analysis.labels[row["position"]], row["measure"]): row for row in analysis.condition_numbers.to_dict("records")
    }
    measures = Scales.of(analysis.fields).headlines
    rows = []
    for label, well_count in wells.value_counts(sort=False).items():
        values = {}
        for measure in measures:
            values[measure.label] = _mean_words(statistics.get((str(label), measure.column)), measure, well_count)
        rows.append({"name": label, "wells": well_count, "values": values})
    return rows


def units_words(field: PositionAnalysis) -> str:
    """A position's interval and pixel size, or how to give them."""
    sentences = []
    if pd.isna(field.interval_min):
        sentences.append("The interval is unknown, so times are in frames: give it with --interval.")
    else:
        interval = field.interval_min
        words = f"{three_digits(interval)} min" if interval >= 1 else f"{three_digits(60 * interval)} s"
        sentences.append(f"Frames are {words} apart.")
    pixel_size_um = field.position.calibration().pixel_size_um
    if pixel_size_um:
        sentences.append(f"A pixel is {pixel_size_um:.4g} µm.")
    else:
        sentences.append("The pixel size is unknown, so lengths are in pixels: give it with --pixel-size.")
    return " ".join(sentences)


def _mean_words(row: dict[Any, Any] | None, measure: Measure, well_count: int) -> list[str]:
    """The mean, and under it the difference from the control and how many wells have a value, if not all do."""
    if row is None or not row["wells"]:
        return ["–"]

    largest = np.nanmax(np.abs([row["mean"], row["ci_high"], row["difference"]])) * measure.factor
    decimals = max(0, 2 - int(np.floor(np.log10(largest)))) if largest > 1e-9 else 0

    def shown(value: float) -> str:
        return f"{value * measure.factor:z.{decimals}f}".replace("-", "−")

    lines = [shown(row["mean"])]
    if pd.notna(row["ci_low"]):
        lines[0] += f" ± {shown(row['mean'] - row['ci_low'])}"
    if pd.notna(row["difference"]):
        sign = "+" if row["difference"] > 0 else ""
        lines.append(sign + shown(row["difference"]))
    if pd.notna(row["p_value"]):
        lines[-1] += ", p < 0.001" if row["p_value"] < 0.001 else f", p = {row['p_value']:.2g}"
    if row["wells"] < well_count:
        lines.append(f"from {row['wells']} of {well_count} wells")
    return lines
