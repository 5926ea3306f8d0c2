"""Each trajectory measured under equal conditions of observation: the columns that hit calling compares.

Every value is an average over steps, or over windows of one length, so it does not depend on how long the track is.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from motiwlib.arrays import Flags, Floats, Integers
from motiwlib.compute import fast_kernel, run_blocks
from motiwlib.motility.describe import BLOCK, describe
from motiwlib.motility.impossible import without_impossible_steps
from motiwlib.motility.names import FEATURES, MATCHED, MATCHED_COLUMNS, WINDOWED
from motiwlib.motility.quality import Trajectories
from motiwlib.motility.stage import without_shared_motion
from motiwlib.motility.steps import LEAST_WINDOW, SHORTEST_SHARE, Steps, common_steps

# A cell is motile in a window if it strays a fifth as far as the plate's cells do, and further than it jitters.
# Both are ratios of squared distances.
STRAYING_SHARE = 0.04
BEYOND_JITTER = 0.25


class Matched(NamedTuple):
    """The steps that are compared, the points in a window, and for each track what it took to get them."""

    steps: Steps
    window: int
    repairs: dict[str, NDArray[Any]]


@np.errstate(invalid="ignore", divide="ignore")
def match_steps(kept: Trajectories) -> Matched | None:
    """Make a plate's movies alike in interval and duration, and free of impossible steps and shared motion."""
    if len(kept.movie) == 0:
        return None
    observed, outside = common_steps(kept)
    possible, jumped = without_impossible_steps(observed)
    steps, steadied = without_shared_motion(possible)
    velocity = possible.track_sums(possible.vectors) / (possible.counts * steps.interval[kept.movie])[:, None]
    repairs: dict[str, NDArray[Any]] = {
        "points_cut": outside,
        "impossible_share": 1 - possible.counts / observed.counts,
        "steadied": (jumped | steadied)[kept.movie],
        "drift_x": velocity[:, 0],
        "drift_y": velocity[:, 1],
        "drift_squared": velocity[:, 0] ** 2 + velocity[:, 1] ** 2,
    }
    return Matched(steps, _window(observed, kept.min_points), repairs)


def _window(steps: Steps, min_points: int) -> int:
    """As long as the shortest track that is kept, unless thinning or cutting has left whole movies shorter."""
    longest = np.zeros(len(steps.plate), np.int64)
    np.maximum.at(longest, steps.movie, steps.extents()[1].astype(np.int64) + 1)
    usual = np.quantile(longest[np.unique(steps.movie)], SHORTEST_SHARE, method="lower")
    return int(max(min(min_points, usual), LEAST_WINDOW))


@np.errstate(invalid="ignore", divide="ignore")
def matched_columns(matched: Matched | None, radii: tuple[float, float]) -> dict[str, Floats]:
    """The columns of `MATCHED_COLUMNS`, with NaN for a track that has too few usable steps."""
    if matched is None:
        return {MATCHED + name: np.empty(0, np.float32) for name in MATCHED_COLUMNS}
    steps, window, repairs = matched
    columns = {"interval": steps.interval[steps.movie], "window": np.full(len(steps.movie), window), **repairs}
    columns |= _over_steps(steps, window) | _over_windows(steps, window, radii)
    return {MATCHED + name: columns[name].astype(np.float32) for name in MATCHED_COLUMNS}


def _over_steps(steps: Steps, window: int) -> dict[str, Floats]:
    """Each track's weight, mean time, speed, and MSD along one axis at lags of 1, 2, 3 and a whole window."""
    counts, interval, arrays = steps.counts, steps.interval[steps.movie], (steps.vectors, steps.tick, steps.after_break)
    covariance = np.empty((len(counts), window - 1))
    run_blocks(lambda i, j: _covariances(*arrays, steps.starts[i : j + 1], covariance[i:j]), len(counts), 8 * BLOCK)
    incomplete = np.isnan(covariance.sum(1))
    first, extent = steps.extents()
    origin = np.full(len(steps.plate), np.nan)
    np.fmin.at(origin, steps.movie, first)

    # The squared sum of `lag` steps holds each step once, and each pair that is k apart 2 (lag - k) times.
    def msd(lag: int) -> Floats:
        times = 2.0 * (lag - np.arange(lag))
        times[0] = lag
        return np.where(incomplete, np.nan, covariance[:, :lag] @ times / steps.vectors.shape[1])

    return {
        # Counting the windows that fit weighs a cell alike whether its track is whole or broken.
        "weight": np.maximum(extent + 2 - window, 0),
        "time": (first + extent / 2 - origin[steps.movie]) * interval,
        "mean_speed": steps.track_sums(steps.lengths) / counts / interval,
        "msd_1": msd(1),
        "msd_2": msd(2),
        "msd_3": msd(3),
        "msd_window": msd(window - 1),
    }


@fast_kernel
def _covariances(vectors: Floats, tick: Integers, after_break: Flags, starts: Integers, covariance: Floats) -> None:
    """Each track's mean product of steps that lie 0, 1, 2... ticks apart."""
    lags, ndim = covariance.shape[1], vectors.shape[1]
    sums, pairs = np.empty(lags), np.empty(lags)
    for track in range(len(starts) - 1):
        start, stop = starts[track], starts[track + 1]
        sums[:], pairs[:] = 0, 0
        if stop > start and tick[stop - 1] - tick[start] == stop - 1 - start:
            # With no gap, a lag is one product of two slices, which is several times faster.
            flat = vectors[start:stop].reshape(-1)
            for lag in range(min(lags, stop - start)):
                later, total = flat[lag * ndim :], 0.0
                for i in range(len(later)):
                    total += flat[i] * later[i]
                sums[lag], pairs[lag] = total, stop - start - lag
        else:
            for i in range(start, stop):
                for j in range(i, stop):
                    lag = tick[j] - tick[i]
                    if lag >= lags or (j > i and after_break[j]):
                        break
                    pairs[lag] += 1
                    for axis in range(ndim):
                        sums[lag] += vectors[i, axis] * vectors[j, axis]
        for lag in range(lags):
            covariance[track, lag] = sums[lag] / pairs[lag]


def _over_windows(steps: Steps, window: int, radii: tuple[float, float]) -> dict[str, Floats]:
    """Each track's mean over its windows of the `WINDOWED` features, of being motile, and of its speed if it is."""
    first = _window_starts(steps, window - 1)
    track = steps.track_of(first)
    points, straying, squared_step = np.empty((len(first) * window, steps.vectors.shape[1])), *np.empty((2, len(first)))
    _walk_windows(steps.vectors, first, window, points, straying, squared_step)
    ticks, starts = np.tile(np.arange(window), len(first)), window * np.arange(len(first) + 1)
    movie = steps.movie[track]
    features = dict(zip(FEATURES, describe(points, ticks, starts, radii, steps.interval[movie]), strict=True))

    plate = steps.plate[movie]
    usual = (np.bincount(plate, np.sqrt(np.maximum(straying, 0))) / np.bincount(plate))[plate] ** 2
    motile = straying > np.maximum(STRAYING_SHARE * usual, BEYOND_JITTER * squared_step)
    values = {name: features[name] for name in WINDOWED}
    values |= {"motile": motile, "motile_speed": motile * features["mean_speed"]}
    counts = np.bincount(track, minlength=len(steps.movie))
    return {name: np.bincount(track, value, len(steps.movie)) / counts for name, value in values.items()}


def _window_starts(steps: Steps, size: int) -> Integers:
    """The first step of each window. They are spread evenly over each unbroken run of at least `size` steps."""
    run_start, run_size = steps.runs()
    count = np.where(run_size >= size, (run_size + size // 2) // size, 0)
    run = np.repeat(np.arange(len(count)), count)
    number = np.arange(len(run)) - (np.cumsum(count) - count)[run]
    place = np.where(count[run] > 1, number / np.maximum(count[run] - 1, 1), 0.5)
    return run_start[run] + (place * (run_size[run] - size)).astype(np.int64)


@fast_kernel
def _walk_windows(
    vectors: Floats, first: Integers, window: int, points: Floats, straying: Floats, squared_step: Floats
) -> None:
    """Lay out each window's points. Its straying is their variance, less what jitter alone would give."""
    for number in range(len(first)):
        variance = squares = 0.0
        for axis in range(vectors.shape[1]):
            position = total = total_squares = 0.0
            points[number * window, axis] = 0
            for i in range(1, window):
                step = vectors[first[number] + i - 1, axis]
                position += step
                points[number * window + i, axis] = position
                total, total_squares, squares = total + position, total_squares + position**2, squares + step**2
            variance += total_squares / window - (total / window) ** 2
        squared_step[number] = squares / (window - 1)
        straying[number] = variance - squares / (2 * window)
