"""The usual scikit-image recipe for nuclei: smooth, threshold, and split by a watershed."""

import numpy as np
from scipy import ndimage
from skimage import feature, filters, segmentation

from motiwlib.movie import Image


def threshold_and_watershed(image: Image, diameter: float) -> Image:
    """It is told the nuclear diameter, which MotIW has to estimate."""
    smooth = filters.gaussian(image.astype(np.float32), diameter / 16)
    inside = smooth > filters.threshold_li(smooth - smooth.min(), tolerance=np.ptp(smooth) / 1000) + smooth.min()
    depth = ndimage.distance_transform_edt(inside)
    peaks = feature.peak_local_max(
        depth, min_distance=max(int(0.35 * diameter), 1), threshold_abs=diameter / 10, exclude_border=False
    )
    seeds = np.zeros(image.shape, np.int32)
    seeds[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    return segmentation.watershed(-depth, seeds, mask=inside)
