"""Binning and Gaussian blurs of 3D stacks.

A stack is (z, y, x), and a 2D frame is a stack of one plane. Voxel sizes are z, y, x in µm.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from motiwlib.arrays import Floats

Volume = NDArray[np.float32]

NEGLIGIBLE_WEIGHT = 1e-6  # smaller weights lead to subnormal numbers, which are slow
# The two widths of a difference of Gaussians, in radii. Their ratio is Marr and Hildreth's 1.6.
FINE_WIDTH = 0.45
COARSE_WIDTH = 0.72


def binned(stack: NDArray[np.generic], factor: int) -> Volume:
    """Each plane averaged in squares of `factor` pixels."""
    height = stack.shape[1] // factor
    width = stack.shape[2] // factor
    small = np.empty((len(stack), height, width), np.float32)
    for out, plane in zip(small, stack, strict=True):
        whole = plane[: height * factor, : width * factor].astype(np.float32)
        cv2.resize(whole, (width, height), dst=out, interpolation=cv2.INTER_AREA)
    return small


def separable_blur(stack: Volume, axial_weights: Floats, sigma: float, truncate: float | None = None) -> Volume:
    """Mix the planes by the matrix `axial_weights`, then blur each by a Gaussian of `sigma` pixels.

    The Gaussian ends at `truncate` sigmas, or else where OpenCV ends it.
    `scipy.ndimage.gaussian_filter` takes 4 times as long on a stack of 31 x 167 x 233.
    """
    side = 0 if truncate is None else 2 * int(np.ceil(truncate * sigma)) + 1
    result = np.tensordot(axial_weights.astype(np.float32), stack, 1)
    for plane in result:
        cv2.GaussianBlur(plane, (side, side), sigma, dst=plane)
    return result


def gaussian_blur(
    stack: Volume, voxel: Floats, width: float, *, z_stride: int = 1, truncate: float | None = None
) -> Volume:
    """Every `z_stride`-th plane of a blur whose standard deviation is `width` µm on every axis."""
    sigma_z, _, sigma_x = width / voxel
    planes = np.arange(len(stack))
    weights = np.exp(-0.5 * ((planes[::z_stride, None] - planes) / sigma_z) ** 2)
    weights[weights < NEGLIGIBLE_WEIGHT] = 0
    return separable_blur(stack, weights / weights.sum(axis=1, keepdims=True), sigma_x, truncate)


def difference_of_gaussians(stack: Volume, voxel: Floats, radius: float) -> Volume:
    """Highest at the centres of nuclei of about this radius, in µm."""
    return gaussian_blur(stack, voxel, FINE_WIDTH * radius) - gaussian_blur(stack, voxel, COARSE_WIDTH * radius)


def weighted_median(values: Floats, weights: Floats) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
