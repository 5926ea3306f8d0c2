"""The five kinds of movement of the MotIW paper's section 3.4."""

import math
from dataclasses import dataclass

import numpy as np

from motiwlib.arrays import Floats, Integers
from motiwlib.compute import kernel

MOVEMENTS = ("random", "fast", "curved", "flip", "stop-and-go")
RANDOM, FAST, CURVED, FLIP, STOP_AND_GO = range(5)
HEADING_NOISE = math.radians(25)
TURN, TURN_NOISE = math.radians(50), math.radians(1)

# Mitocheck's calibration, mean step, and track lengths at the 0, 5, 50, 95 and 100% points.
PIXEL_SIZE, FRAME_INTERVAL, N_FRAMES = 0.645, 30.0, 93
FIELD = (1344 * PIXEL_SIZE, 1024 * PIXEL_SIZE)
ORDINARY_STEP = 3.3 * PIXEL_SIZE
LENGTHS = ((0, 0.05, 0.5, 0.95, 1), (10, 12, 36, 72, N_FRAMES))


@dataclass(frozen=True)
class Steps:
    """Mean and SD of ordinary, fast and "go" steps, in any unit: they are scaled to Mitocheck's mean step."""

    ordinary: tuple[float, float]
    fast: tuple[float, float]
    go: tuple[float, float]


PLATE_STEPS = Steps((0.26, 0.09), (0.40, 0.09), (0.40, 0.09))
CLUSTERING_STEPS = Steps((15, 3), (25, 8), (35, 3))


def draw_lengths(n: int, rng: np.random.Generator) -> Integers:
    return np.interp(rng.random(n), *LENGTHS).round().astype(np.int64)


def draw_paths(movement: Integers, n_points: Integers, speed: Floats, steps: Steps, rng: np.random.Generator) -> Floats:
    """Positions in µm, track after track. `movement` indexes `MOVEMENTS`, and `speed` scales a track's steps."""
    sizes = np.array([steps.ordinary, steps.fast, steps.go], np.float64) * ORDINARY_STEP / steps.ordinary[0]
    return _walk(movement, n_points, speed, sizes, rng.uniform(0, FIELD, (len(movement), 2)), rng)


@kernel
def _walk(
    movement: Integers, n_points: Integers, speed: Floats, sizes: Floats, origins: Floats, rng: np.random.Generator
) -> Floats:
    positions, row = np.empty((n_points.sum(), 2)), 0
    for track, kind in enumerate(movement):
        x, y = origins[track, 0], origins[track, 1]
        heading, turn_sign = rng.random() * 2 * math.pi, 1.0 if rng.random() < 0.5 else -1.0
        # Dwell times in the two states, drawn once per track.
        first, second = 10 + int(5 * rng.random()), 5 + int(7 * rng.random())
        if kind == STOP_AND_GO:
            first, second = 8 + int(7 * rng.random()), 3 + int(2 * rng.random())
        for step in range(n_points[track]):
            positions[row, 0], positions[row, 1] = x, y
            row += 1
            in_second = kind >= FLIP and step % (first + second) >= first
            size = 1 if kind == FAST else 2 if kind == STOP_AND_GO and in_second else 0
            if kind in (RANDOM, FAST) or (kind == STOP_AND_GO and not in_second):
                angle = heading = rng.random() * 2 * math.pi
            else:
                if kind == CURVED:
                    heading += turn_sign * (TURN + TURN_NOISE * rng.standard_normal())
                angle = heading + HEADING_NOISE * rng.standard_normal() + math.pi * (kind == FLIP and in_second)
            length = speed[track] * abs(sizes[size, 0] + sizes[size, 1] * rng.standard_normal())
            x, y = x + length * math.cos(angle), y + length * math.sin(angle)
    return positions
