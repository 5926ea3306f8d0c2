"""Bringing an embryo into register with the wild-type summary, in space and in time.

A mounted embryo is flattened, lies at any angle, may be imaged as its mirror image, and rolls about its long
axis as it grows. Most of that is undone without knowing a single name; the rest is fitted to named cells.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from motiwlib.arrays import Floats
from motiwlib.embryo.wild_type import EGG, LAST_MINUTE, WildType
from motiwlib.tracks import Rows, Tracks

STEP = 5.0  # standard minutes between alignments
SEPARATION_MINUTES = 3.0  # a division's axis is averaged over this long
_STIFFNESS = 60.0  # µm²: holds the fit of a few cells near a pure rotation


@dataclass(frozen=True)
class Clock:
    """Standard minutes from frames. Temperature changes an embryo's pace, but hardly its proportions."""

    minutes_per_frame: float
    start: float

    def __call__(self, frames: ArrayLike) -> Floats:
        return self.start + self.minutes_per_frame * np.asarray(frames, np.float64)

    @classmethod
    def fit(cls, frames: Rows | Floats, minutes: Floats) -> Self | None:
        """Siegel's line, which ignores a minority of outliers, or None if time does not run forwards."""
        apart = np.subtract.outer(frames, frames)
        if not apart.any():
            return None
        slopes = np.sort(np.subtract.outer(minutes, minutes) / np.where(apart == 0, np.nan, apart))
        middle = (np.count_nonzero(apart, axis=1) - [[1], [0]]) // 2
        slope = float(np.median(slopes[np.arange(len(frames)), middle].mean(axis=0)))
        return cls(slope, float(np.median(minutes - slope * frames))) if slope > 0 else None

    @classmethod
    def from_counts(cls, frames: Rows, summary: WildType) -> Self | None:
        """From the frames in which the number of cells first reaches each value up to 340."""
        seen, counts = np.unique(frames, return_counts=True)
        rising = np.sort(counts[: counts.argmax() + 1])
        reached = np.unique(np.geomspace(max(rising[0], 3) + 1, max(4, min(rising[-1], 340)), 80).round())
        reached = reached[(reached > rising[0]) & (reached <= rising[-1])]
        return cls.fit(seen[np.searchsorted(rising, reached)] - 0.5, summary.minute_of_count(reached))


def roll(angle: Floats | float) -> Floats:
    """Rotations about the x axis, for row vectors."""
    cos, sin, zero = np.cos(angle), np.sin(angle), np.zeros_like(angle)
    return np.moveaxis(np.array([[zero + 1, zero, zero], [zero, cos, sin], [zero, -sin, cos]]), (0, 1), (-2, -1))


def steadied(tracks: Tracks, long_axis: int = 0) -> Floats:
    """Positions with unit spread on every axis, the long axis along x, and drift and roll taken out.

    `long_axis` says which principal axis runs from head to tail, counting from the longest.
    """
    frame = tracks.spots["frame"].to_numpy()
    frame = np.cumsum(np.bincount(frame) > 0)[frame] - 1
    points = np.array(
        [along - (np.bincount(frame, along) / np.bincount(frame))[frame] for along in tracks.positions().T]
    )
    variances, directions = np.linalg.eigh(np.cov(points))
    whitened = (directions / np.sqrt(variances + 1e-4 * variances[-1] + 1e-12)).T @ points
    x, y, z = np.roll(whitened[::-1], -long_axis, axis=0)
    source, target = tracks.link_rows()
    across, turns = y + 1j * z, np.zeros(frame.max() + 1, complex)
    np.add.at(turns, frame[target], across[target] * across[source].conj())
    across *= np.exp(-1j * np.cumsum(np.angle(turns)))[frame]
    return np.column_stack([x, across.real, across.imag])


def egg_shape(minutes: Floats, summary: WildType) -> Floats:
    """The matrix that gives points of unit spread the spread that the wild type has over these times."""
    times = np.linspace(minutes.min(), min(minutes.max(), LAST_MINUTE), 12)
    clouds = [summary.places(np.flatnonzero(summary.alive(max(t, summary.lives.min()))), t) for t in times]
    variances, directions = np.linalg.eigh(np.cov(np.vstack(clouds).T) + np.diag((0.2 * EGG) ** 2))
    return directions * np.sqrt(variances) @ directions.T


def nearest_turn(moment: Floats, *, mirror: bool = False) -> Floats:
    """The rotation, or with `mirror` also reflection, that best takes a to b, given the sum of a'b."""
    left, _, right = np.linalg.svd(moment)
    if not mirror:
        left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    return left @ right


@dataclass(frozen=True)
class Alignment:
    """One affine map for each step of time."""

    linear: Floats
    shift: Floats

    @classmethod
    def fit(cls, points: Floats, expected: Floats, weights: Floats, steps: Rows, *, rigid: bool = False) -> Self:
        """Fit each step to its own points and those of the steps around it. `points` are roughly aligned."""
        both = np.column_stack([points, expected, np.ones(len(points))])
        both = (both * np.sqrt(weights)[:, None]).take(np.argsort(steps, kind="stable"), axis=0)
        moments = np.array([part.T @ part for part in np.split(both, np.cumsum(np.bincount(steps))[:-1])])
        apart = np.subtract.outer(*[np.arange(len(moments))] * 2)
        moments = np.tensordot(np.exp(-0.5 * apart**2) + 1e-6, moments, 1)
        total = moments[:, 6, 6, None] + 1e-12
        mean = moments[:, 6, :6] / total
        scatter = moments[:, :6, :6] - total[:, None] * mean[:, :, None] * mean[:, None, :]
        linear = nearest_turn(scatter[:, :3, 3:] + 1e-6 * np.eye(3))
        if not rigid:
            # The summary is the steadier of the two, so it is the regressor, and the map is then inverted.
            prior = _STIFFNESS * np.eye(3)
            backwards = np.linalg.solve(scatter[:, 3:, 3:] + prior, scatter[:, 3:, :3] + prior @ linear.mT)
            linear = np.linalg.pinv(backwards)
        return cls(linear, mean[:, 3:] - np.einsum("si,sij->sj", mean[:, :3], linear))

    def vectors(self, vectors: Floats, steps: Rows) -> Floats:
        return np.einsum("ni,nij->nj", vectors, self.linear.take(steps, axis=0))

    def points(self, points: Floats, steps: Rows) -> Floats:
        return self.vectors(points, steps) + self.shift.take(steps, axis=0)


def trust(offsets: Floats) -> Floats:
    """Weights under which a cell that is far out of place hardly moves an alignment."""
    return 1 / (1 + np.einsum("na,na->n", offsets, offsets) / 30)


def steps_of(minutes: Floats) -> Rows:
    return ((minutes - minutes.min()) // STEP).astype(np.int64)


def align_named(points: Floats, expected: Floats, minutes: Floats, *, rigid: bool = False) -> Floats:
    """Move `steadied` points onto their expected places, which are NaN where unknown."""
    known = np.isfinite(expected[:, 0])
    expected, steps = np.nan_to_num(expected), steps_of(minutes)
    points = points @ nearest_turn(points.T @ (expected / EGG), mirror=True) * EGG
    # Each cell counts once per step.
    base = weights = known / max(1.0, len(np.unique(minutes)) / (steps.max() + 1))
    for _ in range(3):
        aligned = Alignment.fit(points, expected, weights, steps, rigid=rigid).points(points, steps)
        weights = base * trust(aligned - expected)
    return aligned


def first_places(tracks: Tracks, points: Floats, minutes_per_frame: float) -> Floats:
    """Each track's mean position over its first few minutes. Two sisters differ by their division's axis."""
    track = tracks.spots["track_id"].to_numpy()
    young = np.arange(len(track)) - tracks.track_starts()[track] < max(1, round(SEPARATION_MINUTES / minutes_per_frame))
    sums = np.column_stack([np.bincount(track[young], values) for values in points[young].T])
    return sums / np.bincount(track[young])[:, None]
