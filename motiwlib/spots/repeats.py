"""Rows that share a track id and a frame, in files with no links to say which cell is which.

Rows come sorted by track, then frame. `same[i]` says that rows `i` and `i + 1` share a track and a frame.
"""

import numpy as np

from motiwlib.arrays import Flags, Floats, Integers

SHORTEST_BLOCK = 4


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
    if shared.sum() < SHORTEST_BLOCK * len(np.unique(block[shared])):
        return None
    return np.unique(track * (block.max() + 1) + np.where(shared, block, 0), return_inverse=True)[1]


def shared_stretches(track: Integers, frame: Integers) -> Flags:
    """Each track's rows from its first repeated frame to its last, where any row may be either cell."""
    same = repeated(track, frame)
    rows = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
    begins = np.r_[True, track[rows[1:]] != track[rows[:-1]]]
    edges = np.zeros(len(track) + 1, np.int64)
    edges[rows[begins]] += 1
    edges[rows[np.roll(begins, -1)] + 1] -= 1
    return edges.cumsum()[:-1] > 0
