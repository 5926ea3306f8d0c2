"""The nearest objects in a given frame, for a whole movie's worth of points at once.

A compiled sweep along x serves the usual frames: at 150 objects each it takes half the time of a scipy kd-tree per
frame. It scales worse, so very large frames go to the kd-tree.
"""

from functools import partial

import numpy as np
from scipy.spatial import KDTree

from motiwlib.arrays import Flags, Floats
from motiwlib.compute import fast_kernel, map_threads, run_blocks
from motiwlib.tracks import Rows

MOST_SWEPT = 5000  # objects in a frame; the kd-tree wins from about 3,000 in 3D, and 10,000 in 2D
POINTS_PER_TASK = 5000  # enough to be worth a thread
INFINITE_KEY = 0x7F800000 << 32  # the bits of float32's infinity, and no place


class NeighbourIndex:
    """A movie's objects, sorted for searches within one frame.

    Parameters
    ----------
    position
        One row per axis, in 2D or 3D.
    time
        Each object's frame, counted from 0.
    """

    def __init__(self, position: Floats, time: Rows) -> None:
        self.position = np.ascontiguousarray(position, np.float64)
        self.time = time
        x = self.position[0] - self.position[0].min()
        self._by_time_and_x = np.argsort(time + x / (2 * x.max() + 1e-300))

    def nearest(self, points: Floats, time: Rows, count: int, among: Flags | None = None) -> Rows:
        """For each point, the `count` nearest objects at its `time`: one row per rank, padded with -1.

        `among` flags the objects that may be found.
        """
        rows = self._by_time_and_x
        if among is not None:
            rows = rows[among[rows]]
        starts = np.searchsorted(self.time[rows], np.arange(time.max(initial=0) + 2))
        points = np.ascontiguousarray(points, np.float64)
        places = self.position.take(rows, axis=1)
        found = np.empty((count, len(time)), np.int64)
        if np.diff(starts).max() <= MOST_SWEPT:
            run_blocks(partial(_sweep, found, points, time, places, starts), len(time), POINTS_PER_TASK)
        else:
            _search_trees(found, points, time, places, starts)
        return np.append(-1, rows)[found]

    def neighbours(self, count: int) -> Rows:
        """Each object's `count` nearest others in its own frame: one row per rank, padded with -1."""
        return self.nearest(self.position, self.time, count + 1)[1:]

    def distances(self, points: Floats, found: Rows) -> Floats:
        """From each point to the objects `found` for it. Infinite for the padding."""
        squared = sum((along[found] - own) ** 2 for along, own in zip(self.position, points, strict=True))
        return np.where(found >= 0, np.sqrt(squared), np.inf)


def _search_trees(found: Rows, points: Floats, time: Rows, places: Floats, starts: Rows) -> None:
    """Fill `found` with the numbers of the nearest `places`, counted from 1, and 0 for none."""

    def search(t: int) -> None:
        asking = np.flatnonzero(time == t)
        tree = KDTree(places[:, starts[t] : starts[t + 1]].T, balanced_tree=False)
        distance, nearest = tree.query(points[:, asking].T, range(1, len(found) + 1))
        found[:, asking] = np.where(np.isfinite(distance), starts[t] + nearest + 1, 0).T

    list(map_threads(search, np.unique(time)))


@fast_kernel
def _sweep(found: Rows, points: Floats, time: Rows, places: Floats, starts: Rows, first: int, last: int) -> None:
    """Each frame's `places` are in order of x. The search spreads both ways until x alone is too far.

    A key holds the bits of a squared distance above the number of its place, counted from 1. Keys sort as the
    distances do, and need no branches to be kept in order.
    """
    depth = len(points) - 2  # in 2D it counts for nothing
    keys = np.empty(len(found), np.int64)
    for point in range(first, last):
        x, y, z = points[0, point], points[1, point], points[-1, point]
        start, stop = starts[time[point]], starts[time[point] + 1]
        middle, high = start, stop
        while middle < high:
            half = (middle + high) // 2
            middle, high = (half + 1, high) if places[0, half] < x else (middle, half)
        for n in range(len(keys)):
            keys[n] = INFINITE_KEY
        for step in range(max(middle - start, stop - middle)):
            reached = False
            for place in (middle + step, middle - step - 1):
                if place < start or place >= stop:
                    continue
                along = (places[0, place] - x) ** 2
                squared = along + (places[1, place] - y) ** 2 + depth * (places[-1, place] - z) ** 2
                reached |= np.int64(np.float32(along).view(np.int32)) << 32 < keys[-1]
                key = np.int64(np.float32(squared).view(np.int32)) << 32 | place + 1
                if key < keys[-1]:
                    for n in range(len(keys)):
                        keys[n], key = min(keys[n], key), max(keys[n], key)
            if not reached:
                break
        for n in range(len(keys)):
            found[n, point] = keys[n] & 0xFFFFFFFF
