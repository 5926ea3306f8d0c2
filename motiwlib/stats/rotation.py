"""Is a vector longer than noise, judged from only a few noise vectors of unknown covariance?

Under the null the effect and the `freedom` residual vectors are independent draws from one normal law, so any
rotation of them is as likely as what was seen (Langsrud 2005). The test is exact however few the wells are,
and unlike a permutation test it has no smallest p. In one dimension it is Student's t-test.
"""

import numpy as np
from scipy.special import fdtrc, ndtr

from motiwlib.arrays import Floats

# With this many residual vectors per dimension their covariance is known well enough to invert.
AMPLE = 10


def rotation_p(effects: Floats, scatter: Floats, freedom: int) -> Floats:
    """`effects` is (cases, tests, dimensions); `scatter` is each test's sum of residual outer products."""
    dimensions = effects.shape[-1]
    if freedom < 1:
        return np.ones(effects.shape[:-1])
    if dimensions == 1 or freedom >= AMPLE * dimensions:
        inverse = np.linalg.inv(scatter + 1e-12 * np.eye(dimensions))
        hotelling = np.sum((effects.transpose(1, 0, 2) @ inverse).transpose(1, 0, 2) * effects, axis=-1)
        left = freedom - dimensions + 1
        return fdtrc(dimensions, left, hotelling * left / dimensions)

    # The total scatter is the same in every rotation, so the statistic may whiten by it, with a ridge.
    variances, axes = np.linalg.eigh(scatter + effects[..., None] * effects[..., None, :])
    ridge = (
        np.median(variances[..., -min(dimensions, freedom + 1) :], axis=-1, keepdims=True)
        * 2
        * dimensions
        / (freedom + 1)
        + 1e-12
    )
    observed = np.sum(np.einsum("...ij,...i->...j", axes, effects) ** 2 / (variances + ridge), axis=-1)
    gains = (variances / (variances + ridge))[..., -(freedom + 1) :]
    weights = np.concatenate([gains, np.zeros_like(gains[..., :1])], axis=-1) - observed[..., None]
    counts = np.append(np.ones(gains.shape[-1]), freedom + 1 - gains.shape[-1])
    return _positive_sum_p(weights[..., counts > 0], counts[counts > 0])


def _positive_sum_p(weights: Floats, counts: Floats) -> Floats:
    """P(sum of weights x chi-square(counts) > 0), by the saddlepoint formula of Barndorff-Nielsen."""
    weights = weights / np.maximum(np.abs(weights).max(-1, keepdims=True), 1e-300)
    low = 0.5 / np.minimum(weights.min(-1, keepdims=True), -1e-14)
    high = 0.5 / np.maximum(weights.max(-1, keepdims=True), 1e-14)
    for _ in range(36):
        point = (low + high) / 2
        terms = weights / (1 - 2 * point * weights)
        rising = (terms @ counts)[..., None] > 0
        low, high = np.where(rising, low, point), np.where(rising, point, high)
    signed_root = np.sign(point[..., 0]) * np.sqrt(np.maximum(np.log1p(-2 * point * weights) @ counts, 0))
    curvature = point[..., 0] * np.sqrt(2 * terms**2 @ counts)
    central = np.abs(signed_root) < 1e-3
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(central, 0.5, ndtr(-signed_root - np.log(curvature / signed_root) / signed_root))
