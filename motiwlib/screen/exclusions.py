"""Wells, movies or tracks that the user has struck out, each with a reason."""

import numpy as np
import pandas as pd

from motiwlib.arrays import Flags
from motiwlib.errors import MotiwError, listing
from motiwlib.io.files import naming
from motiwlib.io.tables import read_table
from motiwlib.io.tables.columns import KEYS, rename_columns
from motiwlib.io.tables.keys import tidy_keys
from motiwlib.storage import PathLike

TRACK_KEYS = ("movie_track", "source_id")
_COLUMNS = ("replicate", "plate", "well", "field", "condition", "movie_id", *TRACK_KEYS, "track_id", "reason")


def read_exclusions(exclusions: PathLike | pd.DataFrame | None) -> pd.DataFrame:
    """A row strikes out whatever matches all of its filled cells."""
    if exclusions is None:
        return pd.DataFrame({"reason": []}, dtype="str")
    if not isinstance(exclusions, pd.DataFrame):
        with naming(exclusions):
            return read_exclusions(read_table(exclusions, text=_COLUMNS, expect=_COLUMNS))
    table = tidy_keys(rename_columns(exclusions.rename(columns=lambda name: str(name).strip().lower()), KEYS, None))
    # A misspelt column must not widen a row from one track to its whole well.
    if unknown := [name for name in table if name not in _COLUMNS or name == "track_id"]:
        raise MotiwError(
            f"Exclusions cannot go by {listing(unknown)}. Use plate, well, field, condition or movie_id, with "
            "movie_track or source_id for one track, and reason. (A track_id changes when movies are added.)"
        )
    table = table.dropna(how="all").convert_dtypes().astype("str").reset_index(drop=True)
    table = table.assign(reason=table.reindex(columns=["reason"])["reason"].astype("str").fillna("no reason given"))
    if table.drop(columns=["reason", *TRACK_KEYS], errors="ignore").isna().all(axis=1).any():
        raise MotiwError("An exclusion names no plate, well, condition or movie. Fill one in.")
    return table


def matches(table: pd.DataFrame, rule: pd.Series) -> Flags:
    cells = rule.drop("reason").dropna()
    agree = [
        table[key].astype("str") == value if key in table else np.zeros(len(table), bool)
        for key, value in cells.items()
    ]
    return np.logical_and.reduce(agree)


def split_exclusions(exclusions: pd.DataFrame, movies: pd.DataFrame) -> tuple[pd.Series, pd.DataFrame]:
    """Why each movie is struck out, if it is; and the rules for single tracks, one row per movie they touch."""
    reasons, track_rules = pd.Series(index=movies.index, dtype="str"), []
    for _, rule in exclusions.iterrows():
        touched = matches(movies, rule.drop(list(TRACK_KEYS), errors="ignore"))
        if not touched.any():
            raise MotiwError(
                f"The exclusion of {listing(rule.drop('reason').dropna())} matches no movie. Check its spelling."
            )
        if rule.reindex(TRACK_KEYS).isna().all():
            reasons[touched] = rule["reason"]
        else:
            track_rules += [
                {"movie_id": movie, **rule.filter([*TRACK_KEYS, "reason"])} for movie in movies["movie_id"][touched]
            ]
    return reasons, pd.DataFrame(track_rules, columns=["movie_id", *TRACK_KEYS, "reason"], dtype="str")
