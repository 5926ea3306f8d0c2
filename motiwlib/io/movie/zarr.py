"""OME-Zarr images and plates, versions 0.1 to 0.6, and bare Zarr arrays."""

import json
from pathlib import Path
from typing import Any

from motiwlib.calibration import Calibration
from motiwlib.errors import import_extra
from motiwlib.files import decoding
from motiwlib.io.movie.stack import Stack, check_size, in_microns, in_minutes

_MARKERS = ("zarr.json", ".zgroup", ".zarray")


def is_zarr(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _MARKERS)


def _attributes(folder: Path) -> dict[str, Any]:
    """Read without the zarr package, so that listing a plate is quick."""
    with decoding(folder):
        if (folder / "zarr.json").is_file():
            found = json.loads((folder / "zarr.json").read_bytes()).get("attributes", {})
        else:
            found = json.loads((folder / ".zattrs").read_bytes()) if (folder / ".zattrs").is_file() else {}
        return found.get("ome", found)


def zarr_images(folder: Path) -> list[Path]:
    """The image itself, or each field of a plate, well or converted file. GEFF stores hold none."""
    found = _attributes(folder)
    with decoding(folder):
        if "plate" in found or "well" in found:
            listed = found["plate"]["wells"] if "plate" in found else found["well"]["images"]
            parts = [folder / entry["path"] for entry in listed if ".." not in entry["path"]]
            if "well" in found:
                return [part for part in parts if part != folder]
            # A well that is listed but absent stays in the list, to be reported when it is read.
            return [image for part in parts if part != folder for image in zarr_images(part) or [part]]
    if "bioformats2raw.layout" in found:
        return sorted(part for part in folder.iterdir() if part.name.isdecimal())
    bare = (folder / ".zarray").is_file() or (folder / "c").is_dir()
    return [folder] if bare or "multiscales" in found else []


def open_zarr(folder: Path) -> Stack:
    zarr = import_extra("zarr", "formats")
    found = _attributes(folder)
    if "multiscales" not in found:
        array = zarr.open_array(folder, mode="r")
        axes, channels, calibration = "Q" * (array.ndim - 2) + "YX", (), Calibration()
    else:
        pyramid = found["multiscales"][0]
        array = zarr.open_array(folder / pyramid["datasets"][0]["path"], mode="r")
        listed = _axes(pyramid)
        axes, calibration = "".join(map(_letter, listed)), _calibration(pyramid, listed)
        names = tuple(channel.get("label") for channel in found.get("omero", {}).get("channels", []))
        channels = names if all(names) else ()
    check_size(folder, axes, array.shape)
    check_size(folder, axes, array.chunks)
    return Stack(lambda index: array[tuple(index)], axes, array.shape, array.dtype, channels, calibration)


def _axes(pyramid: dict[str, Any]) -> list[dict[str, str]]:
    """Fixed at first, names in version 0.3, and part of a coordinate system from 0.6."""
    holder = pyramid["coordinateSystems"][0] if "coordinateSystems" in pyramid else pyramid
    return [{"name": axis} if isinstance(axis, str) else axis for axis in holder.get("axes", "tczyx")]


def _letter(axis: dict[str, str]) -> str:
    letter = {"time": "T", "channel": "C"}.get(axis.get("type", ""), axis["name"].upper())
    return letter if letter in tuple("TCZYX") else "Q"


def _calibration(pyramid: dict[str, Any], axes: list[dict[str, str]]) -> Calibration:
    """A scale counts only with a unit. Writers also fill in 1 for what they do not know."""
    scale = dict.fromkeys(map(_letter, axes), 1.0)
    unit = {_letter(axis): axis.get("unit") for axis in axes}
    # From 0.6, the pyramid's own transformations lead on to other coordinate systems.
    levels = [pyramid["datasets"][0], *([] if "coordinateSystems" in pyramid else [pyramid])]
    listed = [entry for level in levels for entry in level.get("coordinateTransformations", [])]
    for step in [part for entry in listed for part in entry.get("transformations", [entry])]:
        for axis, factor in zip(axes, step.get("scale", ()), strict=False):
            scale[_letter(axis)] *= factor
    x, y, z = (in_microns(scale.get(axis), unit.get(axis)) for axis in "XYZ")
    default_time = scale.get("T") == 1 and unit["T"] in ("millisecond", "second")
    interval = None if default_time else in_minutes(scale.get("T"), unit.get("T"))
    return Calibration(x, z, interval, y)
