"""Which columns of a per-cell table are measurements."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from motiwlib.errors import MotiwError, listing, suggestion
from motiwlib.motility.names import FEATURES, KEYS, PAPER_FEATURES, SETTINGS

_NOT_MEASURED = {*KEYS, *SETTINGS, "n_points", "pixel_size"}
# Both are matched against a name in lower case, with no unit and with spaces between its words.
_IDENTIFIER = re.compile(
    r"(.* )?(id|label|(track|cell|spot|object|image|screen|measurement|experiment|well|frame) ?(id|index|n[orb]))"
    r"|(.* )?(track|cell|spot|object|image) ?number|track|cell|spot|object|image|particle|index|row|col|column"
    r"|replicate|repeat|site|batch|frame|plane|unnamed.*|(metadata|parent) .*|"
)
# Where and when a cell was imaged follows its well, and would make a hit of every condition.
_PLACE = re.compile(
    r"(.* )?((position|pos|location|cent(er|re)|centroid|stage) [xyz]|[xyz] (position|location|coordinate))"
    r"|[xyz]|time ?(point|stamp)?|elapsed"
)


def choose_features(table: pd.DataFrame, features: Sequence[str] | None = None) -> list[str]:
    """The given features; or the paper's 15 where present; or every numeric column that is no key, id or place."""
    numeric = [name for name, dtype in table.dtypes.items() if dtype.kind in "iufb"]
    if features:
        chosen = list(dict.fromkeys([features] if isinstance(features, str) else features))
        for name in chosen:
            if name not in numeric:
                cause = "is not all numbers" if name in table else "is not a column"
                raise MotiwError(f"The feature {name!r} {cause}. {suggestion(name, numeric)}")
        return chosen
    if set(PAPER_FEATURES) <= set(table.columns):
        return choose_features(table, PAPER_FEATURES)
    chosen = [name for name in numeric if name not in _NOT_MEASURED and not _IDENTIFIER.fullmatch(_words(name))]
    if {"x", "y"} <= set(chosen) and {"frame", "t"} & set(table.columns):
        raise MotiwError(
            "This table has one row per position, not one per cell. Use 'motiw screen' or track_features on "
            "it, or name the features to test."
        )
    chosen = [name for name in chosen if not _PLACE.fullmatch(_words(name))] or chosen
    # A column that is mostly blank would take most cells out of the analysis with it.
    chosen = [name for name in chosen if np.isfinite(table[name].to_numpy(float, na_value=np.nan)).mean() >= 0.5]
    if not chosen:
        raise MotiwError(f"None of the columns {listing(table.columns)} holds measurements. Add a numeric one.")
    return chosen


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"\[.*?\]|\(.*?\)", "", name).lower()))


def with_companions(table: pd.DataFrame, chosen: Sequence[str]) -> list[str]:
    """The chosen features, then speed, directionality and persistence where the table has them."""
    extra = [name for name in FEATURES[:3] if name in table and name not in chosen]
    return [*chosen, *(name for name in extra if table[name].dtype.kind == "f" and table[name].notna().all())]
