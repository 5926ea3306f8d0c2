"""Stage jumps and fast drift, found from the objects' positions alone.

Every pair of objects in two frames votes for its offset. True pairs agree, and the others scatter. Lengths are
in spacings, the usual distance between neighbours, and the constants were set by hand.
"""

import numpy as np

from motiwlib.arrays import Floats
from motiwlib.compute import map_threads
from motiwlib.linking.neighbours import NeighbourIndex

STILL = 0.25  # if most objects have a successor this near, the stage has not moved
VOTERS = 200  # of the earlier frame's objects
REACH = 40  # the longest jump looked for
WIDTH = 0.2  # of a peak of votes
BIN = 1.5 * WIDTH
SURROUNDINGS = 2  # how far around a peak the votes that fall by chance are counted
# The standard deviations by which a peak must stand out. The highest of many chance peaks is a few above the rest.
NEAR_MARGIN, FAR_MARGIN = 1.0, 3.5


def stage_shifts(index: NeighbourIndex, to_successor: Floats, spacing: float) -> Floats:
    """(axis, time): how far the stage moved since the frame before, in the unit of the positions.

    `to_successor` is, by time, the median distance to the nearest object of the next frame.
    """
    moved = np.flatnonzero(to_successor > STILL * spacing)
    frames = np.split(index.position.T / spacing, np.flatnonzero(np.diff(index.time)) + 1)
    shifts = np.zeros((len(index.position), len(frames)))
    for t, shift in zip(moved, map_threads(lambda t: _shift(frames[t], frames[t + 1]), moved), strict=True):
        shifts[:2, t + 1] = spacing * shift
    return shifts


def _shift(before: Floats, after: Floats) -> Floats:
    """The shift in x and y that clearly lines two frames up better than none does, or else zero."""
    none = np.zeros(2)
    votes = _votes(before, after)
    if votes.shape[1] < 3:
        return none
    peak, support = _climb(votes, _fullest_bins(votes), steps=3)
    _, for_staying = _climb(votes, none, steps=0)
    around = (np.abs(votes - peak[:, None]) < SURROUNDINGS).all(axis=0).sum()
    by_chance = around * 2 * np.pi * WIDTH**2 / (2 * SURROUNDINGS) ** 2
    rival = max(for_staying, by_chance)
    margin = NEAR_MARGIN if np.hypot(*peak) < 1 else FAR_MARGIN
    return peak if support > rival + margin * np.sqrt(rival / 2) + 1 else none


def _votes(before: Floats, after: Floats) -> Floats:
    """The offsets in x and y of the pairs within reach, at about the same depth. Frames have a row per object."""
    voters = before[:: -(-len(before) // VOTERS)]
    by_x = np.argsort(after[:, 0])
    low, high = np.searchsorted(after[by_x, 0], [voters[:, 0] - REACH, voters[:, 0] + REACH])
    n_partners = high - low
    voter = np.repeat(np.arange(len(voters)), n_partners)
    partner = by_x[np.arange(len(voter)) - np.repeat(np.cumsum(n_partners) - high, n_partners)]
    votes = np.array([theirs[partner] - own[voter] for own, theirs in zip(voters.T, after.T, strict=True)])
    return votes[:2, (np.abs(votes[1]) < REACH) & (np.abs(votes[2:]) < 1).all(axis=0)]


def _fullest_bins(votes: Floats) -> Floats:
    """The centre of the two by two bins that hold the most votes."""
    corner = votes.min(axis=1)
    x, y = ((votes - corner[:, None]) / BIN).astype(np.int64)
    side = max(x.max(), y.max()) + 2
    counts = np.bincount(x * side + y, minlength=side**2).reshape(side, side)
    blocks = counts[1:, 1:] + counts[:-1, 1:] + counts[1:, :-1] + counts[:-1, :-1]
    return corner + BIN * (np.array(np.unravel_index(blocks.argmax(), blocks.shape)) + 1)


def _climb(votes: Floats, peak: Floats, steps: int) -> tuple[Floats, float]:
    """Mean shift towards the top of a peak. Returns the place and the weight of votes there."""
    votes = votes[:, (np.abs(votes - peak[:, None]) < 5 * WIDTH).all(axis=0)]
    for step in range(steps + 1):
        weight = np.exp(-((votes - peak[:, None]) ** 2).sum(axis=0) / (2 * WIDTH**2))
        if step < steps and weight.any():
            peak = votes @ weight / weight.sum()
    return peak, float(weight.sum())
