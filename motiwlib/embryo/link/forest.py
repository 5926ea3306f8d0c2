"""A lineage over candidate nuclei, as flat arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from motiwlib.arrays import Flags, Floats
from motiwlib.tracks import Rows


@dataclass(frozen=True)
class Forest:
    """Which candidates are nuclei, and the one that each continues or was born of (-1 for none)."""

    time: Rows
    kept: Flags
    parent: Rows

    @cached_property
    def children(self) -> Rows:
        """Two rows, padded with -1."""
        rows = np.flatnonzero(self.parent >= 0)
        children = np.full((2, len(self.parent)), -1)
        children[0, self.parent[rows]] = rows
        others = rows[children[0, self.parent[rows]] != rows]
        children[1, self.parent[others]] = others
        return children

    @cached_property
    def divides(self) -> Flags:
        return self.children[1] >= 0

    @cached_property
    def newborn(self) -> Flags:
        return (self.parent >= 0) & self.divides[self.parent]

    @cached_property
    def before(self) -> Rows:
        """The same cell one link earlier, or the candidate itself at the start of its track."""
        return np.where((self.parent < 0) | self.newborn, np.arange(len(self.parent)), self.parent)

    @cached_property
    def after(self) -> Rows:
        return np.where((self.children[0] < 0) | self.divides, np.arange(len(self.parent)), self.children[0])

    @cached_property
    def first(self) -> Rows:
        return followed(self.before)

    @cached_property
    def last(self) -> Rows:
        return followed(self.after)

    @cached_property
    def sister(self) -> Rows:
        """Of each newborn; -1 for the others."""
        return np.where(self.newborn, self.children.sum(axis=0)[self.parent] - np.arange(len(self.parent)), -1)

    @cached_property
    def lifetime(self) -> Rows:
        return self.time[self.last] - self.time[self.first] + 1

    @cached_property
    def cycle(self) -> Floats:
        """The frames from birth to division of each candidate's cell; NaN unless both were seen."""
        return np.where(self.newborn[self.first] & self.divides[self.last], self.lifetime, np.nan)


def followed(step: Rows) -> Rows:
    """Where each row ends up, if it takes `step` until that leads nowhere new."""
    while not np.array_equal(further := step[step], step):
        step = further
    return step
