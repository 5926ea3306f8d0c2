"""One movie's objects as scale-free arrays, and the candidate links among them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from motiwlib.arrays import Float32, Floats
from motiwlib.compute import map_threads
from motiwlib.tracking.registration import stage_shift
from motiwlib.tracks import Rows

# Directions in time. Nearly everything is computed once for each: a merge is a split played backwards.
AHEAD, BEHIND = 0, 1
NEIGHBOURS = 8
CANDIDATES = (7, 4)  # nearest objects in the next frame, and in the previous one
CONFLUENT = 0.65  # share of the area that objects cover
LONGEST_BLANK = 10  # empty frames that links may cross


@dataclass(frozen=True, eq=False)
class Detections:
    """Objects in order of frame. Vectors are stored one axis a row, so that each row is contiguous.

    Lengths are in units of the usual distance between neighbours, with stage jumps taken out. A `time` counts
    only the frames that hold objects. Traits that the input lacks are zero.
    """

    unit: float
    time: Rows
    starts: Rows  # time `t` is objects `starts[t]` to `starts[t + 1]`
    position: Float32
    view: Float32  # (time, low or high, x or y): the edges of the field
    radius: Float32
    size: Float32  # log of the area or volume over the median
    light: Float32  # log of the brightness over the median
    stretch: Float32  # log of the ratio of the axes, times the cosine and sine of twice the orientation
    known: tuple[bool, ...]  # whether size, stretch, light and the field's edges were given
    neighbours: Rows  # (rank, object), in the same frame; an object stands in for those it lacks
    distances: Float32  # to those neighbours; infinite for the stand-ins
    ends: Rows  # (source or target, candidate link), sorted by source

    @classmethod
    def of(cls, objects: pd.DataFrame, field: tuple[float, float] | None = None) -> Self:
        """`objects` is sorted by `frame`. It has `x`, `y` and perhaps `z`, `area` (a volume in 3D),
        `eccentricity` with `orientation`, and `brightness` above the background. `field` is (width, height).
        """
        frames, time, counts = np.unique(objects["frame"], return_inverse=True, return_counts=True)
        starts = np.append(0, np.cumsum(counts))
        points = objects.filter(["x", "y", "z"]).to_numpy(np.float64)
        parts = np.split(points, starts[1:-1])
        trees = list(map_threads(lambda part: KDTree(part, balanced_tree=False), parts))
        around = list(map_threads(lambda tree: tree.query(tree.data, range(2, NEIGHBOURS + 2)), trees))
        distances, neighbours = (np.vstack(column).T for column in zip(*around, strict=True))
        neighbours = np.where(np.isfinite(distances), neighbours + starts[time], np.arange(len(time)))

        area = _column(objects, "area")
        size = _relative_log(area, 0.0)
        # Markers of one size say where the cells are, and nothing else.
        has_size = bool(np.subtract(*np.quantile(size, [0.8, 0.2])) > 0.02)
        ndim = points.shape[1]
        radius = (np.nanmedian(area) * np.exp(size) / (np.pi * (ndim + 1) / 3)) ** (1 / ndim) if has_size else None
        unit = _length_unit(distances[0], radius, points)
        if radius is None or not 0.02 < np.median(radius) / unit < 1.5:  # or the areas are in other units
            radius = 0.3 * unit * np.exp(size * has_size / ndim)
        light = _relative_log(_column(objects, "brightness"), 0.05)
        flatness = -0.5 * np.log(1 - _column(objects, "eccentricity").clip(0, 0.98) ** 2)
        turn = 2 * _column(objects, "orientation")
        stretch = np.nan_to_num(flatness * np.array([np.cos(turn), np.sin(turn)])) * (has_size and ndim == 2)

        lags = np.diff(frames)
        linked = np.flatnonzero(lags <= (LONGEST_BLANK + 1) * (lags.min() if len(lags) else 1))
        pairs = list(map_threads(lambda t: _candidates(trees[t], trees[t + 1], unit), linked))
        shifts = np.zeros((len(frames), ndim))
        ends = [np.zeros((2, 0), np.int64)]
        for t, (shift, links) in zip(linked, pairs, strict=True):
            shifts[t + 1] = shift
            ends.append(links + starts[t : t + 2, None])
        stage = np.cumsum(shifts, axis=0) + points.mean(axis=0)
        edges = np.array([(0, 0), field] if field else [points.min(axis=0), points.max(axis=0)])[:, :2]

        def single(values: np.ndarray) -> Float32:
            return np.ascontiguousarray(values, np.float32)

        return cls(
            unit,
            time,
            starts,
            single((points - stage[time]).T / unit),
            single((edges - stage[:, None, :2]) / unit),
            single(radius / unit),
            single(size * has_size),
            single(light),
            single(stretch),
            (has_size, bool(stretch.any()), bool(light.any()), field is not None),
            np.ascontiguousarray(neighbours),
            single(distances / unit),
            np.hstack(ends),
        )

    def __len__(self) -> int:
        return len(self.time)

    @cached_property
    def confluent(self) -> bool:
        """Whether the objects leave no room between them, as whole cells do in a sheet."""
        ndim = len(self.position)
        cover = (NEIGHBOURS + 0.5) * (self.radius / self.distances[-1].clip(1e-6)) ** ndim
        return self.known[0] and bool(np.median(cover) > CONFLUENT)

    def offset(self, origin: Rows, to: Rows) -> Float32:
        return self.position.take(to, axis=1) - self.position.take(origin, axis=1)

    def border(self, position: Float32, time: Rows) -> Float32:
        """The distance to the edge of the field, negative outside it."""
        low, high = self.view.transpose(1, 2, 0).take(time, axis=2)
        return np.minimum(position[:2] - low, high - position[:2]).min(axis=0)


def length(vectors: Float32) -> Float32:
    return np.sqrt(np.einsum("i...,i...->...", vectors, vectors))


def _column(objects: pd.DataFrame, name: str) -> Floats:
    return objects[name].to_numpy(np.float64) if name in objects else np.full(len(objects), np.nan)


def _relative_log(values: Floats, floor: float) -> Floats:
    """Missing values count as typical."""
    valid = np.isfinite(values) & (values > 0)
    if not valid.any():
        return np.zeros(len(values))
    ratio = np.where(valid, values / np.median(values[valid]), 1)
    return np.log((ratio + floor) / (1 + floor)).clip(-4, 4)


def _length_unit(nearest: np.ndarray, radius: np.ndarray | None, points: np.ndarray) -> float:
    """The median distance to a neighbour, or what stands in for it where cells are alone."""
    nearest = nearest[np.isfinite(nearest) & (nearest > 0)]
    spacing = np.median(nearest) if len(nearest) else np.inf
    if radius is not None and spacing > 12 * np.median(radius) and len(nearest) < 0.5 * len(points):
        return float(12 * np.median(radius))
    if np.isfinite(spacing):
        return float(spacing)
    return float(20 * np.linalg.norm(np.diff(points, axis=0), axis=1).sum() / len(points)) or 1.0


def _candidates(before: KDTree, after: KDTree, unit: float) -> tuple[np.ndarray, Rows]:
    """The stage's shift between two frames, and the pairs of objects that are near each other."""
    ahead, behind = (range(1, min(k, tree.n) + 1) for k, tree in zip(CANDIDATES, (after, before), strict=True))
    distance, targets = after.query(before.data, ahead)
    shift = np.zeros(before.m)
    if np.median(distance[:, 0]) > 0.25 * unit:
        shift = unit * stage_shift(before.data / unit, after.data / unit)
        if shift.any():
            targets = after.query(before.data + shift, ahead)[1]
    sources = before.query(after.data - shift, behind)[1]
    forward = np.arange(before.n)[:, None] * after.n + targets
    keys = np.sort(np.append(forward, sources * after.n + np.arange(after.n)[:, None]))
    return shift, np.array(np.divmod(keys[np.diff(keys, prepend=-1) > 0], after.n))
