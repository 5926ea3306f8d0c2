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
    pixels, size, interval = image.dask_data, image.physical_pixel_sizes, image.time_interval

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
        # Older plugins give a bare number, whose unit depends on the format.
        in_minutes(interval.total_seconds()) if isinstance(interval, timedelta) else None,
    )
