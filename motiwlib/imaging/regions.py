"""Label images as runs of pixels, and the sums over them that every object feature starts from."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from motiwlib.arrays import Integers
from motiwlib.compute import kernel
from motiwlib.errors import MotiwError
from motiwlib.movie import Image, Movie


class Runs(NamedTuple):
    """Stretches of one label along x. `start` indexes the flattened frame and `owner` indexes `labels`."""

    labels: Integers
    owner: Integers
    start: Integers
    length: Integers


def find_runs(mask: Image) -> Runs:
    """The cost does not depend on the label values, which may be sparse or huge."""
    flat = (mask.view(np.uint8) if mask.dtype == bool else mask).reshape(-1)
    begins = np.ones(flat.size + 1, bool)
    np.not_equal(flat[1:], flat[:-1], out=begins[1:-1])
    begins[:: mask.shape[-1]] = True
    bounds = np.flatnonzero(begins)
    values = flat[bounds[:-1]]
    kept = np.flatnonzero(values)
    labels, owner = np.unique(values[kept], return_inverse=True)
    if len(labels) and not (labels[0] > 0 and labels[-1] < 2**63 and (np.floor(labels) == labels).all()):
        raise MotiwError(
            "The masks hold negative or fractional values. Masks have 0 for background and a whole number "
            "for each object; segment raw images first."
        )
    return Runs(labels.astype(np.int64), owner, bounds[kept], bounds[kept + 1] - bounds[kept])


@kernel
def region_moments(
    owner: Image, start: Image, length: Image, count: int, height: int, width: int
) -> tuple[Image, Image, Image]:
    """Each object's size, centre (z, y, x) and covariance."""
    size, centre, covariance = np.zeros(count), np.zeros((count, 3)), np.zeros((count, 3, 3))
    origin, point = np.zeros((count, 3)), np.zeros(3)
    for run in range(len(owner)):
        k, n, row = owner[run], length[run], start[run] // width
        point[0], point[1], point[2] = row // height, row % height, start[run] % width + (n - 1) / 2
        for a in range(3):
            if size[k] == 0:  # Sums about a point of the object keep their precision.
                origin[k, a] = point[a]
            point[a] -= origin[k, a]
        size[k] += n
        for a in range(3):
            centre[k, a] += n * point[a]
            for b in range(3):
                covariance[k, a, b] += n * point[a] * point[b]
        covariance[k, 2, 2] += n * (n * n - 1.0) / 12
    for k in range(count):
        for a in range(3):
            for b in range(3):
                covariance[k, a, b] = (covariance[k, a, b] - centre[k, a] * centre[k, b] / size[k]) / size[k]
        for a in range(3):
            centre[k, a] = origin[k, a] + centre[k, a] / size[k]
    return size, centre, covariance


@kernel
def region_intensities(owner: Image, start: Image, length: Image, count: int, pixels: Image) -> Image:
    """Rows: each object's mean, maximum and standard deviation."""
    result, size, origin = np.zeros((3, count)), np.zeros(count), np.zeros(count)
    for run in range(len(owner)):
        k = owner[run]
        if size[k] == 0:
            origin[k] = result[1, k] = pixels[start[run]]
        total, highest, squares = 0.0, result[1, k], 0.0
        for i in range(start[run], start[run] + length[run]):
            total += pixels[i] - origin[k]
            squares += (pixels[i] - origin[k]) ** 2
            highest = max(highest, pixels[i])
        size[k] += length[run]
        result[0, k] += total
        result[1, k] = highest
        result[2, k] += squares
    for k in range(count):
        mean = result[0, k] / size[k]
        result[0, k] = origin[k] + mean
        result[2, k] = np.sqrt(max(result[2, k] / size[k] - mean * mean, 0.0))
    return result


def as_movie(frames: Movie | ArrayLike) -> Movie:
    """Like `Movie.of`, but a single image is a movie of one frame."""
    if isinstance(frames, Movie):
        return frames
    array = np.asarray(frames)
    return Movie.of(array[None] if array.ndim == 2 else array)


def sample_frames(movie: Movie, count: int) -> list[Image]:
    """Up to `count` frames, spread from the first to the last."""
    times = np.unique(np.linspace(0, len(movie) - 1, min(count, len(movie))).round())
    return [movie[int(t)] for t in times]


def number_objects(masks: Movie) -> Movie:
    """Give each connected piece of black-and-white masks its own label. Label images pass unchanged."""
    values: set[int] = set()
    for t in sorted({0, len(masks) // 2, len(masks) - 1}) if len(masks) else ():
        values.update(find_runs(masks[t]).labels[:2].tolist())
        if len(values) > 1:
            return masks
    if masks.dtype != bool and values not in ({1}, {255}, {65535}):
        return masks

    def read(t: int) -> Image:
        mask = masks[t]
        if len(find_runs(mask).labels) > 1:
            return mask.astype(np.int32)
        if mask.ndim == 2:
            return cv2.connectedComponents((mask > 0).view(np.uint8))[1]
        from scipy import ndimage

        return ndimage.label(mask, np.ones((3, 3, 3)))[0]

    return replace(masks, read_frame=read, dtype=np.dtype(np.int32))
