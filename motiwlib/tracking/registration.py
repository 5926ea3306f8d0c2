"""Stage jumps and fast drift, found from the objects' positions alone."""

import numpy as np

from motiwlib.arrays import Floats

VOTERS = 200
WIDTH = 0.2  # of a peak, in distances between neighbours
REACH = 40  # the longest jump looked for, in the same unit


def stage_shift(before: Floats, after: Floats) -> Floats:
    """The shift in x and y that clearly lines two frames up better than none does, or else zero.

    Every pair of objects votes for its offset. True pairs agree, and the others scatter.
    """
    shift = np.zeros(before.shape[1])
    voters = before[:: -(-len(before) // VOTERS)]
    # In a large field only the pairs within reach are formed.
    order = np.argsort(after[:, 0])
    low, high = np.searchsorted(after[order, 0], [voters[:, 0] - REACH, voters[:, 0] + REACH])
    voter = np.repeat(np.arange(len(voters)), high - low)
    partner = order[np.arange(len(voter)) - np.repeat(np.cumsum(high - low) - high, high - low)]
    votes = np.array([after[:, axis][partner] - voters[:, axis][voter] for axis in range(len(shift))])
    votes = votes[:2, (np.abs(votes[1]) < REACH) & (np.abs(votes[2:]) < 1).all(axis=0)]
    if votes.shape[1] < 3:
        return shift

    corner = votes.min(axis=1, keepdims=True)
    cell = ((votes - corner) / (1.5 * WIDTH)).astype(np.int64)
    side = cell.max() + 2
    counts = np.bincount(cell[0] * side + cell[1], minlength=side**2).reshape(side, side)
    blocks = counts[1:, 1:] + counts[:-1, 1:] + counts[1:, :-1] + counts[:-1, :-1]
    peak = corner[:, 0] + 1.5 * WIDTH * (np.array(np.unravel_index(blocks.argmax(), blocks.shape)) + 1)
    peak, support = _climb(votes, peak, 3)
    staying = _climb(votes, np.zeros(2), 0)[1]
    # The highest of many chance peaks is a few standard deviations above the votes around it.
    chance = (np.abs(votes - peak[:, None]) < 2).all(axis=0).sum() * 2 * np.pi * WIDTH**2 / 16
    needed = 1.0 if np.hypot(*peak) < 1 else 3.5
    if support > max(staying, chance) + needed * np.sqrt(max(staying, chance) / 2) + 1:
        shift[:2] = peak
    return shift


def _climb(votes: Floats, peak: Floats, steps: int) -> tuple[Floats, float]:
    """Mean shift towards the top of a peak. Returns the place and the weight of votes there."""
    votes = votes[:, (np.abs(votes - peak[:, None]) < 5 * WIDTH).all(axis=0)]
    for step in range(steps + 1):
        weight = np.exp(-((votes - peak[:, None]) ** 2).sum(axis=0) / (2 * WIDTH**2))
        if step < steps and weight.any():
            peak = votes @ weight / weight.sum()
    return peak, float(weight.sum())
