"""k-means for many k and many starts at once, with the cohesion and silhouette of each fit.

scikit-learn makes the final fit. A scan makes 420 small ones, and with `KMeans` on the same samples `fit_ontology`
takes three to four times as long: 3.3 s against 1.1 for 2,500 tracks, and 7.6 s against 1.8 for 40,000.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from motiwlib.arrays import Floats
from motiwlib.compute import fast_kernel, map_threads

Labels = NDArray[np.integer]

# Centres settle on far fewer points than are needed to measure their cohesion to a fraction of a per cent.
FIT_POINTS, COHESION_POINTS, SILHOUETTE_POINTS = 8_000, 100_000, 2_000
MAX_ITERATIONS, TOLERANCE, CHUNK = 100, 1e-4, 512


def sample_rows(points: NDArray[Any], most: int, rng: np.random.Generator) -> NDArray[Any]:
    """Up to `most` rows, in random order."""
    return points[rng.choice(len(points), min(most, len(points)), replace=False)]


def nearest(points: Floats, centres: Floats) -> Labels:
    labels = np.empty(len(points), np.int32)
    _assign(_by_axis(points), np.array(centres, np.float32), labels, np.empty(len(points), np.float32))
    return labels


def scan(
    points: Floats, ks: Sequence[int], starts: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, dict[int, Floats]]:
    """One row per k and start, with `cohesion` (within over total sum of squares) and `silhouette`.

    Also the centres of the most cohesive start for each k.
    """
    points = sample_rows(points, COHESION_POINTS, rng)
    judged, fitted = _by_axis(points), _by_axis(points[:FIT_POINTS])
    total = np.var(points, axis=0, dtype=np.float64).sum()
    distances = pairwise_distances(points[:SILHOUETTE_POINTS])

    def fit(job: tuple[int, np.random.Generator]) -> tuple[list[tuple[int, int, float, float]], Floats]:
        k, rng = job
        labels, squares = np.empty(len(points), np.int32), np.empty(len(points), np.float32)
        centres = _fit_starts(fitted, k, starts, rng)
        cohesions, labellings = [], []
        for each in centres:
            _assign(judged, each, labels, squares)
            cohesions.append(squares.mean(dtype=np.float64) / total)
            labellings.append(labels[:SILHOUETTE_POINTS].copy())
        rows = zip([k] * starts, range(starts), cohesions, silhouettes(distances, np.array(labellings)), strict=True)
        return list(rows), centres[np.argmin(cohesions)]

    fits = list(map_threads(fit, zip(ks, rng.spawn(len(ks)), strict=True)))
    curves = pd.DataFrame([row for rows, _ in fits for row in rows], columns=["k", "start", "cohesion", "silhouette"])
    return curves, {k: centres for k, (_, centres) in zip(ks, fits, strict=True)}


def best_centres(points: Floats, k: int, starts: int, rng: np.random.Generator) -> Floats:
    """The centres of the most cohesive start."""
    fits = _fit_starts(_by_axis(points), k, starts, rng)
    return min(fits, key=lambda centres: np.sum((points - centres[nearest(points, centres)]) ** 2))


def _fit_starts(axes: Floats, k: int, starts: int, rng: np.random.Generator) -> list[Floats]:
    return [_lloyd(axes, rng.random((k, 2 + int(np.log(k))))) for _ in range(starts)]


def pairwise_distances(points: Floats) -> Floats:
    return cdist(points, points).astype(np.float32)


def silhouettes(distances: Floats, labellings: Labels) -> Floats:
    """The mean silhouette of each row of labels. One matrix product gives every point's distance to every cluster.

    scikit-learn's `silhouette_score`, on the same shared distances, takes 2.7 s a scan against 0.17.
    """
    member = labellings.T[..., None] == np.arange(labellings.max() + 1)
    totals = (distances @ member.reshape(len(distances), -1).astype(np.float32)).reshape(member.shape)
    sizes = member.sum(0)
    others = (member * sizes).sum(-1) - 1
    own = (totals * member).sum(-1) / np.maximum(others, 1)
    rival = np.where(member | (sizes == 0), np.inf, totals / np.maximum(sizes, 1)).min(-1)
    with np.errstate(invalid="ignore"):
        return np.nan_to_num((rival - own) / np.maximum(rival, own) * (others > 0)).mean(0)


def _by_axis(points: Floats) -> Floats:
    return np.array(points.T, np.float32, order="C")


@fast_kernel
def _assign(axes: Floats, centres: Floats, labels: Labels, squares: Floats) -> None:
    """Each point's nearest centre and its squared distance. Chunks stay in cache while the centres pass."""
    trial = np.empty(CHUNK, np.float32)
    for start in range(0, axes.shape[1], CHUNK):
        best, label = squares[start : start + CHUNK], labels[start : start + CHUNK]
        for centre in range(len(centres)):
            for i in range(len(best)):
                trial[i] = 0
            for axis in range(len(axes)):
                values, position = axes[axis, start:], centres[centre, axis]
                for i in range(len(best)):
                    trial[i] += (values[i] - position) * (values[i] - position)
            for i in range(len(best)):
                closer = (centre == 0) | (trial[i] < best[i])
                best[i], label[i] = trial[i] if closer else best[i], centre if closer else label[i]


@fast_kernel
def _seed(axes: Floats, draws: Floats) -> Floats:
    """Greedy k-means++: each centre is the best of a few points drawn by their squared distance."""
    dimensions, n = axes.shape
    centres, candidate = np.empty((len(draws), dimensions), np.float32), np.empty((1, dimensions), np.float32)
    labels, trial, squares = np.empty(n, np.int32), np.empty(n, np.float32), np.full(n, 1e20, np.float32)
    for centre in range(len(draws)):
        cumulative, least = np.cumsum(squares.astype(np.float64)), np.inf
        for draw in draws[centre, : 1 if centre == 0 else draws.shape[1]]:
            point = min(np.searchsorted(cumulative, draw * cumulative[-1]), n - 1)
            for axis in range(dimensions):
                candidate[0, axis] = axes[axis, point]
            _assign(axes, candidate, labels, trial)
            cost = np.float32(0)
            for i in range(n):
                cost += trial[i] if trial[i] < squares[i] else squares[i]
            if cost < least:
                least = float(cost)
                for axis in range(dimensions):
                    centres[centre, axis] = candidate[0, axis]
        _assign(axes, centres[centre : centre + 1], labels, trial)
        for i in range(n):
            squares[i] = min(squares[i], trial[i])
    return centres


@fast_kernel
def _lloyd(axes: Floats, draws: Floats) -> Floats:
    centres, (dimensions, n) = _seed(axes, draws), axes.shape
    labels, before, squares = np.empty(n, np.int32), np.full(n, -1, np.int32), np.empty(n, np.float32)
    # The last row takes what is removed from points that had no cluster yet.
    totals, sizes = np.zeros((len(centres) + 1, dimensions)), np.zeros(len(centres) + 1)
    for _ in range(MAX_ITERATIONS):
        _assign(axes, centres, labels, squares)
        for i in range(n):
            if labels[i] != before[i]:
                sizes[labels[i]] += 1
                sizes[before[i]] -= 1
                for axis in range(dimensions):
                    totals[labels[i], axis] += axes[axis, i]
                    totals[before[i], axis] -= axes[axis, i]
                before[i] = labels[i]
        moved = 0.0
        for centre in range(len(centres)):
            for axis in range(dimensions if sizes[centre] else 0):
                mean = totals[centre, axis] / sizes[centre]
                moved += (mean - centres[centre, axis]) ** 2
                centres[centre, axis] = mean
        if moved < TOLERANCE:
            break
    return centres
