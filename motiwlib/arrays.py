"""Short names for the arrays that annotations speak of, and pointer doubling."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# numpy's stubs lose track of a float's width in arithmetic, so `Floats` leaves it open.
Floats = NDArray[np.floating[Any]]
Float32 = NDArray[Any]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]


def follow_pointers(step: Integers) -> Integers:
    """Where each row ends up, if it takes `step` until that leads nowhere new. Each round doubles the stride."""
    while not np.array_equal(further := step[step], step):
        step = further
    return step
