"""How probable each hypothesis is, given that every object takes part in one at most.

This is fractional belief propagation, half way between the plain kind, which is overconfident about two cells
that may have swapped, and Sinkhorn's scaling, which converges slowly. For that commonest doubt,
its limit is exact.
"""

import numpy as np

from motiwlib.arrays import Floats
from motiwlib.compute import fast_kernel
from motiwlib.tracks import Rows

SWEEPS = 12
LARGEST_GAIN = 90.0


def marginals(members: Rows, gain: Floats) -> Floats:
    """Approximate probabilities, where a valid choice of hypotheses has the weight exp(total gain).

    `members` holds one row of object numbers per hypothesis, padded with -1.
    """
    weight = np.exp(np.clip(gain, -LARGEST_GAIN, LARGEST_GAIN), dtype=np.float64)
    place = np.flatnonzero(members >= 0)
    objects = members.ravel()[place]
    starts = np.append(0, np.cumsum(np.bincount(objects)))
    total = np.zeros(len(gain))
    hypothesis = place // members.shape[1]
    _propagate(objects, hypothesis, starts, starts.copy(), np.empty_like(place), np.ones(len(place)), weight, total)
    return total / np.bincount(hypothesis, minlength=len(gain))


@fast_kernel
def _propagate(
    objects: Rows,
    hypothesis: Rows,
    starts: Rows,
    cursor: Rows,
    users: Rows,
    rivalry: Floats,
    weight: Floats,
    total: Floats,
) -> None:
    """Each object in turn divides its hypotheses' weights by the weight of their rivals there."""
    for entry in range(len(objects)):
        users[cursor[objects[entry]]] = hypothesis[entry]
        cursor[objects[entry]] += 1
    for sweep in range(SWEEPS):
        for item in range(len(starts) - 1):
            everything = 1.0
            for entry in range(starts[item], starts[item + 1]):
                weight[users[entry]] *= rivalry[entry]
                everything += weight[users[entry]]
            for entry in range(starts[item], starts[item + 1]):
                own = weight[users[entry]]
                rivalry[entry] = np.sqrt(everything * max(everything - own, 1.0))
                weight[users[entry]] = own / rivalry[entry]
                if sweep == SWEEPS - 1:
                    total[users[entry]] += own / everything
