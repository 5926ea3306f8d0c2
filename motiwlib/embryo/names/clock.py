"""An embryo's own pace, against the standard minutes of the wild type."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from motiwlib.arrays import Floats
from motiwlib.embryo.wild_type import WildType
from motiwlib.tracks import Rows

MOST_CELLS = 340  # the summary ends at 350
N_COUNTS = 80


@dataclass(frozen=True)
class Clock:
    """Standard minutes from frames. Temperature changes an embryo's pace, but hardly its proportions."""

    minutes_per_frame: float
    start: float

    def __call__(self, frames: ArrayLike) -> Floats:
        return self.start + self.minutes_per_frame * np.asarray(frames, np.float64)

    @classmethod
    def fit(cls, frames: Rows | Floats, minutes: Floats) -> Self | None:
        """Siegel's line, which ignores a minority of outliers, or None if time does not run forwards.

        `scipy.stats.siegelslopes` gives the same, but takes 0.3 s to import, and an embryo 0.07 s to name.
        """
        apart = np.subtract.outer(frames, frames)
        if not apart.any():
            return None
        # The median over points of the median slope from each. Undefined slopes sort last.
        slopes = np.sort(np.subtract.outer(minutes, minutes) / np.where(apart == 0, np.nan, apart))
        middle = (np.count_nonzero(apart, axis=1) - [[1], [0]]) // 2
        slope = float(np.median(slopes[np.arange(len(frames)), middle].mean(axis=0)))
        return cls(slope, float(np.median(minutes - slope * frames))) if slope > 0 else None

    @classmethod
    def from_counts(cls, frames: Rows, summary: WildType) -> Self | None:
        """From the frames in which the number of cells first reaches each of a geometric series of counts."""
        seen, counts = np.unique(frames, return_counts=True)
        rising = np.sort(counts[: counts.argmax() + 1])
        fewest, most = rising[0], rising[-1]
        reached = np.unique(np.geomspace(max(fewest, 3) + 1, np.clip(most, 4, MOST_CELLS), N_COUNTS).round())
        reached = reached[(reached > fewest) & (reached <= most)]
        return cls.fit(seen[np.searchsorted(rising, reached)] - 0.5, summary.minute_of_count(reached))
