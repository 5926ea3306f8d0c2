"""What every tracer needs of a movie: a voxel size, sound frames, and a row for the table of movies."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from motiwlib.arrays import Floats
from motiwlib.errors import MotiwError
from motiwlib.movie import Image, Movie

VoxelSize = Sequence[float] | Floats | float
LARGEST_PIXEL = 10.0  # µm


def pixel_and_z_step(voxel_size: VoxelSize, ndim: int) -> tuple[float, float | None]:
    """From z, y, x. In 2D there is no z step, and the pixel size alone will do."""
    sizes = np.atleast_1d(np.asarray(voxel_size, np.float64))
    if sizes.shape not in ([(3,)] if ndim == 3 else [(1,), (2,), (3,)]) or not (np.isfinite(sizes) & (sizes > 0)).all():
        wanted = "three numbers: z, y and x" if ndim == 3 else "the pixel size"
        raise MotiwError(f"The voxel size is {voxel_size}. Give {wanted}, in µm and above zero.")
    if np.ptp(sizes[-2:]) > 0.01 * sizes[-1]:
        raise MotiwError(f"The voxel size {voxel_size} has pixels that are not square. Give it as z, y, x.")
    return float(sizes[-1]), float(sizes[0]) if ndim == 3 else None


def calibrated(frames: Movie | ArrayLike, voxel_size: VoxelSize | None = None) -> Movie:
    """The movie, with a voxel size in µm: the one given, or else its own."""
    movie = Movie.of(frames)
    if voxel_size is not None:
        pixel_size, z_step = pixel_and_z_step(voxel_size, movie.ndim - 1)
        movie = movie.calibrated(pixel_size, z_step=z_step)
    if not movie.pixel_size or (movie.ndim == 4 and not movie.z_step):
        option = "--voxel-size Z Y X" if movie.ndim == 4 else "--pixel-size"
        raise MotiwError(f"The voxel size of {movie.name} is unknown. Give it in µm, with {option} or voxel_size=.")
    if movie.pixel_size > LARGEST_PIXEL:
        raise MotiwError(f"The pixels of {movie!r} are larger than nuclei. Check that the voxel size is in µm.")
    if len(movie) == 0 or min(movie.shape[-2:]) * min(movie.pixel_size, 0.5) < 5:
        raise MotiwError(f"{movie!r} is too small to hold an embryo. Check its axes, and that the voxel size is in µm.")
    return movie


def voxel_of(movie: Movie) -> Floats:
    """z, y, x in µm. A 2D frame is a stack of one plane."""
    return np.array([movie.z_step if movie.ndim == 4 else 1.0, movie.pixel_size, movie.pixel_size], float)


def checked_stack(movie: Movie, frame: int) -> Image:
    stack = np.reshape(movie[frame], (-1, *movie.shape[-2:]))
    low, high = stack.min(), stack.max()
    if low == high or not np.isfinite([low, high]).all():
        fault = f"is blank: every pixel is {low}" if low == high else "has missing or infinite pixels"
        raise MotiwError(f"Frame {frame} of {movie.name} (counted from 0) {fault}. Restore that frame or leave it out.")
    return stack


def movie_table(movie: Movie) -> pd.DataFrame:
    details = {"movie_id": movie.name, "pixel_size": movie.pixel_size, "n_frames": len(movie)}
    details |= dict(zip(("width", "height", "depth"), movie.shape[:0:-1], strict=False))
    return pd.DataFrame([details | ({"z_step": movie.z_step} if movie.ndim == 4 else {})])
