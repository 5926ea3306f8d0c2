"""Wells in plates and conditions, and the least-squares fit of: well = plate + condition + noise."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from motiwlib.arrays import Flags, Floats, Integers
from motiwlib.stats.geometry import grid_positions, on_edge


def sums(labels: Integers, size: int) -> sparse.csc_array:
    """The matrix that adds up the rows which share a label."""
    return sparse.csc_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)), (size, len(labels)))


@dataclass(frozen=True)
class Fit:
    """One column per measurement. `effect` and `variance` have a row per group, the others a row per well."""

    effect: Floats
    variance: Floats
    residual: Floats
    leverage: Floats


class Design:
    """Group 0 is the negative controls; each other group is one condition at one dose.

    Positive controls get an effect, but have no say in the plates' baselines or in the noise.
    """

    def __init__(self, wells: pd.DataFrame) -> None:
        role = wells["role"].to_numpy(str)
        self.is_control, self.is_fitted = role == "negative", role != "positive"
        self.n_tracks = wells["n_tracks"].to_numpy(np.float64)
        self.plate, self.position = wells["plate"].factorize()[0], wells["well"].factorize()[0]
        self.grid = grid_positions(wells["well"])
        self.edge = np.zeros(len(wells), bool) if self.grid is None else on_edge(self.grid)
        self.keys = [key for key in ("condition", "dose") if key in wells]
        label = (role == "positive").astype(np.int64)
        for key in self.keys:
            label = label * (len(wells) + 1) + wells[key].factorize(sort=True)[0] + 1
        _, self.first_well, self.group = np.unique(np.where(self.is_control, -1, label), True, True)
        self.n_groups, self.n_plates = len(self.first_well), self.plate.max() + 1
        self.by_group, self.by_plate = sums(self.group, self.n_groups), sums(self.plate, self.n_plates)
        self.n_wells = np.bincount(self.group)
        self.is_test = (role == "test")[self.first_well]
        self.freedom = int(self.is_fitted.sum() - self.n_plates - self.is_test.sum())

        # A cell is one group on one plate. Plates are tied together by every pair of cells of a group.
        cells, self._cell = np.unique(self.group * self.n_plates + self.plate, return_inverse=True)
        self._cell_group, self._cell_plate = np.divmod(cells, self.n_plates)
        self._by_cell = sums(self._cell, len(cells))
        self._cells_by_group = sums(self._cell_group, self.n_groups)
        self.plates_of_group = np.bincount(self._cell_group)
        member = sparse.csr_array(self._cells_by_group)[1:]
        self._left, self._right = (index.astype(np.int64) for index in (member.T @ member).nonzero())
        self._pair_plates = self._cell_plate[self._left] * self.n_plates + self._cell_plate[self._right]
        self._by_pair_plates, self._by_left = (sums(self._pair_plates, self.n_plates**2), sums(self._left, len(cells)))

    def group_mean(self, values: Floats | Flags) -> Floats:
        return (self.by_group @ values.astype(np.float64)) / self.n_wells.reshape(-1, *[1] * (values.ndim - 1))

    def fit(self, values: Floats, variance: Floats) -> Fit:
        """Weighted least squares, column by column. `variance` is each well's, in one column or in each."""
        weight, columns = 1 / variance, variance.shape[1]
        cell_weight, group_weight = self._by_cell @ weight, self.by_group @ weight
        share = cell_weight / group_weight[self._cell_group]
        mean = self.by_group @ (weight * values) / group_weight
        mean[0], share[self._cell_group == 0] = 0, 0

        # With the conditions eliminated, one equation per plate is left.
        fitted_weight = weight * self.is_fitted[:, None]
        ties = (cell_weight * self.is_test[self._cell_group, None])[self._left] * share[self._right]
        system = -(self._by_pair_plates @ ties).T.reshape(columns, self.n_plates, self.n_plates)
        diagonal = np.arange(self.n_plates)
        system[:, diagonal, diagonal] += (self.by_plate @ fitted_weight).T
        inverse = np.linalg.inv(system)
        totals = self.by_plate @ (fitted_weight * (values - mean[self.group]))
        baseline = (inverse @ totals.T[..., None])[..., 0].T
        effect = mean - self._cells_by_group @ (share * baseline[self._cell_plate])

        with_plate = self._by_left @ (inverse.reshape(columns, -1).T[self._pair_plates] * share[self._right])
        effect_variance = 1 / group_weight + self._cells_by_group @ (share * with_plate)
        own = np.where(self.is_control[:, None], 0, effect_variance[self.group] - 2 * with_plate[self._cell])
        leverage = weight * (own + inverse[:, self.plate, self.plate].T)
        residual = (values - baseline[self.plate] - effect[self.group]) * self.is_fitted[:, None]
        return Fit(effect, effect_variance, residual, np.where(self.is_fitted[:, None], np.minimum(leverage, 1), 1))

    def against_controls(self, values: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """Each well less the other controls of its plate, and that difference's variance (NaN with no other)."""
        weight = self.is_control[:, None] / variance
        others = (self.by_plate @ weight)[self.plate] - weight
        others[others <= 1e-9 * weight] = np.nan
        baseline = ((self.by_plate @ (weight * values))[self.plate] - weight * values) / others
        return values - baseline, variance + 1 / others

    def position_counts(self) -> tuple[Integers, Integers, Integers]:
        """Slots are the pairs of group and position: each well's slot, each slot's group and its wells."""
        slots, slot, count = np.unique(self.group * len(self.group) + self.position, False, True, True)
        return slot, slots // len(self.group), count
