"""Tables with one row per spot and the usual column names: trackpy's, btrack's or a lab's own."""

import re

import numpy as np
import pandas as pd

from motiwlib.errors import MotiwError, listing
from motiwlib.io.spots.assemble import assemble, rows_of
from motiwlib.io.spots.reading import Reading
from motiwlib.io.tables.columns import (
    KEYS,
    USUAL_NAMES,
    WEAK_IDS,
    Columns,
    find_columns,
    first_present,
    simplified,
    with_combined,
)
from motiwlib.io.tables.keys import filled_down
from motiwlib.io.tables.numbers import numbers
from motiwlib.io.tables.parse import as_table
from motiwlib.io.tables.units import in_one_unit, microns, minutes, split_unit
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
    reading = table_reading(as_table(table), columns=columns)
    require_ids(reading)
    # The arrays of a plain table are used as they are, and the caller may go on to change them.
    reading.columns = {name: column.copy() for name, column in reading.columns.items()}
    return assemble(reading, pixel_size, frame_interval)


def table_reading(
    table: pd.DataFrame, name: str = DEFAULT_MOVIE, *, columns: Columns = None, missing_ok: bool = False
) -> Reading:
    """Find our columns in a table, with the units that their headings or a row of units give."""
    table = with_combined(table, columns)
    found = find_columns(table.columns.tolist(), SPOT_COLUMNS, columns, missing_ok=missing_ok)
    found = found if "x" in found else _numbered_axes(table) | found
    if "x" not in found and all(name.startswith("Unnamed: ") for name in table):
        raise MotiwError("The table has no header. Add a first row that names the track, frame, x and y.")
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
    if "frame" in found and _holds_times(table, found["frame"], "time" in found):
        found["time"] = found.pop("frame")
    if f"{found['x']}.1" in table and f"{found['y']}.1" in table and "x" not in (columns or {}):
        raise MotiwError(
            f"There are several columns {found['x']!r}, as when tracks lie side by side. Put them one below "
            "another with a track id, or choose with --column x=NAME --column y=NAME."
        )
    if "file" in found and _names_frames(table[found["file"]], table[found.get("frame") or found["time"]]):
        del found["file"]
    if "replicate" in found and _follows_time(table[found["replicate"]], table[found.get("frame") or found["time"]]):
        del found["replicate"]
    reading = Reading({ours: table[theirs] for ours, theirs in found.items()}, name, table=table)
    units = {}
    for ours in found.keys() & {"x", "y", "z", "radius", "time", "frame_interval"}:
        reading.columns[ours], units[ours] = in_one_unit(table[found[ours]], _unit(table, found[ours]))
    reading.length_unit, reading.time_unit = units["x"], units.get("time")
    if not units["x"] and microns(stated := unit_column(table)):
        reading.length_unit = stated
    _match_lengths(reading, units)
    if per_unit := minutes(units.get("frame_interval")):
        reading.columns["frame_interval"] = pd.Series(numbers(reading.columns["frame_interval"]) * per_unit)
    elif "frame_interval" in found.keys() - (columns or {}).keys() and found["frame_interval"] != "frame_interval":
        # Trackers write intervals in seconds or milliseconds as often as in minutes.
        del reading.columns["frame_interval"]
        reading.notes.append(f"{found['frame_interval']!r} has no unit, so it was not taken for the frame interval.")
    if "parent" in found and "track" not in simplified(found["parent"]):
        _link_spots_to_parents(reading, table)
    if (ids := reading.columns.get("track_id")) is not None and ids.hasnans and ids[:10_000].dropna().is_unique:
        reading.columns["track_id"] = filled_down(ids)
    if reading.links is None and "track_id" in reading.columns and "track_id" not in (columns or {}):
        _doubt_labels(reading)
    return reading


def unit_column(table: pd.DataFrame) -> str | None:
    """The unit that a column called Unit gives for every row."""
    name = first_present(table, {"unit": ("unit", "units")}).get("unit")
    units = [] if name is None else [str(unit) for unit in table[name].dropna().unique()]
    if len({microns(unit) for unit in units}) > 1 and "dose" not in find_columns(table.columns, ["dose"]):
        raise MotiwError(f"The rows are in different units: {listing(units)}. Convert them to one.")
    return units[0] if units else None


def require_ids(reading: Reading) -> None:
    if reading.links is None and "track_id" not in reading.columns:
        names = listing(reading.table.columns, 12) if reading.table is not None else "of this file"
        raise MotiwError(
            f"There is no track id among the columns {names}. Name it with --column track_id=NAME, or link "
            "the rows with: motiw track --spots"
        )


def _numbered_axes(table: pd.DataFrame) -> dict[str, str]:
    """scikit-image's centroid-N and napari's axis-N end with x, and napari's start with time."""
    for start, first in (("centroid", []), ("axis", ["frame"])):
        names = sorted(name for name in table if re.fullmatch(rf"{start}\d", simplified(name)))
        if (n_axes := len(names) - len(first)) in (2, 3):
            return dict(zip([*first, *"zyx"[-n_axes:]], names, strict=True))
    return {}


def _doubt_labels(reading: Reading) -> None:
    """A segmenter numbers each frame's objects afresh, so as tracks its labels would jump between cells."""
    ids = reading.columns["track_id"]
    if ids.dtype.kind not in "iuf" or simplified(ids.name) not in WEAK_IDS:
        return
    ids = ids[:200_000]
    when = reading.columns.get("frame", reading.columns.get("time", ids))
    keys = [reading.columns[name][: len(ids)] for name in KEYS if name in reading.columns]
    frames = ids.groupby([*keys, when[: len(ids)]], observed=True).agg(["min", "max", "nunique"])
    from_one = (frames["min"] <= 1) & (frames["max"] - frames["min"] + 1 == frames["nunique"])
    changes = frames["max"].groupby(level=list(range(len(keys)))).diff() if keys else frames["max"].diff()
    # Real tracks are like this only if it is always the highest ids that are lost and then found again.
    if from_one.mean() > 0.9 and min((changes > 0).sum(), (changes < 0).sum()) >= 2 and frames["max"].nunique() > 2:
        del reading.columns["track_id"]


def _names_frames(files: pd.Series, times: pd.Series) -> bool:
    """Whether each file is the image of one frame, and so no key."""
    pairs = pd.DataFrame({"file": files[:100_000], "time": times[:100_000]}).drop_duplicates()
    return pairs["file"].is_unique and pairs["time"].nunique() > 1


def _follows_time(key: pd.Series, times: pd.Series) -> bool:
    """Whether a column such as `day` counts on through the movies, and so is no key."""
    if simplified(key.name) != "day":
        return False
    pairs = pd.DataFrame({"key": key, "time": times}).drop_duplicates()
    return pairs["time"].is_unique and pairs["key"].nunique() > 1


def _holds_times(table: pd.DataFrame, name: str, has_time: bool) -> bool:
    """Whether a column that was given as the frame is really a time."""
    if minutes(_unit(table, name)):
        return True
    if simplified(name) in USUAL_NAMES["time"]:
        return not has_time
    if simplified(name) in USUAL_NAMES["frame"] or table[name].dtype.kind not in "if":
        return False
    steps = np.diff(np.unique(table[name][:100_000].dropna()))
    return len(steps) > 0 and not (steps == 1).any()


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
                f"{reading.columns['x'].name!r} and {column.name!r} are in different units. Convert one of them."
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
            if "track_id" in reading.columns and reading.columns["track_id"].name == name:
                del reading.columns["track_id"]
            if len(linked) > len(rows) / 10 and parent.nunique() > len(linked) / 3:
                reading.links = rows[linked], linked
            elif "track_id" not in reading.columns:
                reading.columns["track_id"] = parent  # As in Imaris, where a spot's parent is its track.
            else:
                reading.columns["parent"] = parent
            return
