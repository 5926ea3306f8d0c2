"""The best set of events over a whole movie, and how sure each is.

Belief propagation settles nearly all of this integer program, and the exact solver gets the rest.
"""

import numpy as np

from motiwlib.arrays import Flags, Floats
from motiwlib.embryo.link.events import Events
from motiwlib.linking.propagation import decimate
from motiwlib.linking.solver import solve


def choose(events: Events, end: Floats, start: Floats) -> tuple[Flags, Floats]:
    """Which events happen, and their log odds. Candidates are numbered in order of time.

    `end` and `start` are the costs of a track that ends or starts at each candidate.
    """
    gain = end[events.source] + np.append(start, 0)[events.targets].sum(axis=0) - events.cost
    slots = np.maximum(np.column_stack([2 * events.source + 1, *(2 * events.targets)]), -1)
    chosen, undecided, odds = decimate(slots, gain)
    rest = events.where(np.bincount(undecided, minlength=len(gain)) > 0)
    chosen[undecided] = solve(rest.source, rest.targets.T, rest.cost, end, start).chosen
    return chosen, np.log(odds + 1e-300)
