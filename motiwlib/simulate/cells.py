"""Cells that crawl, grow, divide, fuse and die, as one ellipse per nucleus and frame."""

from dataclasses import dataclass, fields

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from motiwlib.arrays import Floats, Integers
from motiwlib.errors import MotiwError

LONGEST_STEP = 30.0  # minutes
MOST_CELLS, MOST_PIXELS = 1_000_000, 400_000_000
SHARES = (
    "colonies",
    "directed",
    "three_way",
    "jumps",
    "missed",
    "fragments",
    "debris",
    "stays_missed",
    "blackouts",
    "clumps",
)
ANAPHASE = 6.0  # minutes that daughters take to come apart


@dataclass(frozen=True)
class Culture:
    """What is filmed, and how. The defaults resemble HeLa H2B nuclei in the Mitocheck screen.

    Lengths are in µm and times in minutes unless a comment says otherwise.
    """

    frames: int = 40
    shape: tuple[int, ...] = (512, 512)  # pixels: (y, x)
    cells: int = 60  # in view at the start
    pixel_size: float = 0.645
    frame_interval: float = 30.0

    diameter: float = 16.0
    size_spread: float = 0.15  # log-SD of area between cells
    brightness_spread: float = 0.5
    elongation: float = 1.4  # usual ratio of the axes
    restlessness: float = 1.0  # how quickly outlines turn and change
    spacing: float = 1.1  # cells push each other to this multiple of touching
    colonies: float = 0.5  # share of cells that start beside another

    speed: float = 0.07  # µm per minute
    speed_spread: float = 0.35  # log-SD between cells
    bursts: float = 0.4  # log-SD of one cell's speed over time
    persistence: float = 30.0
    directed: float = 0.0  # share of cells that are three times as fast and keep their heading
    flow: float = 0.0  # speed of swirls that neighbours share
    flow_length: float = 300.0
    flow_time: float = 600.0
    drift: float = 0.0  # speed of the whole field
    shake: float = 0.2  # stage error in each frame
    jumps: float = 0.0  # chance per frame that the stage jumps by a few diameters

    cycle: float = 1440.0  # inf for cells that never divide
    mitosis: float = 50.0
    condensation: float = 1.0  # 1 for chromatin; 0 for outlines that do not shrink in mitosis
    brightening: float = 0.7  # 1 if condensing keeps all the light
    separation: float = 1.15  # between newborn sisters, in diameters
    mitotic_motion: float = 0.25  # extra movement around a division, in diameters
    three_way: float = 0.03  # share of divisions
    deaths: float = 0.08  # per cell and day
    dying: float = 120.0
    fusions: float = 0.03  # per touching pair and day

    missed: float = 0.002  # per nucleus and frame, as are the next two
    fragments: float = 0.002
    debris: float = 0.001
    stays_missed: float = 0.3  # chance that a missed nucleus is missed again
    blackouts: float = 0.0  # chance that a frame is out of focus, and most of its nuclei are missed
    clumps: float = 0.03  # chance per frame that touching nuclei become one object
    noise: float = 0.03  # of a pixel, relative to a typical nucleus

    def __post_init__(self) -> None:
        positive = ("frames", "pixel_size", "frame_interval", "diameter", "elongation", "persistence")
        for name in (field.name for field in fields(self)):
            above = name in (*positive, "shape", "cycle", "mitosis", "dying", "flow_length", "flow_time")
            value = np.min(getattr(self, name))
            if not (value > 0 if above else value >= 0):
                least = "above zero" if above else "of zero or more"
                raise MotiwError(f"The simulation's {name} is {value}. Give a number {least}.")
            if name in SHARES and value > 1:
                raise MotiwError(f"The simulation's {name} is {value}. It is a share, so give 1 at most.")
        if np.ndim(self.shape) != 1 or np.prod(self.shape, dtype=float) > MOST_PIXELS:
            raise MotiwError(
                f"The simulation's shape is {self.shape}. Give a height and a width, of {MOST_PIXELS:,} pixels at most."
            )
        if self.cells > MOST_CELLS:
            raise MotiwError(f"{self.cells:,} cells is too many to simulate. Ask for {MOST_CELLS:,} at most.")


def grow(culture: Culture, rng: np.random.Generator) -> pd.DataFrame:
    """One row per nucleus and frame, in pixels, including those just out of view.

    `previous` is the row of the same cell or its mother a frame earlier and `fused` that of a cell it has
    absorbed, or -1. `a` and `b` are the half-axes.
    """
    dish = _Dish(culture, rng)
    steps = int(np.ceil(culture.frame_interval / LONGEST_STEP))
    frames, rows, stage = [], 0, np.zeros(dish.ndim)
    for frame in range(culture.frames):
        for _ in range(steps if frame else 0):
            dish.advance(culture.frame_interval / steps)
        if frame and rng.random() < culture.jumps:
            stage[:2] += rng.normal(0, 2 * culture.diameter, 2)
        cells = dish.cells
        a, b, brightness = dish.appearance()
        place = (dish.position + stage + rng.normal(0, culture.shake, dish.ndim)) / culture.pixel_size
        frames.append(
            {
                "frame": np.full(len(a), frame),
                **dict(zip("xyz", place.T, strict=False)),
                "a": a / culture.pixel_size,
                "b": b / culture.pixel_size,
                "brightness": brightness,
                "mitotic": dish.unsettled(),
                **{name: cells[name].copy() for name in ("angle", "texture", "previous", "fused")},
            }
        )
        cells["previous"], cells["fused"] = rows + np.arange(len(a)), np.full(len(a), -1)
        rows += len(a)
    return pd.DataFrame({name: np.concatenate([frame[name] for frame in frames]) for name in frames[0]})


def reach(a: Floats, b: Floats, angle: Floats, offset: Floats) -> Floats:
    """How far each ellipse extends from its centre in the direction of `offset`."""
    turn = np.arctan2(offset[:, 1], offset[:, 0]) - angle
    return a * b / np.hypot(b * np.cos(turn), a * np.sin(turn))


class _Dish:
    """The living cells, as one array per property. The dish is wider than the view, and wraps around."""

    def __init__(self, culture: Culture, rng: np.random.Generator) -> None:
        self.culture, self.rng, self.ndim, self.time = culture, rng, len(culture.shape), 0.0
        view = np.array(culture.shape[::-1]) * culture.pixel_size
        self.margin = np.array([1, 1, 0][: self.ndim]) * (2 * culture.diameter + culture.speed * culture.frame_interval)
        self.extent = view + 2 * self.margin
        n = round(culture.cells * np.prod(self.extent / view))
        # Cells stop dividing as the dish fills.
        self.capacity = max(1.1 * n, 0.9 * np.prod(self.extent / (culture.diameter * max(culture.spacing, 0.9))))
        position = rng.random((n, self.ndim)) * self.extent - self.margin
        founders = max(1, round(n * (1 - culture.colonies)))
        beside = rng.integers(founders, size=max(n - founders, 0))
        position[founders:] = position[beside] + 1.3 * culture.diameter * self.directions(len(beside))
        length = self.cycle_lengths(n)
        directed = rng.random(n) < culture.directed
        self.cells = {
            "position": position,
            "velocity": rng.normal(size=(n, self.ndim)),
            "push": np.zeros((n, self.ndim)),
            "speed": culture.speed * self.scatter(culture.speed_spread, n) * np.where(directed, 3, 1),
            "persistence": culture.persistence * np.where(directed, 10.0, 1),
            # A growing population has twice as many newborn cells as old ones.
            "age": -length * np.log2(1 - rng.random(n) / 2),
            "length": length,
            "mitosis": self.mitosis_lengths(n),
            "dead_for": np.full(n, -1.0),
            "size": self.scatter(culture.size_spread, n),
            "expression": self.scatter(culture.brightness_spread, n),
            "aspect": np.log(culture.elongation) * self.scatter(0.4, n),
            "angle": rng.uniform(0, np.pi, n),
            "wobble": rng.normal(size=(n, 4)),  # slow changes of area, shape, brightness and speed
            "texture": rng.integers(1 << 30, size=n),
            "previous": np.full(n, -1),
            "fused": np.full(n, -1),
        }
        self.waves = self.directions(6) * 2 * np.pi / (culture.flow_length * self.scatter(0.4, 6))[:, None]
        self.swirls, self.phases = self.directions(6), rng.uniform(0, 2 * np.pi, 6)
        self.heading = self.directions(1) * [1, 1, 0][: self.ndim]
        for _ in range(6):
            self.jostle(1.0)

    @property
    def position(self) -> Floats:
        return self.cells["position"]

    def scatter(self, log_sd: float, n: int) -> Floats:
        return np.exp(self.rng.normal(-(log_sd**2) / 2, log_sd, n))

    def directions(self, n: int) -> Floats:
        vectors = self.rng.normal(size=(n, self.ndim))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def cycle_lengths(self, n: int) -> Floats:
        return min(self.culture.cycle, 1e12) * self.scatter(0.18, n)

    def mitosis_lengths(self, n: int) -> Floats:
        """One cell in twenty is arrested for a while."""
        return self.culture.mitosis * self.scatter(0.3, n) * np.where(self.rng.random(n) < 0.05, 4, 1)

    def condensed(self) -> tuple[Floats, Floats]:
        """From 0 to 1: how far into mitosis each cell is, and how newly born."""
        cells = self.cells
        mitotic = np.clip(1 - (cells["length"] - cells["age"]) / cells["mitosis"], 0, 1)
        return mitotic, np.exp(-cells["age"] / (1.3 * self.culture.mitosis))

    def unsettled(self) -> Floats:
        """1 during mitosis, and fading after it."""
        mitotic, newborn = self.condensed()
        return np.minimum((mitotic > 0) + newborn, 1)

    def appearance(self) -> tuple[Floats, Floats, Floats]:
        """The half-axes and the mean brightness."""
        cells, culture = self.cells, self.culture
        mitotic, newborn = self.condensed()
        dying = np.clip(cells["dead_for"] / culture.dying, 0, 1)
        packing = 1 - culture.condensation * (0.58 * np.minimum(2.5 * mitotic, 1) + 0.55 * newborn).clip(max=0.7)
        packing *= 1 - 0.65 * np.minimum(2 * dying, 1)
        wobble = cells["wobble"] * culture.restlessness
        grown = 0.7 * 2 ** np.minimum(cells["age"] / cells["length"], 1)
        area = cells["size"] * grown * packing * np.exp(0.05 * wobble[:, 0])
        # The metaphase plate and the two halves it parts into are rods across the spindle.
        rod = np.clip(3 * mitotic - 1, 0, 1) + newborn**3
        aspect = np.abs(cells["aspect"] + 0.1 * wobble[:, 1]) * (1 - np.minimum(3 * mitotic + newborn, 1) / 2)
        aspect += culture.condensation * rod * (0.6 + 0.2 * cells["wobble"][:, 1])
        radius = culture.diameter / 2 * np.sqrt(area)
        brightness = cells["expression"] * packing**-culture.brightening * np.exp(0.04 * wobble[:, 2])
        stretch = np.exp(np.abs(aspect).clip(max=1.5) / 2)
        return radius * stretch, radius / stretch, brightness

    def advance(self, minutes: float) -> None:
        cells, culture, rng = self.cells, self.culture, self.rng
        n, self.time = len(self.position), self.time + minutes
        for name, memory in (("velocity", cells["persistence"][:, None]), ("wobble", np.array([120, 120, 200, 60]))):
            kept = np.exp(-minutes / memory)
            cells[name] = kept * cells[name] + np.sqrt(1 - kept**2) * rng.normal(size=cells[name].shape)
        mitotic, newborn = self.condensed()
        alive, unsettled = cells["dead_for"] < 0, self.unsettled()
        burst = np.exp(culture.bursts * cells["wobble"][:, 3] - culture.bursts**2 / 2)
        pace = cells["speed"] * burst * np.where(alive, 1, 0.4) / np.sqrt(self.ndim - 0.43)
        phase = self.position @ self.waves.T + self.phases + self.time / culture.flow_time * np.arange(-2.5, 3) / 1.5
        carried = culture.flow * np.sin(phase) @ self.swirls / np.sqrt(3) + culture.drift * self.heading
        cells["position"] += minutes * (pace[:, None] * cells["velocity"] + carried)
        rounding = culture.mitotic_motion * culture.diameter * np.sqrt(minutes / 60) * unsettled
        cells["position"] += (rounding * self.scatter(0.5, n))[:, None] * rng.normal(size=(n, self.ndim))
        turn = culture.restlessness * (0.12 + 0.4 * unsettled) * self.scatter(0.6, n)
        cells["angle"] += turn * np.sqrt(minutes / 30) * rng.normal(size=n)

        cells["age"] += minutes * alive * np.where((mitotic > 0) | (newborn > 0.05), 1, n < self.capacity)
        cells["dead_for"] += np.where(alive, rng.random(n) < culture.deaths * minutes / 1440, minutes)
        self.keep(np.flatnonzero(cells["dead_for"] < culture.dying))
        self.divide()
        cells = self.cells
        moved = cells["push"] * -np.expm1(-np.minimum(cells["age"], minutes) / ANAPHASE)[:, None]
        cells["position"] += moved
        cells["push"] -= moved
        self.fuse(self.jostle(-np.expm1(-minutes / 15)), minutes)

    def keep(self, rows: Integers) -> None:
        self.cells = {name: values[rows] for name, values in self.cells.items()}

    def divide(self) -> None:
        due = self.cells["age"] >= self.cells["length"]
        if not due.any():
            return
        culture, mothers = self.culture, np.flatnonzero(due)
        brood = 2 + (self.rng.random(len(mothers)) < culture.three_way)
        family = np.repeat(np.arange(len(mothers)), brood)
        self.keep(np.append(np.flatnonzero(~due), mothers[family]))
        cells, n, born = self.cells, len(family), slice(int((~due).sum()), None)
        spindle = cells["angle"][born] + np.pi / 2
        spindle += 2 * np.pi * (np.arange(n) - (np.cumsum(brood) - brood)[family]) / brood[family]
        away = np.column_stack([np.cos(spindle), np.sin(spindle)])
        if self.ndim == 3:
            tilt = np.arcsin(self.rng.uniform(-1, 1, len(mothers)))[family]
            away = np.column_stack([away * np.cos(tilt)[:, None], np.sin(tilt) * (-1) ** np.arange(n)])
        distance = culture.separation * culture.diameter / 2 * self.scatter(0.22, len(mothers))[family]
        cells["push"][born] = away * (distance * self.scatter(0.15, n))[:, None]
        cells["position"][born] += 0.4 * cells["push"][born]
        cells["push"][born] *= 0.6
        cells["velocity"][born] = 0.6 * (cells["velocity"][born] + away + self.rng.normal(size=away.shape))
        cells["angle"][born] = spindle - np.pi / 2 + self.rng.normal(0, 0.2, n)
        cells["age"][born] -= cells["length"][born]
        cells["length"][born], cells["mitosis"][born] = self.cycle_lengths(n), self.mitosis_lengths(n)
        cells["size"][born] = cells["size"][born] ** 0.9 * self.scatter(0.07, n) * 2 / brood[family]
        cells["expression"][born] *= self.scatter(0.06, n)
        cells["wobble"][born] = 0.8 * cells["wobble"][born] + 0.6 * self.rng.normal(size=(n, 4))
        cells["texture"][born] = self.rng.integers(1 << 30, size=n)

    def jostle(self, strength: float) -> Integers:
        """Push overlapping cells apart, and return the pairs that touch."""
        cells = self.cells
        inside = (self.position + self.margin) % self.extent - self.margin
        if self.ndim == 3:  # a floor and a ceiling
            inside[:, 2] = self.extent[2] - np.abs(self.extent[2] - np.abs(self.position[:, 2]))
        wrapped = (np.abs(inside - self.position)[:, :2] > 1e-6).any(axis=1)
        cells["position"], cells["previous"][wrapped], cells["fused"][wrapped] = inside, -1, -1
        a, b, _ = self.appearance()
        pairs = KDTree(inside).query_pairs(1.5 * self.culture.spacing * self.culture.diameter, output_type="ndarray")
        i, j = pairs.T
        offset = inside[j] - inside[i]
        distance = np.linalg.norm(offset, axis=1) + 1e-9
        contact = sum(reach(a[k], b[k], cells["angle"][k], offset) for k in (i, j))
        shove = offset * (0.4 * strength * np.maximum(self.culture.spacing * contact / distance - 1, 0))[:, None]
        np.add.at(inside, j, shove)
        np.subtract.at(inside, i, shove)
        return pairs[distance < 1.15 * contact]

    def fuse(self, touching: Integers, minutes: float) -> None:
        cells, gone = self.cells, list[int]()
        for i, j in touching[self.rng.random(len(touching)) < self.culture.fusions * minutes / 1440]:
            unrelated = cells["previous"][i] != cells["previous"][j] and min(cells["previous"][[i, j]]) >= 0
            if unrelated and max(cells["fused"][[i, j]]) < 0 and not {i, j} & {*gone}:
                cells["position"][i] = cells["position"][[i, j]].mean(axis=0)
                cells["size"][i] += cells["size"][j]
                cells["expression"][i] = cells["expression"][[i, j]].mean()
                cells["fused"][i] = cells["previous"][j]
                gone.append(j)
        if gone:
            self.keep(np.delete(np.arange(len(self.position)), gone))
