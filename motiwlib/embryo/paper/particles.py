"""One step of the particle filters of Carranza et al.: predict, weigh by Eq. 7, survive by Eq. 6, estimate.

A state is z, y, x and radius in µm. Arrays of particles are (cell, particle, state).
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from motiwlib.arrays import Floats
from motiwlib.compute import fast_kernel, run_blocks
from motiwlib.embryo.detect.filters import Volume
from motiwlib.tracks import Rows

# The last axis of an array of states.
POSITION = slice(3)
RADIUS = 3
# The three regions of the observation model, in radii.
CENTRE, INSIDE, OUTSIDE = 0.5, 1.0, 1.4
AXIAL_BLUR = 0.8  # µm: the regions are drawn out along z as nuclei are
CENTRE_SLACK = 0.3  # of the contrast: a nucleolus may darken the centre this much
CONTACT = 0.85  # the penalty is a half at this share of two nuclei's summed radii
NEIGHBOURS = 8


class Measured(NamedTuple):
    likelihood: Floats  # Eq. 7 without its penalty
    contrast: Floats  # between inside and outside


@dataclass(frozen=True)
class Observation:
    """A stack with running sums of its rows, so that a region costs two look-ups per row."""

    sums: Floats  # (z, y, x + 1, 2): of intensities and of their squares
    voxel: Floats

    @classmethod
    def of(cls, stack: Volume, voxel: Floats) -> Self:
        return cls(_running_sums(stack), voxel)

    def measure(self, states: Floats) -> Measured:
        """likelihood = (inside - outside)² / (the squared standard errors of those two means), for each state."""
        flat = np.ascontiguousarray(states).reshape(-1, 4)
        result = np.empty((len(flat), 2))
        run_blocks(lambda a, b: _measure(self.sums, self.voxel, flat[a:b], result[a:b]), len(flat), 4096)
        return Measured(*result.T.reshape(2, *states.shape[:-1]))


def penalty(particles: Floats, others: Floats, own: Rows | None = None) -> Floats:
    """The product Φ: near 0 for a particle on another cell and near 1 away from all.

    `own` is each cloud's row in `others`, which does not count.
    """
    result = np.ones(particles.shape[:2])
    if len(others) and len(particles):
        ranks = range(1, min(NEIGHBOURS, len(others)) + 1)
        _, nearest = KDTree(others[:, POSITION]).query(particles[:, :, POSITION].mean(axis=1), ranks)
        if own is not None:
            nearest[nearest == own[:, None]] = -1
        _penalise(result, np.ascontiguousarray(particles), np.ascontiguousarray(others), nearest)
    return result


def survivors(weights: Floats) -> Floats:
    """Normalised weights, in which only the heaviest `1 / sum(w²)` particles of each cloud keep any."""
    weights = weights / (weights.sum(axis=1, keepdims=True) + 1e-300)
    effective = np.round(1 / np.maximum((weights**2).sum(axis=1), 1 / weights.shape[1])).astype(np.int64)
    lightest = np.sort(weights, axis=1)[np.arange(len(weights)), -effective]
    kept = np.where(weights >= lightest[:, None], weights, 0)
    return kept / (kept.sum(axis=1, keepdims=True) + 1e-300)


def spread(particles: Floats, weights: Floats) -> Floats:
    """Each cloud's standard deviation of position, per axis."""
    places = particles[:, :, POSITION]
    mean = weights[:, None] @ places
    return np.sqrt(np.einsum("cp,cpk->c", weights, (places - mean) ** 2) / 3)


def heaviest(particles: Floats, weights: Floats) -> Floats:
    """The maximum a posteriori estimate of each cloud."""
    return particles[np.arange(len(particles)), weights.argmax(axis=1)]


def two_modes(particles: Floats, weights: Floats, bandwidths: Floats) -> tuple[Floats, Floats]:
    """Cluster each cloud by mean-shift. Returns its two heaviest modes, (cell, 2, 3), and their weights."""
    modes = np.zeros((len(particles), 2, 3))
    masses = np.zeros((len(particles), 2))
    _mean_shift(np.ascontiguousarray(particles), weights, np.ascontiguousarray(bandwidths), modes, masses)
    return modes, masses


@fast_kernel
def _running_sums(stack: Volume) -> Floats:
    depth, height, width = stack.shape
    sums = np.empty((depth, height, width + 1, 2))
    for k in range(depth):
        for j in range(height):
            total = squares = sums[k, j, 0, 0] = sums[k, j, 0, 1] = 0.0
            for i in range(width):
                value = np.float64(stack[k, j, i])
                total, squares = total + value, squares + value * value
                sums[k, j, i + 1, 0], sums[k, j, i + 1, 1] = total, squares
    return sums


@fast_kernel
def _measure(sums: Floats, voxel: Floats, states: Floats, result: Floats) -> None:
    depth, height, width = sums.shape[0], sums.shape[1], sums.shape[2] - 1
    # For each of three nested balls.
    radii = (CENTRE, INSIDE, OUTSIDE)
    voxels = np.empty(3)
    totals = np.empty(3)
    total_squares = np.empty(3)
    for n in range(len(states)):
        z, y, x = states[n, 0] / voxel[0], states[n, 1] / voxel[1], states[n, 2] / voxel[2]
        result[n, 0] = result[n, 1] = 0.0
        if not (-0.5 <= z <= depth - 0.5 and 0 <= y <= height - 1 and 0 <= x <= width - 1):
            continue
        for region in range(3):
            across = radii[region] * states[n, RADIUS] / voxel[2]
            along = max(radii[region] * np.sqrt(states[n, RADIUS] ** 2 + AXIAL_BLUR**2) / voxel[0], 0.6)
            count = total = squares = 0.0
            for k in range(max(0, int(z - along + 1)), min(depth, int(z + along) + 1)):
                disc = across**2 * (1 - ((k - z) / along) ** 2)
                reach = np.sqrt(max(disc, 0.0))
                for j in range(max(0, int(y - reach + 1)), min(height, int(y + reach) + 1)):
                    half = np.sqrt(max(disc - (j - y) ** 2, 0.0))
                    left = np.uint64(max(0, int(x - half + 1)))
                    right = np.uint64(min(width, int(x + half) + 1))
                    plane, row = np.uint64(k), np.uint64(j)
                    count += right - left
                    total += sums[plane, row, right, 0] - sums[plane, row, left, 0]
                    squares += sums[plane, row, right, 1] - sums[plane, row, left, 1]
            voxels[region], totals[region], total_squares[region] = count, total, squares
        n_in, n_out = voxels[1], voxels[2] - voxels[1]
        if n_in < 2 or n_out < 2:
            continue
        inside, outside = totals[1] / n_in, (totals[2] - totals[1]) / n_out
        centre = totals[0] / voxels[0] if voxels[0] > 0 else inside
        contrast = inside - outside
        if contrast > 0 and centre >= inside - CENTRE_SLACK * contrast:
            variance_in = max(total_squares[1] / n_in - inside**2, 1e-6 * contrast**2)
            variance_out = max((total_squares[2] - total_squares[1]) / n_out - outside**2, 0.0)
            result[n, 0] = contrast**2 / (variance_in / n_in + variance_out / n_out)
            result[n, 1] = contrast


@fast_kernel
def _penalise(result: Floats, particles: Floats, others: Floats, nearest: Rows) -> None:
    for cloud in range(len(particles)):
        for other in nearest[cloud]:
            for n in range(particles.shape[1] if other >= 0 else 0):
                squared = 0.0
                for axis in range(3):
                    squared += (particles[cloud, n, axis] - others[other, axis]) ** 2
                apart = (squared / (CONTACT * (particles[cloud, n, RADIUS] + others[other, RADIUS])) ** 2) ** 4
                result[cloud, n] *= apart / (1 + apart)


@fast_kernel
def _mean_shift(particles: Floats, weights: Floats, bandwidths: Floats, modes: Floats, masses: Floats) -> None:
    """With a flat kernel. Each search starts from the heaviest particle that no mode has claimed."""
    free: Floats = np.empty(particles.shape[1])
    for cloud in range(len(particles)):
        points, limit = particles[cloud], bandwidths[cloud] ** 2
        for n in range(len(free)):
            free[n] = weights[cloud, n]
        for _ in range(6):
            start = 0
            for n in range(len(free)):
                start = n if free[n] > free[start] else start
            if free[start] <= 0:
                break
            z, y, x, mass = points[start, 0], points[start, 1], points[start, 2], 0.0
            for _step in range(20):
                total = sum_z = sum_y = sum_x = 0.0
                for n in range(len(free)):
                    weight = weights[cloud, n]
                    if (
                        weight > 0
                        and (points[n, 0] - z) ** 2 + (points[n, 1] - y) ** 2 + (points[n, 2] - x) ** 2 <= limit
                    ):
                        total, free[n] = total + weight, 0.0
                        sum_z += weight * points[n, 0]
                        sum_y += weight * points[n, 1]
                        sum_x += weight * points[n, 2]
                if total == mass:
                    break
                z, y, x, mass = sum_z / total, sum_y / total, sum_x / total, total
            first = modes[cloud, 0]
            if masses[cloud, 0] > 0 and (first[0] - z) ** 2 + (first[1] - y) ** 2 + (first[2] - x) ** 2 <= limit:
                continue
            if mass > masses[cloud, 1]:
                rank = 0 if mass > masses[cloud, 0] else 1
                if rank == 0:
                    masses[cloud, 1] = masses[cloud, 0]
                    for axis in range(3):
                        modes[cloud, 1, axis] = first[axis]
                masses[cloud, rank] = mass
                modes[cloud, rank, 0], modes[cloud, rank, 1], modes[cloud, rank, 2] = z, y, x
