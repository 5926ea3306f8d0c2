"""The Position statistics of Imaris, as a CSV file or as a sheet among the others of a workbook."""

import re
from collections.abc import Set

import numpy as np
import pandas as pd

from motiwlib.files import file_stem
from motiwlib.io.imagej import doubt_default_clock
from motiwlib.notes import Doubt
from motiwlib.spots.assemble import rows_of
from motiwlib.spots.plain import unit_column
from motiwlib.spots.reading import Reading
from motiwlib.tables.companions import named_beside
from motiwlib.tables.headings import first_present, simplified
from motiwlib.tables.keys import combination_codes
from motiwlib.tables.numbers import numbers
from motiwlib.tables.parse import parse_sheet
from motiwlib.tables.sheets import Sheet
from motiwlib.tables.units import minutes, split_unit

# The statistics that give real times, the best first.
_CLOCKS = ("Time", "Time_Since_Track_Start")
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
    """Count time from 1, and add the real times if they were exported too."""
    reading.columns.pop("parent", None)
    reading.links = None
    reading.length_unit = reading.length_unit or unit_column(table)
    if "track_id" in reading.columns and simplified(reading.columns["track_id"].name) == "id":
        del reading.columns["track_id"]
    if minutes(reading.time_unit) or "time" not in reading.columns:
        return
    if simplified(reading.columns["time"].name) == "birth":  # An index in some versions and a time in others.
        return
    reading.columns["frame"], reading.first_frame = reading.columns.pop("time"), 1
    prefix = re.sub(r"(?i)position(?!.*position).*", "", file_stem(sheet.path))
    for statistic in _CLOCKS if "track_id" in reading.columns else _CLOCKS[:1]:
        if (times := named_beside(sheet, workbook, prefix, statistic)) and _take_times(reading, table, times):
            if statistic == "Time_Since_Track_Start":
                _share_one_clock(reading)
            doubt_default_clock(reading)
            return


def _share_one_clock(reading: Reading) -> None:
    """Each track counts from its own start, so the steps within tracks are added up to one time for each frame."""
    spots = pd.DataFrame({name: reading.columns[name] for name in ("track_id", "time")})
    spots["frame"] = numbers(reading.when)
    times = pd.Series(np.nan, spots.index, name="Time")
    for _, movie in spots.groupby(combination_codes(reading.movie_keys(), len(spots))[0]):
        movie = movie.dropna(subset="frame").sort_values("frame")
        frames = pd.Series(movie["frame"].unique(), movie["frame"].unique())
        steps = movie.groupby("track_id", observed=True)[["frame", "time"]].diff()
        lags = frames.diff()
        direct = steps["time"].where(steps["frame"] == movie["frame"].map(lags)).groupby(movie["frame"]).median()
        # Where no track leads from one frame to the next, the step is taken to be the usual one.
        usual = (steps["time"] / steps["frame"].where(steps["frame"] > 0)).median()
        times[movie.index] = movie["frame"].map(direct.fillna(usual * lags.fillna(0)).cumsum())
    reading.columns["time"] = times


def _take_times(reading: Reading, table: pd.DataFrame, sheet: Sheet) -> bool:
    """Give each spot the time that a table of times lists for its id, if that is a table of the same spots."""
    times = parse_sheet(sheet, expect=["unit", "category", "id"])
    # The statistic is the first column, so in the table called Time the index has the second such heading.
    names = {"id": ("id",), "index": ("timeindex", "time1", "time"), "movie": _NAMES["movie_id"]}
    ours, theirs = first_present(table, names), first_present(times.iloc[:, 1:], names)
    if "id" not in ours.keys() & theirs.keys() or times.empty:
        return False
    shared = ours.keys() & theirs.keys()
    rows = rows_of([table[ours[key]] for key in shared], [times[theirs[key]] for key in shared])
    unit = unit_column(times) or split_unit(times.columns[0])[1]
    if (rows >= 0).mean() < 0.5 or not minutes(unit):
        reading.notes.append(Doubt(f"{sheet.name or sheet.path.name} has no times for these spots, and was not used."))
        return False
    reading.columns["time"] = pd.Series(np.append(numbers(times.iloc[:, 0]), np.nan)[rows], name="Time")
    reading.time_unit = unit
    return True
