"""CellH5, the HDF5 format of CellCognition: images and masks.

A field is `plate/well/position`, and `plate/well/position/masks` is its primary segmentation.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from motiwlib.errors import MotiwError, import_extra, suggestion
from motiwlib.io.movie.stack import Stack, check_size, in_microns, in_minutes, square_pixel
from motiwlib.movie import Image

PRIMARY = "primary__primary"  # The nuclei.
_MAX_ROWS = 50_000_000


def open_file(path: Path) -> Any:
    return import_extra("h5py", "formats").File(path, "r", locking=False)


def positions(path: Path, file: Any) -> dict[str, str]:
    if "sample/0/plate" not in file:
        raise MotiwError(f"{path} is HDF5 but not CellH5: it has no /sample/0/plate. Export it as a TIFF.")
    return {
        f"{plate}/{well}/{position}": f"sample/0/plate/{plate}/experiment/{well}/position/{position}"
        for plate, wells in file["sample/0/plate"].items()
        for well, sites in wells["experiment"].items()
        for position in sites["position"]
    }


def position_of(path: Path, file: Any, field: str) -> Any:
    if field.count("/") == 2:
        name = "sample/0/plate/{}/experiment/{}/position/{}".format(*field.split("/"))
        if name in file:
            return file[name]
    raise MotiwError(f"{path} has no field {field!r}. {suggestion(field, positions(path, file))}")


def cellh5_fields(path: Path) -> list[str]:
    with open_file(path) as file:
        return list(positions(path, file))


def stored_table(path: Path, group: Any, name: str) -> Image:
    if name in group and group[name].size > _MAX_ROWS:
        raise MotiwError(f"{path} declares more than {_MAX_ROWS:,} rows of {name}. It is probably damaged.")
    return group[name][()] if name in group else np.empty(0)


def calibration(path: Path, file: Any, position: Any) -> dict[str, Any]:
    """CellCognition leaves the voxel size at zero where it is unknown. Time stamps are in seconds."""
    channels, times = (
        stored_table(path, file, "definition/image/channel"),
        stored_table(path, position, "image/time_lapse"),
    )
    known = {}
    if len(channels) and "voxel_size" in (channels.dtype.names or ()):
        x, y, z = map(in_microns, channels["voxel_size"][0])
        known = {"pixel_size": square_pixel(x, y), "z_step": z}
    if len(times) > 1:
        known["frame_interval"] = in_minutes(np.median(np.diff(times["timestamp_rel"])))
    return known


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
        return Stack(read, "CTZYX", shape, dtype, tuple(names), **known)
    region = next((i for i, text in enumerate(names) if text.endswith(PRIMARY)), 0)
    return Stack(lambda index: read([region, *index]), "TZYX", shape[1:], dtype, **known)
