"""Persistence time from the growth of the MSD, by Fürth's formula with a constant for localisation noise.

MSD(t) = 2 d D (t - P (1 - exp(-t / P))) + constant, in d dimensions. Differences of the MSD are free of the
constant, and a ratio of two differences depends on the persistence time P alone. Times are in frames.
"""

import math

from motiwlib.arrays import Floats
from motiwlib.compute import kernel

SHORTEST, LONGEST = 0.2, 5000.0
FIRST_LAG = 4


@kernel
def growth_ratio(persistence: float, short: int, long: int) -> float:
    """(MSD(long) - MSD(1)) / (MSD(short) - MSD(1))."""
    memory = math.exp(-1 / persistence)
    return (long - 1 - persistence * (memory - memory**long)) / (short - 1 - persistence * (memory - memory**short))


@kernel
def _solve(ratio: float, short: int, long: int) -> float:
    """The P that gives this `growth_ratio`, to 1%."""
    low, high = SHORTEST, LONGEST
    for _ in range(9):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if growth_ratio(middle, short, long) < ratio else (low, middle)
    return math.sqrt(low * high)


@kernel
def persistence_time(sums: Floats, max_lag: int) -> float:
    """One track's P. `sums[lag]` has its pairs of points in column 0, and their squared distances in column 2.

    The lags double until they reach 2 P, since longer ones add only sampling error. Where the MSD shows no
    persistence, the result is the least that P can be: the diffusion coefficient over the squared speed.
    """
    if sums[1, 0] == 0 or sums[1, 2] == 0:
        return 0.0
    first = sums[1, 2] / sums[1, 0]
    sampling_error = first / math.sqrt(sums[1, 0])
    least, ratio, short, long, lag = 0.5, 0.0, 2, 2, min(FIRST_LAG, max_lag)
    while sums[lag, 0] > 0 and sums[max(2, lag // 4), 0] > 0:
        short, long = max(2, lag // 4), lag
        far = sums[long, 2] / sums[long, 0]
        least = far / (2 * long * first)
        ratio = (far - first) / max(sums[short, 2] / sums[short, 0] - first, sampling_error)
        # Noise can hide the growth at short lags, so they go on doubling until the MSD has risen well above it.
        if long == max_lag or (far > 4 * first and ratio < growth_ratio(long / 2, short, long)):
            break
        lag = min(2 * long, max_lag)
    return max(least, _solve(ratio, short, long)) if long > short and ratio > (long - 1) / (short - 1) else least
