"""ImageJ's manual trackers: tables of Manual Tracking and of the Chemotaxis tool, and MTrackJ's files."""

import re
from collections.abc import Set

import numpy as np
import pandas as pd

from motiwlib.arrays import Floats
from motiwlib.errors import MotiwError
from motiwlib.notes import Doubt
from motiwlib.spots.reading import Reading
from motiwlib.spots.timing import is_whole
from motiwlib.tables.headings import by_simple_name, simplified
from motiwlib.tables.sheets import Content, Sheet
from motiwlib.tables.units import microns, minutes

# The degree sign of "Track n°" arrives in many broken forms.
_MANUAL = {"track_id": re.compile("trackn.?.?"), "frame": re.compile("slicen.?.?")}
_MANUAL |= {name: re.compile(name) for name in ("x", "y", "distance", "velocity")}
_DIALOG_DEFAULTS = (0.129, 2.0)
_START = re.compile(r"-1([.,]0*)?")


def is_mtrackj(data: Content) -> bool:
    return bool(re.match(rb"\s*MTrackJ .* Data File", data[:200]))


def is_manual_without_header(sheet: Sheet) -> bool:
    return not sheet.is_parquet and _first_manual_column([row for row in sheet.top if any(row)]) is not None


def _first_manual_column(rows: list[list[str]]) -> int | None:
    """Where the track number is in rows of Manual Tracking's, if that is what they are."""
    for row in rows:
        # A track starts with a distance and a velocity of -1.
        for at in range(len(row) - 5):
            if _START.fullmatch(row[at + 4]) and row[at + 4] == row[at + 5]:
                return at
    # The Chemotaxis tool needs only a running number, the track, the slice, X and Y.
    if len(rows) > 2 and all(len(row) == 5 and "".join(row[:3]).isdecimal() and all(row) for row in rows):
        number, track, frame = np.diff(np.array([row[:3] for row in rows], float), axis=0).T
        if (number == 1).all() and (track == 0).mean() > 0.5 and (frame[track == 0] == 1).all():
            return 1
    return None


def manual_names(table: pd.DataFrame, sheet: Sheet) -> dict[str, str]:
    """The columns of a Manual Tracking table, with or without its header; none for any other table."""
    names = table.columns.tolist()
    if all(name.startswith("Unnamed: ") for name in names):
        at = _first_manual_column([row for row in sheet.top if any(row)])
        numbered = {} if at is None else {ours: f"Unnamed: {at + index}" for index, ours in enumerate(_MANUAL)}
        return {ours: name for ours, name in numbered.items() if name in names}
    found = {ours: n for n in reversed(names) for ours, usual in _MANUAL.items() if usual.fullmatch(simplified(n))}
    return found if found.keys() >= {"track_id", "frame", "x", "y"} else {}


def complete_manual(reading: Reading, table: pd.DataFrame, names: dict[str, str]) -> None:
    """Slices count from 1, and X and Y are pixels whatever the file's name says."""
    if "time" in reading.columns and "frame" not in reading.columns:
        reading.columns["frame"] = reading.columns.pop("time")
    reading.first_frame = 1
    columns = [table[names[ours]].to_numpy() for ours in ("x", "y", "distance", "velocity") if ours in names]
    if len(columns) == 4 and all(column.dtype.kind in "if" for column in columns) and not reading.length_unit:
        _note_typed_calibration(reading, *columns)


def _note_typed_calibration(reading: Reading, x: Floats, y: Floats, distance: Floats, velocity: Floats) -> None:
    """The plug-in's settings are often left at their defaults, so they are reported and not applied."""
    step, distance, velocity = np.hypot(np.diff(x), np.diff(y)), distance[1:], velocity[1:]
    moved = (step > 0) & (distance > 0) & (velocity > 0)
    if not moved.any():
        return
    size = float(f"{np.median(distance[moved] / step[moved]):.3g}")
    interval = float(f"{np.median(distance[moved] / velocity[moved]):.2g}")
    reading.hints.append(
        f"Manual Tracking saves X and Y in pixels. Its dialog was set to about {size:g} per pixel and "
        f"{interval:g} per frame, which is applied only if you give it."
    )
    if (size, interval) != _DIALOG_DEFAULTS:
        reading.movie |= {"typed_pixel_size": size, "typed_interval": interval}


def doubt_default_clock(reading: Reading) -> None:
    """ImageJ says one second per frame of any movie whose interval was never set."""
    if minutes(reading.time_unit) != minutes("s"):
        return
    if reading.interval is None:
        times, frames = (reading.columns.get(name) for name in ("time", "frame"))
        is_default = times is not None and times.dtype.kind in "if" and _one_apart(times, frames)
    else:
        is_default = reading.interval == 1
    if is_default and microns(reading.length_unit) is None:
        reading.time_unit = None
    elif is_default:
        reading.default_clock = True


def _one_apart(times: pd.Series, frames: pd.Series | None) -> bool:
    if frames is None:
        return 1 in np.diff(np.unique(times)) and is_whole(times.to_numpy())
    return frames.dtype.kind in "if" and (times - frames).nunique() == 1


def is_mtrackj_table(header: Set[str]) -> bool:
    return {"tid", "pid", "t"} <= header


def complete_mtrackj(reading: Reading, table: pd.DataFrame) -> None:
    """An image with an interval of zero gives every point the time 0. Then only a point's number orders it."""
    if "frame" not in reading.columns and reading.columns["time"].nunique() == 1:
        del reading.columns["time"]
        reading.columns["frame"], reading.time_unit = table[by_simple_name(table)["pid"]], None
        note = "Every time is the same, so a track's points count as one frame apart, and all tracks start together."
        reading.notes.append(Doubt(f"{reading.name}: {note}"))
    doubt_default_clock(reading)


def read_mtrackj(text: str, name: str) -> Reading:
    """Read an `.mdf` file. Positions are in pixels, and track numbers start again in each cluster."""
    lines = [line.split() for line in text.splitlines() if line.strip()]
    if not any(words[0] == "End" for words in lines[-3:]):
        raise MotiwError("The line 'End of MTrackJ Data File' is missing, so the file is cut short. Save it again.")
    points, ids, within = [], [], {"Cluster": "1", "Track": "1"}
    for words in lines:
        if words[0] in within and len(words) > 1:
            within[words[0]] = words[1]
        elif words[0] == "Point":
            points.append((words[2:6] + [""] * 4)[:4])
            ids.append(f"{within['Cluster']}.{within['Track']}")
    table = pd.DataFrame(points, columns=["x", "y", "z", "frame"], dtype="str").assign(track_id=ids)
    return Reading({column: table[column] for column in table}, name, first_frame=1)
