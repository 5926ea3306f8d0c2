"""Position effects. Replicate plates usually share a layout, so a well position's bias does not average out."""

import numpy as np
from scipy.special import fdtrc

from motiwlib.arrays import Flags, Floats
from motiwlib.stats.design import Design, sums

# Fewer inactive conditions than this say too little about how inactive conditions scatter.
LEAST_INACTIVE = 24
LEAST_FOR_EDGE = 10


def keeps_position(design: Design) -> Flags:
    """Which groups have a single well, or use a position more than once."""
    _, group, _ = design.position_counts()
    return (np.bincount(group) < design.n_wells) | (design.n_wells == 1)


def repeated_variance(design: Design, residual: Floats) -> Floats:
    """The variance that positions add to each group's effect, as a share of one well's.

    It is measured on controls that sit at the same position on several plates, less half its standard error.
    """
    slot, group, count = design.position_counts()
    pairs = np.sum((count * (count - 1))[group == 0])
    if pairs == 0:
        return np.zeros((design.n_groups, 1))
    controls = residual[design.is_control].reshape(design.is_control.sum(), -1)
    products = np.sum((sums(slot[design.is_control], len(count)) @ controls) ** 2) - np.sum(controls**2)
    # Correlated columns hold less information than their number suggests.
    gram = controls.T @ controls
    dimensions = max(1.0, np.trace(gram) ** 2 / max(np.sum(gram**2), 1e-12))
    share = max(0.0, products / (pairs * controls.shape[1]) - np.sqrt(0.5 / (pairs * dimensions)))
    overlap = np.bincount(group, count**2) / design.n_wells**2
    return (share * (overlap + overlap[0]) * (np.bincount(group) < design.n_wells))[:, None]


def edge_bias(design: Design, z: Floats) -> Floats | None:
    """How the typical condition at the plate's edge differs from one inside. None with too few of either."""
    edge = design.group_mean(design.edge)
    outer, inner = design.is_test & (edge == 1), design.is_test & (edge == 0)
    enough = min(outer.sum(), inner.sum()) >= LEAST_FOR_EDGE
    return np.median(z[outer], axis=0) - np.median(z[inner], axis=0) if enough else None


def bulk_p(design: Design, z: Floats, inactive: Flags) -> Floats:
    """Each group's p, per test, against the scatter of the `inactive` ones, with and without the edge's bias."""
    candidates = [z]
    if (bias := edge_bias(design, z)) is not None:
        edge = design.group_mean(design.edge)
        candidates.append(z - (edge - edge[0])[:, None, None] * bias)
    sample, dimensions = candidates[-1][inactive].transpose(1, 0, 2), z.shape[-1]
    variances, axes = np.linalg.eigh(sample.transpose(0, 2, 1) @ sample / inactive.sum())
    # Sampling alone spreads eigenvalues up to the Marchenko-Pastur edge; only those past it are real.
    typical = np.maximum(np.median(variances, axis=-1, keepdims=True), 1)
    real = variances > typical * (1 + np.sqrt(dimensions / inactive.sum())) ** 2
    whiten = axes / np.sqrt(np.where(real, variances, typical))[:, None]
    squares = np.min([np.mean((each.transpose(1, 0, 2) @ whiten) ** 2, axis=-1).T for each in candidates], axis=0)
    return fdtrc(dimensions, inactive.sum() * dimensions, squares)
