"""A lineage over candidate nuclei, as flat arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from motiwlib.arrays import Flags, Floats
from motiwlib.linking.graph import LineageGraph
from motiwlib.tracks import Rows


@dataclass(frozen=True, eq=False, kw_only=True)
class Forest(LineageGraph):
    """A lineage graph without merges. `kept` flags the candidates that are nuclei."""

    time: Rows
    kept: Flags

    @cached_property
    def lifetime(self) -> Rows:
        return self.time[self.last] - self.time[self.first] + 1

    @cached_property
    def cycle(self) -> Floats:
        """The frames from birth to division of each candidate's cell; NaN unless both were seen."""
        return np.where(self.newborn[self.first] & self.divides[self.last], self.lifetime, np.nan)
