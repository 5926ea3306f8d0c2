"""The 13 texture features of Haralick, Shanmugam and Dinstein (1973), within one object."""

import numpy as np

from motiwlib.compute import kernel
from motiwlib.movie import Image

LEVELS = 32
_DIRECTIONS = ((0, 1), (1, 1), (1, 0), (1, -1))
NAMES = (
    "energy",
    "contrast",
    "correlation",
    "variance",
    "homogeneity",
    "sum_average",
    "sum_variance",
    "sum_entropy",
    "entropy",
    "difference_variance",
    "difference_entropy",
    "information_1",
    "information_2",
)


def grey_levels(inside: Image, pixels: Image) -> Image:
    """From 1 to 32 over the object's own range, and 0 outside it."""
    own = pixels[inside > 0]
    scaled = (pixels - own.min()) * ((LEVELS - 1) / (float(np.ptp(own)) or 1))
    return np.where(inside, scaled + 1.5, 0).astype(np.int64)


def texture(inside: Image, pixels: Image, distance: int) -> Image:
    """Each feature's mean over four directions, then its range. All are 0 if no pixels lie that far apart."""
    levels = grey_levels(inside, pixels)
    rows = np.array([_features(levels, dy * distance, dx * distance) for dy, dx in _DIRECTIONS])
    rows = rows[rows[:, 0] > 0] if rows.any() else rows
    return np.concatenate([rows.mean(axis=0), np.ptp(rows, axis=0)])


@kernel
def _bits(share: float) -> float:
    return -share * np.log2(share) if share > 0 else 0.0


@kernel
def _features(levels: Image, dy: int, dx: int) -> Image:
    size, (height, width) = LEVELS + 1, levels.shape
    pairs, total = np.zeros((size, size)), 0
    for y in range(height - dy):
        for x in range(max(-dx, 0), width - max(dx, 0)):
            i, j = levels[y, x], levels[y + dy, x + dx]
            if i and j:
                pairs[i, j] += 1
                pairs[j, i] += 1
                total += 2
    if total == 0:
        return np.zeros(len(NAMES))
    single, sums, differences = np.zeros(2 * size), np.zeros(2 * size), np.zeros(2 * size)
    energy = entropy = product = 0.0
    for i in range(size):
        for j in range(size):
            if pairs[i, j]:
                p = pairs[i, j] / total
                single[i] += p
                sums[i + j] += p
                differences[abs(i - j)] += p
                energy, entropy, product = energy + p * p, entropy + _bits(p), product + p * i * j
    mean = square = single_entropy = sum_entropy = gap = contrast = homogeneity = gap_entropy = 0.0
    for k in range(2 * size):
        mean, square = mean + k * single[k], square + k * k * single[k]
        gap, contrast = gap + k * differences[k], contrast + k * k * differences[k]
        homogeneity += differences[k] / (1 + k * k)
        single_entropy += _bits(single[k])
        sum_entropy += _bits(sums[k])
        gap_entropy += _bits(differences[k])
    variance, covariance = square - mean * mean, product - mean * mean
    shared = max(2 * single_entropy - entropy, 0.0)  # The mutual information of the two pixels.
    correlation = covariance / variance if variance > 1e-9 else 1.0
    information = -shared / single_entropy if single_entropy else 0.0
    first = (energy, contrast, correlation, variance, homogeneity, 2 * mean, 2 * (variance + covariance))
    last = (sum_entropy, entropy, contrast - gap * gap, gap_entropy, information)
    return np.array(first + last + (np.sqrt(1 - np.exp(-2 * shared)),))
