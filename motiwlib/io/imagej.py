"""ImageJ's two manual trackers: Manual Tracking tables and MTrackJ data files."""

import re

import numpy as np
import pandas as pd

from motiwlib.errors import MotiwError
from motiwlib.io.spots.reading import Reading
from motiwlib.io.tables.columns import simplified
from motiwlib.io.tables.sheets import Content, Sheet

_MANUAL = ("track_id", "frame", "x", "y", "distance", "velocity")
_START = re.compile(r"-1([.,]0*)?")


def is_mtrackj(data: Content) -> bool:
    return bool(re.match(rb"\s*MTrackJ .* Data File", data[:200]))


def starts_tracks(sheet: Sheet) -> bool:
    """Whether the first rows show Manual Tracking's mark: a distance and velocity of -1 at a start."""
    rows = [] if sheet.is_parquet else sheet.top
    return any(_START.fullmatch(a) and a == b for row in rows for a, b in zip(row[4:], row[5:], strict=False))


def column_names(table: pd.DataFrame) -> dict[str, str]:
    """The columns of a Manual Tracking table, with or without its header; none for any other table."""
    return {ours: theirs for ours, theirs in _manual_columns(table).items() if ours in _MANUAL[:4]}


def complete(reading: Reading, table: pd.DataFrame) -> None:
    """Slices count from 1, and X and Y are pixels whatever the file's name says."""
    if "time" in reading.columns and "frame" not in reading.columns:
        reading.columns["frame"] = reading.columns.pop("time")
    reading.first_frame = 1
    columns = [table[name] for name in list(_manual_columns(table).values())[2:]]
    if len(columns) == 4 and all(column.dtype.kind in "if" for column in columns) and not reading.length_unit:
        reading.hints += _typed_calibration(*(column.to_numpy(float) for column in columns))


def _manual_columns(table: pd.DataFrame) -> dict[str, str]:
    names = list(table.columns)
    if all(name.startswith("Unnamed: ") for name in names):
        starts = (table[:1000] == -1).to_numpy()
        at = np.flatnonzero((starts[:, :-1] & starts[:, 1:]).any(axis=0))
        return dict(zip(_MANUAL, names[at[0] - 4 :], strict=False)) if len(at) and at[0] >= 4 else {}
    # The degree sign of "Track n°" arrives in many broken forms.
    starts_with = dict(zip(_MANUAL, ("trackn", "slicen", "x", "y", "distance", "velocity"), strict=True))
    found = {}
    for ours, start in starts_with.items():
        for name in reversed(names):
            if simplified(name) == start or (start[-1] == "n" and re.fullmatch(f"{start}.?.?", simplified(name))):
                found[ours] = name
    return found if found.keys() >= set(_MANUAL[:4]) else {}


def _typed_calibration(x: np.ndarray, y: np.ndarray, distance: np.ndarray, velocity: np.ndarray) -> list[str]:
    """The plug-in's settings are often left at their defaults, so they are reported and not applied."""
    step = np.hypot(np.diff(x, prepend=x[:1]), np.diff(y, prepend=y[:1]))
    moved = (step > 0) & (distance > 0) & (velocity > 0)
    if not moved.any():
        return []
    size, interval = np.median(distance[moved] / step[moved]), np.median(distance[moved] / velocity[moved])
    return [
        f"Manual Tracking saves X and Y in pixels. Its dialog was set to about {size:.3g} per pixel and "
        f"{float(f'{interval:.2g}'):g} per frame, which is applied only if you give it."
    ]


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
