"""What a hit-calling method concludes, and the steps that allow for many tests."""

from dataclasses import dataclass

import numpy as np

from motiwlib.arrays import Flags, Floats


@dataclass(frozen=True)
class Verdict:
    """p and q for each group and each well. `spread_only` marks groups that change in spread, not in mean."""

    group_p: Floats
    group_q: Floats
    well_p: Floats
    well_q: Floats
    spread_only: Flags
    smallest_p: float


def harmonic_mean_p(p: Floats, weights: Floats) -> Floats:
    """One p for each row of tests (Wilson 2019). Unlike Bonferroni's, it costs little when they say the same.

    The weighted harmonic mean is a p in the far tail. The second term is the next of its Landau law.
    """
    mean = 1 / np.sum(weights / p, axis=1)
    return np.minimum(mean + mean**2 * np.log(len(weights) / mean), 1)


def adjust(p: Floats, family: Flags) -> Floats:
    """Benjamini-Hochberg q within `family`, and NaN outside it."""
    members = np.flatnonzero(family & ~np.isnan(p))
    members = members[np.argsort(-p[members])]
    q = np.full(len(p), np.nan)
    q[members] = np.minimum.accumulate(p[members] * len(members) / np.arange(len(members), 0, -1))
    return q
