"""Shape and texture of single 2D objects, in groups that are computed only when asked for.

Each function takes an object's box with a margin of one pixel: `inside` (uint8) and `pixels` (float32).
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import cv2
import numpy as np

from motiwlib.imaging import haralick
from motiwlib.imaging.regions import Runs
from motiwlib.movie import Image

_RADII = (1, 2, 3, 5, 7)
_HU = [f"hu_{n}" for n in range(1, 8)]


class Group(NamedTuple):
    names: Sequence[str]
    measure: Callable[[Image, Image], Sequence[float] | Image]
    needs_image: bool


def _outline(inside: Image, pixels: Image) -> list[float]:
    """The outline runs through the centres of the outermost pixels."""
    contours = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    perimeter = sum(cv2.arcLength(contour, closed=True) for contour in contours)
    y, x = np.nonzero(inside)
    radii = np.hypot(*(np.concatenate(contours)[:, 0] - (x.mean(), y.mean())).T)
    circularity = 4 * np.pi * len(x) / (perimeter + np.pi) ** 2  # Half a pixel further out is pi longer.
    extent = len(x) / ((len(inside) - 2) * (inside.shape[1] - 2))
    return [perimeter, circularity, extent, radii.min(), radii.mean(), radii.max(), radii.std()]


def _hull(inside: Image, pixels: Image) -> list[float]:
    """The hull of the midpoints of the pixels' edges, and the pockets between it and the object."""
    edge = np.concatenate(cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])
    doubled = 2 * edge + np.array([[1, 0], [0, 1], [-1, 0], [0, -1]], np.int32)
    corners = cv2.convexHull(doubled.reshape(-1, 2))[:, 0].astype(np.int64)
    sides = np.roll(corners, -1, axis=0) - corners
    (x0, y0), (dx, dy) = corners.T[:, :, None, None], sides.T[:, :, None, None]
    y, x = np.ogrid[: inside.shape[0], : inside.shape[1]]
    convex = (dx * (2 * y - y0) >= dy * (2 * x - x0)).all(axis=0)
    offsets = corners[:, None] - corners
    widths = np.abs(sides[:, :1] * offsets[..., 1] - sides[:, 1:] * offsets[..., 0]).max(axis=1)
    stats = cv2.connectedComponentsWithStats((convex > inside).view(np.uint8), connectivity=4)[2]
    pockets, area = stats[1:, cv2.CC_STAT_AREA], inside.sum()
    return [
        convex.sum(),
        area / convex.sum(),
        np.hypot(*offsets.T).max() / 2,
        (widths / np.hypot(*sides.T)).min() / 2,
        np.sum(pockets > max(0.02 * area, 2)),
        pockets.max(initial=0) / area,
    ]


def _moments(inside: Image, pixels: Image) -> Image:
    return cv2.HuMoments(cv2.moments(inside))[:, 0]


def _relief(inside: Image, pixels: Image) -> Image:
    """Intensity above the object's own minimum, with a mean of 1, so that offset and gain do not matter."""
    raised = (pixels - pixels[inside > 0].min()) * inside
    return (raised * (inside.sum() / raised.sum()) if raised.any() else inside).astype(np.float32)


def _weighted_moments(inside: Image, pixels: Image) -> list[float]:
    plain, weighted = cv2.moments(inside), cv2.moments(_relief(inside, pixels))
    dx, dy = (weighted[m] / weighted["m00"] - plain[m] / plain["m00"] for m in ("m10", "m01"))
    return [*cv2.HuMoments(weighted)[:, 0], np.hypot(dx, dy)]


def _histogram(inside: Image, pixels: Image) -> list[float]:
    values = np.sort(pixels[inside > 0]).astype(float)
    quartiles = np.interp(np.array([0.25, 0.5, 0.75]) * (len(values) - 1), np.arange(len(values)), values)
    centred, spread = values - values.mean(), values.std()
    shape = [np.mean(centred**3) / spread**3, np.mean(centred**4) / spread**4 - 3] if spread else [0, 0]
    return [values[0], *quartiles, values.sum(), *shape]


@cache
def _disc(radius: int) -> Image:
    y, x = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    return (y * y + x * x <= radius * radius).view(np.uint8)


def _granulometry(inside: Image, pixels: Image) -> list[float]:
    """The share of the relief that an opening removes and a closing adds. Only the object's pixels count."""
    relief, own = _relief(inside, pixels), inside > 0

    def erode(image: Image, radius: int) -> Image:
        return cv2.erode(np.where(own, image, np.inf), _disc(radius))

    def opened(image: Image, radius: int) -> float:
        return -erode(-erode(image, radius), radius)[own].mean()

    return [1 - opened(relief, r) for r in _RADII] + [-opened(-relief, r) - 1 for r in _RADII]


def _thin_parts(inside: Image, pixels: Image) -> list[float]:
    """The share of the area that a disc of each radius cannot reach."""
    return [1 - cv2.morphologyEx(inside, cv2.MORPH_OPEN, _disc(r)).sum() / inside.sum() for r in _RADII]


GROUPS = {
    "outline": Group(
        ["perimeter", "circularity", "extent", "min_radius", "mean_radius", "max_radius", "std_radius"], _outline, False
    ),
    "hull": Group(
        ["convex_area", "solidity", "max_feret", "min_feret", "concavities", "largest_concavity"], _hull, False
    ),
    "moments": Group(_HU, _moments, False),
    "thin_parts": Group([f"thin_r{r}" for r in _RADII], _thin_parts, False),
    "weighted_moments": Group([f"weighted_{name}" for name in _HU] + ["mass_shift"], _weighted_moments, True),
    "histogram": Group(
        [f"{name}_intensity" for name in ("min", "q1", "median", "q3", "total")] + ["skewness", "kurtosis"],
        _histogram,
        True,
    ),
    "granulometry": Group([f"{kind}_r{r}" for kind in ("opening", "closing") for r in _RADII], _granulometry, True),
    **{
        f"haralick_d{distance}": Group(
            [f"{name}_d{distance}{across}" for across in ("", "_range") for name in haralick.NAMES],
            partial(haralick.texture, distance=distance),
            True,
        )
        for distance in (1, 2, 4, 8)
    },
}


def describe(runs: Runs, mask: Image, image: Image | None, groups: Sequence[Group]) -> dict[str, Image]:
    """The features of `groups`, for every object of a frame."""
    names = [name for group in groups for name in group.names]
    values = np.empty((len(names), len(runs.labels)))
    for k, box in enumerate(_boxes(runs, mask.shape[1])):
        inside = cv2.copyMakeBorder((mask[box] == runs.labels[k]).view(np.uint8), 1, 1, 1, 1, 0)
        pixels = np.zeros(inside.shape, np.float32)
        if image is not None:
            pixels[1:-1, 1:-1] = np.nan_to_num(image[box]) if image.dtype.kind == "f" else image[box]
        values[:, k] = np.concatenate([group.measure(inside, pixels) for group in groups])
    return dict(zip(names, values, strict=True))


def _boxes(runs: Runs, width: int) -> Iterator[tuple[slice, slice]]:
    row, column = np.divmod(runs.start, width)
    low, high = (np.full((len(runs.labels), 2), np.iinfo(np.int64).max), np.zeros((len(runs.labels), 2), np.int64))
    np.minimum.at(low, runs.owner, np.column_stack([row, column]))
    np.maximum.at(high, runs.owner, np.column_stack([row + 1, column + runs.length]))
    return ((slice(a[0], b[0]), slice(a[1], b[1])) for a, b in zip(low, high, strict=True))
