"""Microscopes' own formats (ND2, CZI, LIF) through bioio. A field is the number of a scene, from 0."""

import threading
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from motiwlib.errors import import_extra
from motiwlib.io.movie.stack import Stack, check_size, in_microns, in_minutes, square_pixel
from motiwlib.movie import Image


def _open(path: Path) -> Any:
    plugin = import_extra(f"bioio_{path.suffix[1:].lower()}", "bioio")
    return import_extra("bioio", "bioio").BioImage(path.absolute(), reader=plugin.Reader)


def bioio_fields(path: Path) -> list[str]:
    return [str(number) for number in range(len(_open(path).scenes))]


def open_bioio(path: Path, field: str) -> Stack:
    image, lock = _open(path), threading.Lock()
    image.set_scene(int(field))
    axes = "".join(axis if axis in "TCZYX" else "C" if axis == "S" else "Q" for axis in image.dims.order)
    check_size(path, axes, image.shape)
    pixels, size = image.dask_data, image.physical_pixel_sizes

    def read(index: Sequence[int | slice]) -> Image:
        with lock:  # The scheduler is named so that a Dask worker does not hand the read to its cluster.
            return pixels[tuple(index)].compute(scheduler="synchronous")

    return Stack(
        read,
        axes,
        tuple(image.shape),
        np.dtype(image.dtype),
        tuple(map(str, image.channel_names)) if "S" not in image.dims.order else (),
        square_pixel(in_microns(size.X), in_microns(size.Y)),
        in_microns(size.Z and abs(size.Z)),
        in_minutes(_seconds_per_frame(image, path.suffix.lower())) if image.dims.T > 1 else None,
    )


def _seconds_per_frame(image: Any, suffix: str) -> float | None:
    # Older plugins give a bare number, whose unit depends on the format.
    if isinstance(interval := image.time_interval, timedelta):
        return interval.total_seconds()
    times = []
    if suffix == ".lif":
        times = image.xarray_dask_data.coords.get("T", [])
    elif suffix == ".nd2":  # Filmed with no delay, so only the planes' time stamps tell.
        planes = image.ome_metadata.images[image.current_scene_index].pixels.planes
        times = [p.delta_t_quantity.to("s").magnitude for p in planes if p.the_z == p.the_c == 0 and p.delta_t]
    return float(np.median(np.diff(times))) if len(times) > 1 else None
