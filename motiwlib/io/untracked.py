"""Detections as `Tracks` of one spot each, for a tracker to link."""

import pandas as pd

from motiwlib.calibration import Calibration
from motiwlib.scaling import as_given_or_stated
from motiwlib.spots.assemble import unlinked_tables
from motiwlib.spots.plain import frame_reading
from motiwlib.spots.reading import Reading
from motiwlib.tracks import Tracks


def unlinked(reading: Reading, given: Calibration, *, keep_all: bool = False) -> Tracks:
    """One track for each row, calibrated. `unlinked_tables` says which columns are kept."""
    tables = unlinked_tables(reading, given, keep_all=keep_all)
    return as_given_or_stated(Tracks(tables.movies, tables.spots, tables.links, **tables.details), given)


def spots_from_table(table: pd.DataFrame, given: Calibration) -> Tracks:
    """Each row as a track of its own, with its frame, its other columns, and its `spot_id` or else its row."""
    if table.empty:
        return Tracks.from_ids(pd.DataFrame(columns=["track_id", "frame", "x", "y"], dtype=float))
    reading = frame_reading(table.drop(columns="spot_id", errors="ignore"), None)
    reading.first_frame = 0
    tracks = unlinked(reading, given, keep_all=True)
    if "spot_id" in table:
        tracks.spots["spot_id"] = table["spot_id"].to_numpy()[tracks.spots["spot_id"]]
    return tracks
