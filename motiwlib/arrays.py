"""Short names for the arrays that annotations speak of."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# numpy's stubs lose track of a float's width in arithmetic, so `Floats` leaves it open.
Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
