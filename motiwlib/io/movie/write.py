"""Write a movie as a calibrated TIFF."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile

from motiwlib.compute import map_threads
from motiwlib.errors import MotiwError
from motiwlib.movie import Image, Movie
from motiwlib.storage import PathLike, atomic_file


def _deflate(pixels: Image) -> bytes:
    return bytes(imagecodecs.deflate_encode(pixels.tobytes(), level=1))


def write_movie(movie: Movie | Image, path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Write a calibrated TIFF, one frame at a time.

    It is an ImageJ hyperstack, or an OME-TIFF if named `.ome.tif` or if ImageJ's format cannot hold it.

    Parameters
    ----------
    movie : Movie or array
        (t, y, x) or (t, z, y, x).
    path : path
        Ends with .tif.
    inputs : list of path
        Files that must not be overwritten.

    Examples
    --------
    >>> import motiwlib as mw
    >>> import numpy as np
    >>> movie = mw.Movie.of(np.ones((5, 32, 32), np.uint8)).calibrated(frame_interval=10)
    >>> mw.write_movie(movie, "A01.tif")
    >>> mw.read_movie("A01.tif").frame_interval
    10.0
    """
    movie, path = Movie.of(movie), Path(path)
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise MotiwError(f"Movies are written as TIFF. End the name {path} with .tif.")
    dtype = np.dtype(np.uint8) if movie.dtype == bool else movie.dtype.newbyteorder("=")
    big = math.prod(movie.shape) * dtype.itemsize > 3.9e9
    one_stack = movie.ndim == 4 and len(movie) == 1  # As ImageJ slices, it would read back as a 2D movie.
    size, height, step = movie.pixel_size, movie.calibration.pixel_height, movie.z_step
    interval, times = movie.frame_interval, movie.calibration.times
    ome = bool(big or one_stack or times or dtype.char not in "BHf" or path.stem.lower().endswith(".ome"))
    header: dict[str, object]
    if ome:
        dtype = np.dtype(np.int32) if dtype.kind in "iu" and dtype.itemsize == 8 else dtype
        known = {"PhysicalSizeX": size, "PhysicalSizeY": height, "PhysicalSizeZ": step}
        stamps = times and {"DeltaT": np.repeat(60 * np.array(times), math.prod(movie.shape[1:-2])).tolist()}
        header = {**known, "TimeIncrement": interval, "TimeIncrementUnit": interval and "min", "Plane": stamps}
    else:
        # Without a unit of its own, an unknown spacing would read back as 1 µm.
        z_unit = movie.ndim == 4 and ("um" if step else "pixel")
        units = {"unit": size and "um", "zunit": z_unit, "tunit": interval and "min"}
        header = {"spacing": step, "finterval": interval, **units}
    # Masks shrink a hundredfold. Noisy images hardly do, and would be slower to read.
    first = np.ascontiguousarray(movie[0], dtype)
    compress = len(_deflate(first)) < first.nbytes / 4

    def encode(t: int) -> list[bytes]:
        frame = movie[t] if t else first
        stored = np.ascontiguousarray(frame, dtype)
        if frame.dtype != dtype and (stored != frame).any():
            raise MotiwError(f"Frame {t} has values that a TIFF of {dtype} cannot hold. Renumber the labels.")
        planes = stored.reshape(-1, *movie.shape[-2:])
        return [_deflate(p) if compress else p.tobytes() for p in planes]

    def strips() -> Iterator[bytes]:
        for planes in map_threads(encode, range(len(movie))):
            yield from planes

    with atomic_file(path, inputs) as partial:
        tifffile.imwrite(
            partial,
            strips(),
            shape=movie.shape,
            dtype=dtype,
            bigtiff=big,
            ome=ome,
            imagej=not ome,
            photometric="minisblack",
            compression="zlib" if compress else None,
            rowsperstrip=movie.shape[-2],
            resolution=(1 / size, 1 / height) if size and height and not ome else None,
            metadata={"axes": "TZYX" if movie.ndim == 4 else "TYX"} | {k: v for k, v in header.items() if v},
        )
