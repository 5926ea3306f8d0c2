"""The table of spots of TrackMate, of any version, or of its sibling Mastodon, with their table of edges."""

from collections.abc import Set

import numpy as np
import pandas as pd

from motiwlib.io.imagej import doubt_default_clock
from motiwlib.notes import Doubt
from motiwlib.spots.assemble import rows_of
from motiwlib.spots.reading import Reading
from motiwlib.tables.companions import opened, sheets_beside
from motiwlib.tables.headings import KEYS, by_simple_name, first_present, simplified
from motiwlib.tables.numbers import numbers
from motiwlib.tables.parse import parse_sheet
from motiwlib.tables.sheets import Sheet

_ENDS = (("spotsourceid", "spottargetid"), ("sourcespotid", "targetspotid"), ("sourceid", "targetid"))
_MASTODON_ENDS = ("linktargetids", "linktargetids1")
MASTODON_HEADER = ("Spot frame", "Spot position", "Spot track ID")
# Mastodon heads three columns "Spot position", and names their axes in the row below.
_MASTODON = {
    "frame": ("spotframe",),
    "track_id": ("spottrackid",),
    "radius": ("spotradius",),
    **{axis: (f"spotposition{axis}", f"spotposition{n}") for axis, n in zip("xyz", ("", 1, 2), strict=True)},
}


def is_spots(header: Set[str]) -> bool:
    by_key = {"positionx", "positiony", "frame"} <= header and not header.isdisjoint({"id", "quality", "positiont"})
    return by_key or {"spotid", "quality", "x", "frame"} <= header or is_mastodon(header)


def is_mastodon(header: Set[str]) -> bool:
    return "spotframe" in header and not header.isdisjoint(_MASTODON["x"])


def mastodon_names(table: pd.DataFrame) -> dict[str, str]:
    return first_present(table, _MASTODON)


def is_edges(header: Set[str]) -> bool:
    return any(set(ends) <= header for ends in _ENDS) or _MASTODON_ENDS[0] in header


def is_summary(header: Set[str]) -> bool:
    """The tables of tracks and of branches."""
    return not header.isdisjoint({"numberspots", "numberofspotsintrack", "trackduration", "npredecessors"})


def complete(reading: Reading, table: pd.DataFrame, sheet: Sheet, workbook: list[Sheet]) -> None:
    """Add what TrackMate's conventions and its table of edges say to a table read by its column names."""
    ids = table.get(first_present(table, {"id": ("id", "spotid")}).get("id"))
    reading.first_frame = 0
    if "track_id" in reading.columns and simplified(reading.columns["track_id"].name) in ("id", "label"):
        del reading.columns["track_id"]
    if reading.length_unit is None:
        reading.hints.append(
            "This TrackMate table states no units, so positions count as pixels. If the image was calibrated "
            "in µm, give a pixel size of 1."
        )
    doubt_default_clock(reading)
    if ids is not None and ids.is_unique and "track_id" in reading.columns:
        _link_by_edges(reading, ids, sheet, workbook)
    elif ids is not None and not any(key in reading.columns for key in KEYS):
        reading.notes.append("Spot ids repeat, so this table joins several movies and no edges were looked for.")


def _link_by_edges(reading: Reading, ids: pd.Series, sheet: Sheet, workbook: list[Sheet]) -> None:
    for candidate in map(opened, sheets_beside(sheet, workbook, is_edges)):
        table = parse_sheet(candidate)
        edges = {simple: table[name] for simple, name in by_simple_name(table).items()}
        ends = next((ends for ends in (*_ENDS, _MASTODON_ENDS) if set(ends) <= edges.keys()), None)
        if ends is None:
            continue
        source, target = (rows_of([numbers(edges[end])], [numbers(ids)]) for end in ends)
        if _belong_together(reading, edges, source, target):
            reading.links = source, target
            reading.notes.append(f"{reading.name}: links come from {candidate.name or candidate.path.name}.")
            lone = np.setdiff1d(np.flatnonzero(_is_tracked(reading)), np.r_[source, target])
            reading.report(len(lone), "{} tracked spot[s] had no edge, so that table may be incomplete", Doubt)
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
