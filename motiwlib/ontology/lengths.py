"""Remove what track length alone explains.

Several features follow track length, and treatments change track length. The dependence is fitted within
wells, where all cells had the same treatment, so that a real difference between wells is not fitted away.
"""

import numpy as np

from motiwlib.arrays import Floats, Integers

KNOTS = 6
# Prior spread, in cell SD per unit of log length, of the overall slope and of its change at each knot.
SLOPE_SD, BEND_SD = 1.5, 1.0


def choose_knots(n_points: Floats) -> Floats:
    """Where the fitted line may bend, on the scale of log length."""
    sample = n_points[:: max(1, len(n_points) // 5000)]
    return np.log(np.quantile(sample, np.arange(1, KNOTS + 1) / (KNOTS + 1)))


def length_basis(n_points: Floats, knots: Floats) -> Floats:
    """Rows whose weighted sums are the broken lines in log length."""
    log_length = np.log(n_points, dtype=np.float32)
    bends = np.maximum(log_length - knots[:, None].astype(np.float32), 0)
    return np.vstack([log_length - np.float32(knots.mean()), bends])


def well_means(rows: Floats, starts: Integers) -> Floats:
    return np.add.reduceat(rows, starts[:-1], axis=-1) / np.diff(starts).astype(rows.dtype)


def centre_wells(rows: Floats, starts: Integers) -> Floats:
    """Subtract each well's mean from its cells, in place, and return those means."""
    means = well_means(rows, starts)
    rows -= np.repeat(means, np.diff(starts), axis=-1)
    return means


class LengthTrend:
    """A ridge regression on `length_basis`, for cells that are sorted by well."""

    def __init__(self, n_points: Floats, starts: Integers) -> None:
        self.knots = choose_knots(n_points)
        self.within = length_basis(n_points, self.knots)
        self.of_wells = centre_wells(self.within, starts)
        prior = np.diag([SLOPE_SD**-2, *[BEND_SD**-2] * KNOTS])
        precise = self.within.astype(np.float64)
        self.covariance = np.linalg.inv(precise @ precise.T + prior)

    def slopes(self, rows: Floats) -> Floats:
        """One row of coefficients for each row of cell values."""
        return (rows @ self.within.T @ self.covariance).astype(np.float32)
