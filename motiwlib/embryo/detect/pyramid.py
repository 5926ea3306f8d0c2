"""One stack at many scales: where its blobs are, and what the image looks like around any point.

Positions are z, y, x in µm. A 2D image is a stack of one plane.
"""

import itertools
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from motiwlib.arrays import Floats, Integers
from motiwlib.compute import fast_kernel
from motiwlib.embryo.detect.filters import Volume, binned, gaussian_blur
from motiwlib.embryo.detect.peaks import Peaks, local_maxima
from motiwlib.movie import Image

# Finer voxels are binned to about this: a third of the radius of the smallest nuclei.
WORKING_VOXEL = np.array([0.7, 0.45, 0.45])
LARGEST_RADIUS = 20.0
# A ball answers most strongly to the difference of Gaussians whose finer width is this share of its radius.
WIDTH_PER_RADIUS = 0.49
PATCH_STEP = np.array([0.55, 0.4, 0.4])  # in radii
PATCH_REACH = 6  # steps

# The shipped networks were trained on what these give, so a change calls for training them again.
SMOOTH_ENOUGH = 1.4  # voxels of blur
TRUNCATE = 2.5  # standard deviations of a Gaussian kernel
BACKGROUND_PERCENTILE = 20
NOISE_PER_STEP = 0.886  # sqrt(pi) / 2: normal noise's deviation, over the mean difference of two pixels
LEAST_SIGNAL_TO_NOISE = 2
LEAST_CONTRAST = 0.003  # of the stack's range
# A blob is clear at this many times its threshold. Each clear one admits a few more.
CLEAR_STRENGTH = 3
BLOBS_PER_CLEAR = 3
SPARE_BLOBS = 120


class Level(NamedTuple):
    image: Volume
    voxel: Floats
    blur: float


class Pyramid:
    """Gaussian blurs whose width grows by the square root of 2, on grids that coarsen with them."""

    def __init__(self, stack: Image, voxel: Floats) -> None:
        binning = np.clip(np.round(WORKING_VOXEL / voxel), 1, stack.shape).astype(int)
        image = binned(stack[: len(stack) // binning[0] * binning[0]], binning[2])
        if binning[0] > 1:
            image = image.reshape(-1, binning[0], *image.shape[1:]).mean(axis=1)
        self.origin = (binning - 1) * voxel / 2
        self.extent = (np.array(stack.shape) - 1) * voxel
        self.is_flat = len(image) == 1
        self.levels = [Level(image, voxel * binning, 0.0)]
        blur = 0.75 * max(voxel[2] * binning[2], 0.54)
        widest = WIDTH_PER_RADIUS * min(LARGEST_RADIUS, self.extent[1:].min() / 3)
        while len(self.levels) < 3 or blur < 2 * widest:
            self.levels.append(_next_level(self.levels[-1], blur))
            blur *= np.sqrt(2)
        sample = self.levels[1].image[:, ::2, ::2].ravel()
        self.background = float(np.percentile(sample[::3], BACKGROUND_PERCENTILE))
        self.peak = float(sample.max())
        steps = np.abs(np.diff(image[:, ::4], axis=2))
        # The floor keeps ratios finite in noise-free and in clipped images.
        self.noise = max(NOISE_PER_STEP * float(steps.mean()), 2e-3 * (self.peak - self.background), 1e-12)

    def blobs(self) -> tuple[Floats, Floats]:
        """The centres and radii of the difference-of-Gaussian peaks that stand out from the noise."""
        peaks, radii, floors = [], [], []
        for fine, coarse in itertools.pairwise(self.levels[1:]):
            radii.append(fine.blur / WIDTH_PER_RADIUS)
            # The finest levels hold most of the noise peaks, and only bodies that are small and bright.
            noise = self._white_noise(fine.blur, coarse.blur) * np.interp(radii[-1], [0.9, 1.4], [1.7, 1])
            floors.append(max(LEAST_SIGNAL_TO_NOISE * noise, LEAST_CONTRAST * (self.peak - self.background)))
            peaks.append(self._peaks_between(fine, coarse, floors[-1]))
        # A blob that peaks at the same place on two levels is kept on the stronger.
        kept = [np.ones(len(found.height), bool) for found in peaks]
        for n, (fine_peaks, coarse_peaks) in enumerate(itertools.pairwise(peaks)):
            tree = cKDTree(coarse_peaks.position, balanced_tree=False)
            distance, twin = tree.query(fine_peaks.position, distance_upper_bound=0.5 * radii[n + 1])
            rows = np.flatnonzero(np.isfinite(distance))
            weaker = fine_peaks.height[rows] < coarse_peaks.height[twin[rows]]
            kept[n][rows[weaker]] = False
            kept[n + 1][twin[rows[~weaker]]] = False
        keep = np.concatenate(kept)
        level = np.repeat(np.arange(len(peaks)), [len(found.height) for found in peaks])[keep]
        position = np.concatenate([found.position for found in peaks])[keep]
        height = np.concatenate([found.height for found in peaks])[keep]
        # Faint nuclei are expected in proportion to the clear ones.
        strength = height / np.array(floors)[level]
        count = SPARE_BLOBS + BLOBS_PER_CLEAR * np.count_nonzero(strength > CLEAR_STRENGTH)
        best = np.argsort(-strength, kind="stable")[:count]
        return position[best], np.array(radii)[level[best]]

    def every_peak(self, radius: float) -> Floats:
        """The peaks at about this radius, however low."""
        blurs = np.array([level.blur for level in self.levels[1:-1]])
        index = 1 + int(np.abs(np.log(blurs / (WIDTH_PER_RADIUS * radius))).argmin())
        return self._peaks_between(self.levels[index], self.levels[index + 1], -np.inf).position

    def _peaks_between(self, fine: Level, coarse: Level, threshold: float) -> Peaks:
        z, y, x = np.round(coarse.voxel / fine.voxel).astype(int)
        found = local_maxima(fine.image[::z, ::y, ::x] - coarse.image, threshold)
        return Peaks(found.position * coarse.voxel + self.origin, found.height)

    def _white_noise(self, fine: float, coarse: float) -> float:
        """The standard deviation that independent pixel noise leaves in a difference of two Gaussians."""
        voxel = self.levels[0].voxel[int(self.is_flat) :]
        widths = np.hypot([fine, fine, coarse], [fine, coarse, coarse])[:, None] / voxel
        overlaps = np.minimum(1, 1 / (np.sqrt(2 * np.pi) * widths)).prod(axis=1)
        return self.noise * float(np.sqrt(overlaps @ [1, -2, 1]))

    def patches(self, centres: Floats, steps: Floats, spare: int) -> tuple[Volume, Floats]:
        """Standardised samples on a grid around each centre, followed by `spare` unfilled columns.

        Also returns the mean and the standard deviation of the middle of each patch.
        """
        grid, weights = patch_grid(self.is_flat)
        samples = np.empty((len(centres), len(grid) + spare), np.float32)
        moments = np.empty((len(centres), 2))
        blurs = [level.blur for level in self.levels]
        chosen = np.searchsorted(blurs, steps[:, 2] / 2, side="right") - 1
        for index in np.unique(chosen):
            image, voxel, _ = self.levels[index]
            rows = np.flatnonzero(chosen == index)
            places = (centres - self.origin) / voxel
            _sample(image, places, steps / voxel, rows, grid, weights, 0.05 * self.noise, samples, moments)
        return samples, moments


@cache
def patch_grid(is_flat: bool) -> tuple[NDArray[np.uint8], Volume]:
    """The points of a patch, in steps from its corner, and their weights in its mean and deviation."""
    steps = np.indices((2 * PATCH_REACH + 1,) * 3).reshape(3, -1).T - PATCH_REACH
    squared = ((steps * PATCH_STEP) ** 2).sum(axis=1)
    if is_flat:
        inside = (steps[:, 0] == 0) & (squared < 2.7**2)
    else:
        # Full density inside a nucleus and along the optical axis, half further out.
        core = (squared < 1.5**2) | (np.abs(steps[:, 1:]).max(axis=1) <= 1)
        inside = (squared < 2.45**2) & (core | (steps.sum(axis=1) % 2 == 0))
    weights = np.exp(-squared[inside] / 2)
    return (steps[inside] + PATCH_REACH).astype(np.uint8), (weights / weights.sum()).astype(np.float32)


def _next_level(level: Level, blur: float) -> Level:
    # A grid is halved once the level before is smooth enough to be subtracted on the coarser one.
    stride = np.where(level.blur >= SMOOTH_ENOUGH * level.voxel, 2, 1)
    added = np.sqrt(blur**2 - level.blur**2)
    image = gaussian_blur(level.image, level.voxel, added, z_stride=stride[0], truncate=TRUNCATE)
    return Level(np.ascontiguousarray(image[:, :: stride[1], :: stride[2]]), level.voxel * stride, blur)


@fast_kernel
def _sample(
    image: Volume,
    centres: Floats,
    steps: Floats,
    rows: Integers,
    grid: NDArray[np.uint8],
    weights: Volume,
    least_deviation: float,
    samples: Volume,
    moments: Floats,
) -> None:
    side = 2 * PATCH_REACH + 1
    low = np.empty((3, side), np.uint64)
    high = np.empty((3, side), np.uint64)
    share = np.empty((3, side), np.float32)
    flat = image.ravel()
    strides = (image.shape[1] * image.shape[2], image.shape[2], 1)
    for row in rows:
        for axis in range(3):
            last = image.shape[axis] - 1
            for n in range(side):
                place = min(max(centres[row, axis] + (n - PATCH_REACH) * steps[row, axis], 0.0), last)
                low[axis, n] = int(place) * strides[axis]
                high[axis, n] = min(int(place) + 1, last) * strides[axis]
                share[axis, n] = place - int(place)
        out = samples[row]
        for n in range(len(grid)):
            k, j, i = grid[n, 0], grid[n, 1], grid[n, 2]
            left, right, t = low[2, i], high[2, i], share[2, i]
            a, b = low[0, k] + low[1, j], low[0, k] + high[1, j]
            c, d = high[0, k] + low[1, j], high[0, k] + high[1, j]
            at_a = flat[a + left] + t * (flat[a + right] - flat[a + left])
            at_b = flat[b + left] + t * (flat[b + right] - flat[b + left])
            at_c = flat[c + left] + t * (flat[c + right] - flat[c + left])
            at_d = flat[d + left] + t * (flat[d + right] - flat[d + left])
            above, below = at_a + share[1, j] * (at_b - at_a), at_c + share[1, j] * (at_d - at_c)
            out[n] = above + share[0, k] * (below - above)
        mean, variance = np.float32(0), np.float32(0)
        for n in range(len(grid)):
            mean += weights[n] * out[n]
        for n in range(len(grid)):
            variance += weights[n] * (out[n] - mean) ** 2
        deviation = np.float32(np.sqrt(variance) + least_deviation)
        for n in range(len(grid)):
            # Bright neighbours are compressed, so that they do not drown a dim nucleus.
            out[n] = (out[n] - mean) / (deviation + np.float32(0.2) * abs(out[n] - mean))
        moments[row, 0], moments[row, 1] = mean, deviation
