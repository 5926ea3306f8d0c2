"""The Position statistics of Imaris, as a CSV file or as a sheet among the others of a workbook."""

from collections.abc import Set

import numpy as np
import pandas as pd

from motiwlib.io.plain import unit_column
from motiwlib.io.spots.reading import Reading
from motiwlib.io.spots.timing import interval_between
from motiwlib.io.tables.columns import first_present, simplified
from motiwlib.io.tables.companions import opened, sheets_beside
from motiwlib.io.tables.numbers import numbers
from motiwlib.io.tables.parse import parse_sheet
from motiwlib.io.tables.sheets import Sheet
from motiwlib.io.tables.units import minutes

_NAMES = {
    "track_id": ("trackid", "parent"),
    "time": ("time", "timeindex", "birth"),
    "movie_id": ("originalimagename", "originalimageid"),
    **{axis: (f"position{axis}referenceframe",) for axis in "xyz"},
}


def is_statistics(header: Set[str]) -> bool:
    return "unit" in header and not header.isdisjoint({"category", "collection", "variable", "id"})


def is_positions(header: Set[str]) -> bool:
    has_time = not header.isdisjoint(_NAMES["time"])
    return is_statistics(header) and has_time and any(name.endswith(("positionx", *_NAMES["x"])) for name in header)


def column_names(table: pd.DataFrame) -> dict[str, str]:
    """Where Imaris differs from the usual names. `Parent` is the track that a spot belongs to."""
    return first_present(table, _NAMES)


def complete(reading: Reading, table: pd.DataFrame, sheet: Sheet, workbook: list[Sheet]) -> None:
    """Count time from 1, and add the interval if the statistics include the time since a track's start."""
    reading.columns.pop("parent", None)
    reading.links = None
    if "track_id" in reading.columns and simplified(reading.columns["track_id"].name) == "id":
        del reading.columns["track_id"]
    if minutes(reading.time_unit) or "time" not in reading.columns:
        return
    if simplified(reading.columns["time"].name) == "birth":  # An index in some versions and a time in others.
        return
    reading.columns["frame"], reading.first_frame = reading.columns.pop("time"), 1
    prefix = sheet.path.stem.rpartition("_")[0]
    for source in sheets_beside(sheet, workbook, _is_elapsed_time):
        if isinstance(source, Sheet) or source.stem.lower() == f"{prefix}_time_since_track_start".lower():
            _take_interval(reading, parse_sheet(opened(source)))
            return


def _is_elapsed_time(header: Set[str]) -> bool:
    return {"timesincetrackstart", "time", "unit"} <= header


def _take_interval(reading: Reading, times: pd.DataFrame) -> None:
    names = column_names(times)
    if "track_id" in names and "movie_id" not in names and len(times):
        elapsed = next(numbers(times[name]) for name in times if simplified(name) == "timesincetrackstart")
        track, distinct = pd.factorize(times[names["track_id"]], use_na_sentinel=False)
        slopes = interval_between(numbers(times[names["time"]]), elapsed, track, len(distinct))
        reading.interval, reading.time_unit = float(np.median(slopes)), unit_column(times)
