"""CellH5, the HDF5 format of CellCognition: images and masks.

A field is `plate/well/position`, and `plate/well/position/masks` is its primary segmentation.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from motiwlib.calibration import Calibration
from motiwlib.errors import MotiwError, import_extra, suggestion
from motiwlib.io.movie.stack import Stack, check_size, in_microns
from motiwlib.movie import Image

# Where a position is stored, up to CellCognition 1.6 and from 1.7.
_LAYOUTS = {"sample/0/plate": "sample/0/plate/{}/experiment/{}/position/{}", "data": "data/{}/{}/{}"}
_MAX_ROWS = 50_000_000


def open_file(path: Path) -> Any:
    return import_extra("h5py", "formats").File(path, "r", locking=False)


def fields(path: Path, file: Any) -> list[str]:
    plates = next((file[top] for top in _LAYOUTS if top in file), None)
    if plates is None or not hasattr(plates, "items"):
        raise MotiwError(f"{path} is HDF5 but not CellH5: it has no /sample/0/plate or /data. Export it as a TIFF.")
    return [
        f"{plate}/{well}/{position}"
        for plate, wells in plates.items()
        for well, sites in wells.get("experiment", wells).items()
        for position in sites.get("position", sites)
    ]


def position_of(path: Path, file: Any, field: str) -> Any:
    for layout in _LAYOUTS.values() if field.count("/") == 2 else ():
        if (name := layout.format(*field.split("/"))) in file:
            return file[name]
    raise MotiwError(f"{path} has no field {field!r}. {suggestion(field, fields(path, file))}")


def cellh5_fields(path: Path) -> list[str]:
    with open_file(path) as file:
        return fields(path, file)


def primary_region(names: Iterable[str]) -> str | None:
    """The nuclei: the segmentation of the primary channel, which the user may have named."""
    found = [name for name in names if name.removeprefix("region___").startswith("primary__")]
    return min(found, key=lambda name: not name.endswith("__primary"), default=None)


def stored_table(path: Path, group: Any, name: str) -> Image:
    if name in group and group[name].size > _MAX_ROWS:
        raise MotiwError(f"{path} declares more than {_MAX_ROWS:,} rows of {name}. It is probably damaged.")
    return group[name][()] if name in group else np.empty(0)


def calibration(path: Path, file: Any, position: Any) -> Calibration:
    """CellCognition leaves the voxel size at zero where it is unknown. Time stamps are in seconds."""
    channels = stored_table(path, file, "definition/image/channel")
    times = stored_table(path, position, "image/time_lapse")
    has_sizes = len(channels) and "voxel_size" in (channels.dtype.names or ())
    x, y, z = map(in_microns, channels["voxel_size"][0] if has_sizes else (0, 0, 0))
    return Calibration(x, z, pixel_height=y).stamped(times["timestamp_rel"] / 60 if len(times) else ())


def open_cellh5(path: Path, field: str) -> Stack:
    """A field's images; its masks if asked for, or if it has no images."""
    with open_file(path) as file:
        position = position_of(path, file, field.removesuffix("/masks"))
        masks = field.endswith("/masks") or "image/channel" not in position
        kind = "region" if masks else "channel"
        if f"image/{kind}" not in position:
            raise MotiwError(f"{path / field} holds no {'masks' if field.endswith('/masks') else 'pixels'}.")
        pixels, described = position[f"image/{kind}"], stored_table(path, file, f"definition/image/{kind}")
        names = [name.decode() for name in described[f"{kind}_name"]] if len(described) else []
        name, shape, dtype, valid = pixels.name, pixels.shape, pixels.dtype, pixels.attrs.get("valid", [1])
        check_size(path, "CTZYX", shape)
        known = calibration(path, file, position)
    if not np.all(valid):
        raise MotiwError(f"{path / field} lacks frame {np.argmin(valid)}. Run CellCognition on it again.")

    def read(index: Sequence[int | slice]) -> Image:
        with open_file(path) as file:
            return file[name][tuple(index)]

    if not masks:
        return Stack(read, "CTZYX", shape, dtype, tuple(names), calibration=known)
    region = names.index(nuclei) if (nuclei := primary_region(names)) else 0
    return Stack(lambda index: read([region, *index]), "TZYX", shape[1:], dtype, calibration=known)
