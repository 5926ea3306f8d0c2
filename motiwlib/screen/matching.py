"""Give each movie its row of the layout."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from motiwlib.errors import MotiwError, listing
from motiwlib.io.tables.keys import combination_codes
from motiwlib.motility.names import KEYS
from motiwlib.tracks import Tracks

CALIBRATION = ("pixel_size", "frame_interval")
PLACES = ("plate", "well", "field", "movie_id")


def rows_by_file(paths: Sequence[str], layout: pd.DataFrame) -> np.ndarray:
    """The layout row of each path, or -1. A layout may give more or fewer folders, and leave off the ending."""

    def plain(path: str) -> str:
        return re.sub(r"^(\.{0,2}/)+|(\.ome)?\.[a-z]\w{1,3}(\.gz|\.xz)?$|/$", "", path.replace(os.sep, "/").casefold())

    def endings(path: str) -> list[str]:
        parts = plain(path).split("/")
        return ["/".join(parts[start:]) for start in range(len(parts))]

    by_ending = defaultdict(list)
    for number, path in enumerate(paths):
        for ending in endings(path):
            by_ending[ending].append(number)
    rows = np.full(len(paths), -1)
    for row, file in enumerate(layout["file"].fillna("").tolist()):
        # Folders may be dropped from the front only of a path that starts outside the data folder.
        tried = endings(file) if re.match(r"/|\.\./|\w:", file) else endings(file)[:1]
        found = next((by_ending[ending] for ending in tried if ending in by_ending), [])
        if len(found) > 1:
            found = [n for n in found if paths[n].replace(os.sep, "/").endswith(f"/{file}")] or found
        if len(found) > 1 or (found and rows[found[0]] >= 0):
            raise MotiwError(f"The layout's file {file!r} does not pick out one file of its own. Add its folder.")
        rows[found] = row
    return rows


def rows_by_place(movies: pd.DataFrame, layout: pd.DataFrame) -> np.ndarray:
    """The layout row of each movie, by the plate, well, field and movie_id that both have; or -1."""
    shared = [key for key in PLACES if key in layout and key in movies and movies[key].notna().any()]
    if not set(shared) - {"plate"} and set(PLACES[1:]) & set(layout.columns) or not shared:
        raise MotiwError(
            f"The layout names its rows by {listing(key for key in PLACES if key in layout)}, which the data "
            "does not have. Name the data's column with --column well=NAME."
        )
    index, wanted = (pd.MultiIndex.from_frame(_comparable(table[shared])) for table in (layout, movies))
    differing = ~pd.concat(
        [index.to_frame(index=False), layout.filter(["condition", "dose"] + ["plate"] * ("plate" not in shared))],
        axis=1,
    ).duplicated()
    if index[differing].has_duplicates:
        place = " ".join(index[differing][index[differing].duplicated()][0])
        raise MotiwError(
            f"The layout has several rows for {place}, and the data does not say which applies. "
            "Name its plate column with --column plate=NAME."
        )
    found = index[differing].get_indexer(wanted)
    return np.where(found >= 0, np.flatnonzero(differing)[found], -1)


def with_layout(movies: pd.DataFrame, layout: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    """The layout's word stands wherever it has one."""
    if (rows < 0).any():
        by = ["plate", "well"] if "well" in movies else ["source"] if "movie_id" not in movies else ["movie_id"]
        names = movies[rows < 0].filter(by).fillna("").astype("str").agg(" ".join, axis=1)
        raise MotiwError(
            f"The layout gives no condition for {listing(names.unique(), 5)}. Add a row for each, with "
            "the role 'empty' for any that should be left out."
        )
    given = layout.filter([*KEYS[1:], *CALIBRATION]).iloc[rows].set_axis(movies.index)
    return movies.assign(**{key: given[key].fillna(movies[key]) if key in movies else given[key] for key in given})


def _comparable(keys: pd.DataFrame) -> pd.DataFrame:
    """Field 01 is field 1."""
    keys = keys.astype("str").fillna("")
    return keys.assign(field=keys["field"].str.lstrip("0")) if "field" in keys else keys


def cells_with_layout(cells: pd.DataFrame, layout: pd.DataFrame) -> pd.DataFrame:
    """A per-cell table with the conditions of its wells, or of its movies where the layout lists files."""
    keys = cells.filter(PLACES)
    place, first = combination_codes([keys[key] for key in keys], len(cells))
    placed = _placed(keys.iloc[first].reset_index(drop=True), layout)
    # MotIW's own features say whether they are in pixels and frames, which then must mean the same on a plate.
    own = "space_unit" in cells
    raw = {
        "pixel_size": own and cells["space_unit"].iloc[0] == "px",
        "frame_interval": own and "frame_interval" not in cells,
    }
    for name in CALIBRATION:
        if raw[name] and name in placed:
            values = placed[name].groupby(placed.get("plate", np.zeros(len(placed))))
            if (values.max() > 1.01 * values.min()).any():
                raise MotiwError(
                    f"The layout has more than one {name.replace('_', ' ')} on a plate, and these features were "
                    "measured without it. Give the tracks instead of their features."
                )
    return cells.assign(**{key: placed[key].array.take(place) for key in placed if key not in CALIBRATION})


def tracks_with_layout(tracks: Tracks, layout: pd.DataFrame) -> Tracks:
    """The tracks with the keys and the calibration that the layout gives their movies."""
    return as_listed(tracks, _placed(tracks.movies.filter(PLACES), layout))


def as_listed(tracks: Tracks, movies: pd.DataFrame) -> Tracks:
    """Take the keys, and any calibration that is new, from a table with a row for each of the tracks' movies."""
    keys = {key: movies[key].array for key in KEYS[1:] if key in movies}
    given: dict[str, Any] = {}
    for name in CALIBRATION:
        if name in movies and movies[name].notna().any():
            own = np.asarray(tracks.movies.get(name, np.nan), float)
            values = np.where(movies[name].isna(), own, movies[name].to_numpy(float))
            if not (values == own).all():
                given[name] = values
    return replace(tracks, movies=tracks.movies.assign(**keys)).calibrated(**given)


def _placed(places: pd.DataFrame, layout: pd.DataFrame) -> pd.DataFrame:
    by_file = "file" in layout and "movie_id" in places and "well" not in places
    rows = rows_by_file(places["movie_id"].tolist(), layout) if by_file else rows_by_place(places, layout)
    return with_layout(places, layout, rows)


def expected_wells(found: pd.DataFrame, layout: pd.DataFrame | None) -> pd.DataFrame:
    """The wells or movies that were found, and the layout's other wells on the same plates."""
    wells = found.filter([*KEYS, "excluded"]).dropna(subset=["plate", "condition"])
    if layout is None or "well" not in layout or "well" not in wells:
        return wells
    plates, known = wells[["plate"]].drop_duplicates(), wells[["plate", "well"]].drop_duplicates()
    listed = plates.merge(layout.filter(KEYS), how="inner" if "plate" in layout else "cross")
    return pd.concat([wells, listed[listed.merge(known, how="left", indicator=True)["_merge"] == "left_only"]])
