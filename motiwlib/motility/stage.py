"""Motion that all the cells of a field share: drift or shake of the stage, a flow, or chemotaxis."""

from dataclasses import replace

import numpy as np
import pandas as pd

from motiwlib.arrays import Flags, Floats, Integers
from motiwlib.compute import fast_kernel
from motiwlib.motility.steps import Steps

# A movie needs three cells in a frame to show shared motion by itself, and pairs in half of them to add to its plate's.
LEAST_CELLS, LEAST_COMPANY = 3, 1.6
# Shared motion is removed when it reaches this z over a plate, and this share of the cells' squared step. In one
# movie, a few persistent cells may agree by chance.
EVIDENT, EVIDENT_ALONE, LEAST_SHARED = 4.0, 6.0, 0.01
# Slow cells show the stage best, but none counts for more than twenty typical ones.
LEAST_VARIANCE = 0.05
ROUNDS = 4


def frame_numbers(steps: Steps) -> Integers:
    """A number for each step's frame, which no other movie's frames have."""
    frame = np.repeat(steps.movie * (steps.tick.max() + 1), steps.counts) + steps.tick
    return frame if frame.max() < 4 * len(frame) else pd.factorize(frame)[0]


def without_shared_motion(steps: Steps) -> tuple[Steps, Flags]:
    """Subtract each frame's mean step, where cells share more motion than chance gives. Also says in which movies.

    The mean is weighted by 1 / each cell's mean squared step. It holds a share h of each cell's own step, so what
    is left is divided by sqrt(1 - h): then cells keep their speed, however few or slow they are.
    """
    if len(steps.tick) == 0:
        return steps, np.zeros(len(steps.plate), bool)
    frame = frame_numbers(steps)
    shared = _shares_motion(steps, frame, _precision(steps))
    if not shared.any():
        return steps, shared

    # The first weights see the stage's motion as the cells' own.
    result = steps
    for _ in range(ROUNDS):
        vectors = _less_frame_means(steps.vectors, steps.starts, frame, _precision(result) * shared[steps.movie])
        result = replace(steps, vectors=vectors)
    alone = np.flatnonzero((np.bincount(frame) == 1)[frame])
    return result.without(alone[shared[steps.movie[steps.track_of(alone)]]]), shared


def _precision(steps: Steps) -> Floats:
    """For each track, 1 / its mean squared step."""
    variance = steps.track_sums(steps.lengths**2) / np.maximum(steps.counts, 1)
    moving = steps.counts * (variance > 0)
    logarithms = np.bincount(steps.movie, moving * np.log(variance + 1e-300))
    typical = np.exp(logarithms / np.maximum(np.bincount(steps.movie, moving), 1))
    return 1 / (variance + LEAST_VARIANCE * typical[steps.movie])


@fast_kernel
def _less_frame_means(vectors: Floats, starts: Integers, frame: Integers, weight: Floats) -> Floats:
    """Tracks of no weight are left as they are."""
    ndim, result = vectors.shape[1], vectors.copy()
    sums = np.zeros((frame.max() + 1, ndim + 1))
    for track in range(len(weight)):
        for row in range(starts[track], starts[track + 1]):
            sums[frame[row], ndim] += weight[track]
            for axis in range(ndim):
                sums[frame[row], axis] += weight[track] * vectors[row, axis]
    for track in range(len(weight)):
        for row in range(starts[track], starts[track + 1] if weight[track] else 0):
            share = 1 / sums[frame[row], ndim]
            scale = 1 / np.sqrt(max(1 - weight[track] * share, 1e-12))
            for axis in range(ndim):
                result[row, axis] = (vectors[row, axis] - sums[frame[row], axis] * share) * scale
    return result


def _shares_motion(steps: Steps, frame: Integers, weight: Floats) -> Flags:
    """Which movies to correct: those that show it, and all of a plate that shows it, so that they stay alike.

    It shows in the products of different cells' steps within a frame, which are zero on average by chance.
    """
    movie, cells, resultant, squares, fourths, successive = _frame_sums(
        steps.vectors, steps.starts, frame, np.sqrt(weight), steps.movie
    )

    def by_movie(of_frames: Floats) -> Floats:
        return np.bincount(movie, of_frames, len(steps.plate)) + 1e-12

    products = by_movie(np.sum(resultant**2, axis=1) - squares)
    variance = by_movie(2 * (squares**2 - fourths) / resultant.shape[1])
    # Persistent cells that happen to agree go on agreeing, so their frames are not independent.
    memory = np.clip(by_movie(successive) / by_movie(squares), 0, 0.9) ** 2
    z = products / np.sqrt(np.abs(variance) * (1 + memory) / (1 - memory))
    share = products / by_movie((cells - 1) * squares)
    company = by_movie(cells**2) / np.maximum(by_movie(cells), 1) + 1e-6
    crowded = company >= LEAST_COMPANY

    # One shaken movie speaks for itself, and not for its plate.
    capped, n = crowded / np.maximum(z / (2 * EVIDENT), 1), np.maximum(np.bincount(steps.plate, crowded), 1)
    on_plate = np.bincount(steps.plate, capped * z) > EVIDENT * np.sqrt(n)
    on_plate &= np.bincount(steps.plate, capped * share) > LEAST_SHARED / 2 * n
    # Lone cells cannot be corrected and are left out then, which a plate of mostly such cells cannot afford.
    affordable = 2 * np.bincount(steps.plate, crowded * by_movie(cells)) > np.bincount(steps.plate, by_movie(cells))
    return ((company >= LEAST_CELLS) & (z > EVIDENT_ALONE) & (share > LEAST_SHARED)) | (
        on_plate[steps.plate] & (crowded | affordable[steps.plate])
    )


@fast_kernel
def _frame_sums(
    vectors: Floats, starts: Integers, frame: Integers, scale: Floats, movie_of_track: Integers
) -> tuple[Integers, Floats, Floats, Floats, Floats, Floats]:
    """Per frame: movie, cells, and sums of the scaled steps, their 2nd and 4th powers and successive products."""
    ndim, n = vectors.shape[1], frame.max() + 1
    movie, resultant = np.zeros(n, np.int64), np.zeros((n, ndim))
    cells, squares, fourths, successive = np.zeros(n), np.zeros(n), np.zeros(n), np.zeros(n)
    for track in range(len(scale)):
        for row in range(starts[track], starts[track + 1]):
            now, squared, product = frame[row], 0.0, 0.0
            for axis in range(ndim):
                step = scale[track] * vectors[row, axis]
                resultant[now, axis] += step
                squared += step * step
                product += step * scale[track] * vectors[row - 1, axis]
            movie[now] = movie_of_track[track]
            cells[now] += 1
            squares[now] += squared
            fourths[now] += squared * squared
            successive[now] += product if row > starts[track] else 0.0
    return movie, cells, resultant, squares, fourths, successive
