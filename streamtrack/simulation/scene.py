"""The settings of a simulation: of the cultured cells, of the microscope, and of a detector's mistakes."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Scene:
    """The cells and the stage. The defaults resemble HeLa nuclei seen through a 10x objective."""

    seed: int = 0
    shape: tuple[int, int] = (512, 512)
    cells: int = 40
    """About how many cells the field holds at the start."""
    capacity: float | None = None
    """The count at which deaths balance divisions. By default, a confluent field."""
    diameter_px: float = 22.0
    interval_min: float = 15.0
    cycle_min: float = 1200.0
    step_diameters: float = 0.08
    """The standard deviation of a cell's move from frame to frame, along each axis."""
    spacing_diameters: float = 1.15
    """How near neighbours come. At 1 their nuclei touch."""
    clustering: float = 0.5
    """The share of cells that start in colonies."""
    death_share: float = 0.04
    """The share of cycles that end in death even without crowding."""
    size_spread: float = 0.16
    """The standard deviation of the logarithm of a cell's area."""
    brightness_spread: float = 0.5
    """The standard deviation of the logarithm of a cell's brightness."""
    elongation: float = 0.3
    """The typical logarithm of the axis ratio."""
    drift_px: float = 0.3
    """How far the stage drifts in each frame."""
    restlessness_spread: float = 0.0
    """Standard deviation of the logarithm of a cell's own step."""
    persistence: float = 0.5
    """The share of its last move that a cell repeats."""
    condensation: float = 1.0
    """How far a cell shrinks and flattens in mitosis: 1 for chromatin, near 0 for a whole cell's outline."""
    growth: float = 1.0
    """How many times it doubles its area in a cycle. At 0, daughters are as large as their mother."""
    split_angle_rad: float = math.pi / 2
    """The angle between a mother's long axis and the line through her daughters."""
    asymmetry: float = 0.05
    """Standard deviation of a daughter's log area, about her fair share."""
    parting: float = 1.0
    """Scales how far apart daughters are when first seen."""
    cycle_spread: float = 0.15
    """Standard deviation of the logarithm of a cycle's length."""
    mitotic_agitation: float = 1.5
    """How much further a cell moves around its division, as a share of its usual step."""
    irregularity: float = 0.0
    """From 0 to 1: how often cells leap, and how much divisions stray in their size and place."""
    parting_momentum: float = 0.0
    """The share of their distance at birth by which daughters move further apart in the next frame."""
    rounding: float = 0.0
    """From 0 to 1: how far a cell loses its elongation around its division, as a whole cell does."""
    polarity: float = 0.0
    """From 0 to 1: how far a cell turns its long axis to where it is crawling, in each frame."""
    shape_change: float = 0.015
    """Standard deviation of the change in the logarithm of the axis ratio, from frame to frame."""
    streaming_diameters: float = 0.0
    """The move from frame to frame that neighbours share."""
    channel_flow_diameters: float = 0.0
    """How far the flow in a channel along x carries a cell in each frame, midway between the walls."""
    fragmenting_share: float = 0.0
    """The share of dead cells that break into pieces. The others vanish. The camera does not draw the pieces."""


@dataclass(frozen=True)
class Optics:
    """The label, the microscope and the camera."""

    photons: float = 400.0
    """The photons in one pixel of a typical nucleus."""
    background_photons: float = 40.0
    read_noise: float = 3.0
    offset: float = 100.0
    blur_diameters: float = 0.04
    halo: float = 0.08
    """The share of light that is scattered widely."""
    shading: float = 0.15
    """How uneven the illumination is."""
    half_life_frames: float = 400.0
    """After so many frames, photobleaching has halved the brightness."""
    texture: float = 0.15
    """The contrast of the chromatin."""
    grain_diameters: float = 0.07
    """The size of the chromatin's grain."""
    nucleoli: float = -0.35
    """The contrast of the nucleoli. They are dark if it is negative, and bright foci if it is positive."""
    rim: float = -0.2
    """The contrast of the nucleus's edge. It is dark if this is negative."""
    lobes: float = 0.04
    """How far outlines depart from ellipses."""
    cytoplasm: float = 0.0
    """The cytoplasm's brightness, as a share of the nucleus's."""
    haze: float = 0.0
    """The brightness of soft patches, such as unlabelled or unfocused cells, as a share of the nucleus's."""
    debris_per_cell: float = 0.2


@dataclass(frozen=True)
class Flaws:
    """A detector's mistakes. Rates are per cell and frame."""

    missed: float = 0.02
    false: float = 0.01
    merged: float = 0.1
    """The chance that two touching cells are seen as one."""
    split: float = 0.005
    jitter_diameters: float = 0.02
    size_noise: float = 0.05
    """The noise in the logarithm of the area. Brightness gets half as much."""
    lasting: float = 0.3
    """The chance that a mistake is made again in the next frame."""
    merge_lasting: float = 0.3
    """The chance that a merge is made again in the next frame, if the two cells are still close."""
    mitotic_missed: float = 0.0
    """Added to `missed` for condensed nuclei."""
    uneven: float = 0.0
    """From 0 to 1: how far misses and size noise gather on a few hard cells."""
    mitotic_noise: float = 0.0
    """Added to `size_noise` for condensed nuclei."""
    merge_rounding: float = 0.0
    """From 0 to 1: how far two cells seen as one look like one round cell, as they do when they really fuse."""
    faint: float = 0.0
    """The share of cells that are hardly seen. They are often missed, and else found in part and with a low score."""
    specks: float = 0.0
    """How many tiny bits of debris there are for each cell. They stay in one place, and are found in most frames."""
    brightness: bool = False
    """Whether the detections have intensities."""
    scores: bool = False
    """Whether the detections have scores."""


FLAWLESS = Flaws(missed=0, false=0, merged=0, split=0, jitter_diameters=0, size_noise=0)
