"""GEFF, the graph exchange format, through its own library."""

import json
import math
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from motiwlib.errors import MotiwError, import_extra
from motiwlib.files import decoding
from motiwlib.spots.assemble import rows_of
from motiwlib.spots.reading import Reading
from motiwlib.tables.headings import KEYS
from motiwlib.tables.sheets import size_limit
from motiwlib.tables.units import microns, minutes
from motiwlib.tracks import Tracks

_DETAILS = {"frame": ("frame",), "label": ("label", "seg_id"), "radius": ("radius",), "name": ("name",)}
# The property in which MotIW keeps the recorded times of unevenly spaced frames.
_STAMPS = "elapsed_minutes"
_MOVIE = (*KEYS, "pixel_size", "pixel_height", "z_step", "n_frames", "depth", "height", "width")


def is_geff(folder: Path) -> bool:
    return any(file.is_file() and b'"geff' in file.read_bytes() for file in (folder / ".zattrs", folder / "zarr.json"))


def read_geff(path: Path, name: str) -> Reading:
    """Axes are known by their type, and x, y and z by their names, the display hints or their order."""
    geff = import_extra("geff", "formats")
    with decoding(path), warnings.catch_warnings(action="ignore"):
        reader = geff.GeffReader(path)
        meta = reader.metadata
        axes = _axes(meta)
        lower = {prop.lower(): prop for prop in reader.node_prop_names}
        props = {ours: lower[n] for ours, names in _DETAILS.items() for n in reversed(names) if n in lower}
        props |= {ours: axis.name for ours, axis in axes.items()}
        props |= {"radius": meta.sphere} if meta.sphere else {}
        props |= {_STAMPS: _STAMPS} if _STAMPS in lower and "motiw" in meta.extra else {}
        tracked = meta.track_node_props or {}
        props |= {"track_id": tracked.get("tracklet") or tracked["lineage"]} if tracked else {}
        reader.read_node_props(set(props.values()))
        _check_size(path, [reader.nodes, reader.edges, *(p["values"] for p in reader.node_props.values())])
        graph = reader.build()
    ids, edges = graph["node_ids"], graph["edge_ids"].reshape(-1, 2)
    if not pd.Index(ids).is_unique:
        raise MotiwError("Node ids repeat, so part of this GEFF is missing. Copy or export it again.")
    columns = {ours: _column(graph["node_props"][prop], prop) for ours, prop in props.items()}
    if "track_id" in columns and (columns["track_id"].isna() | (columns["track_id"] == -1)).any():
        del columns["track_id"]
    reading = Reading(columns, name, (rows_of([edges[:, 0]], [ids]), rows_of([edges[:, 1]], [ids])), first_frame=0)
    _apply_units(reading, axes)
    if _STAMPS in reading.columns:
        reading.columns["time"], reading.interval = reading.columns.pop(_STAMPS), None
    stored = meta.extra.get("motiw", {})
    reading.movie |= {key: stored[key] for key in _MOVIE if key in stored}
    return reading


def _axes(meta: Any) -> dict[str, Any]:
    listed = meta.axes or []
    time = [axis for axis in listed if axis.type == "time" or axis.name.lower() in ("t", "time", "frame")]
    space = [axis for axis in listed if axis not in time and axis.type in ("space", None)]
    if not time or len(space) not in (2, 3):
        raise MotiwError("This GEFF does not have a time axis and 2 or 3 of space. Export it with its positions.")
    named = {m[1]: axis for axis in space if (m := re.search(r"(?:^|[\W_])([xyz])(?:$|[\W_])", axis.name.lower()))}
    if hints := meta.display_hints:
        hinted = {hints.display_horizontal: "x", hints.display_vertical: "y"}
        named = named if len(named) == len(space) else {hinted.get(axis.name, "z"): axis for axis in space}
    if set(named) != set("xyz"[: len(space)]):
        named = dict(zip("xyz", reversed(space), strict=False))
    return {"time": time[0], **named}


def _check_size(path: Path, arrays: list[Any]) -> None:
    declared = sum(math.prod(array.shape) * array.dtype.itemsize for array in arrays)
    if declared > size_limit(0) and declared > size_limit(sum(file.stat().st_size for file in path.rglob("*"))):
        raise MotiwError(f"This GEFF declares {declared:,} bytes, far more than its files hold. Export it again.")


def _column(prop: dict[str, Any], name: str) -> pd.Series:
    values = prop["values"]
    column = pd.Series(values.tolist() if values.dtype.kind in "UT" else values.ravel(), name=name)
    if len(column) != len(values):
        raise MotiwError(f"The property {name!r} has several values for each node. Export one property per axis.")
    return column if prop["missing"] is None else column.mask(prop["missing"])


def _apply_units(reading: Reading, axes: dict[str, Any]) -> None:
    """An axis may have a unit of its own, or a scale that leads to one."""
    time, columns = axes.pop("time"), reading.columns
    scale, unit = (time.scale, time.scaled_unit or time.unit) if time.scale else (1, time.unit)
    reading.time_unit = unit
    if time.scale and minutes(unit) and not (time.scaled_unit and minutes(time.unit)):
        columns["frame"], reading.interval = columns.pop("time"), scale
    else:
        columns["time"] = columns["time"] * scale
    sizes = {name: microns(axis.scaled_unit or axis.unit) for name, axis in axes.items()}
    if sizes["x"] and sizes["y"] and (sizes.get("z", 1) or columns["z"].nunique() < 2):
        reading.length_unit = "µm"
        factors = {name: (sizes[name] or 1) * (axis.scale or 1) for name, axis in axes.items()}
        factors |= {"radius": factors["x"]} if "radius" in columns else {}
        columns |= {name: columns[name] * factor for name, factor in factors.items()}
        scaled = {"pixel_size": "x", "z_step": "z"}
        reading.movie = {key: factors[name] for key, name in scaled.items() if name in axes and axes[name].scale}


def write_geff(tracks: Tracks, path: Path) -> None:
    """Write one movie. `t` counts frames, and its scale is the interval in minutes."""
    spec, core = import_extra("geff_spec", "formats"), import_extra("geff.core_io", "formats")
    known = json.loads(tracks.movies.iloc[0].dropna().to_json(double_precision=15))
    scale = {"scale": known["frame_interval"], "scaled_unit": "minute"} if tracks.time_unit == "min" else {}
    unit = "micrometer" if tracks.space_unit == "µm" else "pixel"
    spots = tracks.spots.rename(columns={"frame": "t", "time": _STAMPS})
    names = ["t", *tracks.axes, "track_id", *(name for name in ("label", "radius", "name", _STAMPS) if name in spots)]
    meta = spec.GeffMetadata(
        directed=True,
        axes=[
            spec.Axis(name="t", type="time", unit="frame", **scale),
            *(spec.Axis(name=axis, type="space", unit=unit) for axis in reversed(tracks.axes)),
        ],
        node_props_metadata={},
        edge_props_metadata={},
        sphere="radius" if "radius" in spots else None,
        track_node_props={"tracklet": "track_id"},
        extra={"motiw": known},
    )
    edge_props = {name: _prop(tracks.links[name]) for name in ("confidence",) if name in tracks.links}
    nodes, edges = (np.arange(len(spots), dtype=np.uint64), np.column_stack(tracks.link_rows()).astype(np.uint64))
    with warnings.catch_warnings(action="ignore"):
        core.write_arrays(
            path, nodes, {name: _prop(spots[name]) for name in names}, edges, edge_props, meta, overwrite=True
        )


def _prop(column: pd.Series) -> dict[str, Any]:
    values = column.to_numpy() if column.dtype.kind in "iuf" else column.astype("str").fillna("").to_numpy(str)
    return {"values": values, "missing": column.isna().to_numpy() if column.hasnans else None}
