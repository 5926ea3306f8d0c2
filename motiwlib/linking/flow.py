"""What objects have in common: with their neighbours, and with their whole frame."""

import numpy as np

from motiwlib.arrays import Floats
from motiwlib.tracks import Rows


def local_flow(steps: Floats, neighbours: Rows, weights: Floats, prior_weight: float) -> Floats:
    """The weighted mean of each object's neighbours' steps, with one row per axis as in `steps`.

    `neighbours` and `weights` have one row per rank. Standing still has `prior_weight`, so that the flow fades
    where few neighbours' steps are known.
    """
    total = np.array([np.einsum("kn,kn->n", weights, along[neighbours]) for along in steps])
    return total / (weights.sum(axis=0) + prior_weight)


def frame_medians(values: Floats, time: Rows, n_times: int, fewest: int) -> Floats:
    """The median of each row of `values` at each time. Zero where there are not `fewest` values."""
    count = np.bincount(time, minlength=n_times)
    if count.max() < fewest:
        return np.zeros((*values.shape[:-1], n_times))
    # One sort serves every frame, with the frames set far apart.
    apart = (np.ptp(values) + 1.0) * time
    ordered = np.take_along_axis(values, np.argsort(values + apart), axis=-1)
    first = np.cumsum(count) - count
    middle = first + [(count - 1) // 2, count // 2]
    return ordered.take(middle, axis=-1, mode="clip").mean(axis=-2) * (count >= fewest)
