"""Tables with one row per spot and the usual column names: trackpy's, btrack's or a lab's own."""

import re

import numpy as np
import pandas as pd

from motiwlib.errors import MotiwError, listing
from motiwlib.io.assemble import assemble, rows_of
from motiwlib.io.columns import KEYS, USUAL_NAMES, Columns, find_columns, simplified
from motiwlib.io.numbers import numbers
from motiwlib.io.reading import Reading
from motiwlib.io.units import in_one_unit, microns, minutes, split_unit
from motiwlib.tracks import DEFAULT_MOVIE, Tracks

SPOT_COLUMNS = (
    *("x", "y", "z", "frame", "time", "track_id", "parent", *KEYS),
    *("row", "column", "label", "radius", "name", "pixel_size", "frame_interval"),
)


def tracks_from_table(
    table: pd.DataFrame,
    *,
    columns: Columns = None,
    pixel_size: float | None = None,
    frame_interval: float | None = None,
) -> Tracks:
    """Link the rows that share a track id. Key columns define the movies, across which ids may repeat."""
    table = table.reset_index(drop=not any(name and name not in table for name in table.index.names))
    reading = table_reading(table.rename(columns=str), columns=columns)
    require_ids(reading)
    # The arrays of a plain table are used as they are, and the caller may go on to change them.
    reading.columns = {name: column.copy() for name, column in reading.columns.items()}
    return assemble(reading, pixel_size, frame_interval)


def table_reading(
    table: pd.DataFrame, name: str = DEFAULT_MOVIE, *, columns: Columns = None, missing_ok: bool = False
) -> Reading:
    """Find our columns in a table, with the units that their headings or a row of units give."""
    found = find_columns(table.columns, SPOT_COLUMNS, columns, missing_ok=missing_ok)
    if not {"x", "y"} <= found.keys():
        raise MotiwError(
            f"There are no positions among the columns {listing(table.columns, 12)}. Export the table with "
            "one row per cell and frame, not a summary per track, or name the columns with --column x=NAME "
            "--column y=NAME."
        )
    if "frame" not in found and "time" not in found:
        raise MotiwError(
            f"There is no frame or time among the columns {listing(table.columns, 12)}. Name it with "
            "--column frame=NAME or --column time=NAME."
        )
    if "time" in (columns or {}) and "frame" not in (columns or {}) and "time" in found:
        found.pop("frame", None)
    if "frame" in found and (minutes(_unit(table, found["frame"])) or _is_named_time(found["frame"])):
        found["time"] = found.pop("frame")
    if f"{found['x']}.1" in table and f"{found['y']}.1" in table and "x" not in (columns or {}):
        raise MotiwError(
            f"There are several columns {found['x']!r}, as when tracks lie side by side. Put them one below "
            "another with a track id, or choose with --column x=NAME --column y=NAME."
        )
    if "file" in found and _names_frames(table[found["file"]], table[found.get("frame") or found["time"]]):
        del found["file"]
    reading = Reading({ours: table[theirs] for ours, theirs in found.items()}, name, table=table)
    units = {}
    for ours in found.keys() & {"x", "y", "z", "radius", "time", "frame_interval"}:
        reading.columns[ours], units[ours] = in_one_unit(table[found[ours]], _unit(table, found[ours]))
    reading.length_unit, reading.time_unit = units["x"], units.get("time")
    _match_lengths(reading, units)
    if per_unit := minutes(units.get("frame_interval")):
        reading.columns["frame_interval"] = pd.Series(numbers(reading.columns["frame_interval"]) * per_unit)
    if "parent" in found and "track" not in simplified(found["parent"]):
        _link_spots_to_parents(reading, table)
    return reading


def require_ids(reading: Reading) -> None:
    if reading.links is None and "track_id" not in reading.columns:
        names = listing(reading.table.columns, 12) if reading.table is not None else "of this file"
        raise MotiwError(
            f"There is no track id among the columns {names}. Name it with --column track_id=NAME, or link "
            "the rows with: motiw track --spots"
        )


def _names_frames(files: pd.Series, times: pd.Series) -> bool:
    """Whether each file is the image of one frame, and so no key."""
    pairs = pd.DataFrame({"file": files[:100_000], "time": times[:100_000]}).drop_duplicates()
    return pairs["file"].is_unique and pairs["time"].nunique() > 1


def _is_named_time(name: str) -> bool:
    return simplified(name) in USUAL_NAMES["time"]


def _unit(table: pd.DataFrame, name: str) -> str | None:
    whole_name = name if minutes(name) else None
    return split_unit(name)[1] or table.attrs.get("units", {}).get(name) or whole_name


def _match_lengths(reading: Reading, units: dict[str, str | None]) -> None:
    """Bring y, z and the radius to the unit of x."""
    size = microns(reading.length_unit)
    for name in [name for name in ("y", "z", "radius") if name in reading.columns]:
        column = reading.columns[name]
        unit = (units[name] or "").strip("() ")
        if not unit or microns(unit) == size:
            continue
        if size and (own := microns(unit)):
            reading.columns[name] = pd.Series(numbers(column) * own / size, name=column.name)
        elif name == "radius" or (name == "z" and column.nunique() < 2):
            del reading.columns[name]
        else:
            raise MotiwError(
                f"{reading.columns['x'].name!r} and {column.name!r} are in different units. Convert one of "
                "them."
            )


def _link_spots_to_parents(reading: Reading, table: pd.DataFrame) -> None:
    """Where each row has an id of its own, a parent is the spot before and not a mother track."""
    keys = [reading.columns[name] for name in KEYS if name in reading.columns]
    for name in table:
        if re.fullmatch(r"(spot|node|cell)?id", simplified(name)):
            if not pd.MultiIndex.from_arrays([*keys, table[name]]).is_unique:
                continue
            parent = reading.columns.pop("parent")
            rows = rows_of([*keys, parent], [*keys, table[name]])
            linked = np.flatnonzero((rows >= 0) & (rows != np.arange(len(rows))))
            reading.links = rows[linked], linked
            if "track_id" in reading.columns and reading.columns["track_id"].name == name:
                del reading.columns["track_id"]
            return
