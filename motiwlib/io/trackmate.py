"""TrackMate's table of spots, of any version, with its table of edges."""

from collections.abc import Set

import numpy as np
import pandas as pd

from motiwlib.io.spots.assemble import rows_of
from motiwlib.io.spots.reading import Reading
from motiwlib.io.tables.columns import KEYS, simplified
from motiwlib.io.tables.companions import opened, sheets_beside
from motiwlib.io.tables.numbers import numbers
from motiwlib.io.tables.parse import parse_sheet
from motiwlib.io.tables.sheets import Sheet
from motiwlib.io.tables.units import microns, minutes

_ENDS = (("spotsourceid", "spottargetid"), ("sourcespotid", "targetspotid"), ("sourceid", "targetid"))


def is_spots(header: Set[str]) -> bool:
    return {"positionx", "positiony", "frame"} <= header or {"spotid", "quality", "x", "frame"} <= header


def is_edges(header: Set[str]) -> bool:
    return any(set(ends) <= header for ends in _ENDS)


def is_summary(header: Set[str]) -> bool:
    """The tables of tracks and of branches."""
    return not header.isdisjoint({"numberspots", "numberofspotsintrack", "trackduration", "npredecessors"})


def complete(reading: Reading, table: pd.DataFrame, sheet: Sheet, workbook: list[Sheet]) -> None:
    """Add what TrackMate's conventions and its table of edges say to a table read by its column names."""
    named = {simplified(name): table[name] for name in reversed(table.columns)}
    ids = named.get("id", named.get("spotid"))
    reading.first_frame = 0
    if "track_id" in reading.columns and simplified(reading.columns["track_id"].name) in ("id", "label"):
        del reading.columns["track_id"]
    if reading.length_unit is None:
        reading.notes.append(
            "This TrackMate table states no units, so positions count as pixels. If the image was calibrated "
            "in µm, give a pixel size of 1."
        )
    times, frames = (reading.columns.get(name, ()) for name in ("time", "frame"))
    if is_default_clock(reading) and np.array_equal(times, frames):
        reading.time_unit = None
    if ids is not None and ids.is_unique and "track_id" in reading.columns:
        _link_by_edges(reading, ids, sheet, workbook)
    elif ids is not None and not any(key in reading.columns for key in KEYS):
        reading.notes.append("Spot ids repeat, so this table joins several movies and no edges were looked for.")


def is_default_clock(reading: Reading) -> bool:
    """Whether one second per frame would mean nothing, because ImageJ says that of any uncalibrated image."""
    return microns(reading.length_unit) is None and minutes(reading.time_unit) == minutes("s")


def _link_by_edges(reading: Reading, ids: pd.Series, sheet: Sheet, workbook: list[Sheet]) -> None:
    for candidate in map(opened, sheets_beside(sheet, workbook, is_edges)):
        table = parse_sheet(candidate)
        edges = {simplified(name): table[name] for name in reversed(table.columns)}
        ends = next(ends for ends in _ENDS if set(ends) <= edges.keys())
        source, target = (rows_of([numbers(edges[end])], [numbers(ids)]) for end in ends)
        if _belong_together(reading, edges, source, target):
            reading.links = source, target
            reading.notes.append(f"{reading.name}: links come from {candidate.name or candidate.path.name}.")
            lone = np.setdiff1d(np.flatnonzero(_is_tracked(reading)), np.r_[source, target])
            reading.report(len(lone), "{} tracked spot[s] had no edge, so that table may be incomplete")
            return


def _is_tracked(reading: Reading) -> np.ndarray:
    return pd.to_numeric(reading.columns["track_id"].astype(object), errors="coerce").notna().to_numpy()


def _belong_together(reading: Reading, edges: dict[str, pd.Series], source: np.ndarray, target: np.ndarray) -> bool:
    """Spot ids recur from movie to movie, so the edges must also lie between these spots."""
    both = (source >= 0) & (target >= 0)
    if not both.any():
        return False
    source, target = source[both], target[both]
    x, y = (numbers(reading.columns[axis]) for axis in "xy")
    middle = edges.get("edgexlocation", edges.get("edgex"))
    if middle is not None:
        agree = np.isclose(numbers(middle)[both], (x[source] + x[target]) / 2, rtol=1e-3, atol=0.01)
    else:
        track = reading.columns["track_id"].to_numpy()
        agree = track[source] == track[target]
        if "displacement" in edges:
            agree &= (
                np.hypot(x[source] - x[target], y[source] - y[target]) < numbers(edges["displacement"])[both] + 0.02
            )
    return bool(agree.mean() > 0.9)
