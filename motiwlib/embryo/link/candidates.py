"""Candidate nuclei as flat arrays, and which of them lie near each other."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

from motiwlib.arrays import Flags, Floats
from motiwlib.compute import fast_kernel, run_blocks
from motiwlib.tracks import Rows

N_NEIGHBOURS = 10


@dataclass(frozen=True)
class Candidates:
    """Possible nuclei in order of `time`, which counts only the frames that have any.

    In every array the candidates run along the last axis, where numpy is several times faster.
    """

    time: Rows
    position: Floats  # one row per axis
    score: Floats  # the log odds that it is a nucleus
    looks: dict[str, Floats]  # where known: the logarithms of `radius` and `brightness`, and `condensed`

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        """From a table sorted by `frame`."""
        looks = {}
        for name in table.columns.intersection(["radius", "brightness"]):
            values = table[name].to_numpy(np.float64)
            if (known := np.isfinite(values) & (values > 0)).mean() > 0.9:
                # The few that are missing take after the rows around them, which are of the same time.
                looks[name] = np.interp(np.arange(len(values)), np.flatnonzero(known), np.log(values[known]))
        if "condensed" in table:
            looks["condensed"] = expit(table["condensed"].to_numpy(np.float64))
        return cls(
            np.append(0, np.cumsum(np.diff(table["frame"].to_numpy()) > 0)),
            np.array([table[axis].to_numpy(np.float64) for axis in "xyz" if axis in table]),
            table["score"].to_numpy(np.float64),
            looks,
        )

    def __len__(self) -> int:
        return len(self.time)

    @property
    def ndim(self) -> int:
        return len(self.position)

    @property
    def n_times(self) -> int:
        return int(self.time[-1]) + 1

    def at(self, rows: Rows) -> Floats:
        return self.position.take(rows, axis=1)

    def distance(self, first: Rows, second: Rows) -> Floats:
        return np.sqrt(((self.at(first) - self.at(second)) ** 2).sum(axis=0))

    def nearest(self, points: Floats, time: Rows, among: Flags, count: int) -> Rows:
        """For each point, the `count` nearest of the candidates `among` at its time, padded with -1."""
        rows = self._along_x[among[self._along_x]]
        starts = np.searchsorted(self.time[rows], np.arange(max(self.n_times, time.max(initial=0) + 1) + 1))
        found = np.empty((count, len(time)), np.int64)
        run_blocks(partial(_nearest, found, np.ascontiguousarray(points), time, self.at(rows), starts), len(time), 5000)
        return np.append(-1, rows)[found]

    @cached_property
    def _along_x(self) -> Rows:
        x = self.position[0] - self.position[0].min()
        return np.argsort(self.time + x / (2 * x.max() + 1e-300))

    @cached_property
    def neighbours(self) -> Rows:
        return self.nearest(self.position, self.time, np.ones(len(self), bool), N_NEIGHBOURS + 1)[1:]

    @cached_property
    def neighbour_distances(self) -> Floats:
        """Infinite for the padding."""
        squared = sum((along[self.neighbours] - along) ** 2 for along in self.position)
        return np.where(self.neighbours >= 0, np.sqrt(squared), np.inf)

    @cached_property
    def spacing(self) -> Floats:
        """The usual distance between neighbouring nuclei, by time."""
        likely = self.score > 0
        distance = np.where(likely[self.neighbours], self.neighbour_distances, np.inf).min(axis=0)
        rows = np.flatnonzero(likely & (distance > 0) & (distance < np.inf))
        overall = np.median(distance[rows]) if len(rows) else 10.0
        return np.exp(self.trend(rows, np.log(distance[rows]), np.log(overall), 0.1))

    @cached_property
    def closeness(self) -> Floats:
        """How much each of the `neighbours` says about the way a candidate moves."""
        return np.exp(-0.5 * (self.neighbour_distances / (1.3 * self.spacing[self.time])) ** 2)

    @cached_property
    def relative_looks(self) -> dict[str, Floats]:
        """Size and brightness against those of the six nearest neighbours."""
        around = np.where(self.neighbours[:6] >= 0, self.neighbours[:6], np.arange(len(self))).T
        return {
            name: look if name == "condensed" else look - np.sort(look[around])[:, 2:4] @ [0.5, 0.5]
            for name, look in self.looks.items()
        }

    def trend(self, rows: Rows, values: Floats, prior: Floats | float, prior_weight: float, width: float = 3) -> Floats:
        """The running mean over time of the `values` of `rows`. Where they are few it tends to `prior`."""
        time = self.time[rows]
        sums = np.array([np.bincount(time, weights, self.n_times) for weights in (values, None)], np.float64)
        total, count = gaussian_filter1d(sums, width, mode="constant") * (2.5 * width)
        return (total + prior * prior_weight) / (count + prior_weight)


@fast_kernel
def _nearest(found: Rows, points: Floats, time: Rows, places: Floats, starts: Rows, first: int, last: int) -> None:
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
            keys[n] = 0x7F800000 << 32  # infinity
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
