"""Stacks as the particle filter and the baseline see them: downsampled, with the darkest voxel at zero.

Positions and voxel sizes are z, y, x in µm. A 2D frame is a stack of one plane.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from motiwlib.arrays import Floats
from motiwlib.compute import map_threads
from motiwlib.embryo.detect.filters import Volume, binned
from motiwlib.embryo.voxels import calibrated, checked_stack, movie_table, voxel_of
from motiwlib.errors import MotiwError
from motiwlib.imaging.filming import as_filmed
from motiwlib.movie import Movie
from motiwlib.tracks import Rows, Tracks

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
