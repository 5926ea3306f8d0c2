"""A table's further columns that say what was filmed, such as a substrate or a cell line."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from motiwlib.arrays import Integers
from motiwlib.io.tables.columns import simplified
from motiwlib.io.tables.parse import as_text

# Both are matched against `simplified` names.
_VARIABLE = re.compile(
    "cellline|line|celltype|genotype|strain|clone|substrate|coating|matrix|ecm|stiffness|medium|serum|sex|tissue"
)
_TECHNICAL = re.compile(
    r".*units?|category|collection|variable|channel.*|.*colou?r|.*(file|path)name.*|file(location)?|url.*|unnamed.*|"
    r"(image|group)(number|index|length|width|height)|(original)?(image|component)(name|id)?|series|width|height|depth|"
    r"nframes|size[xyztc]|visibility|quality|dummy|state|fate|root|generation|.*radius|.*diameter|.*(frame|time).*"
)
_SAMPLE_ROWS = 1000


def is_variable(name: object) -> bool:
    """Whether a column is known by its name as a variable of the experiment, which sets movies apart."""
    return bool(_VARIABLE.fullmatch(simplified(name)))


def movie_constants(
    table: pd.DataFrame, names: Iterable[str], movie: Integers, first: Integers, rows: Integers | None
) -> dict[str, pd.Series]:
    """As text, the columns among `names` that have one value in each movie and are not a tool's bookkeeping.

    `movie` numbers the table's `rows` (all if None), and `first` is where each movie starts among them.
    """
    constants = {}
    for name in names:
        if _TECHNICAL.fullmatch(simplified(name)) or table[name].dtype.kind not in "Oiuf":
            continue
        # A number that is the same throughout is a setting of the tracker far more often than a variable.
        is_text = table[name].dtype.kind == "O"
        if not is_text and len(first) == 1:
            continue
        if all(_is_constant(table[name], movie, first, rows, most) for most in (_SAMPLE_ROWS, len(movie))):
            values = table[name].take(first if rows is None else rows[first]).reset_index(drop=True)
            if values.nunique() > (0 if is_text else 1):
                constants[name] = as_text(values).astype("str")
    return constants


def _is_constant(column: pd.Series, movie: Integers, first: Integers, rows: Integers | None, most: int) -> bool:
    codes = pd.factorize(column[:most] if rows is None else column.take(rows[:most]))[0]
    return np.array_equal(codes, codes[first[movie[:most]]])
