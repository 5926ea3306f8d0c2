"""How surprising each condition's and each well's departure from the controls is, for one kind of summary.

A departure must stand out from several yardsticks, and its p is the largest of theirs:

1. the noise between replicate wells, pooled over the screen (exact for normal noise);
2. the noise that sampling cells causes, below which no estimate of the first can truly lie;
3. the disagreement of its own replicates, which is what an outlying well or heavy tails produce;
4. the other conditions, where replicates share a plate position and so repeat its bias (see `positions`).
"""

import numpy as np
from scipy.special import betaln, chdtrc, chdtri, fdtrc, stdtrit

from motiwlib.arrays import Floats
from motiwlib.stats.design import Design
from motiwlib.stats.positions import repeated_variance
from motiwlib.stats.rotation import AMPLE, rotation_p

# The length adjustment is taken to be off by this many cell SD per unit of log length that it bridges.
LENGTH_MISFIT = 0.1
TYPICAL_WELL_VARIANCE = 0.02
PRIOR_FREEDOMS = np.array([1000, 200, 80, 40, 24, 16, 11, 8, 6, 4.0])
# The fitted law follows the bulk of the wells, and real tails are heavier than that suggests.
TAIL_CAUTION = 0.5


class Evidence:
    """`values` has a row per well, and columns scaled so that a cell's variance is at most 1.

    With `joint` the columns are uncorrelated between cells and tested as one vector; otherwise one by one.
    Arrays named `z` are (cases, tests, dimensions), in units of their expected noise.
    """

    def __init__(
        self, design: Design, values: Floats, log_length: Floats, length_variance: Floats, *, joint: bool
    ) -> None:
        self.design = design
        self._shape = (1, values.shape[1]) if joint else (values.shape[1], 1)
        self._sampling = 1 / design.n_tracks[:, None]
        self._values, self._variance = self._noise_model(values, joint)
        fit = design.fit(self._values, self._variance)
        self.residual = self._tests(fit.residual / np.sqrt(self._variance))
        self._scatter = self.residual.transpose(1, 2, 0) @ self.residual.transpose(1, 0, 2)
        self._well_freedom = self._tests((1 - fit.leverage) * np.ones_like(values)).sum(-1)

        length_gap = design.against_controls(log_length[:, None], self._sampling + TYPICAL_WELL_VARIANCE)[0]
        misfit = LENGTH_MISFIT * np.nan_to_num(length_gap)
        self.well_effect, variance = design.against_controls(self._values, self._variance)
        self.well_z = self._tests(self.well_effect / np.sqrt(variance + length_variance[:, None] + misfit**2))

        doubt = (design.group_mean(length_variance) / design.plates_of_group)[:, None] + design.group_mean(misfit) ** 2
        doubt = doubt + repeated_variance(design, self.residual) * design.group_mean(self._variance)
        self.effect, self.variance = fit.effect, fit.variance + doubt
        self._floor = fit.variance * design.group_mean(self._sampling / self._variance) / self.variance
        self.z = self._tests(self.effect / np.sqrt(self.variance))

    def _tests(self, columns: Floats) -> Floats:
        return columns.reshape(len(columns), *self._shape)

    def _noise_model(self, values: Floats, joint: bool) -> tuple[Floats, Floats]:
        """A well's variance is tau² + 1/n. Given enough wells, turn to the axes that each have their own tau."""
        design, variance = self.design, self._sampling + TYPICAL_WELL_VARIANCE
        if design.freedom < 1:
            return values, variance
        fit = design.fit(values, variance)
        residual, weight = fit.residual / np.sqrt(variance), (1 - fit.leverage) / variance
        excess = (residual.T @ residual - np.sum(weight * self._sampling) * np.eye(values.shape[1])) / weight.sum()
        if not joint:
            between_wells = np.diag(excess)
        elif design.freedom >= AMPLE * values.shape[1]:
            between_wells, axes = np.linalg.eigh(excess)
            values, residual = values @ axes, residual @ axes
        else:
            between_wells = np.diag(excess).mean(keepdims=True)
        modelled = self._sampling + np.maximum(between_wells, 0)
        # One wild control would shift every condition at once, so it gets the weight that its wildness earns.
        wildness = self._tests(residual**2 * variance / modelled).sum(-1) / chdtri(self._shape[1], 1e-3)
        return values, modelled * np.where(design.is_control[:, None], np.maximum(wildness, 1), 1)

    def margin(self) -> Floats:
        """Half the width of each effect's 95% interval, for columns that are tested one by one."""
        if self.design.freedom < 1:
            return np.full_like(self.effect, np.nan)
        scale = np.maximum(self._scatter[:, 0, 0] / self.design.freedom, self._floor)
        return stdtrit(self.design.freedom, 0.975) * np.sqrt(scale * self.variance)

    def p_values(self) -> tuple[Floats, Floats]:
        """The p of each group and of each well, per test, by the first three yardsticks."""
        design, dimensions = self.design, self._shape[1]
        squares = np.sum(self.residual**2, axis=-1)
        own_squares, own_freedom = design.by_group @ squares, design.by_group @ self._well_freedom
        # Each control counts alone, so that the spread of single wells is seen.
        prior_freedom, prior_scale = _variance_prior(
            np.concatenate([own_squares[1:], squares[design.is_control]]),
            np.concatenate([own_freedom[1:], self._well_freedom[design.is_control]]),
        )

        def largest_p(z: Floats, floor: Floats, own_squares: Floats | float, own_freedom: Floats | float) -> Floats:
            own_scale = (prior_freedom * prior_scale + own_squares) / (prior_freedom + own_freedom)
            pooled = rotation_p(z, self._scatter, design.freedom)
            sampling = chdtrc(dimensions, np.sum(z**2 / self._tests(floor * np.ones(self._values.shape[1])), -1))
            own = fdtrc(dimensions, TAIL_CAUTION * prior_freedom + own_freedom, np.mean(z**2, axis=-1) / own_scale)
            return np.maximum(np.maximum(pooled, sampling), own)

        well_p = largest_p(np.nan_to_num(self.well_z), self._sampling / self._variance, 0.0, 0.0)
        well_p[np.isnan(self.well_z[..., 0])] = np.nan
        return largest_p(self.z, self._floor, own_squares, own_freedom), well_p


def _variance_prior(squares: Floats, freedom: Floats) -> tuple[Floats, Floats]:
    """Per test, the scaled inverse chi-square law of the groups' true variances (as in Smyth 2004).

    Of the laws that fit about as well as the best, the one with the lightest tail is taken.
    """
    informative = np.flatnonzero(freedom.min(1) > 0.05)
    if len(informative) < 3:
        return PRIOR_FREEDOMS[0], np.full(squares.shape[1], 1e-9)
    informative = informative[:: max(1, len(informative) // 2000)]
    squares, freedom = squares[informative] + 1e-6, freedom[informative]
    prior = PRIOR_FREEDOMS[:, None, None]
    scale = (squares.sum(0) / freedom.sum(0)) * (prior - 2) / prior
    for _ in range(8):
        scale = 1 / np.mean((prior + freedom) / (prior * scale + squares), axis=1, keepdims=True)
    log_likelihood = np.sum(
        prior / 2 * np.log(prior * scale)
        - (prior + freedom) / 2 * np.log(prior * scale + squares)
        - betaln(prior / 2, freedom / 2),
        axis=1,
    )
    chosen = np.argmax(log_likelihood >= log_likelihood.max(0) - 1, axis=0)
    return PRIOR_FREEDOMS[chosen], scale[chosen, 0, np.arange(len(chosen))]
