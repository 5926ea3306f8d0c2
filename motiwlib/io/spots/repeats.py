"""Rows that share a track id and a frame, in files with no links to say which cell is which.

Rows come sorted by track, then frame. `same[i]` says that rows `i` and `i + 1` share a track and a frame.
"""

import numpy as np

from motiwlib.arrays import Flags, Floats, Integers
from motiwlib.compute import kernel

# A cell that is not seen is not linked again, but for this many frames it keeps its sister from its spots.
_MEMORY = 5
# A link is clear when every rival is at least this many times as far.
_MARGIN = 1.5
_SHORTEST_BLOCK = 4


def repeated(track: Integers, frame: Integers) -> Flags:
    return (track[1:] == track[:-1]) & (frame[1:] == frame[:-1])


def copies(track: Integers, frame: Integers, positions: Floats) -> Flags:
    """Rows that repeat an earlier one's position too."""
    same = repeated(track, frame)
    rows = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
    first = np.unique(np.column_stack([track[rows], frame[rows], positions[rows]]), axis=0, return_index=True)[1]
    surplus = np.zeros(len(track), bool)
    surplus[np.delete(rows, first)] = True
    return surplus


def slips(track: Integers, frame: Integers, positions: Floats) -> Flags:
    """Where one frame has two rows and those beside it have one, the row further from its neighbours."""
    same = np.r_[False, False, repeated(track, frame), False, False]
    first = np.flatnonzero(same[2:-2] & ~same[:-4] & ~same[1:-3] & ~same[3:-1] & ~same[4:])
    detour = np.zeros((2, len(first)))
    for beside in (np.maximum(first - 1, 0), np.minimum(first + 2, len(track) - 1)):
        usable = (track[beside] == track[first]) & (frame[beside] != frame[first])
        for row in (0, 1):
            detour[row] += usable * np.linalg.norm(positions[first + row] - positions[beside], axis=1)
    surplus = np.zeros(len(track), bool)
    surplus[first + (detour[1] >= detour[0])] = True
    return surplus


def blocks(track: Integers, frame: Integers, file_row: Integers) -> Integers | None:
    """New track numbers where the file lists cells one after another and uses their ids again; else None."""
    order = np.argsort(file_row)
    follows = (np.diff(track[order]) == 0) & (np.diff(frame[order]) > 0)
    block = np.empty(len(track), np.int64)
    block[order] = np.cumsum(np.r_[True, ~follows])
    shared = np.isin(track, track[1:][repeated(track, frame)])
    if shared.sum() < _SHORTEST_BLOCK * len(np.unique(block[shared])):
        return None
    return np.unique(track * (block.max() + 1) + np.where(shared, block, 0), return_inverse=True)[1]


def sisters(track: Integers, frame: Integers, positions: Floats) -> Integers:
    """New track numbers that follow each of the cells that share an id, while that is beyond doubt."""
    starts = np.flatnonzero(np.r_[True, ~repeated(track, frame), True])
    return np.unique(_follow(track, frame, np.ascontiguousarray(positions), starts), return_inverse=True)[1]


@kernel
def _follow(track: Integers, frame: Integers, positions: Floats, starts: Integers) -> Integers:
    """For each row, the row at which its cell is first seen."""
    origin = np.arange(len(track))
    ends = np.empty(len(track), np.int64)
    n_ends = 0
    for group in range(len(starts) - 1):
        first, stop = starts[group], starts[group + 1]
        kept = 0
        for end in ends[:n_ends]:
            if track[end] == track[first] and end >= starts[max(group - _MEMORY, 0)]:
                ends[kept] = end
                kept += 1
        # The nearest end of each spot, and the two smallest squared distances of each spot and each end.
        nearest = np.zeros(stop - first, np.int64)
        of_spot, of_end = np.full((stop - first, 2), np.inf), np.full((kept, 2), np.inf)
        for spot in range(stop - first):
            for slot in range(kept):
                distance = 0.0
                for axis in range(positions.shape[1]):
                    distance += (positions[first + spot, axis] - positions[ends[slot], axis]) ** 2
                if distance < of_spot[spot, 0]:
                    nearest[spot] = slot
                for best in (of_spot[spot], of_end[slot]):
                    best[1] = min(best[1], max(best[0], distance))
                    best[0] = min(best[0], distance)
        claims = np.zeros(kept + 1, np.int64)
        for slot in nearest:
            claims[slot] += 1
        # An end that a spot lies nearest to is used up, whether it continues or has divided.
        for spot in range(stop - first if kept else 0):
            slot = nearest[spot]
            is_clear = _MARGIN**2 * of_spot[spot, 0] < min(of_spot[spot, 1], of_end[slot, 1])
            if is_clear and claims[slot] == 1 and ends[slot] >= starts[group - 1]:
                origin[first + spot] = origin[ends[slot]]
        n_ends = 0
        for slot in range(kept):
            if claims[slot] == 0:
                ends[n_ends] = ends[slot]
                n_ends += 1
        for row in range(first, stop):
            ends[n_ends] = row
            n_ends += 1
    return origin
