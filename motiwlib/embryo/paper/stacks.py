"""Stacks as the particle filter and the baseline see them: downsampled, and filtered for nuclei of one size.

Positions and voxel sizes are z, y, x in µm. A 2D frame is a stack of one plane.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from motiwlib.arrays import Floats
from motiwlib.compute import map_threads
from motiwlib.embryo.voxels import calibrated, checked_stack, movie_table, voxel_of
from motiwlib.errors import MotiwError
from motiwlib.imaging.filming import as_filmed
from motiwlib.movie import Movie
from motiwlib.tracks import Rows, Tracks

Volume = NDArray[np.float32]

WORKING_PIXEL = 0.27  # µm: the paper's pixels of 0.09 µm, downsampled by 3


@dataclass(frozen=True)
class Stacks:
    """A calibrated movie whose planes are averaged in squares of `factor` pixels."""

    movie: Movie
    factor: int
    voxel: Floats

    @classmethod
    def of(cls, movie: Movie, downsample: int | None = None) -> Self:
        """Without `downsample`, pixels are brought to about 0.27 µm."""
        movie = calibrated(movie)
        voxel = voxel_of(movie)
        factor = max(1, round(WORKING_PIXEL / voxel[2])) if downsample is None else downsample
        if factor != int(factor) or not 1 <= factor <= min(movie.shape[-2:]) / 8:
            raise MotiwError(
                f"{movie.name} cannot be downsampled by {factor}. Check the voxel size, and give a whole "
                "number from 1 that leaves at least 8 pixels a side."
            )
        return cls(movie, int(factor), voxel * [1, factor, factor])

    def __getitem__(self, frame: int) -> Volume:
        stack = binned(checked_stack(self.movie, frame), self.factor)
        return stack - stack.min()

    def __iter__(self) -> Iterator[Volume]:
        return map_threads(self.__getitem__, range(len(self.movie)))

    @property
    def origin(self) -> Floats:
        """Where the first voxel's centre lies in the movie."""
        return np.array([0, 1, 1]) * self.voxel * (1 - 1 / self.factor) / 2

    def tracks(self, frames: Rows, nuclei: Floats, links: Rows) -> Tracks:
        """`nuclei` are rows of z, y, x and radius in these stacks, and `links` are pairs of rows."""
        movie = self.movie
        spots = pd.DataFrame(nuclei + [*self.origin, 0], columns=["z", "y", "x", "radius"]).assign(frame=frames)
        tracks = Tracks.from_links(
            spots if movie.ndim == 4 else spots.drop(columns="z"),
            pd.DataFrame(links.reshape(-1, 2), columns=["source", "target"]),
            movie_table(movie),
            space_unit="µm",
        )
        return as_filmed(tracks, movie)


def binned(stack: NDArray[np.generic], factor: int) -> Volume:
    """Each plane averaged in squares of `factor` pixels."""
    height, width = stack.shape[1] // factor, stack.shape[2] // factor
    small = np.empty((len(stack), height, width), np.float32)
    for out, plane in zip(small, stack, strict=True):
        whole = plane[: height * factor, : width * factor].astype(np.float32)
        cv2.resize(whole, (width, height), dst=out, interpolation=cv2.INTER_AREA)
    return small


def blurred(stack: Volume, voxel: Floats, width: float) -> Volume:
    """A Gaussian blur whose standard deviation is `width` µm on every axis."""
    planes = np.arange(len(stack)) * voxel[0]
    weights = np.exp(-0.5 * ((planes[:, None] - planes) / width) ** 2)
    weights[weights < 1e-4] = 0
    result = np.tensordot((weights / weights.sum(axis=1, keepdims=True)).astype(np.float32), stack, 1)
    for plane in result:
        cv2.GaussianBlur(plane, (0, 0), width / voxel[2], dst=plane)
    return result


def difference_of_gaussians(stack: Volume, voxel: Floats, radius: float) -> Volume:
    """Highest at the centres of nuclei of about this radius."""
    return blurred(stack, voxel, 0.45 * radius) - blurred(stack, voxel, 0.72 * radius)


def weighted_median(values: Floats, weights: Floats) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
