"""Microscopes' own formats (ND2, CZI, LIF) through bioio. A field is the number of a scene, from 0."""

import functools
import threading
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from motiwlib.calibration import Calibration
from motiwlib.errors import import_extra
from motiwlib.io.movie.stack import Stack, check_size, clock_minutes, in_microns, in_minutes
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
    pixels = image.dask_data

    def read(index: Sequence[int | slice]) -> Image:
        with lock:  # The scheduler is named so that a Dask worker does not hand the read to its cluster.
            return pixels[tuple(index)].compute(scheduler="synchronous")

    channels = tuple(map(str, image.channel_names)) if "S" not in image.dims.order else ()
    stamps = functools.partial(_STAMPS[path.suffix.lower()], path, int(field), image.dims.T)
    return Stack(read, axes, tuple(image.shape), np.dtype(image.dtype), channels, _calibration(path, image), stamps)


def _calibration(path: Path, image: Any) -> Calibration:
    """The interval is the one that was asked for, which a microscope may overrun many times."""
    z, y, x = (in_microns(size and abs(size)) for size in image.physical_pixel_sizes)
    if path.suffix.lower() == ".nd2":  # It holds 1 for an axis that was never calibrated.
        with import_extra("nd2", "bioio").ND2File(path) as file:
            known = [size != 1 for size in (x, y, z)]
            if not file.is_legacy:
                known = file.metadata.channels[0].volume.axesCalibrated
        x, y, z = (size if is_known else None for size, is_known in zip((x, y, z), known, strict=True))
    interval = image.time_interval if image.dims.T > 1 else None
    seconds = interval.total_seconds() if isinstance(interval, timedelta) else None
    if seconds is None and path.suffix.lower() == ".lif" and image.dims.T > 1:
        seconds = np.diff(image.xarray_dask_data.coords.get("T", [0, 0]))[0]
    return Calibration(x, z, in_minutes(seconds), y)


def _nd2_stamps(path: Path, scene: int, count: int) -> list[float]:
    with import_extra("nd2", "bioio").ND2File(path) as file:
        if file.is_legacy:
            return []
        starts = (i for i, at in enumerate(file.loop_indices) if at.get("P", 0) == scene and at.get("Z", 0) == 0)
        return [file.frame_metadata(i).channels[0].time.relativeTimeMs / 60_000 for i in starts]


def _czi_stamps(path: Path, scene: int, count: int) -> list[float]:
    reader = import_extra("bioio_czi", "bioio").Reader(path.absolute(), use_aicspylibczi=True)
    reader.set_scene(scene)
    latest_first = sorted(reader.acquisition_times or (), key=lambda plane: plane["acquisition_time"], reverse=True)
    starts = {plane.get("T", 0): clock_minutes(plane["acquisition_time"]) for plane in latest_first}
    return [starts[t] for t in sorted(starts)]


def _lif_stamps(path: Path, scene: int, count: int) -> list[float]:
    """LIF has a stamp for each plane, channel and tile, in the order in which they were filmed."""
    with import_extra("liffile", "bioio").LifFile(path) as file:
        stamps = file.images[scene].timestamps
    if stamps is None or len(stamps) == 0 or len(stamps) % count:
        return []
    return ((np.sort(stamps) - stamps.min())[:: len(stamps) // count] / np.timedelta64(1, "m")).tolist()


_STAMPS = {".nd2": _nd2_stamps, ".czi": _czi_stamps, ".lif": _lif_stamps}
