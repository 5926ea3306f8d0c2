"""Mean squared displacement and direction autocorrelation against the lag."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from motiwlib.arrays import Floats, Integers
from motiwlib.compute import kernel, plain
from motiwlib.motility.quality import quality_control
from motiwlib.motility.steps import Paths, Steps
from motiwlib.tracks import Tracks

MAX_LAG = 15


def track_curves(tracks: Tracks | pd.DataFrame, *, max_lag: int = MAX_LAG, min_points: int = 2) -> pd.DataFrame:
    """Each track's mean squared displacement and direction autocorrelation against the lag.

    Parameters
    ----------
    tracks : Tracks or DataFrame
    max_lag : int
        In frames.
    min_points : int
        Shorter tracks are dropped.

    Returns
    -------
    DataFrame
        One row per track and `lag`, with `time` and `msd` in the units of `tracks`. `autocorrelation` is the mean
        cosine between one-frame steps that lie `lag` frames apart, without those of zero length. A lag with no pair
        is NaN.

    Examples
    --------
    >>> import pandas as pd
    >>> import motiwlib as mw
    >>> run = pd.DataFrame({"track_id": 1, "frame": range(12), "x": range(0, 24, 2), "y": 5})
    >>> mw.track_curves(run, max_lag=3)["msd"].tolist()
    [4.0, 16.0, 36.0]
    """
    kept = quality_control(tracks, min_points=min_points)
    paths, group = Paths(kept.positions, kept.starts, kept.track_ids), np.arange(len(kept.movie))
    return _curves(paths, kept.frames, group, "track_id", kept.track_ids, kept.mean_intervals, max_lag)


def movie_curves(steps: Steps | None, movie_ids: NDArray[np.generic], max_lag: int = MAX_LAG) -> pd.DataFrame:
    """The same curves of the steps that are compared, pooled over the pairs of each movie."""
    none = np.zeros(0, np.int64)
    paths = steps.paths() if steps else Paths(np.zeros((0, 2)), np.zeros(1, np.int64), none)
    movie, interval = (steps.movie[paths.track], steps.interval) if steps else (none, np.ones(len(movie_ids)))
    return _curves(paths, np.arange(len(paths.positions)), movie, "movie_id", movie_ids, interval, max_lag)


def _curves(
    paths: Paths,
    frames: Integers,
    group: Integers,
    key: str,
    names: NDArray[np.generic],
    interval: Floats,
    max_lag: int,
) -> pd.DataFrame:
    """`group` has a row per path, and `names` and `interval` one per group."""
    sums = np.zeros((4, len(names), max_lag + 1))
    _sum_pairs(plain(paths.positions), plain(frames), paths.starts, plain(group), sums)
    squares, pairs, cosines, step_pairs = sums[:, :, 1:].reshape(4, -1)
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
