"""The network's maps to cells: each pixel votes for a centre, and joins the peak that its vote lands at."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage, special
from scipy.spatial import KDTree

from training.cell_finder.contrast import Image
from training.cell_finder.maps import Maps

# Lengths are in pixels of the peak map.
_LEAST_PEAK = 0.1
_SMOOTHING = 0.6
_LONGEST_RIDGE = 12.0
_VALLEY = 0.75  # Two peaks are two cells if the map between them falls below this share of the lower.
_FARTHEST_VOTE = 5.0  # A pixel whose vote lands farther from every peak is in no cell.


class Cells(NamedTuple):
    """Row i of `centres` and `confidence` is label i + 1 of the mask."""

    centres: Image  # (cells, 2): y and x, in pixels.
    confidence: Image  # From 0 to 1.
    mask: Image


def _peaks(peak: Image) -> tuple[Image, Image]:
    """Rows and columns, highest first. A bump on the ridge of a higher peak is not one."""
    smooth = cv2.GaussianBlur(peak, (5, 5), _SMOOTHING)
    y, x = np.nonzero((smooth >= cv2.dilate(smooth, None)) & (smooth > _LEAST_PEAK))
    order = np.argsort(-smooth[y, x], kind="stable")
    spots = np.stack([y[order], x[order]], axis=1)
    higher, lower = KDTree(spots).query_pairs(_LONGEST_RIDGE, output_type="ndarray").T
    line = spots[lower].T[..., None] + (spots[higher] - spots[lower]).T[..., None] * np.linspace(0, 1, 8)
    heights = ndimage.map_coordinates(smooth, line, order=1)
    y, x = np.delete(spots, lower[heights.min(axis=1) > _VALLEY * heights[:, 0]], axis=0).T
    return y, x


def _owners(votes: Image, y: Image, x: Image) -> Image:
    """For each working pixel, the number from 1 of the peak that it votes for, or 0."""
    seeds = np.zeros(votes.shape[1:], np.float32)
    seeds[y, x] = np.arange(1, len(y) + 1)
    away, nearest = cv2.distanceTransformWithLabels(
        (seeds == 0).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    basins = seeds[seeds > 0][nearest - 1] * (away < _FARTHEST_VOTE)
    # The tip of a long cell votes short of its centre, so it takes the vote of the pixel that it points at.
    passed = (cv2.remap(axis, votes[1], votes[0], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE) for axis in votes)
    down, right = (cv2.resize(axis, None, fx=2, fy=2) for axis in passed)
    owners = cv2.remap(basins, right, down, cv2.INTER_NEAREST, None, cv2.BORDER_REPLICATE).astype(np.int32)
    owners[2 * y, 2 * x] = seeds[y, x]
    return owners


def _centres(maps: Maps, owners: Image, body: Image) -> Image:
    """Centres of mass that favour the peak. They jitter less from frame to frame than the votes do."""
    spots = np.flatnonzero(body)
    y, x = np.divmod(spots, body.shape[1])
    owner = owners.ravel()[spots]
    weight = special.expit(maps.inside.ravel()[spots]) * np.sqrt(maps.peak[y // 2, x // 2])
    sums = np.stack([np.bincount(owner, axis * weight)[1:] for axis in (y, x)], axis=1)
    return sums / np.bincount(owner, weight)[1:, None]


def decode(maps: Maps, shape: tuple[int, ...], least_confidence: float) -> Cells:
    """With centres and a mask for a frame of `shape`."""
    y, x = _peaks(maps.peak)
    confidence = maps.peak[y, x]
    y, x, confidence = (values[confidence >= least_confidence] for values in (y, x, confidence))
    if not len(y):
        return Cells(np.zeros((0, 2)), confidence, np.zeros(shape, np.int32))
    owners = _owners(np.indices(maps.peak.shape, np.float32) + maps.offset / 2, y, x)
    body = maps.inside > 0
    body[2 * y, 2 * x] = True
    centres = (_centres(maps, owners, body) + 0.5) * np.divide(shape, owners.shape) - 0.5
    centres = np.clip(centres, 0, np.subtract(shape, 1))
    mask = cv2.resize(owners, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    mask *= cv2.resize(maps.inside, shape[::-1]) > 0
    mask[tuple(centres.round().astype(int).T)] = np.arange(1, len(y) + 1)
    return Cells(centres, confidence, mask)
