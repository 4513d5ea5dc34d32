"""A population of nuclei that move, grow, divide and die on a dish a little larger than the field."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from streamtrack.columns import Bools, Columns, Floats, Ints
from streamtrack.ellipses import covariance_from_axes, mahalanobis_squared
from streamtrack.simulation.bodies import PATTERN_NUMBERS, Bodies, IdCounter, Snapshot
from streamtrack.simulation.fragments import Fragments
from streamtrack.simulation.randomness import Swirl, direction
from streamtrack.simulation.scene import Scene

# How many minutes each phase lasts.
PROPHASE_MIN = 20.0
METAPHASE_MIN = 35.0
ANAPHASE_MIN = 10.0
DECONDENSING_MIN = 70.0
DYING_MIN = 120.0

MARGIN_DIAMETERS = 2
"""How far the dish reaches beyond each edge of the field."""

# The columns of a cell's `pattern` that decide how it behaves.
PLATE_SHAPE = 0
FRAGMENTING = 22
RESTLESSNESS = 23


@dataclass(frozen=True, eq=False)
class Cells(Columns):
    """Each cell's lasting traits and present state. Its shape and brightness follow from these."""

    cell_id: Ints
    mother_id: Ints
    centre_px: Floats
    velocity_px: Floats
    birth_move_px: Floats
    """The step from its mother's centre to its own at birth."""
    angle_rad: Floats
    age_min: Floats
    life_min: Floats
    """The age at which it divides or dies."""
    will_die: Bools
    area_px: Floats
    """Its area halfway through the cycle."""
    elongation: Floats
    expression: Floats
    """How much label it holds, as a share of the typical cell's."""
    condensation: Floats
    rounding: Floats
    growth: Floats
    pattern: Floats
    """Random numbers that fix the texture and the outline."""

    @property
    def mitotic(self) -> Floats:
        """Rises from 0 to 1 through prophase and stays there through metaphase."""
        left = self.life_min - self.age_min
        progress: Floats = np.clip((PROPHASE_MIN + METAPHASE_MIN - left) / PROPHASE_MIN, 0, 1)
        return np.where(self.will_die, 0, progress)

    @property
    def newborn(self) -> Floats:
        """1 in anaphase, then falls to 0 as the chromatin loosens."""
        tightness: Floats = np.clip(1 - (self.age_min - ANAPHASE_MIN) / DECONDENSING_MIN, 0, 1) ** 2
        return tightness

    @property
    def dying(self) -> Floats:
        """Rises from 0 to 1 as a dying cell shrinks."""
        progress = np.clip(1 - (self.life_min - self.age_min) / DYING_MIN, 0, 1)
        return np.where(self.will_die, progress, 0)

    def axes_and_brightness(self) -> tuple[Floats, Floats, Floats]:
        """Major axis, minor axis and brightness. The label's mass doubles over a cycle and is never lost."""
        condensed = np.maximum(self.mitotic, self.newborn) * self.condensation
        growth = 2 ** (self.growth * (np.minimum(self.age_min / self.life_min, 1) - 0.5))
        packing = (1 - 0.6 * condensed) * (1 - 0.55 * self.dying)
        plate = 0.5 + 0.7 * self.pattern[:, PLATE_SHAPE]
        elongation = self.elongation + (plate - self.elongation) * condensed**2
        stretch = np.exp(elongation * (1 - self.rounding * np.maximum(self.mitotic, self.newborn)) / 2)
        diameter = np.sqrt(4 / np.pi * self.area_px * growth * packing)
        return diameter * stretch, diameter / stretch, self.expression / packing

    def covariance_px2(self) -> Floats:
        """Each cell's present shape."""
        major, minor, _ = self.axes_and_brightness()
        return covariance_from_axes(major, minor, self.angle_rad)

    def bodies(self) -> Bodies:
        """What can be seen of the cells."""
        _, _, brightness = self.axes_and_brightness()
        return Bodies(
            cell_id=self.cell_id,
            mother_id=self.mother_id,
            centre_px=self.centre_px,
            covariance_px2=self.covariance_px2(),
            brightness=brightness,
            mitotic=self.mitotic,
            newborn=self.newborn,
            dying=self.dying,
            fragment_of=np.zeros(len(self), np.int64),
            pattern=self.pattern,
        )


class Culture:
    """Holds the cells of a scene, and moves them on by one frame at each call of `advance`."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        rng = np.random.default_rng([scene.seed, 0])
        self._rng = rng
        self._margin = (MARGIN_DIAMETERS + scene.channel_flow_diameters) * scene.diameter_px
        self._dish = np.array(scene.shape) + 2 * self._margin
        dish_per_field = self._dish.prod() / np.prod(scene.shape)
        confluent = 0.7 * np.prod(scene.shape) / (scene.diameter_px * scene.spacing_diameters) ** 2
        self._capacity = dish_per_field * (scene.capacity or confluent)
        self._drift_px = scene.drift_px * direction(rng.uniform(0, 2 * np.pi, 1))[0]
        self._ids = IdCounter()
        self._streaming = Swirl(np.random.default_rng([scene.seed, 8]), 12 * scene.diameter_px)
        self._fragments = Fragments(scene.seed)
        self.stage_px = np.zeros(2)
        """How far the picture has drifted."""
        self.cells = self._first_cells(round(scene.cells * dish_per_field))
        self._jostle(rounds=12)

    def snapshot(self) -> Snapshot:
        """The cells as they are now, and the pieces of the dead."""
        return Snapshot(self._fragments.appended_to(self.cells.bodies()), self._scene.shape)

    def advance(self) -> None:
        """Move on by one frame."""
        scene = self._scene
        self.stage_px = self.stage_px + self._drift_px
        cells = self._moved(self.cells)
        is_over = cells.age_min >= cells.life_min
        self._fragments.advance(self._drift_px, 0.3 * scene.step_diameters * scene.diameter_px)
        breaking_up = cells[is_over & cells.will_die & (cells.pattern[:, FRAGMENTING] < scene.fragmenting_share)]
        if len(breaking_up):
            self._fragments.add(breaking_up.bodies())
        self.cells = Cells.concat([cells[~is_over], self._divide(cells[is_over & ~cells.will_die])])
        self._jostle(rounds=3)

    def _moved(self, cells: Cells) -> Cells:
        """The cells one frame older, after a step of a persistent random walk."""
        scene = self._scene
        rng = self._rng
        agitation = 1 + scene.mitotic_agitation * np.maximum(cells.mitotic, cells.newborn)
        restlessness = np.exp(scene.restlessness_spread * np.sqrt(12) * (cells.pattern[:, RESTLESSNESS] - 0.5))
        step_px = restlessness * agitation * scene.step_diameters * scene.diameter_px
        kick_px = rng.standard_t(6 - 3.5 * scene.irregularity, (len(cells), 2)) * step_px[:, None]
        velocity_px = scene.persistence * cells.velocity_px + 0.8 * np.sqrt(1 - scene.persistence**2) * kick_px
        if scene.parting_momentum:
            is_just_born = cells.age_min < scene.interval_min
            velocity_px[is_just_born] += scene.parting_momentum * cells.birth_move_px[is_just_born]
        off_course_rad = (np.arctan2(*velocity_px.T) - cells.angle_rad + np.pi / 2) % np.pi - np.pi / 2
        turn_rad = scene.polarity * off_course_rad + rng.normal(0, 1.5 * scene.step_diameters, len(cells)) * agitation
        return replace(
            cells,
            centre_px=cells.centre_px + velocity_px + self._drift_px + self._carried_px(),
            velocity_px=velocity_px,
            angle_rad=cells.angle_rad + turn_rad,
            elongation=np.abs(cells.elongation + self._shape_changes()).clip(max=1.8),
            age_min=cells.age_min + scene.interval_min,
        )

    def _shape_changes(self) -> Floats:
        """An irregular cell now and then changes its shape at a stroke."""
        changes = self._rng.normal(0, self._scene.shape_change, len(self.cells))
        irregularity = self._scene.irregularity
        if irregularity:
            sudden = self._rng.random(len(changes)) < 0.02 * irregularity
            changes[sudden] = self._scene.elongation * self._rng.normal(-0.2, 0.7, sudden.sum())
        return changes

    def _carried_px(self) -> Floats:
        """Each cell's move with its neighbours, and with the flow in a channel, which is slowest at the walls."""
        scene = self._scene
        centre_px = self.cells.centre_px
        self._streaming.advance(0.3)
        move = scene.streaming_diameters * self._streaming.at(centre_px)
        off_middle = 2 * (centre_px[:, 0] + self._margin) / self._dish[0] - 1
        move[:, 1] += scene.channel_flow_diameters * (1 - off_middle**2)
        return move * scene.diameter_px

    def _first_cells(self, count: int) -> Cells:
        """The cells that the movie starts with: of all ages, and some of them in colonies."""
        scene = self._scene
        rng = self._rng
        centre = rng.uniform(0, self._dish, (count, 2))
        in_colony = rng.random(count) < scene.clustering
        founders = centre[rng.integers(0, count // 10 + 1, count)] if count else centre
        centre[in_colony] = (founders + rng.normal(0, scene.diameter_px, (count, 2)))[in_colony]
        cells = self._new_cells(centre - self._margin, count)
        return replace(cells, age_min=cells.life_min * rng.random(count))

    def _new_cells(self, centre_px: Floats, population: int) -> Cells:
        """Newborn cells at these places. The larger the `population`, the more of them will die."""
        scene = self._scene
        rng = self._rng
        count = len(centre_px)
        # Deaths come a whole cycle after the crowding that causes them, so a steep response would boom and bust.
        fullness = population / max(self._capacity, 1)
        crowding = min(0.5 * fullness**4, fullness / (1 + fullness))
        return Cells(
            cell_id=self._ids.take(count),
            mother_id=np.zeros(count, np.int64),
            centre_px=centre_px,
            velocity_px=np.zeros((count, 2)),
            birth_move_px=np.zeros((count, 2)),
            angle_rad=rng.uniform(0, np.pi, count),
            age_min=np.zeros(count),
            life_min=scene.cycle_min * rng.lognormal(0, scene.cycle_spread, count),
            will_die=rng.random(count) < max(scene.death_share, crowding),
            area_px=np.pi / 4 * scene.diameter_px**2 * rng.lognormal(0, scene.size_spread, count),
            elongation=scene.elongation * rng.gamma(4, 1 / 4, count),
            expression=rng.lognormal(0, scene.brightness_spread, count),
            condensation=np.full(count, scene.condensation),
            rounding=np.full(count, scene.rounding),
            growth=np.full(count, scene.growth),
            pattern=rng.random((count, PATTERN_NUMBERS)),
        )

    def _divide(self, mothers: Cells) -> Cells:
        """Daughters part across the metaphase plate, further the longer ago it split."""
        rng = self._rng
        count = len(mothers)
        overdue_min = mothers.age_min - mothers.life_min
        gap = (0.45 + rng.uniform(0.5, 1.3, count) * (1 - np.exp(-overdue_min / 8))) * np.sqrt(mothers.area_px)
        angle = mothers.angle_rad + self._scene.split_angle_rad + rng.normal(0, 0.25, count)
        apart = direction(angle) * gap[:, None] * 0.6 * self._scene.parting
        if self._scene.irregularity:
            stray = self._scene.irregularity * np.clip(rng.standard_t(3, (count, 4)), -4, 4)
            apart = apart * np.exp(0.3 * stray[:, :1])
            centre_px = mothers.centre_px + 0.2 * stray[:, 1:3] * self._scene.diameter_px
            mothers = replace(mothers, centre_px=centre_px, area_px=mothers.area_px * np.exp(0.15 * stray[:, 3]))
        both = Cells.concat([mothers, mothers])
        daughters = self._new_cells(both.centre_px + np.concatenate([apart, -apart]), len(self.cells))
        return replace(
            daughters,
            mother_id=both.cell_id,
            birth_move_px=daughters.centre_px - both.centre_px,
            angle_rad=both.angle_rad,
            age_min=np.tile(overdue_min, 2),
            area_px=both.area_px**0.8 * daughters.area_px**0.2 * rng.lognormal(0, self._scene.asymmetry, 2 * count),
            expression=both.expression * rng.lognormal(0, 0.05, 2 * count),
        )

    def _jostle(self, rounds: int) -> None:
        """Push overlapping cells apart. The dish wraps around, out of sight, so that drift never empties it."""
        cells = self.cells
        centre = cells.centre_px.copy()
        room = cells.covariance_px2() * self._scene.spacing_diameters**2
        pairs = KDTree(centre).query_pairs(2.2 * self._scene.diameter_px, output_type="ndarray")
        first, second = pairs[np.lexsort(pairs.T)].T
        for _ in range(rounds):
            offset = centre[first] - centre[second]
            reach = sum(2 / np.sqrt(mahalanobis_squared(offset, room[cell]) + 1e-9) for cell in (first, second))
            push = offset * np.clip(reach - 1, 0, 4)[:, None] * 0.4
            np.add.at(centre, first, push)
            np.add.at(centre, second, -push)
        self.cells = replace(cells, centre_px=(centre + self._margin) % self._dish - self._margin)
