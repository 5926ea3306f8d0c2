"""CellH5, the HDF5 format of CellCognition: images, masks, objects and tracks.

A field is `plate/well/position`, and `plate/well/position/masks` is its primary segmentation.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from motiwlib.errors import MotiwError, import_extra, suggestion
from motiwlib.io.movie_stack import Stack, check_size, microns, minutes, reading, split_field, square_pixel
from motiwlib.movie import Image
from motiwlib.storage import PathLike
from motiwlib.tracks import Tracks

_PRIMARY = "primary__primary"  # The nuclei.
_MAX_ROWS = 50_000_000


def _open(path: Path) -> Any:
    return import_extra("h5py", "formats").File(path, "r", locking=False)


def _positions(path: Path, file: Any) -> dict[str, str]:
    if "sample/0/plate" not in file:
        raise MotiwError(f"{path} is HDF5 but not CellH5: it has no /sample/0/plate. Export it as a TIFF.")
    return {
        f"{plate}/{well}/{position}": f"sample/0/plate/{plate}/experiment/{well}/position/{position}"
        for plate, wells in file["sample/0/plate"].items()
        for well, positions in wells["experiment"].items()
        for position in positions["position"]
    }


def _position(path: Path, file: Any, field: str) -> Any:
    if field.count("/") == 2:
        name = "sample/0/plate/{}/experiment/{}/position/{}".format(*field.split("/"))
        if name in file:
            return file[name]
    raise MotiwError(f"{path} has no field {field!r}. {suggestion(field, _positions(path, file))}")


def cellh5_fields(path: Path) -> list[str]:
    with _open(path) as file:
        return list(_positions(path, file))


def _table(path: Path, group: Any, name: str) -> Image:
    if name in group and group[name].size > _MAX_ROWS:
        raise MotiwError(f"{path} declares more than {_MAX_ROWS:,} rows of {name}. It is probably damaged.")
    return group[name][()] if name in group else np.empty(0)


def _calibration(path: Path, file: Any, position: Any) -> dict[str, Any]:
    """CellCognition leaves the voxel size at zero where it is unknown. Time stamps are in seconds."""
    channels, times = (_table(path, file, "definition/image/channel"), _table(path, position, "image/time_lapse"))
    known = {}
    if len(channels) and "voxel_size" in (channels.dtype.names or ()):
        x, y, z = map(microns, channels["voxel_size"][0])
        known = {"pixel_size": square_pixel(x, y), "z_step": z}
    if len(times) > 1:
        known["frame_interval"] = minutes(np.median(np.diff(times["timestamp_rel"])))
    return known


def open_cellh5(path: Path, field: str) -> Stack:
    """A field's images; its masks if asked for, or if it has no images."""
    with _open(path) as file:
        position = _position(path, file, field.removesuffix("/masks"))
        masks = field.endswith("/masks") or "image/channel" not in position
        kind = "region" if masks else "channel"
        if f"image/{kind}" not in position:
            raise MotiwError(f"{path / field} holds no {'masks' if field.endswith('/masks') else 'pixels'}.")
        pixels, described = position[f"image/{kind}"], _table(path, file, f"definition/image/{kind}")
        names = [name.decode() for name in described[f"{kind}_name"]] if len(described) else []
        name, shape, dtype, valid = pixels.name, pixels.shape, pixels.dtype, pixels.attrs.get("valid", [1])
        check_size(path, "CTZYX", shape)
        known = _calibration(path, file, position)
    if not np.all(valid):
        raise MotiwError(f"{path / field} lacks frame {np.argmin(valid)}. Run CellCognition on it again.")

    def read(index: Sequence[int | slice]) -> Image:
        with _open(path) as file:
            return file[name][tuple(index)]

    if not masks:
        return Stack(read, "CTZYX", shape, dtype, tuple(names), **known)
    region = next((i for i, text in enumerate(names) if text.endswith(_PRIMARY)), 0)
    return Stack(lambda index: read([region, *index]), "TZYX", shape[1:], dtype, **known)


def read_cellh5_tracks(path: PathLike) -> Tracks:
    """The nuclei and links that CellCognition stored, for one field or every field of a file.

    A file that was never tracked gives spots with no links. Units are µm and minutes where known.
    """
    source, field = split_field(Path(path))
    with reading(source), _open(source) as file:
        fields = [field] if field else list(_positions(source, file))
        tracks = Tracks.concat([_field_tracks(source, file, name) for name in fields])
        known = pd.DataFrame([_calibration(source, file, _position(source, file, name)) for name in fields])
    complete = known.dropna(axis="columns")
    return tracks.calibrated(complete.get("pixel_size"), complete.get("frame_interval"))


def _field_tracks(path: Path, file: Any, field: str) -> Tracks:
    position = _position(path, file, field)
    if f"object/{_PRIMARY}" not in position or f"feature/{_PRIMARY}/center" not in position:
        raise MotiwError(f"{path / field} holds no nuclei with positions. Track its images or masks instead.")
    objects = _table(path, position, f"object/{_PRIMARY}")
    centres = _table(path, position, f"feature/{_PRIMARY}/center")
    spots = pd.DataFrame({"frame": objects["time_idx"], "label": objects["obj_label_id"], "movie_id": field})
    spots = spots.assign(x=centres["x"].astype(float), y=centres["y"].astype(float))
    edges = _table(path, position, "object/tracking")
    ends = {"source": "obj_idx1", "target": "obj_idx2"}
    links = pd.DataFrame({ours: edges[theirs] if len(edges) else [] for ours, theirs in ends.items()})
    movies = pd.DataFrame([[field, *field.split("/")]], columns=["movie_id", "plate", "well", "field"])
    return Tracks.from_links(spots, links.drop_duplicates(), movies)
