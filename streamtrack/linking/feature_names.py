"""The names of the features that `features.describe` gives each kind of hypothesis, in the order of its columns.

Link weights are stored with these names, and are used only by a linker that has the same ones. So give a feature a
new name whenever its meaning changes.
"""

STANDING = ["log_odds", "gain", "rivals", "step", "area_change", "mass_change", "persistence", "unmatched"]
TRAITS = [
    "size",
    "shrinkage",
    "elongation",
    "score",
    "unmeasured",
    "at_edge",
    "fused",
    "young_daughter",
    "young_newcomer",
    "in_first_frame",
    "frames_since",
    "frames_followed",
    "still_there",
    "later_growth",
    "unmatched",
]
LINK = [
    "weight",
    "log_gap",
    "frames",
    "distance",
    "surprise",
    "area_change",
    "mass_change",
    "density_change",
    "area_likeness",
    "mass_likeness",
    "matched",
    "unused",
    "unused",
    "unused",
]
DIVISION = [
    "weight",
    "log_gap",
    "frames",
    "frames_apart",
    "midpoint_distance",
    "nearer_distance",
    "nearer_share",
    "apart",
    "across",
    "area_kept",
    "area_unequal",
    "mass_kept",
    "mass_unequal",
    "lead",
]
REPAIR = ["total", "split", "frames", "weight", "inner", "opening_misfit", "closing_misfit", "lead"] + ["unused"] * 6


def _traits_of(*cells: str) -> list[str]:
    return [f"{cell}.{trait}" for cell in cells for trait in TRAITS]


FEATURES = {
    "link": [*STANDING, *LINK, *_traits_of("end", "start")],
    "division": [
        *STANDING,
        *DIVISION,
        *_traits_of("mother", "lesser_daughter", "greater_daughter"),
        "later_apart",
        "later_unequal",
    ],
    "repair": [*STANDING, *REPAIR, *_traits_of("lesser_end", "greater_end", "lesser_start", "greater_start")],
    "false": [*STANDING, *_traits_of("head", "tail"), "frames", "doubt"],
}
