"""The h-dome transform, which cuts the top off every peak of an image (Eq. 8 of Carranza et al.)."""

import numpy as np
from scipy import ndimage

from motiwlib.arrays import Floats, Integers
from motiwlib.compute import kernel
from motiwlib.embryo.detect.filters import Volume


def reconstruction(seed: Volume, mask: Volume) -> Volume:
    """Dilate `seed` under `mask` until nothing changes. Voxels are neighbours if they share a face.

    `skimage.morphology.reconstruction` gives the same, but with it a whole trace takes 1.7 times as long.
    """
    result = np.pad(np.minimum(seed, mask).astype(np.float32), 1, constant_values=-np.inf)
    ceiling = np.pad(mask.astype(np.float32), 1, constant_values=-np.inf)
    _reconstruct(result.ravel(), ceiling.ravel(), np.array(result.strides) // result.itemsize)
    return result[(slice(1, -1),) * result.ndim]


def h_dome(image: Volume, h: float) -> Volume:
    """The image less its reconstruction from `image - h`: at most `h`, and 0 away from the peaks."""
    return image - reconstruction(image - np.float32(h), image)


def dome_centres(image: Volume, h: float, least: float) -> Floats:
    """The highest voxel of each dome that is at least `least` high, the brightest first."""
    domes = h_dome(image, h)
    labels = ndimage.label(domes >= least)[0].ravel()
    voxels = np.flatnonzero(labels)
    voxels = voxels[np.argsort(-image.ravel()[voxels], kind="stable")]
    tops = voxels[np.sort(np.unique(labels[voxels], return_index=True)[1])]
    return np.column_stack(np.unravel_index(tops, image.shape)).astype(np.float64)


@kernel
def _reconstruct(image: Volume, mask: Volume, strides: Integers) -> None:
    """Vincent's hybrid algorithm: a scan each way, then a queue. The flat images have a border of -inf."""
    size, margin = len(image), strides[0]
    for p in range(margin, size - margin):
        value = image[p]
        for stride in strides:
            value = max(value, image[p - stride])
        image[p] = min(value, mask[p])
    queue = np.empty(size, np.int64)
    queued = np.zeros(size, np.bool_)
    head = 0
    tail = 0
    for p in range(size - margin - 1, margin - 1, -1):
        value = image[p]
        for stride in strides:
            value = max(value, image[p + stride])
        image[p] = value = min(value, mask[p])
        for stride in strides:
            if image[p + stride] < min(value, mask[p + stride]) and not queued[p]:
                queue[tail], queued[p], tail = p, True, tail + 1
    while head != tail:
        p, head = queue[head], (head + 1) % size
        queued[p] = False
        for stride in strides:
            for q in (p - stride, p + stride):
                if image[q] < min(image[p], mask[q]):
                    image[q] = min(image[p], mask[q])
                    if not queued[q]:
                        queue[tail], queued[q], tail = q, True, (tail + 1) % size
