"""Candidate nuclei, and a lineage over them, as flat arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import cKDTree

from motiwlib.tracking.solver import Flags, Floats
from motiwlib.tracks import Rows


@dataclass(frozen=True)
class Candidates:
    """Possible nuclei in order of `time`, which counts only the frames that have any."""

    time: Rows
    position: Floats
    score: Floats  # the log odds that it is a nucleus
    looks: dict[str, Floats]  # where known: the logarithms of `radius` and `brightness`, and `condensed`

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        """From a table sorted by `frame`."""
        sizes = [name for name in ("radius", "brightness") if name in table and (table[name] > 0).all()]
        looks = {name: np.log(table[name].to_numpy(np.float64)) for name in sizes}
        if "condensed" in table:
            looks["condensed"] = 1 / (1 + np.exp(-table["condensed"].to_numpy(np.float64)))
        return cls(
            np.unique(table["frame"].to_numpy(), return_inverse=True)[1],
            table[[axis for axis in "xyz" if axis in table]].to_numpy(np.float64),
            table["score"].to_numpy(np.float64),
            looks,
        )

    def __len__(self) -> int:
        return len(self.time)

    @property
    def ndim(self) -> int:
        return self.position.shape[1]

    @property
    def n_times(self) -> int:
        return int(self.time[-1]) + 1

    @cached_property
    def frames(self) -> list[Rows]:
        return np.split(np.arange(len(self)), np.flatnonzero(np.diff(self.time)) + 1)

    def nearest(self, points: Floats, time: Rows, among: Rows, count: int) -> Rows:
        """For each point, the nearest of the candidates `among` at its time, padded with -1."""
        # One tree serves every frame, with the frames set far apart along an axis of their own.
        reach = 3 * np.ptp(self.position) + 10 * self.position.std() + 1
        tree = cKDTree(np.column_stack([self.position[among], 2 * reach * self.time[among]]), balanced_tree=False)
        found = tree.query(
            np.column_stack([points, 2 * reach * time]), range(1, count + 1), distance_upper_bound=reach
        )[1]
        return np.append(among, -1)[found]

    @cached_property
    def neighbours(self) -> Rows:
        return self.nearest(self.position, self.time, np.arange(len(self)), 11)[:, 1:]

    @cached_property
    def spacing(self) -> Floats:
        """The usual distance between neighbouring nuclei, by time."""
        likely = (self.neighbours >= 0) & (self.score[self.neighbours] > 0)
        rows = np.flatnonzero(likely.any(axis=1) & (self.score > 0))
        nearest = self.neighbours[rows, likely[rows].argmax(axis=1)]
        distance = np.linalg.norm(self.position[rows] - self.position[nearest], axis=1)
        rows, distance = rows[distance > 0], distance[distance > 0]
        overall = np.median(distance) if len(rows) else 10.0
        return np.exp(self.trend(rows, np.log(distance), np.log(overall), 0.1))

    def trend(self, rows: Rows, values: Floats, prior: Floats | float, prior_weight: float, width: float = 3) -> Floats:
        """The running mean over time of the `values` of `rows`. Where they are few it tends to `prior`."""
        sums = [np.bincount(self.time[rows], weights, self.n_times).astype(float) for weights in (values, None)]
        total, count = gaussian_filter1d(sums, width, mode="constant") * (2.5 * width)
        return (total + prior * prior_weight) / (count + prior_weight)


@dataclass(frozen=True)
class Forest:
    """Which candidates are nuclei, and the one that each continues or was born of (-1 for none)."""

    time: Rows
    kept: Flags
    parent: Rows

    @cached_property
    def children(self) -> Rows:
        """Two columns, padded with -1."""
        rows = np.flatnonzero(self.parent >= 0)
        children = np.full((len(self.parent), 2), -1)
        children[self.parent[rows], 0] = rows
        others = rows[children[self.parent[rows], 0] != rows]
        children[self.parent[others], 1] = others
        return children

    @property
    def divides(self) -> Flags:
        return self.children[:, 1] >= 0

    @cached_property
    def newborn(self) -> Flags:
        return (self.parent >= 0) & self.divides[self.parent]

    @cached_property
    def before(self) -> Rows:
        """The same cell one link earlier, or the candidate itself at the start of its track."""
        return np.where((self.parent < 0) | self.newborn, np.arange(len(self.parent)), self.parent)

    @cached_property
    def after(self) -> Rows:
        return np.where((self.children[:, 0] < 0) | self.divides, np.arange(len(self.parent)), self.children[:, 0])

    @cached_property
    def first(self) -> Rows:
        return _followed(self.before)

    @cached_property
    def last(self) -> Rows:
        return _followed(self.after)

    @cached_property
    def sister(self) -> Rows:
        """Of each newborn; -1 for the others."""
        return np.where(self.newborn, self.children[self.parent].sum(axis=1) - np.arange(len(self.parent)), -1)

    @cached_property
    def lifetime(self) -> Rows:
        return self.time[self.last] - self.time[self.first] + 1

    @cached_property
    def cycle(self) -> Floats:
        """The frames from birth to division of each candidate's cell; NaN unless both were seen."""
        return np.where(self.newborn[self.first] & self.divides[self.last], self.lifetime, np.nan)


def _followed(step: Rows) -> Rows:
    while not np.array_equal(further := step[step], step):
        step = further
    return step
