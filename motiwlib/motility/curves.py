"""Mean squared displacement and direction autocorrelation against the lag."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from motiwlib.arrays import Floats, Integers
from motiwlib.compute import kernel, plain
from motiwlib.motility.quality import Trajectories, quality_control
from motiwlib.tracks import Tracks

MAX_LAG = 15


def track_curves(tracks: Tracks | pd.DataFrame, *, max_lag: int = MAX_LAG, min_points: int = 2) -> pd.DataFrame:
    """One row per track and `lag` (in frames): `time`, `msd` and `autocorrelation`.

    The autocorrelation is the mean cosine between one-frame steps that lie `lag` frames apart. Steps of zero
    length have no direction and are left out; a lag with no pair is NaN.
    """
    kept = quality_control(tracks, min_points=min_points)
    return _curves(kept, np.arange(len(kept.movie)), "track_id", kept.track_ids, max_lag)


def movie_curves(kept: Trajectories, max_lag: int = MAX_LAG) -> pd.DataFrame:
    """The same curves, pooled over the pairs of each movie."""
    return _curves(kept, kept.movie, "movie_id", kept.tracks.movies["movie_id"].to_numpy(), max_lag)


def _curves(kept: Trajectories, group: Integers, key: str, names: NDArray[np.generic], max_lag: int) -> pd.DataFrame:
    sums = np.zeros((4, len(names), max_lag + 1))
    _sum_pairs(plain(kept.positions), plain(kept.frames), kept.starts, plain(group), sums)
    squares, pairs, cosines, step_pairs = sums[:, :, 1:].reshape(4, -1)
    interval = np.ones(len(names))
    interval[group] = kept.intervals
    lags = np.arange(1, max_lag + 1)
    with np.errstate(invalid="ignore"):
        return pd.DataFrame(
            {
                key: np.repeat(names, max_lag),
                "lag": np.tile(lags, len(names)),
                "time": np.outer(interval, lags).ravel(),
                "msd": squares / pairs,
                "autocorrelation": cosines / step_pairs,
            }
        )


@kernel
def _sum_pairs(positions: Floats, frames: Integers, starts: Integers, group: Integers, sums: Floats) -> None:
    ndim, max_lag = positions.shape[1], sums.shape[2] - 1
    for track in range(len(group)):
        row, stop = group[track], starts[track + 1]
        for i in range(starts[track], stop):
            for j in range(i + 1, stop):
                lag = frames[j] - frames[i]
                if lag > max_lag:
                    break
                steps = j + 1 < stop and frames[i + 1] == frames[i] + 1 and frames[j + 1] == frames[j] + 1
                dot = earlier = later = 0.0
                for axis in range(ndim):
                    sums[0, row, lag] += (positions[j, axis] - positions[i, axis]) ** 2
                    if steps:
                        a, b = (
                            positions[i + 1, axis] - positions[i, axis],
                            positions[j + 1, axis] - positions[j, axis],
                        )
                        dot, earlier, later = dot + a * b, earlier + a * a, later + b * b
                sums[1, row, lag] += 1
                if earlier > 0 and later > 0:
                    sums[2, row, lag] += dot / np.sqrt(earlier * later)
                    sums[3, row, lag] += 1
