"""What a truth says about one movie's objects, in the form that training needs."""

from typing import NamedTuple

import numpy as np

from motiwlib.arrays import Flags
from motiwlib.tracking.learned.hypotheses import slots_of
from motiwlib.tracks import Rows


def among(ends: Rows, links: Rows) -> Flags:
    """Which (source, target) pairs are also in `links`."""
    return np.isin(ends[0] << 32 | ends[1], links[0] << 32 | links[1])


class Annotation(NamedTuple):
    """`links` (source or target, link) join objects of consecutive frames. `known` (direction, object) says
    whose links are all there. `faulty` flags the links that segmentation faults made, if anyone knows.
    """

    links: Rows
    known: Flags
    faulty: Flags | None = None

    def degrees(self) -> Rows:
        return np.array([np.bincount(side, minlength=self.known.shape[1]) for side in self.links])

    def judge(self, sources: Rows, targets: Rows) -> tuple[Flags, Flags]:
        """Which hypotheses are true, and which are open because none of their objects is accounted for."""
        slots = slots_of(sources, targets)
        degree, known = np.append(self.degrees().T, 0), np.append(self.known.T, False)
        present = (sources >= 0) | (targets >= 0)
        true = (degree[slots].sum(axis=1) == 2 * present.sum(axis=1)) & known[slots].any(axis=1)
        ends = np.array([np.where(side[true] >= 0, side[true], side[true, :1]) for side in (sources, targets)])
        true[true] = among(ends, self.links).all(axis=1)
        settled = known & (degree == 0)
        settled[slots[true]] = True
        settled[-1] = False
        return true, ~settled[slots].any(axis=1)

    def hiding(self, hidden: Flags) -> "Annotation":
        """Without what it says of the (direction, object) entries flagged."""
        keep = ~(hidden[0][self.links[0]] | hidden[1][self.links[1]])
        return Annotation(self.links[:, keep], self.known & ~hidden, None if self.faulty is None else self.faulty[keep])
